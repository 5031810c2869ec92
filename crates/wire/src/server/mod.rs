//! The serving side of Hadoop RPC: one task for each connection, and none for a call.

mod connection;
mod entries;
mod handshake;
mod response;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use heddle_security::{Authentication, Identity, Password};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::response::Disconnect;
use crate::frame::Input;
use crate::listener::{BindError, Incoming, Listener, Peer, Stream};
use crate::protocols::{Call, Reply};
use crate::{Exception, class};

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

    fn identify(&self, identity: Identity) -> Result<Self::Caller, Exception>;

    /// The future is dropped if the connection ends first. Work that must finish belongs in a task.
    fn call(&self, caller: &Self::Caller, call: Self::Call) -> impl Future<Output = Result<Reply, Exception>> + Send;
}

/// What one port's callers may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// Connections from callers that are not believed, until they prove a token.
    pub unproved: usize,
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
            unproved: 256,
            calls_per_connection: 32,
            frame_bytes: 16 << 20,
            bytes_in_flight: 256 << 20,
            patience: Duration::from_secs(30),
            idle: Duration::from_secs(30 * 60),
        }
    }
}

/// A bound port.
pub struct Server {
    listener: Listener,
    authentication: Authentication,
    limits: Limits,
}

/// What a port's connections share.
pub(crate) struct Port<S> {
    service: Arc<S>,
    authentication: Authentication,
    limits: Limits,
    unproved: Semaphore,
    bytes_in_flight: AtomicUsize,
    warnings: std::sync::Mutex<Option<Instant>>,
}

impl Server {
    /// Binds `host:port`, which the setting `key` gave. Must be called within a tokio runtime.
    pub fn bind(address: &str, key: &'static str, authentication: &Authentication) -> Result<Self, BindError> {
        let listener = Listener::bind(address, key)?;
        Ok(Self { listener, authentication: authentication.clone(), limits: Limits::default() })
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Serves until `stop` fires, then closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>, stop: CancellationToken) {
        let Self { listener, authentication, limits } = self;
        let (address, port) = (listener.address, Arc::new(Port::new(service, authentication, limits)));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return connections.shutdown().await,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok(incoming) if connections.len() < limits.connections => {
                        connections.spawn(port.clone().admit(incoming));
                    }
                    Ok(Incoming { from, .. }) => {
                        port.warn(format_args!("refused {from}: {address} has {} connections", limits.connections));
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
    pub(crate) fn new(service: Arc<S>, authentication: Authentication, limits: Limits) -> Self {
        let unproved = Semaphore::new(limits.unproved);
        Self { service, authentication, limits, unproved, bytes_in_flight: 0.into(), warnings: None.into() }
    }

    async fn admit(self: Arc<Self>, incoming: Incoming) {
        if let Ok((stream, peer)) = incoming.admit(&self.authentication) {
            self.serve(stream, peer).await;
        }
    }

    pub(crate) async fn serve(&self, mut stream: Box<dyn Stream>, peer: Peer) {
        let (mut input, from) = (Input::default(), peer.address);
        // The rare steps are boxed, to keep the task of an open connection small.
        let disconnect = match Box::pin(self.handshake(&mut *stream, &mut input, peer)).await {
            Ok(caller) => Connection::new(self, &mut *stream, input).serve(&caller).await,
            Err(disconnect) => disconnect,
        };
        if let Some(reason) = disconnect.reason() {
            self.warn(format_args!("closed the connection from {from}: {reason}"));
        }
        Box::pin(disconnect.explain_to(stream)).await;
    }

    async fn handshake(&self, stream: &mut dyn Stream, input: &mut Input, peer: Peer) -> Result<S::Caller, Disconnect> {
        let permit = (!peer.is_believed()).then(|| self.unproved.try_acquire()).transpose();
        let _permit = permit.map_err(|_| Disconnect::Dropped("too many strangers are connected"))?;
        let handshake = handshake::run(&*self.service, stream, input, peer);
        timeout(self.limits.patience, handshake).await.map_err(|_| Disconnect::Dropped("it never introduced itself"))?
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
