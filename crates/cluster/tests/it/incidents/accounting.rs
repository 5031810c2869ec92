//! Counters equal what exists, extreme inputs stay finite, and a repeated call counts once.

use heddle_cluster::{AllocateRequest, Usage};
use heddle_model::Resources;

use crate::harness::*;

#[test]
fn yarn_4538_repeated_zero_counts_leave_nothing_pending() {
    let mut w = World::of(whole(""), 1, 8);
    let app = w.run("a", 1);
    for _ in 0..20 {
        w.ask(app, 0, 1);
        w.pass(1);
        let Usage { used, pending, pending_containers, .. } = w.usage("a");
        assert_eq!((used, pending, pending_containers), (gb(1), Resources::ZERO, 0));
    }
    w.ask(app, 2, 1);
    w.pass(3);
    assert_eq!(w.master(app).received.len(), 3);
}

#[test]
fn yarn_3415_a_master_that_exits_with_an_open_ask_is_refunded() {
    let mut w = World::of(fair("<queue name='a'><maxAMShare>0.5</maxAMShare></queue>"), 1, 8);
    for _ in 0..10 {
        let app = w.submit(job("a").master(1).with(|job| job.max_attempts = 1));
        let [_unread] = w.send(app, asking([row(1, gb(3))]));
        w.crash_master(app, 0);
        assert_eq!(w.usage("a"), Usage::default());
    }
    let app = w.submit(job("a").master(4));
    assert_eq!(w.state(app), Running);
}

#[test]
fn killing_applications_in_every_state_returns_every_counter_to_zero() {
    for mut w in World::each_of(either(), 1, 8) {
        let running = w.run_job(job("a").master(1), 4);
        let holding = w.run_sized("b", 2, 6);
        let waiting = w.submit(job("a").master(7));
        w.pass(1);
        [waiting, holding, running].into_iter().for_each(|app| w.kill(app));
        w.assert_idle();
        let counts = w.queue("root").applications;
        assert_eq!((counts.submitted, counts.killed, counts.unfinished()), (3, 3, 0));
        assert_eq!(w.queue("root").active_users, 0);
    }
}

#[test]
fn a_container_that_is_released_twice_and_also_exits_is_refunded_once() {
    for mut w in World::each_of(either(), 1, 8) {
        let app = w.run("a", 2);
        w.pass(1);
        let first = w.containers(app)[0];
        w.exit(first, 0);
        w.call(app, releasing(&[first, first]));
        w.pass(2);
        w.call(app, releasing(&[first]));
        assert_eq!((w.has(app), w.master(app).completions.len()), (1, 1));
    }
}

#[test]
fn counters_follow_an_application_that_moves_with_a_hold_and_then_fails() {
    for mut w in World::each_of(either(), 1, 8) {
        let app = w.run_job(job("a").master(1).with(|job| job.max_attempts = 1), 4);
        w.ask(app, 1, 6);
        w.move_to(app, "b").unwrap();
        assert_eq!(w.usage("a"), Usage::default());
        assert_eq!((w.usage("b").masters, w.usage("b").pending), (gb(1), gb(6)));
        w.crash_master(app, 1);
        w.assert_idle();
        assert_eq!((w.queue("a").applications.unfinished(), w.queue("b").applications.failed), (0, 1));
    }
}

#[test]
fn yarn_5077_a_queue_of_weight_zero_runs_on_an_idle_cluster() {
    let rules = fair(
        "<queue name='spare'><weight>0</weight><maxAMShare>0.5</maxAMShare></queue>
         <queue name='main'><weight>1</weight><maxAMShare>0.5</maxAMShare></queue>",
    );
    let mut w = World::of_size(rules, 1, size(16, 8));
    let app = w.run_job(job("spare").master(1), 4);
    assert_eq!((w.state(app), w.usage("spare").used, w.usage("spare").containers), (Running, size(5, 5), 5));
}

#[test]
fn yarn_7560_minimums_beyond_32_bits_give_sensible_shares() {
    let queue = |name| format!("<queue name='{name}'><minResources>1200000000 mb, 0 vcores</minResources></queue>");
    let huge = fair(&format!("<queueMaxAMShareDefault>0.5</queueMaxAMShareDefault>{}{}", queue("a"), queue("b")));
    let mut refreshed = World::of(fair(""), 2, 8);
    refreshed.reload(huge.clone()).unwrap();
    let mut restarted = World::of(fair(""), 2, 8);
    restarted.submit(job("a").master(1));
    restarted.restart(huge);
    for mut w in [refreshed, restarted] {
        for queue in ["a", "b"] {
            let app = w.submit(job(queue).master(1));
            let share = w.share(queue);
            assert_eq!(w.state(app), Running);
            assert!(share.fair_share.memory_mb() > 0 && share.steady_share.memory_mb() > 0);
        }
    }
}

#[test]
fn an_enormous_count_fills_the_cluster_and_nothing_overflows() {
    for mut w in World::each_of(either(), 2, 8) {
        let apps = [w.run("a", u32::MAX), w.run("b", u32::MAX)];
        w.pass(2);
        assert_eq!(w.usage("root").used, size(16, 16));
        assert!(w.usage("root").pending.memory_mb() > i64::from(u32::MAX));
        apps.into_iter().for_each(|app| w.kill(app));
        w.assert_idle();
    }
}

#[test]
fn extreme_weights_still_order_the_queues() {
    let rules = fair("<queue name='a'><weight>3e38</weight></queue><queue name='b'><weight>1e-38</weight></queue>");
    let mut w = World::new(rules);
    let apps = [w.run("a", 99), w.run("b", 99)];
    w.add_nodes(2, 8);
    assert_eq!(w.have(apps), [15, 1]);
}

#[test]
fn a_cluster_without_nodes_has_finite_figures_and_serves_its_first_node() {
    for rules in either().into_iter().chain([halves("").dominant()]) {
        let mut w = World::new(rules);
        let app = w.submit(job("a").master(1));
        w.pass(20);
        let share = w.share("a");
        assert!([share.capacity, share.used_capacity, share.maximum_capacity].iter().all(|part| part.is_finite()));
        assert_eq!(w.report(app).usage.of_queue, 0.0);
        w.add_nodes(1, 8);
        assert_eq!(w.state(app), Running);
    }
}

#[test]
fn a_queue_of_capacity_zero_uses_spare_room_within_its_maximum() {
    let rules = halves("root.a.capacity=0; root.b.capacity=100; root.a.maximum-capacity=50; user-limit-factor=1");
    let mut w = World::of(rules, 1, 8);
    let app = w.run_job(job("a").master(1), 99);
    assert_eq!(w.has(app), 4);
}

#[test]
fn a_resource_that_no_node_has_switches_no_limit_off() {
    let rules = halves("yarn.resource-types=yarn.io/gpu; root.a.maximum-capacity=50; maximum-am-resource-percent=0.25");
    let mut w = World::of(rules.dominant(), 2, 8);
    let apps = [(); 3].map(|()| w.submit(job("a").master(1)));
    assert_eq!(w.states(apps), [Running, Running, Accepted]);
    w.ask(apps[0], 99, 1);
    assert_eq!(w.usage("a").used, size(8, 8));
}

#[test]
fn yarn_744_copies_of_one_call_get_one_answer() {
    for mut w in World::each_of(either(), 1, 8) {
        let app = w.submit(job("a"));
        w.pass(5);
        let call = asking([row(2, gb(1))]);
        let [first, second] = w.send(app, call.clone());
        w.heartbeats();
        let [third] = w.send(app, call);
        let replies = [first, second, third].map(Result::unwrap);
        assert!(replies.iter().all(|reply| reply.response_id == 6 && granted(reply) == granted(&replies[0])));
        w.receive(app, &replies[2]);
        w.pass(3);
        assert_eq!((w.containers(app).len(), w.master(app).received.len(), w.has(app)), (2, 2, 2));
    }
}

#[test]
fn a_lost_reply_is_repeated_with_its_completions() {
    let mut w = World::of(whole(""), 1, 8);
    let app = w.run("a", 1);
    w.exit(w.containers(app)[0], 3);
    w.heartbeats();
    let [lost] = w.send(app, AllocateRequest::default());
    assert_eq!(lost.unwrap().completions.len(), 1);
    w.pass(3);
    assert_eq!(w.master(app).completions.iter().map(|end| end.exit_status).collect::<Vec<_>>(), [3]);
}

#[test]
fn repeated_submissions_kills_and_unregistrations_count_once() {
    let mut w = World::of(whole(""), 1, 8);
    let [killed, finished] = [(); 2].map(|()| w.submit(job("a").master(1)));
    let copy = || job("a").master(1).with(|job| job.id = killed).submission;
    w.cluster.submit(&user("ann"), copy()).unwrap();
    assert_says(w.cluster.submit(&user("bob"), copy()).unwrap_err(), &["another user"]);
    for _ in 0..2 {
        w.kill(killed);
        w.finish(finished);
    }
    w.cluster.submit(&user("ann"), copy()).unwrap();
    let counts = w.queue("a").applications;
    assert_eq!((counts.submitted, counts.killed, counts.completed), (2, 1, 1));
    w.assert_idle();
}

#[test]
fn a_repeated_heartbeat_reports_an_end_once() {
    let mut w = World::of(whole(""), 1, 8);
    let app = w.run("a", 2);
    w.pass(1);
    w.exit(w.containers(app)[0], 0);
    w.cluster.heartbeat(&w.next_heartbeat("n1"));
    w.pass(3);
    assert_eq!((w.has(app), w.master(app).completions.len(), w.node("n1").beats), (1, 1, true));
}
