//! The five outages that heddle exists to rule out, each at its reported size.

use std::time::Duration;

use heddle_cluster::{Cause, Settings};
use heddle_config::{Configuration, SchedulerSettings};
use heddle_model::Resources;
use heddle_sim::{AskStyle, Checking, Job, Network, NodeSpec, Stage, World};

const FAIR_SCHEDULER: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
const GB: Resources = Resources::new(1024, 1);
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn fair_world(queues: &str, size_based: bool, seed: u64) -> World {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("fair-scheduler.xml");
    std::fs::write(&file, format!("<allocations>{queues}</allocations>")).unwrap();
    let conf = Configuration::from_pairs([
        ("yarn.resourcemanager.scheduler.class", FAIR_SCHEDULER),
        ("yarn.scheduler.fair.allocation.file", file.to_str().unwrap()),
        ("yarn.scheduler.fair.sizebasedweight", &size_based.to_string()),
        ("yarn.scheduler.maximum-allocation-mb", "65536"),
        ("yarn.scheduler.maximum-allocation-vcores", "24"),
    ]);
    World::new(Settings::default(), SchedulerSettings::read(&conf).unwrap().value.policy, seed)
}

fn add_nodes(world: &mut World, count: usize, capacity: Resources) {
    for index in 0..count {
        world.add_node(NodeSpec::numbered(index, capacity), Duration::from_millis(index as u64 % 20 * 50));
    }
}

#[test]
fn yarn_4852_heartbeats_never_back_up_behind_eager_masters() {
    const SLOTS: u64 = 1200 * 8;
    let mut world = fair_world("", false, 1);
    world.checking = Checking::Every(500);
    add_nodes(&mut world, 1200, GB.times(8));
    for index in 0..93 {
        let job = Job::new(&format!("q{}", index % 20), vec![Stage::new(1000, GB, Duration::from_millis(250))]);
        world.add_job(Job { pause: Duration::from_millis(10), ..job }, Duration::ZERO);
    }

    while world.tally.jobs_finished < 93 {
        world.run_for(Duration::from_millis(100)).unwrap();
        assert!(world.cluster.scheduler().containers().count() as u64 <= SLOTS);
        assert!(world.tally.tasks_run - world.tally.tasks_heard <= SLOTS, "completions are piling up");
        assert!(world.now().0 < 30_000, "{:?}", world.tally);
    }

    assert_eq!(world.cluster.node_counts().running, 1200);
    assert_eq!((world.tally.granted, world.tally.tasks_heard), (93_000, 93_000));
}

#[test]
fn yarn_1458_placement_goes_on_when_every_weight_is_zero() {
    let queues = r#"<queue name="a"><weight>0</weight></queue><queue name="b"><weight>0</weight></queue>"#;
    let mut world = fair_world(queues, true, 1);
    add_nodes(&mut world, 4, GB.times(8));
    // These have one task now and the next in an hour, and so no demand and a size-based weight of zero.
    for queue in ["a", "a", "b"] {
        let stage = Stage { arrival: seconds(3600), ..Stage::new(2, GB, seconds(1)) };
        world.add_job(Job::new(queue, vec![stage]), Duration::ZERO);
    }
    let busy = ["a", "b"].map(|queue| {
        world.add_job(Job { master: Some(GB), ..Job::new(queue, vec![Stage::new(60, GB, seconds(1))]) }, seconds(10))
    });

    world.run_for(seconds(60)).unwrap();

    assert!(busy.iter().all(|&job| world.end_of(job).is_some()), "{:?}", world.cluster.reasons());
    assert_eq!(world.tally.tasks_heard, 3 + 120);
    assert!(world.tally.longest_step < 1000, "{:?}", world.tally);
}

fn reported_queues() -> String {
    let table = [
        ("100000 mb, 30 vcores", "422280 mb, 132 vcores", "0.5f"),
        ("25000 mb, 20 vcores", "600280 mb, 150 vcores", "0.6f"),
        ("100000 mb, 30 vcores", "647280 mb, 132 vcores", "0.8f"),
        ("80000 mb, 20 vcores", "120000 mb, 30 vcores", "0.5f"),
    ];
    let queue = |(index, (min, max, share))| {
        format!(
            r#"<queue name="queue{index}"><minResources>{min}</minResources><maxResources>{max}</maxResources>
               <maxAMShare>{share}</maxAMShare><maxRunningApps>50</maxRunningApps>
               <minSharePreemptionTimeout>9000000000</minSharePreemptionTimeout>
               <fairSharePreemptionTimeout>9000000000</fairSharePreemptionTimeout></queue>"#
        )
    };
    (1..).zip(table).map(queue).collect()
}

#[test]
fn yarn_7474_large_asks_cannot_freeze_the_cluster() {
    let mut world = fair_world(&reported_queues(), false, 1);
    add_nodes(&mut world, 15, Resources::new(75_000, 25));
    let managed = |queue: u64, stages| Job {
        master: Some(Resources::new(2048, 1)),
        ..Job::new(&format!("queue{queue}"), stages)
    };
    // Each running job keeps a large container until its small tasks, which are yet to come, have run.
    for index in 0..15 {
        let small = Stage { arrival: seconds(2), ..Stage::new(30, Resources::new(4096, 1), seconds(5)) };
        let large = Stage::new(1, Resources::new(36_864, 6), seconds(200));
        world.add_job(managed(index % 3 + 1, vec![large, small]), seconds(2));
    }
    let hosts: Vec<_> =
        (0..15).map(|index| NodeSpec::numbered(index, GB)).map(|node| (node.id.host, node.rack)).collect();
    let large = Stage { hosts, ..Stage::new(11, Resources::new(40_960, 8), seconds(20)) };
    let reserver = world.add_job(managed(3, vec![large]), seconds(10));
    let small = |index| managed(index % 4 + 1, vec![Stage::new(4, GB, seconds(2))]);
    let latecomers: Vec<_> = (0..20).map(|index| world.add_job(small(index), seconds(15 + index))).collect();

    for _ in 0..120 {
        world.run_for(seconds(1)).unwrap();
        let held = world.cluster.nodes(&[], None).entries.iter().filter(|node| !node.held.is_zero()).count();
        assert!(held <= 1, "{held} of 15 nodes are held");
    }
    assert!(latecomers.iter().all(|&job| world.end_of(job).is_some()), "{:?}", world.cluster.reasons());
    let waiting = world.cluster.reasons().remove(&world.application_of(reserver).unwrap()).unwrap();
    assert!(
        matches!(waiting.cause, Cause::NoRoom { .. } | Cause::Draining { .. } | Cause::QueueMaximum { .. }),
        "{waiting:?}"
    );

    world.run_to_end().unwrap();
    assert_eq!((world.tally.jobs_finished, world.tally.jobs_lost), (36, 0));
}

#[test]
fn yarn_7474_a_large_ask_gets_its_turn_under_a_stream_of_small_ones() {
    let mut world = fair_world("", false, 1);
    add_nodes(&mut world, 15, GB.times(16));
    let stream = Stage { duration: (seconds(1), seconds(8)), ..Stage::new(1_000_000, GB, seconds(1)) };
    world.add_job(Job::new("small", vec![stream]), Duration::ZERO);
    let large =
        world.add_job(Job::new("large", vec![Stage::new(3, Resources::new(15_360, 1), seconds(1))]), seconds(10));
    world.checking = Checking::Every(50);

    world.run_for(seconds(60)).unwrap();

    assert!(world.end_of(large).is_some(), "{:?}", world.cluster.reasons());
}

/// The core's work for 20 containers of each of 500 applications on 4,000 nodes, after each has spent these priorities.
fn work_after_spending(priorities: usize) -> u64 {
    let mut world = fair_world("", false, 1);
    world.checking = Checking::Never;
    add_nodes(&mut world, 4000, GB.times(64));
    let mut stages = vec![Stage::new(1, GB, Duration::from_millis(250)); priorities];
    stages.extend([Stage::new(1, GB, seconds(8)), Stage { follows: true, ..Stage::new(20, GB, FOR_EVER) }]);
    for index in 0..500 {
        world.add_job(Job::new(&format!("q{}", index % 20), stages.clone()), seconds(2));
    }
    world.run_for(seconds(9)).unwrap();
    assert_eq!(world.tally.tasks_heard, 500 * priorities as u64);
    assert_eq!(world.cluster.scheduler().open_asks(), 0, "spent priorities take memory");

    let before = (world.cluster.scheduler().work(), world.tally.granted);
    world.run_for(seconds(6)).unwrap();
    assert_eq!(world.tally.granted - before.1, 500 * 20);
    world.cluster.scheduler().work() - before.0
}

#[test]
fn yarn_5540_spent_priorities_cost_nothing() {
    assert_eq!(work_after_spending(500), work_after_spending(0));
}

#[test]
fn yarn_11702_twenty_asked_is_twenty_granted() {
    let executor = Resources::new(1408, 1);
    let mut world = fair_world("", false, 1);
    // Room for eight appears between each two of the master's calls, so each count that it sends is out of date.
    for index in 0..5 {
        let node = NodeSpec::numbered(index, Resources::new(8 * 2048, 8));
        world.add_node(node, Duration::from_millis(500 + 3000 * index as u64));
    }
    let job = Job { pause: seconds(3), ..Job::new("spark", vec![Stage::new(20, executor, FOR_EVER)]) };
    let spark = world.add_job(job, Duration::ZERO);

    let mut received = Vec::new();
    for _ in 0..6 {
        world.run_for(seconds(3)).unwrap();
        received.push(world.received_by(spark)[0]);
    }

    assert_eq!(received, [8, 16, 20, 20, 20, 20]);
    assert_eq!(world.cluster.scheduler().containers().count(), 20);
}

#[test]
fn yarn_11702_holds_however_calls_and_grants_interleave() {
    for seed in 0..300 {
        let style = [AskStyle::Lagging, AskStyle::Exact, AskStyle::RisesOnly][seed as usize % 3];
        let mut world = fair_world("", false, seed);
        world.network = Network { lose_call: 0.15, lose_reply: 0.25, delay_call: 0.15, repeat_call: 0.25 };
        let mut rng = fastrand::Rng::with_seed(seed);
        for index in 0..12 {
            let node = NodeSpec::numbered(index, GB.times(rng.i64(3..9)));
            world.add_node(node, Duration::from_millis(rng.u64(0..60) * 250));
        }
        let stage = Stage { arrival: Duration::from_millis(rng.u64(0..3) * 400), ..Stage::new(20, GB, FOR_EVER) };
        let pause = Duration::from_millis(rng.u64(1..8) * 250);
        let job = world.add_job(Job { style, pause, ..Job::new("spark", vec![stage]) }, Duration::ZERO);
        world.run_for(seconds(25)).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        world.network = Network::default();
        world.run_for(seconds(15)).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));

        assert_eq!(world.cluster.scheduler().containers().count(), 20, "seed {seed}");
        assert!(style == AskStyle::Lagging || world.received_by(job) == [20], "seed {seed}");
    }
}
