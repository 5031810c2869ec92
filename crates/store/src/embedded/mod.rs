//! The store in a directory: a checksummed log, which is rewritten whenever it has doubled.

mod compaction;
mod format;
mod lock;
mod log;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use self::compaction::Compaction;
use self::format::{Frame, Reader};
use self::lock::Lock;
use self::log::Log;
use crate::change::{Change, Entries};
use crate::error::StoreError;

const LOG: &str = "log";
const NEW_LOG: &str = "log.new";
/// A log that has grown by less is not worth rewriting.
const SLACK_BYTES: u64 = 16 << 20;

pub struct Embedded {
    directory: Arc<Mutex<Directory>>,
    is_on_reserve: bool,
}

impl Embedded {
    pub async fn open(dir: &Path) -> Result<(Self, Entries), StoreError> {
        let path = dir.to_owned();
        let (directory, entries) = on_blocking_thread(dir, move || Directory::open(path)).await?;
        Ok((Self { is_on_reserve: directory.log.is_on_reserve(), directory: Arc::new(Mutex::new(directory)) }, entries))
    }

    pub async fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        let mut frame = Frame::new();
        changes.iter().for_each(|change| frame.push(&change.key, change.value.as_deref()));
        let directory = self.directory.clone();
        let commit = move || {
            let mut directory = directory.lock().expect("an earlier commit has panicked");
            directory.commit(&mut frame).map(|()| directory.log.is_on_reserve())
        };
        let outcome = on_blocking_thread(Path::new("the store"), commit).await;
        self.is_on_reserve = *outcome.as_ref().unwrap_or(&true);
        outcome.map(drop)
    }

    pub fn is_on_reserve(&self) -> bool {
        self.is_on_reserve
    }
}

async fn on_blocking_thread<T: Send + 'static>(
    place: &Path,
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| StoreError::Unknown { place: place.display().to_string(), cause: error.to_string() })?
}

struct Directory {
    path: PathBuf,
    log: Log,
    compaction: Option<Compaction>,
    compact_at: u64,
    lock: Lock,
}

impl Directory {
    fn open(path: PathBuf) -> Result<(Self, Entries), StoreError> {
        let lock = Lock::take(&path)?;
        let (file, mut entries) = (path.join(LOG), Entries::new());
        let mut log = if is_absent(&file) {
            let mut log = Log::create(path.join(NEW_LOG))?.completed()?;
            install(&mut log, &path)?;
            log
        } else {
            let mut reader = Reader::open(&file)?;
            reader.replay(|key, value| {
                match value {
                    Some(value) => entries.insert(key.to_owned(), Bytes::copy_from_slice(value)),
                    None => entries.remove(key),
                };
                Ok(())
            })?;
            drop(fs::remove_file(path.join(NEW_LOG)));
            Log::resume(&file, &reader)?
        };
        // A crash may have come just after the log was renamed.
        sync_ancestors(&path);
        log.commit(&mut Frame::new())?;
        let live: usize = entries.iter().map(|(key, value)| key.len() + value.len()).sum();
        Ok((Self { path, log, compaction: None, compact_at: 2 * live as u64 + SLACK_BYTES, lock }, entries))
    }

    fn commit(&mut self, frame: &mut Frame) -> Result<(), StoreError> {
        if is_absent(&self.log.path) {
            self.put_log_back()?;
        }
        if let Some(compaction) = self.compaction.take_if(|compaction| compaction.is_finished()) {
            self.switch(compaction)?;
        }
        self.log.commit(frame)?;
        if self.compaction.is_none() && self.log.end >= self.compact_at {
            let started = Compaction::start(&self.log, self.path.join(NEW_LOG));
            self.compaction = started.inspect_err(|error| self.put_off_compaction(error)).ok();
        }
        Ok(())
    }

    /// A cleaner of temporary files may delete it. Commits would then go to a file that no restart can find.
    fn put_log_back(&mut self) -> Result<(), StoreError> {
        tracing::warn!("{} was deleted, and is written anew", self.log.path.display());
        self.compaction.take().into_iter().for_each(Compaction::abandon);
        self.lock.release();
        self.lock = Lock::take(&self.path)?;
        let mut copy = self.log.copy_to(self.path.join(NEW_LOG))?;
        install(&mut copy, &self.path)?;
        sync_ancestors(&self.path);
        self.log = copy;
        Ok(())
    }

    fn switch(&mut self, compaction: Compaction) -> Result<(), StoreError> {
        match compaction.finish(&self.log).and_then(Log::completed) {
            Ok(mut new) => {
                let unknown = |error: StoreError| StoreError::Unknown {
                    place: self.path.display().to_string(),
                    cause: error.to_string(),
                };
                install(&mut new, &self.path).map_err(unknown)?;
                self.compact_at = 2 * new.end + SLACK_BYTES;
                let old = std::mem::replace(&mut self.log, new);
                // Closing it frees its blocks, which takes a while.
                drop(std::thread::Builder::new().spawn(move || drop(old)));
            }
            Err(error) => self.put_off_compaction(&error),
        }
        Ok(())
    }

    fn put_off_compaction(&mut self, error: &StoreError) {
        tracing::warn!("the store's log stays as long as it is, for now: {error}");
        drop(fs::remove_file(self.path.join(NEW_LOG)));
        self.compact_at = self.log.end + SLACK_BYTES;
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if let Some(compaction) = self.compaction.take() {
            compaction.abandon();
            drop(fs::remove_file(self.path.join(NEW_LOG)));
        }
        self.lock.release();
    }
}

fn install(new: &mut Log, dir: &Path) -> Result<(), StoreError> {
    let path = dir.join(LOG);
    fs::rename(&new.path, &path)
        .and_then(|()| File::open(dir)?.sync_all())
        .map_err(|cause| StoreError::io(&path, cause))?;
    new.path = path;
    Ok(())
}

/// A link that leads nowhere is a fault to report, not an absent store.
fn is_absent(file: &Path) -> bool {
    file.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Any of them may be new.
fn sync_ancestors(dir: &Path) {
    dir.ancestors().filter_map(|dir| File::open(dir).ok()).for_each(|dir| drop(dir.sync_all()));
}
