//! Turning a plan into claims and warnings.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use heddle_model::Resources;

use super::Plan;
use crate::placement::Hold;
use crate::rank::Rank;
use crate::table::{AppIx, AskIx, ContainerIx, HoldIx, NodeIx, PartitionIx};
use crate::{NodeStatus, Scheduler, Usage};

/// How many containers one round may look at. What it leaves undone waits for the next round.
const ROUND_WORK: u64 = 100_000;
/// How many of them may be spent on one ask.
const ASK_WORK: u64 = 10_000;
const MAX_CANDIDATES: usize = 8192;
/// How long after the kill a claim waits for its node to report the victims gone.
const CLAIM_PATIENCE: Duration = Duration::from_secs(60);

type Claimants = BinaryHeap<Reverse<(Rank, AppIx)>>;

impl Scheduler {
    /// The leaves take turns, and in each the best-ranked application that is owed something makes one claim.
    pub(super) fn execute(&mut self, plan: &impl Plan, partition: PartitionIx) {
        let (mut leaves, holds) = (self.claimants(plan, partition), self.owed_holds(plan, partition));
        if leaves.is_empty() && holds.is_empty() {
            return;
        }
        let mut candidates = self.candidates(plan, partition);
        let work_limit = self.work + ROUND_WORK;
        for hold in holds {
            if !candidates.is_empty() && self.work < work_limit {
                self.claim_in_place_of(plan, hold, &mut candidates);
            }
        }
        while let Some(mut claimants) = leaves.pop_front().filter(|_| self.work < work_limit) {
            let Some(Reverse((_, app))) = claimants.pop() else { continue };
            let asks = self.apps[app].asks.values().copied().filter(|&ask| self.is_owed(plan, ask, partition));
            let mut asks: Vec<AskIx> = asks.collect();
            asks.sort_unstable_by_key(|&ask| self.asks[ask].key);
            if asks.into_iter().take(4).any(|ask| self.claim(plan, ask, &mut candidates)) {
                claimants.push(Reverse((self.rank_of(app, partition), app)));
            }
            leaves.push_back(claimants);
        }
    }

    /// A hold counts as received, yet it only waits. These are the holds for containers that are owed.
    fn owed_holds(&self, plan: &impl Plan, partition: PartitionIx) -> Vec<HoldIx> {
        let owed = |hold: &Hold| !hold.claim && plan.owes(self, self.asks[hold.ask].app, &Resources::ZERO);
        self.partitions[partition]
            .holds
            .iter()
            .map(|&(.., hold)| hold)
            .filter(|&hold| owed(&self.holds[hold]))
            .collect()
    }

    fn claim_in_place_of(&mut self, plan: &impl Plan, hold: HoldIx, candidates: &mut VecDeque<ContainerIx>) {
        // An earlier claim may have displaced it.
        let Some(&Hold { ask, node, lapses_at, claim: false, .. }) = self.holds.get(hold) else { return };
        self.drop_hold(hold);
        if !(plan.owes(self, self.asks[ask].app, &self.asks[ask].size) && self.claim(plan, ask, candidates)) {
            self.add_hold(ask, node, lapses_at, false);
        }
    }

    fn is_owed(&self, plan: &impl Plan, ix: AskIx, partition: PartitionIx) -> bool {
        let ask = &self.asks[ix];
        // An ask that waits out a locality delay has free room to go to.
        let unmet = ask.partition == partition && ask.is_unmet() && self.delay_end(ix).is_none();
        unmet && plan.owes(self, ask.app, &ask.size)
    }

    fn claimants(&self, plan: &impl Plan, partition: PartitionIx) -> VecDeque<Claimants> {
        let is_owed = |&app: &AppIx| {
            self.apps[app].takes_grants() && self.apps[app].asks.values().any(|&ask| self.is_owed(plan, ask, partition))
        };
        let mut leaves: Vec<_> =
            self.queues.iter().filter(|&(leaf, _)| self.has_unmet_demand(leaf, partition)).collect();
        leaves.sort_by_key(|(_, leaf)| leaf.lanes[partition].usage.load().memory_mb());
        let claimants = leaves.into_iter().map(|(_, leaf)| {
            let apps = leaf.apps.iter().map(|&(_, app)| app).filter(is_owed);
            apps.map(|app| Reverse((self.rank_of(app, partition), app))).collect::<Claimants>()
        });
        claimants.filter(|claimants| !claimants.is_empty()).collect()
    }

    /// The newest containers of the applications that have a surplus, in the order in which they would be taken.
    fn candidates(&mut self, plan: &impl Plan, partition: PartitionIx) -> VecDeque<ContainerIx> {
        let has_containers =
            |app: AppIx| self.apps[app].lanes.get(partition).is_some_and(|lane| lane.usage.containers > 0);
        let mut owners = self.apps.indexes();
        owners.retain(|&app| has_containers(app) && plan.has_surplus(self, app));
        let each = (MAX_CANDIDATES / owners.len().max(1)).max(2);
        let newest = |app: AppIx| {
            let containers = self.containers_of(app).rev();
            containers
                .filter(|&ix| self.containers[ix].partition == partition && self.containers[ix].kill_at.is_none())
                .take(each)
        };
        let mut candidates: Vec<ContainerIx> = owners.into_iter().flat_map(newest).collect();
        candidates.sort_by_cached_key(|&container| self.loss_order(container));
        self.work += candidates.len() as u64;
        candidates.into()
    }

    /// Masters last. Before them what was borrowed, then the lowest priorities, then what has done least work.
    fn loss_order(&self, ix: ContainerIx) -> impl Ord + use<> {
        let container = &self.containers[ix];
        let priority = container.app.map(|app| self.apps[app].priority);
        (container.master, !container.borrowed, priority, Reverse(container.created), Reverse(container.id.number), ix)
    }

    /// Finds a node where victims make room for one container of the ask, and warns them.
    fn claim(&mut self, plan: &impl Plan, ask: AskIx, candidates: &mut VecDeque<ContainerIx>) -> bool {
        if !self.has_place_after_claimed_masters(ask) {
            return false;
        }
        while candidates.front().is_some_and(|&first| self.containers[first].kill_at.is_some()) {
            candidates.pop_front();
        }
        // A victim larger than the last claim has left room for the next.
        let last_node = self.asks[ask].holds.last().map(|&hold| self.holds[hold].node);
        if let Some(node) = last_node.filter(|&node| self.is_usable(ask, node) && self.has_room_coming(ask, node)) {
            return self.stake(ask, node);
        }
        let work_limit = self.work + ASK_WORK;
        for masters in [false, true] {
            let mut tried = rustc_hash::FxHashSet::default();
            for &first in candidates.iter() {
                self.work += 1;
                let (node, owner) = (self.containers[first].node, self.containers[first].app);
                let begins = owner.is_some_and(|owner| plan.has_surplus(self, owner))
                    && self.may_take(plan, ask, first, masters);
                if begins && self.is_usable(ask, node) && tried.insert(node) && self.gather(plan, ask, first, masters) {
                    return self.stake(ask, node);
                }
                if self.work > work_limit {
                    return false;
                }
            }
        }
        false
    }

    fn is_usable(&self, ask: AskIx, node: NodeIx) -> bool {
        self.nodes[node].status == NodeStatus::Open && self.accepts(ask, node)
    }

    /// Whether the ask would fit on the node and within its limits, once everything that is leaving has left.
    fn has_room_coming(&self, ask: AskIx, node: NodeIx) -> bool {
        let node = &self.nodes[node];
        let claimed = node.holds.iter().filter(|&&hold| self.holds[hold].claim);
        let claimed: Resources = claimed.map(|&hold| self.asks[self.holds[hold].ask].size).sum();
        let room = node.capacity.remaining_after(&(node.occupied - node.leaving + claimed));
        self.asks[ask].need.fits_in(&room) && self.check_limits(ask, Usage::planned).is_ok()
    }

    fn may_take(&self, plan: &impl Plan, ask: AskIx, victim: ContainerIx, masters: bool) -> bool {
        let (ask, victim) = (&self.asks[ask], &self.containers[victim]);
        let Some(owner) = victim.app.filter(|&owner| owner != ask.app && victim.kill_at.is_none()) else {
            return false;
        };
        let leaf = self.apps[owner].queue;
        let rules = &self.queues[leaf].policy.preemption;
        // A victim in a queue within its share would be reprieved at the kill, and warned again for ever.
        let is_open_to_others = || rules.by_others && !self.is_within_share(leaf, victim.partition);
        let exposed = if leaf == self.apps[ask.app].queue { rules.by_own } else { is_open_to_others() };
        exposed
            && (!victim.master || (masters && rules.masters))
            && plan.may_take(self, ask.app, &ask.size, victim, owner)
    }

    /// Warns `first`, and others on its node, until the ask has room coming. If it never has, nothing stays warned.
    fn gather(&mut self, plan: &impl Plan, ask: AskIx, first: ContainerIx, masters: bool) -> bool {
        let node = self.containers[first].node;
        if self.has_room_coming(ask, node) {
            return true;
        }
        self.warn(first);
        let mut warned = vec![first];
        if !self.has_room_coming(ask, node) {
            let mut others: Vec<ContainerIx> = self.containers_on(node).collect();
            others.sort_by_cached_key(|&container| self.loss_order(container));
            self.work += others.len() as u64;
            for other in others {
                if !self.has_room_coming(ask, node) && self.may_take(plan, ask, other, masters) {
                    self.warn(other);
                    warned.push(other);
                }
            }
        }
        let enough = self.has_room_coming(ask, node);
        if !enough {
            warned.into_iter().for_each(|container| self.reprieve(container));
        }
        enough
    }

    fn stake(&mut self, ask: AskIx, node: NodeIx) -> bool {
        // An ordinary hold would take the room that the victims leave.
        let ordinary = self.nodes[node].holds.iter().copied().find(|&hold| !self.holds[hold].claim);
        if let Some(hold) = ordinary {
            self.drop_hold(hold);
        }
        self.add_hold(ask, node, self.kill_time() + CLAIM_PATIENCE, true);
        self.reprieve_needless(node);
        true
    }
}
