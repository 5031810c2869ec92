//! Containers on one host: files, processes and logs.
//!
//! [`NodeManager::bind`] takes the port and the directories, and [`NodeManager::run`] serves until it is told to stop.

mod aggregation;
mod authority;
mod containers;
mod disk;
mod files;
mod health;
mod heartbeat;
mod launch;
mod plan;
mod process;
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
use std::time::{Duration, UNIX_EPOCH};

use heddle_config::{ConfigError, NodeManagerSettings};
use heddle_hdfs::FileSystems;
use heddle_model::{NodeId, Timestamp};
use heddle_security::Gate;
use heddle_wire::{BindError, Invalid, Server};
use nix::unistd::gethostname;
use tokio_util::sync::CancellationToken;

pub use disk::{DiskError, awkward_character, check_custody};
pub use process::{foreground_command, is_under_nohup};
pub use services::ServiceError;
pub use tracker::TrackerError;
pub use users::AccountError;

use aggregation::Aggregator;
use authority::Authority;
use containers::Containers;
use disk::{Disks, Retention};
use files::Cache;
use health::Health;
use heartbeat::Heartbeat;
use launch::{Launcher, NodeEnvironment};
use services::Services;
use users::Accounts;
use worker::Workers;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(
        "with heddle.security.trusted-networks set, everyone on those networks could run commands here as root. \
         Start the NodeManager as an ordinary user, such as `yarn`"
    )]
    Root,
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Bind(#[from] BindError),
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
    web: heddle_web::Server,
    site: heddle_web::node::Site,
}

impl NodeManager {
    /// Blocks briefly. Must be called within a tokio runtime.
    pub fn bind(settings: &NodeManagerSettings, host: Host) -> Result<Self, NodeError> {
        let trusted_networks = &settings.access.trusted_networks;
        let accounts = Accounts::new(&settings.accounts, !trusted_networks.is_empty())?;
        if accounts.are_separate() {
            return Err(NodeError::Root);
        }
        let address = settings.listener.resolve()?.to_string();
        let server = Server::bind(&address, "yarn.nodemanager.address", Gate::new(trusted_networks.clone()))?;
        let id = NodeId { host: advertised_host(settings)?.into(), port: server.address().port() };
        let web = web::bind(settings, &id)?;
        let http_port = web.address().port();

        // Logs that are to be uploaded are deleted by the upload alone.
        let logs = if settings.aggregation.upload_place().is_some() { Duration::MAX } else { settings.log_retention };
        let retention = Retention { local: settings.debug_delay.unwrap_or(Duration::MAX), logs };
        let disks = Arc::new(Disks::claim(&settings.local_dirs, &settings.log_dirs, retention, &accounts, None)?);
        let file_systems = FileSystems::new(settings.files.file_systems.properties.clone());
        let workers = Arc::new(Workers { program: host.supervisor.clone(), file_systems });
        let cache_bytes = settings.cache_target_mb.saturating_mul(1 << 20);
        let cache = Cache::new(cache_bytes, settings.files.clone(), Arc::clone(&disks), Arc::clone(&workers));
        let services = Services::bind(settings, server.address(), &[], &host.environment, accounts.group())?;
        let launcher = Launcher {
            services,
            node: id.clone(),
            http_port,
            supervisor: host.supervisor,
            environment: NodeEnvironment::new(settings, host.environment),
            home: settings.user_home.clone(),
            grace: settings.kill_delay,
            tail_bytes: settings.tail_bytes,
        };
        let types = &settings.cluster.resources.types;
        let health = Health::new(&settings.health, &disks);
        let aggregator = Aggregator::new(settings, &id, &disks, &workers);
        let node = Arc::new(Node {
            containers: Containers::new(disks, cache, launcher, types.clone(), health, aggregator),
            authority: Authority::new(id.clone(), types.clone()),
            accounts,
        });
        let site = web::site(settings, &id, http_port, Arc::clone(&node.containers));
        let heartbeat = Heartbeat::new(Arc::clone(&node), id.clone(), http_port, settings);
        Ok(Self { id, server, node, heartbeat, web, site })
    }

    pub fn id(&self) -> &NodeId {
        &self.id
    }

    /// Completes once the ResourceManager has first accepted the node.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        let registered = Arc::clone(&self.heartbeat.registered);
        async move { *registered.wait().await }
    }

    /// Serves until `stop` fires, or the ResourceManager dismisses the node or stays away too long. By the time this
    /// returns, in any of those cases, every container's processes have ended.
    pub async fn run(self, stop: CancellationToken) -> Result<(), NodeError> {
        let registered = self.registered();
        let Self { server, node, mut heartbeat, web, site, .. } = self;
        let serve = async {
            // Until there are keys to check them with, callers wait in the port's backlog.
            registered.await;
            server.serve(Arc::clone(&node), stop.clone()).await;
        };
        let services = node.containers.services();
        let report = async {
            services.serve()?;
            // The node takes no work until it knows every service's metadata.
            services.settle().await;
            heartbeat.run().await
        };
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = serve => Ok(()),
            () = heddle_web::node::serve(web, site) => Ok(()),
            Err(error) = report => Err(error),
        };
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

fn advertised_host(settings: &NodeManagerSettings) -> Result<String, NodeError> {
    let address = &settings.listener.address;
    if address.is_wildcard() {
        Ok(gethostname().map_err(NodeError::Hostname)?.to_string_lossy().into_owned())
    } else {
        Ok(address.host.clone())
    }
}

fn now() -> Timestamp {
    Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or_default()
}
