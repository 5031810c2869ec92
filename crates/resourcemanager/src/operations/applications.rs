//! Submitting, changing and inspecting applications. The core applies their ACLs.

use std::sync::Arc;

use heddle_cluster::{ApplicationFilter, ApplicationReport, AttemptReport, CallError, Cluster, ContainerReport, Why};
use heddle_model::{ApplicationId, AttemptId, Caller, ContainerId, Name, Resources, Timestamp};
use heddle_wire::{Exception, proto, required};

use super::error::Outcome;
use super::session::Session;
use crate::clock::parse_time;
use crate::decode::{MAX_QUEUE, checked, submission};

/// Each is compared with every application.
const MAX_FILTER_ITEMS: usize = 10_000;

impl Session {
    /// Also returns the size of the largest container.
    pub(crate) async fn new_application(&self) -> Outcome<(ApplicationId, Resources)> {
        self.read(Cluster::new_application).await
    }

    pub(crate) async fn submit(&self, context: proto::ApplicationSubmissionContext) -> Outcome<ApplicationId> {
        let target = required(context.application_id, "").map(|id: ApplicationId| id.to_string());
        let submission = submission::read(context, &self.operations.settings);
        self.change_core("submit", target.unwrap_or_default(), |cluster, caller| {
            let submission = submission?;
            let id = submission.id;
            Ok(cluster.submit(caller, submission).map(|()| id)?)
        })
        .await
    }

    pub(crate) async fn kill(&self, id: ApplicationId, note: String) -> Outcome {
        self.change_core("kill", id, move |cluster, caller| Ok(cluster.kill(caller, id, &note)?)).await
    }

    pub(crate) async fn fail_attempt(&self, id: AttemptId) -> Outcome {
        self.change_core("fail-attempt", id, move |cluster, caller| match cluster.fail_attempt_for(caller, id) {
            Err(CallError::Finished(_)) => Ok(()),
            other => Ok(other?),
        })
        .await
    }

    pub(crate) async fn move_application(&self, id: ApplicationId, queue: &str) -> Outcome {
        let queue = checked("the queue", queue, MAX_QUEUE);
        self.change_core("move", id, move |cluster, caller| {
            let queue = queue?;
            cluster.move_application(caller, id, &queue)?;
            tracing::info!("{:?} moved {id} to {queue}", caller.user);
            Ok(())
        })
        .await
    }

    /// Returns the priority that it now has.
    pub(crate) async fn set_priority(&self, id: ApplicationId, wanted: i32) -> Outcome<i32> {
        self.change_core("set-priority", id, move |cluster, caller| {
            let priority = cluster.set_priority(caller, id, wanted)?;
            tracing::info!("{:?} gave {id} the priority {priority}", caller.user);
            Ok(priority)
        })
        .await
    }

    /// Returns the deadline that it now has.
    pub(crate) async fn set_lifetime(&self, id: ApplicationId, expiry: &str) -> Outcome<Timestamp> {
        let wanted = parse_time(expiry).map(|time| self.operations.core.clock.to_core(time));
        self.change_core("set-timeout", id, move |cluster, caller| Ok(cluster.set_deadline(caller, id, wanted?)?)).await
    }

    pub(crate) async fn signal(&self, id: ContainerId, signal: proto::Signal) -> Outcome {
        let send =
            move |cluster: &mut Cluster, caller: &Caller| Ok(cluster.signal_container(caller, id, signal.into())?);
        self.change_core("signal", id, send).await
    }

    async fn change_core<T: Send + 'static>(
        &self,
        operation: &'static str,
        target: impl ToString,
        work: impl FnOnce(&mut Cluster, &Caller) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        self.change(operation, target, |session, caller| async move {
            session.operations.core.run(move |cluster| work(cluster, &caller)).await
        })
        .await
    }

    pub(crate) async fn application(&self, id: ApplicationId) -> Outcome<ApplicationReport> {
        self.read_as_caller(move |cluster, caller| cluster.application(caller, id)).await
    }

    pub(crate) async fn why(&self, id: ApplicationId) -> Outcome<Why> {
        let (operations, caller) = (&self.operations, self.caller().await?);
        operations.snapshots.throttled(operations.timed(move |cluster| Ok(cluster.why(&caller, id)?))).await
    }

    /// Oldest first, and current.
    pub(crate) async fn applications(
        &self,
        filter: ApplicationFilter,
        limit: usize,
    ) -> Outcome<Vec<ApplicationReport>> {
        check_size(&filter)?;
        let (caller, filter) = (self.caller().await?, Arc::new(filter));
        let page = move |cluster: &mut Cluster, after| Ok(cluster.applications(&caller, &filter, after));
        Ok(self.operations.list(limit, page).await?.0)
    }

    /// All of them, oldest first.
    pub(crate) async fn application_snapshot(&self) -> Outcome<Arc<Vec<ApplicationReport>>> {
        let caller = self.caller().await?;
        let audience = (!self.access.is_admin(&caller)).then(|| caller.user.clone());
        let page = move |cluster: &mut Cluster, after| Ok(cluster.applications(&caller, &Default::default(), after));
        self.operations.snapshots.applications.get(audience, self.operations.list(usize::MAX, page)).await
    }

    /// A filter that picks from a snapshot what [`Self::applications`] would list.
    pub(crate) async fn snapshot_filter(&self, mut filter: ApplicationFilter) -> Outcome<ApplicationFilter> {
        check_size(&filter)?;
        if !filter.queues.is_empty() {
            let names = std::mem::take(&mut filter.queues);
            // A queue that has gone may still name finished applications.
            let path = |cluster: &Cluster, name: Name| cluster.scheduler().queue_path(&name).cloned().unwrap_or(name);
            filter.queues =
                self.read(move |cluster| names.into_iter().map(|name| path(cluster, name)).collect()).await?;
        }
        Ok(filter)
    }

    pub(crate) async fn attempts(&self, id: ApplicationId) -> Outcome<Vec<AttemptReport>> {
        self.read_as_caller(move |cluster, caller| cluster.attempts(caller, id)).await
    }

    pub(crate) async fn attempt(&self, id: AttemptId) -> Outcome<AttemptReport> {
        let found = self.attempts(id.application).await?.into_iter().find(|attempt| attempt.id == id);
        Ok(found.ok_or(CallError::UnknownAttempt(id))?)
    }

    pub(crate) async fn container(&self, id: ContainerId) -> Outcome<ContainerReport> {
        self.read_as_caller(move |cluster, caller| cluster.container(caller, id)).await
    }

    pub(crate) async fn containers(&self, attempt: AttemptId) -> Outcome<Vec<ContainerReport>> {
        let caller = self.caller().await?;
        Ok(self.operations.list(usize::MAX, move |cluster, after| cluster.containers(&caller, attempt, after)).await?.0)
    }

    pub(crate) async fn container_snapshot(&self, attempt: AttemptId) -> Outcome<Arc<Vec<ContainerReport>>> {
        let caller = self.caller().await?;
        let key = (caller.user.clone(), attempt);
        let take = self.operations.list(usize::MAX, move |cluster, after| cluster.containers(&caller, attempt, after));
        self.operations.snapshots.containers.get(key, take).await
    }
}

fn check_size(filter: &ApplicationFilter) -> Outcome {
    if [&filter.users, &filter.queues, &filter.kinds, &filter.tags].iter().any(|list| list.len() > MAX_FILTER_ITEMS) {
        return Err(Exception::yarn(format_args!("a filter can list at most {MAX_FILTER_ITEMS} values")).into());
    }
    Ok(())
}
