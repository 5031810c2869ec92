//! Writes an answer.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::num::NonZero;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{Advice, fadvise, sendfile};
use rustix::io::Errno;

use crate::error::OutputError;
use crate::request::Refusal;

/// Up to this size, copying a partition in with its neighbours is cheaper than a `sendfile` of its own.
const MAX_COPIED_BYTES: u64 = 16 << 10;
const BUFFER_BYTES: usize = 128 << 10;
/// From this size, the kernel is asked to read further ahead.
const LONG_READ_BYTES: u64 = 1 << 20;
const PROTOCOL_HEADERS: &str = "name: mapreduce\r\nversion: 1.0.0\r\n";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It is too late to tell the caller.
    #[error(transparent)]
    CutShort(OutputError),
    #[error(transparent)]
    Socket(#[from] io::Error),
}

/// What every successful answer says.
pub(crate) struct ReplyHeaders {
    pub hash: String,
    pub keep_alive: Option<Duration>,
}

/// A borrowed stream, whose descriptor is for `sendfile`.
pub(crate) trait Sink: Write + AsFd + Copy {}

impl<S: Write + AsFd + Copy> Sink for S {}

pub(crate) struct Reply<S> {
    stream: S,
    pub buffer: Vec<u8>,
    /// Whether the caller has been sent anything.
    pub has_begun: bool,
}

impl<S: Sink> Reply<S> {
    pub fn begin(stream: S, ReplyHeaders { hash, keep_alive }: &ReplyHeaders, length: u64) -> Self {
        let connection = match keep_alive {
            Some(idle) => &format!("keep-alive\r\nKeep-Alive: timeout={}", idle.as_secs()),
            None => "close",
        };
        let head = format!(
            "HTTP/1.1 200 OK\r\nReplyHash: {hash}\r\n{PROTOCOL_HEADERS}Connection: {connection}\r\nContent-Length: {length}\r\n\r\n"
        );
        Self::starting_with(stream, head)
    }

    pub fn refuse(stream: S, refusal: &Refusal) -> io::Result<()> {
        // Fetchers read this as milliseconds.
        let retry = if refusal.is_transient() { "Retry-After: 1000\r\n" } else { "" };
        let (status, body) = (refusal.status(), format!("{refusal}\n"));
        let answer = format!(
            "HTTP/1.1 {status}\r\n{PROTOCOL_HEADERS}{retry}Content-Type: text/plain; charset=UTF-8\r\n\
             X-Content-Type-Options: nosniff\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Self::starting_with(stream, answer).flush()
    }

    fn starting_with(stream: S, text: String) -> Self {
        Self { stream, buffer: text.into_bytes(), has_begun: false }
    }

    /// Adds a stretch of a file. The inner error is the file's, and the outer the socket's.
    pub fn add_file(&mut self, file: &File, mut offset: u64, length: u64) -> io::Result<io::Result<()>> {
        if length <= MAX_COPIED_BYTES {
            let start = self.buffer.len();
            self.buffer.resize(start + length as usize, 0);
            return Ok(file.read_exact_at(&mut self.buffer[start..], offset));
        }
        if length >= LONG_READ_BYTES {
            let _ = fadvise(file, offset, NonZero::new(length), Advice::Sequential);
        }
        self.flush()?;
        let end = offset + length;
        while offset < end {
            let rest = usize::try_from(end - offset).unwrap_or(usize::MAX);
            match sendfile(self.stream, file, Some(&mut offset), rest) {
                Ok(0) => return Ok(Err(ErrorKind::UnexpectedEof.into())),
                Ok(_) | Err(Errno::INTR) => {}
                Err(Errno::IO) => return Ok(Err(Errno::IO.into())),
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(Ok(()))
    }

    pub fn make_room(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.has_begun = true;
        self.stream.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}
