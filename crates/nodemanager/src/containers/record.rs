//! What the node knows of one container, and how it reports that.

use bytes::Bytes;
use heddle_model::{ContainerId, Name, ResourceTypes, Resources, Timestamp};
use heddle_wire::{encode_resources, proto};

use super::late::Progress;
use crate::recovery::OutcomeRecord;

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

/// How a container ended.
#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub status: i32,
    pub diagnostics: String,
}

impl Outcome {
    pub const NOT_LAUNCHED: i32 = -1;
    pub const ABORTED: i32 = -100;
    pub const DISKS_FAILED: i32 = -101;
    pub const OVER_VIRTUAL_MEMORY: i32 = -103;
    pub const OVER_MEMORY: i32 = -104;
    pub const STOPPED_BY_MASTER: i32 = -105;
    pub const STOPPED_BY_RESOURCE_MANAGER: i32 = -106;
    pub const APPLICATION_OVER: i32 = -107;
    /// Also what YARN reports when localisation fails.
    pub const UNSET: i32 = -1000;

    pub fn new(status: i32, diagnostics: impl Into<String>) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }
}

impl From<&Outcome> for OutcomeRecord {
    fn from(outcome: &Outcome) -> Self {
        Self { status: outcome.status, diagnostics: outcome.diagnostics.clone() }
    }
}

impl From<OutcomeRecord> for Outcome {
    fn from(record: OutcomeRecord) -> Self {
        Self::new(record.status, record.diagnostics)
    }
}

pub(super) enum Phase {
    Localising,
    Running,
    Ended(Outcome),
}

pub(super) struct Record {
    pub grant: Grant,
    pub phase: Phase,
    /// The ResourceManager has no further use for it, once it has heard of its end.
    pub is_dismissed: bool,
    pub files: Progress,
}

impl Record {
    pub fn new(grant: Grant, phase: Phase) -> Self {
        Self { grant, phase, is_dismissed: false, files: Progress::default() }
    }

    pub fn status(&self, types: &ResourceTypes) -> proto::ContainerStatus {
        use proto::{ContainerState as State, ContainerSubState as SubState};
        // A ResourceManager takes every state but RUNNING for finished.
        let (state, sub_state, exit_status, diagnostics) = match &self.phase {
            Phase::Localising => (State::Running, SubState::Scheduled, Outcome::UNSET, ""),
            Phase::Running => (State::Running, SubState::Running, Outcome::UNSET, ""),
            Phase::Ended(outcome) => (State::Complete, SubState::Done, outcome.status, &*outcome.diagnostics),
        };
        proto::ContainerStatus {
            container_id: Some(self.grant.id.into()),
            state: Some(state.into()),
            container_sub_state: Some(sub_state.into()),
            exit_status: Some(exit_status),
            diagnostics: Some(diagnostics.to_owned()),
            capability: Some(encode_resources(&self.grant.resources, types)),
            ..Default::default()
        }
    }

    pub fn for_registration(&self, types: &ResourceTypes) -> proto::RecoveredContainer {
        let status = self.status(types);
        proto::RecoveredContainer {
            container_id: status.container_id,
            container_state: status.state,
            resource: status.capability,
            diagnostics: status.diagnostics,
            container_exit_status: status.exit_status,
            priority: Some(self.grant.priority.into()),
            creation_time: Some(self.grant.created.0),
            node_label_expression: Some(self.grant.partition.clone()),
            version: Some(self.grant.version),
            allocation_request_id: Some(self.grant.request_id),
            execution_type: Some(proto::ExecutionType::Guaranteed.into()),
        }
    }

    pub fn as_increased(&self, types: &ResourceTypes) -> proto::Container {
        proto::Container {
            id: Some(self.grant.id.into()),
            resource: Some(encode_resources(&self.grant.resources, types)),
            version: Some(self.grant.version),
            ..Default::default()
        }
    }
}
