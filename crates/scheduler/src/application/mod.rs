//! Applications, as holders of asks and containers.

mod admission;
mod roster;
mod running;

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{AttemptId, ContainerId, Name, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

pub use admission::{AdmissionError, AdmissionRequest, Admitted};
use roster::Roster;
pub use running::RunningLimit;

use crate::ask::AskKey;
use crate::lanes::Lanes;
use crate::ledger::{Gates, Usage};
use crate::node::Node;
use crate::ranked_set::{Listing, RankedSet};
use crate::table::{AppIx, AskIx, ContainerIx, QueueIx, UserIx};
use crate::{ApplicationCounts, Scheduler};

/// Grants pause here until the master calls, which bounds the size of its reply.
pub const MAX_UNDELIVERED: usize = 16_384;

pub struct Application {
    pub queue: QueueIx,
    pub user: UserIx,
    pub seq: u32,
    pub priority: i32,
    pub standing: Standing,
    pub paused: bool,
    pub undelivered: usize,
    pub lanes: Lanes<AppLane>,
    last_container: ContainerId,
    pub containers: Roster,
    pub asks: FxHashMap<AskKey, AskIx>,
    pub growths: BTreeMap<ContainerIx, AskIx>,
    /// The asks that have undelivered grants.
    pub granted_asks: BTreeSet<AskIx>,
    pub named_places: usize,
    pub blacklist: FxHashSet<Name>,
    pub warned: BTreeSet<ContainerIx>,
    pub user_name: Name,
    /// A master of it has registered.
    started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// For room under a limit on running applications.
    Waiting,
    Runnable,
    /// It no longer counts as an application, and its last containers are being released.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Completed,
    Failed,
    Killed,
}

#[derive(Default)]
pub struct AppLane {
    pub usage: Usage,
    pub asks: RankedSet<AskIx>,
    pub listing: Listing,
    /// Whether it is in its partition's `unranked` list.
    pub unranked: bool,
    /// Since when it has had less than preemption would give it.
    pub starved_since: Option<Timestamp>,
}

impl Application {
    pub fn takes_grants(&self) -> bool {
        self.standing == Standing::Runnable && !self.paused && self.undelivered < MAX_UNDELIVERED
    }

    pub fn avoids(&self, node: &Node) -> bool {
        !self.blacklist.is_empty() && (self.blacklist.contains(&node.host) || self.blacklist.contains(&node.rack))
    }

    pub fn all_asks(&self) -> impl Iterator<Item = AskIx> {
        self.asks.values().chain(self.growths.values()).copied()
    }

    pub fn next_container_id(&mut self) -> ContainerId {
        self.last_container.number += 1;
        self.last_container
    }

    pub fn usage(&self) -> Usage {
        self.lanes.iter().map(|(_, lane)| &lane.usage).sum()
    }
}

impl Scheduler {
    /// Starts an attempt with no asks and an empty blacklist. Its containers are numbered after `last_number`.
    pub fn begin_attempt(&mut self, app: AppIx, attempt: AttemptId, last_number: i64) {
        self.cancel_asks(app);
        self.set_paused(app, false);
        self.clear_blacklist(app);
        self.apps[app].last_container = attempt.container(last_number);
    }

    /// Only for an application that has no asks.
    pub fn clear_blacklist(&mut self, app: AppIx) {
        self.apps[app].blacklist = FxHashSet::default();
    }

    /// Counts an application as running and no longer pending, in its queues' statistics.
    pub fn note_started(&mut self, app: AppIx) {
        self.count_application(app, -1);
        self.apps[app].started = true;
        self.count_application(app, 1);
    }

    /// Drops an application's asks and frees its place under every limit on applications.
    pub fn end_application(&mut self, app: AppIx, ending: Ending) {
        self.cancel_asks(app);
        self.set_standing(app, Standing::Ended);
        self.update_counts(self.apps[app].queue, |counts| match ending {
            Ending::Completed => counts.completed += 1,
            Ending::Failed => counts.failed += 1,
            Ending::Killed => counts.killed += 1,
        });
    }

    /// Forgets an ended application, all of whose containers are released.
    pub fn remove_application(&mut self, app: AppIx) {
        assert!(self.apps[app].containers.is_empty(), "an application left with containers");
        self.leave_queue(app);
        let id = self.apps.remove(app).last_container.application();
        // The id may have been submitted again meanwhile.
        if self.apps_by_id.get(&id) == Some(&app) {
            self.apps_by_id.remove(&id);
        }
    }

    /// Whether the application's next `allocate` would bring it containers.
    pub fn has_undelivered(&self, app: AppIx) -> bool {
        self.apps[app].undelivered > 0
    }

    pub fn queue_of(&self, app: AppIx) -> &Name {
        &self.queues[self.apps[app].queue].path
    }

    /// The label of an ask that names none.
    pub fn default_label_of(&self, app: AppIx) -> Name {
        let label = &self.queues[self.apps[app].queue].policy.default_label;
        if self.policy.partitioned { label.clone() } else { Name::default() }
    }

    pub fn priority_of(&self, app: AppIx) -> i32 {
        self.apps[app].priority
    }

    /// What it has and wants, over all partitions.
    pub fn usage_of(&self, app: AppIx) -> Usage {
        self.apps[app].usage()
    }

    /// Its containers that are not released, oldest first.
    pub fn containers_of(&self, app: AppIx) -> impl DoubleEndedIterator<Item = ContainerIx> {
        self.apps[app].containers.iter()
    }

    /// As [`Self::containers_of`], from the one after `after`.
    pub fn containers_after(&self, app: AppIx, after: Option<ContainerId>) -> impl Iterator<Item = ContainerIx> {
        let app = &self.apps[app];
        app.containers.after(&after.unwrap_or(app.last_container.application().attempt(0).container(0)))
    }

    pub fn find_container(&self, app: AppIx, id: &ContainerId) -> Option<ContainerIx> {
        let container = self.apps[app].containers.get(id)?;
        (self.containers[container].id == *id).then_some(container)
    }

    /// Its containers that preemption has warned.
    pub fn warned_containers(&self, app: AppIx) -> impl Iterator<Item = ContainerIx> {
        self.apps[app].warned.iter().copied()
    }

    /// Books everything that an application has to a leaf, and the queues above it.
    pub(crate) fn enter_queue(&mut self, ix: AppIx, leaf: QueueIx) {
        let user = self.join_user(leaf, self.apps[ix].user_name.clone());
        let app = &mut self.apps[ix];
        (app.queue, app.user) = (leaf, user);
        self.queues[leaf].apps.insert((app.seq, ix));
        self.count_application(ix, 1);
        for partition in self.apps[ix].lanes.partitions() {
            let usage = self.apps[ix].lanes[partition].usage.clone();
            self.book_above(ix, partition, Gates::Keep, |above| above.add(&usage, 1));
        }
    }

    pub(crate) fn leave_queue(&mut self, ix: AppIx) {
        self.count_application(ix, -1);
        for partition in self.apps[ix].lanes.partitions() {
            let usage = self.apps[ix].lanes[partition].usage.clone();
            self.book_above(ix, partition, Gates::Reopen, |above| above.add(&usage, -1));
            self.unlist_application(ix, partition);
        }
        let Application { queue, user, seq, .. } = self.apps[ix];
        self.queues[queue].apps.remove(&(seq, ix));
        self.queues[queue].last_used = self.now;
        self.leave_user(user);
    }

    /// Counts an application in, or with a `sign` of -1 out, of every count that it belongs to.
    fn count_application(&mut self, ix: AppIx, sign: i32) {
        let Application { queue, standing, started, .. } = self.apps[ix];
        if standing == Standing::Ended {
            return;
        }
        let step = |count: &mut u32| *count = count.wrapping_add_signed(sign);
        self.update_counts(queue, |counts| step(if started { &mut counts.running } else { &mut counts.pending }));
        let name = &self.apps[ix].user_name;
        count_name(&mut self.queues[queue].apps_by_user, name, sign);
        self.count_standing(ix, sign);
    }

    fn update_counts(&mut self, leaf: QueueIx, change: impl Fn(&mut ApplicationCounts)) {
        let mut next = Some(leaf);
        while let Some(queue) = next {
            change(&mut self.queues[queue].counts);
            next = self.queues[queue].parent;
        }
    }
}

/// A name whose count reaches zero is dropped.
fn count_name(counts: &mut FxHashMap<Name, u32>, name: &Name, sign: i32) {
    let count = counts.entry(name.clone()).or_default();
    *count = count.wrapping_add_signed(sign);
    if *count == 0 {
        counts.remove(name);
    }
}
