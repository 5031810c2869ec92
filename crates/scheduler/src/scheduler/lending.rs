//! Lending a non-exclusive partition's idle room to asks of the default partition.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Scheduler;
use crate::ask::Purpose;
use crate::class::MASTERS;
use crate::table::{AppIx, AskIx, NodeIx, PartitionIx};

impl Scheduler {
    /// Runs once a tick, after every partition has served its own asks. Returns whether the budget ran out.
    ///
    /// As in YARN, no queue or user limit applies, and no master borrows. Whoever has borrowed least goes first.
    pub(super) fn lend(&mut self, lender: PartitionIx, budget: &mut usize) -> bool {
        if !self.partitions[lender].may_lend || self.nodes.partition(lender).room.is_zero() {
            return false;
        }
        let entry = |scheduler: &Self, ix: AppIx| {
            let app = &scheduler.apps[ix];
            Reverse((app.partitions.get(lender).map_or(0, |state| state.usage.used.memory_mb()), app.seq, ix))
        };
        let waiting = self
            .apps
            .iter()
            .filter(|(_, app)| app.partitions.get(PartitionIx::DEFAULT).is_some_and(|state| state.listing.is_some()));
        let mut borrowers: BinaryHeap<_> = waiting.map(|(app, _)| entry(self, app)).collect();
        while let Some(Reverse((.., app))) = borrowers.pop() {
            self.work += 1;
            let Some((ask, node)) = self.find_loan(app, lender) else { continue };
            if *budget == 0 {
                return true;
            }
            *budget -= 1;
            self.grant(ask, node);
            borrowers.push(entry(self, app));
        }
        self.partitions[lender].may_lend = false;
        false
    }

    fn find_loan(&self, app: AppIx, lender: PartitionIx) -> Option<(AskIx, NodeIx)> {
        let app = Some(&self.apps[app]).filter(|app| app.takes_grants())?;
        let asks = app.partitions[PartitionIx::DEFAULT].asks.having(!MASTERS).map(|entry| entry.member);
        let mut tasks = asks.filter(|&ask| self.asks[ask].purpose == Purpose::Task);
        tasks.find_map(|ask| Some((ask, self.filter(ask).find_in(lender)?)))
    }
}
