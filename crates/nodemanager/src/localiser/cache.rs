//! One copy of each resource for all who may share it, within a size limit.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use heddle_config::FileSettings;
use heddle_model::{ApplicationId, Name};
use tokio::sync::SetOnce;

use super::FetchError;
use super::fetch::{FetchPermit, Fetcher, Requester};
use super::record::{self, CopyRecord};
use crate::disk::{ApplicationDirs, CopyDir, DeletionService, Disks};
use crate::launch_context::{LocalResource, Visibility};
use crate::sync::lock;
use crate::worker::Workers;

/// The least that a copy counts for, so that the size limit bounds their number too.
const LEAST_BYTES: u64 = 256 << 10;
/// How often a container asks again, after a copy has vanished or another application's fetch has failed.
const RETRIES: usize = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Everyone,
    User(Name),
    Application(ApplicationId),
}

type Key = (Owner, LocalResource);

fn key(resource: LocalResource, user: &Name, application: ApplicationId) -> Key {
    let owner = match resource.visibility {
        Visibility::Public => Owner::Everyone,
        Visibility::User => Owner::User(Arc::clone(user)),
        Visibility::Application => Owner::Application(application),
    };
    (owner, resource)
}

/// Its directory is deleted when neither the cache nor a container refers to it.
struct SharedCopy {
    place: CopyDir,
    fetched_for: ApplicationId,
    outcome: Arc<SetOnce<Result<PathBuf, Arc<FetchError>>>>,
    /// The users who have shown that they can read the source.
    readers: Mutex<HashSet<Name>>,
    deletion: DeletionService,
}

impl Drop for SharedCopy {
    fn drop(&mut self) {
        // The record goes first, so that half a copy is never taken for a whole one.
        let CopyDir { record, path, .. } = std::mem::take(&mut self.place);
        record.into_iter().chain([path]).for_each(|path| self.deletion.delete(path));
    }
}

/// A copy, which stays on disk at least as long as this value lives.
pub(crate) struct LocalisedResource {
    path: PathBuf,
    _copy: Arc<SharedCopy>,
}

impl LocalisedResource {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

struct Entry {
    copy: Arc<SharedCopy>,
    last_used: Instant,
    /// Zero until it is fetched, and for an application's own files, which go when it ends.
    counted_bytes: u64,
}

#[derive(Default)]
struct Index {
    entries: HashMap<Key, Entry>,
    counted_bytes: u64,
}

impl Index {
    fn entry_of(&mut self, key: &Key, copy: &Arc<SharedCopy>) -> Option<&mut Entry> {
        self.entries.get_mut(key).filter(|entry| Arc::ptr_eq(&entry.copy, copy))
    }

    fn count(&mut self, key: &Key, copy: &Arc<SharedCopy>, bytes: u64) {
        if let Some(entry) = self.entry_of(key, copy).filter(|_| key.1.visibility != Visibility::Application) {
            entry.counted_bytes = bytes.max(LEAST_BYTES);
            self.counted_bytes += entry.counted_bytes;
        }
    }

    fn forget(&mut self, key: &Key, copy: &Arc<SharedCopy>) {
        if let Some(bytes) = self.entry_of(key, copy).map(|entry| entry.counted_bytes) {
            self.counted_bytes -= bytes;
            self.entries.remove(key);
        }
    }
}

pub(crate) struct ResourceCache {
    index: Mutex<Index>,
    limit_bytes: u64,
    fetcher: Arc<Fetcher>,
    disks: Arc<Disks>,
}

impl ResourceCache {
    /// Finds the copies that the disks have kept. None is deleted before the first fetch or trim. Blocks.
    pub fn new(limit_bytes: u64, settings: FileSettings, disks: Arc<Disks>, workers: Arc<Workers>) -> Arc<Self> {
        let cache = Self { index: Mutex::default(), limit_bytes, fetcher: Fetcher::new(settings, workers), disks };
        for (place, CopyRecord { resource, user, application, path, bytes }) in record::recover(&cache.disks) {
            let Ok(application) = application.parse() else { continue };
            let (user, mut index) = (user.into(), lock(&cache.index));
            let key = key(resource, &user, application);
            // Two copies of one resource are left if the first had been given up while a container still held it.
            if let Some(earlier) = index.entries.get(&key).map(|entry| Arc::clone(&entry.copy)) {
                index.forget(&key, &earlier);
            }
            let copy = cache.insert(&mut index, &key, place, &user, application);
            index.count(&key, &copy, bytes);
            let _ = copy.outcome.set(Ok(path));
        }
        Arc::new(cache)
    }

    /// Begins to fetch a resource unless that has been done, and returns a future for the copy.
    /// Dropping the future leaves a fetch that has begun running, for the application's other containers.
    pub fn localise(
        self: &Arc<Self>,
        resource: LocalResource,
        application: &Arc<ApplicationDirs>,
        credentials: &Bytes,
    ) -> impl Future<Output = Result<LocalisedResource, Arc<FetchError>>> + use<> {
        let (cache, key) = (Arc::clone(self), key(resource, &application.user, application.id));
        let requester = Requester { application: Arc::clone(application), credentials: credentials.clone() };
        let mut copy = self.copy_of(&key, &requester);
        async move {
            for _ in 0..RETRIES {
                match copy.outcome.wait().await {
                    Ok(path) if cache.is_there(&copy, path, &requester).await => break,
                    // Cleaners of /tmp take cached files away, and disks fail.
                    Ok(_) => lock(&cache.index).forget(&key, &copy),
                    Err(_) if copy.fetched_for == requester.application.id => break,
                    // That application may have ended, or lacked a right or a token that this one has.
                    Err(_) => {}
                }
                copy = cache.copy_of(&key, &requester);
            }
            let path = copy.outcome.wait().await.clone()?;
            cache.authorise(&copy, key.1, requester).await?;
            Ok(LocalisedResource { path, _copy: copy })
        }
    }

    /// The copy that a container was using before the daemon restarted.
    pub fn hold(&self, resource: &LocalResource, application: &Arc<ApplicationDirs>) -> Option<LocalisedResource> {
        let copy =
            Arc::clone(&lock(&self.index).entries.get(&key(resource.clone(), &application.user, application.id))?.copy);
        Some(LocalisedResource { path: copy.outcome.get()?.clone().ok()?, _copy: copy })
    }

    /// Deletes copies that no container uses, the longest unused first, until the rest are within the limit.
    pub fn trim(&self) {
        let mut index = lock(&self.index);
        if index.counted_bytes <= self.limit_bytes {
            return;
        }
        let idle =
            index.entries.iter().filter(|(_, entry)| entry.counted_bytes > 0 && Arc::strong_count(&entry.copy) == 1);
        let mut idle: Vec<_> =
            idle.map(|(key, entry)| (entry.last_used, key.clone(), Arc::clone(&entry.copy))).collect();
        idle.sort_unstable_by_key(|(last_used, ..)| *last_used);
        for (_, key, copy) in idle {
            if index.counted_bytes > self.limit_bytes {
                index.forget(&key, &copy);
            }
        }
    }

    pub fn forget_application(&self, id: ApplicationId) {
        lock(&self.index).entries.retain(|(owner, _), _| *owner != Owner::Application(id));
        self.fetcher.cancel(id);
    }

    /// Cancels every fetch, waits for them to end, and deletes every copy.
    pub async fn close(&self) {
        *lock(&self.index) = Index::default();
        self.fetcher.close().await;
    }

    async fn is_there(&self, copy: &SharedCopy, path: &Path, requester: &Requester) -> bool {
        let (account, path) = (requester.application.account.clone(), path.to_owned());
        self.disks.local.readable().any(|root| root == copy.place.root)
            && tokio::task::spawn_blocking(move || account.run_as(|| path.exists())).await.unwrap_or(false)
    }

    /// A copy that another user brought is given only to one who could have brought it too.
    async fn authorise(
        &self,
        copy: &SharedCopy,
        resource: LocalResource,
        requester: Requester,
    ) -> Result<(), FetchError> {
        let user = Arc::clone(&requester.application.user);
        if !lock(&copy.readers).contains(&user) {
            self.fetcher.with_permit(requester, move |permit| permit.check_access(&resource)).await?;
            lock(&copy.readers).insert(user);
        }
        Ok(())
    }

    fn copy_of(self: &Arc<Self>, key: &Key, requester: &Requester) -> Arc<SharedCopy> {
        let mut index = lock(&self.index);
        if let Some(entry) = index.entries.get_mut(key) {
            entry.last_used = Instant::now();
            return Arc::clone(&entry.copy);
        }
        let application = &requester.application;
        let place = application.new_copy_dir(key.1.visibility);
        let copy = self.insert(&mut index, key, place, &application.user, application.id);
        tokio::spawn(Arc::clone(self).fill(key.clone(), Arc::clone(&copy), requester.clone()));
        copy
    }

    fn insert(&self, index: &mut Index, key: &Key, place: CopyDir, user: &Name, id: ApplicationId) -> Arc<SharedCopy> {
        let (readers, deletion) = (Mutex::new([Arc::clone(user)].into()), self.disks.deletion.clone());
        let copy = Arc::new(SharedCopy { place, fetched_for: id, outcome: Arc::default(), readers, deletion });
        index
            .entries
            .insert(key.clone(), Entry { copy: Arc::clone(&copy), last_used: Instant::now(), counted_bytes: 0 });
        copy
    }

    async fn fill(self: Arc<Self>, key: Key, copy: Arc<SharedCopy>, requester: Requester) {
        let (cache, application) = (Arc::clone(&self), Arc::clone(&requester.application));
        let work = move |permit: &FetchPermit| {
            let outcome = cache.make(permit, &key, &copy, &application);
            if outcome.is_err() {
                // The next container tries again.
                lock(&cache.index).forget(&key, &copy);
            }
            // By the time containers hear of it, only they hold it.
            let shared_outcome = Arc::clone(&copy.outcome);
            drop(copy);
            let _ = shared_outcome.set(outcome.map_err(Arc::new));
            Ok(())
        };
        let _ = self.fetcher.with_permit(requester, work).await;
        self.trim();
    }

    /// Blocks.
    fn make(
        &self,
        permit: &FetchPermit,
        key: &Key,
        copy: &Arc<SharedCopy>,
        application: &ApplicationDirs,
    ) -> Result<PathBuf, FetchError> {
        // Only the index and this fetch hold it: its containers have failed or been stopped while it queued.
        let mut index = lock(&self.index);
        if Arc::strong_count(copy) == 2 && index.entry_of(key, copy).is_some() {
            index.forget(key, copy);
            return Err(FetchError::Cancelled);
        }
        drop(index);
        // An archive is anyone's input, and its containers must hear of the end whatever a library makes of it.
        let fetching = std::panic::AssertUnwindSafe(|| permit.fetch(&key.1, &copy.place));
        let (path, bytes) = std::panic::catch_unwind(fetching).unwrap_or(Err(FetchError::Panic))?;
        let (user, application) = (application.user.to_string(), application.id.to_string());
        let record = CopyRecord { resource: key.1.clone(), user, application, path, bytes };
        record.write(&copy.place);
        lock(&self.index).count(key, copy, bytes);
        self.trim();
        Ok(record.path)
    }
}
