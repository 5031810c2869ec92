//! Holds are lawful, and preemption, headroom and placement agree, in each resource.

use heddle_model::Resources;

use crate::harness::*;

#[test]
fn yarn_957_nothing_is_held_on_a_node_that_is_too_small() {
    let mut w = World::of(whole(""), 1, 1);
    w.register("n2", "/r1", size(2, 2)).unwrap();
    w.node("n2").beats = false;
    let app = w.submit(job("a").master(2));
    for _ in 0..5 {
        w.pass(1);
        assert_eq!(w.usage("a").held, Resources::ZERO);
    }
    w.node("n2").beats = true;
    w.heartbeats();
    assert_eq!(w.hosts(app), ["n2"]);
}

#[test]
fn a_hold_goes_as_soon_as_it_could_not_become_a_container() {
    let causes: [fn(&mut World, App); 7] = [
        |w, app| drop(w.ask(app, 0, 6)),
        |w, app| drop(w.call(app, blacklisting(&["n1"], &[]))),
        |w, app| w.kill(app),
        |w, _| w.cluster.resize_nodes(&[(node_id("n1"), size(5, 5))]).unwrap(),
        |w, _| w.cluster.refresh_nodes(excluding(&["n1"]), heddle_cluster::Decommission::Graceful(seconds(600))),
        |w, _| w.reload(halves("root.b.maximum-capacity=50")).unwrap(),
        |w, _| w.cluster.unregister_node(&node_id("n1")),
    ];
    for (case, cause) in causes.into_iter().enumerate() {
        let mut w = World::of(halves(""), 1, 8);
        w.run("a", 4);
        let large = w.run_sized("b", 1, 6);
        assert_eq!(w.usage("b").held, gb(6));
        cause(&mut w, large);
        w.settle();
        assert_eq!(w.usage("b").held, Resources::ZERO, "case {case}");
    }
}

#[test]
fn nothing_is_held_where_masters_leave_too_little() {
    for mut w in World::each_of(either(), 1, 8) {
        let large = w.submit(job("a").master(3));
        w.ask(large, 1, 6);
        let small = w.run("b", 5);
        assert_eq!((w.usage("root").held, w.has(small)), (Resources::ZERO, 5));
    }
}

#[test]
fn yarn_3769_nothing_is_preempted_for_a_user_who_is_capped() {
    let rules = capacity(
        "root.queues=a,b,c; root.a.capacity=10; root.b.capacity=10; root.c.capacity=80
         root.a.user-limit-factor=7; root.b.user-limit-factor=2",
    );
    let mut w = World::of(rules.preempting(), 4, 25);
    let apps = [w.run("a", 90), w.run("b", 90)];
    w.pass(80);
    assert_eq!((w.have(apps), w.preempted.len()), ([71, 21], 0));
}

#[test]
fn yarn_3446_headroom_leaves_out_blacklisted_nodes() {
    let mut w = World::of(fair(""), 1, 8);
    let app = w.run("a", 6);
    w.add_nodes(1, 8);
    assert_eq!(w.call(app, blacklisting(&["n2"], &[])).headroom, size(2, 2));
    assert_eq!(w.call(app, blacklisting(&[], &["n2"])).headroom, size(10, 10));
}

#[test]
fn headroom_is_what_an_ask_then_gets() {
    let capped = [
        fair(
            "<queue name='p'><maxResources>6144 mb, 99 vcores</maxResources><queue name='x'/><queue name='y'/></queue>",
        ),
        capacity(
            "root.queues=p,q; root.p.capacity=25; root.q.capacity=75; root.p.maximum-capacity=37.5
             root.p.queues=x,y; root.p.x.capacity=50; root.p.y.capacity=50",
        ),
    ];
    for mut w in World::each_of(capped, 2, 8) {
        w.run("p.y", 4);
        let app = w.submit(job("p.x"));
        assert_eq!(w.headroom(app).memory_mb(), 2048);
        let reply = w.ask(app, 9, 1);
        assert_eq!((granted(&reply).len(), reply.headroom.memory_mb()), (2, 0));
    }
}

#[test]
fn headroom_leaves_out_holds_scraps_and_unusable_nodes() {
    for mut w in World::each_of(either(), 4, 8) {
        let (filler, app) = (w.run("a", 20), w.submit(job("b")));
        assert_eq!(w.headroom(app).memory_mb(), 12 * 1024);
        assert!(w.ask(filler, 2, 4).headroom.memory_mb() < 4096);
        assert_eq!(w.headroom(app).memory_mb(), 9 * 1024);
        w.ask(filler, 0, 4);
        w.node("n1").beats = false;
        w.pass(4);
        assert_eq!(w.headroom(app).memory_mb(), 9 * 1024);
    }
}

#[test]
fn yarn_4105_headroom_is_the_least_of_each_resource() {
    let rules = capacity(
        "root.queues=q,r; root.q.capacity=50; root.r.capacity=50
         root.q.maximum-capacity=50; root.q.minimum-user-limit-percent=50",
    );
    let mut w = World::of_size(rules.dominant(), 2, size(20, 40));
    let apps = [w.run_job(job("q").by("u1"), 17), w.run_job(job("q").by("u2"), 2)];
    apps.into_iter().for_each(|app| drop(w.ask(app, 4, 2)));
    w.pass(5);
    assert_eq!((w.headroom(apps[1]).memory_mb(), w.have(apps)), (1024, [17, 2]));
}

#[test]
fn vcores_bound_nodes_and_maximums_on_their_own() {
    let capped = [
        fair("<queue name='a'><maxResources>99999 mb, 4 vcores</maxResources></queue>"),
        halves("root.a.maximum-capacity=50").dominant(),
    ];
    for rules in capped {
        let mut w = World::of_size(rules, 1, size(64, 8));
        let apps = [w.run("a", 99), w.run("b", 99)];
        assert_eq!((w.have(apps), w.headroom(apps[1]).vcores()), ([4, 4], 0));
    }
}

#[test]
fn the_default_calculator_fits_memory_alone() {
    let mut w = World::of_size(whole(""), 1, size(16, 2));
    let app = w.run("a", 99);
    assert_eq!(w.usage("a").used, size(16, 16));
    w.reload(whole("").dominant()).unwrap();
    w.exit(w.containers(app)[0], 0);
    w.pass(2);
    assert_eq!(w.has(app), 15);
}
