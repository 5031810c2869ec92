use bytes::Bytes;
use heddle_model::{ContainerId, Name, Resources, Timestamp};
use heddle_wire::proto;

/// What a container token entitles its holder to.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub id: ContainerId,
    pub user: Name,
    pub resources: Resources,
    /// Rises with each resizing.
    pub version: i32,
    pub expires: Timestamp,
    pub is_master: bool,
    pub log_context: proto::LogAggregationContext,
    /// The identifier that it was read from, as it is stored.
    pub claims: Bytes,
    /// The rest is only handed back to a ResourceManager that has restarted.
    pub priority: i32,
    pub created: Timestamp,
    pub partition: String,
    pub request_id: i64,
}
