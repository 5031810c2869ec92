//! Scripted nodes and masters that drive heddle's or stock's ResourceManager over real RPC.
//!
//! Nothing runs in the background: a call is made when the script makes it, so the script fixes their order.

mod daemon;
mod master;
mod node;

use std::time::{Duration, Instant};

use heddle_client::{Cluster, Depth, Failover, ResourceManager};
use heddle_wire::proto::{self, QueueInfo, QueueStatistics, Resource};
use heddle_wire::protocols::tracker;

pub use self::daemon::{Files, HEARTBEAT_KEY, Kind, Server};
pub use self::master::Master;
use self::node::Launches;
pub use self::node::Node;

/// Leaves the processor to stock's scheduler thread, which works after the calls are answered.
const PAUSE: Duration = Duration::from_millis(10);

pub fn size(gigabytes: i64, vcores: i32) -> Resource {
    Resource { memory: Some(gigabytes * 1024), virtual_cores: Some(vcores), ..Default::default() }
}

/// A run of rounds in which no container started, ended or was under a warning.
///
/// It is counted in rounds as well as in time, so a stalled machine does not pass for a quiet cluster.
#[derive(Clone, Copy)]
pub struct Quiet {
    rounds: u32,
    since: Instant,
}

impl Quiet {
    fn begin() -> Self {
        Self { rounds: 0, since: Instant::now() }
    }

    pub fn has_lasted(self, rounds: u32, time: Duration) -> bool {
        self.rounds >= rounds && self.since.elapsed() >= time
    }

    /// Long past every timer that the scripts depend on.
    pub fn is_a_standstill(self) -> bool {
        self.has_lasted(300, Duration::from_secs(20))
    }
}

/// A ResourceManager with its nodes and masters.
pub struct ScriptedCluster {
    pub server: Server,
    pub nodes: Vec<Node>,
    pub masters: Vec<Master>,
    /// Shared by the nodes.
    pub tracker: Failover,
    pub quiet: Quiet,
    settings: Cluster,
    launches: Launches,
    nodes_ever: u32,
}

impl ScriptedCluster {
    pub fn start(kind: Kind, files: &Files) -> Self {
        let server = Server::start(kind, files);
        let settings = server.cluster();
        Self {
            server,
            nodes: Vec::new(),
            masters: Vec::new(),
            tracker: settings.tracker(),
            quiet: Quiet::begin(),
            settings,
            launches: Launches::default(),
            nodes_ever: 0,
        }
    }

    /// A connection for a node that is to call at the same time as others.
    pub fn new_tracker(&self) -> Failover {
        self.settings.tracker()
    }

    pub fn client(&self) -> ResourceManager {
        ResourceManager::new(&self.settings)
    }

    /// Neither kind places anything on these nodes before their first heartbeat.
    pub async fn add_nodes(&mut self, count: usize, size: Resource) {
        for _ in 0..count {
            let node = Node::register(&mut self.tracker, self.nodes_ever, size.clone(), self.launches.clone()).await;
            self.nodes.push(node);
            self.nodes_ever += 1;
        }
    }

    pub fn hosts(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.id.host().to_owned()).collect()
    }

    /// `queue` is a path below root.
    pub async fn add_master(&mut self, queue: &str, user: &str) -> &mut Master {
        let cluster = Cluster { user: user.to_owned(), ..self.settings.clone() };
        let master = Master::register(&cluster, queue, self.launches.clone()).await;
        self.quiet = Quiet::begin();
        self.masters.push_mut(master)
    }

    /// Every master calls, and then every node.
    pub async fn round(&mut self) {
        let mut eventful = false;
        for master in &mut self.masters {
            eventful |= !master.next.ask.is_empty();
            let reply = master.allocate().await;
            eventful |= !reply.allocated_containers.is_empty() || !reply.completed_container_statuses.is_empty();
            eventful |= is_warned(&reply);
        }
        for node in &mut self.nodes {
            eventful |= node.heartbeat(&mut self.tracker).await;
        }
        self.quiet = if eventful { Quiet::begin() } else { Quiet { rounds: self.quiet.rounds + 1, ..self.quiet } };
        tokio::time::sleep(PAUSE).await;
    }

    /// Runs rounds until `done`, which may also act between them. Fails if the cluster stands still first.
    pub async fn run_until(&mut self, what: &str, mut done: impl AsyncFnMut(&mut Self) -> bool) {
        self.quiet = Quiet::begin();
        while !done(self).await {
            if self.quiet.is_a_standstill() {
                panic!("the cluster stood still while waiting for {what}: {:?}", self.totals().await);
            }
            self.round().await;
        }
    }

    /// Finishes every application and takes every node away.
    pub async fn clear(&mut self) {
        for master in self.masters.drain(..) {
            master.finish().await;
        }
        self.run_until("the containers to end", async |cluster| {
            cluster.nodes.iter().all(|node| node.running.is_empty())
        })
        .await;
        for node in self.nodes.drain(..) {
            let request = proto::UnregisterNodeManagerRequest { node_id: Some(node.id) };
            self.tracker.call(&tracker::UNREGISTER, &request).await.unwrap();
        }
    }

    /// A queue with all below it.
    pub async fn queue_info(&self, path: &str) -> QueueInfo {
        self.client().queue(path, Depth::Descendants).await.unwrap().unwrap()
    }

    /// The ResourceManager's own figures for the whole cluster.
    pub async fn totals(&self) -> QueueStatistics {
        self.queue_info("root").await.queue_statistics.unwrap()
    }
}

fn is_warned(reply: &proto::AllocateResponse) -> bool {
    reply.preempt.as_ref().and_then(|message| message.contract.as_ref()).is_some_and(|due| !due.container.is_empty())
}
