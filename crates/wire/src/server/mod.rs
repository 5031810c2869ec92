//! The serving side of Hadoop RPC: one task for each connection, and none for a call.

mod connection;
mod entries;
mod handshake;
mod response;

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use heddle_security::{Admission, Gate, Password};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::response::Hangup;
use crate::frame::Input;
use crate::protocols::{Call, Reply};
use crate::{Exception, class};

/// Room for a whole cluster to reconnect at once. The kernel may allow less.
const BACKLOG: u32 = 16_384;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

/// One protocol's implementation.
pub trait Service: Send + Sync + 'static {
    /// The `Call` enum of a module in [`crate::protocols`].
    type Call: Call;
    /// Who is on a connection, worked out once.
    type Caller: Send + Sync;

    /// Whether a caller may prove a token, where the protocol needs none.
    const TAKES_TOKENS: bool = false;

    /// The password that belongs to a token's identifier.
    fn token_password(&self, _identifier: &[u8]) -> Result<Password, Exception> {
        Err(Exception::new(class::INVALID_TOKEN, "this service takes no tokens"))
    }

    fn identify(&self, peer: Peer) -> Result<Self::Caller, Exception>;

    /// The future is dropped if the connection ends first. Work that must finish belongs in a task.
    fn call(&self, caller: &Self::Caller, call: Self::Call) -> impl Future<Output = Result<Reply, Exception>> + Send;
}

/// A caller that the [`Gate`] let in.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: IpAddr,
    /// The name that it claims. Empty if it proved a token.
    pub user: String,
    /// Who claims to act for `user`.
    pub real_user: Option<String>,
    /// The identifier of the token that it proved. Empty if it proved none.
    pub token_identifier: Vec<u8>,
    /// Whether it would have been let in without a token.
    pub is_believed: bool,
}

/// What one port's callers may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// Connections from callers that are not believed, until they prove a token.
    pub strangers: usize,
    pub calls_per_connection: usize,
    pub frame_bytes: usize,
    /// Requests and responses of all connections together, beyond a small allowance for each.
    pub bytes_in_flight: usize,
    /// For a handshake, the rest of a frame, or the caller to read an answer.
    pub patience: Duration,
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 131_072,
            strangers: 256,
            calls_per_connection: 32,
            frame_bytes: 16 << 20,
            bytes_in_flight: 256 << 20,
            patience: Duration::from_secs(30),
            idle: Duration::from_secs(30 * 60),
        }
    }
}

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

/// A bound port.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    gate: Gate,
    limits: Limits,
}

/// What a port's connections share.
struct Port<S> {
    service: Arc<S>,
    gate: Gate,
    limits: Limits,
    strangers: Semaphore,
    bytes_in_flight: AtomicUsize,
    warnings: std::sync::Mutex<Option<Instant>>,
}

impl Server {
    /// Binds `host:port`, which the setting `key` gave. Must be called within a tokio runtime.
    pub fn bind(address: &str, key: &'static str, gate: Gate) -> Result<Self, BindError> {
        let bind = || {
            // Java's clients try only a name's IPv4 address.
            let resolved = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(resolved)?;
            let listener = socket.listen(BACKLOG)?;
            Ok(Self { address: listener.local_addr()?, listener, gate, limits: Limits::default() })
        };
        bind().map_err(|cause| BindError { address: address.to_owned(), key, cause })
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The bound socket, for a protocol other than Hadoop RPC.
    pub fn into_listener(self) -> TcpListener {
        self.listener
    }

    /// Serves until `stop` fires, then closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>, stop: CancellationToken) {
        let Self { listener, address, gate, limits } = self;
        let strangers = Semaphore::new(limits.strangers);
        let port =
            Arc::new(Port { service, gate, limits, strangers, bytes_in_flight: 0.into(), warnings: None.into() });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return connections.shutdown().await,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, peer)) if connections.len() < limits.connections => {
                        connections.spawn(port.clone().serve(stream, peer));
                    }
                    Ok((_, peer)) => {
                        port.warn(format_args!("refused {peer}: {address} has {} connections", limits.connections));
                    }
                    Err(error) => {
                        port.warn(format_args!("cannot accept a connection on {address}: {error}"));
                        sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    }
                },
            }
        }
    }
}

impl<S: Service> Port<S> {
    async fn serve(self: Arc<Self>, mut stream: TcpStream, peer: SocketAddr) {
        let mut input = Input::default();
        // The rare steps are boxed, to keep the task of an open connection small.
        let hangup = match Box::pin(self.greet(&mut stream, &mut input, peer)).await {
            Ok(caller) => Connection::new(&self, &mut stream, input).serve(&caller).await,
            Err(hangup) => hangup,
        };
        if let Some(reason) = hangup.reason() {
            self.warn(format_args!("closed the connection from {peer}: {reason}"));
        }
        Box::pin(hangup.explain_to(stream)).await;
    }

    async fn greet(&self, stream: &mut TcpStream, input: &mut Input, peer: SocketAddr) -> Result<S::Caller, Hangup> {
        let admission = self.gate.admit(peer, stream.local_addr()?);
        // If the connection is gone, the gate may have seen a newer socket with the same addresses.
        stream.peer_addr()?;
        let _place = match admission {
            Admission::Believed => None,
            _ => Some(self.strangers.try_acquire().map_err(|_| Hangup::Dropped("too many strangers are connected"))?),
        };
        let handshake = handshake::run(&*self.service, stream, input, peer.ip().to_canonical(), admission);
        timeout(self.limits.patience, handshake).await.map_err(|_| Hangup::Dropped("it never introduced itself"))?
    }

    /// Callers cause these, so they must not be able to flood the log.
    fn warn(&self, message: std::fmt::Arguments<'_>) {
        if let Ok(mut last) = self.warnings.try_lock()
            && last.is_none_or(|last| last.elapsed() >= TIME_BETWEEN_WARNINGS)
        {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}
