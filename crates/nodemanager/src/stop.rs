use std::sync::Arc;

use heddle_model::ContainerId;
use tokio::sync::SetOnce;

use crate::exit::Outcome;
use crate::recovery::{ContainerRecord, Journal};

/// Why a container is to end, once someone has said so.
pub(crate) struct Stop {
    id: ContainerId,
    reason: SetOnce<Outcome>,
    journal: Journal,
}

impl Stop {
    pub fn new(id: ContainerId, journal: &Journal) -> Arc<Self> {
        Arc::new(Self { id, reason: SetOnce::new(), journal: journal.clone() })
    }

    /// The first reason given is the one reported, also by the next daemon.
    pub fn set(&self, reason: Outcome) {
        if self.get().is_none() {
            let change = ContainerRecord { stop_reason: Some((&reason).into()), ..Default::default() };
            self.journal.amend_container(self.id, &change);
            let _ = self.reason.set(reason);
        }
    }

    pub fn get(&self) -> Option<&Outcome> {
        self.reason.get()
    }

    pub async fn wait(&self) -> &Outcome {
        self.reason.wait().await
    }
}
