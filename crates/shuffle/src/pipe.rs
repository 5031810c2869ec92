//! A wide pipe from a file to a socket.
//!
//! `sendfile` too passes pages through a pipe, but one of 64 KiB, and so goes back to the file system 16 times as often.

use std::fs::File;
use std::net::TcpStream;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use crate::budget::{Budget, Share};

/// The most that the kernel allows by default.
const BYTES: usize = 1 << 20;
/// For each service, a quarter of a user's default allowance, past which the pipes of its containers would shrink.
pub(crate) const MAX_PIPES: usize = 16;

pub(crate) struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    _share: Share,
}

impl Pipe {
    /// `None` if the budget or the kernel has none to spare.
    pub fn open(pipes: &Budget) -> Option<Self> {
        let _share = pipes.take(1)?;
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).ok()?;
        fcntl_setpipe_size(&writer, BYTES).ok()?;
        Some(Self { reader, writer, _share })
    }

    /// Does what `sendfile` does. After an error or a count of zero, the pipe may still hold bytes.
    pub fn send(&self, stream: &TcpStream, file: &File, offset: &mut u64, most: usize) -> rustix::io::Result<usize> {
        let taken = splice(file, Some(offset), &self.writer, None, most, SpliceFlags::empty())?;
        let flags = if taken < most { SpliceFlags::MORE } else { SpliceFlags::empty() };
        let mut held = taken;
        while held > 0 {
            match retry_on_intr(|| splice(&self.reader, None, stream, None, held, flags))? {
                // The file was cut while the pipe held its pages.
                0 => return Ok(0),
                sent => held -= sent,
            }
        }
        Ok(taken)
    }
}
