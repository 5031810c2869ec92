//! An HTTP port, and what its callers may cost.

mod guard;
mod token;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use heddle_config::{Address, WebSettings};
use heddle_security::Authentication;
use heddle_wire::{BindError, Incoming, Listener, Peer, Stream};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower_service::Service;

pub use guard::PROXY_MARK;
pub use token::{Token, TokenError};

use crate::document::Format;
use crate::error::{Answer, Failure};
use crate::page::{self, Daemon};
use guard::Guard;

const CONNECTIONS: usize = 512;
/// Connections of callers that are not believed. Each serves one request.
const UNPROVED: usize = 32;
const HEADER_BYTES: usize = 64 << 10;
/// For a request's headers, for the start of its answer, and for its caller to read on.
const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

const PROTECTIONS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// Marks an answer that is a master's own, and so cannot live under heddle's content policy.
#[derive(Clone, Copy)]
pub struct Relayed;

/// A bound port.
pub struct Server {
    listener: Listener,
    guard: Guard,
}

struct Port {
    guard: Guard,
    routes: Router,
    daemon: Daemon,
    unproved: Semaphore,
}

impl Server {
    /// `key` is the setting that gave `address`, and `hosts` are the daemon's names. Must be called within a tokio
    /// runtime.
    pub fn bind(
        address: SocketAddr,
        key: &'static str,
        hosts: &[&str],
        authentication: &Authentication,
        settings: &WebSettings,
    ) -> Result<Self, BindError> {
        Ok(Self {
            listener: Listener::bind(&address.to_string(), key)?,
            guard: Guard::new(hosts, authentication, settings),
        })
    }

    /// Reads `?doAs=`, which is otherwise ignored. Every route must then check [`heddle_security::Identity::real_user`].
    pub fn with_proxy_users(mut self) -> Self {
        self.guard.reads_do_as = true;
        self
    }

    /// Without one, only `user.name` can open the way to a change, and only if the settings say so.
    pub fn with_token(mut self, token: Option<Token>) -> Self {
        self.guard.token = token;
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// What callers are told: the `configured` host, or for a wildcard the machine's name, with the port that was bound.
    pub fn advertised(&self, configured: &Address) -> Address {
        let host = if configured.is_wildcard() { guard::machine_name() } else { configured.host.clone() };
        Address { host, port: self.address().port() }
    }

    /// Serves until the future is dropped.
    pub async fn serve(&self, daemon: Daemon, routes: Router) {
        let port = Arc::new(Port { guard: self.guard.clone(), routes, daemon, unproved: Semaphore::new(UNPROVED) });
        let mut connections = JoinSet::new();
        loop {
            // Callers beyond the cap wait in the port's backlog.
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                    Ok(incoming) => drop(connections.spawn(port.clone().admit(incoming))),
                    Err(_) => sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
                },
            }
        }
    }
}

impl Port {
    async fn admit(self: Arc<Self>, incoming: Incoming) -> Option<()> {
        incoming.limit_stalls(TIMEOUT).ok()?;
        let (stream, peer) = incoming.admit(&self.guard.authentication).ok()?;
        self.serve(stream, peer).await
    }

    async fn serve(&self, stream: Box<dyn Stream>, peer: Peer) -> Option<()> {
        let is_believed = peer.is_believed();
        let _permit = if is_believed { None } else { Some(self.unproved.try_acquire().ok()?) };
        let service = service_fn(|request: Request<_>| {
            let answer = self.answer(&peer, request.map(Body::new));
            async { Ok::<_, Infallible>(answer.await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(HEADER_BYTES).keep_alive(is_believed);
        http.title_case_headers(true).serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn answer(&self, peer: &Peer, request: Request) -> Response {
        let format = request.uri().path().starts_with("/ws/").then(|| Format::accepted(request.headers()));
        let mut response = self.route(peer, request).await.into_response();
        if let Some(failure) = response.extensions_mut().remove::<Failure>() {
            response =
                format.map_or_else(|| page::failure(self.daemon, &failure), |format| failure.as_document(format));
        }
        if response.extensions().get::<Relayed>().is_none() {
            for (name, value) in PROTECTIONS {
                response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
            }
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }

    async fn route(&self, peer: &Peer, mut request: Request) -> Answer {
        let call = self.guard.check(peer, &request)?;
        let cookie = guard::name_cookie(&call).map(|cookie| [(header::SET_COOKIE, cookie)]);
        // Hadoop's clients probe with this before each request.
        if request.method() == Method::OPTIONS {
            return Ok((cookie, ()).into_response());
        }
        request.extensions_mut().insert(call);
        let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the request was not complete after 30 seconds");
        let Ok(response) = timeout(TIMEOUT, self.routes.clone().call(request)).await.map_err(late)?;
        Ok((cookie, response).into_response())
    }
}
