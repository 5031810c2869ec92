//! Whatever waits says why, with the numbers and the setting, before its master starts and after.

use crate::harness::*;

/// The same words must explain a master of this size, and a running application's ask for it.
#[track_caller]
fn assert_explains(w: &mut World, queue: &str, gigabytes: i64, phrases: &[&str]) {
    let waiting = w.submit(job(queue).master(gigabytes));
    assert_eq!(w.state(waiting), Accepted);
    w.assert_why(waiting, &[&["Waiting for its master's container"], phrases].concat());
    w.kill(waiting);
    let running = w.run_sized(queue, 2, gigabytes);
    assert_eq!(w.state(running), Running);
    w.assert_why(running, &[&["Waiting for 2 containers"], phrases].concat());
    w.kill(running);
}

#[test]
fn running_limits() {
    let mut w = World::of(fair("<queue name='p' type='parent'><maxRunningApps>1</maxRunningApps></queue>"), 1, 8);
    w.submit(job("p.x"));
    assert_explains(
        &mut w,
        "p.y",
        1,
        &["the queue root.p runs 1 of the 1 applications", "maxRunningApps", "fair-scheduler.xml:1"],
    );
    let mut w = World::of(whole("user.max-parallel-apps=1"), 1, 8);
    w.submit(job("a"));
    assert_explains(&mut w, "a", 1, &["the user ann runs 1 of the 1 applications", "user.max-parallel-apps"]);
}

#[test]
fn limits_on_masters() {
    let limits = [
        (fair("<queue name='a'><maxAMShare>0.25</maxAMShare></queue>"), ["masters in the queue root.a", "maxAMShare"]),
        (whole("maximum-am-resource-percent=0.25"), ["masters in the queue root.a", "maximum-am-resource-percent"]),
        (whole("maximum-am-resource-percent=0.5; user-limit-factor=0.5"), ["masters of ann", "one user's AM limit"]),
    ];
    for (rules, phrases) in limits {
        let mut w = World::of(rules, 1, 8);
        let [_, second] = [2, 1].map(|gigabytes| w.submit(job("a").master(gigabytes)));
        w.assert_why(second, &phrases);
        w.assert_why(second, &["2048 MB of the 2048 MB"]);
    }
}

#[test]
fn a_queues_maximum() {
    let mut w =
        World::of(fair("<queue name='p' type='parent'><maxResources>9999 mb, 2 vcores</maxResources></queue>"), 1, 8);
    w.run("p.x", 2);
    assert_explains(&mut w, "p.y", 1, &["root.p uses 2 vcores of the 2 vcores", "maxResources"]);
}

#[test]
fn the_user_limit() {
    let mut w = World::of(halves("root.a.user-limit-factor=1"), 1, 8);
    w.run("a", 5);
    assert_explains(&mut w, "a", 1, &["ann uses 5120 MB of the 4096 MB", "root.a.user-limit-factor"]);
}

#[test]
fn room_saved_for_a_larger_ask() {
    let mut w = World::of(fair("<queue name='a'><maxResources>4096 mb, 9 vcores</maxResources></queue>"), 1, 8);
    w.run("a", 2);
    let _large = w.run_sized("a", 1, 3);
    assert_explains(&mut w, "a", 1, &["keeps its room for an earlier ask of 3072 MB"]);
}

#[test]
fn missing_silent_and_small_nodes() {
    for rules in either() {
        let mut w = World::new(rules);
        assert_explains(&mut w, "a", 1, &["there are no usable nodes"]);
        w.add_nodes(2, 2);
        assert_explains(&mut w, "a", 3, &["no node is that large; the largest has 2048 MB"]);
        w.wait(seconds(3));
        assert_explains(&mut w, "a", 1, &["none of the 2 nodes", "missing heartbeats"]);
    }
}

#[test]
fn a_full_cluster() {
    for mut w in World::each_of(either(), 1, 8) {
        w.run("b", 8);
        assert_explains(&mut w, "a", 1, &["no node has room", "8192 MB, 8 vcores of 8192 MB, 8 vcores are in use"]);
    }
}

#[test]
fn a_node_that_is_out_of_vcores_still_shows_its_free_memory() {
    let mut w = World::of_size(fair(""), 1, size(8, 2));
    w.run("b", 2);
    assert_explains(&mut w, "a", 1, &["2048 MB, 2 vcores of 8192 MB, 2 vcores are in use"]);
}

#[test]
fn ones_own_hold_and_anothers() {
    let mut w = World::of(fair(""), 1, 8);
    w.run("b", 5);
    assert_explains(&mut w, "a", 4, &["n1 is held for it", "3072 MB"]);
    w.submit(job("c").master(4));
    assert_explains(&mut w, "a", 1, &["4096 MB, 1 vcore are held for larger asks"]);
}

#[test]
fn preemption_under_way() {
    let mut w = World::of(halves("").preempting(), 1, 8);
    w.run("a", 8);
    let apps = [w.submit(job("b").master(1)), w.run("b", 1)];
    w.pass(7);
    apps.into_iter().for_each(|app| w.assert_why(app, &["containers on n1 will be preempted for it in"]));
}

#[test]
fn blacklists_and_locality() {
    let requests = [
        (
            heddle_cluster::AllocateRequest { asks: vec![row(1, gb(1))], ..blacklisting(&["n2"], &[]) },
            "on its blacklist",
        ),
        (near(&["n1", "/r1"], 1, gb(1), false), "takes only the hosts or racks that it names"),
        (near(&["n1", "/r1"], 1, gb(1), true), "takes others in 1000 ms"),
    ];
    for (request, phrase) in requests {
        let mut w = World::of(whole(""), 1, 2);
        let app = w.run("a", 2);
        w.add_nodes(1, 2);
        w.call(app, request);
        w.assert_why(app, &["Waiting for 1 container", phrase]);
    }
}

#[test]
fn a_silent_master_gets_nothing_until_it_calls() {
    let mut w = World::new(whole(""));
    let app = w.run("a", 2);
    w.master(app).calls = false;
    w.add_nodes(1, 8);
    w.pass(61);
    w.assert_why(app, &["its master is not calling"]);
    assert_eq!((w.has(app), granted(&w.call(app, Default::default())).len()), (0, 2));
    assert_eq!(w.why(app), "");
}

#[test]
fn an_application_that_is_next_in_line() {
    let mut w = World::of(whole(""), 1, 8);
    let id = w.cluster.new_application().0;
    w.cluster.submit(&user("ann"), job("a").master(1).with(|job| job.id = id).submission).unwrap();
    w.assert_why(id, &["next in line"]);
}
