//! The node's containers and applications. Nothing here blocks: each container's life is a task of its own.

mod admission;
mod course;
mod error;
mod late;
mod life;
mod record;
mod retry;
mod state;

use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ApplicationId, ContainerId, Name, ResourceTypes, Timestamp};
use heddle_wire::proto;
use nix::sys::signal::Signal;
use tokio::sync::Notify;

pub(crate) use course::Change;
pub(crate) use error::ContainerError;
pub(crate) use record::{ContainerInfo, Phase, Totals};

use crate::aggregation::Aggregator;
use crate::context::NodeContext;
use crate::disk::Disks;
use crate::exit::Outcome;
use crate::grant::Grant;
use crate::health::Health;
use crate::limits::Limits;
use crate::recovery::{ApplicationRecord, ContainerRecord};
use course::Controls;
use record::Record;
use state::{Application, Shared, State};

/// The default life of a container token, and so how long a late start is watched for.
const TOKEN_LIFE: Duration = Duration::from_mins(10);

/// What a heartbeat tells of the containers.
pub(crate) struct News {
    pub statuses: Vec<proto::ContainerStatus>,
    pub increased: Vec<proto::Container>,
    /// For [`Containers::mark_reported`].
    pub ended: Vec<ContainerId>,
}

pub(crate) struct Containers {
    shared: Arc<Shared>,
    types: ResourceTypes,
    disks: Arc<Disks>,
    limits: Arc<Limits>,
    health: Arc<Health>,
    aggregator: Option<Arc<Aggregator>>,
    news: Notify,
}

impl Containers {
    pub fn new(context: &NodeContext) -> Arc<Self> {
        let NodeContext { types, disks, cache, launcher, services, limits, journal, health, aggregator, .. } =
            context.clone();
        let (least_retry_interval, (state, first_orders)) = (limits.settings.least_retry_interval, Default::default());
        let shared = Arc::new(Shared { cache, launcher, services, journal, least_retry_interval, state, first_orders });
        Arc::new(Self { shared, types, disks, limits, health, aggregator, news: Notify::new() })
    }

    pub fn stop(&self, id: ContainerId, reason: Outcome) -> Result<(), ContainerError> {
        self.control(id, |controls| controls.stop.set(reason))
    }

    /// Says whether there were any.
    pub fn stop_all(&self, reason: &Outcome) -> bool {
        let state = self.shared.state();
        state.live.values().for_each(|controls| controls.stop.set(reason.clone()));
        !state.live.is_empty()
    }

    /// Stops a container that the ResourceManager has taken back, or refuses its start if that is yet to come.
    pub fn revoke(&self, id: ContainerId, reason: Outcome, now: Timestamp) {
        let mut state = self.shared.state();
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
            let state = self.shared.state();
            let controls = state.live.get(&id).ok_or_else(|| state.missing(id))?;
            let is_running = state.records.get(&id).is_some_and(|record| matches!(record.phase, Phase::Running));
            is_running.then(|| controls.change(change)).ok_or(ContainerError::NotRunning(id))?
        };
        answer.await.unwrap_or(Err(ContainerError::NotRunning(id)))
    }

    pub fn status(&self, id: ContainerId) -> Result<proto::ContainerStatus, ContainerError> {
        let state = self.shared.state();
        state.records.get(&id).map(|record| record.status(&self.types)).ok_or_else(|| state.missing(id))
    }

    pub fn localisation_statuses(&self, id: ContainerId) -> Result<proto::LocalisationStatuses, ContainerError> {
        let state = self.shared.state();
        let localization_statuses = state.records.get(&id).ok_or_else(|| state.missing(id))?.files.statuses();
        Ok(proto::LocalisationStatuses { container_id: Some(id.into()), localization_statuses })
    }

    pub fn info(&self, id: ContainerId) -> Option<ContainerInfo> {
        self.shared.state().records.get(&id).map(Record::info)
    }

    /// The live containers, and those that have ended and are still remembered, by id.
    pub fn list(&self) -> Vec<ContainerInfo> {
        let mut containers: Vec<_> = self.shared.state().records.values().map(Record::info).collect();
        containers.sort_by_key(|container| container.id);
        containers
    }

    /// The unfinished applications that have had containers here, with their users.
    pub fn applications(&self) -> Vec<(ApplicationId, Name)> {
        self.shared.state().applications.iter().map(|(&id, known)| (id, Arc::clone(&known.dirs.user))).collect()
    }

    pub fn totals(&self) -> Totals {
        let state = self.shared.state();
        let Totals { completed, failed, killed, .. } = state.ends;
        Totals { launched: completed + failed + killed + state.live.len() as i64, ..state.ends }
    }

    pub fn resize(&self, &Grant { id, resources, version, ref claims, .. }: &Grant) -> Result<(), ContainerError> {
        let mut state = self.shared.state();
        let (is_live, missing) = (state.live.contains_key(&id), state.missing(id));
        let grant = &mut state.records.get_mut(&id).filter(|_| is_live).ok_or(missing)?.grant;
        if version <= grant.version {
            return Err(ContainerError::StaleUpdate { id, current: grant.version, offered: version });
        }
        let has_grown = !resources.fits_in(&grant.resources);
        (grant.resources, grant.version) = (resources, version);
        self.limits.resize(id, resources);
        self.shared.journal.amend_container(id, &ContainerRecord { grant: Some(claims.clone()), ..Default::default() });
        if has_grown {
            state.unreported_increases.insert(id);
            self.news.notify_one();
        }
        Ok(())
    }

    /// Stops the application's containers. Its files go when they have ended.
    pub fn finish_application(&self, application: ApplicationId, now: Timestamp) {
        let mut state = self.shared.state();
        let known = state.applications.remove(&application);
        if let Some(Application { dirs, .. }) = &known {
            self.shared
                .journal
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
            state.dismiss(id, &self.shared.journal);
        }
        drop(state);
        self.shared.cache.forget_application(application);
        self.shared.services.finish_application(application);
        self.aggregator.iter().for_each(|aggregator| aggregator.finish_application(application));
    }

    /// Forgets a container whose end its master has seen.
    pub fn dismiss(&self, id: ContainerId) {
        self.shared.state().dismiss(id, &self.shared.journal);
    }

    /// Waits until there is something that should not wait for the next heartbeat.
    pub async fn urgent_news(&self) {
        self.news.notified().await;
    }

    pub fn news(&self, now: Timestamp) -> News {
        let mut state = self.shared.state();
        state.finished.retain(|_, remember_until| *remember_until >= now);
        state.revoked.retain(|_, remember_until| *remember_until >= now);
        state
            .lingering
            .extract_if(|_, dirs| dirs.strong_count() == 0)
            .for_each(|(id, _)| self.shared.journal.forget_application(id));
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
        let mut state = self.shared.state();
        for id in ended {
            state.unreported_ends.remove(id);
            if state.records.get(id).is_some_and(|record| record.is_dismissed) {
                state.dismiss(*id, &self.shared.journal);
            }
        }
    }

    /// Lets recovered containers be launched, once the ResourceManager has had its chance to take them back.
    pub fn mark_heartbeat_handled(&self) {
        let _ = self.shared.first_orders.set(());
    }

    /// All that a ResourceManager needs to know when the node registers.
    pub fn inventory(&self) -> (Vec<proto::RecoveredContainer>, Vec<proto::ApplicationId>) {
        let state = self.shared.state();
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
        self.refuse_starts();
        self.end_all(&Outcome::new(Outcome::ABORTED, "Container killed as its NodeManager is shutting down.")).await;
    }

    /// Refuses new containers, and returns how many are running.
    pub fn refuse_starts(&self) -> usize {
        let mut state = self.shared.state();
        state.is_closed = true;
        state.live.len()
    }

    /// Lets go of every application, which deletes its files, and returns those that are still stored.
    pub fn release_applications(&self) -> Vec<ApplicationId> {
        let State { applications, lingering, .. } =
            std::mem::replace(&mut *self.shared.state(), State { is_closed: true, ..Default::default() });
        applications.into_keys().chain(lingering.into_keys()).collect()
    }

    /// That a container has just ended is no fault of the caller's.
    fn control(&self, id: ContainerId, act: impl FnOnce(&Controls)) -> Result<(), ContainerError> {
        let state = self.shared.state();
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
        if self.shared.first_orders.initialized() {
            // Until then, not every recovered container may have taken hold of its files.
            self.shared.cache.trim();
        }
        self.shared
            .journal
            .amend_container(id, &ContainerRecord { end: Some((&outcome).into()), ..Default::default() });
        self.aggregator.iter().for_each(|aggregator| aggregator.container_ended(id, outcome.status));
        self.shared.services.end_container(id);
        if outcome.status != 0 {
            self.health.doubt_disks();
        }
        let mut state = self.shared.state();
        state.ends.count(&outcome);
        state.enter(id, Phase::Ended(outcome));
        state.live.remove(&id);
        state.unreported_ends.insert(id);
        self.news.notify_one();
    }
}
