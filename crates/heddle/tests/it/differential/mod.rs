//! The same contended workloads on stock 3.5.0 and on heddle, side by side.
//!
//! Run with `--nocapture` to see where each settles.

mod capacity;
mod fair;
mod queue_info;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use heddle_testkit::{JvmTurn, jvm_turn};
use heddle_wire::proto::Resource;
use serde_json::Value;

use crate::scripted::{Files, HEARTBEAT_KEY, Kind, ScriptedCluster, size};

/// More containers than the cluster ever has room for.
const MANY: usize = 500;
const QUIET_ROUNDS: u32 = 15;
const DIFFERENCES: &str = include_str!("../../../../../docs/differences.md");

/// Gigabytes and vcores in use, by `queue` and by `queue/user`.
type Usage = BTreeMap<String, [i64; 2]>;
/// Gigabytes, by the keys of a [`Usage`].
type Expected<'a> = &'a [(&'a str, i64)];

/// Both ResourceManagers on the same files. Each workload has six new nodes, with 120 GB and 120 vcores in all.
struct Pair {
    /// Stock, then heddle.
    clusters: [ScriptedCluster; 2],
    /// How long all must be quiet, for the planners of preemption to have had their say.
    quiet_time: Duration,
    workload: &'static str,
    /// The largest container of the workload, which is the tolerance.
    largest: [i64; 2],
    asked_mb: BTreeMap<String, i64>,
    faults: Vec<String>,
    _turn: JvmTurn,
}

impl Pair {
    fn without_preemption(files: Files) -> Self {
        Self::start(&files, Duration::ZERO)
    }

    fn with_preemption(files: Files) -> Self {
        // Stock's Fair scheduler waits 10 s and four heartbeats before it preempts for an application again.
        Self::start(&files.set(HEARTBEAT_KEY, 1000), Duration::from_millis(1500))
    }

    fn start(files: &Files, quiet_time: Duration) -> Self {
        let _turn = jvm_turn();
        let clusters = [Kind::Stock, Kind::Heddle].map(|kind| ScriptedCluster::start(kind, files));
        Self {
            clusters,
            quiet_time,
            workload: "",
            largest: [0; 2],
            asked_mb: BTreeMap::new(),
            faults: Vec::new(),
            _turn,
        }
    }

    /// The nodes are silent until the first settling, so the applications that come before it start level.
    async fn begin(&mut self, workload: &'static str) {
        (self.workload, self.largest, self.asked_mb) = (workload, [0; 2], BTreeMap::new());
        for cluster in &mut self.clusters {
            cluster.clear().await;
            cluster.add_nodes(6, size(20, 20)).await;
        }
    }

    /// Starts an application that asks for `count` containers, as `queue/user`.
    async fn submit(&mut self, owner: &str, count: usize, size: Resource) {
        let (queue, user) = owner.split_once('/').unwrap();
        self.largest = [0, 1].map(|i| self.largest[i].max(amounts(&size)[i]));
        for cluster in &mut self.clusters {
            cluster.add_master(queue, user).await.ask(count, size.clone());
        }
        *self.asked_mb.entry(queue.to_owned()).or_default() += count as i64 * size.memory();
        if self.clusters[0].nodes.iter().all(|node| node.running.is_empty()) {
            self.wait_for_stocks_demand(queue).await;
        }
    }

    /// Stock's Fair scheduler counts demand on a timer. While it has counted only some of the applications, it gives
    /// them all that it can.
    async fn wait_for_stocks_demand(&mut self, queue: &str) {
        let (stock, deadline) = (&mut self.clusters[0], Instant::now() + Duration::from_secs(60));
        stock.masters.last_mut().unwrap().allocate().await;
        loop {
            let document: Value = stock.server.cluster().rest("/ws/v1/cluster/scheduler").await.unwrap();
            let path = format!("root.{queue}");
            let Some(found) = fair_queue(&document["scheduler"]["schedulerInfo"]["rootQueue"], &path) else { return };
            let demand = &found["demandResources"]["memory"];
            if *demand == self.asked_mb[queue] || *demand == found["maxResources"]["memory"] {
                return;
            }
            assert!(Instant::now() < deadline, "stock never counted the demand of {found}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Starts an application for each owner, which asks for `count` containers of 2 GB.
    async fn submit_each(&mut self, owners: &[&str], count: usize) {
        for owner in owners {
            self.submit(owner, count, size(2, 1)).await;
        }
    }

    /// Begins a workload in which `early` has filled the cluster when `late` asks for many containers of `late_size`.
    async fn late_arrival(&mut self, workload: &'static str, early: &str, late: &str, late_size: Resource) {
        self.begin(workload).await;
        self.submit(early, MANY, size(2, 1)).await;
        for cluster in &mut self.clusters {
            let is_full =
                async |cluster: &mut ScriptedCluster| cluster.nodes.iter().all(|node| node.running.len() == 10);
            cluster.run_until("the cluster to fill", is_full).await;
        }
        self.submit(late, MANY, late_size).await;
    }

    /// Finishes every container that now runs, one on each node in each round.
    async fn turn_over(&mut self) {
        for cluster in &mut self.clusters {
            let mut old: Vec<Vec<_>> =
                cluster.nodes.iter().map(|node| node.running.iter().map(|container| container.id).collect()).collect();
            while old.iter().any(|ids| !ids.is_empty()) {
                for (node, ids) in cluster.nodes.iter_mut().zip(&mut old) {
                    let id = ids.pop();
                    node.finish(|container| Some(container.id) == id);
                }
                cluster.round().await;
            }
        }
    }

    /// Both must settle within one container of each other, for every queue and user, and of `expected`.
    async fn agree_on(&mut self, expected: Expected<'_>) {
        let largest = self.largest;
        self.settle(|[stock, heddle]| {
            let is_close = |key| (0..2).all(|i| (stock[key][i] - heddle[key][i]).abs() <= largest[i]);
            stock.keys().all(is_close) && [stock, heddle].iter().all(|usage| meets(usage, expected, largest[0]))
        })
        .await;
    }

    /// They settle apart, for the reason in this row of `docs/differences.md`.
    async fn differ(&mut self, row: &str, right: impl Fn(&[Usage; 2]) -> bool) {
        assert_documented(row);
        self.settle(right).await;
    }

    /// Runs until both are quiet in a state that is `right`. A wrong state counts only once both stand still, so a
    /// slow machine delays the verdict and does not change it.
    async fn settle(&mut self, right: impl Fn(&[Usage; 2]) -> bool) {
        loop {
            self.round().await;
            let usages = self.clusters.each_ref().map(usage);
            let is_quiet = self.clusters.iter().all(|cluster| cluster.quiet.has_lasted(QUIET_ROUNDS, self.quiet_time));
            let is_right = is_quiet && right(&usages);
            if is_right || self.stands_still() {
                let outcome = format!("{}\n  stock  {:?}\n  heddle {:?}", self.workload, usages[0], usages[1]);
                println!("{outcome}");
                self.faults.extend((!is_right).then_some(outcome));
                return;
            }
        }
    }

    async fn round(&mut self) {
        let [stock, heddle] = &mut self.clusters;
        tokio::join!(stock.round(), heddle.round());
    }

    fn stands_still(&self) -> bool {
        self.clusters.iter().all(|cluster| cluster.quiet.is_a_standstill())
    }

    fn conclude(self) {
        assert!(self.faults.is_empty(), "these did not settle as expected:\n{}", self.faults.join("\n"));
    }
}

fn fair_queue<'a>(queue: &'a Value, path: &str) -> Option<&'a Value> {
    let below = || queue["childQueues"]["queue"].as_array()?.iter().find_map(|child| fair_queue(child, path));
    if queue["queueName"] == path { Some(queue) } else { below() }
}

fn assert_documented(row: &str) {
    assert!(DIFFERENCES.contains(&format!("\n| {row} |")), "docs/differences.md has no row `{row}`");
}

fn amounts(size: &Resource) -> [i64; 2] {
    [size.memory() / 1024, size.virtual_cores().into()]
}

/// By the containers that the masters hold.
fn usage(cluster: &ScriptedCluster) -> Usage {
    let mut usage = Usage::new();
    for master in &cluster.masters {
        for key in [master.queue.clone(), format!("{}/{}", master.queue, master.user)] {
            let sum = usage.entry(key).or_default();
            for held in master.held.values().map(|container| amounts(container.resource.as_ref().unwrap())) {
                *sum = [sum[0] + held[0], sum[1] + held[1]];
            }
        }
    }
    usage
}

fn meets(usage: &Usage, expected: Expected<'_>, tolerance: i64) -> bool {
    expected.iter().all(|&(key, gigabytes)| (usage[key][0] - gigabytes).abs() <= tolerance)
}
