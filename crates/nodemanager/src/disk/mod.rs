//! The node's local and log directories, in YARN's layout.
//!
//! ```text
//! LOCAL/filecache/N/                                   public files
//! LOCAL/usercache/USER/filecache/N/                    a user's files
//! LOCAL/usercache/USER/appcache/APP/filecache/N/       an application's files
//! LOCAL/usercache/USER/appcache/APP/CONTAINER/         a working directory
//! LOCAL/heddle-cache/N                                 what the copy N is, for a restart
//! LOGS/APP/CONTAINER/
//! ```
//!
//! `USER` and `LOGS/APP` belong to the application's account, and all within them is done with its rights.

mod application;
mod claim;
mod deletion;
mod removal;
mod roots;
mod tree;

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use heddle_model::{ApplicationId, Name};

pub(crate) use application::{ApplicationDirs, ContainerDirs, CopyDir};
pub use claim::{DiskError, check_ownership, unsafe_character};
pub(crate) use deletion::DeletionService;
pub(crate) use roots::{Condition, Roots};
pub(crate) use tree::{Tree, TreeError};

use crate::users::Accounts;

pub(crate) const PRIVATE: u32 = 0o700;
pub(crate) const PUBLIC: u32 = 0o755;
/// Others can pass through, if they know a name.
const TRAVERSE_ONLY: u32 = 0o711;

const USER_CACHE: &str = "usercache";
const APP_CACHE: &str = "appcache";
const FILE_CACHE: &str = "filecache";
const RECORDS: &str = "heddle-cache";

/// How long files stay after the work that made them.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub local: Duration,
    pub logs: Duration,
}

#[derive(Default)]
struct Claims {
    /// By device and inode.
    locks: HashMap<(u64, u64), File>,
    cleared: HashSet<PathBuf>,
}

pub(crate) struct Disks {
    pub local: Roots,
    pub logs: Roots,
    pub deletion: DeletionService,
    retention: Retention,
    /// Whether containers run as other users.
    is_shared: bool,
    group: Option<u32>,
    /// The applications that have come through a restart. Absent if nothing outlives this daemon.
    recovered: Option<HashMap<ApplicationId, Name>>,
    /// Spreads new directories over the disks.
    turn: AtomicUsize,
    claims: Mutex<Claims>,
    /// Held while a directory is between being made and being its user's. Each root has its own, as a disk may hang.
    creation_locks: HashMap<PathBuf, Mutex<()>>,
}

impl Disks {
    /// Takes the directories for this daemon alone, and clears away what an earlier one left. With `kept`, the caches
    /// and those applications' directories stay. Blocks.
    pub fn claim(
        local: &[PathBuf],
        logs: &[PathBuf],
        retention: Retention,
        accounts: &Accounts,
        recovered: Option<&[(ApplicationId, Name)]>,
    ) -> Result<Self, DiskError> {
        let (local, logs) = (claim::absolute(local, "local-dirs")?, claim::absolute(logs, "log-dirs")?);
        let creation_locks = local.iter().chain(&logs).map(|root| (root.clone(), Mutex::default())).collect();
        let (local, logs) = (Roots::new(local), Roots::new(logs));
        let disks = Self {
            deletion: DeletionService::start([local.clone(), logs.clone()], accounts.shared_uid())
                .map_err(DiskError::DeletionService)?,
            local,
            logs,
            retention,
            is_shared: accounts.are_separate(),
            group: accounts.group(),
            recovered: recovered.map(|applications| applications.iter().cloned().collect()),
            turn: AtomicUsize::new(0),
            claims: Mutex::default(),
            creation_locks,
        };
        [&disks.local, &disks.logs].into_iter().try_for_each(|roots| disks.prepare_roots(roots))?;
        Ok(disks)
    }

    /// A disk that has failed is left out, unless it is the last.
    fn prepare_roots(&self, roots: &Roots) -> Result<(), DiskError> {
        for root in roots.all() {
            let Err(error) = self.prepare_root(root) else { continue };
            roots.set(root, Condition::Failed);
            if !matches!(error, DiskError::Unusable { .. }) || roots.readable().next().is_none() {
                return Err(error);
            }
            tracing::warn!("{error}");
        }
        Ok(())
    }

    pub fn is_recovered(&self, id: ApplicationId) -> bool {
        self.recovered.as_ref().is_some_and(|recovered| recovered.contains_key(&id))
    }

    /// The cached copies that an earlier daemon has left, whole or not. Blocks.
    pub fn recovered_copies(&self) -> Vec<CopyDir> {
        let Some(recovered) = &self.recovered else { return Vec::new() };
        let in_root = |root: &Path| {
            let users = root.join(USER_CACHE);
            let applications =
                recovered.iter().map(|(id, user)| users.join(&**user).join(APP_CACHE).join(id.to_string()));
            let owners = children(&users).chain(applications).chain([root.to_owned()]);
            let copies = owners.flat_map(|owner| children(&owner.join(FILE_CACHE)));
            copies.filter_map(|path| self.copy_dir(root, path)).collect::<Vec<_>>()
        };
        self.local.readable().flat_map(in_root).collect()
    }

    /// The files that describe cached copies. Blocks.
    pub fn copy_records(&self) -> impl Iterator<Item = PathBuf> {
        self.local.readable().flat_map(|root| children(&root.join(RECORDS)))
    }

    fn copy_dir(&self, root: &Path, path: PathBuf) -> Option<CopyDir> {
        let number: u64 = path.file_name()?.to_str()?.parse().ok()?;
        let record = self.recovered.as_ref().map(|_| root.join(RECORDS).join(number.to_string()));
        Some(CopyDir { root: root.to_owned(), path, record })
    }

    fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock().expect("nothing panics while it holds the claims")
    }

    fn next_turn(&self) -> usize {
        self.turn.fetch_add(1, Ordering::Relaxed)
    }
}

pub(crate) fn create_dirs(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Nothing, if the directory cannot be read.
fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
