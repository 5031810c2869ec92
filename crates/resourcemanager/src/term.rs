//! One term as the active ResourceManager: from what the store holds, until it is stopped or the store fails.

use std::net::SocketAddr;
use std::sync::Arc;

use heddle_cluster::{Cluster, Decommission, Settings};
use heddle_config::{Address, ConfigError, Configuration, ResourceManagerSettings, SchedulerSettings};
use heddle_model::Timestamp;
use heddle_store::{Entries, Lease, Store, StoreError};
use heddle_wire::{BindError, Server};
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::delegation::{self, Delegations};
use crate::driver::{self, Driver};
use crate::import::{self, ImportError};
use crate::journal::{self, Scribe};
use crate::keys::{self, Keys};
use crate::reload::{self, Watcher};
use crate::services::{ClientService, MasterService, TrackerService};
use crate::shell::Shell;
use crate::stored::{self, FormatError, Stored, records};
use crate::{Ports, users};

#[derive(Debug, thiserror::Error)]
pub enum TermError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Bind(#[from] BindError),
    /// A part panicked. Going on without it would stall the cluster in silence.
    #[error("the ResourceManager stopped on a fault of its own")]
    Crash(#[from] JoinError),
}

/// The ports that only an active ResourceManager has open.
pub(crate) struct ActivePorts {
    pub client: Server,
    pub scheduler: Server,
    pub tracker: Server,
}

impl ActivePorts {
    pub(crate) fn bind(settings: &ResourceManagerSettings, at: Ports<SocketAddr>) -> Result<Self, BindError> {
        Ok(Self {
            client: listen(settings, at.client, "yarn.resourcemanager.address")?,
            scheduler: listen(settings, at.scheduler, "yarn.resourcemanager.scheduler.address")?,
            tracker: listen(settings, at.tracker, "yarn.resourcemanager.resource-tracker.address")?,
        })
    }
}

pub(crate) fn listen(
    settings: &ResourceManagerSettings,
    at: SocketAddr,
    key: &'static str,
) -> Result<Server, BindError> {
    Server::bind(&at.to_string(), key, &settings.authentication)
}

pub(crate) struct Term {
    pub(crate) shell: Arc<Shell>,
    driver: Driver,
    watcher: Watcher,
    scribe: Scribe,
    store: Option<Store>,
    own: records::Cluster,
}

impl Term {
    /// The new epoch and the keys are stored by the time it returns.
    pub(crate) async fn begin(
        conf: &Configuration,
        settings: ResourceManagerSettings,
        pages: Address,
        opened: Option<(Store, Entries)>,
    ) -> Result<Self, TermError> {
        let scheduler = SchedulerSettings::read(conf)?.value;
        let watcher = Watcher::new(&scheduler.watched_files);
        let host_lists = reload::host_lists(&settings.host_files)?;
        let (mut store, entries) = opened.unzip();
        let stored = Stored::read(entries.unwrap_or_default(), &settings.resources.types)?;
        let stock_mark = import::check_start(conf, &settings, stored.cluster.as_ref()).await?;

        // Application ids must be new even if the time of day has gone back.
        let clock = Clock::start_after(Timestamp(stored.cluster.as_ref().map_or(0, |last| last.timestamp)));
        let (started, epoch) = (clock.started(), stored.cluster.as_ref().map_or(0, |last| last.epoch + 1));
        let keys = Keys::restore(&stored.keys, clock.to_wire(started));
        let own = records::Cluster {
            format: stored::FORMAT,
            epoch,
            timestamp: started.0,
            has_unknown_nodes: stored.state.has_unknown_nodes,
            stock_mark,
            is_importing: false,
        };
        let changes =
            [stored::put(stored::CLUSTER.to_owned(), &own)].into_iter().chain(keys.changes()).chain(stored.leftovers);
        let changes: Vec<_> = changes.collect();

        let core_settings = core_settings(&settings, started, epoch, store.is_some());
        let mut cluster = Cluster::new(core_settings, scheduler.policy.clone(), started);
        cluster.refresh_nodes(host_lists, Decommission::Now);
        let (live, finished) = (stored.state.live.len(), stored.state.finished.len());
        cluster.restore(stored.state);

        let (journal, scribe) = journal::channel();
        let (core, inbox) = driver::channel(clock, journal);
        let shell =
            Arc::new(Shell::new(conf, settings, scheduler, core, pages, keys, Delegations::restore(stored.tokens))?);
        if let Some(store) = &mut store {
            store.commit(&changes).await?;
        }
        if epoch > 0 {
            tracing::info!("recovered {live} live and {finished} finished applications; this is epoch {epoch}");
        }
        Ok(Self { driver: Driver::new(cluster, inbox, shell.clone()), shell, watcher, scribe, store, own })
    }

    /// Its ports, connections and tasks are gone by the time it returns.
    pub(crate) async fn run(self, ports: ActivePorts, lease: Lease, stop: CancellationToken) -> Result<(), TermError> {
        let Self { shell, driver, watcher, scribe, store, own } = self;
        let (mut parts, mut servers, closing) = (JoinSet::new(), JoinSet::new(), stop.child_token());
        let mut storing = JoinSet::new();
        storing.spawn(scribe.run(store, shell.clone()));
        parts.spawn(driver.run(lease));
        parts.spawn(keys::roll_for_ever(shell.clone()));
        parts.spawn(delegation::drop_expired_for_ever(shell.clone()));
        parts.spawn(crate::logs::look_after(shell.clone()));
        parts.spawn(outwait_unknown_nodes(shell.clone(), own));
        parts.spawn(watcher.run(shell.clone()));
        servers.spawn(ports.client.serve(Arc::new(ClientService(shell.clone())), closing.clone()));
        servers.spawn(ports.scheduler.serve(Arc::new(MasterService(shell.clone())), closing.clone()));
        servers.spawn(ports.tracker.serve(Arc::new(TrackerService(shell)), closing.clone()));
        let outcome = tokio::select! {
            Some(ended) = servers.join_next() => ended.map_err(Into::into),
            Some(ended) = parts.join_next() => ended.map_err(Into::into),
            Some(ended) = storing.join_next() => Err(ended.map_or_else(Into::into, Into::into)),
        };
        closing.cancel();
        while servers.join_next().await.is_some() {}
        parts.shutdown().await;
        storing.shutdown().await;
        outcome
    }
}

/// After an import, the store lists every node only once a term has lasted for as long as a node may stay away.
async fn outwait_unknown_nodes(shell: Arc<Shell>, own: records::Cluster) {
    if own.has_unknown_nodes {
        tokio::time::sleep(shell.settings.node_expiry).await;
        let own = records::Cluster { has_unknown_nodes: false, ..own };
        shell.core.journal.store(stored::put(stored::CLUSTER.to_owned(), &own)).await;
    }
    std::future::pending().await
}

fn core_settings(settings: &ResourceManagerSettings, started: Timestamp, epoch: i64, durable: bool) -> Settings {
    Settings {
        cluster_timestamp: started.0,
        epoch,
        durable,
        recovery_pause: settings.recovery_pause,
        heartbeat_interval: settings.node_heartbeat,
        node_expiry: settings.node_expiry,
        master_expiry: settings.master_expiry,
        container_expiry: settings.allocation_expiry,
        default_attempts: settings.default_max_attempts,
        max_attempts: settings.global_max_attempts,
        master_blacklist_fraction: settings.master_blacklist_fraction,
        max_finished_applications: settings.max_completed_applications,
        auto_update_containers: settings.auto_update_containers,
        acls_enabled: settings.users.acls_enabled,
        admin_acl: users::administrators(&settings.users),
    }
}
