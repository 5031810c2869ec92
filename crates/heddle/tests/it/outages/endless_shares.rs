//! YARN-1458: with size-based weights, applications that asked for nothing made the search for fair shares endless.

use super::start_either_kind;
use crate::scripted::{Files, size};

#[tokio::test]
async fn work_is_placed_with_size_based_weights_when_every_weight_is_zero() {
    let files = Files::fair(
        "<queue name='a'><weight>0</weight></queue>
         <queue name='b'><weight>0</weight><minResources>2048 mb, 2 vcores</minResources></queue>
         <queue name='c'><weight>0</weight><queue name='d'><weight>0</weight></queue></queue>",
    );
    let (_turn, mut cluster) = start_either_kind(&files.set("yarn.scheduler.fair.sizebasedweight", true));
    cluster.add_nodes(3, size(8, 8)).await;
    for queue in ["a", "a", "b", "b", "c.d", "c.d"] {
        cluster.add_master(queue, "alice").await;
    }

    // Before each wave, every application's demand is zero, and so is its weight. Each wave is twice the cluster.
    for wave in 1..=3 {
        cluster.round().await;
        let totals = cluster.totals().await;
        assert_eq!((totals.allocated_containers(), totals.pending_containers()), (0, 0));
        for master in cluster.masters.iter_mut().step_by(2) {
            master.ask(16, size(1, 1));
        }
        cluster
            .run_until("the wave to be served", async |cluster| {
                cluster.nodes.iter_mut().for_each(|node| drop(node.finish(|_| true)));
                cluster.masters.iter().step_by(2).all(|master| master.succeeded == 16 * wave)
            })
            .await;
    }
    assert!(cluster.masters.iter().map(|master| master.granted).eq([48, 0, 48, 0, 48, 0]));
}
