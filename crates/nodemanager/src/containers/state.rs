//! The table of containers and applications, and what else each container's task shares with the node.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use heddle_model::{ApplicationId, ContainerId, Timestamp};
use tokio::sync::SetOnce;

use super::container::{Container, Phase, Totals};
use super::control::RunnerHandle;
use super::error::ContainerError;
use crate::aux_services::AuxServices;
use crate::disk::ApplicationDirs;
use crate::launch::Launcher;
use crate::localiser::ResourceCache;
use crate::recovery::StateStore;
use crate::sync::lock;

pub(super) struct Shared {
    pub cache: Arc<ResourceCache>,
    pub launcher: Arc<Launcher>,
    pub services: Arc<AuxServices>,
    pub store: StateStore,
    pub least_retry_interval: Duration,
    pub state: Mutex<State>,
    /// Set when the answer to this daemon's first heartbeat has been carried out.
    pub first_heartbeat: SetOnce<()>,
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

pub(super) struct Application {
    pub dirs: Arc<ApplicationDirs>,
    /// Makes each container token good for one start.
    pub started: HashSet<ContainerId>,
    pub tokens_expire: Timestamp,
    /// Digests of what this daemon has stored of it: each service's data, and under no name its credentials.
    pub stored: Option<HashMap<String, u32>>,
}

#[derive(Default)]
pub(super) struct State {
    /// Live containers, and ended ones that a restarted ResourceManager would need to hear of again.
    pub containers: HashMap<ContainerId, Container>,
    pub live: HashMap<ContainerId, RunnerHandle>,
    pub unreported_ends: HashSet<ContainerId>,
    pub unreported_increases: HashSet<ContainerId>,
    pub applications: HashMap<ApplicationId, Application>,
    /// Each is kept until its tokens have expired.
    pub finished: HashMap<ApplicationId, Timestamp>,
    /// Finished, and stored until nothing needs their directories, as an upload of logs does.
    pub awaiting_cleanup: HashMap<ApplicationId, Weak<ApplicationDirs>>,
    /// Taken back before they were started.
    pub revoked: HashMap<ContainerId, Timestamp>,
    pub ends: Totals,
    pub is_closed: bool,
}

impl State {
    pub fn missing(&self, id: ContainerId) -> ContainerError {
        let application = self.applications.get(&id.application());
        if application.is_some_and(|known| known.started.contains(&id)) || self.finished.contains_key(&id.application())
        {
            ContainerError::Stopped(id)
        } else {
            ContainerError::Unknown(id)
        }
    }

    pub fn enter(&mut self, id: ContainerId, phase: Phase) {
        if let Some(record) = self.containers.get_mut(&id) {
            record.phase = phase;
        }
    }

    pub fn remove(&mut self, id: ContainerId, store: &StateStore) {
        if !self.live.contains_key(&id) && !self.unreported_ends.contains(&id) {
            self.containers.remove(&id).inspect(|_| store.clear_container(id));
        } else if let Some(record) = self.containers.get_mut(&id) {
            record.is_removed = true;
        }
    }
}
