//! The one place where usage changes. Limits, ranks, headroom, preemption and metrics all read it.

use heddle_model::Resources;

use crate::Scheduler;
use crate::table::{AppIx, PartitionIx};

/// What an application, a user or a queue has and wants in one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub used: Resources,
    /// Asked for and not yet granted. This includes what is held.
    pub pending: Resources,
    pub held: Resources,
    pub containers: i64,
    pub pending_containers: i64,
    pub held_containers: i64,
    /// The part of `used` that masters have.
    pub masters: Resources,
    /// The part of `used` that has been warned of preemption.
    pub warned: Resources,
}

impl Usage {
    /// What counts against limits and in ranks.
    pub fn load(&self) -> Resources {
        self.used + self.held
    }

    /// The load once the planned preemptions are done.
    pub(crate) fn planned(&self) -> Resources {
        self.load() - self.warned
    }

    /// Adds `other`, or with a `sign` of -1 takes it away.
    pub fn add(&mut self, other: &Self, sign: i64) {
        self.used += other.used.times(sign);
        self.pending += other.pending.times(sign);
        self.held += other.held.times(sign);
        self.masters += other.masters.times(sign);
        self.warned += other.warned.times(sign);
        self.containers += other.containers * sign;
        self.pending_containers += other.pending_containers * sign;
        self.held_containers += other.held_containers * sign;
    }

    /// Counts a container in, or with a `sign` of -1 out.
    pub(crate) fn add_container(&mut self, size: &Resources, master: bool, sign: i64) {
        let change = if sign > 0 { *size } else { Resources::ZERO - *size };
        self.used += change;
        self.containers += sign;
        if master {
            self.masters += change;
        }
    }
}

impl<'a> std::iter::Sum<&'a Self> for Usage {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total.add(part, 1));
        total
    }
}

/// Whether a change can let refused work through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gates {
    Keep,
    Reopen,
}

impl Scheduler {
    /// Makes one change to an application, its user and each queue above it.
    pub(crate) fn book(&mut self, app: AppIx, partition: PartitionIx, gates: Gates, change: impl Fn(&mut Usage)) {
        change(&mut self.apps[app].lanes[partition].usage);
        self.book_above(app, partition, gates, change);
    }

    /// Changes only what is above the application, as when it enters or leaves a queue.
    pub(crate) fn book_above(&mut self, app: AppIx, partition: PartitionIx, gates: Gates, change: impl Fn(&mut Usage)) {
        let (user, leaf) = (self.apps[app].user, self.apps[app].queue);
        change(&mut self.users[user].lanes[partition].usage);
        let mut next = Some(leaf);
        while let Some(queue) = next {
            let queue = &mut self.queues[queue];
            let lane = &mut queue.lanes[partition];
            change(&mut lane.usage);
            if gates == Gates::Reopen {
                lane.reopen();
            }
            next = queue.parent;
        }
        if gates == Gates::Reopen {
            self.reopen_user(user, partition);
            self.partitions[partition].stirred = true;
        }
        self.mark_unranked(app, partition);
    }
}
