//! The node's local and log directories.

mod application;
mod claim;
mod deletion;
mod layout;
mod removal;
mod roots;
mod tree;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use heddle_model::{ApplicationId, Name};

pub(crate) use application::{ApplicationDirs, ContainerDirs};
pub use claim::{DiskError, check_ownership, unsafe_character};
pub(crate) use deletion::DeletionService;
pub(crate) use layout::{CopyDir, PRIVATE, PUBLIC, create_dirs};
pub(crate) use roots::{Condition, Roots};
pub(crate) use tree::{Tree, TreeError};

use layout::{APP_CACHE, FILE_CACHE, RECORDS, USER_CACHE, children};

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

    fn next_turn(&self) -> usize {
        self.turn.fetch_add(1, Ordering::Relaxed)
    }
}
