//! The users of a leaf, and the limit that shares it between them.

use std::collections::BTreeSet;

use heddle_model::Name;
use heddle_model::policy::{Setting, UserLimit};

use crate::Scheduler;
use crate::class::{MASTERS, Mask};
use crate::lanes::Lanes;
use crate::ledger::Usage;
use crate::measure::{part_of, part_of_rounded_up, round_up};
use crate::ranked_set::{Listing, RankedSet};
use crate::table::{AppIx, PartitionIx, QueueIx, UserIx};

/// One user's applications in one leaf. A leaf without user limits keeps all its applications under one nameless user.
pub struct User {
    pub queue: QueueIx,
    pub weight: f64,
    pub lanes: Lanes<UserLane>,
    pub name: Name,
    apps: u32,
}

#[derive(Default)]
pub struct UserLane {
    /// Classes of masters that the user's limit on masters has no room for.
    pub closed: Mask,
    /// Over the user limit, with this key in [`Competition::capped`].
    pub capped: Option<u64>,
    pub listing: Listing,
    pub apps: RankedSet<AppIx>,
    /// What it adds to its leaf's [`Competition`].
    counted: (Interest, Tally),
    pub usage: Usage,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Interest {
    #[default]
    None,
    /// It waits only for masters, so it competes only while the queue has room for one.
    Masters,
    Tasks,
}

/// Sums over users. Weights are in thousandths, so that the sums never drift.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Tally {
    users: i64,
    weight: i64,
    load: i64,
}

/// The users of a leaf, by what they want.
#[derive(Default)]
pub struct Competition {
    by_interest: [Tally; 3],
    /// The users over their limit, by load over weight.
    pub capped: BTreeSet<(u64, UserIx)>,
}

/// The limit for a user of weight 1, in the partition's [`crate::measure::Scale`].
pub struct UserCap<'a> {
    pub limit: i64,
    pub setting: &'a Setting,
    pub competitors: i64,
}

impl Tally {
    fn add(&mut self, other: Self, sign: i64) {
        self.users += other.users * sign;
        self.weight += other.weight * sign;
        self.load += other.load * sign;
    }
}

impl Competition {
    pub fn users_with_tasks_waiting(&self) -> i64 {
        self.by_interest[Interest::Tasks as usize].users
    }
}

impl User {
    /// A load as the limit for weight 1 would see it.
    pub fn unweighted(&self, load: i64) -> f64 {
        if load == 0 { 0.0 } else { load as f64 / self.weight }
    }
}

impl Scheduler {
    pub(crate) fn join_user(&mut self, leaf: QueueIx, name: Name) -> UserIx {
        // A queue made on submission has its guarantee only while it is busy.
        if self.queues[leaf].dynamic
            && self.queues[leaf].users.is_empty()
            && let Some(parent) = self.queues[leaf].parent
        {
            // It goes last, so that it takes no guarantee from a sibling that was busy first.
            let siblings = &mut self.queues[parent].children;
            siblings.retain(|&sibling| sibling != leaf);
            siblings.push(leaf);
            self.stale_limits = true;
        }
        let queue = &mut self.queues[leaf];
        let rule = queue.policy.user_limit.as_ref();
        let name = if rule.is_some() { name } else { Name::default() };
        let weight = weight_of(rule, &name);
        let user = *queue
            .users
            .entry(name.clone())
            .or_insert_with(|| self.users.insert(User { queue: leaf, weight, lanes: Lanes::default(), name, apps: 0 }));
        self.users[user].apps += 1;
        user
    }

    pub(crate) fn leave_user(&mut self, ix: UserIx) {
        self.users[ix].apps -= 1;
        if self.users[ix].apps > 0 {
            return;
        }
        let user = self.users.remove(ix);
        let queue = &mut self.queues[user.queue];
        for (partition, lane) in user.lanes.iter() {
            let (interest, tally) = lane.counted;
            queue.lanes[partition].competition.by_interest[interest as usize].add(tally, -1);
        }
        queue.users.remove(&user.name);
        self.stale_limits |= queue.dynamic && queue.users.is_empty();
    }

    /// Follows a change of a leaf's user limits.
    pub(super) fn regroup_users(&mut self, leaf: QueueIx) {
        let queue = &self.queues[leaf];
        let rule = queue.policy.user_limit.as_ref();
        for &user in queue.users.values() {
            self.users[user].weight = weight_of(rule, &self.users[user].name);
        }
        if queue.users.keys().any(|name| name.is_empty() == rule.is_some()) {
            let apps = queue.apps.clone();
            apps.iter().for_each(|&(_, app)| self.leave_queue(app));
            apps.iter().for_each(|&(_, app)| self.enter_queue(app, leaf));
        }
    }

    /// The caller has the user ranked again.
    pub(crate) fn reopen_user(&mut self, ix: UserIx, partition: PartitionIx) {
        let user = &mut self.users[ix];
        let lane = &mut user.lanes[partition];
        lane.closed = 0;
        if let Some(key) = lane.capped.take() {
            self.queues[user.queue].lanes[partition].competition.capped.remove(&(key, ix));
        }
    }

    /// Hides a user's applications until their use falls or the limit rises.
    pub(crate) fn cap_user(&mut self, ix: UserIx, partition: PartitionIx) {
        let user = &self.users[ix];
        let key =
            user.unweighted(self.partitions[partition].scale.weigh(&user.lanes[partition].usage.load())).to_bits();
        self.queues[user.queue].lanes[partition].competition.capped.insert((key, ix));
        self.users[ix].lanes[partition].capped = Some(key);
    }

    pub(super) fn recount_user(&mut self, ix: UserIx, partition: PartitionIx) {
        let user = &mut self.users[ix];
        let lane = &mut user.lanes[partition];
        let interest = match lane.apps.classes() & !lane.closed {
            0 => Interest::None,
            classes if classes & !MASTERS == 0 => Interest::Masters,
            _ => Interest::Tasks,
        };
        let load = self.partitions[partition].scale.weigh(&lane.usage.load());
        let tally = Tally { users: 1, weight: (user.weight * 1000.0) as i64, load };
        let (old_interest, old_tally) = std::mem::replace(&mut lane.counted, (interest, tally));
        let sums = &mut self.queues[user.queue].lanes[partition].competition.by_interest;
        sums[old_interest as usize].add(old_tally, -1);
        sums[interest as usize].add(tally, 1);
    }

    /// The next capped user whom the limit has caught up with.
    pub(super) fn user_to_uncap(&self, leaf: QueueIx, partition: PartitionIx) -> Option<UserIx> {
        let &(key, user) = self.queues[leaf].lanes[partition].competition.capped.first()?;
        let cap = self.user_cap(user, partition);
        cap.is_none_or(|cap| f64::from_bits(key) <= cap.limit as f64).then_some(user)
    }

    /// Capacity's rule. The competing users share equally, but each may have the minimum share of the queue, and none
    /// more than the factor allows. A user at the limit may still take one container, or the queue could never grow.
    pub(crate) fn user_cap(&self, user: UserIx, partition: PartitionIx) -> Option<UserCap<'_>> {
        let queue = &self.queues[self.users[user].queue];
        let rule = queue.policy.user_limit.as_ref()?;
        let (lane, scale) = (&queue.lanes[partition], &self.partitions[partition].scale);
        let step = self.user_step(partition);
        let competitors = self.competitors(user, partition);

        let guarantee = scale.weigh(&lane.limits.guarantee).max(step);
        let in_use = round_up(lane.competition.by_interest.iter().map(|tally| tally.load).sum(), step);
        let queue_size = if in_use < guarantee { guarantee } else { in_use + step };
        let equal_share = part_of_rounded_up(competitors.load + step, 1000.0 / competitors.weight.max(1) as f64);
        let share = equal_share.max(part_of_rounded_up(queue_size, rule.minimum_share.value));

        let most = self.user_ceiling(self.users[user].queue, partition);
        let (limit, setting) =
            if share < most { (share, &rule.minimum_share.setting) } else { (most, &rule.factor.setting) };
        Some(UserCap { limit: round_up(limit, step), setting, competitors: competitors.users })
    }

    /// The most that a user of weight 1 can have, with no one competing.
    pub(crate) fn user_ceiling(&self, leaf: QueueIx, partition: PartitionIx) -> i64 {
        let (queue, scale) = (&self.queues[leaf], &self.partitions[partition].scale);
        let guarantee = scale.weigh(&queue.lanes[partition].limits.guarantee);
        match queue.policy.user_limit.as_ref().and_then(|rule| rule.factor.value) {
            Some(factor) if guarantee > 0 => part_of(guarantee.max(self.user_step(partition)), factor),
            _ => scale.weigh(&queue.lanes[partition].limits.maximum),
        }
    }

    fn user_step(&self, partition: PartitionIx) -> i64 {
        self.partitions[partition].scale.weigh(&self.smallest_need()).max(1)
    }

    /// The users who want more, `user` always among them.
    fn competitors(&self, user: UserIx, partition: PartitionIx) -> Tally {
        let user = &self.users[user];
        let sums = &self.queues[user.queue].lanes[partition].competition.by_interest;
        let mut competitors = sums[Interest::Tasks as usize];
        let masters_count =
            sums[Interest::Masters as usize].users > 0 && self.has_room_for_a_master(user.queue, partition);
        if masters_count {
            competitors.add(sums[Interest::Masters as usize], 1);
        }
        let alone = Tally { users: 1, weight: (user.weight * 1000.0) as i64, load: 0 };
        match user.lanes.get(partition).map(|lane| lane.counted) {
            Some((Interest::Tasks, _)) => {}
            Some((Interest::Masters, _)) if masters_count => {}
            counted => competitors.add(Tally { load: counted.map_or(0, |(_, tally)| tally.load), ..alone }, 1),
        }
        competitors
    }
}

fn weight_of(rule: Option<&UserLimit>, user: &str) -> f64 {
    rule.and_then(|rule| rule.weights.get(user)).map_or(1.0, |weight| weight.clamp(0.0, 1e6))
}
