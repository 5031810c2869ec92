//! Writes an answer in as few system calls as it can.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::MSG_MORE;
use nix::sys::socket::{MsgFlags, send};
use rustix::fs::{Advice, fadvise, sendfile};
use rustix::net::sockopt::set_tcp_cork;

use crate::budget::Budget;
use crate::outputs::OutputError;
use crate::pipe::Pipe;
use crate::request::Refusal;

/// Up to this size, copying a partition in with its neighbours is cheaper than a `sendfile` of its own.
const MAX_COPIED_BYTES: u64 = 16 << 10;
const BUFFER_BYTES: usize = 128 << 10;
/// From this size, the kernel is asked to read further ahead, and a wide pipe is worth opening.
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
pub(crate) struct Terms {
    pub hash: String,
    pub keep_alive: Option<Duration>,
}

pub(crate) struct Reply<'a> {
    stream: &'a TcpStream,
    pub buffer: Vec<u8>,
    /// Whether the caller has been sent anything.
    pub has_begun: bool,
    pipe: Option<Pipe>,
    is_corked: bool,
}

impl<'a> Reply<'a> {
    pub fn begin(stream: &'a TcpStream, Terms { hash, keep_alive }: &Terms, length: u64) -> Self {
        let connection = match keep_alive {
            Some(idle) => &format!("keep-alive\r\nKeep-Alive: timeout={}", idle.as_secs()),
            None => "close",
        };
        let head = format!(
            "HTTP/1.1 200 OK\r\nReplyHash: {hash}\r\n{PROTOCOL_HEADERS}Connection: {connection}\r\nContent-Length: {length}\r\n\r\n"
        );
        Self::starting_with(stream, head)
    }

    pub fn refuse(stream: &'a TcpStream, refusal: &Refusal) -> io::Result<()> {
        // Fetchers read this as milliseconds.
        let retry = if refusal.is_passing() { "Retry-After: 1000\r\n" } else { "" };
        let (status, body) = (refusal.status(), format!("{refusal}\n"));
        let answer = format!(
            "HTTP/1.1 {status}\r\n{PROTOCOL_HEADERS}{retry}Content-Type: text/plain; charset=UTF-8\r\n\
             X-Content-Type-Options: nosniff\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Self::starting_with(stream, answer).finish()
    }

    fn starting_with(stream: &'a TcpStream, text: String) -> Self {
        Self { stream, buffer: text.into_bytes(), has_begun: false, pipe: None, is_corked: false }
    }

    /// Adds a stretch of a file. The inner error is the file's, and the outer the socket's.
    pub fn add_file(
        &mut self,
        file: &File,
        mut offset: u64,
        length: u64,
        pipes: &Budget,
    ) -> io::Result<io::Result<()>> {
        if length <= MAX_COPIED_BYTES {
            let start = self.buffer.len();
            self.buffer.resize(start + length as usize, 0);
            return Ok(file.read_exact_at(&mut self.buffer[start..], offset));
        }
        if length >= LONG_READ_BYTES {
            let _ = fadvise(file, offset, NonZero::new(length), Advice::Sequential);
            self.pipe = self.pipe.take().or_else(|| Pipe::open(pipes));
        } else if !std::mem::replace(&mut self.is_corked, true) {
            // Otherwise each partition's tail would go out as a packet of its own.
            set_tcp_cork(self.stream, true)?;
        }
        self.flush(MSG_MORE)?;
        let end = offset + length;
        while offset < end {
            let rest = usize::try_from(end - offset).unwrap_or(usize::MAX);
            let sent = match &self.pipe {
                Some(pipe) => pipe.send(self.stream, file, &mut offset, rest),
                None => sendfile(self.stream, file, Some(&mut offset), rest),
            };
            match sent {
                Ok(0) => return Ok(Err(ErrorKind::UnexpectedEof.into())),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(rustix::io::Errno::IO) => return Ok(Err(Errno::EIO.into())),
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(Ok(()))
    }

    /// Call this only when more is to come, as the kernel holds back the last of what this sends.
    pub fn make_room(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.flush(MSG_MORE) } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush(0)?;
        if self.is_corked {
            set_tcp_cork(self.stream, false)?;
        }
        Ok(())
    }

    fn flush(&mut self, flags: i32) -> io::Result<()> {
        self.has_begun = true;
        let mut rest = &self.buffer[..];
        while !rest.is_empty() {
            match send(self.stream.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL | MsgFlags::from_bits_retain(flags)) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        self.buffer.clear();
        Ok(())
    }
}
