//! The limits that can refuse an ask, wherever it might run. Placement, preemption and explanations all ask here.

use heddle_model::Resources;
use heddle_model::policy::{MasterBase, Sourced};

use crate::ask::Purpose;
use crate::class::{Class, MASTERS};
use crate::measure::{first_excess, part_of_rounded_up, round_up};
use crate::table::{AskIx, PartitionIx, QueueIx, UserIx};
use crate::{Scheduler, Shortfall, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Queue(QueueIx),
    Masters(QueueIx),
    Label(QueueIx),
    User,
    UserMasters,
}

#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub limit: Limit,
    pub shortfall: Shortfall,
}

fn check(limit: Limit, load: &Resources, need: &Resources, most: &Resources) -> Result<(), Refusal> {
    let Some(resource) = first_excess(load, need, most) else { return Ok(()) };
    let shortfall = Shortfall { resource, in_use: load[resource], asked: need[resource], limit: most[resource] };
    Err(Refusal { limit, shortfall })
}

impl Scheduler {
    /// Whether one more container for the ask is within every limit, where `load` says what counts against them.
    pub(crate) fn check_limits(&self, ask: AskIx, load: impl Fn(&Usage) -> Resources) -> Result<(), Refusal> {
        let ask = &self.asks[ask];
        let (app, partition) = (&self.apps[ask.app], ask.partition);
        if partition != PartitionIx::DEFAULT
            && !self.queues[app.queue].policy.labels.allows(&self.partitions[partition].label)
        {
            check(Limit::Label(app.queue), &Resources::ZERO, &ask.need, &Resources::ZERO)?;
        }
        if ask.purpose == Purpose::Master {
            self.check_master_limit(app.queue, partition, &Resources::ZERO, &ask.need)?;
            self.check_user_master_limit(app.user, partition, [Resources::ZERO; 2], &ask.need)?;
        }
        for queue in self.ancestry(app.queue) {
            let lane = &self.queues[queue].lanes[partition];
            check(Limit::Queue(queue), &load(&lane.usage), &ask.need, &lane.limits.binding)?;
        }
        let Some(cap) = self.user_cap(app.user, partition) else { return Ok(()) };
        let (user, scale) = (&self.users[app.user], &self.partitions[partition].scale);
        let load = load(&user.lanes[partition].usage);
        if user.unweighted(scale.weigh(&load)) <= cap.limit as f64 {
            return Ok(());
        }
        let (resource, ..) = scale.dominant(&load);
        let limit = scale.spread((cap.limit as f64 * user.weight) as i64)[resource];
        let shortfall = Shortfall { resource, in_use: load[resource], asked: ask.need[resource], limit };
        Err(Refusal { limit: Limit::User, shortfall })
    }

    /// Whether the limits on masters would admit this ask after the masters that already have claims.
    pub(crate) fn has_place_after_claimed_masters(&self, ask: AskIx) -> bool {
        let ask = &self.asks[ask];
        if ask.purpose != Purpose::Master {
            return true;
        }
        let (app, partition) = (&self.apps[ask.app], ask.partition);
        let holds = self.partitions[partition].holds.iter().take_while(|(class, ..)| class.mask() & MASTERS != 0);
        let [mut in_leaf, mut of_user] = [Resources::ZERO; 2];
        for hold in holds.map(|&(.., hold)| &self.holds[hold]).filter(|hold| hold.claim) {
            let (size, claimant) = (self.asks[hold.ask].size, &self.apps[self.asks[hold.ask].app]);
            in_leaf += size.times((claimant.queue == app.queue).into());
            of_user += size.times((claimant.user == app.user).into());
        }
        self.check_master_limit(app.queue, partition, &in_leaf, &ask.need).is_ok()
            && self.check_user_master_limit(app.user, partition, [in_leaf, of_user], &ask.need).is_ok()
    }

    fn check_master_limit(
        &self,
        leaf: QueueIx,
        partition: PartitionIx,
        coming: &Resources,
        need: &Resources,
    ) -> Result<(), Refusal> {
        let Some((limit, share)) = self.master_limit(leaf, partition) else { return Ok(()) };
        let lane = &self.queues[leaf].lanes[partition];
        let masters = lane.usage.masters + *coming;
        let verdict = check(Limit::Masters(leaf), &masters, need, &limit);
        if verdict.is_ok() || !masters.is_zero() {
            return verdict;
        }
        if self.policy.master_base == MasterBase::Capacity {
            return Ok(());
        }
        // With many busy queues, no fair share has room for a master, and the cluster would stand idle. So a queue's
        // first master may start if it would with the queue alone, while all masters together keep to the share.
        let root = &self.queues[QueueIx::ROOT].lanes[partition];
        let alone = first_excess(&Resources::ZERO, need, &share_of(&lane.limits.maximum, share.value));
        let together = first_excess(&root.usage.masters, need, &share_of(&root.limits.maximum, share.value));
        if alone.or(together).is_none() { Ok(()) } else { verdict }
    }

    /// What a leaf's masters may have together.
    pub(crate) fn master_limit(&self, leaf: QueueIx, partition: PartitionIx) -> Option<(Resources, &Sourced<f64>)> {
        let share = self.queues[leaf].master_share(&self.partitions[partition].label)?;
        let limits = &self.queues[leaf].lanes[partition].limits;
        let limit = match self.policy.master_base {
            MasterBase::FairShare => {
                // A weight of zero, or a type that the queues' rule does not share, gives a share of nothing.
                let shared = |i: usize| Some(limits.fair_share[i]).filter(|&share| share > 0);
                share_of(&Resources::from_fn(|i| shared(i).unwrap_or(limits.maximum[i])), share.value)
            }
            MasterBase::Capacity if partition == PartitionIx::DEFAULT => {
                self.in_whole_containers(&limits.guarantee.each_max(&self.within_reach(leaf, partition)), share.value)
            }
            MasterBase::Capacity => self.in_whole_containers(&limits.guarantee, share.value),
        };
        Some((limit, share))
    }

    /// What a queue could have if no other queue gave anything up.
    fn within_reach(&self, leaf: QueueIx, partition: PartitionIx) -> Resources {
        let own = self.queues[leaf].lanes[partition].usage.used;
        let lanes = self.ancestry(leaf).map(|queue| &self.queues[queue].lanes[partition]);
        let reach = lanes.map(|lane| lane.limits.maximum.remaining_after(&(lane.usage.used - own)));
        reach.fold(Resources::UNLIMITED, |least, reach| least.each_min(&reach))
    }

    fn in_whole_containers(&self, base: &Resources, fraction: f64) -> Resources {
        let part = share_of(base, fraction);
        Resources::from_fn(|i| round_up(part[i], self.policy.sizes.minimum[i]))
    }

    fn check_user_master_limit(
        &self,
        user: UserIx,
        partition: PartitionIx,
        [coming_in_leaf, coming]: [Resources; 2],
        need: &Resources,
    ) -> Result<(), Refusal> {
        let (user, label) = (&self.users[user], &self.partitions[partition].label);
        let queue = &self.queues[user.queue];
        let lane = &queue.lanes[partition];
        let (Some(rule), Some(share)) = (&queue.policy.user_limit, queue.master_share(label)) else { return Ok(()) };
        // Without a guarantee the limit would be zero, and the queue's own limit on masters is enough.
        if (lane.usage.masters + coming_in_leaf).is_zero() || lane.limits.guarantee.memory_mb() == 0 {
            return Ok(());
        }
        let equal_part = rule.minimum_share.value.max(1.0 / lane.competition.users_with_tasks_waiting().max(1) as f64);
        let part = rule.factor.value.map_or(1.0, |factor| (equal_part * user.weight).min(1.0) * factor);
        let limit = self.in_whole_containers(&lane.limits.guarantee, share.value * part);
        check(Limit::UserMasters, &(user.lanes[partition].usage.masters + coming), need, &limit)
    }

    /// Whether the leaf's limit on masters would let any of its waiting masters start.
    pub(crate) fn has_room_for_a_master(&self, leaf: QueueIx, partition: PartitionIx) -> bool {
        let classes = &self.partitions[partition].classes;
        Class::all_in(self.queues[leaf].lanes[partition].demand() & MASTERS)
            .any(|class| self.check_master_limit(leaf, partition, &Resources::ZERO, classes.need(class)).is_ok())
    }
}

fn share_of(base: &Resources, fraction: f64) -> Resources {
    Resources::from_fn(|i| part_of_rounded_up(base[i], fraction))
}
