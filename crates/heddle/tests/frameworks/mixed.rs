//! One of heddle's nodes and one of stock's, under either ResourceManager.

use heddle_testkit::{Hadoop, Site};

use crate::cluster::{Cluster, Kind, NODES};
use crate::mapreduce::{MAPS, NODE_MB, Sort, validate, write_input};

/// Each kind of node runs a master and maps. Reducers get map output only from a node's shuffle service, so if no task
/// runs twice, both services have served.
fn sorts_on_both_kinds_of_node(manager: Kind, release: Hadoop) {
    let mut cluster = Cluster::new(NODE_MB);
    cluster.start_all(manager, [Kind::Heddle, Kind::Stock(release)]);
    let master_on = |host| Site::default().set("mapreduce.job.am.strict-locality", host);

    write_input(&cluster);
    let sort = Sort::submit(&cluster, release, 2, &master_on(NODES[0]));
    sort.wait_for_maps_on_both_nodes(&cluster);
    assert_eq!(sort.job.master_host(&cluster), NODES[0]);
    assert_eq!(sort.finish(&cluster), MAPS + 2);

    let mut check = validate(&cluster, release, &master_on(NODES[1]));
    check.succeeds_on_attempt(&cluster, 1);
    assert!(check.report(&cluster).host().starts_with(NODES[1]), "{:?}", check.report(&cluster));
    let report = cluster.hdfs.dfs(&["-cat", "/report/part-*"]);
    assert!(report.starts_with("checksum\t") && report.lines().count() == 1, "{report}");
}

#[test]
fn as_root_heddle_manages_a_node_of_3_3_6() {
    sorts_on_both_kinds_of_node(Kind::Heddle, Hadoop::V3_3_6);
}

#[test]
fn as_root_heddle_manages_a_node_of_3_5_0() {
    sorts_on_both_kinds_of_node(Kind::Heddle, Hadoop::V3_5_0);
}

#[test]
fn as_root_3_3_6_manages_a_node_of_heddle() {
    sorts_on_both_kinds_of_node(Kind::Stock(Hadoop::V3_3_6), Hadoop::V3_3_6);
}

#[test]
fn as_root_3_5_0_manages_a_node_of_heddle() {
    sorts_on_both_kinds_of_node(Kind::Stock(Hadoop::V3_5_0), Hadoop::V3_5_0);
}
