//! Requests to the daemons' REST, each on a connection of its own. Redirects are never followed.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use crate::Cluster;
use crate::cluster::without_stack_trace;
use crate::pace::Pace;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_DOCUMENT_BYTES: usize = 256 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("http://{address} does not answer: {cause}")]
    Unanswered { address: String, cause: String },
    #[error("http://{address} says: {message}")]
    Refused { address: String, status: u16, message: String },
    #[error("the answer of http://{address} is malformed: {cause}")]
    Malformed { address: String, cause: String },
}

impl HttpError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: 404, .. })
    }

    /// Whether another ResourceManager may do better: a standby redirects, or is unavailable.
    fn is_transient(&self) -> bool {
        matches!(self, Self::Unanswered { .. } | Self::Refused { status: 300..400 | 503, .. })
    }
}

/// `text` as one step of a path, or one value of a query.
pub fn encoded(text: impl Display) -> String {
    utf8_percent_encode(&text.to_string(), RESERVED).to_string()
}

/// The body of a successful answer.
pub struct Download {
    body: Incoming,
    address: String,
    timeout: Duration,
}

impl Download {
    /// The next bytes, or `None` at the end. A body that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>, HttpError> {
        let frame = within(&self.address, self.timeout, async { Ok(self.body.frame().await.transpose()?) }).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn whole(mut self, limit: usize) -> Result<Vec<u8>, HttpError> {
        let mut bytes = Vec::new();
        while let Some(more) = self.next().await? {
            if bytes.len() + more.len() > limit {
                let cause = format!("it is longer than {limit} bytes");
                return Err(HttpError::Malformed { address: self.address, cause });
            }
            bytes.extend(more);
        }
        Ok(bytes)
    }
}

impl Cluster {
    /// A JSON document from the first ResourceManager that answers. `target` is a path, perhaps with a query.
    pub async fn rest<T: DeserializeOwned>(&self, target: &str) -> Result<T, HttpError> {
        let (managers, pace) = (&self.settings.resource_managers, Pace::start());
        let mut tries = 0;
        loop {
            let answer = self.rest_at(&managers[tries % managers.len()].web.to_string(), target).await;
            tries += 1;
            let is_last = tries % managers.len() == 0;
            if !answer.as_ref().is_err_and(HttpError::is_transient) || is_last && pace.quiet_for() >= self.patience() {
                return answer;
            }
            if is_last {
                pace.pause().await;
            }
        }
    }

    /// A JSON document from the daemon at `address`, which is `host:port`.
    pub async fn rest_at<T: DeserializeOwned>(&self, address: &str, target: &str) -> Result<T, HttpError> {
        let bytes = self.download(address, target).await?.whole(MAX_DOCUMENT_BYTES).await?;
        serde_json::from_slice(&bytes)
            .map_err(|error| HttpError::Malformed { address: address.to_owned(), cause: error.to_string() })
    }

    pub async fn download(&self, address: &str, target: &str) -> Result<Download, HttpError> {
        let joint = if target.contains('?') { '&' } else { '?' };
        let request = Request::get(format!("{target}{joint}user.name={}", encoded(&self.user)))
            .header(HOST, address)
            .header(ACCEPT, "application/json, */*;q=0.5");
        let exchange = async {
            let request = request.body(Empty::<Bytes>::new())?;
            let socket = TokioIo::new(TcpStream::connect(address).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
            tokio::spawn(connection);
            Ok(sender.send_request(request).await?)
        };
        let (head, body) = within(address, self.timeout, exchange).await?.into_parts();
        let download = Download { body, address: address.to_owned(), timeout: self.timeout };
        if head.status.is_success() {
            return Ok(download);
        }
        let message = refusal(head.status, &download.whole(MAX_REFUSAL_BYTES).await.unwrap_or_default());
        Err(HttpError::Refused { address: address.to_owned(), status: head.status.as_u16(), message })
    }
}

/// The message of Hadoop's `RemoteException`, or else the status.
fn refusal(status: StatusCode, body: &[u8]) -> String {
    let document: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let message = document["RemoteException"]["message"].as_str();
    message.map_or_else(|| status.to_string(), |message| without_stack_trace(message).to_owned())
}

async fn within<T>(
    address: &str,
    timeout: Duration,
    step: impl Future<Output = Result<T, Box<dyn std::error::Error + Send + Sync>>>,
) -> Result<T, HttpError> {
    let cause = match tokio::time::timeout(timeout, step).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it was silent for {} s", timeout.as_secs()),
    };
    Err(HttpError::Unanswered { address: address.to_owned(), cause })
}
