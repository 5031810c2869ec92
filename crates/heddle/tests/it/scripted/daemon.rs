//! Either kind of ResourceManager, on the same files.

use std::env;
use std::time::Duration;

use heddle_client::Cluster;
use heddle_testkit::{Daemon, Site, StockCluster, StockDaemon, allow_many_open_files, status_kilobytes};

use crate::local;
use crate::resourcemanager::{CLIENT, MASTER, TRACKER, start_daemon};

pub const HEARTBEAT_KEY: &str = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Heddle,
    Stock,
}

impl Kind {
    /// heddle, unless `HEDDLE_TEST_AGAINST=stock`.
    pub fn under_test() -> Self {
        match env::var("HEDDLE_TEST_AGAINST").unwrap_or_default().as_str() {
            "" | "heddle" => Self::Heddle,
            "stock" => Self::Stock,
            other => panic!("HEDDLE_TEST_AGAINST is `{other}`: use `heddle` or `stock`"),
        }
    }
}

/// What an operator would copy from one ResourceManager to the other.
pub struct Files {
    site: Site,
    queue_file: &'static str,
    queues: String,
}

impl Files {
    /// `elements` go inside `<allocations>`.
    pub fn fair(elements: &str) -> Self {
        let queues = format!("<allocations>{elements}</allocations>");
        Self { site: Site::fair_scheduler(), queue_file: "fair-scheduler.xml", queues }
    }

    /// `lines` are `key = value`, without the keys' common `yarn.scheduler.capacity.`.
    pub fn capacity(lines: &str) -> Self {
        // Stock then places only on heartbeats, so a script decides when room appears.
        let lines = lines.lines().chain(["schedule-asynchronously.enable = false"]);
        let file = lines
            .filter_map(|line| line.trim().split_once(" = "))
            .fold(Site::default(), |file, (key, value)| file.set(&format!("yarn.scheduler.capacity.{key}"), value));
        Self { site: Site::default(), queue_file: "capacity-scheduler.xml", queues: file.to_xml() }
    }

    /// Sets a key of `yarn-site.xml`.
    pub fn set(self, key: &str, value: impl std::fmt::Display) -> Self {
        Self { site: self.site.set(key, value), ..self }
    }
}

/// A running ResourceManager. It dies when this is dropped. Starting stock's takes the JVM turn first.
pub struct Server {
    heddle: Option<Daemon>,
    files: StockCluster,
}

impl Server {
    pub fn start(kind: Kind, config: &Files) -> Self {
        allow_many_open_files();

        // Scripts send heartbeats when they like. A long interval keeps a slow machine from making nodes overdue.
        let site = Site::default().set(HEARTBEAT_KEY, 300_000).with(&config.site);
        let mut files = StockCluster::configure(&site).with_file(config.queue_file, &config.queues);
        if kind == Kind::Stock {
            files.start_daemons(&[StockDaemon::ResourceManager]);
            return Self { heddle: None, files };
        }
        let mut heddle = start_daemon(&files, "resourcemanager");
        files.wait_for_ports(&mut heddle, &[CLIENT.1, MASTER.1, TRACKER.1]);
        Self { heddle: Some(heddle), files }
    }

    pub fn cluster(&self) -> Cluster {
        Cluster { timeout: Duration::from_secs(120), ..local::cluster_of(&self.files.conf()) }
    }

    /// heddle's resident heap and stacks, in kB.
    pub fn memory_kb(&self) -> i64 {
        let pid = self.heddle.as_ref().expect("only heddle's memory is measured: a JVM's follows its collector").pid();
        status_kilobytes(pid, "RssAnon").expect("the ResourceManager has ended").cast_signed()
    }
}
