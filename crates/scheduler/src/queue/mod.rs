//! The queue tree.

mod entitlement;
mod mapping;
mod ranking;
mod tree;
mod user;
mod view;

use std::collections::BTreeSet;

use heddle_model::policy::{QueuePolicy, Setting, Sourced};
use heddle_model::{Name, Timestamp};
use rustc_hash::FxHashMap;

pub use entitlement::Limits;
pub use mapping::MappingError;
pub use tree::{ReloadError, take_root};
pub use user::{Competition, User};
pub use view::{ApplicationCounts, PartitionView, QueueRights, QueueState, QueueView};

use crate::Scheduler;
use crate::class::Mask;
use crate::lanes::Lanes;
use crate::ledger::Usage;
use crate::placement::Saving;
use crate::ranked_set::{Listing, RankedSet};
use crate::table::{AppIx, QueueIx, UserIx};

pub struct Queue {
    pub parent: Option<QueueIx>,
    pub seq: u32,
    /// There is one for every partition.
    pub lanes: Lanes<QueueLane>,
    /// Its children have moved into queues of their own.
    pub policy: QueuePolicy,
    pub path: Name,
    /// Oldest first. One made on submission counts from when it last became busy.
    pub children: Vec<QueueIx>,
    /// It is not in the policy, and goes once it is idle.
    pub dynamic: bool,
    /// It only holds applications whose own queue was gone after a restart.
    pub is_shelter: bool,
    pub last_used: Timestamp,
    /// A leaf's applications, oldest first.
    pub apps: BTreeSet<(u32, AppIx)>,
    pub users: FxHashMap<Name, UserIx>,
    pub apps_by_user: FxHashMap<Name, u32>,
    pub counts: ApplicationCounts,
    /// The applications in and below it that count against limits on running applications.
    pub runnable: u32,
}

#[derive(Default)]
pub struct QueueLane {
    /// Classes that this queue's limits have no room for.
    pub closed: Mask,
    /// Classes that it withholds, while it saves room for a large ask.
    pub shut: Mask,
    pub listing: Listing,
    /// A parent's children that have demand.
    pub children: RankedSet<QueueIx>,
    /// A leaf's users that have demand, each at the rank of their best application.
    pub users: RankedSet<UserIx>,
    pub usage: Usage,
    pub limits: Limits,
    pub competition: Competition,
    pub saving: Option<Saving>,
    /// Since when it has wanted more of its minimum than it has.
    pub starved_since: Option<Timestamp>,
}

impl QueueLane {
    pub fn reopen(&mut self) {
        self.closed = 0;
        self.shut = 0;
    }

    /// The classes that wait below it, whether or not it has room for them.
    pub fn demand(&self) -> Mask {
        self.children.classes() | self.users.classes()
    }

    pub fn open(&self) -> Mask {
        !(self.closed | self.shut)
    }
}

impl Queue {
    pub fn master_share(&self, label: &str) -> Option<&Sourced<f64>> {
        let partitions = &self.policy.partitions;
        partitions.get(label).or_else(|| partitions.get(""))?.master_share.as_ref()
    }

    /// What it has and wants, over all partitions.
    pub fn usage(&self) -> Usage {
        self.lanes.iter().map(|(_, lane)| &lane.usage).sum()
    }
}

impl Scheduler {
    /// A queue, then each queue above it.
    pub(crate) fn ancestry(&self, queue: QueueIx) -> impl Iterator<Item = QueueIx> {
        std::iter::successors(Some(queue), |&queue| self.queues[queue].parent)
    }

    pub(crate) fn stopped_by(&self, queue: QueueIx) -> Option<&Setting> {
        self.ancestry(queue).find_map(|queue| self.queues[queue].policy.stopped.as_ref())
    }

    /// Every queue, with parents before their children.
    pub(crate) fn queues_top_down(&self) -> Vec<QueueIx> {
        let mut order = vec![QueueIx::ROOT];
        let mut next = 0;
        while let Some(&queue) = order.get(next) {
            order.extend(&self.queues[queue].children);
            next += 1;
        }
        order
    }
}
