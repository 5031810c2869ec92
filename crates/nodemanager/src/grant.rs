use std::sync::Arc;

use heddle_model::{ContainerId, Name, Resources, Timestamp};
use heddle_wire::proto::ContainerTokenIdentifier;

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
    /// The identifier that it was read from.
    pub claims: Arc<ContainerTokenIdentifier>,
}
