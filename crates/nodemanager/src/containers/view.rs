//! The containers, as the node's pages and REST interface show them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::web::{self as node, Container, HealthStatus, Totals, View};
use heddle_model::{ApplicationId, ContainerId, Name};

use super::record::{Phase, Record};
use super::{Containers, Outcome};

impl View for Containers {
    fn containers(&self) -> Vec<Container> {
        self.state().records.values().map(describe).collect()
    }

    fn container(&self, id: ContainerId) -> Option<Container> {
        self.state().records.get(&id).map(describe)
    }

    fn applications(&self) -> Vec<(ApplicationId, Name)> {
        self.state().applications.iter().map(|(&id, known)| (id, Arc::clone(&known.dirs.user))).collect()
    }

    fn health(&self) -> HealthStatus {
        self.health.status()
    }

    fn log_dirs(&self) -> Vec<PathBuf> {
        self.disks.logs.readable().map(Into::into).collect()
    }

    fn totals(&self) -> Totals {
        let state = self.state();
        let Totals { completed, failed, killed, .. } = state.ends;
        Totals { launched: completed + failed + killed + state.live.len() as i64, ..state.ends }
    }
}

pub(super) fn count_end(ends: &mut Totals, outcome: &Outcome) {
    match outcome.status {
        0 => ends.completed += 1,
        Outcome::APPLICATION_OVER..=Outcome::ABORTED => ends.killed += 1,
        _ => ends.failed += 1,
    }
}

fn describe(Record { grant, phase, .. }: &Record) -> Container {
    let (phase, exit_status, diagnostics) = match phase {
        Phase::Localising => (node::Phase::Localising, Outcome::UNSET, String::new()),
        Phase::Running => (node::Phase::Running, Outcome::UNSET, String::new()),
        Phase::Ended(outcome) => (node::Phase::Done, outcome.status, outcome.diagnostics.clone()),
    };
    Container { id: grant.id, user: Arc::clone(&grant.user), size: grant.resources, phase, exit_status, diagnostics }
}
