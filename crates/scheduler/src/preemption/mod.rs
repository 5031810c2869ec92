//! Taking containers back. A planner says who is owed and who has too much; one executor does the rest.
//!
//! Nothing is warned except for a claim: a hold, for a particular ask, on a node where the victims make room for it.
//! So every kill leads to a grant, and a victim is reprieved once the claim is met some other way.

mod executor;
mod ideal_share;
mod starvation;
mod victims;
mod within_queue;

use heddle_model::Resources;
use heddle_model::policy::Planner;

use crate::table::{AppIx, PartitionIx, QueueIx};
use crate::{Container, Scheduler};

/// A planner's view of one round. It reads the ledger, so it sees the claims and warnings made so far.
trait Plan {
    /// Whether the application is owed another container of this size.
    fn owes(&self, scheduler: &Scheduler, app: AppIx, size: &Resources) -> bool;
    /// Whether the application may have anything to give. It only narrows the search.
    fn has_surplus(&self, scheduler: &Scheduler, app: AppIx) -> bool;
    fn may_take(
        &self,
        scheduler: &Scheduler,
        claimant: AppIx,
        size: &Resources,
        victim: &Container,
        owner: AppIx,
    ) -> bool;
}

impl Scheduler {
    /// Runs after a pass has ended, so whatever still waits cannot be served from free room.
    pub(crate) fn plan_preemption(&mut self) {
        let is_due = |_: &_| self.next_preemption <= self.now && !self.expects_nodes_soon();
        let Some(preemption) = self.policy.preemption.as_ref().filter(is_due) else {
            return;
        };
        self.next_preemption = self.now + preemption.interval;
        let planner = preemption.planner.clone();
        for partition in self.partitions.indexes() {
            self.rerank(partition);
            match &planner {
                Planner::Starvation { utilization_threshold } => {
                    if let Some(plan) = self.find_starved(partition, *utilization_threshold) {
                        self.execute(&plan, partition);
                    }
                }
                Planner::IdealShare(_) if !self.has_unmet_demand(QueueIx::ROOT, partition) => {}
                Planner::IdealShare(settings) => {
                    self.execute(&ideal_share::IdealShares::new(self, partition, settings), partition);
                    if let Some(settings) = &settings.within_queue {
                        self.execute(&within_queue::WithinQueues::new(self, partition, settings), partition);
                    }
                }
            }
        }
    }

    fn has_unmet_demand(&self, queue: QueueIx, partition: PartitionIx) -> bool {
        let usage = &self.queues[queue].lanes[partition].usage;
        usage.pending_containers > usage.held_containers
    }
}
