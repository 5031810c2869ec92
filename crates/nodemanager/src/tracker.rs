//! Calls to the ResourceManager, repeated until one of them answers.

use std::time::Duration;

use heddle_config::ClientSettings;
use heddle_model::NodeId;
use heddle_wire::protocols::tracker::{PROTOCOL, UNREGISTER};
use heddle_wire::{Auth, Client, Method, RpcError, proto};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use crate::users::Account;

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
/// A refused connection costs little, and a node should not sit idle long after its ResourceManager is back.
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_mins(1);
/// A leader that hangs closes no connection, and its successor waits only briefly for the nodes.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that unregistering may hold up a shutdown.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum TrackerError {
    #[error("the ResourceManager at {address} refused this node: {cause}")]
    Refused { address: String, cause: RpcError },
    #[error("gave up on the ResourceManager after {waited:?} (yarn.resourcemanager.connect.max-wait.ms): {cause}")]
    GaveUp { waited: Duration, cause: RpcError },
}

pub(crate) struct TrackerClient {
    /// The first is the one that answered last.
    clients: Vec<Client>,
    max_wait: Option<Duration>,
    longest_pause: Duration,
}

impl TrackerClient {
    /// Blocks, to look the user up.
    pub fn new(cluster: &ClientSettings) -> Self {
        let user = Account::daemon().name().to_owned();
        let addresses = cluster.resource_managers.iter().map(|addresses| &addresses.tracker);
        let client = |address| Client::new(address, &PROTOCOL, Auth::User(user.clone()));
        let has_standby = cluster.resource_managers.len() > 1;
        Self {
            clients: addresses
                .map(client)
                .map(|client| if has_standby { client.with_timeout(FAILOVER_TIMEOUT) } else { client })
                .collect(),
            max_wait: cluster.connect_max_wait,
            longest_pause: cluster.connect_retry_interval.clamp(FIRST_BACKOFF, MAX_BACKOFF),
        }
    }

    pub fn address(&self) -> &str {
        self.clients[0].address()
    }

    /// Every try sends the same request: if only the answer was lost, the ResourceManager repeats it without reading
    /// the request again, and would miss anything new in it.
    pub async fn call<Request: Message, Response: Message + Default>(
        &mut self,
        method: &Method<Request, Response>,
        request: &Request,
        is_final: impl Fn(&RpcError) -> bool,
    ) -> Result<Response, TrackerError> {
        let (began, mut pause, mut warned) = (Instant::now(), FIRST_BACKOFF, None::<Instant>);
        loop {
            let cause = match self.clients[0].call(method, request).await {
                Ok(response) => {
                    warned.inspect(|_| tracing::info!("reached the ResourceManager at {}", self.address()));
                    return Ok(response);
                }
                Err(cause) if is_final(&cause) => {
                    return Err(TrackerError::Refused { address: self.address().to_owned(), cause });
                }
                Err(cause) => cause,
            };
            if let Some(waited) = self.max_wait.filter(|max_wait| began.elapsed() >= *max_wait) {
                return Err(TrackerError::GaveUp { waited, cause });
            }
            if warned.is_none_or(|warned| warned.elapsed() >= TIME_BETWEEN_WARNINGS) {
                tracing::warn!("waiting for the ResourceManager: {cause}");
                warned = Some(Instant::now());
            }
            self.clients.rotate_left(1);
            sleep(pause).await;
            pause = (pause * 2).min(self.longest_pause);
        }
    }

    /// Tries once, briefly.
    pub async fn unregister(&mut self, node: &NodeId) {
        let request = proto::UnregisterNodeManagerRequest { node_id: Some(node.into()) };
        match timeout(UNREGISTER_TIMEOUT, self.clients[0].call(&UNREGISTER, &request)).await {
            Ok(Ok(_)) => {}
            Ok(Err(cause)) => tracing::warn!("cannot unregister: {cause}"),
            Err(_) => tracing::warn!("cannot unregister: no answer from {}", self.address()),
        }
    }
}
