//! YARN-4852: busy masters kept the scheduler from node heartbeats, which were acknowledged and piled up in memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use heddle_client::Failover;
use heddle_model::{ApplicationId, ContainerId};
use tokio::task::JoinSet;

use super::ONE_QUEUE;
use crate::scripted::{Files, Kind, Master, Node, ScriptedCluster, size};

const NODES: usize = 1200;
const MASTERS: usize = 93;
/// How many containers each master keeps asked for or running.
const WINDOW: usize = 48;
const WAVES: usize = 6;
/// For each master.
const CONTAINERS_PER_WAVE: usize = 2 * WINDOW;
/// The size of an id for each container of a wave.
const GROWTH_ALLOWED_KB: i64 = (MASTERS * CONTAINERS_PER_WAVE * 32 / 1024) as i64;
const HEARTBEAT: Duration = Duration::from_millis(250);
const WAVE_TIME_LIMIT: Duration = Duration::from_secs(300);

/// For each application, the finished containers whose heartbeats have been answered.
type Acknowledged = Arc<HashMap<ApplicationId, AtomicUsize>>;

#[tokio::test]
async fn nodes_and_memory_are_unharmed_by_masters_that_call_back_to_back() {
    let mut cluster = ScriptedCluster::start(Kind::Heddle, &Files::capacity(ONE_QUEUE));
    cluster.add_nodes(NODES, size(4, 4)).await;
    for _ in 0..MASTERS {
        cluster.add_master("default", "alice").await;
    }
    let acknowledged: Acknowledged = Arc::new(cluster.masters.iter().map(|master| (master.id, 0.into())).collect());
    // A record is rightly kept of each node that an application has used. With its own hosts, each soon has them all.
    let hosts = cluster.hosts();
    let own_hosts = |index| hosts.iter().skip(index).step_by(MASTERS).cloned().collect();
    let mut connected = Vec::new();
    for mut node in std::mem::take(&mut cluster.nodes) {
        let mut tracker = cluster.new_tracker();
        node.heartbeat(&mut tracker).await;
        connected.push(run_node(node, tracker, acknowledged.clone()));
    }
    let mut nodes = JoinSet::from_iter(connected);

    let mut memory = Vec::new();
    for total in (1..=WAVES).map(|wave| wave * CONTAINERS_PER_WAVE) {
        let masters = cluster.masters.drain(..).enumerate();
        let masters = masters.map(|(index, master)| run_master(master, own_hosts(index), total, acknowledged.clone()));
        tokio::select! {
            masters = masters.collect::<JoinSet<_>>().join_all() => cluster.masters = masters,
            failed = nodes.join_next() => panic!("a node failed: {failed:?}"),
            () = tokio::time::sleep(WAVE_TIME_LIMIT) => panic!("containers were lost: {:?}", cluster.totals().await),
        }
        cluster.masters.sort_by_key(|master| master.id);
        assert!(cluster.masters.iter().all(|master| (master.granted, master.succeeded) == (total, total)));
        memory.push(cluster.server.memory_kb());
    }

    // A backlog grows in every wave. Buffers that find their size grow only in some.
    let is_flat = memory.windows(2).any(|pair| pair[1] - pair[0] < GROWTH_ALLOWED_KB);
    assert!(is_flat, "memory after each wave, in kB: {memory:?}");
    let metrics = cluster.client().metrics().await.unwrap();
    assert_eq!((metrics.num_active_nms(), metrics.num_lost_nms()), (NODES as i32, 0));
    assert_eq!(cluster.totals().await.allocated_containers(), 0);
}

/// A container runs for one heartbeat.
async fn run_node(mut node: Node, mut tracker: Failover, acknowledged: Acknowledged) {
    loop {
        let finished = node.finish(|_| true);
        node.heartbeat(&mut tracker).await;
        for container in finished {
            let id = ContainerId::try_from(container.id.unwrap()).unwrap();
            acknowledged[&id.application()].fetch_add(1, Ordering::SeqCst);
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}

/// Calls with no pause until `total` containers have succeeded.
async fn run_master(mut master: Master, hosts: Vec<String>, total: usize, acknowledged: Acknowledged) -> Master {
    let mut asked = master.granted;
    while master.succeeded < total {
        let due = total.min(master.succeeded + WINDOW);
        if asked < due {
            master.ask_on(&hosts, due - asked, due - asked, size(1, 1), false);
            asked = due;
        }
        let known = acknowledged[&master.id].load(Ordering::SeqCst);
        master.allocate().await;
        assert!(master.succeeded >= known, "a heartbeat was answered before it was applied");
    }
    master
}
