//! The three system calls that have no safe form. Only the fork server and its children make them, and those processes
//! never start a second thread.

#![allow(unsafe_code)]

use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{ForkResult, Pid};

/// The child's id in the parent, and `None` in the child.
pub(super) fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Undoes `nohup` and its like, whose ignored signals a command would inherit.
pub(super) fn restore_signals() {
    // The standard library ignores SIGPIPE for this process, and restores it for a command.
    for each in Signal::iterator().filter(|each| *each != Signal::SIGPIPE) {
        // SAFETY: no handler is installed, and the one that is returned is not called.
        let _ = unsafe { signal(each, SigHandler::SigDfl) };
    }
}

/// One message's length, and the files that came with it.
pub(super) fn receive(socket: &OwnedFd, buffer: &mut [u8]) -> nix::Result<(usize, Vec<OwnedFd>)> {
    let (mut buffers, mut space) = ([IoSliceMut::new(buffer)], nix::cmsg_space!([RawFd; 5]));
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let numbers = message.cmsgs()?.flat_map(|part| match part {
        ControlMessageOwned::ScmRights(numbers) => numbers,
        _ => Vec::new(),
    });
    // SAFETY: the kernel has just opened each of these for this process, so nothing else owns them.
    Ok((message.bytes, numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) }).collect()))
}
