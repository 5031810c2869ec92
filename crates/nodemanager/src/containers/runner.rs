//! Runs one container: localise, launch, wait, explain, and perhaps launch again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use heddle_model::exit_status;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::container::Phase;
use super::control::{Change, Command, RunState};
use super::error::ContainerError;
use super::localisation::{LocalisationProgress, status_of};
use super::state::Shared;
use crate::clock::now;
use crate::disk::ContainerDirs;
use crate::exit::Exit;
use crate::launch::add_links;
use crate::launch_context::{LaunchContext, LocalResource};
use crate::limits::ContainerLimits;
use crate::localiser::LocalisedResource;
use crate::recovery::ContainerRecord;
use crate::runtime::{ContainerProcess, RecoveryFiles};
use crate::stop::StopReason;

/// A command that SIGKILL or SIGTERM ended was meant to end.
const KILLED: [i32; 2] = [137, 143];
/// How many of a container's cached files are checked at once. A check may be a call to a NameNode.
const CHECKS_AT_ONCE: usize = 8;
/// How long a disk that hangs may hold up a container's end.
const DISK_TIMEOUT: Duration = Duration::from_secs(30);

type Links = Vec<(String, LocalisedResource)>;

/// A launch context whose files are being fetched, while the present one runs on.
struct Upgrade {
    context: Arc<LaunchContext>,
    can_roll_back: bool,
    links: BoxFuture<'static, Result<Links, Exit>>,
}

pub(super) struct ContainerRunner {
    pub shared: Arc<Shared>,
    pub dirs: Arc<ContainerDirs>,
    pub limits: Arc<ContainerLimits>,
    pub files: LocalisationProgress,
    pub run: RunState,
    pub stop: Arc<StopReason>,
    pub commands: mpsc::Receiver<Command>,
    /// Each fetches and links one file that was added while the container ran.
    pub additions: JoinSet<Links>,
}

impl ContainerRunner {
    /// Returns once none of the container's processes is left.
    pub async fn run(mut self, mut adopted: Option<Arc<dyn ContainerProcess>>) -> Exit {
        loop {
            let launched = match adopted.take() {
                Some(process) => Ok(process),
                None => self.launch().await,
            };
            let ending = match launched {
                Ok(process) => self.watch(process).await,
                Err(failure) => Some(failure),
            };
            if let Some(reason) = self.stop.get() {
                return reason.clone();
            }
            if let Some(exit) = ending
                && !self.should_relaunch(&exit).await
            {
                return exit;
            }
        }
    }

    /// Waits out the pause before it.
    async fn should_relaunch(&mut self, &Exit { status, .. }: &Exit) -> bool {
        if status == 0 || status == exit_status::ABORTED || KILLED.contains(&status) {
            return false;
        }
        let (id, now, RunState { context, retries, previous, .. }) = (self.dirs.id, now(), &mut self.run);
        if let Some(pause) = (status > 0).then(|| retries.take(&context.retry, status, now)).flatten() {
            let pause = pause.max(self.shared.least_retry_interval);
            tracing::info!("{id} ended with status {status}, and will be launched again in {pause:?}");
            self.enter(Phase::Localising);
            self.run.is_changing = true;
            self.store_change(ContainerRecord { retries: vec![now.0], is_changing: Some(true), ..Default::default() });
            let _ = timeout(pause, self.stop.wait()).await;
            return true;
        }
        let Some(previous) = previous.take() else { return false };
        tracing::info!("{id} ended with status {status}, and goes back to what it ran before");
        self.switch_to(previous, None);
        true
    }

    async fn launch(&mut self) -> Result<Arc<dyn ContainerProcess>, Exit> {
        let (links, recovery_files) = tokio::select! {
            biased;
            reason = self.stop.wait() => return Err(reason.clone()),
            prepared = self.prepare() => prepared?,
        };
        let (launcher, dirs, limits) =
            (Arc::clone(&self.shared.launcher), Arc::clone(&self.dirs), Arc::clone(&self.limits));
        let (context, stop) = (Arc::clone(&self.run.context), Arc::clone(&self.stop));
        let launching = spawn_blocking(move || {
            let is_stopped = || stop.get().is_some();
            let launch = |cgroups| launcher.launch(&dirs, &context, &links, cgroups, recovery_files, &is_stopped);
            let process = limits.open().map_err(not_launched).and_then(|cgroups| launch(cgroups).map_err(not_launched));
            (process.inspect_err(|_| limits.close(false)), links)
        });
        let (process, links) = tokio::select! {
            biased;
            launched = launching => launched.map_err(not_launched)?,
            () = self.stop.wait().then(|_| sleep(DISK_TIMEOUT)) => return Err(not_launched("a disk hangs")),
        };
        self.run.hold(links.into_iter().map(|(_, copy)| copy));
        if std::mem::take(&mut self.run.is_changing) {
            self.store_change(ContainerRecord { is_changing: Some(false), ..Default::default() });
        }
        process
    }

    async fn prepare(&self) -> Result<(Links, Option<RecoveryFiles>), Exit> {
        if self.run.is_recovered {
            // The ResourceManager may have given the container up while no daemon ran.
            self.shared.first_heartbeat.wait().await;
        }
        if !self.dirs.application.has_room() {
            return Err(Exit::new(exit_status::DISKS_FAILED, "The node has no good local or log directory left."));
        }
        let context = &self.run.context;
        self.report(&context.files, None);
        let links = self.localise(&context.files, &context.credentials).await;
        self.report(&context.files, Some(localisation_result(&links)));
        let links = links?;
        self.shared.services.ready_for(&context.services).await.map_err(not_launched)?;
        Ok((links, self.shared.store.recovery_files_for_launch(self.dirs.id).await))
    }

    fn localise(
        &self,
        files: &[(String, LocalResource)],
        credentials: &Bytes,
    ) -> impl Future<Output = Result<Links, Exit>> + use<> {
        let begin = |(name, resource): (String, LocalResource)| {
            let location = resource.location.clone();
            let fetch = self.shared.cache.localise(resource, &self.dirs.application, credentials);
            async move {
                let failure = |cause| Exit::new(exit_status::UNSET, format!("Cannot localise {location}: {cause}."));
                Ok((name, fetch.await.map_err(failure)?))
            }
        };
        let fetches: Vec<_> = files.iter().cloned().map(begin).collect();
        stream::iter(fetches).buffered(CHECKS_AT_ONCE).try_collect()
    }

    /// `None` if the node ended the process, to stop the container or to launch it anew.
    async fn watch(&mut self, process: Arc<dyn ContainerProcess>) -> Option<Exit> {
        self.limits.watch(Arc::clone(&process));
        let has_ended = self.handle_commands(&*process).await;
        if !has_ended {
            process.stop();
        }
        let status = process.wait().await;
        let limits = Arc::clone(&self.limits);
        let _ = spawn_blocking(move || limits.close(has_ended && status != Some(0))).await;
        Some(match has_ended.then_some(status)? {
            Some(0) => Exit::new(0, ""),
            Some(exit_status::ABORTED) => {
                Exit::new(exit_status::ABORTED, "Container killed as its NodeManager stayed away too long.")
            }
            Some(status) => Exit::new(status, self.examine_failure(status).await),
            None => Exit::new(exit_status::ABORTED, "The container vanished while its NodeManager was down."),
        })
    }

    async fn examine_failure(&self, status: i32) -> String {
        let (launcher, dirs) = (Arc::clone(&self.shared.launcher), Arc::clone(&self.dirs));
        let examining = spawn_blocking(move || launcher.examine_failure(&dirs, status));
        let explanation = timeout(DISK_TIMEOUT, examining).await.ok().and_then(Result::ok);
        explanation
            .unwrap_or_else(|| format!("Container exited with a non-zero exit code {status}. Its logs cannot be read."))
    }

    /// Returns true when the process has ended by itself, and false when it is to be ended.
    async fn handle_commands(&mut self, process: &dyn ContainerProcess) -> bool {
        let mut upgrade: Option<Upgrade> = None;
        if !self.run.is_changing {
            self.enter(Phase::Running);
            std::mem::take(&mut self.run.unfinished_additions).chunks(1).for_each(|file| self.add(file));
        }
        while !self.run.is_changing {
            tokio::select! {
                biased;
                _ = self.stop.wait() => break,
                _ = process.wait() => return true,
                Some(command) = self.commands.recv() => match command {
                    Command::Signal(signal) => process.signal(signal),
                    Command::Change(change, answer) => drop(answer.send(self.begin(change, &mut upgrade))),
                },
                Some(Ok(links)) = self.additions.join_next() => self.run.hold(links.into_iter().map(|(_, copy)| copy)),
                Some(links) = OptionFuture::from(upgrade.as_mut().map(|upgrade| &mut upgrade.links)) => {
                    upgrade.take().into_iter().zip([links]).for_each(|(upgrade, links)| self.complete(upgrade, links));
                }
            }
        }
        self.shared.store.flush().await;
        false
    }

    fn begin(&mut self, change: Change, upgrade: &mut Option<Upgrade>) -> Result<(), ContainerError> {
        let id = self.dirs.id;
        if upgrade.is_some() {
            return Err(ContainerError::NotRunning(id));
        }
        match change {
            Change::Restart => self.switch_to(Arc::clone(&self.run.context), self.run.previous.clone()),
            Change::Replace { context, can_roll_back } => {
                let links = self.localise(&context.files, &context.credentials).boxed();
                *upgrade = Some(Upgrade { context: context.into(), can_roll_back, links });
            }
            Change::AddFiles(entries, files) => {
                self.files.check_room(id, files.len())?;
                let additions = files.iter().map(|(name, _)| status_of(name, None)).collect();
                self.store_change(ContainerRecord { other_files: entries, additions, ..Default::default() });
                self.report(&files, None);
                files.chunks(1).for_each(|file| self.add(file));
            }
            Change::RollBack => {
                let previous = self.run.previous.take().ok_or(ContainerError::NothingPending(id))?;
                self.switch_to(previous, None);
            }
            Change::Commit => {
                self.run.previous.take().ok_or(ContainerError::NothingPending(id))?;
                self.store_change(ContainerRecord { previous_context: Some(Bytes::new()), ..Default::default() });
            }
        }
        Ok(())
    }

    fn add(&mut self, file: &[(String, LocalResource)]) {
        let (fetch, name) = (self.localise(file, &self.run.context.credentials), file[0].0.clone());
        let (store, dirs, progress) = (self.shared.store.clone(), Arc::clone(&self.dirs), self.files.clone());
        self.additions.spawn(async move {
            let id = dirs.id;
            let link = move |links: Links| {
                let failure = |cause| Exit::new(exit_status::UNSET, format!("Cannot link it: {cause}."));
                add_links(&dirs, &links).map(|()| links).map_err(failure)
            };
            let fetched = fetch.await;
            let links = spawn_blocking(move || fetched.and_then(link)).await.map_err(not_launched).flatten();
            let status = status_of(&name, Some(&localisation_result(&links)));
            let change = ContainerRecord { additions: vec![status.clone()], ..Default::default() };
            store.amend_container(id, &change);
            progress.extend([status]);
            links.unwrap_or_default()
        });
    }

    fn complete(&mut self, Upgrade { context, can_roll_back, .. }: Upgrade, links: Result<Links, Exit>) {
        match links {
            Ok(links) => {
                self.run.hold(links.into_iter().map(|(_, copy)| copy));
                self.switch_to(context, can_roll_back.then(|| Arc::clone(&self.run.context)));
            }
            Err(failure) => tracing::warn!("{} runs on as it was: {:?}", self.dirs.id, failure.diagnostics),
        }
    }

    fn switch_to(&mut self, context: Arc<LaunchContext>, previous: Option<Arc<LaunchContext>>) {
        let replaced = std::mem::replace(&mut self.run.context, context);
        let is_new = !Arc::ptr_eq(&replaced, &self.run.context);
        self.store_change(ContainerRecord {
            context: is_new.then(|| self.run.context.encoded.clone()),
            previous_context: is_new
                .then(|| previous.as_ref().map(|context| context.encoded.clone()).unwrap_or_default()),
            other_files: if is_new { replaced.file_entries() } else { Vec::new() },
            is_changing: Some(true),
            ..Default::default()
        });
        (self.run.previous, self.run.is_changing) = (previous, true);
        self.enter(Phase::Localising);
    }

    fn enter(&self, phase: Phase) {
        self.shared.state().enter(self.dirs.id, phase);
    }

    fn report(&self, files: &[(String, LocalResource)], result: Option<Result<(), String>>) {
        self.files.extend(files.iter().map(|(name, _)| status_of(name, result.as_ref())));
    }

    fn store_change(&self, change: ContainerRecord) {
        self.shared.store.amend_container(self.dirs.id, &change);
    }
}

fn localisation_result(links: &Result<Links, Exit>) -> Result<(), String> {
    links.as_ref().map(drop).map_err(|failure| failure.diagnostics.clone())
}

fn not_launched(cause: impl std::fmt::Display) -> Exit {
    Exit::new(exit_status::NOT_LAUNCHED, format!("The container could not be launched: {cause}."))
}
