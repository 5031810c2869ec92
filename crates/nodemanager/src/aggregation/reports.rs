//! What the ResourceManager is told of each application's logs.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use heddle_model::ApplicationId;
use heddle_wire::proto::{LogAggregationReport, LogAggregationStatus};
use tokio::sync::Notify;

use crate::sync::lock;

#[derive(Default)]
struct State {
    unsent: Vec<LogAggregationReport>,
    /// For a ResourceManager that has restarted.
    latest: HashMap<ApplicationId, (Instant, LogAggregationReport)>,
}

pub(crate) struct Reports {
    state: Mutex<State>,
    /// How long a report is repeated at registration.
    retention: Duration,
    added: Notify,
}

impl Reports {
    pub(super) fn new(retention: Duration) -> Self {
        Self { state: Mutex::default(), retention, added: Notify::new() }
    }

    pub(super) fn add(&self, id: ApplicationId, status: LogAggregationStatus, diagnostics: &str) {
        let report = LogAggregationReport {
            application_id: Some(id.into()),
            log_aggregation_status: Some(status.into()),
            diagnostics: Some(diagnostics.chars().take(2048).collect()),
        };
        let mut state = lock(&self.state);
        state.unsent.retain(|unsent| unsent.application_id != report.application_id);
        state.unsent.push(report.clone());
        state.latest.insert(id, (Instant::now(), report));
        self.added.notify_one();
    }

    pub async fn added(&self) {
        self.added.notified().await;
    }

    pub fn for_heartbeat(&self) -> Vec<LogAggregationReport> {
        let mut state = lock(&self.state);
        state.latest.retain(|_, (made, _)| made.elapsed() < self.retention);
        std::mem::take(&mut state.unsent)
    }

    pub fn for_registration(&self) -> Vec<LogAggregationReport> {
        lock(&self.state).latest.values().map(|(_, report)| report.clone()).collect()
    }
}
