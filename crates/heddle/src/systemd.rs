//! Telling systemd that a daemon has started, for a unit of `Type=notify`.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub fn notify_ready() {
    if let Some(Err(error)) = std::env::var_os("NOTIFY_SOCKET").as_deref().map(send_ready) {
        tracing::warn!("cannot tell systemd of the start, by NOTIFY_SOCKET: {error}");
    }
}

fn send_ready(socket: &OsStr) -> io::Result<usize> {
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)
}
