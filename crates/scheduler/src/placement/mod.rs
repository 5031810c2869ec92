//! Placing containers, one at a time, in rank order.

mod headroom;
mod holds;
mod lending;
mod limits;
mod saving;

pub use holds::{FIRST_PATIENCE, Hold};
pub use limits::{Limit, Refusal};
pub use saving::Saving;

use crate::ask::Found;
use crate::class::Class;
use crate::table::{AskIx, PartitionIx, QueueIx};
use crate::{Scheduler, Usage};

impl Scheduler {
    /// Grants what can be granted, in at most `budget` tries. Returns whether the budget ran out first.
    pub fn place(&mut self, mut budget: usize) -> bool {
        if self.paused_until().is_some() {
            return false;
        }
        self.start_waiting_applications();
        self.end_locality_delays();
        if !self.apps.is_empty() {
            self.refresh();
        }
        let partitions: smallvec::SmallVec<[PartitionIx; 4]> = self.partitions.iter().map(|(ix, _)| ix).collect();
        for &partition in &partitions {
            self.wake(partition);
            while let Some(ask) = self.best_ask_if_any(partition) {
                if budget == 0 {
                    return true;
                }
                budget -= 1;
                self.try_ask(ask);
            }
            self.partitions[partition].lapsing = false;
        }
        let unfinished = partitions.iter().any(|&partition| self.lend(partition, &mut budget));
        if !unfinished && !self.apps.is_empty() {
            self.plan_preemption();
        }
        // A grant or a claim can free room, or lift a limit, for an ask that this pass had left behind.
        let woken = self.partitions.iter().any(|(_, partition)| !partition.freed.is_empty());
        unfinished || woken
    }

    fn best_ask_if_any(&mut self, partition: PartitionIx) -> Option<AskIx> {
        if self.apps.is_empty() {
            self.partitions[partition].unranked.clear();
            return None;
        }
        self.best_ask(partition)
    }

    /// Opens whatever the room freed since the last pass could serve, and serves holds first.
    fn wake(&mut self, ix: PartitionIx) {
        let partition = &mut self.partitions[ix];
        let any_freed = !partition.freed.is_empty();
        if std::mem::take(&mut partition.stirred) || any_freed {
            for ask in std::mem::take(&mut partition.parked) {
                self.work += 1;
                self.unpark(ask);
            }
        }
        if !any_freed {
            return;
        }
        let mut freed = std::mem::take(&mut self.partitions[ix].freed);
        for &node in &freed {
            self.nodes[node].freed = false;
            self.reindex_node(node);
            self.serve_holds_on(node);
        }
        for &node in &freed {
            self.work += 1;
            self.wake_asks_naming(node);
            let (node, partition) = (&self.nodes[node], &mut self.partitions[ix]);
            let may_hold = partition.closed != 0 && partition.may_hold() && node.holds.is_empty();
            for class in Class::all_in(if node.offering { partition.closed } else { 0 }) {
                let need = partition.classes.need(class);
                if node.fits(need) || (may_hold && node.fits_beside_masters(need)) {
                    partition.closed &= !class.mask();
                }
            }
        }
        std::mem::swap(&mut self.partitions[ix].recently_freed, &mut freed);
        self.serve_holds_elsewhere(ix);
        self.hold_for_seniors(ix);
    }

    /// Grants the ask a container or a hold, or else hides it, with as many like it as the refusal covers.
    fn try_ask(&mut self, ask: AskIx) {
        self.work += 1;
        if let Err(refusal) = self.check_limits(ask, Usage::load) {
            return self.close_gate(ask, &refusal);
        }
        let found = self.find_node(ask);
        if let Found::Node(node) = found {
            return self.grant_in_turn(ask, node);
        }
        // An ask that is only waiting out a delay has room elsewhere, and needs no hold.
        if !matches!(found, Found::NotLocal(Some(_))) && self.try_hold(ask) {
            return;
        }
        let (partition, class) = (self.asks[ask].partition, self.asks[ask].class);
        match found {
            Found::NoRoom if !class.is_shared() && !self.others_might_hold(ask) => {
                self.partitions[partition].closed |= class.mask()
            }
            Found::NotLocal(time) => self.park_until_local(ask, time),
            _ => self.park_until_stirred(ask),
        }
    }

    fn grant_in_turn(&mut self, ask: AskIx, node: crate::NodeIx) {
        self.end_savings_for(ask);
        self.grant(ask, node);
    }

    fn close_gate(&mut self, ix: AskIx, refusal: &Refusal) {
        let ask = &self.asks[ix];
        let (partition, class, user) = (ask.partition, ask.class, self.apps[ask.app].user);
        let close_in = |scheduler: &mut Self, queue: QueueIx| {
            scheduler.queues[queue].lanes[partition].closed |= class.mask();
            scheduler.relist_queue_and_above(queue, partition);
        };
        match refusal.limit {
            Limit::User => {
                self.cap_user(user, partition);
                self.relist_user_and_above(user, partition);
            }
            _ if class.is_shared() => self.park_until_stirred(ix),
            Limit::UserMasters => {
                self.users[user].lanes[partition].closed |= class.mask();
                self.relist_user_and_above(user, partition);
            }
            Limit::Masters(leaf) | Limit::Label(leaf) => close_in(self, leaf),
            Limit::Queue(queue) => {
                self.save_room_for(ix, queue, refusal.shortfall.resource);
                close_in(self, queue);
            }
        }
    }
}
