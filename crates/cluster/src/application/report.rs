//! Applications, attempts and containers as clients see them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_model::{ApplicationId, AttemptId, Caller, ContainerId, Name, Timestamp};
use heddle_scheduler::{AppIx, ContainerIx, Place, Reason};

use super::calls::Access;
use super::lifecycle::Verdict;
use super::store::Entry;
use super::{Attempt, AttemptState, Description, MasterAddress, Submission, UsageReport};
use crate::{ApplicationState, CallError, Cluster, ContainerReport, FinalStatus, LogSource, NodeAddress};

/// How many entries one call looks at, so that a long listing never holds up placement.
const PAGE: usize = 512;

#[derive(Clone, Debug)]
pub struct ApplicationReport {
    pub id: ApplicationId,
    pub user: Name,
    /// The full path, or for a rejected application the name that it asked for.
    pub queue: Name,
    pub description: Arc<Description>,
    pub state: ApplicationState,
    pub status: FinalStatus,
    /// While it waits, this is the reason in words.
    pub diagnostics: Name,
    pub reason: Option<Reason>,
    pub priority: i32,
    pub progress: f32,
    pub unmanaged: bool,
    pub master_label: Option<Name>,
    pub submitted: Timestamp,
    pub launched: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub attempt: Option<AttemptId>,
    pub master: Option<(ContainerId, Arc<NodeAddress>)>,
    pub address: Option<MasterAddress>,
    pub usage: UsageReport,
    /// The last container, other than a master, that failed by itself.
    pub failed_task: Option<LogSource>,
    /// If not, its diagnostics, attempt, address and usage are blank.
    pub viewable: bool,
    /// The caller owns this unmanaged application, and gets the master's token for `attempt`.
    pub grants_master_token: bool,
}

#[derive(Clone, Debug)]
pub struct AttemptReport {
    pub id: AttemptId,
    pub state: AttemptState,
    pub address: Option<MasterAddress>,
    pub diagnostics: Name,
    pub master: Option<(ContainerId, Arc<NodeAddress>)>,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
}

/// An empty set or a missing value matches everything.
#[derive(Clone, Debug, Default)]
pub struct ApplicationFilter {
    pub states: BTreeSet<ApplicationState>,
    pub users: BTreeSet<Name>,
    /// Each matches the queues below it too.
    pub queues: BTreeSet<Name>,
    /// In any case.
    pub kinds: BTreeSet<Name>,
    pub tags: BTreeSet<Name>,
    pub name: Option<Name>,
    pub submitted: Option<RangeInclusive<Timestamp>>,
    pub finished: Option<RangeInclusive<Timestamp>>,
    pub only_viewable: bool,
}

/// Part of a listing. It may be empty and still have a `next`.
#[derive(Clone, Debug)]
pub struct Page<T, Cursor> {
    pub entries: Vec<T>,
    /// Pass this as `after` for the rest.
    pub next: Option<Cursor>,
}

impl Attempt {
    fn report(&self) -> AttemptReport {
        AttemptReport {
            id: self.id,
            state: self.state,
            address: self.address.clone(),
            diagnostics: self.outcome.as_ref().map(|(_, diagnostics, _)| diagnostics.clone()).unwrap_or_default(),
            master: self.master.clone(),
            started: self.started,
            finished: None,
        }
    }

    pub(super) fn final_report(&self, state: AttemptState, diagnostics: Name, now: Timestamp) -> AttemptReport {
        AttemptReport { state, diagnostics, finished: Some(now), ..self.report() }
    }
}

impl ApplicationReport {
    pub(super) fn rejected(user: &Name, submission: Submission, diagnostics: Name, now: Timestamp) -> Self {
        Self {
            id: submission.id,
            user: user.clone(),
            queue: submission.queue,
            description: Arc::new(submission.description),
            state: ApplicationState::Failed,
            status: FinalStatus::Failed,
            diagnostics,
            reason: None,
            priority: submission.priority.unwrap_or(0),
            progress: 0.0,
            unmanaged: submission.master.is_empty(),
            master_label: None,
            submitted: now,
            launched: None,
            finished: Some(now),
            deadline: None,
            attempt: None,
            master: None,
            address: None,
            usage: UsageReport::default(),
            failed_task: None,
            viewable: true,
            grants_master_token: false,
        }
    }

    fn blanked(self) -> Self {
        let (diagnostics, usage) = (Name::default(), UsageReport::default());
        Self {
            diagnostics,
            reason: None,
            attempt: None,
            master: None,
            address: None,
            usage,
            failed_task: None,
            viewable: false,
            ..self
        }
    }
}

impl ApplicationFilter {
    fn matches(&self, report: &ApplicationReport, queues: &[Name]) -> bool {
        let Description { name, kind, tags, .. } = &*report.description;
        let within = |queue: &Name| {
            report.queue.strip_prefix(&**queue).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.states.is_empty() || self.states.contains(&report.state))
            && (self.users.is_empty() || self.users.contains(&report.user))
            && (queues.is_empty() || queues.iter().any(within))
            && (self.kinds.is_empty() || self.kinds.iter().any(|wanted| wanted.eq_ignore_ascii_case(kind)))
            && (self.tags.is_empty() || !self.tags.is_disjoint(tags))
            && self.name.as_ref().is_none_or(|wanted| wanted == name)
            && self.submitted.as_ref().is_none_or(|range| range.contains(&report.submitted))
            && self.finished.as_ref().is_none_or(|range| range.contains(&report.finished.unwrap_or_default()))
            && (report.viewable || !self.only_viewable)
    }
}

impl Cluster {
    pub fn application(&mut self, caller: &Caller, id: ApplicationId) -> Result<ApplicationReport, CallError> {
        self.unstored.reveal(id);
        let report = self.unexplained_report(caller, id).ok_or(CallError::UnknownApplication(id))?;
        Ok(self.explained(report))
    }

    /// In order of id.
    pub fn applications(
        &mut self,
        caller: &Caller,
        filter: &ApplicationFilter,
        after: Option<ApplicationId>,
    ) -> Page<ApplicationReport, ApplicationId> {
        let path = |name: &Name| self.scheduler.queue_path(name).unwrap_or(name).clone();
        let queues: Vec<Name> = filter.queues.iter().map(path).collect();
        let ids: Vec<ApplicationId> = self.applications.ids_after(after).take(PAGE).collect();
        let reports = ids.iter().filter_map(|&id| self.unexplained_report(caller, id));
        let reports: Vec<_> = reports.filter(|report| filter.matches(report, &queues)).collect();
        Page {
            entries: reports.into_iter().map(|report| self.explained(report)).collect(),
            next: ids.get(PAGE - 1).copied(),
        }
    }

    /// Oldest first.
    pub fn attempts(&mut self, caller: &Caller, id: ApplicationId) -> Result<Vec<AttemptReport>, CallError> {
        let ix = match self.accessible(caller, id, Access::View, "see the attempts of")? {
            Entry::Finished(summary) => return Ok(summary.attempts.clone()),
            Entry::Live(ix) => *ix,
        };
        let mut current = self.applications[ix].attempt.report();
        if let Some(reason) = self.scheduler.explain(ix) {
            current.diagnostics = self.in_words(&reason).into();
        }
        Ok(self.applications[ix].earlier_attempts.iter().cloned().chain([current]).collect())
    }

    /// The live containers of an attempt, oldest first.
    pub fn containers(
        &self,
        caller: &Caller,
        attempt: AttemptId,
        after: Option<ContainerId>,
    ) -> Result<Page<ContainerReport, ContainerId>, CallError> {
        let containers: Vec<ContainerIx> =
            match self.accessible(caller, attempt.application, Access::View, "see the containers of")? {
                Entry::Live(ix) if self.applications[*ix].attempt.id == attempt => {
                    self.scheduler.containers_after(*ix, after).take(PAGE).collect()
                }
                Entry::Live(ix) if !(1..self.applications[*ix].attempt.id.number).contains(&attempt.number) => {
                    return Err(CallError::UnknownAttempt(attempt));
                }
                _ => Vec::new(),
            };
        let next = containers.get(PAGE - 1).map(|&last| self.scheduler.container(last).id);
        Ok(Page {
            entries: containers.into_iter().filter_map(|container| self.container_report(container)).collect(),
            next,
        })
    }

    pub fn container(&self, caller: &Caller, id: ContainerId) -> Result<ContainerReport, CallError> {
        let container = match self.accessible(caller, id.application(), Access::View, "see the containers of")? {
            Entry::Live(ix) => self.scheduler.find_container(*ix, &id),
            Entry::Finished(_) => None,
        };
        container.and_then(|container| self.container_report(container)).ok_or(CallError::UnknownContainer(id))
    }

    fn container_report(&self, ix: ContainerIx) -> Option<ContainerReport> {
        let delivered = self.scheduler.container(ix).is_delivered();
        delivered
            .then(|| ContainerReport { grant: self.describe_grant(ix), running: self.lives.get(ix).start_by.is_none() })
    }

    fn unexplained_report(&self, caller: &Caller, id: ApplicationId) -> Option<ApplicationReport> {
        let entry = self.applications.entry(id)?;
        let report = match entry {
            Entry::Finished(summary) => summary.report.clone(),
            Entry::Live(ix) => {
                let report = self.live_report(*ix);
                ApplicationReport { grants_master_token: report.unmanaged && report.user == caller.user, ..report }
            }
        };
        Some(if self.allows(caller, entry, Access::View) { report } else { report.blanked() })
    }

    fn explained(&mut self, mut report: ApplicationReport) -> ApplicationReport {
        let Some(app) = self.applications.find_live(report.id).filter(|_| report.viewable && report.finished.is_none())
        else {
            return report;
        };
        let (ix, state, unmanaged) = (app.ix, app.attempt.state, app.is_unmanaged());
        let must_register = app.attempt.must_register;
        let place = app
            .attempt
            .master
            .as_ref()
            .map(|(container, node)| format!("{container} on {}", node.id))
            .unwrap_or_default();
        report.reason = self.scheduler.explain(ix);
        report.diagnostics = match (&report.reason, state) {
            (Some(reason), _) => self.in_words(reason).into(),
            (None, AttemptState::Running) if must_register => {
                "Waiting for its master to register again, after a restart of the ResourceManager.".into()
            }
            (None, AttemptState::Launched) if unmanaged => "Waiting for its unmanaged master to register.".into(),
            (None, AttemptState::Allocated) => format!("Waiting for its master to be started, as {place}.").into(),
            (None, AttemptState::Launched) => {
                format!("Waiting for its master to register; it was started as {place}.").into()
            }
            (None, _) => return report,
        };
        report
    }

    fn in_words(&self, reason: &Reason) -> String {
        reason.describe(&self.scheduler.policy().resource_types, self.now)
    }

    fn live_report(&self, ix: AppIx) -> ApplicationReport {
        let app = &self.applications[ix];
        let (status, diagnostics, _) = app.attempt.outcome.clone().unwrap_or_default();
        let (current, (queue_base, cluster_base)) = (self.scheduler.usage_of(ix), self.scheduler.bases_of(ix));
        let part_of = |base: heddle_model::Resources| match base.memory_mb() {
            0 => 0.0,
            base => current.used.memory_mb() as f64 / base as f64,
        };
        let (of_queue, of_cluster) = (part_of(queue_base), part_of(cluster_base));
        ApplicationReport {
            id: app.id(),
            user: app.identity.user.clone(),
            queue: self.scheduler.queue_of(ix).clone(),
            description: app.description.clone(),
            state: match app.attempt.state {
                AttemptState::Running => ApplicationState::Running,
                AttemptState::Finishing => ApplicationState::Finished,
                _ => ApplicationState::Accepted,
            },
            status,
            diagnostics,
            reason: None,
            priority: self.scheduler.priority_of(ix),
            progress: app.attempt.progress,
            unmanaged: app.is_unmanaged(),
            master_label: app.submission.master.iter().find_map(|row| match &row.place {
                Place::Anywhere { label } => label.clone().or_else(|| Some(self.scheduler.default_label_of(ix))),
                Place::Named(_) => None,
            }),
            submitted: app.submitted,
            launched: app.launched,
            finished: app.attempt.outcome.as_ref().map(|(.., time)| *time),
            deadline: app.deadline,
            attempt: Some(app.attempt.id),
            master: app.attempt.master.clone(),
            address: app.attempt.address.clone(),
            usage: UsageReport { current, of_queue, of_cluster, ..app.meter.report(self.now) },
            failed_task: app.failed_task.clone(),
            viewable: true,
            grants_master_token: false,
        }
    }

    pub(super) fn final_report(&self, ix: AppIx, verdict: Verdict) -> ApplicationReport {
        let (Verdict { state, status, diagnostics }, report) = (verdict, self.live_report(ix));
        let (usage, finished) = (self.applications[ix].meter.report(self.now), report.finished.or(Some(self.now)));
        let never_began = state == ApplicationState::Failed && report.address.is_none();
        let progress = if never_began { 0.0 } else { 1.0 };
        ApplicationReport { state, status, diagnostics, progress, usage, finished, ..report }
    }
}
