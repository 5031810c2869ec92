//! The shell around the core: RPC services and the launch of masters.
//!
//! [`ResourceManager::bind`] reads the settings and takes the ports, and [`ResourceManager::run`] serves until it is
//! told to stop. Each connection's task decodes, checks, signs and encodes; only [`driver`] touches the cluster.

mod clock;
mod delegation;
mod dns;
mod driver;
mod journal;
mod keys;
mod launcher;
mod logs;
mod racks;
mod reload;
mod services;
mod shell;
mod stored;
mod term;
mod translate;
mod users;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;

use heddle_config::{Address, Checked, ConfigError, Configuration, Listener, ResourceManagerSettings, StorePlace};
use heddle_security::Gate;
use heddle_store::Store;
use heddle_wire::{BindError, Server};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use term::TermError;

use services::AdminService;
use term::{ActivePorts, Term};
use web::Web;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Term(#[from] TermError),
}

/// One value for each service.
#[derive(Clone, Copy, Debug)]
pub struct Ports<T> {
    pub client: T,
    pub scheduler: T,
    pub tracker: T,
    pub admin: T,
}

pub struct ResourceManager {
    servers: Ports<Server>,
    term: Term,
    web: Web,
}

impl ResourceManager {
    /// What the store holds is recovered by the time it returns.
    pub async fn bind(conf: &Configuration) -> Result<Self, StartError> {
        let settings = ResourceManagerSettings::read(conf)?.value;
        let listen = |listener: &Listener, key| -> Result<Server, StartError> {
            let gate = Gate::new(settings.access.trusted_networks.clone());
            Ok(Server::bind(&listener.resolve()?.to_string(), key, gate)?)
        };
        let servers = Ports {
            client: listen(&settings.client, "yarn.resourcemanager.address")?,
            scheduler: listen(&settings.scheduler, "yarn.resourcemanager.scheduler.address")?,
            tracker: listen(&settings.tracker, "yarn.resourcemanager.resource-tracker.address")?,
            admin: listen(&settings.admin, "yarn.resourcemanager.admin.address")?,
        };
        let web = Web::bind(&settings)?;

        let opened = match &settings.store.place {
            StorePlace::Directory(directory) => Some(Store::open_directory(directory).await.map_err(TermError::Store)?),
            StorePlace::Nowhere => None,
            StorePlace::ZooKeeper(..) => return Err(TermError::Unsupported.into()),
        };
        Ok(Self { servers, term: Term::begin(conf, settings, web.address.clone(), opened).await?, web })
    }

    /// What was bound, which tells the ports that the settings left at 0.
    pub fn addresses(&self) -> Ports<SocketAddr> {
        let Ports { client, scheduler, tracker, admin } = &self.servers;
        let [client, scheduler, tracker, admin] = [client, scheduler, tracker, admin].map(Server::address);
        Ports { client, scheduler, tracker, admin }
    }

    /// Where the pages are.
    pub fn web_address(&self) -> &Address {
        &self.web.address
    }

    /// Serves until `stop` fires. The ports are closed by the time it returns.
    pub async fn run(self, stop: CancellationToken) -> Result<(), TermError> {
        let addresses = self.addresses();
        let Self { servers: Ports { client, scheduler, tracker, admin }, term, web } = self;
        let mut parts = JoinSet::new();
        parts.spawn(web.serve(term.shell.clone(), addresses));
        parts.spawn(admin.serve(Arc::new(AdminService(term.shell.clone())), stop.clone()));
        let outcome = tokio::select! {
            outcome = term.run(ActivePorts { client, scheduler, tracker }, stop) => outcome,
            Some(Err(panic)) = parts.join_next() => Err(panic.into()),
        };
        parts.shutdown().await;
        outcome
    }
}

fn reported<T>(checked: Checked<T>) -> T {
    checked.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    checked.value
}
