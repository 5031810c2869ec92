//! YARN-5540: Tez applications left hundreds of spent priorities behind, and every heartbeat walked them all.
//!
//! The wire shows that they leave nothing behind to walk. The simulator counts the work.

use heddle_wire::proto::ResourceRequest;

use super::ONE_QUEUE;
use crate::scripted::{Files, Kind, Master, ScriptedCluster, size};

const NODES: usize = 4000;
const APPLICATIONS: usize = 500;
const WAVES: i32 = 10;
const WARM_UP_WAVES: i32 = 3;
const PRIORITIES_PER_WAVE: i32 = 20;
/// The others are cancelled, which is cheaper to script than a container's life.
const SERVED_PER_WAVE: i32 = 2;
/// Less than the key of each priority that is spent after the warm-up.
const GROWTH_ALLOWED_KB: i64 = APPLICATIONS as i64 * ((WAVES - WARM_UP_WAVES) * PRIORITIES_PER_WAVE) as i64 * 32 / 1024;

#[tokio::test]
async fn spent_priorities_cost_no_memory_and_delay_no_grant() {
    let mut cluster = ScriptedCluster::start(Kind::Heddle, &Files::capacity(ONE_QUEUE));
    cluster.add_nodes(NODES, size(8, 8)).await;
    cluster.round().await;
    for _ in 0..APPLICATIONS {
        cluster.add_master("default", "tez").await;
    }

    let mut memory = Vec::new();
    for wave in 0..WAVES {
        for master in &mut cluster.masters {
            spend_priorities(master, wave * PRIORITIES_PER_WAVE).await;
        }
        memory.push(cluster.server.memory_kb());
    }

    let growth = memory[WAVES as usize - 1] - memory[WARM_UP_WAVES as usize - 1];
    assert!(growth < GROWTH_ALLOWED_KB, "memory after each wave, in kB: {memory:?}");
    let totals = cluster.totals().await;
    assert_eq!((totals.allocated_containers(), totals.pending_containers()), (0, 0));
}

/// Asks for one container at each priority from `first` on. It gives back those that come, and cancels the rest.
async fn spend_priorities(master: &mut Master, first: i32) {
    let served = first..first + SERVED_PER_WAVE;
    for priority in first..first + PRIORITIES_PER_WAVE {
        let row = master.ask(1, size(1, 1));
        row.priority = Some(priority.into());
        // A row that names no place and may not relax is never served.
        row.relax_locality = Some(served.contains(&priority));
    }
    let rows = master.next.ask.clone();
    let grants = master.allocate().await.allocated_containers;
    let priorities: Vec<_> = master.held.values().map(|container| container.priority.unwrap().priority()).collect();
    assert_eq!(priorities, Vec::from_iter(served), "what fits is granted in the call that asks, best priority first");

    master.next.ask = rows.into_iter().map(|row| ResourceRequest { num_containers: Some(0), ..row }).collect();
    master.next.release = grants.iter().filter_map(|container| container.id).collect();
    assert_eq!(master.allocate().await.allocated_containers, []);
    assert!(master.held.is_empty());
}
