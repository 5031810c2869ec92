//! Containers, as entries in the ledger and space on a node.

use heddle_model::{ContainerId, Name, Resources, Timestamp};

use crate::table::{AppIx, AskIx, NodeIx, PartitionIx, SlotIx};

#[derive(Clone, Debug)]
pub struct Container {
    pub id: ContainerId,
    pub size: Resources,
    pub node: NodeIx,
    /// `None` once it is released.
    pub app: Option<AppIx>,
    pub master: bool,
    pub priority: i32,
    pub request_id: i64,
    pub created: Timestamp,
    /// When it will be preempted.
    pub kill_at: Option<Timestamp>,
    pub(crate) partition: PartitionIx,
    /// Its place in its node's list.
    pub(crate) node_slot: SlotIx,
    /// It was lent by a partition that its ask did not name.
    pub(crate) borrowed: bool,
    /// The ask that it answers, until it is delivered.
    pub(crate) undelivered: Option<AskIx>,
}

impl Container {
    /// Whether its master has been told of it.
    pub fn is_delivered(&self) -> bool {
        self.undelivered.is_none()
    }
}

/// A container that a node runs and the ResourceManager had no record of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecoveredContainer {
    pub id: ContainerId,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub version: i32,
    pub label: Name,
    pub created: Timestamp,
}
