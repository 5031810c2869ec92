//! Warnings, reprieves and kills.

use heddle_model::policy::Guarantees;
use heddle_model::{Resources, Timestamp};

use crate::ledger::Gates;
use crate::table::{ContainerIx, HoldIx, NodeIx, PartitionIx, QueueIx};
use crate::{Container, Decision, Scheduler, Usage};

impl Scheduler {
    pub(super) fn kill_time(&self) -> Timestamp {
        self.policy.preemption.as_ref().map_or(self.now, |preemption| self.now + preemption.grace)
    }

    pub(super) fn warn(&mut self, container: ContainerIx) {
        self.warn_until(container, self.kill_time());
    }

    pub(crate) fn warn_until(&mut self, ix: ContainerIx, kill_at: Timestamp) {
        let Container { app: Some(app), size, node, partition, .. } = self.containers[ix] else { return };
        self.containers[ix].kill_at = Some(kill_at);
        self.victims.insert((kill_at, ix));
        self.apps[app].warned.insert(ix);
        self.nodes[node].leaving += size;
        self.book(app, partition, Gates::Keep, |usage| usage.warned += size);
    }

    /// Withdraws a container's warning, if it has one.
    pub(crate) fn reprieve(&mut self, ix: ContainerIx) {
        let Some(kill_at) = self.containers[ix].kill_at.take() else { return };
        let Container { app: Some(app), size, node, partition, .. } = self.containers[ix] else { return };
        self.victims.remove(&(kill_at, ix));
        self.apps[app].warned.remove(&ix);
        self.nodes[node].leaving -= size;
        self.book(app, partition, Gates::Keep, |usage| usage.warned -= size);
    }

    /// Reprieves the victims on a node that its claims can do without, masters and the most recently warned first.
    pub(crate) fn reprieve_needless(&mut self, node: NodeIx) {
        if self.nodes[node].leaving.is_zero() {
            return;
        }
        let victim = |ix: ContainerIx| Some((self.containers[ix].master, self.containers[ix].kill_at?, ix));
        let mut victims: Vec<_> = self.containers_on(node).filter_map(victim).collect();
        self.work += self.nodes[node].containers.len() as u64;
        victims.sort_unstable_by_key(|&(master, kill_at, ix)| std::cmp::Reverse((master, kill_at, ix)));
        for (_, kill_at, container) in victims {
            self.reprieve(container);
            if !self.claims_are_covered(node) {
                self.warn_until(container, kill_at);
            }
        }
    }

    fn claims_are_covered(&self, node: NodeIx) -> bool {
        let node = &self.nodes[node];
        let claims = || node.holds.iter().copied().filter(|&hold| self.holds[hold].claim);
        let claimed: Resources = claims().map(|hold| self.asks[self.holds[hold].ask].need).sum();
        claimed.fits_in(&node.capacity.remaining_after(&(node.occupied - node.leaving)))
            && claims().all(|claim| self.is_within_planned_limits(claim))
    }

    /// Whether the limits would admit a claim after the planned preemptions.
    fn is_within_planned_limits(&self, claim: HoldIx) -> bool {
        let ask = self.holds[claim].ask;
        let size = self.asks[ask].size;
        self.check_limits(ask, |usage: &Usage| usage.planned() - size).is_ok()
    }

    pub(crate) fn is_claim_lawful(&self, claim: HoldIx) -> bool {
        let ask = self.holds[claim].ask;
        self.check_limits(ask, |usage: &Usage| usage.used - usage.warned).is_ok()
    }

    pub(crate) fn expire_warnings(&mut self) {
        let due = |scheduler: &Self| -> Vec<ContainerIx> {
            scheduler.victims.iter().take_while(|(kill_at, _)| *kill_at <= scheduler.now).map(|&(_, ix)| ix).collect()
        };
        let nodes: std::collections::BTreeSet<NodeIx> =
            due(self).into_iter().map(|ix| self.containers[ix].node).collect();
        for container in due(self) {
            if self.containers[container].kill_at.is_some() && self.is_back_within_share(container) {
                self.drop_holds_on(self.containers[container].node);
            }
        }
        nodes.into_iter().for_each(|node| self.reprieve_needless(node));
        self.decisions.extend(due(self).into_iter().map(Decision::Preempt));
    }

    /// Whether a victim that only other queues claim is in a queue that no longer has more than its due.
    fn is_back_within_share(&self, victim: ContainerIx) -> bool {
        let Container { app: Some(app), node, partition, .. } = self.containers[victim] else { return false };
        let leaf = self.apps[app].queue;
        let is_own = |&hold: &HoldIx| self.apps[self.asks[self.holds[hold].ask].app].queue == leaf;
        self.is_within_share(leaf, partition) && !self.nodes[node].holds.iter().any(is_own)
    }

    /// Holds do not count: a claim displaces them, so the answer would change between the warning and the kill.
    pub(super) fn is_within_share(&self, leaf: QueueIx, partition: PartitionIx) -> bool {
        let lane = &self.queues[leaf].lanes[partition];
        let (scale, due) = match self.policy.guarantees {
            Guarantees::DivideParent => (self.partitions[partition].scale, &lane.limits.guarantee),
            Guarantees::Minimums => (self.scale_in(leaf, partition), &lane.limits.fair_share),
        };
        scale.weigh(&lane.usage.used) <= scale.weigh(due)
    }

    pub(crate) fn drop_claims(&mut self) {
        for hold in self.holds.indexes() {
            if self.holds[hold].claim {
                self.drop_hold(hold);
            }
        }
    }

    /// Drops the claims on nodes where a reload or a move has put a victim out of reach.
    pub(crate) fn reprieve_protected(&mut self) {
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
