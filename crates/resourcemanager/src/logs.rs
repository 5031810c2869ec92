//! Aggregated logs: how far each application's have come, and their deletion when they are old.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heddle_cluster::ApplicationReport;
use heddle_config::{AggregationSettings, FileSystemSettings, LogPlace, LogRetention};
use heddle_logs::{Store, find_expired};
use heddle_model::{ApplicationId, Caller, NodeId, Timestamp};
use heddle_wire::proto::{LogAggregationReport, LogAggregationStatus as Status};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::shell::Shell;
use crate::users::own_name;

const TIME_BETWEEN_PRUNINGS: Duration = Duration::from_mins(1);
/// Bounds what nodes can make it hold between prunings.
const MAX_APPLICATIONS: usize = 200_000;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Each node's last word on each application. It is not stored: the nodes repeat it when they register.
pub(crate) struct Uploads {
    is_enabled: bool,
    timeout: Duration,
    applications: Mutex<HashMap<ApplicationId, HashMap<NodeId, Status>>>,
}

impl Uploads {
    pub(crate) fn new(settings: &AggregationSettings) -> Self {
        Self { is_enabled: settings.is_enabled, timeout: settings.status_timeout, applications: Mutex::default() }
    }

    /// `present` are applications that have containers on the node, and so will have logs there.
    pub(crate) fn hear(
        &self,
        node: &NodeId,
        present: impl Iterator<Item = ApplicationId>,
        reports: &[LogAggregationReport],
    ) {
        if !self.is_enabled {
            return;
        }
        let present: BTreeSet<_> = present.collect();
        let reported = reports.iter().filter_map(|report| {
            Some((report.application_id?.try_into().ok()?, report.log_aggregation_status?.try_into().ok()?))
        });
        let mut applications = self.applications();
        for (id, status) in present.into_iter().map(|id| (id, Status::NotStart)).chain(reported) {
            if applications.len() < MAX_APPLICATIONS || applications.contains_key(&id) {
                let known = applications.entry(id).or_default().entry(node.clone()).or_insert(status);
                *known = if status == Status::NotStart { *known } else { status };
            }
        }
    }

    pub(crate) fn status(&self, report: &ApplicationReport, now: Timestamp) -> Status {
        if !self.is_enabled {
            return Status::Disabled;
        }
        let is_late = report.finished.is_some_and(|finished| now > finished + self.timeout);
        let applications = self.applications();
        let nodes = applications.get(&report.id).into_iter().flat_map(HashMap::values);
        overall(&nodes.copied().collect(), report.finished.is_some(), is_late)
    }

    fn applications(&self) -> MutexGuard<'_, HashMap<ApplicationId, HashMap<NodeId, Status>>> {
        self.applications.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn overall(nodes: &BTreeSet<Status>, has_ended: bool, is_late: bool) -> Status {
    let is_settled = has_ended && nodes.iter().all(|status| matches!(status, Status::Succeeded | Status::Failed));
    let has = |status| nodes.contains(&status);
    match () {
        () if nodes.is_empty() => Status::NotStart,
        () if (is_settled || is_late) && has(Status::Failed) => Status::Failed,
        () if is_settled => Status::Succeeded,
        () if is_late => Status::TimeOut,
        () if has(Status::RunningWithFailure) || has(Status::Failed) => Status::RunningWithFailure,
        () if nodes.iter().all(|status| *status == Status::NotStart) => Status::NotStart,
        () => Status::Running,
    }
}

/// Runs for as long as this ResourceManager is the active one.
pub(crate) async fn look_after(shell: Arc<Shell>) {
    let settings = &shell.settings.aggregation;
    let forgetting = async {
        loop {
            sleep(TIME_BETWEEN_PRUNINGS).await;
            let ids: Vec<_> = shell.uploads.applications().keys().copied().collect();
            for id in ids {
                if end_of(&shell, id).await.is_none() {
                    shell.uploads.applications().remove(&id);
                }
            }
        }
    };
    let deleting = async {
        while let Some(retention) = settings.retention.filter(|_| settings.is_enabled) {
            for place in &settings.places {
                if let Err(error) = delete_expired(&shell, place, retention).await {
                    tracing::warn!("cannot delete all the old logs in {}: {error}", place.root);
                }
            }
            sleep(retention.interval).await;
        }
    };
    tokio::join!(forgetting, deleting);
}

/// `None` if the application is not known, and `Some(None)` while it runs.
async fn end_of(shell: &Shell, id: ApplicationId) -> Option<Option<Timestamp>> {
    let caller = Caller { user: "".into(), groups: Vec::new() };
    shell.core.run(move |cluster| Some(cluster.application(&caller, id).ok()?.finished)).await
}

/// The last uploads of an application that has only just ended are still to come, however old its rolled ones are.
fn is_long_over(end: Option<Option<Timestamp>>, age: Duration, now: Timestamp) -> bool {
    end.is_none_or(|end| end.is_some_and(|end| now - end >= age))
}

/// Does all that it can, and returns the last failure.
async fn delete_expired(shell: &Shell, place: &LogPlace, retention: LogRetention) -> Result<(), Failure> {
    let (conf, place) = (shell.loaded.lock().await.conf.clone(), place.clone());
    let now = shell.core.clock.to_wire(shell.core.clock.now());
    let cutoff = Timestamp(now - retention.age.as_millis() as i64);
    let search = move || -> Result<_, Failure> {
        let file_systems = heddle_logs::file_systems(FileSystemSettings::read(&conf)?.properties);
        let store = Store::open(&file_systems, &place.root, &own_name().ok_or("the daemon's user has no name")?)?;
        let (mut expired, mut outcome) = (Vec::new(), Ok(()));
        find_expired(&store, &place.suffix, cutoff, |found| match found {
            Ok(found) => expired.push(found),
            Err(error) => outcome = Err(error),
        });
        Ok((store, expired, outcome))
    };
    let (store, expired, mut outcome) = spawn_blocking(search).await??;
    for expired in expired {
        let (id, store) = (expired.id, store.clone());
        if is_long_over(end_of(shell, id).await, retention.age, shell.core.clock.now()) {
            match spawn_blocking(move || expired.delete(&store)).await? {
                Ok(true) => tracing::info!("deleted the aggregated logs of {id}, after {:?}", retention.age),
                Ok(false) => {}
                Err(error) => outcome = Err(error),
            }
        }
    }
    Ok(outcome?)
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[test]
    fn an_application_has_succeeded_only_when_it_has_ended_and_every_node_has() {
        let of = |nodes: &[Status], has_ended, is_late| overall(&nodes.iter().copied().collect(), has_ended, is_late);
        assert_eq!(of(&[NotStart], false, false), NotStart);
        assert_eq!(of(&[Succeeded], false, false), Running);
        assert_eq!(of(&[Succeeded, NotStart], true, false), Running);
        assert_eq!(of(&[Succeeded, RunningWithFailure], true, false), RunningWithFailure);
        assert_eq!(of(&[Succeeded, NotStart], true, true), TimeOut);
        assert_eq!(of(&[Succeeded, Failed], true, false), Failed);
        assert_eq!(of(&[Succeeded], true, true), Succeeded);
    }

    #[test]
    fn logs_are_kept_for_their_full_time_after_the_applications_end() {
        let ends = [Some(None), Some(Some(Timestamp(9000))), Some(Some(Timestamp(1000))), None];
        let are_over = ends.map(|end| is_long_over(end, Duration::from_secs(5), Timestamp(10_000)));
        assert_eq!(are_over, [false, false, true, true]);
    }
}
