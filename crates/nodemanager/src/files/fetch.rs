//! Makes one copy of one resource, a few at a time for each application.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use bytes::Bytes;
use heddle_config::FileSettings;
use heddle_filesystem::{FileStatus, LocalFileSystem};
use heddle_model::ApplicationId;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::source::{Download, Part, unreadable};
use super::{FetchError, archive};
use crate::disk::{ApplicationDirs, CopyDir};
use crate::resource::{Resource, Treatment, Visibility};
use crate::spawns::let_spawns_finish;
use crate::users::Account;
use crate::worker::{Event, Principal, Run, Worker, Workers};

/// How many applications can use all their turns at once. So one stuck source does not hold up the others.
const FULL_LANES: u32 = 8;
/// How long an application's workers, and their connections, wait for more to do.
const LINGER: Duration = Duration::from_secs(5);
/// How long a stop waits for a read of the daemon's own that is stuck in the kernel.
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

/// Who asks for a resource.
#[derive(Clone)]
pub(super) struct Requester {
    pub application: Arc<ApplicationDirs>,
    pub credentials: Bytes,
}

/// One application's turns and idle workers.
struct Lane {
    turns: Semaphore,
    /// Each with the credentials that it was given.
    idle: Mutex<Vec<(Bytes, Worker)>>,
    abandoned: CancellationToken,
}

pub(super) struct Fetcher {
    settings: FileSettings,
    workers: Arc<Workers>,
    lanes: Mutex<HashMap<ApplicationId, Weak<Lane>>>,
    turns: Semaphore,
    closed: CancellationToken,
}

impl Fetcher {
    pub fn new(settings: FileSettings, workers: Arc<Workers>) -> Arc<Self> {
        let turns = Semaphore::new(usize::from(settings.fetches) * FULL_LANES as usize);
        Arc::new(Self { settings, workers, lanes: Mutex::default(), turns, closed: CancellationToken::new() })
    }

    /// Runs `work` on a thread that may block, once the application and the node each have a turn free.
    pub async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        requester: Requester,
        work: impl FnOnce(&Turn) -> Result<T, FetchError> + Send + 'static,
    ) -> Result<T, FetchError> {
        let lane = self.lane(requester.application.id);
        // Work that is abandoned needs no turn, as it fails at once.
        let turns = async { (lane.turns.acquire().await, self.turns.acquire().await) };
        let _turns = lane.abandoned.run_until_cancelled(turns).await;
        let abandoned = lane.abandoned.child_token();
        let _on_drop = abandoned.clone().drop_guard();
        let turn = Turn { fetcher: Arc::clone(self), lane: Arc::clone(&lane), requester, abandoned };
        let outcome = tokio::task::spawn_blocking(move || work(&turn)).await;
        if !lane.idle().is_empty() {
            let lane = Arc::clone(&lane);
            tokio::spawn(async move { tokio::time::timeout(LINGER, lane.abandoned.cancelled()).await });
        }
        outcome.unwrap_or(Err(FetchError::Panic))
    }

    /// Ends what is being fetched in an application's name.
    pub fn abandon(&self, id: ApplicationId) {
        self.lanes().get(&id).and_then(Weak::upgrade).inspect(|lane| lane.abandoned.cancel());
    }

    /// Abandons every fetch, and waits for them to end.
    pub async fn close(&self) {
        self.closed.cancel();
        let all = self.turns.acquire_many(u32::from(self.settings.fetches) * FULL_LANES);
        let _ = tokio::time::timeout(CLOSING_PATIENCE, all).await;
    }

    fn lane(&self, id: ApplicationId) -> Arc<Lane> {
        let mut lanes = self.lanes();
        lanes.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Semaphore::new(self.settings.fetches.into());
            let lane = Arc::new(Lane { turns, idle: Mutex::default(), abandoned: self.closed.child_token() });
            lanes.retain(|_, other| other.strong_count() > 0);
            lanes.insert(id, Arc::downgrade(&lane));
            lane
        })
    }

    fn lanes(&self) -> MutexGuard<'_, HashMap<ApplicationId, Weak<Lane>>> {
        self.lanes.lock().expect("nothing panics while it holds the lanes")
    }
}

impl Lane {
    fn idle(&self) -> MutexGuard<'_, Vec<(Bytes, Worker)>> {
        self.idle.lock().expect("nothing panics while it holds the idle workers")
    }

    /// Workers with other credentials end, so that the turns bound their number.
    fn idle_worker(&self, credentials: &Bytes) -> Option<Worker> {
        let mut idle = self.idle();
        idle.retain_mut(|(given, worker)| given == credentials && worker.is_idle());
        idle.pop().map(|(_, worker)| worker)
    }
}

/// The right to do one fetch. Everything here blocks.
pub(super) struct Turn {
    fetcher: Arc<Fetcher>,
    lane: Arc<Lane>,
    requester: Requester,
    abandoned: CancellationToken,
}

impl Turn {
    /// Puts the resource into `place`, under the name that it has at its source. Returns that path, and its size.
    pub fn fetch(&self, resource: &Resource, place: &CopyDir) -> Result<(PathBuf, u64), FetchError> {
        let download = self.download(resource)?;
        let writer = self.requester.application.create_copy_dir(place, resource.visibility)?;
        let output = Output::new(&place.path, download.is_public, &self.fetcher.settings, &self.abandoned);
        let mut store = Store { output, name: download.name.as_ref(), treatment: &resource.treatment };
        if self.is_at_hand(&download) {
            download.walk(&LocalFileSystem, |name, status| store.copy_local(name, status))?;
        } else {
            self.with_worker(&download, |run| writer.act(|| store.receive(run, &place.path, &writer)))?;
        }
        let_spawns_finish();
        Ok((place.path.join(store.name), store.output.size()))
    }

    /// Fails as a fetch would, unless the user can read the source.
    pub fn try_reading(&self, resource: &Resource) -> Result<(), FetchError> {
        let download = Download { is_trial: true, ..self.download(resource)? };
        if self.is_at_hand(&download) {
            return download.walk(&LocalFileSystem, |_, FileStatus { path, .. }| {
                LocalFileSystem::open_file(path).map(drop).map_err(unreadable(path))
            });
        }
        self.with_worker(&download, |mut run| {
            while let Event::Note(IgnoredAny) = run.next()? {}
            Ok(())
        })
    }

    fn download(&self, resource: &Resource) -> Result<Download, FetchError> {
        if self.abandoned.is_cancelled() {
            return Err(FetchError::Abandoned);
        }
        let path = Path::new(&resource.location.path);
        let name = path.file_name().filter(|_| path.is_absolute()).ok_or(FetchError::BadPath)?;
        let file_systems = &self.fetcher.workers.file_systems;
        let location = file_systems.resolve(&resource.location)?;
        if !file_systems.supports(&location) && location.scheme != "http" {
            return Err(FetchError::UnsupportedScheme(location.scheme));
        }
        let (name, is_public) = (name.to_string_lossy().into_owned(), resource.visibility == Visibility::Public);
        Ok(Download { location, name, timestamp: resource.timestamp, is_public, is_trial: false })
    }

    /// Whether the daemon can read it with the same rights as a worker.
    fn is_at_hand(&self, download: &Download) -> bool {
        download.location.scheme == "file" && self.requester.application.account.identity().is_none()
    }

    fn with_worker(
        &self,
        download: &Download,
        listen: impl FnOnce(Run<'_, Download>) -> Result<(), FetchError>,
    ) -> Result<(), FetchError> {
        let Requester { application, credentials } = self.requester.clone();
        let principal =
            Principal { account: application.account.clone(), user: Arc::clone(&application.user), credentials };
        let idle = self.lane.idle_worker(&principal.credentials);
        let mut worker = idle.map_or_else(|| self.fetcher.workers.start(&principal), Ok)?;
        let outcome = listen(worker.begin(download, self.fetcher.settings.patience, &self.abandoned)?);
        if worker.is_idle() {
            self.lane.idle().push((principal.credentials, worker));
        }
        outcome
    }
}

/// Takes the parts of a resource, and unpacks it if it is an archive.
struct Store<'a> {
    output: Output<'a>,
    name: &'a Path,
    treatment: &'a Treatment,
}

impl Store<'_> {
    fn is_archive(&self, name: &Path) -> bool {
        name == self.name && archive::unpacks(name, self.treatment)
    }

    fn receive(&mut self, mut run: Run<'_, Download>, directory: &Path, writer: &Account) -> Result<(), FetchError> {
        let mut packed = None;
        while let Event::Note(part) = run.next()? {
            match part {
                Part::Directory(name) => self.output.directory(name.as_ref())?,
                Part::File { name, length } => {
                    self.output.file(name.as_ref(), length, &mut run)?;
                    packed = Some(directory.join(&name)).filter(|_| self.is_archive(name.as_ref()));
                }
            }
        }
        // Only now is it known to be whole. Its name goes to the directory that it becomes.
        let Some(path) = packed else { return Ok(()) };
        let content = writer.open_own(&path)?;
        fs::remove_file(path)?;
        archive::unpack(content, self.name, self.treatment, &mut self.output)
    }

    fn copy_local(&mut self, name: &Path, status: &FileStatus) -> Result<(), FetchError> {
        if status.is_dir() {
            return self.output.directory(name);
        }
        let mut content = LocalFileSystem::open_file(&status.path).map_err(unreadable(&status.path))?;
        if self.is_archive(name) {
            return archive::unpack(content, name, self.treatment, &mut self.output);
        }
        self.output.file(name, status.length, &mut content).map(drop)
    }
}
