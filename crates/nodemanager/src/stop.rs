use std::sync::Arc;

use heddle_model::ContainerId;
use tokio::sync::SetOnce;

use crate::exit::Exit;
use crate::recovery::{ContainerRecord, StateStore};

/// Why a container is to end, once someone has said so.
pub(crate) struct StopReason {
    id: ContainerId,
    reason: SetOnce<Exit>,
    store: StateStore,
}

impl StopReason {
    pub fn new(id: ContainerId, store: &StateStore) -> Arc<Self> {
        Arc::new(Self { id, reason: SetOnce::new(), store: store.clone() })
    }

    /// The first reason given is the one reported, also by the next daemon.
    pub fn set(&self, reason: Exit) {
        if self.get().is_none() {
            let change = ContainerRecord { stop_reason: Some(reason.clone()), ..Default::default() };
            self.store.amend_container(self.id, &change);
            let _ = self.reason.set(reason);
        }
    }

    pub fn get(&self) -> Option<&Exit> {
        self.reason.get()
    }

    pub async fn wait(&self) -> &Exit {
        self.reason.wait().await
    }
}
