//! What an application has consumed over time.

use std::time::Duration;

use heddle_model::{Resources, Timestamp};
use heddle_scheduler::Usage;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsageReport {
    /// Zero once it has finished.
    pub current: Usage,
    /// Each amount times the seconds for which it was held.
    pub resource_seconds: Resources,
    pub preempted: Resources,
    /// The part of `resource_seconds` that preempted containers had.
    pub preempted_seconds: Resources,
    pub preempted_tasks: u32,
    pub preempted_masters: u32,
    /// Its memory as a fraction of its queue's guarantee or share, and of its partition.
    pub of_queue: f64,
    pub of_cluster: f64,
}

/// The integral of use is `use × now − Σ change × time`, so no container is visited to read it. The terms may wrap;
/// their difference is still exact.
#[derive(Default)]
pub struct Meter {
    pub in_use: Resources,
    timed_changes: [i64; Resources::MAX_TYPES],
    preempted: Resources,
    preempted_seconds: Resources,
    preempted_tasks: u32,
    preempted_masters: u32,
}

impl Meter {
    /// With nothing in use.
    pub fn resuming(usage: &UsageReport) -> Self {
        Self {
            in_use: Resources::ZERO,
            timed_changes: std::array::from_fn(|i| usage.resource_seconds[i].saturating_mul(-1000)),
            preempted: usage.preempted,
            preempted_seconds: usage.preempted_seconds,
            preempted_tasks: usage.preempted_tasks,
            preempted_masters: usage.preempted_masters,
        }
    }

    pub fn change(&mut self, change: &Resources, now: Timestamp) {
        self.in_use += *change;
        for (sum, amount) in self.timed_changes.iter_mut().zip(change.amounts()) {
            *sum = sum.wrapping_add(amount.wrapping_mul(now.0));
        }
    }

    pub fn count_preempted(&mut self, size: &Resources, master: bool, age: Duration) {
        let seconds = size.times(age.as_secs().cast_signed());
        self.preempted_seconds = (self.preempted_seconds + seconds).each_min(&Resources::UNLIMITED);
        self.preempted = (self.preempted + *size).each_min(&Resources::UNLIMITED);
        *(if master { &mut self.preempted_masters } else { &mut self.preempted_tasks }) += 1;
    }

    pub fn report(&self, now: Timestamp) -> UsageReport {
        let seconds = |i: usize| self.in_use[i].wrapping_mul(now.0).wrapping_sub(self.timed_changes[i]).max(0) / 1000;
        UsageReport {
            resource_seconds: Resources::from_fn(seconds),
            preempted: self.preempted,
            preempted_seconds: self.preempted_seconds,
            preempted_tasks: self.preempted_tasks,
            preempted_masters: self.preempted_masters,
            ..UsageReport::default()
        }
    }
}
