//! The shell around the core: RPC services and the launch of masters.
//!
//! [`ResourceManager::bind`] reads the settings and takes the ports, and [`ResourceManager::run`] serves until it is
//! told to stop. Each connection's task decodes, checks, signs and encodes; only [`driver`] touches the cluster.

mod audit;
mod clock;
mod delegation;
mod dns;
mod driver;
mod ha;
mod import;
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

use heddle_config::{
    Address, Checked, ConfigError, Configuration, HaSettings, ResourceManagerSettings, SchedulerSettings, StorePlace,
    ZooKeeperSettings,
};
use heddle_store::{Lease, Store};
use heddle_wire::{BindError, Server};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use ha::session_options;
pub use import::{ImportError, ImportOptions, Imported, LiveApplication, import};
pub use term::TermError;

use ha::{AdminPort, Campaign, Seat};
use term::{ActivePorts, Term};
use web::ports::Web;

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
    conf: Configuration,
    seat: Arc<Seat>,
    addresses: Ports<SocketAddr>,
    admin: Server,
    web: Web,
    tenure: Tenure,
}

enum Tenure {
    /// One term, for the life of the process.
    Sole(Box<(Term, ActivePorts)>),
    AsLongAs(ZooKeeperSettings),
}

impl ResourceManager {
    /// What a store in a directory holds is recovered by the time it returns.
    pub async fn bind(conf: &Configuration) -> Result<Self, StartError> {
        let mut conf = conf.clone();
        HaSettings::identify(&mut conf)?;
        let settings = ResourceManagerSettings::read(&conf)?.value;
        let wanted = Ports {
            client: settings.client.resolve()?,
            scheduler: settings.scheduler.resolve()?,
            tracker: settings.tracker.resolve()?,
            admin: settings.admin.resolve()?,
        };
        let ports = ActivePorts::bind(&settings, wanted)?;
        let admin = term::listen(&settings, wanted.admin, "yarn.resourcemanager.admin.address")?;
        let addresses = Ports {
            client: ports.client.address(),
            scheduler: ports.scheduler.address(),
            tracker: ports.tracker.address(),
            admin: admin.address(),
        };
        let web = Web::bind(&settings)?;

        let sole = async |opened| -> Result<Tenure, TermError> {
            let term = Term::begin(&conf, settings.clone(), web.address.clone(), opened).await?;
            Ok(Tenure::Sole(Box::new((term, ports))))
        };
        let tenure = match (&settings.ha, &settings.store.place) {
            (Some(HaSettings { zookeeper, .. }), _) | (_, StorePlace::ZooKeeper(zookeeper, _)) => {
                // Faults in the files should show now, and not at a failover.
                SchedulerSettings::read(&conf)?;
                reload::host_lists(&settings.host_files)?;
                Tenure::AsLongAs(zookeeper.clone())
            }
            (None, StorePlace::Directory(dir)) => {
                sole(Some(Store::open_directory(dir).await.map_err(TermError::Store)?)).await?
            }
            (None, StorePlace::Nowhere) => sole(None).await?,
        };
        Ok(Self { conf, seat: Arc::new(Seat::new(settings)), addresses, admin, web, tenure })
    }

    /// What was bound, which tells the ports that the settings left at 0.
    pub fn addresses(&self) -> Ports<SocketAddr> {
        self.addresses
    }

    /// Where the pages are.
    pub fn web_address(&self) -> &Address {
        &self.web.address
    }

    /// Serves until `stop` fires. The ports are closed by the time it returns.
    pub async fn run(self, stop: CancellationToken) -> Result<(), TermError> {
        let Self { conf, seat, addresses, admin, web, tenure } = self;
        let (pages, mut parts) = (web.address.clone(), JoinSet::new());
        let open_doors = |parts: &mut JoinSet<()>| {
            parts.spawn(web.serve(seat.role.subscribe(), addresses));
            parts.spawn(admin.serve(Arc::new(AdminPort(seat.clone())), stop.clone()));
        };
        let outcome = match tenure {
            Tenure::Sole(sole) => {
                let (term, ports) = *sole;
                let serving = seat.serve(term, ports, Lease::FOR_EVER, stop.clone());
                open_doors(&mut parts);
                until_panic(&mut parts, serving).await
            }
            Tenure::AsLongAs(zookeeper) => {
                open_doors(&mut parts);
                let campaign =
                    Campaign { seat: &seat, conf: &conf, zookeeper: &zookeeper, addresses, pages: &pages, stop: &stop };
                until_panic(&mut parts, campaign.run()).await
            }
        };
        parts.shutdown().await;
        outcome
    }
}

async fn until_panic(
    parts: &mut JoinSet<()>,
    work: impl Future<Output = Result<(), TermError>>,
) -> Result<(), TermError> {
    tokio::select! {
        outcome = work => outcome,
        Some(Err(panic)) = parts.join_next() => Err(panic.into()),
    }
}

fn reported<T>(checked: Checked<T>) -> T {
    checked.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    checked.value
}
