//! Who gets what, where, and why not.
//!
//! ```text
//! partition ── root queue ── … ── leaf queue ── user ── application ── ask        (each level in rank order)
//!     └─────── racks ── nodes ── containers, holds                                (trees of free space)
//! ```
//!
//! [`Scheduler::place`] walks down the first line to the best ask, checks its limits, and finds it a node in the second.
//!
//! - An **ask** is one application's demand for containers of one priority and size.
//! - A **class** is all the asks of one size. Each level knows the classes below it as a bit mask.
//! - A **gate** is a partition, queue or user that has closed a class, which hides all its members in one step.
//! - A **lane** is the state of a queue, user or application in one partition.
//! - A **hold** fences part of a node for an ask that does not fit yet. A **claim** is a hold backed by preemption.

mod application;
mod ask;
mod audit;
mod class;
mod container;
mod lanes;
mod ledger;
mod measure;
mod node;
mod partition;
mod placement;
mod preemption;
mod queue;
mod rank;
mod ranked_set;
mod reason;
mod recovery;
mod shares;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_model::policy::Policy;
use heddle_model::{ApplicationId, Name, Resources, Timestamp};
use rustc_hash::FxHashMap;

pub use application::{AdmissionError, AdmissionRequest, Admitted, Ending, MAX_UNDELIVERED};
pub use ask::{AskError, AskKey, AskRow, Delivery, Place};
pub use container::Container;
pub use ledger::Usage;
pub use node::{NodeLoad, NodeStatus};
pub use partition::{LabelError, LabelView};
pub use queue::{ApplicationCounts, MappingError, PartitionView, QueueRights, QueueState, QueueView, ReloadError};
pub use reason::{Cause, Reason, Remedy, Shortfall, Value};
pub use recovery::{AbsentNodes, RecoveredContainer};
pub use table::{AppIx, ContainerIx, NodeIx};

use application::Application;
use ask::Ask;
use node::Node;
use partition::Partition;
use placement::Hold;
use queue::{Queue, User};
use table::{AskIx, HoldIx, PartitionIx, QueueIx, Table, UserIx};

/// How often [`Scheduler::tick`] is due.
pub const TICK: Duration = Duration::from_millis(500);

/// Something that the scheduler decided and its owner must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    MasterPlaced(ContainerIx),
    /// The container now has the size that [`Scheduler::grow`] asked for. It had `from`.
    Grown {
        container: ContainerIx,
        from: Resources,
    },
    /// The container's warning has run out.
    Preempt(ContainerIx),
}

pub struct Scheduler {
    /// The queues' own settings have moved into `queues`.
    policy: Policy,
    heartbeat_interval: Duration,
    now: Timestamp,
    started: Timestamp,
    /// Breaks ties by age.
    next_seq: u32,

    partitions: Table<PartitionIx, Partition>,
    nodes: Table<NodeIx, Node>,
    nodes_by_host: FxHashMap<Name, Vec<NodeIx>>,
    /// How many nodes have each capacity.
    node_shapes: BTreeMap<Resources, u32>,
    largest_node: Resources,
    absent_nodes: Option<AbsentNodes>,

    queues: Table<QueueIx, Queue>,
    queues_by_path: BTreeMap<Name, QueueIx>,
    queues_by_name: FxHashMap<Name, Vec<QueueIx>>,
    users: Table<UserIx, User>,
    /// Guarantees, maximums and ranks must be worked out again before the next decision.
    stale_limits: bool,
    stale_shares: bool,

    apps: Table<AppIx, Application>,
    apps_by_id: FxHashMap<ApplicationId, AppIx>,
    running_by_user: FxHashMap<Name, u32>,
    /// Applications that wait for a limit on running applications, in the order they will start.
    waiting_apps: BTreeSet<(rank::Rank, AppIx)>,
    room_to_run: bool,

    asks: Table<AskIx, Ask>,
    /// Asks that found no room on a host or rack that they name.
    waiting_at: FxHashMap<Name, BTreeSet<AskIx>>,
    locality_timers: BTreeSet<(Timestamp, AskIx)>,
    named_places: usize,

    containers: Table<ContainerIx, Container>,
    holds: Table<HoldIx, Hold>,
    /// Warned containers, by the time of their kill.
    victims: BTreeSet<(Timestamp, ContainerIx)>,
    next_preemption: Timestamp,

    decisions: Vec<Decision>,
    work: u64,
}

impl Scheduler {
    pub fn new(mut policy: Policy, heartbeat_interval: Duration, now: Timestamp) -> Self {
        let root = queue::take_root(&mut policy);
        let mut scheduler = Self {
            policy,
            heartbeat_interval,
            now,
            started: now,
            next_seq: 0,
            partitions: Table::default(),
            nodes: Table::default(),
            nodes_by_host: FxHashMap::default(),
            node_shapes: BTreeMap::new(),
            largest_node: Resources::ZERO,
            absent_nodes: None,
            queues: Table::default(),
            queues_by_path: BTreeMap::new(),
            queues_by_name: FxHashMap::default(),
            users: Table::default(),
            stale_limits: true,
            stale_shares: true,
            apps: Table::default(),
            apps_by_id: FxHashMap::default(),
            running_by_user: FxHashMap::default(),
            waiting_apps: BTreeSet::new(),
            room_to_run: false,
            asks: Table::default(),
            waiting_at: FxHashMap::default(),
            locality_timers: BTreeSet::new(),
            named_places: 0,
            containers: Table::default(),
            holds: Table::default(),
            victims: BTreeSet::new(),
            next_preemption: now,
            decisions: Vec::new(),
            work: 0,
        };
        scheduler.partitions.insert(Partition::new("".into(), true));
        scheduler.declare_queues(root, None, &mut BTreeSet::new());
        scheduler
    }

    /// The policy in force, without its queues.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// The work that is driven by time and not by events: lapses, lending, preemption and tidying.
    pub fn tick(&mut self) {
        self.drop_idle_queues();
        self.shrink_tables();
        if self.apps.is_empty() {
            return;
        }
        self.refresh();
        self.review_holds();
        self.reopen_timed_gates();
        for partition in self.partitions.iter_mut() {
            partition.may_lend = !partition.exclusive;
        }
        self.expire_warnings();
    }

    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions)
    }

    /// A running count of elementary steps. Tests bound it, as they may not read a clock.
    pub fn work(&self) -> u64 {
        self.work
    }

    pub fn open_asks(&self) -> usize {
        self.asks.len()
    }

    fn next_seq(&mut self) -> u32 {
        self.next_seq = self.next_seq.wrapping_add(1);
        self.next_seq
    }

    fn shrink_tables(&mut self) {
        self.containers.shrink();
        self.asks.shrink();
        self.apps.shrink();
        self.users.shrink();
        if self.apps.is_empty() {
            (self.apps_by_id, self.waiting_at) = Default::default();
        }
    }
}
