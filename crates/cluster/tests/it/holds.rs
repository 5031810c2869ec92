//! Large asks get their turn, and room never stands idle for long.

use heddle_model::Resources;

use crate::harness::*;

/// An endless stream of 1 GB tasks of a few seconds each, which end at different times.
fn stream(w: &mut World, queue: &str) -> App {
    let app = w.submit(job(queue));
    w.master(app).task_life = Some(seconds(8));
    for _ in 0..8 {
        let count = w.total().memory_mb() / 8192;
        w.ask(app, count as u32, 1);
        w.pass(1);
    }
    w.ask(app, 100_000, 1);
    app
}

#[test]
fn a_large_ask_gets_its_turn_under_a_stream_of_small_ones() {
    for mut w in World::each_of(either(), 4, 8) {
        stream(&mut w, "a");
        let large = w.run_sized("b", 2, 8);
        w.until(25, |w| w.has(large) == 16);
    }
}

#[test]
fn a_large_master_gets_its_turn_too() {
    for mut w in World::each_of(either(), 2, 8) {
        stream(&mut w, "a");
        let large = w.submit(job("b").master(7));
        w.until(12, |w| w.state(large) == Running);
    }
}

#[test]
fn a_large_ask_gets_its_turn_when_tasks_outlast_its_first_hold() {
    for mut w in World::each_of(either(), 1, 8) {
        let small = w.submit(job("a"));
        w.master(small).task_life = Some(seconds(160));
        for _ in 0..8 {
            w.ask(small, 1, 1);
            w.pass(20);
        }
        w.ask(small, 100_000, 1);
        let large = w.run_sized("b", 1, 4);
        w.until(300, |w| w.has(large) == 4);
    }
}

#[test]
fn a_large_ask_gets_its_turn_under_its_queues_maximum() {
    let capped = [
        fair("<queue name='a'><maxResources>8192 mb, 99 vcores</maxResources></queue>"),
        halves("root.a.capacity=25; root.b.capacity=75; root.a.maximum-capacity=25; root.a.ordering-policy=fair"),
    ];
    for mut w in World::each_of(capped, 4, 8) {
        stream(&mut w, "a");
        let large = w.run_sized("a", 1, 4);
        w.until(20, |w| w.has(large) == 4);
    }
}

#[test]
fn a_large_ask_for_one_host_gets_its_turn() {
    for host in ["n1", "n2", "n3", "n4"] {
        let mut w = World::of(fair(""), 4, 8);
        stream(&mut w, "a");
        let large = w.run_with("b", near(&[host, "/r1"], 1, gb(6), false));
        w.until(20, |w| w.hosts(large) == [host]);
    }
}

#[test]
fn holds_cover_at_most_a_tenth_of_the_nodes() {
    for (nodes, most) in [(3, 1), (30, 3)] {
        let mut w = World::of(fair(""), nodes, 4);
        let filler = w.run("a", nodes as u32 * 4);
        let _large = w.run_sized("b", 99, 4);
        w.containers(filler).into_iter().take(nodes).for_each(|id| w.exit(id, 0));
        w.pass(1);
        assert_eq!(w.usage("b").held_containers, most);
    }
}

#[test]
fn a_hold_that_gets_no_closer_lapses_for_work_that_fits() {
    for mut w in World::each_of(either(), 1, 8) {
        w.run("a", 5);
        let _large = w.run_sized("b", 1, 4);
        let small = w.run("a", 3);
        assert_eq!(w.has(small), 0);
        w.until(5, |w| w.has(small) == 3);
    }
}

#[test]
fn a_held_ask_takes_room_that_appears_elsewhere() {
    let mut w = World::of(fair(""), 1, 8);
    w.run("a", 5);
    let large = w.run_sized("b", 1, 4);
    w.add_nodes(1, 8);
    assert_eq!((w.has(large), w.usage("b").held), (4, Resources::ZERO));
}

#[test]
fn an_ask_that_can_never_fit_does_not_keep_a_later_large_ask_from_its_hold() {
    let mut w = World::of(fair(""), 2, 8);
    let _pinned = w.run_with("service", near(&["n1", "/r1"], 4, gb(1), false));
    let _hopeless = w.run_with("c", near(&["n1", "/r1"], 1, gb(6), false));
    stream(&mut w, "a");
    let large = w.run_sized("b", 1, 6);
    w.until(60, |w| w.has(large) == 6);
}

#[test]
fn a_lapsed_ask_that_is_now_far_above_its_share_does_not_jump_the_queue() {
    let mut w = World::of(fair(""), 1, 16);
    let _greedy = w.run_sized("a", 99, 6);
    w.pass(30);
    let small = w.run("b", 4);
    w.until(40, |w| w.has(small) == 4);
}

#[test]
fn a_large_ask_gets_its_turn_under_its_users_limit() {
    let mut w = World::of(whole("root.a.user-limit-factor=0.25; root.a.ordering-policy=fair"), 4, 8);
    stream(&mut w, "a");
    let large = w.submit(job("a").master(4));
    w.until(20, |w| w.state(large) == Running);
}

/// Of 8 GB, five are kept for ever, four more are asked for, and short tasks can run in the rest.
#[track_caller]
fn assert_small_tasks_are_served(mut w: World, [keeper, hopeless, small]: [&str; 3]) {
    w.run(keeper, 5);
    let _hopeless = w.run_sized(hopeless, 1, 4);
    let small = w.submit(job(small));
    w.master(small).task_life = Some(seconds(2));
    w.ask(small, 100_000, 1);
    w.pass(600);
    let served = w.master(small).received.len();
    assert!(served >= 300, "{served} of a possible 900");
}

#[test]
fn an_ask_that_its_queue_can_never_fit_again_does_not_idle_the_queue_for_long() {
    let capped = fair("<queue name='a'><maxResources>8192 mb, 99 vcores</maxResources></queue>");
    assert_small_tasks_are_served(World::of(capped, 4, 8), ["a"; 3]);
}

#[test]
fn an_ask_that_can_never_fit_keeps_a_node_idle_at_most_about_half_the_time() {
    assert_small_tasks_are_served(World::of(fair(""), 1, 8), ["a", "b", "c"]);
}

/// Bob competes each time that his ask is tried again. Ann is then over her limit, and between those times within it.
#[test]
fn a_hold_that_its_users_limit_keeps_undoing_lapses_for_work_that_fits() {
    let rules = halves("root.a.capacity=90; root.b.capacity=10; root.a.minimum-user-limit-percent=10");
    let mut w = World::of(rules, 1, 8);
    let (large, small, choosy) = (w.run("a", 6), w.run("b", 1), w.submit(job("a").by("bob")));
    w.call(choosy, blacklisting(&["n1"], &[]));
    w.ask(choosy, 1, 1);
    w.ask(large, 1, 2);
    w.ask(small, 1, 1);
    assert_eq!((w.usage("a").held, w.has(small)), (gb(2), 1));
    w.until(2, |w| w.has(small) == 2);
}
