//! YARN-7474: large asks reserved the nodes, while the jobs that could have freed them waited for small containers.

use std::time::Duration;

use heddle_wire::proto::Container;

use super::start_either_kind;
use crate::scripted::{Files, Master, ScriptedCluster, size};

const NODES: usize = 15;
const TASKS_PER_JOB: usize = 4;
/// Each running job has one container of this size until its tasks are done. Together they have 600 GB and 120 vcores.
const DRIVER_GB: i64 = 40;
/// It does not fit beside a driver.
const LARGE_GB: i64 = 48;

fn reported_files() -> Files {
    let queues = [
        ("queue1", "100000 mb, 30 vcores", "422280 mb, 132 vcores", "0.5f"),
        ("queue2", "25000 mb, 20 vcores", "600280 mb, 150 vcores", "0.6f"),
        ("queue3", "100000 mb, 30 vcores", "647280 mb, 132 vcores", "0.8f"),
        ("queue4", "80000 mb, 20 vcores", "120000 mb, 30 vcores", "0.5f"),
    ];
    let element = |(name, minimum, maximum, master_share)| {
        format!(
            "<queue name='{name}'>
               <minResources>{minimum}</minResources> <maxResources>{maximum}</maxResources>
               <maxAMShare>{master_share}</maxAMShare> <maxRunningApps>50</maxRunningApps>
               <minSharePreemptionTimeout>9000000000</minSharePreemptionTimeout>
               <fairSharePreemptionTimeout>9000000000</fairSharePreemptionTimeout>
             </queue>"
        )
    };
    Files::fair(&queues.map(element).concat())
        .set("yarn.scheduler.maximum-allocation-mb", 65_536)
        .set("yarn.scheduler.maximum-allocation-vcores", 24)
}

/// 1,095 GB and 368 vcores.
async fn add_reported_nodes(cluster: &mut ScriptedCluster) {
    cluster.add_nodes(8, size(73, 25)).await;
    cluster.add_nodes(7, size(73, 24)).await;
}

/// Asks for one large container for each node, naming its host as a job that reads local data does.
async fn add_large_job(cluster: &mut ScriptedCluster) -> usize {
    let hosts = cluster.hosts();
    cluster.add_master("queue3", "large").await.ask_on(&hosts, 1, NODES, size(LARGE_GB, 8), true);
    cluster.masters.len() - 1
}

fn gigabytes(container: &Container) -> i64 {
    container.resource.as_ref().unwrap().memory() / 1024
}

#[tokio::test]
async fn the_cluster_drains_though_large_asks_name_every_host() {
    let (_turn, mut cluster) = start_either_kind(&reported_files());
    add_reported_nodes(&mut cluster).await;
    for queue in [&["queue1"; 6][..], &["queue2"; 7], &["queue4"; 2]].concat() {
        cluster.add_master(queue, "running").await.ask(1, size(DRIVER_GB, 8));
    }
    cluster
        .run_until("a driver on each node", async |cluster| cluster.nodes.iter().all(|node| node.running.len() == 1))
        .await;

    let large = add_large_job(&mut cluster).await;
    cluster
        .run_until("room to be set aside", async |cluster| {
            cluster.quiet.has_lasted(10, Duration::ZERO) && cluster.totals().await.reserved_containers() > 0
        })
        .await;
    let set_aside = cluster.totals().await.reserved_containers();
    let reason = cluster.client().application(cluster.masters[large].id).await.unwrap().diagnostics().to_owned();

    for queue in ["queue1", "queue2", "queue3", "queue4"] {
        cluster.add_master(queue, "new").await;
    }
    for master in cluster.masters.iter_mut().filter(|master| master.user != "large") {
        master.ask(TASKS_PER_JOB, size(4, 1));
    }
    cluster
        .run_until("every job to finish", async |cluster| {
            for node in &mut cluster.nodes {
                node.finish(|container| gigabytes(container) != DRIVER_GB);
            }
            let is_done =
                |master: &mut Master| master.succeeded == if master.user == "large" { NODES } else { TASKS_PER_JOB };
            for master in cluster.masters.extract_if(.., is_done) {
                master.finish().await;
            }
            cluster.masters.is_empty() && cluster.totals().await.num_apps_completed() == 20
        })
        .await;

    let totals = cluster.totals().await;
    assert_eq!((totals.allocated_containers(), totals.pending_containers(), totals.reserved_containers()), (0, 0, 0));
    assert_eq!(set_aside, 1, "holds cover a tenth of the nodes");
    assert!(reason.contains("49152 MB") && reason.contains("node"), "the large job was told: {reason}");
}

#[tokio::test]
async fn large_asks_get_their_turn_under_a_stream_of_small_ones() {
    let (_turn, mut cluster) = start_either_kind(&reported_files());
    add_reported_nodes(&mut cluster).await;
    // Between them, these queues may fill the cluster so that no node has room for a large container.
    for queue in ["queue1", "queue2"] {
        cluster.add_master(queue, "small").await.ask(1_000_000, size(8, 1));
    }
    cluster
        .run_until("the small jobs to fill their queues", async |cluster| {
            cluster.masters.iter().map(|master| master.held.len()).eq([422_280 / 8192, 600_280 / 8192])
        })
        .await;

    let large = add_large_job(&mut cluster).await;
    let mut rounds = 0;
    cluster
        .run_until("the large job to finish", async |cluster| {
            rounds += 1;
            assert!(rounds < 1000, "the large job has had {} containers", cluster.masters[large].granted);
            for node in &mut cluster.nodes {
                let oldest = node.running.first().and_then(|container| container.id);
                node.finish(|container| container.id == oldest);
            }
            cluster.masters[large].succeeded == NODES
        })
        .await;
    assert_eq!(cluster.masters[large].granted, NODES);
}
