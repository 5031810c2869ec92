//! Preemption toward ideal shares, between queues and within one.

use super::{contested, settled};
use crate::harness::*;

fn monitor(rules: Rules, pairs: &[&str]) -> Rules {
    let prefixed = |rules: Rules, pair| rules.with(&format!("yarn.resourcemanager.monitor.capacity.preemption.{pair}"));
    pairs.iter().fold(rules.preempting(), prefixed)
}

fn within(pairs: &str) -> Rules {
    monitor(whole(pairs).with("yarn.cluster.max-application-priority=9"), &["intra-queue-preemption.enabled=true"])
}

#[test]
fn only_a_guarantee_is_preempted_for_and_not_a_part_of_idle_capacity() {
    let rules = capacity("root.queues=a,b,c; root.a.capacity=10; root.b.capacity=30; root.c.capacity=60");
    assert_eq!(contested(World::of(rules.preempting(), 2, 8)), ([12, 4], 4));
}

#[test]
fn a_queue_just_above_its_guarantee_is_left_alone() {
    let mut w = World::of(halves("").preempting(), 1, 40);
    let apps = [w.run("a", 22), w.run("b", 99)];
    assert_eq!(settled(&mut w, apps), ([22, 18], 0));
}

#[test]
fn one_round_takes_at_most_its_limit() {
    let mut w =
        World::of(monitor(halves(""), &["natural_termination_factor=1", "total_preemption_per_round=0.1"]), 1, 40);
    let apps = [w.run("a", 99), w.run("b", 99)];
    assert_eq!(super::first_warning(&mut w, apps[0]).len(), 4);
}

#[test]
fn observing_takes_nothing() {
    let w = World::of(monitor(halves(""), &["observe_only=true"]), 1, 8);
    assert_eq!(contested(w), ([8, 0], 0));
}

#[test]
fn a_queue_without_a_guarantee_gives_up_everything() {
    let w = World::of(halves("root.a.capacity=0; root.b.capacity=100").preempting(), 1, 8);
    assert_eq!(contested(w), ([0, 8], 8));
}

#[test]
fn the_lowest_priority_loses_first() {
    let mut w = World::of(halves("yarn.cluster.max-application-priority=9").preempting(), 1, 8);
    let apps = [w.run("a", 4), w.run_job(job("a").priority(5), 4), w.run("b", 99)];
    assert_eq!(settled(&mut w, apps), ([0, 4, 4], 4));
}

#[test]
fn a_queue_is_not_pushed_below_its_guarantee_by_a_large_victim() {
    let mut w = World::of(halves("").preempting(), 1, 8);
    let hog = w.run_sized("a", 99, 3);
    let apps = [hog, w.run("b", 99)];
    w.pass(200);
    assert!(w.preempted.len() <= 1 && w.has(hog) >= 3, "{:?} after {} kills", w.have(apps), w.preempted.len());
}

#[test]
fn with_the_dominant_calculator_vcores_are_preempted_for() {
    let w = World::of_size(halves("").dominant().preempting(), 1, size(64, 8));
    assert_eq!(contested(w), ([4, 4], 4));
}

#[test]
fn queues_with_different_dominant_resources_do_not_thrash() {
    let mut w = World::of(halves("").dominant().preempting(), 2, 12);
    let apps = ["a", "b"].map(|queue| w.submit(job(queue)));
    w.call(apps[0], asking([row(99, size(3, 1))]));
    w.call(apps[1], asking([row(99, size(1, 3))]));
    let ([a, b], _) = settled(&mut w, apps);
    assert!(a >= 12 && b >= 4, "{a} and {b}");
}

#[test]
fn within_a_queue_a_higher_priority_takes_from_its_own_user_but_spares_the_master() {
    let mut w = World::of(within(""), 1, 8);
    let apps = [w.run_job(job("a").master(1), 99), w.run_job(job("a").priority(5), 99)];
    assert_eq!(settled(&mut w, apps), ([1, 7], 7));
}

#[test]
fn within_a_queue_users_are_brought_to_their_limit() {
    let mut w = World::of(within("root.a.minimum-user-limit-percent=50"), 1, 20);
    let apps = [w.run("a", 99), w.run_job(job("a").by("bob"), 99)];
    let ([_, bob], kills) = settled(&mut w, apps);
    assert!((9..=10).contains(&bob) && kills == bob as usize, "{bob} after {kills} kills");
}

#[test]
fn within_a_queue_another_users_priority_counts_only_if_it_comes_first() {
    for (order, outcome) in [("userlimit_first", ([8, 0], 0)), ("priority_first", ([0, 8], 8))] {
        let order = format!("intra-queue-preemption.preemption-order-policy={order}");
        let mut w = World::of(monitor(within(""), &[&order]), 1, 8);
        let apps = [w.run("a", 99), w.run_job(job("a").by("bob").priority(5), 99)];
        assert_eq!(settled(&mut w, apps), outcome);
    }
}

#[test]
fn within_a_queue_a_capped_users_higher_priority_takes_from_their_lower_one() {
    let mut w = World::of(within("root.a.user-limit-factor=0.5"), 1, 20);
    let apps = [w.run("a", 99), w.run_job(job("a").priority(5), 4)];
    assert_eq!(settled(&mut w, apps), ([7, 4], 4));
}

#[test]
fn within_a_queue_fair_ordering_evens_out_applications() {
    let mut w = World::of(within("root.a.ordering-policy=fair"), 1, 9);
    let apps = [w.run("a", 99), w.run("a", 99)];
    assert_eq!(settled(&mut w, apps), ([5, 4], 4));
}

#[test]
fn preemption_within_a_queue_can_be_switched_off() {
    let mut w = World::of(within("root.a.intra-queue-preemption.disable_preemption=true"), 1, 8);
    let apps = [w.run("a", 99), w.run_job(job("a").priority(5), 99)];
    assert_eq!(settled(&mut w, apps), ([8, 0], 0));
}

#[test]
fn a_leaf_takes_from_its_sibling_while_their_parent_is_at_its_share() {
    let rules = halves("root.a.queues=x,y; root.a.x.capacity=50; root.a.y.capacity=50");
    let mut w = World::of(rules.preempting(), 2, 8);
    let [x, b] = [w.run("x", 8), w.run("b", 99)];
    let y = w.run("y", 99);
    assert_eq!(settled(&mut w, [x, y, b]), ([4, 4, 8], 4));
}

#[test]
fn a_master_larger_than_its_queues_guarantee_is_not_killed_to_return_the_difference() {
    let mut w = World::of(halves("root.a.capacity=95; root.b.capacity=5").preempting(), 2, 8);
    let apps = [w.run("a", 16), w.submit(job("b").master(1))];
    w.ask(apps[0], 99, 1);
    w.exit(w.containers(apps[0])[0], 0);
    assert_eq!(settled(&mut w, apps), ([15, 1], 0));
}

#[test]
fn a_protected_queue_above_its_share_does_not_make_others_pay_below_theirs() {
    let rules = capacity(
        "root.queues=a,b,c; root.a.capacity=25; root.b.capacity=25; root.c.capacity=50; root.a.disable_preemption=true",
    );
    let mut w = World::of(rules.preempting(), 2, 8);
    let apps = [w.run("a", 10), w.run("b", 99), w.run("c", 99)];
    assert_eq!(settled(&mut w, apps), ([10, 4, 2], 2));
}
