//! Making holds, turning them into containers, and letting them lapse.

use std::ops::Bound;

use heddle_model::{Resources, Timestamp};

use super::Scheduler;
use crate::ask::Found;
use crate::hold::{FIRST_TIMEOUT, Hold, doubled};
use crate::node::NodeStatus;
use crate::table::{AskIx, HoldIx, NodeIx, PartitionIx};
use crate::usage::{Closed, Usage};

/// How many nodes are compared for a new hold.
const CANDIDATES: usize = 16;

impl Scheduler {
    fn may_hold(&self, partition: PartitionIx) -> bool {
        self.partitions[partition].holds.may_add(self.nodes.partition(partition).count)
    }

    /// Holds room on the least loaded of the nodes whose room a smaller ask would take next.
    pub(super) fn try_hold(&mut self, ix: AskIx) -> bool {
        let (ask, filter) = (&self.asks[ix], self.filter(ix));
        if !self.may_hold(ask.partition) || ask.is_backing_off(self.now) {
            return false;
        }
        let least_loaded = self.nodes.least_loaded(ask.partition, |_| true);
        let suits = |&node_ix: &NodeIx| {
            let node = &self.nodes[node_ix];
            let drains = node.has_room && node.holds.is_empty() && node.fits_beside_masters(&ask.need);
            drains && !node.fits(&ask.need) && filter.allows(node_ix)
        };
        let recently_freed = self.nodes.partition(ask.partition).recently_freed.iter().copied();
        let candidates = least_loaded.into_iter().chain(recently_freed).filter(suits);
        let Some(node) = candidates.take(CANDIDATES).min_by_key(|&node| self.nodes[node].load) else { return false };
        self.add_hold(ix, node, self.now + ask.hold_timeout, false);
        true
    }

    /// Whether an ask that got no hold may have missed it for reasons of its own, which spare the rest of its class.
    pub(super) fn others_might_hold(&self, ix: AskIx) -> bool {
        let ask = &self.asks[ix];
        let own_reasons = ask.is_backing_off(self.now) || self.filter(ix).is_selective();
        own_reasons && self.may_hold(ask.partition) && !self.nodes.partition(ask.partition).room.is_zero()
    }

    pub(super) fn add_hold(&mut self, ask_ix: AskIx, node_ix: NodeIx, lapses_at: Timestamp, claim: bool) {
        let (seq, free) = (self.next_seq(), self.nodes[node_ix].free());
        let hold = self.holds.insert(Hold { ask: ask_ix, node: node_ix, seq, free, lapses_at, claim });
        let ask = &mut self.asks[ask_ix];
        let (app, size, partition) = (ask.app, ask.size, &mut self.partitions[ask.partition]);
        ask.holds.push(hold);
        partition.holds.insert((ask.class, seq, hold), claim);
        if !claim && ask.backoff_until.take().is_some() {
            partition.holds.lapsed_asks.retain(|&other| other != ask_ix);
        }
        self.nodes.add_hold(node_ix, hold, size);
        self.book(app, self.asks[ask_ix].partition, Closed::Keep, |usage| {
            usage.held += size;
            usage.held_containers += 1;
        });
        self.relist_ask(ask_ix);
    }

    pub(super) fn drop_hold(&mut self, ix: HoldIx) {
        let Hold { node, claim, .. } = self.holds[ix];
        self.remove_hold(ix);
        if claim {
            self.withdraw_needless_warnings(node);
        }
    }

    fn remove_hold(&mut self, ix: HoldIx) {
        let hold = self.holds.remove(ix);
        let ask = &mut self.asks[hold.ask];
        let (app, size, partition) = (ask.app, ask.size, &mut self.partitions[ask.partition]);
        ask.holds.retain(|&other| other != ix);
        partition.holds.remove((ask.class, hold.seq, ix), hold.claim);
        self.nodes.remove_hold(hold.node, ix, size);
        self.book(app, self.asks[hold.ask].partition, Closed::Reopen, |usage| {
            usage.held -= size;
            usage.held_containers -= 1;
        });
        self.relist_ask(hold.ask);
    }

    /// Drops an ask's newest holds until it has at most `kept`.
    pub(super) fn drop_holds_of(&mut self, ask: AskIx, kept: usize) {
        while let Some(&hold) = self.asks[ask].holds.iter().skip(kept).next_back() {
            self.drop_hold(hold);
        }
    }

    pub(super) fn drop_holds_on(&mut self, node: NodeIx) {
        while let Some(&hold) = self.nodes[node].holds.last() {
            self.drop_hold(hold);
        }
    }

    /// A hold was within the limits when it was made, so other holds do not count against it.
    fn may_fulfil(&self, hold: HoldIx) -> bool {
        self.check_limits(self.holds[hold].ask, |usage| usage.used).is_ok()
    }

    fn fulfil(&mut self, hold: HoldIx, node: NodeIx) {
        let Hold { ask, node: held_on, claim, .. } = self.holds[hold];
        self.remove_hold(hold);
        self.asks[ask].hold_timeout = FIRST_TIMEOUT;
        self.grant_in_turn(ask, node);
        if claim {
            self.withdraw_needless_warnings(held_on);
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
            if !self.filter(hold.ask).allows(node) {
                self.drop_hold(ix);
            } else if ask.need.fits_in(&free) && self.may_fulfil(ix) {
                self.fulfil(ix, node);
            } else if ask.need.fits_in(&free) && !hold.claim {
                self.drop_hold(ix);
            } else if !hold.claim && (0..Resources::MAX_TYPES).any(|i| hold.free[i] < ask.need[i].min(free[i])) {
                let lapses_at = self.now + ask.hold_timeout;
                (self.holds[ix].free, self.holds[ix].lapses_at) = (free, lapses_at);
            }
        }
    }

    /// Serves holds, oldest first in each class, from room that has appeared on other nodes.
    pub(super) fn serve_holds_elsewhere(&mut self, partition: PartitionIx) {
        let mut from = Bound::Unbounded;
        while let Some((class, seq, hold)) = self.partitions[partition].holds.first_after(from) {
            let closed = self.partitions[partition].closed & class.mask() != 0;
            let found = if closed { Found::NoRoom } else { self.find_any_node(self.holds[hold].ask) };
            from = Bound::Excluded(match found {
                // The rest of its class has no room either.
                Found::NoRoom if !class.is_shared() => (class, u32::MAX, hold),
                _ => (class, seq, hold),
            });
            if let Found::Node(node) = found
                && self.may_fulfil(hold)
            {
                self.fulfil(hold, node);
            }
        }
    }

    pub(super) fn hold_for_lapsed_asks(&mut self, partition: PartitionIx) {
        if !self.may_hold(partition) {
            return;
        }
        for ask in self.partitions[partition].holds.lapsed_asks.iter().copied().take(CANDIDATES).collect::<Vec<_>>() {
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
    pub(super) fn review_holds(&mut self) {
        for ix in self.holds.indexes() {
            self.work += 1;
            let Hold { ask, node: node_ix, lapses_at, claim, .. } = self.holds[ix];
            let node = &self.nodes[node_ix];
            let load = |usage: &Usage| if claim { usage.used - usage.warned } else { usage.used };
            let allowed = self.check_limits(ask, load).is_ok();
            let possible = node.status == NodeStatus::Open && (claim || node.fits_beside_masters(&self.asks[ask].need));
            if !possible || (claim && (!allowed || lapses_at <= self.now)) {
                self.drop_hold(ix);
            } else if !allowed || lapses_at <= self.now {
                // A hold can itself move a user limit. Merely dropped, it would be made anew for ever.
                self.lapse(ix);
            } else if claim {
                // A claim can also wait for a limit, which gains room without its node doing so.
                self.nodes.gained_room(node_ix);
            }
        }
    }

    /// The ask backs off for as long as it held, so that an ask that can never fit keeps room idle only half the time.
    fn lapse(&mut self, hold: HoldIx) {
        let ix = self.holds[hold].ask;
        self.drop_hold(hold);
        let ask = &mut self.asks[ix];
        let partition = &mut self.partitions[ask.partition];
        partition.holds.lapsing = true;
        if ask.backoff_until.is_none() {
            ask.backoff_until = Some(self.now + ask.hold_timeout);
            ask.hold_timeout = doubled(ask.hold_timeout);
            partition.holds.lapsed_asks.push_back(ix);
        }
    }
}
