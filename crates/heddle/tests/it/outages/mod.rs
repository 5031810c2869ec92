//! Five public YARN outages, replayed over the wire at their reported sizes.
//!
//! With `HEDDLE_TEST_AGAINST=stock`, those that measure no memory run against stock 3.5.0 instead. It fails the
//! over-allocation and the reservation deadlock.

mod empty_priorities;
mod endless_shares;
mod heartbeat_backlog;
mod over_allocation;
mod reservation_deadlock;

use heddle_testkit::{JvmTurn, jvm_turn};

use crate::scripted::{Files, Kind, ScriptedCluster};

const ONE_QUEUE: &str = "
    root.queues = default
    root.default.capacity = 100
    maximum-am-resource-percent = 1";

fn start_either_kind(files: &Files) -> (Option<JvmTurn>, ScriptedCluster) {
    let kind = Kind::under_test();
    ((kind == Kind::Stock).then(jvm_turn), ScriptedCluster::start(kind, files))
}
