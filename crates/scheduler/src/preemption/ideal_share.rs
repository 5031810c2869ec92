//! The Capacity scheduler's planner between queues: move each leaf toward the share that guarantees and demand imply.

use heddle_model::Resources;
use heddle_model::policy::{IdealSharePlanner, RankRule};
use rustc_hash::FxHashMap;

use super::Plan;
use crate::measure::{Scale, part_of, part_of_rounded_up};
use crate::shares::{Claim, divide};
use crate::table::{AppIx, PartitionIx, QueueIx};
use crate::{Container, Scheduler};

/// All amounts are in the partition's scale.
pub struct IdealShares {
    partition: PartitionIx,
    scale: Scale,
    queues: FxHashMap<QueueIx, Share>,
    /// The round ends when this much of the partition has been warned.
    most_warned: i64,
}

#[derive(Clone, Copy, Default)]
struct Share {
    /// What it uses and could use.
    demand: i64,
    /// What it uses and cannot be made to give up.
    protected: i64,
    ideal: i64,
    /// It gives nothing more in this round once it is down to this.
    floor: i64,
}

impl IdealShares {
    pub fn new(scheduler: &Scheduler, partition: PartitionIx, settings: &IdealSharePlanner) -> Self {
        let root = &scheduler.queues[QueueIx::ROOT].lanes[partition];
        let scale = scheduler.partitions[partition].scale;
        let whole = scale.weigh(&root.limits.maximum);
        let most_warned = scale.weigh(&root.usage.warned) + part_of_rounded_up(whole, settings.round_limit);
        let mut plan = Self { partition, scale, queues: FxHashMap::default(), most_warned };

        let order = scheduler.queues_top_down();
        order.iter().rev().for_each(|&queue| plan.add_demand(scheduler, queue));
        plan.queues.entry(QueueIx::ROOT).or_default().ideal = whole;
        order.iter().for_each(|&queue| plan.divide_among_children(scheduler, queue));
        for (&queue, share) in &mut plan.queues {
            let lane = &scheduler.queues[queue].lanes[partition];
            let (planned, guarantee) = (scale.weigh(&lane.usage.planned()), scale.weigh(&lane.limits.guarantee));
            let tolerated = scale.weigh(&lane.usage.used) <= part_of(guarantee, 1.0 + settings.dead_zone);
            // The dead zone only keeps preemption from starting.
            let spared = tolerated && lane.usage.warned.is_zero();
            share.floor =
                if spared { planned } else { planned - part_of_rounded_up(planned - share.ideal, settings.pace) };
        }
        plan
    }

    fn add_demand(&mut self, scheduler: &Scheduler, ix: QueueIx) {
        let queue = &scheduler.queues[ix];
        let lane = &queue.lanes[self.partition];
        let used = self.scale.weigh(&lane.usage.used);
        let children = || queue.children.iter().map(|child| self.queues[child]);
        let (demand, protected) = if queue.policy.is_leaf() {
            // Nothing is taken for a leaf beyond its guarantee: above that, it grows only as containers end.
            let most = used.max(self.scale.weigh(&lane.limits.guarantee));
            (self.leaf_demand(scheduler, ix).min(most), if queue.policy.preemption.by_others { 0 } else { used })
        } else {
            (children().map(|child| child.demand).sum(), children().map(|child| child.protected).sum())
        };
        let demand = demand.min(self.scale.weigh(&lane.limits.maximum)).max(protected);
        self.queues.insert(ix, Share { demand, protected, ..Share::default() });
    }

    /// What a user's limit would refuse is not demand: room made for it would go straight back.
    fn leaf_demand(&self, scheduler: &Scheduler, leaf: QueueIx) -> i64 {
        let ceiling = scheduler.user_ceiling(leaf, self.partition);
        let demand = |user: &crate::queue::User| {
            let lane = user.lanes.get(self.partition)?;
            let (used, load) = (self.scale.weigh(&lane.usage.used), self.scale.weigh(&lane.usage.load()));
            let all = self.scale.weigh(&(lane.usage.used + lane.usage.pending));
            let can_take = lane.apps.classes() != 0;
            Some(if can_take { all.min(part_of(ceiling, user.weight)).max(load) } else { load.max(used) })
        };
        scheduler.queues[leaf].users.values().filter_map(|&user| demand(&scheduler.users[user])).sum()
    }

    /// Guarantees first. The rest goes by priority where that counts, in proportion to guarantees, and last, evenly, to
    /// the queues that have none.
    fn divide_among_children(&mut self, scheduler: &Scheduler, parent: QueueIx) {
        let (whole, parent) = (self.queues[&parent].ideal, &scheduler.queues[parent]);
        let by_priority = parent.policy.rank == RankRule::PriorityUtilization;
        let claim = |child: QueueIx| {
            let (queue, share) = (&scheduler.queues[child], self.queues[&child]);
            let guarantee = self.scale.weigh(&queue.lanes[self.partition].limits.guarantee);
            let turn = (guarantee == 0, std::cmp::Reverse(if by_priority { queue.policy.priority } else { 0 }));
            let min = guarantee.min(share.demand).max(share.protected);
            (turn, child, Claim { weight: guarantee.max(1) as f64, min, max: share.demand })
        };
        let mut claims: Vec<_> = parent.children.iter().map(|&child| claim(child)).collect();
        claims.sort_by_key(|(turn, ..)| *turn);

        let mut spare = whole - claims.iter().map(|(.., claim)| claim.min).sum::<i64>();
        for tier in claims.chunk_by(|a, b| a.0 == b.0) {
            let tier_claims: Vec<Claim> = tier.iter().map(|(.., claim)| *claim).collect();
            let minimums: i64 = tier_claims.iter().map(|claim| claim.min).sum();
            for ((_, child, claim), ideal) in tier.iter().zip(divide(minimums + spare.max(0), &tier_claims)) {
                spare -= ideal - claim.min;
                self.queues.entry(*child).or_default().ideal = ideal;
            }
        }
    }

    fn planned(&self, scheduler: &Scheduler, queue: QueueIx, change: Resources) -> i64 {
        self.scale.weigh(&(scheduler.queues[queue].lanes[self.partition].usage.planned() + change))
    }
}

impl Plan for IdealShares {
    fn owes(&self, scheduler: &Scheduler, app: AppIx, size: &Resources) -> bool {
        let leaf = scheduler.apps[app].queue;
        let warned = self.scale.weigh(&scheduler.queues[QueueIx::ROOT].lanes[self.partition].usage.warned);
        warned < self.most_warned && self.planned(scheduler, leaf, *size) <= self.queues[&leaf].ideal
    }

    fn has_surplus(&self, scheduler: &Scheduler, app: AppIx) -> bool {
        let leaf = scheduler.apps[app].queue;
        self.planned(scheduler, leaf, Resources::ZERO) > self.queues[&leaf].floor
    }

    /// The round's pace only decides whether a claim is begun, or a large ask could never gather its victims.
    fn may_take(&self, scheduler: &Scheduler, claimant: AppIx, _: &Resources, _: &Container, owner: AppIx) -> bool {
        let (to, from) = (scheduler.apps[claimant].queue, scheduler.apps[owner].queue);
        let share = self.queues[&from];
        let gives = share.floor < self.scale.weigh(&scheduler.queues[from].lanes[self.partition].usage.load());
        to != from && gives && self.planned(scheduler, from, Resources::ZERO) > share.ideal
    }
}
