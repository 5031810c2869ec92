//! Containers on one host: files, processes and logs.
//!
//! [`NodeManager::bind`] takes the port and the directories, and [`NodeManager::run`] serves until it is told to stop.

mod aggregation;
mod assembly;
mod authority;
mod containers;
mod disk;
mod files;
mod health;
mod heartbeat;
mod launch;
mod limits;
mod plan;
mod process;
mod recovery;
mod service;
mod services;
mod spawns;
mod tracker;
mod users;
mod web;
mod worker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use heddle_config::ConfigError;
use heddle_model::{NodeId, Timestamp};
use heddle_wire::{BindError, Invalid, Server};
use tokio_util::sync::CancellationToken;

pub use disk::{DiskError, awkward_character, check_custody};
pub use process::{foreground_command, is_under_nohup};
pub use recovery::RecoveryError;
pub use services::ServiceError;
pub use tracker::TrackerError;
pub use users::AccountError;

use authority::Authority;
use containers::Containers;
use heartbeat::Heartbeat;
use users::Accounts;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("this node's containers know it by the port that it had before the restart, and it {0}")]
    PortTaken(Box<NodeError>),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error("cannot start what launches and watches containers: {0}")]
    Helper(std::io::Error),
    #[error("cannot tell this machine's name ({0}); set yarn.nodemanager.hostname")]
    Hostname(nix::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Tracker(#[from] TrackerError),
    #[error("the ResourceManager's answer to the registration cannot be used: {0}")]
    Registration(Invalid),
    #[error("the ResourceManager told this node to shut down: {0}")]
    Dismissed(String),
}

/// If this process was started as a container's supervisor or as a worker, does that job and exits. Call it first in
/// `main`.
pub fn supervise_if_asked() {
    worker::serve_if_asked();
    process::supervise_if_asked();
}

/// What a node takes from the process that it runs in.
pub struct Host {
    /// The variables that `yarn.nodemanager.env-whitelist` and `admin-env` draw on.
    pub environment: BTreeMap<String, String>,
    /// A program that calls [`supervise_if_asked`].
    pub supervisor: PathBuf,
}

impl Host {
    pub fn this_process() -> Self {
        let variables = std::env::vars_os();
        let environment = variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { environment: environment.collect(), supervisor: process::THIS_PROGRAM.into() }
    }
}

/// What the container protocol and the heartbeat both act on.
struct Node {
    containers: Arc<Containers>,
    authority: Authority,
    accounts: Arc<Accounts>,
}

pub struct NodeManager {
    id: NodeId,
    server: Server,
    node: Arc<Node>,
    heartbeat: Heartbeat,
    web: heddle_http::Server,
    site: crate::web::Site,
    /// Whether another daemon is expected to take its place.
    is_supervised: bool,
}

impl NodeManager {
    pub fn id(&self) -> &NodeId {
        &self.id
    }

    /// Completes once the ResourceManager has first accepted the node.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        let registered = Arc::clone(&self.heartbeat.registered);
        async move { *registered.wait().await }
    }

    /// Serves until `stop` fires, or the ResourceManager dismisses the node or stays away too long. By the time this
    /// returns, every container's processes have ended, unless the node is supervised and was not dismissed.
    pub async fn run(self, stop: CancellationToken) -> Result<(), NodeError> {
        let registered = self.registered();
        let Self { server, node, mut heartbeat, web, site, is_supervised, .. } = self;
        let serve = async {
            // Until there are keys to check them with, callers wait in the port's backlog.
            registered.await;
            server.serve(Arc::clone(&node), stop.clone()).await;
        };
        let services = node.containers.services();
        let report = async {
            services.serve(&node.containers.disks.local)?;
            // The node takes no work until it knows every service's metadata.
            services.settle().await;
            heartbeat.run().await
        };
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = serve => Ok(()),
            () = crate::web::serve(web, site) => Ok(()),
            Err(error) = report => Err(error),
        };
        if is_supervised && !matches!(outcome, Err(NodeError::Dismissed(_))) {
            node.containers.leave_running().await;
            return outcome;
        }
        node.containers.close().await;
        if outcome.is_ok() {
            heartbeat.unregister().await;
        }
        services.close().await;
        if let Some(aggregator) = &node.containers.aggregator {
            aggregator.close().await;
        }
        node.containers.delete_files().await;
        outcome
    }
}

fn now() -> Timestamp {
    Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or_default()
}
