//! A daemon's port. Only here, and where a client connects, is a connection known to be TCP.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use heddle_security::{Admission, Authentication};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// Room for a whole cluster to reconnect at once. The kernel may allow less.
const BACKLOG: u32 = 16_384;

/// Whatever carries a connection's bytes.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({key}): {cause}")]
pub struct BindError {
    pub address: String,
    pub key: &'static str,
    pub cause: io::Error,
}

impl BindError {
    pub fn is_port_in_use(&self) -> bool {
        self.cause.kind() == io::ErrorKind::AddrInUse
    }
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

/// A connection that was accepted, and not yet judged.
pub struct Incoming {
    socket: TcpStream,
    pub from: SocketAddr,
}

/// The other end of a connection, before it has said anything.
pub struct Peer {
    pub address: SocketAddr,
    pub admission: Admission,
}

impl Listener {
    /// Binds `host:port`, which the setting `key` gave. Must be called within a tokio runtime.
    pub fn bind(address: &str, key: &'static str) -> Result<Self, BindError> {
        let bind = || {
            // Java's clients try only a name's IPv4 address.
            let resolved = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(resolved)?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Self { address: socket.local_addr()?, socket })
        };
        bind().map_err(|cause| BindError { address: address.to_owned(), key, cause })
    }

    pub async fn accept(&self) -> io::Result<Incoming> {
        self.socket.accept().await.map(|(socket, from)| Incoming { socket, from })
    }
}

impl Incoming {
    /// Has the kernel end the connection if its peer takes nothing for this long.
    pub fn limit_stalls(&self, longest: Duration) -> io::Result<()> {
        let millis = longest.as_millis() as u32;
        Ok(nix::sys::socket::setsockopt(&self.socket, nix::sys::socket::sockopt::TcpUserTimeout, &millis)?)
    }

    pub fn admit(self, authentication: &Authentication) -> io::Result<(Box<dyn Stream>, Peer)> {
        let admission = authentication.admit(self.from, self.socket.local_addr()?);
        // If the connection is gone, a newer socket with the same addresses may have been judged.
        self.socket.peer_addr()?;
        Ok((Box::new(self.socket), Peer { address: self.from, admission }))
    }
}

impl Peer {
    pub fn is_believed(&self) -> bool {
        matches!(self.admission, Admission::Believed)
    }
}
