//! Reloads, impossible asks, limits on masters and on running applications, queue names and placement.

use heddle_cluster::{QueueState, ResizeKind, Usage};
use heddle_model::Resources;

use crate::harness::*;

#[test]
fn yarn_27_a_refused_reload_leaves_no_trace() {
    let mut w = World::of(halves(""), 1, 8);
    let app = w.run_job(job("a").master(1), 1);
    let three = halves("root.queues=a,b,c; root.a.capacity=40; root.c.capacity=20");
    let percents = |w: &mut World| -> Vec<f64> {
        w.queue("root").children.iter().map(|queue| (queue.partitions[0].capacity * 100.0).round()).collect()
    };
    w.reload(three.clone()).unwrap_err();
    assert_eq!(percents(&mut w), [50.0, 50.0]);
    w.reload(three.with("root.b.capacity=40")).unwrap();
    assert_eq!(percents(&mut w), [40.0, 40.0, 20.0]);
    assert_eq!((w.state(app), w.has(app)), (Running, 2));
}

#[test]
fn a_reload_that_the_running_state_refuses_applies_none_of_its_other_changes() {
    let mut w = World::of(halves(""), 1, 8);
    w.run("a", 1);
    let split = halves(
        "root.queues=a,b,c; root.c.capacity=10; root.b.capacity=40; root.b.state=STOPPED
         root.a.queues=x; root.a.x.capacity=100",
    );
    assert_says(w.reload(split).unwrap_err(), &["root.a", "cannot become a parent"]);
    assert_eq!(w.children("root"), ["root.a", "root.b"]);
    assert_eq!((w.queue("b").state, w.share("b").guarantee), (QueueState::Running, size(4, 4)));
}

#[test]
fn yarn_7003_a_stopped_queue_drains_before_it_can_go() {
    let mut w = World::of(halves(""), 1, 8);
    let app = w.submit(job("a").master(1));
    w.reload(halves("root.a.state=STOPPED")).unwrap();
    assert_eq!(w.queue("a").state, QueueState::Draining);
    w.restart(halves("root.a.state=STOPPED"));
    assert_eq!((w.queue("a").state, w.queue("a").applications.running), (QueueState::Draining, 1));
    assert_says(w.rejection(job("a")), &["root.a is STOPPED"]);
    let without_a = capacity("root.queues=b; root.b.capacity=100");
    assert_says(w.reload(without_a.clone()).unwrap_err(), &["root.a still has applications"]);
    assert_eq!(granted(&w.ask(app, 1, 1)).len(), 1);
    w.finish(app);
    assert_eq!(w.queue("a").state, QueueState::Stopped);
    w.reload(without_a).unwrap();
    assert_eq!(w.children("root"), ["root.b"]);
}

#[test]
fn yarn_3493_a_lowered_maximum_spares_what_runs() {
    for (rules, restarts) in either().into_iter().flat_map(|rules| [(rules.clone(), false), (rules, true)]) {
        let mut w = World::of(rules.clone().with("yarn.scheduler.maximum-allocation-mb=4096"), 1, 4);
        let app = w.submit(job("a").master(3));
        let lowered = rules.with("yarn.scheduler.maximum-allocation-mb=2048");
        if restarts {
            w.restart(lowered)
        } else {
            w.reload(lowered).unwrap()
        }
        w.pass(2);
        assert_eq!((w.report(app).attempt, w.has(app)), (Some(app.attempt(1)), 3));
        assert_says(w.rejection(job("a").master(3)), &["2048 MB", "maximum-allocation-mb"]);
    }
}

#[test]
fn yarn_8248_a_master_that_its_queue_can_never_hold_is_rejected() {
    let mut w = World::of(fair("<queue name='q'><maxResources>8192 mb, 0 vcores</maxResources></queue>"), 1, 8);
    assert_says(w.rejection(job("q").master(2)), &["root.q", "0 vcores", "maxResources"]);
    assert_eq!(w.usage("q"), Usage::default());
    let other = w.submit(job("free").master(2));
    assert_eq!(w.state(other), Running);
}

#[test]
fn an_ask_beyond_a_parents_maximum_or_every_node_is_refused_with_its_whole_call() {
    let rules = fair("<queue name='p'><maxResources>4096 mb, 8 vcores</maxResources><queue name='x'/></queue>");
    let mut w = World::of(rules, 2, 8);
    let [capped, free] = ["p.x", "b"].map(|queue| w.submit(job(queue)));
    w.pass(11);
    assert_says(w.try_call(capped, asking([row(1, gb(1)), row(1, gb(5))])).unwrap_err(), &["root.p", "4096 MB"]);
    assert_says(w.try_call(free, asking([row(1, size(1, 9))])).unwrap_err(), &["fits on no node", "8 vcores"]);
    assert_says(w.try_call(free, asking([row(1, Resources::new(-1, 1))])).unwrap_err(), &["-1 MB"]);
    w.assert_idle();
}

#[test]
fn an_ask_that_no_single_node_could_hold_is_refused() {
    let mut w = World::of_size(fair(""), 1, size(16, 2));
    w.add_nodes_of(1, size(2, 16));
    let app = w.submit(job("a"));
    w.pass(11);
    match w.try_call(app, asking([row(1, size(8, 8))])) {
        Err(refusal) => assert_says(refusal, &["fits on no node"]),
        Ok(_) => w.assert_why(app, &["no node is that large"]),
    }
}

#[test]
fn a_growth_beyond_the_queues_maximum_is_refused() {
    let mut w = World::of(fair("<queue name='a'><maxResources>4096 mb, 8 vcores</maxResources></queue>"), 1, 8);
    let app = w.run("a", 1);
    let reply = w.call(app, resizing(w.containers(app)[0], 0, ResizeKind::Grow, 5));
    assert_eq!((reply.refused_resizes.len(), w.usage("a").pending), (1, Resources::ZERO));
}

#[test]
fn yarn_3305_masters_are_charged_at_their_rounded_size() {
    let mut w = World::of(whole("maximum-am-resource-percent=0.25"), 1, 8);
    let apps = [(); 8].map(|()| w.submit(job("a").with(|job| job.master = vec![row(1, Resources::new(256, 1))])));
    let counts = |w: &mut World| (w.queue("a").applications.running, w.queue("a").applications.pending);
    assert_eq!((counts(&mut w), w.usage("a").masters), ((2, 6), size(2, 2)));
    w.finish(apps[0]);
    w.pass(2);
    assert_eq!((counts(&mut w), w.state(apps[2])), ((2, 5), Running));
}

#[test]
fn unmanaged_and_failed_masters_take_none_of_the_am_limit() {
    let limited =
        [fair("<queue name='a'><maxAMShare>0.25</maxAMShare></queue>"), whole("maximum-am-resource-percent=0.25")];
    for mut w in World::each_of(limited, 1, 8) {
        w.run("a", 2);
        let apps = [(); 3].map(|()| w.submit(job("a").master(1)));
        w.crash_master(apps[0], 1);
        assert_eq!((w.states(apps), w.usage("a").masters), ([Running, Running, Accepted], size(2, 2)));
    }
}

#[test]
fn the_am_limit_follows_the_clusters_size() {
    for rules in
        [fair("<queue name='a'><maxAMShare>0.1</maxAMShare></queue>"), whole("maximum-am-resource-percent=0.1")]
    {
        let mut w = World::of(rules, 1, 10);
        let apps = [(); 3].map(|()| w.submit(job("a").master(1)));
        assert_eq!(w.states(apps), [Running, Accepted, Accepted]);
        w.add_nodes(1, 10);
        assert_eq!(w.states(apps), [Running, Running, Accepted]);
    }
}

#[test]
fn masters_cannot_take_every_vcore() {
    let limited = [
        fair("<queue name='a'><maxAMShare>0.5</maxAMShare></queue>"),
        whole("maximum-am-resource-percent=0.5").dominant(),
    ];
    for rules in limited {
        let mut w = World::of_size(rules, 1, size(64, 4));
        let apps = [(); 3].map(|()| w.submit(job("a").master(1)));
        assert_eq!(w.states(apps), [Running, Running, Accepted]);
    }
}

#[test]
fn yarn_1241_a_parents_running_limit_covers_its_leaves() {
    let rules = fair("<queue name='p'><maxRunningApps>2</maxRunningApps><queue name='x'/><queue name='y'/></queue>");
    let mut w = World::of(rules, 1, 8);
    let apps = ["p.x", "p.y", "p.x", "p.y"].map(|queue| w.submit(job(queue).master(1)));
    assert_eq!((w.states(apps), w.usage("p").used), ([Running, Running, Accepted, Accepted], size(2, 2)));
    w.finish(apps[1]);
    assert_eq!(w.states(apps), [Running, Finished, Running, Accepted]);
}

#[test]
fn a_raised_running_limit_starts_applications_at_once_and_a_lowered_one_stops_none() {
    let dialects: [fn(u32) -> Rules; 2] = [
        |limit| fair(&format!("<queue name='a'><maxRunningApps>{limit}</maxRunningApps></queue>")),
        |limit| whole(&format!("root.a.max-parallel-apps={limit}")),
    ];
    for limited in dialects {
        let mut w = World::of(limited(1), 1, 8);
        let apps = [(); 4].map(|()| w.submit(job("a").master(1)));
        w.reload(limited(3)).unwrap();
        assert_eq!(w.states(apps), [Running, Running, Running, Accepted]);
        w.reload(limited(2)).unwrap();
        w.finish(apps[0]);
        assert_eq!(w.states(apps), [Finished, Running, Running, Accepted]);
    }
}

#[test]
fn an_application_held_by_its_user_does_not_block_its_queue() {
    let rules =
        fair("<userMaxAppsDefault>1</userMaxAppsDefault><queue name='a'><maxRunningApps>1</maxRunningApps></queue>");
    let mut w = World::of(rules, 1, 8);
    let apps = [("b", "ann"), ("a", "bob"), ("a", "ann"), ("a", "cy")]
        .map(|(queue, who)| w.submit(job(queue).by(who).master(1)));
    w.finish(apps[1]);
    assert_eq!(w.states(apps), [Running, Finished, Accepted, Running]);
    w.finish(apps[0]);
    assert_eq!(w.state(apps[2]), Accepted);
    w.move_to(apps[3], "b").unwrap();
    assert_eq!(w.state(apps[2]), Running);
}

#[test]
fn killing_a_waiting_application_frees_no_place() {
    let mut w = World::of(fair("<queueMaxAppsDefault>1</queueMaxAppsDefault>"), 1, 8);
    let apps = [(); 3].map(|()| w.submit(job("a").master(1)));
    w.kill(apps[1]);
    w.crash_master(apps[0], 1);
    assert_eq!(w.states(apps), [Running, Killed, Accepted]);
}

#[test]
fn yarn_3241_malformed_queue_names_create_nothing() {
    let mut w = World::of(fair(""), 1, 8);
    w.submit(job("root.a"));
    let before = w.children("root");
    for name in ["root.a ", "root. a", "root..a", ".a", "a.", "root.a\u{a0}", "a\tb"] {
        assert_says(w.rejection(job(name)), &["is not a queue name"]);
    }
    assert_eq!(w.children("root"), before);
    w.submit(job("root.A"));
    assert_eq!(["root.a", "root.A"].map(|queue| w.queue(queue).applications.running), [1, 1]);
}

#[test]
fn a_short_name_means_one_queue_or_is_refused() {
    let rules =
        halves("root.a.queues=x,y; root.a.x.capacity=50; root.a.y.capacity=50; root.b.queues=x; root.b.x.capacity=100");
    let mut w = World::of(rules, 1, 8);
    assert_eq!(["y", "b.x", "root.a.x"].map(|name| w.placed(job(name))), ["root.a.y", "root.b.x", "root.a.x"]);
    assert_says(w.rejection(job("x")), &["more than one queue"]);
    assert_says(w.rejection(job("a")), &["root.a is a parent"]);
    assert_says(w.rejection(job("z")), &["no queue z"]);
}

#[test]
fn a_name_that_only_starts_with_root_is_below_root() {
    let mut w = World::of(fair(""), 1, 8);
    assert_eq!(w.placed(job("rooted")), "root.rooted");
}

#[test]
fn yarn_4235_a_user_without_groups_is_rejected_cleanly() {
    let mut w = World::of(fair("<queuePlacementPolicy><rule name='primaryGroup'/></queuePlacementPolicy>"), 1, 8);
    let before = w.children("root");
    assert_says(w.rejection(job("").by("u1")), &["u1 has no group"]);
    assert_eq!(w.children("root"), before);
    assert_eq!(w.placed(job("").by("u2 data.eng")), "root.data_dot_eng");
}

#[test]
fn a_user_named_like_a_parent_or_like_root_gets_a_leaf_or_a_rejection() {
    let mut w = World::of(fair("<queue name='team'><queue name='x'/></queue>"), 1, 8);
    assert_eq!(w.placed(job("").by("first.last")), "root.first_dot_last");
    assert_eq!(w.placed(job("").by("root")), "root.root");
    assert_says(w.rejection(job("").by("team")), &["root.team is a parent"]);
}

#[test]
fn a_submission_that_is_refused_leaves_no_new_queue() {
    let rules =
        fair("<queue name='root'><aclSubmitApps>bob</aclSubmitApps><aclAdministerApps>bob</aclAdministerApps></queue>");
    let mut w = World::of(rules.with("yarn.acl.enable=true"), 1, 8);
    let before = w.children("root");
    assert_says(w.rejection(job("new.leaf")), &["ann may not submit"]);
    assert_eq!(w.children("root"), before);
}
