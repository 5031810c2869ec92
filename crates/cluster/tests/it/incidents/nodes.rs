//! Each node counts once, at its present size and in its present partition.

use heddle_cluster::{Decommission, NodeState, exit_status};
use heddle_model::{NodeId, Resources};

use crate::harness::*;

#[test]
fn yarn_4344_a_node_that_returns_resized_counts_once() {
    for rules in either() {
        let mut w = World::of_size(rules, 1, Resources::new(5632, 8));
        w.add_nodes_of(1, size(10, 4));
        for _ in 0..3 {
            w.register("n1", "/r1", size(10, 4)).unwrap();
            w.pass(1);
            assert_eq!((w.cluster.node_counts().running, w.total()), (2, size(20, 8)));
        }
    }
}

#[test]
fn yarn_4939_a_draining_node_may_restart() {
    for mut w in World::each_of(either(), 1, 8) {
        let app = w.run("a", 1);
        w.add_nodes(1, 8);
        w.cluster.refresh_nodes(excluding(&["n1"]), Decommission::Graceful(seconds(600)));
        w.register("n1", "/r1", size(8, 8)).unwrap();
        w.ask(app, 2, 1);
        w.pass(3);
        assert_eq!((w.node_state("n1"), w.hosts(app)), (NodeState::Decommissioning, vec!["n1", "n2", "n2"]));
        w.finish(app);
        w.pass(2);
        assert_eq!((w.node_state("n1"), w.total()), (NodeState::Decommissioned, size(8, 8)));
    }
}

#[test]
fn a_node_that_returns_keeps_the_containers_that_it_reports_and_loses_the_rest() {
    for mut w in World::each_of(either(), 1, 8) {
        let app = w.run("a", 3);
        w.pass(1);
        let gone = w.containers(app)[0];
        w.exit(gone, 0);
        w.node("n1").ended.clear();
        w.register("n1", "/r1", size(2, 2)).unwrap();
        w.ask(app, 1, 1);
        w.pass(2);
        let ends: Vec<_> = w.master(app).completions.iter().map(|end| (end.id, end.exit_status)).collect();
        assert_eq!((ends, w.has(app), w.total()), (vec![(gone, exit_status::ABORTED)], 2, size(2, 2)));
    }
}

#[test]
fn an_unhealthy_node_that_registers_again_or_expires_is_not_subtracted_twice() {
    let mut w = World::of(whole(""), 2, 8);
    for _ in 0..2 {
        w.node("n1").healthy = false;
        w.pass(1);
        assert_eq!(w.total(), size(8, 8));
        w.register("n1", "/r1", size(4, 4)).unwrap();
        assert_eq!(w.total(), size(12, 12));
    }
    w.node("n1").healthy = false;
    w.pass(1);
    w.node("n1").beats = false;
    w.pass(601);
    let counts = w.cluster.node_counts();
    assert_eq!((counts.running, counts.unhealthy, counts.lost, w.total()), (1, 0, 1, size(8, 8)));
}

#[test]
fn a_node_resized_while_it_drains_returns_at_its_new_size() {
    let mut w = World::of(whole(""), 1, 8);
    let app = w.run("a", 2);
    w.cluster.refresh_nodes(excluding(&["n1"]), Decommission::Graceful(seconds(600)));
    w.cluster.resize_nodes(&[(node_id("n1"), size(4, 4))]).unwrap();
    w.ask(app, 9, 1);
    assert_eq!((w.total(), w.has(app)), (size(2, 2), 2));
    w.cluster.refresh_nodes(excluding(&[]), Decommission::Now);
    w.pass(1);
    assert_eq!((w.total(), w.has(app)), (size(4, 4), 4));
}

#[test]
fn yarn_4454_a_node_has_the_label_that_it_was_last_given() {
    let rules = whole("yarn.node-labels.enabled=true");
    let mut w = World::of(rules.clone(), 1, 8);
    w.cluster.add_labels(&[("x".into(), true), ("y".into(), true)]).unwrap();
    for (port, label) in [(45454, "x"), (0, "y"), (45454, "x")] {
        w.cluster.label_nodes(&[(NodeId { port, ..node_id("n1") }, label.into())], false).unwrap();
        assert_eq!(&*w.cluster.node(&node_id("n1")).unwrap().label, label);
    }
    w.cluster.unregister_node(&node_id("n1"));
    w.register("n1", "/r1", size(8, 8)).unwrap();
    for _ in 0..3 {
        w.pass(1);
        let totals: Vec<_> = w.cluster.scheduler().labels().iter().map(|label| label.total.memory_mb()).collect();
        assert_eq!(totals, [0, 8192, 0]);
        w.restart(rules.clone());
    }
}
