use std::sync::Arc;

use heddle_model::{NodeId, ResourceTypes};

use crate::aggregation::Aggregator;
use crate::authority::Authority;
use crate::disk::Disks;
use crate::files::Cache;
use crate::health::Health;
use crate::launch::Launcher;
use crate::limits::Limits;
use crate::recovery::Journal;
use crate::services::Services;
use crate::users::Accounts;

/// The node's subsystems. The containers, the RPC service, the heartbeat and the pages each keep only those they use.
#[derive(Clone)]
pub(crate) struct NodeContext {
    pub id: NodeId,
    pub http_port: u16,
    pub types: ResourceTypes,
    pub accounts: Arc<Accounts>,
    pub authority: Arc<Authority>,
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub launcher: Arc<Launcher>,
    pub services: Arc<Services>,
    pub limits: Arc<Limits>,
    pub journal: Journal,
    pub health: Arc<Health>,
    /// Absent if logs stay on the node.
    pub aggregator: Option<Arc<Aggregator>>,
}
