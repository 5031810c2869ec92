//! Files that a master adds to a container that is already running.

use std::collections::BTreeMap;

use heddle_model::ContainerId;
use heddle_wire::proto::{self, LocalisationState};

use super::{ContainerError, Containers};

/// The most names that one container's files may have, once its master has added to them.
const MAX_FILES: usize = 10_000;

/// For each link's name, `None` while it is being fetched, or else whether that worked.
#[derive(Default)]
pub(super) struct Progress(BTreeMap<String, Option<Result<(), String>>>);

impl Progress {
    pub fn set<'a>(&mut self, names: impl Iterator<Item = &'a String>, outcome: &Option<Result<(), String>>) {
        self.0.extend(names.map(|name| (name.clone(), outcome.clone())));
    }

    pub fn check_room(&self, id: ContainerId, more: usize) -> Result<(), ContainerError> {
        if self.0.len() + more > MAX_FILES { Err(ContainerError::TooManyFiles { id, most: MAX_FILES }) } else { Ok(()) }
    }
}

impl Containers {
    pub fn localisation_statuses(&self, id: ContainerId) -> Result<proto::LocalisationStatuses, ContainerError> {
        let state = self.state();
        let Progress(files) = &state.records.get(&id).ok_or_else(|| state.missing(id))?.files;
        let statuses = files.iter().map(|(name, outcome)| {
            let (state, diagnostics) = match outcome {
                None => (LocalisationState::Pending, None),
                Some(Ok(())) => (LocalisationState::Completed, None),
                Some(Err(cause)) => (LocalisationState::Failed, Some(cause.clone())),
            };
            proto::LocalisationStatus {
                resource_key: Some(name.clone()),
                localization_state: Some(state.into()),
                diagnostics,
            }
        });
        Ok(proto::LocalisationStatuses { container_id: Some(id.into()), localization_statuses: statuses.collect() })
    }

    pub(super) fn with_progress<T>(&self, id: ContainerId, act: impl FnOnce(&mut Progress) -> T) -> Option<T> {
        self.state().records.get_mut(&id).map(|record| act(&mut record.files))
    }
}
