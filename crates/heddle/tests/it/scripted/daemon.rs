//! Either kind of ResourceManager, on the same files.

use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use heddle_client::Cluster;
use heddle_testkit::{Daemon, Site, StockCluster, StockDaemon};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::local;

const FAIR_SCHEDULER: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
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
    queues: Queues,
}

enum Queues {
    Fair(String),
    Capacity(Site),
}

impl Files {
    /// `elements` go inside `<allocations>`.
    pub fn fair(elements: &str) -> Self {
        let site = Site::default().set("yarn.resourcemanager.scheduler.class", FAIR_SCHEDULER);
        Self { site, queues: Queues::Fair(format!("<allocations>{elements}</allocations>")) }
    }

    /// `lines` are `key = value`, without the keys' common `yarn.scheduler.capacity.`.
    pub fn capacity(lines: &str) -> Self {
        // Stock then places only on heartbeats, so a script decides when room appears.
        let lines = lines.lines().chain(["schedule-asynchronously.enable = false"]);
        let file = lines
            .filter_map(|line| line.trim().split_once(" = "))
            .fold(Site::default(), |file, (key, value)| file.set(&format!("yarn.scheduler.capacity.{key}"), value));
        Self { site: Site::default(), queues: Queues::Capacity(file) }
    }

    /// Sets a key of `yarn-site.xml`.
    pub fn set(self, key: &str, value: impl std::fmt::Display) -> Self {
        Self { site: self.site.set(key, value), ..self }
    }

    fn write_queues(&self, conf: &Path) {
        match &self.queues {
            Queues::Fair(file) => fs::write(conf.join("fair-scheduler.xml"), file).unwrap(),
            Queues::Capacity(file) => file.write(conf.join("capacity-scheduler.xml")),
        }
    }
}

/// A running ResourceManager. It dies when this is dropped. Starting stock's takes the JVM turn first.
pub struct Server {
    heddle: Option<Daemon>,
    home: StockCluster,
}

impl Server {
    pub fn start(kind: Kind, files: &Files) -> Self {
        // A thousand nodes need more sockets than a shell usually allows.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();

        // Scripts send heartbeats when they like. A long interval keeps a slow machine from making nodes overdue.
        let mut home = StockCluster::configure(&Site::default().set(HEARTBEAT_KEY, 300_000).with(&files.site));
        files.write_queues(&home.conf());
        if kind == Kind::Stock {
            home.start_daemons(&[StockDaemon::ResourceManager]);
            return Self { heddle: None, home };
        }
        let mut command = local::heddle(&["resourcemanager"]);
        let mut heddle = Daemon::start(command.env("HADOOP_CONF_DIR", home.conf()), &home.dir().join("heddle.log"));
        let listens = |service| TcpStream::connect(home.site().get(&format!("yarn.resourcemanager.{service}"))).is_ok();
        let services = ["address", "scheduler.address", "resource-tracker.address"];
        heddle.wait_until("heddle to listen", |_| services.into_iter().all(listens));
        Self { heddle: Some(heddle), home }
    }

    pub fn cluster(&self) -> Cluster {
        Cluster { timeout: Duration::from_secs(120), ..local::cluster_of(&self.home.conf()) }
    }

    /// heddle's resident heap and stacks, in kB.
    pub fn memory_kb(&self) -> i64 {
        let pid = self.heddle.as_ref().expect("only heddle's memory is measured: a JVM's follows its collector").pid();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let amount = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        amount.expect("the ResourceManager has ended").trim().parse().unwrap()
    }
}
