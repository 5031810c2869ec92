//! How far each of a container's files has come, including those that its master adds while it runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use heddle_model::ContainerId;
use heddle_wire::proto::{LocalisationState, LocalisationStatus};

use super::error::ContainerError;
use crate::sync::lock;

/// The most names that one container's files may have, once its master has added to them.
const MAX_FILES: usize = 10_000;

/// A file without a result is being fetched.
pub(super) fn status_of(name: &str, result: Option<&Result<(), String>>) -> LocalisationStatus {
    let (state, diagnostics) = match result {
        None => (LocalisationState::Pending, None),
        Some(Ok(())) => (LocalisationState::Completed, None),
        Some(Err(cause)) => (LocalisationState::Failed, Some(cause.clone())),
    };
    LocalisationStatus { resource_key: Some(name.to_owned()), localization_state: Some(state.into()), diagnostics }
}

/// The latest status for each link's name. Clones share them.
#[derive(Clone, Default)]
pub(super) struct LocalisationProgress(Arc<Mutex<BTreeMap<String, LocalisationStatus>>>);

impl LocalisationProgress {
    pub fn extend(&self, statuses: impl IntoIterator<Item = LocalisationStatus>) {
        lock(&self.0).extend(statuses.into_iter().map(|status| (status.resource_key().to_owned(), status)));
    }

    pub fn statuses(&self) -> Vec<LocalisationStatus> {
        lock(&self.0).values().cloned().collect()
    }

    pub fn is_pending(&self, name: &str) -> bool {
        lock(&self.0).get(name).is_some_and(|status| status.localization_state() == LocalisationState::Pending)
    }

    pub fn check_room(&self, id: ContainerId, more: usize) -> Result<(), ContainerError> {
        let has_room = lock(&self.0).len() + more <= MAX_FILES;
        if has_room { Ok(()) } else { Err(ContainerError::TooManyFiles { id, most: MAX_FILES }) }
    }
}
