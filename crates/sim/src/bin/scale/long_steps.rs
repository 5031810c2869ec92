//! The events that could make one step long.

use std::time::Duration;

use heddle_model::Resources;

use crate::cases::{Case, Size};
use crate::harness::{Harness, caller};

/// As many calls as the ResourceManager applies between two steps.
const BATCH: usize = 128;

/// Each event's name, and the longest that the core was busy with one call or step after it.
pub fn longest_steps(size: Size) -> Vec<(&'static str, Duration)> {
    let mut harness = Harness::new(Case::Plain, size);
    let mut results = Vec::new();
    let mut measure = |harness: &mut Harness, name, seconds, event: &dyn Fn(&mut Harness)| {
        harness.longest = Duration::ZERO;
        event(harness);
        (0..seconds).for_each(|_| harness.run_second());
        results.push((name, harness.longest));
    };
    (0..3).for_each(|_| harness.run_second());

    measure(&mut harness, "nothing unusual", 2, &|_| {});
    measure(&mut harness, "a reload", 1, &|harness| {
        let policy = Case::Plain.policy(size);
        harness.time(|cluster| cluster.reload(policy));
    });
    measure(&mut harness, "the loss of 1,000 nodes", 5, &|harness| harness.silent_from -= 1000);
    let kill = |harness: &mut Harness| {
        for batch in std::mem::take(&mut harness.masters).chunks(BATCH) {
            harness.time(|cluster| {
                batch.iter().try_for_each(|master| cluster.kill(&caller("operator"), master.attempt.application, ""))
            });
            harness.step();
        }
    };
    measure(&mut harness, "killing every application", 2, &kill);
    measure(&mut harness, "an ask for a million containers", 2, &|harness| {
        let master = harness.add_master(&Case::Plain.queue_of(0, size), "giant", Resources::new(1024, 1));
        (harness.masters[master].window, harness.masters[master].keeps) = (1_000_000, true);
        harness.fill_window(master);
    });
    measure(&mut harness, "killing that application", 2, &kill);
    results
}
