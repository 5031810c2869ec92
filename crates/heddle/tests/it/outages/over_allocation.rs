//! YARN-11702: Spark asked for 20 executors and was given 32.

use heddle_wire::proto::Resource;

use super::{ONE_QUEUE, start_either_kind};
use crate::scripted::{Files, ScriptedCluster, size};

const WANTED: usize = 20;
const SLOTS_PER_NODE: usize = 4;

#[tokio::test]
async fn a_master_that_counts_what_it_has_received_gets_exactly_what_it_wants() {
    let (_turn, mut cluster) = start_either_kind(&Files::capacity(ONE_QUEUE));
    cluster.add_nodes(8, size(8, 4)).await;
    cluster.add_master("default", "spark").await;
    let executor = Resource { memory: Some(1408), ..size(0, 1) };

    let (mut sent, mut received) = (Vec::new(), Vec::new());
    // Room comes free between the calls, so each count is sent in ignorance of some grants.
    for open_nodes in [0, 2, 4, 7, 8] {
        fill(&mut cluster, open_nodes).await;
        let master = &mut cluster.masters[0];
        let missing = WANTED.saturating_sub(master.granted);
        if sent.last() != Some(&missing) {
            master.next.ask.push(heddle_client::Master::ask(missing as u32, executor.clone(), 0));
            sent.push(missing);
        }
        received.push(master.allocate().await.allocated_containers.len());
    }
    assert_eq!(cluster.masters[0].granted, WANTED, "it sent the counts {sent:?} and received {received:?}");
    assert_eq!((sent, received), (vec![20, 12, 4, 0], vec![0, 8, 8, 4, 0]));
    let totals = cluster.totals().await;
    assert_eq!((totals.allocated_containers(), totals.pending_containers()), (20, 0));
}

/// Sends heartbeats from the first `open_nodes`, until they are full or nothing more is wanted.
async fn fill(cluster: &mut ScriptedCluster, open_nodes: usize) {
    for _ in 0..10_000 {
        for node in &mut cluster.nodes[..open_nodes] {
            node.heartbeat(&mut cluster.tracker).await;
        }
        let totals = cluster.totals().await;
        if totals.pending_containers() == 0 || totals.allocated_containers() as usize == open_nodes * SLOTS_PER_NODE {
            return;
        }
    }
    panic!("room stays idle on {open_nodes} nodes: {:#?}", cluster.totals().await);
}
