//! What outlives the ResourceManager, and the account of how much of it is stored yet.
//!
//! Containers are not saved: after a restart their nodes report them.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use heddle_model::{ApplicationId, AttemptId, ContainerId, Name, NodeId, Timestamp};
use heddle_scheduler::AppIx;
use rustc_hash::FxHashMap;

use crate::{
    AttemptReport, Cluster, Effect, FinalStatus, MasterAddress, NodeAddress, Submission, Summary, UsageReport,
};

/// One record. Each replaces the last one about the same thing. They are numbered from 1 in the order they are made.
#[derive(Clone, Debug)]
pub enum Saved {
    Application(Box<SavedApplication>),
    Progress(Box<ApplicationProgress>),
    Finished(Box<Summary>),
    Forgotten(ApplicationId),
    /// Every label, with whether it is exclusive.
    Labels(Vec<(Name, bool)>),
    /// A host's own label, as port 0, and those of its nodes. With none, the host is forgotten.
    HostLabels(Name, Vec<(u16, Name)>),
    Node(SavedNode),
    NodeLeft(NodeId),
}

#[derive(Clone, Debug)]
pub struct SavedApplication {
    pub user: Name,
    pub submitted: Timestamp,
    pub submission: Submission,
    pub progress: ApplicationProgress,
}

/// All that can change of a live application.
#[derive(Clone, Debug)]
pub struct ApplicationProgress {
    /// The full path.
    pub queue: Name,
    pub priority: i32,
    pub launched: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub attempt: AttemptId,
    pub attempt_started: Timestamp,
    pub master: Option<(ContainerId, Arc<NodeAddress>)>,
    pub address: Option<MasterAddress>,
    /// What its master gave when it unregistered, and when.
    pub outcome: Option<(FinalStatus, Name, Timestamp)>,
    pub earlier_attempts: Vec<AttemptReport>,
    pub failures: Vec<Timestamp>,
    pub failed_hosts: Vec<Name>,
    pub usage: UsageReport,
    pub as_of: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedNode {
    pub address: Arc<NodeAddress>,
    pub aliases: Vec<Name>,
    /// Since when it has been decommissioning, and until when it may.
    pub draining: Option<(Timestamp, Option<Timestamp>)>,
}

/// The sum of the records.
#[derive(Clone, Debug, Default)]
pub struct SavedState {
    pub live: BTreeMap<ApplicationId, Box<SavedApplication>>,
    pub finished: BTreeMap<ApplicationId, Box<Summary>>,
    pub labels: Vec<(Name, bool)>,
    pub host_labels: BTreeMap<Name, Vec<(u16, Name)>>,
    pub nodes: BTreeMap<NodeId, SavedNode>,
    /// There are nodes besides those, as stock YARN keeps no list of them.
    pub has_unknown_nodes: bool,
}

impl SavedState {
    pub fn apply(&mut self, record: Saved) {
        match record {
            Saved::Application(app) => drop(self.live.insert(app.submission.id, app)),
            Saved::Progress(progress) => {
                if let Some(app) = self.live.get_mut(&progress.attempt.application) {
                    app.progress = *progress;
                }
            }
            Saved::Finished(summary) => {
                self.live.remove(&summary.report.id);
                self.finished.insert(summary.report.id, summary);
            }
            Saved::Forgotten(id) => drop(self.finished.remove(&id)),
            Saved::Labels(labels) => self.labels = labels,
            Saved::HostLabels(host, labels) if labels.is_empty() => drop(self.host_labels.remove(&host)),
            Saved::HostLabels(host, labels) => drop(self.host_labels.insert(host, labels)),
            Saved::Node(node) => drop(self.nodes.insert(node.address.id.clone(), node)),
            Saved::NodeLeft(id) => drop(self.nodes.remove(&id)),
        }
    }
}

#[derive(Default)]
pub struct Unstored {
    last_record: u64,
    /// The last record of each application that has one on its way to the store.
    by_application: FxHashMap<ApplicationId, u64>,
    in_order: VecDeque<(u64, ApplicationId)>,
    /// What the answer to the call in progress tells of: records up to this number, and this application's.
    revealed: Cell<(u64, Option<ApplicationId>)>,
}

impl Unstored {
    /// Zero if all that is known of it is stored.
    pub fn last_record_of(&self, id: ApplicationId) -> u64 {
        self.by_application.get(&id).copied().unwrap_or(0)
    }

    pub fn reveal(&self, id: ApplicationId) {
        self.revealed.set((self.take_required_record(), Some(id)));
    }

    pub fn reveal_everything(&self) {
        self.revealed.set((self.last_record, None));
    }

    fn take_required_record(&self) -> u64 {
        let (record, application) = self.revealed.take();
        record.max(application.map_or(0, |id| self.last_record_of(id)))
    }
}

impl Cluster {
    /// The record that must be stored before the call just made is answered, or zero.
    pub fn take_required_record(&mut self) -> u64 {
        self.unstored.take_required_record()
    }

    /// Says that every record up to this one is stored.
    pub fn set_stored(&mut self, stored: u64) {
        let Unstored { by_application, in_order, .. } = &mut self.unstored;
        while let Some((record, id)) = in_order.pop_front_if(|(record, _)| *record <= stored) {
            if by_application.get(&id) == Some(&record) {
                by_application.remove(&id);
            }
        }
    }

    /// With a cause, new applications are refused for it. The rest of the work goes on.
    pub fn set_store_trouble(&mut self, cause: Option<Name>) {
        self.store_trouble = cause;
    }

    pub(crate) fn save(&mut self, record: impl FnOnce(&Self) -> Saved) {
        if self.settings.durable {
            self.unstored.last_record += 1;
            self.effects.push(Effect::Store(record(self)));
        }
    }

    pub(crate) fn save_about(&mut self, id: ApplicationId, record: impl FnOnce(&Self) -> Saved) {
        if self.settings.durable {
            self.save(record);
            self.unstored.by_application.insert(id, self.unstored.last_record);
            self.unstored.in_order.push_back((self.unstored.last_record, id));
        }
    }

    pub(crate) fn save_application(&mut self, ix: AppIx) {
        self.save_about(self.applications[ix].id(), |cluster| {
            let app = &cluster.applications[ix];
            Saved::Application(Box::new(SavedApplication {
                user: app.identity.user.clone(),
                submitted: app.submitted,
                submission: Submission { description: (*app.description).clone(), ..app.submission.clone() },
                progress: cluster.progress_of(ix),
            }))
        });
    }

    pub(crate) fn save_progress(&mut self, ix: AppIx) {
        self.save_about(self.applications[ix].id(), |cluster| Saved::Progress(Box::new(cluster.progress_of(ix))));
    }

    fn progress_of(&self, ix: AppIx) -> ApplicationProgress {
        let app = &self.applications[ix];
        ApplicationProgress {
            queue: self.scheduler.queue_of(ix).clone(),
            priority: self.scheduler.priority_of(ix),
            launched: app.launched,
            deadline: app.deadline,
            attempt: app.attempt.id,
            attempt_started: app.attempt.started,
            master: app.attempt.master.clone(),
            address: app.attempt.address.clone(),
            outcome: app.attempt.outcome.clone(),
            earlier_attempts: app.earlier_attempts.iter().cloned().collect(),
            failures: app.failures.clone(),
            failed_hosts: app.failed_hosts.iter().cloned().collect(),
            usage: app.meter.report(self.now),
            as_of: self.now,
        }
    }
}
