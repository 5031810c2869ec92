//! Holds: room fenced on a node while it drains for an ask that does not fit yet.

use std::time::Duration;

use heddle_model::{Resources, Timestamp};

use crate::ask::Found;
use crate::class::Class;
use crate::ledger::Gates;
use crate::table::{AskIx, HoldIx, Ix, NodeIx, PartitionIx};
use crate::{NodeStatus, Scheduler, Usage};

pub const FIRST_PATIENCE: Duration = Duration::from_secs(4);
const LONGEST_PATIENCE: Duration = Duration::from_secs(512);
/// How many nodes are compared for a new hold.
const CANDIDATES: usize = 16;

pub fn doubled(patience: Duration) -> Duration {
    (patience * 2).min(LONGEST_PATIENCE)
}

pub struct Hold {
    pub ask: AskIx,
    pub node: NodeIx,
    seq: u32,
    /// The node's free room when the shortfall last shrank.
    free: Resources,
    /// A hold's moves on each time its shortfall shrinks. A claim's is fixed.
    pub lapses_at: Timestamp,
    /// Preemption is making the room.
    pub claim: bool,
}

impl Scheduler {
    /// Fences the least loaded of the nodes whose room a smaller ask would take next.
    pub(super) fn try_hold(&mut self, ix: AskIx) -> bool {
        let ask = &self.asks[ix];
        let partition = &self.partitions[ask.partition];
        if !partition.may_hold() || ask.resting_until.is_some_and(|time| self.now < time) {
            return false;
        }
        let emptiest = partition.index.find(&self.smallest_need(), |_| true);
        let suits = |&node_ix: &NodeIx| {
            let node = &self.nodes[node_ix];
            let drains = node.offering && node.holds.is_empty() && node.fits_beside_masters(&ask.need);
            drains && !node.fits(&ask.need) && self.accepts(ix, node_ix)
        };
        let candidates = emptiest.into_iter().chain(partition.recently_freed.iter().copied()).filter(suits);
        let Some(node) = candidates.take(CANDIDATES).min_by_key(|&node| self.nodes[node].load) else { return false };
        self.add_hold(ix, node, self.now + ask.patience, false);
        true
    }

    /// Whether an ask that got no hold may have missed it for reasons of its own, which spare the rest of its class.
    pub(super) fn others_might_hold(&self, ask: AskIx) -> bool {
        let ask = &self.asks[ask];
        let partition = &self.partitions[ask.partition];
        let resting = ask.resting_until.is_some_and(|time| self.now < time);
        let choosy = !ask.relax || !self.apps[ask.app].blacklist.is_empty();
        (resting || choosy) && partition.may_hold() && !partition.room.is_zero()
    }

    pub(crate) fn add_hold(&mut self, ask_ix: AskIx, node_ix: NodeIx, lapses_at: Timestamp, claim: bool) {
        let (seq, free) = (self.next_seq(), self.nodes[node_ix].free());
        let hold = self.holds.insert(Hold { ask: ask_ix, node: node_ix, seq, free, lapses_at, claim });
        let ask = &mut self.asks[ask_ix];
        let (app, size, partition) = (ask.app, ask.size, &mut self.partitions[ask.partition]);
        ask.holds.push(hold);
        partition.holds.insert((ask.class, seq, hold));
        partition.claim_count += usize::from(claim);
        if !claim && ask.resting_until.take().is_some() {
            partition.seniors.retain(|&senior| senior != ask_ix);
        }
        self.nodes[node_ix].holds.push(hold);
        self.nodes[node_ix].fenced += size;
        self.reindex_node(node_ix);
        self.book(app, self.asks[ask_ix].partition, Gates::Keep, |usage| {
            usage.held += size;
            usage.held_containers += 1;
        });
        self.relist_ask(ask_ix);
    }

    pub(crate) fn drop_hold(&mut self, ix: HoldIx) {
        let Hold { node, claim, .. } = self.holds[ix];
        self.remove_hold(ix);
        if claim {
            self.reprieve_needless(node);
        }
    }

    fn remove_hold(&mut self, ix: HoldIx) {
        let hold = self.holds.remove(ix);
        let ask = &mut self.asks[hold.ask];
        let (app, size, partition) = (ask.app, ask.size, &mut self.partitions[ask.partition]);
        ask.holds.retain(|&other| other != ix);
        partition.holds.remove(&(ask.class, hold.seq, ix));
        partition.claim_count -= usize::from(hold.claim);
        self.nodes[hold.node].holds.retain(|&other| other != ix);
        self.nodes[hold.node].fenced -= size;
        self.node_gained_room(hold.node);
        self.book(app, self.asks[hold.ask].partition, Gates::Reopen, |usage| {
            usage.held -= size;
            usage.held_containers -= 1;
        });
        self.relist_ask(hold.ask);
    }

    pub(crate) fn drop_newest_hold(&mut self, ask: AskIx) {
        if let Some(&hold) = self.asks[ask].holds.last() {
            self.drop_hold(hold);
        }
    }

    pub(crate) fn drop_holds_of(&mut self, ask: AskIx) {
        while !self.asks[ask].holds.is_empty() {
            self.drop_newest_hold(ask);
        }
    }

    pub(crate) fn drop_holds_on(&mut self, node: NodeIx) {
        while let Some(&hold) = self.nodes[node].holds.last() {
            self.drop_hold(hold);
        }
    }

    /// A hold was within the limits when it was made, so other holds do not count against it.
    fn may_fulfil(&self, hold: HoldIx) -> bool {
        let ask = self.holds[hold].ask;
        self.check_limits(ask, |usage: &Usage| usage.used).is_ok()
    }

    fn fulfil(&mut self, hold: HoldIx, node: NodeIx) {
        let Hold { ask, node: held_on, claim, .. } = self.holds[hold];
        self.remove_hold(hold);
        self.asks[ask].patience = FIRST_PATIENCE;
        self.grant_in_turn(ask, node);
        if claim {
            self.reprieve_needless(held_on);
        }
    }

    /// Turns the holds that now fit into containers, and notes the progress of the others.
    pub(super) fn serve_holds_on(&mut self, node: NodeIx) {
        if self.nodes[node].holds.is_empty() {
            return;
        }
        for ix in self.nodes[node].holds.clone() {
            // A grant drops the holds that its ask no longer needs.
            let Some(hold) = self.holds.get(ix) else { continue };
            let (ask, free) = (&self.asks[hold.ask], self.nodes[node].free());
            if !self.accepts(hold.ask, node) {
                self.drop_hold(ix);
            } else if ask.need.fits_in(&free) && self.may_fulfil(ix) {
                self.fulfil(ix, node);
            } else if ask.need.fits_in(&free) && !hold.claim {
                self.drop_hold(ix);
            } else if !hold.claim && (0..Resources::MAX_TYPES).any(|i| hold.free[i] < ask.need[i].min(free[i])) {
                let lapses_at = self.now + ask.patience;
                (self.holds[ix].free, self.holds[ix].lapses_at) = (free, lapses_at);
            }
        }
    }

    /// Serves holds, oldest first in each class, from room that has appeared on other nodes.
    pub(super) fn serve_holds_elsewhere(&mut self, partition: PartitionIx) {
        let mut from = std::ops::Bound::Unbounded;
        while let Some(&(class, seq, hold)) =
            self.partitions[partition].holds.range((from, std::ops::Bound::Unbounded)).next()
        {
            let closed = self.partitions[partition].closed & class.mask() != 0;
            let found = if closed { Found::NoRoom } else { self.find_any_node(self.holds[hold].ask) };
            from = std::ops::Bound::Excluded(match found {
                Found::NoRoom if !class.is_shared() => last_in(class),
                _ => (class, seq, hold),
            });
            if let Found::Node(node) = found
                && self.may_fulfil(hold)
            {
                self.fulfil(hold, node);
            }
        }
    }

    pub(super) fn hold_for_seniors(&mut self, partition: PartitionIx) {
        if !self.partitions[partition].may_hold() {
            return;
        }
        for ask in self.partitions[partition].seniors.iter().copied().take(CANDIDATES).collect::<Vec<_>>() {
            let wants = self.asks[ask].is_unmet() && self.apps[self.asks[ask].app].takes_grants();
            if wants
                && self.check_limits(ask, Usage::load).is_ok()
                && !matches!(self.find_any_node(ask), Found::Node(_))
            {
                self.try_hold(ask);
            }
        }
    }

    /// Drops the holds that can no longer become containers, and lets those lapse that have stopped getting closer.
    pub(crate) fn review_holds(&mut self) {
        for ix in self.holds.indexes() {
            self.work += 1;
            let Hold { ask, node: node_ix, lapses_at, claim, .. } = self.holds[ix];
            let node = &self.nodes[node_ix];
            let lawful = if claim { self.is_claim_lawful(ix) } else { self.may_fulfil(ix) };
            let possible = node.status == NodeStatus::Open && (claim || node.fits_beside_masters(&self.asks[ask].need));
            if !possible || (claim && (!lawful || lapses_at <= self.now)) {
                self.drop_hold(ix);
            } else if !lawful || lapses_at <= self.now {
                // A hold can itself move a user limit. Merely dropped, it would be made anew for ever.
                self.lapse(ix);
            } else if claim {
                // A claim can also wait for a limit, which gains room without its node doing so.
                self.node_gained_room(node_ix);
            }
        }
    }

    /// The ask sits out as long as it held, so that an ask that can never fit keeps room idle only half the time.
    fn lapse(&mut self, hold: HoldIx) {
        let ix = self.holds[hold].ask;
        self.drop_hold(hold);
        let ask = &mut self.asks[ix];
        let partition = &mut self.partitions[ask.partition];
        partition.lapsing = true;
        if ask.resting_until.is_none() {
            ask.resting_until = Some(self.now + ask.patience);
            ask.patience = doubled(ask.patience);
            partition.seniors.push_back(ix);
        }
    }
}

fn last_in(class: Class) -> (Class, u32, HoldIx) {
    (class, u32::MAX, HoldIx::new(u32::MAX as usize))
}
