//! Files that a master adds to a container that is already running.

use std::collections::BTreeMap;

use heddle_model::ContainerId;
use heddle_wire::proto::{self, LocalisationState, LocalisationStatus};

use super::{ContainerError, Containers};

/// The most names that one container's files may have, once its master has added to them.
const MAX_FILES: usize = 10_000;

/// A file without an outcome is being fetched.
pub(super) fn status_of(name: &str, outcome: Option<&Result<(), String>>) -> LocalisationStatus {
    let (state, diagnostics) = match outcome {
        None => (LocalisationState::Pending, None),
        Some(Ok(())) => (LocalisationState::Completed, None),
        Some(Err(cause)) => (LocalisationState::Failed, Some(cause.clone())),
    };
    LocalisationStatus { resource_key: Some(name.to_owned()), localization_state: Some(state.into()), diagnostics }
}

/// The latest status for each link's name.
#[derive(Default)]
pub(super) struct Progress(BTreeMap<String, LocalisationStatus>);

impl Progress {
    pub fn extend(&mut self, statuses: impl IntoIterator<Item = LocalisationStatus>) {
        self.0.extend(statuses.into_iter().map(|status| (status.resource_key().to_owned(), status)));
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|status| status.localization_state() == LocalisationState::Pending)
    }

    pub fn check_room(&self, id: ContainerId, more: usize) -> Result<(), ContainerError> {
        if self.0.len() + more > MAX_FILES { Err(ContainerError::TooManyFiles { id, most: MAX_FILES }) } else { Ok(()) }
    }
}

impl Containers {
    pub fn localisation_statuses(&self, id: ContainerId) -> Result<proto::LocalisationStatuses, ContainerError> {
        let state = self.state();
        let Progress(files) = &state.records.get(&id).ok_or_else(|| state.missing(id))?.files;
        let localization_statuses = files.values().cloned().collect();
        Ok(proto::LocalisationStatuses { container_id: Some(id.into()), localization_statuses })
    }

    pub(super) fn with_progress<T>(&self, id: ContainerId, act: impl FnOnce(&mut Progress) -> T) -> Option<T> {
        self.state().records.get_mut(&id).map(|record| act(&mut record.files))
    }
}
