//! The node's containers and applications. Nothing here blocks: each container's life is a task of its own.

mod admission;
mod course;
mod late;
mod life;
mod record;
mod retry;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use heddle_model::{ApplicationId, ContainerId, ResourceTypes, Timestamp};
use heddle_wire::proto;
use nix::sys::signal::Signal;
use tokio::sync::{Notify, SetOnce};

pub(crate) use course::{Change, Stop};
pub(crate) use record::{Grant, Outcome};

use crate::aggregation::Aggregator;
use crate::disk::{ApplicationDirs, Disks};
use crate::files::Cache;
use crate::health::Health;
use crate::launch::Launcher;
use crate::limits::Limits;
use crate::recovery::{ApplicationRecord, ContainerRecord, Journal};
use crate::services::Services;
use course::Controls;
use record::{Phase, Record};

/// The default life of a container token, and so how long a late start is watched for.
const TOKEN_LIFE: Duration = Duration::from_mins(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ContainerError {
    #[error("the token for {0} has already been used to start it")]
    AlreadyStarted(ContainerId),
    #[error("{0} has finished, so no more of its containers can start")]
    ApplicationOver(ApplicationId),
    #[error("the ResourceManager has taken {0} back")]
    Revoked(ContainerId),
    #[error("this NodeManager is shutting down")]
    ShuttingDown,
    // Masters look for these two phrases.
    #[error("Container {0} is not handled by this NodeManager")]
    Unknown(ContainerId),
    #[error("Container {0} was recently stopped on node manager")]
    Stopped(ContainerId),
    #[error("{id} is at version {current}, so an update to version {offered} is out of date")]
    StaleUpdate { id: ContainerId, current: i32, offered: i32 },
    #[error("{0} is not running, or is already being changed")]
    NotRunning(ContainerId),
    #[error("{0} has no re-initialisation to commit or to roll back")]
    NothingPending(ContainerId),
    #[error("{id} cannot have more than {most} local resources")]
    TooManyFiles { id: ContainerId, most: usize },
}

struct Application {
    dirs: Arc<ApplicationDirs>,
    /// Makes each container token good for one start.
    started: HashSet<ContainerId>,
    tokens_expire: Timestamp,
    /// Digests of what this daemon has stored of it: each service's data, and under no name its credentials.
    stored: Option<HashMap<String, u32>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Live containers, and ended ones that a restarted ResourceManager would need to hear of again.
    records: HashMap<ContainerId, Record>,
    live: HashMap<ContainerId, Controls>,
    unreported_ends: HashSet<ContainerId>,
    unreported_increases: HashSet<ContainerId>,
    applications: HashMap<ApplicationId, Application>,
    /// Each is kept until its tokens have expired.
    finished: HashMap<ApplicationId, Timestamp>,
    /// Finished, and stored until nothing needs their directories, as an upload of logs does.
    lingering: HashMap<ApplicationId, Weak<ApplicationDirs>>,
    /// Taken back before they were started.
    revoked: HashMap<ContainerId, Timestamp>,
    ends: crate::web::Totals,
    is_closed: bool,
}

impl State {
    fn missing(&self, id: ContainerId) -> ContainerError {
        let application = self.applications.get(&id.application());
        if application.is_some_and(|known| known.started.contains(&id)) || self.finished.contains_key(&id.application())
        {
            ContainerError::Stopped(id)
        } else {
            ContainerError::Unknown(id)
        }
    }

    fn enter(&mut self, id: ContainerId, phase: Phase) {
        if let Some(record) = self.records.get_mut(&id) {
            record.phase = phase;
        }
    }

    fn dismiss(&mut self, id: ContainerId, journal: &Journal) {
        if !self.live.contains_key(&id) && !self.unreported_ends.contains(&id) {
            self.records.remove(&id).inspect(|_| journal.dismiss_container(id));
        } else if let Some(record) = self.records.get_mut(&id) {
            record.is_dismissed = true;
        }
    }
}

/// What a heartbeat tells of the containers.
pub(crate) struct News {
    pub statuses: Vec<proto::ContainerStatus>,
    pub increased: Vec<proto::Container>,
    /// For [`Containers::mark_reported`].
    pub ended: Vec<ContainerId>,
}

pub(crate) struct Containers {
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub launcher: Launcher,
    pub limits: Arc<Limits>,
    pub journal: Journal,
    pub types: ResourceTypes,
    pub health: Arc<Health>,
    pub aggregator: Option<Arc<Aggregator>>,
    pub state: Mutex<State>,
    pub news: Notify,
    /// Set when the answer to this daemon's first heartbeat has been carried out.
    pub first_orders: SetOnce<()>,
}

impl Containers {
    pub fn services(&self) -> &Services {
        &self.launcher.services
    }

    pub fn stop(&self, id: ContainerId, reason: Outcome) -> Result<(), ContainerError> {
        self.control(id, |controls| controls.stop.set(reason))
    }

    /// Says whether there were any.
    pub fn stop_all(&self, reason: &Outcome) -> bool {
        let state = self.state();
        state.live.values().for_each(|controls| controls.stop.set(reason.clone()));
        !state.live.is_empty()
    }

    /// Stops a container that the ResourceManager has taken back, or refuses its start if that is yet to come.
    pub fn revoke(&self, id: ContainerId, reason: Outcome, now: Timestamp) {
        let mut state = self.state();
        if let Some(controls) = state.live.get(&id) {
            controls.stop.set(reason);
        } else if let ContainerError::Unknown(_) = state.missing(id) {
            state.revoked.insert(id, now + TOKEN_LIFE);
        }
    }

    /// A container that is still localising gets the signal as it starts.
    pub fn signal(&self, id: ContainerId, signal: Signal) -> Result<(), ContainerError> {
        self.control(id, |controls| controls.signal(signal))
    }

    /// Returns once the change is under way.
    pub async fn change(&self, id: ContainerId, change: Change) -> Result<(), ContainerError> {
        let answer = {
            let state = self.state();
            let controls = state.live.get(&id).ok_or_else(|| state.missing(id))?;
            let is_running = state.records.get(&id).is_some_and(|record| matches!(record.phase, Phase::Running));
            is_running.then(|| controls.change(change)).ok_or(ContainerError::NotRunning(id))?
        };
        answer.await.unwrap_or(Err(ContainerError::NotRunning(id)))
    }

    pub fn status(&self, id: ContainerId) -> Result<proto::ContainerStatus, ContainerError> {
        let state = self.state();
        state.records.get(&id).map(|record| record.status(&self.types)).ok_or_else(|| state.missing(id))
    }

    pub fn resize(&self, &Grant { id, resources, version, ref claims, .. }: &Grant) -> Result<(), ContainerError> {
        let mut state = self.state();
        let (is_live, missing) = (state.live.contains_key(&id), state.missing(id));
        let grant = &mut state.records.get_mut(&id).filter(|_| is_live).ok_or(missing)?.grant;
        if version <= grant.version {
            return Err(ContainerError::StaleUpdate { id, current: grant.version, offered: version });
        }
        let has_grown = !resources.fits_in(&grant.resources);
        (grant.resources, grant.version) = (resources, version);
        self.limits.resize(id, resources);
        self.journal.amend_container(id, &ContainerRecord { grant: Some(claims.clone()), ..Default::default() });
        if has_grown {
            state.unreported_increases.insert(id);
            self.news.notify_one();
        }
        Ok(())
    }

    /// Stops the application's containers. Its files go when they have ended.
    pub fn finish_application(&self, application: ApplicationId, now: Timestamp) {
        let mut state = self.state();
        let known = state.applications.remove(&application);
        if let Some(Application { dirs, .. }) = &known {
            self.journal
                .amend_application(application, &ApplicationRecord { is_finished: Some(true), ..Default::default() });
            state.lingering.insert(application, Arc::downgrade(dirs));
        }
        let tokens_expire = known.map_or(now, |known| known.tokens_expire);
        let remember_until = state.finished.entry(application).or_default();
        *remember_until = tokens_expire.max(now + TOKEN_LIFE).max(*remember_until);
        let own: Vec<_> = state.records.keys().copied().filter(|id| id.application() == application).collect();
        for id in own {
            if let Some(controls) = state.live.get(&id) {
                controls
                    .stop
                    .set(Outcome::new(Outcome::APPLICATION_OVER, "Container killed as its application has ended."));
            }
            state.dismiss(id, &self.journal);
        }
        drop(state);
        self.cache.forget_application(application);
        self.services().finish_application(application);
        self.aggregator.iter().for_each(|aggregator| aggregator.finish_application(application));
    }

    /// Forgets a container whose end its master has seen.
    pub fn dismiss(&self, id: ContainerId) {
        self.state().dismiss(id, &self.journal);
    }

    /// Waits until there is something that should not wait for the next heartbeat.
    pub async fn urgent_news(&self) {
        self.news.notified().await;
    }

    pub fn news(&self, now: Timestamp) -> News {
        let mut state = self.state();
        state.finished.retain(|_, remember_until| *remember_until >= now);
        state.revoked.retain(|_, remember_until| *remember_until >= now);
        state
            .lingering
            .extract_if(|_, dirs| dirs.strong_count() == 0)
            .for_each(|(id, _)| self.journal.forget_application(id));
        let increased = std::mem::take(&mut state.unreported_increases);
        let listed = state.live.keys().chain(&state.unreported_ends).filter_map(|id| state.records.get(id));
        let increased = increased.iter().filter_map(|id| state.records.get(id));
        News {
            statuses: listed.map(|record| record.status(&self.types)).collect(),
            increased: increased.map(|record| record.as_increased(&self.types)).collect(),
            ended: state.unreported_ends.iter().copied().collect(),
        }
    }

    pub fn mark_reported(&self, ended: &[ContainerId]) {
        let mut state = self.state();
        for id in ended {
            state.unreported_ends.remove(id);
            if state.records.get(id).is_some_and(|record| record.is_dismissed) {
                state.dismiss(*id, &self.journal);
            }
        }
    }

    /// All that a ResourceManager needs to know when the node registers.
    pub fn inventory(&self) -> (Vec<proto::RecoveredContainer>, Vec<proto::ApplicationId>) {
        let state = self.state();
        let containers = state.records.values().map(|record| record.for_registration(&self.types));
        (containers.collect(), state.applications.keys().map(|&id| id.into()).collect())
    }

    /// Stops containers until none is left, as a start may be under way. It takes the wake-ups of
    /// [`Self::urgent_news`], so one task calls both.
    pub async fn end_all(&self, reason: &Outcome) {
        while self.stop_all(reason) {
            self.news.notified().await;
        }
    }

    /// Stops every container, refuses new ones, and waits until their processes are gone.
    pub async fn close(&self) {
        self.state().is_closed = true;
        self.end_all(&Outcome::new(Outcome::ABORTED, "Container killed as its NodeManager is shutting down.")).await;
    }

    /// Deletes all but the logs, once the node is closed. An application whose logs are yet to be uploaded stays stored.
    pub async fn delete_files(&self) {
        self.cache.close().await;
        let State { applications, lingering, .. } =
            std::mem::replace(&mut *self.state(), State { is_closed: true, ..Default::default() });
        let stored: Vec<_> = applications.into_keys().chain(lingering.into_keys()).collect();
        self.disks.janitor.catch_up().await;
        let has_logs = |id: &ApplicationId| self.disks.logs.readable().any(|root| root.join(id.to_string()).exists());
        let settled = stored.into_iter().filter(|id| self.aggregator.is_none() || !has_logs(id));
        settled.for_each(|id| self.journal.forget_application(id));
        self.journal.close().await;
        self.limits.release();
        self.launcher.spawner.close().await;
    }

    /// Leaves the containers and their files to the next daemon.
    pub async fn leave_running(&self) {
        self.state().is_closed = true;
        self.disks.janitor.retire();
        self.journal.close().await;
        tracing::info!(
            "leaving {} containers running, as yarn.nodemanager.recovery.supervised asks",
            self.state().live.len()
        );
    }

    /// That a container has just ended is no fault of the caller's.
    fn control(&self, id: ContainerId, act: impl FnOnce(&Controls)) -> Result<(), ContainerError> {
        let state = self.state();
        match (state.live.get(&id), state.missing(id)) {
            (Some(controls), _) => act(controls),
            (None, ContainerError::Stopped(_)) => {}
            (None, unknown) => return Err(unknown),
        }
        Ok(())
    }

    fn record_end(&self, id: ContainerId, outcome: Outcome) {
        match outcome.diagnostics.lines().next() {
            Some(cause) => tracing::info!("{id} ended with status {}: {cause:?}", outcome.status),
            None => tracing::info!("{id} ended with status {}", outcome.status),
        }
        if self.first_orders.initialized() {
            // Until then, not every recovered container may have taken hold of its files.
            self.cache.trim();
        }
        self.journal.amend_container(id, &ContainerRecord { end: Some((&outcome).into()), ..Default::default() });
        self.aggregator.iter().for_each(|aggregator| aggregator.container_ended(id, outcome.status));
        self.services().end_container(id);
        if outcome.status != 0 {
            self.health.doubt_disks();
        }
        let mut state = self.state();
        view::count_end(&mut state.ends, &outcome);
        state.enter(id, Phase::Ended(outcome));
        state.live.remove(&id);
        state.unreported_ends.insert(id);
        self.news.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the containers' state")
    }
}
