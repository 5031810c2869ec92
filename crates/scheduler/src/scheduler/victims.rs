//! Warning containers of preemption, and withdrawing or acting on the warnings.

use std::collections::BTreeSet;

use heddle_model::{Resources, Timestamp};

use super::{Decision, Scheduler};
use crate::container::Container;
use crate::table::{AskIx, ContainerIx, HoldIx, NodeIx};
use crate::usage::Closed;

impl Scheduler {
    pub(super) fn kill_time(&self) -> Timestamp {
        self.policy().preemption.as_ref().map_or(self.now, |preemption| self.now + preemption.grace)
    }

    pub(super) fn warn_until(&mut self, ix: ContainerIx, kill_at: Timestamp) {
        let Container { app: Some(app), size, partition, .. } = self.containers[ix] else { return };
        self.containers[ix].kill_at = Some(kill_at);
        self.victims.insert((kill_at, ix));
        self.apps[app].warned.insert(ix);
        self.nodes.count_warned(&self.containers[ix], 1);
        self.book(app, partition, Closed::Keep, |usage| usage.warned += size);
    }

    /// Withdraws a container's warning, if it has one.
    pub(super) fn withdraw_warning(&mut self, ix: ContainerIx) {
        let Some(kill_at) = self.containers[ix].kill_at.take() else { return };
        let Container { app: Some(app), size, partition, .. } = self.containers[ix] else { return };
        self.victims.remove(&(kill_at, ix));
        self.apps[app].warned.remove(&ix);
        self.nodes.count_warned(&self.containers[ix], -1);
        self.book(app, partition, Closed::Keep, |usage| usage.warned -= size);
    }

    /// Withdraws the warnings on a node that its claims can do without, masters and the most recently warned first.
    pub(super) fn withdraw_needless_warnings(&mut self, node: NodeIx) {
        if self.nodes[node].leaving.is_zero() {
            return;
        }
        let victim = |ix: ContainerIx| Some((self.containers[ix].master, self.containers[ix].kill_at?, ix));
        let mut victims: Vec<_> = self.containers_on(node).filter_map(victim).collect();
        self.work += self.nodes[node].containers.len() as u64;
        victims.sort_unstable_by_key(|&(master, kill_at, ix)| std::cmp::Reverse((master, kill_at, ix)));
        for (_, kill_at, container) in victims {
            self.withdraw_warning(container);
            if !self.claims_are_covered(node) {
                self.warn_until(container, kill_at);
            }
        }
    }

    /// Whether the node and the limits would admit its claims after the planned preemptions.
    fn claims_are_covered(&self, node: NodeIx) -> bool {
        let node = &self.nodes[node];
        let claims = || node.holds.iter().map(|&hold| &self.holds[hold]).filter(|hold| hold.claim);
        let claimed: Resources = claims().map(|claim| self.asks[claim.ask].need).sum();
        let admitted = |ask: AskIx| self.check_limits(ask, |usage| usage.planned() - self.asks[ask].size).is_ok();
        claimed.fits_in(&node.capacity.remaining_after(&(node.occupied - node.leaving)))
            && claims().all(|claim| admitted(claim.ask))
    }

    pub(super) fn expire_warnings(&mut self) {
        let due = |scheduler: &Self| -> Vec<ContainerIx> {
            scheduler.victims.iter().take_while(|(kill_at, _)| *kill_at <= scheduler.now).map(|&(_, ix)| ix).collect()
        };
        let nodes: BTreeSet<NodeIx> = due(self).into_iter().map(|ix| self.containers[ix].node).collect();
        for container in due(self) {
            if self.containers[container].kill_at.is_some() && self.is_back_within_share(container) {
                self.drop_holds_on(self.containers[container].node);
            }
        }
        nodes.into_iter().for_each(|node| self.withdraw_needless_warnings(node));
        self.decisions.extend(due(self).into_iter().map(Decision::Preempt));
    }

    /// Whether a victim that only other queues claim is in a queue that no longer has more than its due.
    fn is_back_within_share(&self, victim: ContainerIx) -> bool {
        let Container { app: Some(app), node, partition, .. } = self.containers[victim] else { return false };
        let leaf = self.apps[app].queue;
        let is_own = |&hold: &HoldIx| self.apps[self.asks[self.holds[hold].ask].app].queue == leaf;
        self.queues.is_within_share(leaf, &self.partitions[partition]) && !self.nodes[node].holds.iter().any(is_own)
    }

    /// Drops the claims on nodes where a reload or a move has put a victim out of reach.
    pub(super) fn drop_claims_on_protected(&mut self) {
        let protected = |container: &&Container| {
            container.app.is_some_and(|app| {
                let rules = &self.queues[self.apps[app].queue].policy.preemption;
                !rules.by_others && !rules.by_own
            })
        };
        let victims = self.victims.iter().map(|&(_, ix)| &self.containers[ix]);
        for node in victims.filter(protected).map(|container| container.node).collect::<Vec<_>>() {
            self.drop_holds_on(node);
        }
    }
}
