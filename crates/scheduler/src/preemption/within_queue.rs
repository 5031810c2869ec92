//! The Capacity scheduler's planner within a leaf: between users, between priorities, and for fair ordering.

use heddle_model::Resources;
use heddle_model::policy::{RankRule, WithinQueue};
use rustc_hash::FxHashMap;

use super::Plan;
use crate::measure::{Scale, part_of, part_of_rounded_up};
use crate::table::{AppIx, PartitionIx, QueueIx, UserIx};
use crate::{Container, Scheduler};

pub struct WithinQueues {
    partition: PartitionIx,
    scale: Scale,
    priority_first: bool,
    /// The leaves that take part, each with the warned amount at which its round ends.
    most_warned: FxHashMap<QueueIx, i64>,
}

impl WithinQueues {
    pub fn new(scheduler: &Scheduler, partition: PartitionIx, settings: &WithinQueue) -> Self {
        let scale = scheduler.partitions[partition].scale;
        let contended = scheduler.queues.iter().filter(|&(ix, queue)| {
            queue.apps.len() > 1 && queue.policy.preemption.by_own && scheduler.has_unmet_demand(ix, partition)
        });
        let most_warned = contended.filter_map(|(ix, queue)| {
            let lane = &queue.lanes[partition];
            let (used, guarantee) = (scale.weigh(&lane.usage.used), scale.weigh(&lane.limits.guarantee));
            let round = part_of_rounded_up(guarantee, settings.round_limit).max(1);
            (used >= part_of(guarantee, settings.threshold)).then(|| (ix, scale.weigh(&lane.usage.warned) + round))
        });
        Self { partition, scale, priority_first: settings.priority_first, most_warned: most_warned.collect() }
    }

    fn application_after(&self, scheduler: &Scheduler, app: AppIx, change: Resources) -> i64 {
        self.scale.weigh(&(scheduler.apps[app].lanes[self.partition].usage.planned() + change))
    }

    /// How far a user would be above their limit after this change. It is negative below the limit.
    fn user_excess(&self, scheduler: &Scheduler, ix: UserIx, change: Resources) -> f64 {
        let user = &scheduler.users[ix];
        let load = self.scale.weigh(&(user.lanes[self.partition].usage.planned() + change));
        scheduler.user_cap(ix, self.partition).map_or(f64::MIN, |cap| user.unweighted(load) - cap.limit as f64)
    }
}

impl Plan for WithinQueues {
    fn owes(&self, scheduler: &Scheduler, app: AppIx, _: &Resources) -> bool {
        let leaf = scheduler.apps[app].queue;
        let warned = self.scale.weigh(&scheduler.queues[leaf].lanes[self.partition].usage.warned);
        self.most_warned.get(&leaf).is_some_and(|&most| warned < most)
    }

    fn has_surplus(&self, scheduler: &Scheduler, app: AppIx) -> bool {
        self.most_warned.contains_key(&scheduler.apps[app].queue)
    }

    fn may_take(
        &self,
        scheduler: &Scheduler,
        claimant: AppIx,
        size: &Resources,
        victim: &Container,
        owner: AppIx,
    ) -> bool {
        let (to, from) = (&scheduler.apps[claimant], &scheduler.apps[owner]);
        if to.queue != from.queue || victim.master {
            return false;
        }
        let loss = Resources::ZERO - victim.size;
        let outranks = match scheduler.queues[to.queue].policy.rank {
            RankRule::Fifo => to.priority > from.priority,
            _ => self.application_after(scheduler, claimant, *size) <= self.application_after(scheduler, owner, loss),
        };
        if to.user == from.user {
            return outranks;
        }
        let owner_keeps_limit = self.user_excess(scheduler, from.user, loss) >= 0.0;
        let outranked = from.priority > to.priority && self.priority_first;
        self.user_excess(scheduler, to.user, *size) <= 0.0
            && ((owner_keeps_limit && !outranked) || (outranks && self.priority_first))
    }
}
