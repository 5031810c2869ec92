//! Makes one copy of one resource, a few at a time for each application.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use heddle_config::FileSettings;
use heddle_filesystem::{FileStatus, LocalFileSystem};
use heddle_model::ApplicationId;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::download::{Download, Part, unreadable};
use super::output::Output;
use super::{FetchError, archive};
use crate::disk::{ApplicationDirs, CopyDir};
use crate::launch_context::{LocalResource, Treatment, Visibility};
use crate::spawn_lock::wait_for_spawns;
use crate::sync::lock;
use crate::users::Account;
use crate::worker::{Event, Principal, RunningJob, Worker, Workers};

/// How many applications can use all their permits at once. So one stuck source does not hold up the others.
const FULL_QUEUES: u32 = 8;
/// How long an application's workers, and their connections, wait for more to do.
const WORKER_IDLE_TIME: Duration = Duration::from_secs(5);
/// How long a stop waits for a read of the daemon's own that is stuck in the kernel.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Who asks for a resource.
#[derive(Clone)]
pub(super) struct Requester {
    pub application: Arc<ApplicationDirs>,
    pub credentials: Bytes,
}

/// One application's permits and idle workers.
struct FetchQueue {
    permits: Semaphore,
    /// Each with the credentials that it was given.
    idle: Mutex<Vec<(Bytes, Worker)>>,
    cancelled: CancellationToken,
}

pub(super) struct Fetcher {
    settings: FileSettings,
    workers: Arc<Workers>,
    queues: Mutex<HashMap<ApplicationId, Weak<FetchQueue>>>,
    permits: Semaphore,
    closed: CancellationToken,
}

impl Fetcher {
    pub fn new(settings: FileSettings, workers: Arc<Workers>) -> Arc<Self> {
        let permits = Semaphore::new(usize::from(settings.fetches) * FULL_QUEUES as usize);
        Arc::new(Self { settings, workers, queues: Mutex::default(), permits, closed: CancellationToken::new() })
    }

    /// Runs `work` on a thread that may block, once the application and the node each have a permit free.
    pub async fn with_permit<T: Send + 'static>(
        self: &Arc<Self>,
        requester: Requester,
        work: impl FnOnce(&FetchPermit) -> Result<T, FetchError> + Send + 'static,
    ) -> Result<T, FetchError> {
        let queue = self.queue(requester.application.id);
        // Work that is cancelled needs no permit, as it fails at once.
        let permits = async { (queue.permits.acquire().await, self.permits.acquire().await) };
        let _permits = queue.cancelled.run_until_cancelled(permits).await;
        let cancelled = queue.cancelled.child_token();
        let _on_drop = cancelled.clone().drop_guard();
        let permit = FetchPermit { fetcher: Arc::clone(self), queue: Arc::clone(&queue), requester, cancelled };
        let outcome = tokio::task::spawn_blocking(move || work(&permit)).await;
        if !lock(&queue.idle).is_empty() {
            let queue = Arc::clone(&queue);
            tokio::spawn(async move { tokio::time::timeout(WORKER_IDLE_TIME, queue.cancelled.cancelled()).await });
        }
        outcome.unwrap_or(Err(FetchError::Panic))
    }

    /// Ends what is being fetched in an application's name.
    pub fn cancel(&self, id: ApplicationId) {
        lock(&self.queues).get(&id).and_then(Weak::upgrade).inspect(|queue| queue.cancelled.cancel());
    }

    /// Cancels every fetch, and waits for them to end.
    pub async fn close(&self) {
        self.closed.cancel();
        let all = self.permits.acquire_many(u32::from(self.settings.fetches) * FULL_QUEUES);
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, all).await;
    }

    fn queue(&self, id: ApplicationId) -> Arc<FetchQueue> {
        let mut queues = lock(&self.queues);
        queues.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let permits = Semaphore::new(self.settings.fetches.into());
            let queue = Arc::new(FetchQueue { permits, idle: Mutex::default(), cancelled: self.closed.child_token() });
            queues.retain(|_, other| other.strong_count() > 0);
            queues.insert(id, Arc::downgrade(&queue));
            queue
        })
    }
}

impl FetchQueue {
    /// Workers with other credentials end, so that the permits bound their number.
    fn idle_worker(&self, credentials: &Bytes) -> Option<Worker> {
        let mut idle = lock(&self.idle);
        idle.retain_mut(|(given, worker)| given == credentials && worker.is_idle());
        idle.pop().map(|(_, worker)| worker)
    }
}

/// The right to do one fetch. Everything here blocks.
pub(super) struct FetchPermit {
    fetcher: Arc<Fetcher>,
    queue: Arc<FetchQueue>,
    requester: Requester,
    cancelled: CancellationToken,
}

impl FetchPermit {
    /// Puts the resource into `place`, under the name that it has at its source. Returns that path, and its size.
    pub fn fetch(&self, resource: &LocalResource, place: &CopyDir) -> Result<(PathBuf, u64), FetchError> {
        let download = self.download(resource)?;
        let writer = self.requester.application.create_copy_dir(place, resource.visibility)?;
        let output = Output::new(&place.path, download.is_public, &self.fetcher.settings, &self.cancelled);
        let mut copy = CopyWriter { output, name: download.name.as_ref(), treatment: &resource.treatment };
        if self.is_readable_in_daemon(&download) {
            download.walk(&LocalFileSystem, |name, status| copy.copy_local(name, status))?;
        } else {
            self.with_worker(&download, |run| writer.run_as(|| copy.receive(run, &place.path, &writer)))?;
        }
        wait_for_spawns();
        Ok((place.path.join(copy.name), copy.output.size()))
    }

    /// Fails as a fetch would, unless the user can read the source.
    pub fn check_access(&self, resource: &LocalResource) -> Result<(), FetchError> {
        let download = Download { is_access_check: true, ..self.download(resource)? };
        if self.is_readable_in_daemon(&download) {
            return download.walk(&LocalFileSystem, |_, FileStatus { path, .. }| {
                LocalFileSystem::open_file(path).map(drop).map_err(unreadable(path))
            });
        }
        self.with_worker(&download, |run| Ok(run.finish()?))
    }

    fn download(&self, resource: &LocalResource) -> Result<Download, FetchError> {
        if self.cancelled.is_cancelled() {
            return Err(FetchError::Cancelled);
        }
        let path = Path::new(&resource.location.path);
        let name = path.file_name().filter(|_| path.is_absolute()).ok_or(FetchError::BadPath)?;
        let file_systems = &self.fetcher.workers.file_systems;
        let location = file_systems.resolve(&resource.location)?;
        if !file_systems.supports(&location) && location.scheme != "http" {
            return Err(FetchError::UnsupportedScheme(location.scheme));
        }
        let (name, is_public) = (name.to_string_lossy().into_owned(), resource.visibility == Visibility::Public);
        Ok(Download { location, name, timestamp: resource.timestamp, is_public, is_access_check: false })
    }

    /// Whether the daemon can read it with the same rights as a worker.
    fn is_readable_in_daemon(&self, download: &Download) -> bool {
        download.location.scheme == "file" && self.requester.application.account.unix_user().is_none()
    }

    fn with_worker(
        &self,
        download: &Download,
        receive: impl FnOnce(RunningJob<'_, Download>) -> Result<(), FetchError>,
    ) -> Result<(), FetchError> {
        let Requester { application, credentials } = self.requester.clone();
        let principal =
            Principal { account: application.account.clone(), user: Arc::clone(&application.user), credentials };
        let idle = self.queue.idle_worker(&principal.credentials);
        let mut worker = idle.map_or_else(|| self.fetcher.workers.start(&principal), Ok)?;
        let outcome = receive(worker.submit(download, self.fetcher.settings.patience, &self.cancelled)?);
        if worker.is_idle() {
            lock(&self.queue.idle).push((principal.credentials, worker));
        }
        outcome
    }
}

/// Takes the parts of a resource, and unpacks it if it is an archive.
struct CopyWriter<'a> {
    output: Output<'a>,
    name: &'a Path,
    treatment: &'a Treatment,
}

impl CopyWriter<'_> {
    fn is_archive(&self, name: &Path) -> bool {
        name == self.name && archive::unpacks(name, self.treatment)
    }

    fn receive(
        &mut self,
        mut run: RunningJob<'_, Download>,
        directory: &Path,
        writer: &Account,
    ) -> Result<(), FetchError> {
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
