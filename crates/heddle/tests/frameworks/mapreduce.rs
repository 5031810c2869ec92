//! Stock's TeraGen, TeraSort and TeraValidate.

use std::fs;

use heddle_testkit::{Hadoop, Site};
use heddle_wire::proto::NodeState;

use crate::cluster::{Cluster, Kind, NODES, other_node};
use crate::gate::Gate;
use crate::job::Job;

/// Room for a master and two tasks, so that [`MAPS`] cannot all start on one node.
pub const NODE_MB: u32 = 3 * 512;
pub const MAPS: usize = 4;
const RECORD_BYTES: usize = 100;

/// A TeraSort of `/in` to `/out`, whose reducers wait at a gate once all the maps have ended.
pub struct Sort {
    pub job: Job,
    pub gate: Gate,
}

impl Sort {
    pub fn submit(cluster: &Cluster, release: Hadoop, reducers: usize, settings: &Site) -> Self {
        let gate = Gate::new(cluster.dir().join("terasort-gate"), MAPS);
        let settings = (settings.clone())
            .set("mapreduce.job.reduces", reducers)
            .set("mapreduce.job.reduce.slowstart.completedmaps", 1)
            .set("mapreduce.map.env", gate.as_java_home())
            .set("mapreduce.reduce.env", gate.as_java_home());
        let mut command = release.example(&cluster.conf(), "terasort", &settings);
        Self { job: Job::submit(cluster, "terasort", command.args(["/in", "/out"])), gate }
    }

    /// Waits until no map output has been fetched and all of it lies on the nodes, some on each.
    pub fn wait_for_maps_on_both_nodes(&self, cluster: &Cluster) {
        let maps = &self.job.wait_at(cluster, &self.gate, MAPS + 1)[..MAPS];
        assert!(NODES.iter().all(|node| maps.iter().any(|host| host == node)), "the maps ran on {maps:?}");
    }

    /// Lets the job end, checks every byte of its output, and returns how many tasks it started in all.
    pub fn finish(mut self, cluster: &Cluster) -> usize {
        self.gate.open();
        self.job.succeeds_on_attempt(cluster, 1);
        let (input, output) = (merged(cluster, "in"), merged(cluster, "out"));
        let mut records: Vec<_> = input.chunks(RECORD_BYTES).collect();
        records.sort_unstable();
        assert!(!output.is_empty() && output == records.concat(), "the output is not the input, sorted");
        self.gate.arrivals().len()
    }
}

fn merged(cluster: &Cluster, dir: &str) -> Vec<u8> {
    let local = cluster.dir().join(format!("{dir}.records"));
    cluster.hdfs.dfs(&["-getmerge", &format!("/{dir}/part-*"), local.to_str().unwrap()]);
    fs::read(local).unwrap()
}

/// Records with scattered, distinct keys, for tests that need not spend five JVMs on TeraGen.
pub fn write_input(cluster: &Cluster) {
    let record = |row: usize| format!("{:010}{row:089}\n", row * 2_654_435_761 % 9_999_999_967);
    for part in 0..MAPS {
        let records: String = (0..2500).map(|row| record(row * MAPS + part)).collect();
        cluster.hdfs.write(&format!("/in/part-{part}"), records);
    }
}

pub fn master_on(host: &str) -> Site {
    Site::default().set("mapreduce.job.am.strict-locality", host)
}

pub fn validate(cluster: &Cluster, release: Hadoop, settings: &Site) -> Job {
    let mut command = release.example(&cluster.conf(), "teravalidate", settings);
    Job::submit(cluster, "teravalidate", command.args(["/out", "/report"]))
}

/// A node dies under each of the three: with maps, with maps' output, and with the master.
#[test]
fn as_root_teragen_terasort_and_teravalidate_each_outlive_a_node() {
    let mut cluster = Cluster::for_node_loss(NODE_MB, &Site::default());
    let release = Hadoop::default();

    let gate = Gate::new(cluster.dir().join("teragen-gate"), 0);
    let settings = Site::default().set("mapreduce.job.maps", MAPS).set("mapreduce.map.env", gate.as_java_home());
    let mut command = release.example(&cluster.conf(), "teragen", &settings);
    let mut generate = Job::submit(&cluster, "teragen", command.args(["100000", "/in"]));
    generate.wait_at(&cluster, &gate, MAPS);
    let victim = other_node(&generate.master_host(&cluster));
    cluster.kill_node(victim);
    gate.open();
    generate.succeeds_on_attempt(&cluster, 1);
    assert!(gate.arrivals().len() > MAPS, "the dead node's maps run again");
    bring_back(&mut cluster, victim);

    let sort = Sort::submit(&cluster, release, 2, &Site::default());
    sort.wait_for_maps_on_both_nodes(&cluster);
    let victim = other_node(&sort.job.master_host(&cluster));
    cluster.kill_node(victim);
    assert!(sort.finish(&cluster) > MAPS + 2, "the maps whose output is lost run again");
    bring_back(&mut cluster, victim);

    let gate = Gate::new(cluster.dir().join("teravalidate-gate"), 0);
    // The second master takes over the first one's maps, and learns that their output is lost only from the reducer.
    let settings = Site::default()
        .set("mapreduce.reduce.shuffle.connect.timeout", 2000)
        .set("mapreduce.reduce.shuffle.max-fetch-failures-notifications", 1)
        .set("mapreduce.job.reduce.slowstart.completedmaps", 1)
        .set("mapreduce.reduce.env", gate.as_java_home());
    let mut check = validate(&cluster, release, &settings);
    check.wait_at(&cluster, &gate, 1);
    cluster.kill_node(&check.master_host(&cluster));
    gate.open();
    check.succeeds_on_attempt(&cluster, 2);
    assert_eq!(cluster.hdfs.dfs(&["-cat", "/report/part-*"]), "checksum\tc327a1c42c28\n");
}

fn bring_back(cluster: &mut Cluster, host: &str) {
    cluster.start(host, Kind::Heddle);
    cluster.wait_for_nodes(NodeState::Running, &NODES);
}
