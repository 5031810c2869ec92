//! Growing and shrinking running containers.

use heddle_cluster::ResizeKind::{Grow, Shrink};
use heddle_model::{ContainerId, Resources};

use crate::harness::*;

/// One node of 8 GB, with a running container of 2 GB.
fn running(rules: Rules) -> (World, App, ContainerId) {
    let mut w = World::of(rules, 1, 8);
    let app = w.submit(job("a"));
    let id = granted(&w.ask(app, 1, 2))[0];
    w.pass(1);
    (w, app, id)
}

#[test]
fn a_growth_lasts_only_if_the_node_confirms_it() {
    for (confirms, in_the_end) in [(true, 4), (false, 2)] {
        let (mut w, app, id) = running(whole(""));
        let grown = w.call(app, resizing(id, 0, Grow, 4)).resized[0].clone();
        assert_eq!((grown.kind, grown.grant.size, grown.grant.version, w.has(app)), (Grow, gb(4), 1, 4));
        w.node("n1").grown.extend(confirms.then_some((id, gb(4))));
        w.pass(602);
        assert_eq!(w.has(app), in_the_end);
        w.finish(app);
        w.assert_idle();
    }
}

#[test]
fn a_shrink_frees_room_at_once_and_is_told_to_the_node() {
    for rules in either() {
        let (mut w, app, id) = running(rules);
        let other = w.run("b", 99);
        w.call(app, resizing(id, 0, Shrink, 1));
        assert_eq!(w.have([app, other]), [1, 7]);
        let heddle_cluster::HeartbeatReply::Normal { orders: Some(orders), .. } = w.heartbeat("n1") else { panic!() };
        assert_eq!((orders.resized[0].id, orders.resized[0].size), (id, gb(1)));
    }
}

#[test]
fn a_growth_waits_for_room_on_its_own_node() {
    let (mut w, app, id) = running(halves(""));
    let other = w.run("b", 6);
    w.add_nodes(1, 8);
    w.call(app, resizing(id, 0, Grow, 4));
    w.pass(2);
    w.assert_why(app, &["can grow only on its own node", "n1"]);
    w.containers(other).into_iter().take(2).for_each(|id| w.exit(id, 0));
    w.pass(1);
    assert_eq!(w.has(app), 4);
}

#[test]
fn a_growth_of_memory_alone_needs_no_free_vcore() {
    let mut w = World::of_size(fair(""), 1, size(8, 1));
    let app = w.run("a", 1);
    w.call(app, resizing(w.containers(app)[0], 0, Grow, 4));
    assert_eq!(w.has(app), 4);
}

#[test]
fn a_waiting_growth_ends_with_its_container() {
    let (mut w, app, id) = running(halves(""));
    w.run("b", 5);
    w.call(app, resizing(id, 0, Grow, 6));
    w.exit(id, 0);
    w.pass(1);
    assert_eq!((w.usage("a").pending, w.usage("a").held), (Resources::ZERO, Resources::ZERO));
}

#[test]
fn bad_resizes_are_refused_with_yarns_codes() {
    let (mut w, app, id) = running(whole(""));
    let refusals = [
        (resizing(id, 7, Grow, 4), "INCORRECT_CONTAINER_VERSION_ERROR"),
        (resizing(id.attempt.container(99), 0, Grow, 4), "INVALID_CONTAINER_ID"),
        (resizing(id, 0, Grow, 1), "RESOURCE_OUTSIDE_ALLOWED_RANGE"),
        (resizing(id, 0, Shrink, 3), "RESOURCE_OUTSIDE_ALLOWED_RANGE"),
    ];
    for (request, code) in refusals {
        assert_eq!(w.call(app, request).refused_resizes[0].reason, code);
    }
    assert_eq!(w.has(app), 2);
}

#[test]
fn a_growth_beyond_its_own_node_is_refused() {
    let (mut w, app, id) = running(whole(""));
    w.add_nodes(1, 32);
    assert_eq!(w.call(app, resizing(id, 0, Grow, 9)).refused_resizes.len(), 1);
}

#[test]
fn a_retried_resize_happens_once_and_is_not_refused() {
    let (mut w, app, id) = running(whole(""));
    let [_lost] = w.send(app, resizing(id, 0, Grow, 4));
    assert_eq!(w.call(app, resizing(id, 0, Grow, 4)).resized.len(), 1);
    let next = w.call(app, Default::default());
    assert_eq!((next.resized.len(), next.refused_resizes.len(), w.has(app)), (0, 0, 4));
}
