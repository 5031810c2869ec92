//! Passing on what containers print, without mixing their lines.

use std::io;

use bytes::{Bytes, BytesMut};
use memchr::{memmem, memrchr};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Mutex, MutexGuard, mpsc};

use super::{Event, Stream};

const READ_BYTES: usize = 32 << 10;
/// A longer line is passed on in pieces, and the other containers' output waits for its end.
const HELD_BYTES: usize = 256 << 10;

/// Where one stream of all the containers goes.
pub(super) struct Sink {
    stream: Stream,
    events: mpsc::Sender<Event>,
    /// A lone container's bytes are passed on as they come.
    is_shared: bool,
    /// Held by whoever is in the middle of a line.
    line_lock: Mutex<()>,
}

impl Sink {
    pub(super) fn new(stream: Stream, events: mpsc::Sender<Event>, containers: u32) -> Self {
        Self { stream, events, is_shared: containers > 1, line_lock: Mutex::default() }
    }

    /// Passes on what `source` sends before `end_mark`, and says whether that came.
    pub(super) async fn drain(&self, source: &mut (impl AsyncRead + Unpin), end_mark: &[u8]) -> io::Result<bool> {
        let mut lines = Lines { sink: self, held: BytesMut::new(), line_lock: None };
        let mut unread = BytesMut::new();
        let marked = loop {
            unread.reserve(READ_BYTES);
            match source.read_buf(&mut unread).await {
                Ok(1..) => {}
                closed => break closed.map(|_| false),
            }
            if let Some(end) = memmem::find(&unread, end_mark) {
                unread.truncate(end);
                break Ok(true);
            }
            let may_begin_mark = (1..end_mark.len()).rfind(|&length| unread.ends_with(&end_mark[..length]));
            lines.write(unread.split_to(unread.len() - may_begin_mark.unwrap_or(0))).await;
        };
        lines.write(unread).await;
        lines.finish().await;
        marked
    }

    async fn send(&self, bytes: Bytes) {
        // Nobody listening ends the whole run, which notices that by itself.
        let _ = self.events.send(Event::Output(self.stream, bytes)).await;
    }
}

/// One container's turn at a [`Sink`].
struct Lines<'a> {
    sink: &'a Sink,
    /// The start of a line.
    held: BytesMut,
    line_lock: Option<MutexGuard<'a, ()>>,
}

impl Lines<'_> {
    async fn write(&mut self, mut bytes: BytesMut) {
        if !self.sink.is_shared {
            return self.sink.send(bytes.freeze()).await;
        }
        // A progress bar may never end its line, and must not keep the others waiting.
        let is_long = self.line_lock.is_some() || self.held.len() + bytes.len() > HELD_BYTES;
        let last_end =
            memrchr(b'\n', &bytes).or_else(|| memrchr(b'\r', &bytes).filter(|&at| is_long && at + 1 < bytes.len()));
        if let Some(last_end) = last_end {
            self.held.unsplit(bytes.split_to(last_end + 1));
            self.pass_on().await;
            self.line_lock = None;
        }
        self.held.unsplit(bytes);
        if self.line_lock.is_some() || self.held.len() > HELD_BYTES {
            self.pass_on().await;
        }
    }

    async fn pass_on(&mut self) {
        if self.line_lock.is_none() {
            self.line_lock = Some(self.sink.line_lock.lock().await);
        }
        self.sink.send(self.held.split().freeze()).await;
    }

    async fn finish(mut self) {
        if self.line_lock.is_some() || !self.held.is_empty() {
            self.write(BytesMut::from("\n")).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    const MARK: &[u8] = b"\x1eend";

    /// What comes out when each container sends its text through a pipe of `width` bytes.
    async fn merged(texts: &[Vec<u8>], width: usize) -> Vec<u8> {
        let (events, mut received) = mpsc::channel(1);
        let sink = std::sync::Arc::new(Sink::new(Stream::Stdout, events, texts.len() as u32));
        for text in texts {
            let text = text.clone();
            let ((mut near, mut far), sink) = (tokio::io::duplex(width), sink.clone());
            tokio::spawn(async move { far.write_all(&text).await });
            tokio::spawn(async move { sink.drain(&mut near, MARK).await });
        }
        drop(sink);
        let mut all = Vec::new();
        while let Some(Event::Output(_, bytes)) = received.recv().await {
            all.extend(bytes);
        }
        all
    }

    #[tokio::test]
    async fn a_lone_container_is_passed_on_exactly_up_to_the_mark() {
        for width in 1..12 {
            assert_eq!(merged(&[b"a\0\x1een\r\x1e\x1eendlate".to_vec()], width).await, b"a\0\x1een\r\x1e");
            assert_eq!(merged(&[b"cut off\x1ee".to_vec()], width).await, b"cut off\x1ee");
        }
    }

    #[tokio::test]
    async fn lines_of_any_length_stay_whole() {
        let lines_of = |letter| [3, 3 * HELD_BYTES, 0, 5000, HELD_BYTES + 1].map(|length| vec![letter; length]);
        let texts = b"abc".map(|letter| [&lines_of(letter).join(&b'\n'), MARK].concat());
        let all = merged(&texts, 1000).await;
        let mut lines: Vec<_> = all.strip_suffix(b"\n").unwrap().split(|&byte| byte == b'\n').collect();
        let mut expected = b"abc".map(lines_of).concat();
        lines.sort();
        expected.sort();
        assert!(lines == expected);
    }
}
