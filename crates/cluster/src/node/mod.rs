//! Nodes, from registration until they are forgotten.

mod entry;
mod protocol;
mod state;
mod table;

pub use entry::{Node, SavedNode};
pub use protocol::{
    ContainerStatus, Heartbeat, HeartbeatReply, MAX_ACTIVE_NODES, NodeOrders, NodeRefusal, NodeRegistration,
    next_response_id,
};
pub use state::{Health, NodeCounts, NodeReport, NodeState};
pub use table::Nodes;
