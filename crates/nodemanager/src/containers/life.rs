//! One container's life: localise, launch, wait, explain, and perhaps launch again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use heddle_model::ContainerId;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::course::{Change, Controls, Course, Order};
use super::error::ContainerError;
use super::late::{Progress, status_of};
use super::record::Phase;
use super::state::Shared;
use crate::clock::now;
use crate::disk::ContainerDirs;
use crate::exit::Outcome;
use crate::files::Localised;
use crate::launch::add_links;
use crate::limits::Allowance;
use crate::plan::Plan;
use crate::recovery::ContainerRecord;
use crate::resource::Resource;
use crate::runtime::{Anchor, ContainerProcess};
use crate::stop::Stop;

/// Orders that may wait for one container. Equal signals merge in the kernel anyway.
const ORDER_BACKLOG: usize = 8;
/// A command that SIGKILL or SIGTERM ended was meant to end.
const KILLED: [i32; 2] = [137, 143];
/// How many of a container's cached files are checked at once. A check may be a call to a NameNode.
const CHECKS_AT_ONCE: usize = 8;
/// How long a disk that hangs may hold up a container's end.
const DISK_PATIENCE: Duration = Duration::from_secs(30);

type Links = Vec<(String, Localised)>;

/// A plan whose files are being fetched, while the present one runs on.
struct Upgrade {
    plan: Arc<Plan>,
    can_roll_back: bool,
    links: BoxFuture<'static, Result<Links, Outcome>>,
}

pub(super) struct Life {
    shared: Arc<Shared>,
    dirs: Arc<ContainerDirs>,
    allowance: Arc<Allowance>,
    course: Course,
    stop: Arc<Stop>,
    orders: mpsc::Receiver<Order>,
    /// Each fetches and links one file that was added while the container ran.
    additions: JoinSet<Links>,
}

impl Life {
    pub fn new(
        shared: Arc<Shared>,
        dirs: ContainerDirs,
        allowance: Allowance,
        course: Course,
        stop: Arc<Stop>,
    ) -> (Self, Controls) {
        let (sender, orders) = mpsc::channel(ORDER_BACKLOG);
        let controls = Controls { stop: Arc::clone(&stop), orders: sender };
        let (dirs, allowance) = (Arc::new(dirs), Arc::new(allowance));
        (Self { shared, dirs, allowance, course, stop, orders, additions: JoinSet::new() }, controls)
    }

    /// Returns once none of the container's processes is left.
    pub async fn run(mut self, mut adopted: Option<Arc<dyn ContainerProcess>>) -> Outcome {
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
            if let Some(outcome) = ending
                && !self.gets_another_try(&outcome).await
            {
                return outcome;
            }
        }
    }

    /// Waits out the pause before it.
    async fn gets_another_try(&mut self, &Outcome { status, .. }: &Outcome) -> bool {
        if status == 0 || status == Outcome::ABORTED || KILLED.contains(&status) {
            return false;
        }
        let (id, now, Course { plan, retries, previous, .. }) = (self.dirs.id, now(), &mut self.course);
        if let Some(pause) = (status > 0).then(|| retries.take(&plan.retry, status, now)).flatten() {
            let pause = pause.max(self.shared.least_retry_interval);
            tracing::info!("{id} ended with status {status}, and will be launched again in {pause:?}");
            self.enter(Phase::Localising);
            self.course.is_changing = true;
            self.note(ContainerRecord { retries: vec![now.0], is_changing: Some(true), ..Default::default() });
            let _ = timeout(pause, self.stop.wait()).await;
            return true;
        }
        let Some(previous) = previous.take() else { return false };
        tracing::info!("{id} ended with status {status}, and goes back to what it ran before");
        self.switch_to(previous, None);
        true
    }

    async fn launch(&mut self) -> Result<Arc<dyn ContainerProcess>, Outcome> {
        let (links, anchor) = tokio::select! {
            biased;
            reason = self.stop.wait() => return Err(reason.clone()),
            prepared = self.prepare() => prepared?,
        };
        let (shared, dirs, allowance) = self.parts();
        let (program, stop) = (self.course.plan.program.clone(), Arc::clone(&self.stop));
        let launching = spawn_blocking(move || {
            let launch = |cgroups| {
                let is_stopped = || stop.get().is_some();
                shared.launcher.launch(&dirs, program, &links, cgroups, anchor, &is_stopped).map_err(not_launched)
            };
            let process = allowance.open().map_err(not_launched).and_then(launch);
            (process.inspect_err(|_| allowance.close(false)), links)
        });
        let (process, links) = tokio::select! {
            biased;
            launched = launching => launched.map_err(not_launched)?,
            () = self.stop.wait().then(|_| sleep(DISK_PATIENCE)) => return Err(not_launched("a disk hangs")),
        };
        self.course.hold(links.into_iter().map(|(_, copy)| copy));
        if std::mem::take(&mut self.course.is_changing) {
            self.note(ContainerRecord { is_changing: Some(false), ..Default::default() });
        }
        process
    }

    async fn prepare(&self) -> Result<(Links, Option<Anchor>), Outcome> {
        if self.course.is_recovered {
            // The ResourceManager may have given the container up while no daemon ran.
            self.shared.first_orders.wait().await;
        }
        if !self.dirs.application.has_room() {
            return Err(Outcome::new(Outcome::DISKS_FAILED, "The node has no good local or log directory left."));
        }
        let plan = &self.course.plan;
        self.report(&plan.files, None);
        let links = self.localise(&plan.files, &plan.program.credentials).await;
        self.report(&plan.files, Some(verdict(&links)));
        let links = links?;
        self.shared.services.ready_for(&plan.services).await.map_err(not_launched)?;
        Ok((links, self.shared.journal.anchor_for_launch(self.dirs.id).await))
    }

    fn localise(
        &self,
        files: &[(String, Resource)],
        credentials: &Bytes,
    ) -> impl Future<Output = Result<Links, Outcome>> + use<> {
        let begin = |(name, resource): (String, Resource)| {
            let location = resource.location.clone();
            let fetch = self.shared.cache.localise(resource, &self.dirs.application, credentials);
            async move {
                let failure = |cause| Outcome::new(Outcome::UNSET, format!("Cannot localise {location}: {cause}."));
                Ok((name, fetch.await.map_err(failure)?))
            }
        };
        let fetches: Vec<_> = files.iter().cloned().map(begin).collect();
        stream::iter(fetches).buffered(CHECKS_AT_ONCE).try_collect()
    }

    /// `None` if the node ended the process, to stop the container or to launch it anew.
    async fn watch(&mut self, process: Arc<dyn ContainerProcess>) -> Option<Outcome> {
        self.allowance.watch(Arc::clone(&process));
        let has_ended = self.serve_orders(&*process).await;
        if !has_ended {
            process.stop();
        }
        let status = process.wait().await;
        let allowance = Arc::clone(&self.allowance);
        let _ = spawn_blocking(move || allowance.close(has_ended && status != Some(0))).await;
        Some(match has_ended.then_some(status)? {
            Some(0) => Outcome::new(0, ""),
            Some(Outcome::ABORTED) => {
                Outcome::new(Outcome::ABORTED, "Container killed as its NodeManager stayed away too long.")
            }
            Some(status) => Outcome::new(status, self.examine_failure(status).await),
            None => Outcome::new(Outcome::ABORTED, "The container vanished while its NodeManager was down."),
        })
    }

    async fn examine_failure(&self, status: i32) -> String {
        let (shared, dirs, _) = self.parts();
        let examining = spawn_blocking(move || shared.launcher.examine_failure(&dirs, status));
        let explanation = timeout(DISK_PATIENCE, examining).await.ok().and_then(Result::ok);
        explanation
            .unwrap_or_else(|| format!("Container exited with a non-zero exit code {status}. Its logs cannot be read."))
    }

    /// Returns true when the process has ended by itself, and false when it is to be ended.
    async fn serve_orders(&mut self, process: &dyn ContainerProcess) -> bool {
        let mut upgrade: Option<Upgrade> = None;
        if !self.course.is_changing {
            self.enter(Phase::Running);
            std::mem::take(&mut self.course.unfinished_additions).chunks(1).for_each(|file| self.add(file));
        }
        while !self.course.is_changing {
            tokio::select! {
                biased;
                _ = self.stop.wait() => break,
                _ = process.wait() => return true,
                Some(order) = self.orders.recv() => match order {
                    Order::Signal(signal) => process.signal(signal),
                    Order::Change(change, answer) => drop(answer.send(self.begin(change, &mut upgrade))),
                },
                Some(Ok(links)) = self.additions.join_next() => self.course.hold(links.into_iter().map(|(_, copy)| copy)),
                Some(links) = OptionFuture::from(upgrade.as_mut().map(|upgrade| &mut upgrade.links)) => {
                    upgrade.take().into_iter().zip([links]).for_each(|(upgrade, links)| self.complete(upgrade, links));
                }
            }
        }
        self.shared.journal.catch_up().await;
        false
    }

    fn begin(&mut self, change: Change, upgrade: &mut Option<Upgrade>) -> Result<(), ContainerError> {
        let id = self.dirs.id;
        if upgrade.is_some() {
            return Err(ContainerError::NotRunning(id));
        }
        match change {
            Change::Restart => self.switch_to(Arc::clone(&self.course.plan), self.course.previous.clone()),
            Change::Replace { plan, can_roll_back } => {
                let links = self.localise(&plan.files, &plan.program.credentials).boxed();
                *upgrade = Some(Upgrade { plan: plan.into(), can_roll_back, links });
            }
            Change::AddFiles(entries, files) => {
                with_progress(&self.shared, id, |progress| progress.check_room(id, files.len())).transpose()?;
                let additions = files.iter().map(|(name, _)| status_of(name, None)).collect();
                self.note(ContainerRecord { other_files: entries, additions, ..Default::default() });
                self.report(&files, None);
                files.chunks(1).for_each(|file| self.add(file));
            }
            Change::RollBack => {
                let previous = self.course.previous.take().ok_or(ContainerError::NothingPending(id))?;
                self.switch_to(previous, None);
            }
            Change::Commit => {
                self.course.previous.take().ok_or(ContainerError::NothingPending(id))?;
                self.note(ContainerRecord { previous_context: Some(Bytes::new()), ..Default::default() });
            }
        }
        Ok(())
    }

    fn add(&mut self, file: &[(String, Resource)]) {
        let (fetch, name) = (self.localise(file, &self.course.plan.program.credentials), file[0].0.clone());
        let (shared, dirs, _) = self.parts();
        self.additions.spawn(async move {
            let id = dirs.id;
            let link = move |links: Links| {
                let failure = |cause| Outcome::new(Outcome::UNSET, format!("Cannot link it: {cause}."));
                add_links(&dirs, &links).map(|()| links).map_err(failure)
            };
            let fetched = fetch.await;
            let links = spawn_blocking(move || fetched.and_then(link)).await.map_err(not_launched).flatten();
            let status = status_of(&name, Some(&verdict(&links)));
            let change = ContainerRecord { additions: vec![status.clone()], ..Default::default() };
            shared.journal.amend_container(id, &change);
            with_progress(&shared, id, |progress| progress.extend([status]));
            links.unwrap_or_default()
        });
    }

    fn complete(&mut self, Upgrade { plan, can_roll_back, .. }: Upgrade, links: Result<Links, Outcome>) {
        match links {
            Ok(links) => {
                self.course.hold(links.into_iter().map(|(_, copy)| copy));
                self.switch_to(plan, can_roll_back.then(|| Arc::clone(&self.course.plan)));
            }
            Err(failure) => {
                tracing::warn!("{} runs on as it was: {:?}", self.dirs.id, failure.diagnostics)
            }
        }
    }

    fn switch_to(&mut self, plan: Arc<Plan>, previous: Option<Arc<Plan>>) {
        let replaced = std::mem::replace(&mut self.course.plan, plan);
        let is_new = !Arc::ptr_eq(&replaced, &self.course.plan);
        self.note(ContainerRecord {
            context: is_new.then(|| self.course.plan.context.clone()),
            previous_context: is_new.then(|| previous.as_ref().map(|plan| plan.context.clone()).unwrap_or_default()),
            other_files: if is_new { replaced.file_entries() } else { Vec::new() },
            is_changing: Some(true),
            ..Default::default()
        });
        (self.course.previous, self.course.is_changing) = (previous, true);
        self.enter(Phase::Localising);
    }

    fn parts(&self) -> (Arc<Shared>, Arc<ContainerDirs>, Arc<Allowance>) {
        (Arc::clone(&self.shared), Arc::clone(&self.dirs), Arc::clone(&self.allowance))
    }

    fn enter(&self, phase: Phase) {
        self.shared.state().enter(self.dirs.id, phase);
    }

    fn report(&self, files: &[(String, Resource)], outcome: Option<Result<(), String>>) {
        let statuses = files.iter().map(|(name, _)| status_of(name, outcome.as_ref()));
        with_progress(&self.shared, self.dirs.id, |progress| progress.extend(statuses));
    }

    fn note(&self, change: ContainerRecord) {
        self.shared.journal.amend_container(self.dirs.id, &change);
    }
}

fn with_progress<T>(shared: &Shared, id: ContainerId, act: impl FnOnce(&mut Progress) -> T) -> Option<T> {
    shared.state().records.get_mut(&id).map(|record| act(&mut record.files))
}

fn verdict(links: &Result<Links, Outcome>) -> Result<(), String> {
    links.as_ref().map(drop).map_err(|failure| failure.diagnostics.clone())
}

fn not_launched(cause: impl std::fmt::Display) -> Outcome {
    Outcome::new(Outcome::NOT_LAUNCHED, format!("The container could not be launched: {cause}."))
}
