//! One application's uploads: rolls while it runs, then the last one until it succeeds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use heddle_config::{AggregationSettings, LogPlace};
use heddle_model::{ContainerId, NodeId};
use heddle_wire::proto::LogAggregationStatus as Status;
use nix::unistd::{Group, getegid};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::policy::Policy;
use super::reports::Reports;
use super::upload::{PrepareRoot, Scope, Upload, UploadSpec};
use crate::disk::{ApplicationDirs, Disks};
use crate::users::Account;
use crate::worker::{Principal, Workers};

/// For an upload that makes no progress.
const STALL_TIMEOUT: Duration = Duration::from_mins(5);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_mins(10);
const MAX_RETRY_TIME: Duration = Duration::from_hours(7 * 24);

/// What all applications' uploads share.
pub(super) struct Uploader {
    pub settings: AggregationSettings,
    pub place: LogPlace,
    pub node: NodeId,
    /// How long uploaded logs stay here.
    pub local_retention: Duration,
    pub disks: Arc<Disks>,
    pub workers: Arc<Workers>,
    pub permits: Semaphore,
    pub has_root: AtomicBool,
    pub closing: CancellationToken,
    pub reports: Reports,
}

/// How far an application has come on this node.
#[derive(Default)]
pub(super) struct LogState {
    /// With whether each is a master.
    pub running: HashMap<ContainerId, bool>,
    /// Wanted, and ended since the last roll.
    pub ended: HashSet<ContainerId>,
    pub unwanted: HashSet<ContainerId>,
    /// The log directories that its containers may have written to.
    pub roots: BTreeSet<PathBuf>,
    pub credentials: Bytes,
    pub is_finished: bool,
}

pub(super) struct AppLogAggregator {
    pub uploader: Arc<Uploader>,
    pub dirs: Arc<ApplicationDirs>,
    pub spec: UploadSpec,
    pub policy: Policy,
    pub state: watch::Sender<LogState>,
}

impl AppLogAggregator {
    pub async fn run(self) {
        let interval = self.spec.rolling.as_ref().and(self.uploader.settings.roll_interval);
        while timeout(interval.unwrap_or(Duration::MAX), self.is_over()).await.is_err() {
            self.roll().await;
        }
        self.dirs.delete_local();
        self.finish().await;
    }

    async fn is_over(&self) {
        let mut state = self.state.subscribe();
        let over = async { drop(state.wait_for(|state| state.is_finished && state.running.is_empty()).await) };
        self.uploader.closing.run_until_cancelled(over).await;
    }

    async fn roll(&self) {
        let (running, ended) = {
            let LogState { running, ended, .. } = &*self.state.borrow();
            let wanted = running.iter().filter(|(id, is_master)| self.policy.wants(**id, **is_master, 0));
            (names(wanted.map(|(id, _)| id)), ended.clone())
        };
        match self.upload(&self.readable_roots(), Scope::Roll { running, ended: names(&ended) }).await {
            Ok(message) => {
                self.state.send_modify(|state| state.ended.retain(|id| !ended.contains(id)));
                self.report(Status::Running, &message);
            }
            Err(cause) => self.report_failure(Status::RunningWithFailure, &cause, "The next roll tries again"),
        }
    }

    async fn finish(&self) {
        let (Uploader { closing, disks, .. }, began) = (&*self.uploader, Instant::now());
        let (mut pause, mut done) = (FIRST_BACKOFF, BTreeSet::new());
        loop {
            match self.upload_rest(&mut done).await {
                Ok(message) => {
                    self.report(Status::Succeeded, &message);
                    return disks.deletion.flush().await;
                }
                Err(cause) if closing.is_cancelled() || began.elapsed() > MAX_RETRY_TIME => {
                    return self.report_failure(Status::Failed, &cause, "The node has stopped trying");
                }
                Err(cause) => {
                    self.report_failure(Status::RunningWithFailure, &cause, &format!("The next try is in {pause:?}"));
                }
            }
            let _ = timeout(pause, closing.cancelled()).await;
            pause = (pause * 2).min(MAX_BACKOFF);
        }
    }

    /// Uploads and deletes what is in the log directories that work, and adds those to `done`.
    async fn upload_rest(&self, done: &mut BTreeSet<PathBuf>) -> Result<String, String> {
        let Uploader { disks, local_retention, .. } = &*self.uploader;
        let (roots, mut message) = (&self.readable_roots() - done, String::new());
        if !roots.is_empty() || done.is_empty() {
            let scope = Scope::AllBut(names(&self.state.borrow().unwanted));
            message = self.upload(&roots, scope).await?;
            self.dirs_in(&roots).into_iter().for_each(|dir| disks.deletion.delete_after(*local_retention, dir));
            done.extend(roots);
        }
        let failed = self.state.borrow().roots.difference(done).next().cloned();
        failed.map_or(Ok(message), |root| Err(format!("some may be in {}, which has failed", root.display())))
    }

    fn readable_roots(&self) -> BTreeSet<PathBuf> {
        self.uploader.disks.logs.readable().map(Path::to_owned).collect()
    }

    fn dirs_in(&self, roots: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        roots.iter().map(|root| root.join(self.dirs.id.to_string())).collect()
    }

    /// Returns what to tell the ResourceManager.
    async fn upload(&self, roots: &BTreeSet<PathBuf>, scope: Scope) -> Result<String, String> {
        let (Uploader { permits, workers, has_root, node, .. }, dirs) = (&*self.uploader, self.dirs_in(roots));
        if dirs.is_empty() {
            return Err("every log directory has failed".into());
        }
        let _permit = permits.acquire().await;
        let root_fault = if has_root.load(Ordering::Relaxed) { None } else { self.prepare_root().await.err() };
        let credentials = self.state.borrow().credentials.clone();
        let principal = Principal { account: self.dirs.account.clone(), user: self.dirs.user.clone(), credentials };
        let outcome = workers.run(principal, Upload { spec: self.spec.clone(), dirs, scope }, STALL_TIMEOUT).await;
        has_root.store(matches!(outcome, Ok(Some(_))) || (outcome.is_ok() && root_fault.is_none()), Ordering::Relaxed);
        match (outcome, root_fault) {
            (Ok(url), _) => {
                Ok(url.map(|url| format!("The logs on {node} were uploaded to {url}.")).unwrap_or_default())
            }
            (Err(error), Some(root_fault)) => Err(format!("{error} (and as the daemon's user: {root_fault})")),
            (Err(error), None) => Err(error.to_string()),
        }
    }

    async fn prepare_root(&self) -> Result<(), String> {
        let Uploader { workers, settings, place, .. } = &*self.uploader;
        let own_group = tokio::task::spawn_blocking(|| Some(Group::from_gid(getegid()).ok()??.name));
        let job =
            PrepareRoot { root: place.root.clone(), group: settings.group.clone().or(own_group.await.ok().flatten()) };
        let account = Account::daemon();
        let principal = Principal { user: account.name().into(), account, credentials: Default::default() };
        workers.run(principal, job, STALL_TIMEOUT).await.map_err(|error| error.to_string())
    }

    fn report(&self, status: Status, message: &str) {
        if !message.is_empty() {
            tracing::info!("{}: {message}", self.dirs.id);
        }
        self.uploader.reports.add(self.dirs.id, status, message);
    }

    fn report_failure(&self, status: Status, cause: &str, next_step: &str) {
        let (id, node) = (self.dirs.id, &self.uploader.node);
        let message = format!("The logs on {node} could not be uploaded, and stay there: {cause}. {next_step}.");
        tracing::warn!("{id}: {message:?}");
        self.uploader.reports.add(id, status, &message);
    }
}

fn names<'a>(ids: impl IntoIterator<Item = &'a ContainerId>) -> BTreeSet<String> {
    ids.into_iter().map(ToString::to_string).collect()
}
