//! Nodes, from registration until they are forgotten.
//!
//! ```text
//!          ┌─▶ Unhealthy ─┐
//! Running ◀┴──────────────┴─▶ Decommissioning ─▶ Decommissioned
//!    any of these three ─▶ Lost, Shutdown or Decommissioned ─▶ (registers again) Running
//! ```

mod admin;
mod heartbeat;
mod labels;
mod lifecycle;
mod report;
mod store;

use std::fmt;
use std::sync::Arc;

use heddle_model::{Name, NodeId, Resources, Timestamp};
use heddle_scheduler::NodeIx;

pub use admin::{Decommission, HostLists};
pub use heartbeat::{ContainerStatus, Heartbeat, HeartbeatReply, NodeOrders};
pub use lifecycle::{NodeRefusal, NodeRegistration};
pub use report::{NodeCounts, NodeReport};
pub use store::{NodeKey, Nodes};

use crate::SavedNode;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    pub id: NodeId,
    pub http_port: u16,
    pub rack: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    Running,
    Unhealthy,
    Decommissioning,
    Decommissioned,
    Lost,
    Shutdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub healthy: bool,
    pub report: Name,
    pub checked: Timestamp,
}

pub struct Node {
    pub state: NodeState,
    /// Its entry in the scheduler, while it is running or decommissioning.
    pub space: Option<NodeIx>,
    pub last_heard: Timestamp,
    /// It has missed two heartbeats, or sent none yet.
    pub quiet: bool,
    /// Counts its reports, to find the containers that one leaves out.
    pub reports: u32,
    /// How many of its containers it has reported.
    pub running: u32,
    /// How many unfinished applications have had containers on it. It may hold their shuffle data.
    pub applications: u32,
    /// The earliest that one of its containers could be overdue to start, or to confirm a growth.
    pub review_at: Option<Timestamp>,
    pub response_id: i32,
    /// What its next heartbeat is told.
    pub orders: NodeOrders,
    /// What its last one was, in case that is repeated.
    pub last_orders: Option<Arc<NodeOrders>>,
    pub address: Arc<NodeAddress>,
    pub health: Health,
    pub capacity: Resources,
    pub timer: Option<Timestamp>,
    /// Since when it has been decommissioning, and until when it may.
    pub draining: Option<(Timestamp, Option<Timestamp>)>,
    /// Its entry in the log of changes that masters read.
    pub change: Option<u64>,
    /// Other names that the include and exclude files may know it by.
    pub aliases: Vec<Name>,
    pub version: Name,
    /// What the store has of it.
    pub saved: Option<SavedNode>,
}

impl Node {
    #[inline]
    pub fn review_by(&mut self, time: Timestamp) {
        self.review_at = Some(self.review_at.map_or(time, |earlier| earlier.min(time)));
    }
}

impl NodeState {
    /// Whether it is registered, and expected to heartbeat.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy | Self::Decommissioning)
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}
