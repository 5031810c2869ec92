//! Taking over the configured directories at start.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::time::SystemTime;

use heddle_model::{ApplicationId, Name};
use heddle_security::{foreign_step, is_open_to_all};
use nix::unistd::geteuid;

use super::deletion::DeletionService;
use super::layout::{
    APP_CACHE, DELETION_MARK, FILE_CACHE, PRIVATE, PUBLIC, RECORDS, TRAVERSE_ONLY, USER_CACHE, children, create_dirs,
    rename_for_deletion,
};
use super::{Condition, Disks, Retention, Roots};
use crate::sync::lock;
use crate::users::Accounts;

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("yarn.nodemanager.{0} names no directory")]
    None(&'static str),
    #[error("cannot use the directory {path}: {cause}")]
    Unusable { path: PathBuf, cause: io::Error },
    #[error(
        "the directory {path:?} has {character:?} in its name. Frameworks put such paths unquoted into shell \
         commands and lists, so choose another"
    )]
    UnsafeName { path: PathBuf, character: char },
    #[error("the directory {path} belongs to another user (uid {owner}), who could change what containers run")]
    Foreign { path: PathBuf, owner: u32 },
    #[error("containers run as other users, who cannot reach {path} as {closed} is closed to them; choose another")]
    Unreachable { path: PathBuf, closed: PathBuf },
    #[error("containers run as other users, who could plant links in {0} as anyone may write there; `chmod o-w` it")]
    OpenToAll(PathBuf),
    #[error("the directory {0} is in use by another NodeManager; give each its own local-dirs and log-dirs")]
    InUse(PathBuf),
    #[error("cannot start the thread that deletes files: {0}")]
    DeletionService(io::Error),
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> DiskError {
    move |cause| DiskError::Unusable { path: path.to_owned(), cause }
}

fn absolute(roots: &[PathBuf], setting: &'static str) -> Result<Vec<PathBuf>, DiskError> {
    if roots.is_empty() {
        return Err(DiskError::None(setting));
    }
    roots.iter().map(|root| std::path::absolute(root).map_err(unusable(root))).collect()
}

/// A character that would change the path's meaning in a shell command, a list or a URL.
pub fn unsafe_character(path: &Path) -> Option<char> {
    path.to_string_lossy().chars().find(|c| !c.is_alphanumeric() && !"/._-+@=~".contains(*c))
}

/// Refuses a directory that another user could change or swap.
pub fn check_ownership(directory: &Path) -> Result<(), DiskError> {
    let foreign = foreign_step(directory).map_err(unusable(directory))?;
    foreign.map_or(Ok(()), |(path, owner)| Err(DiskError::Foreign { path, owner }))
}

impl Disks {
    /// Takes the directories for this daemon alone, and clears away what an earlier one left. With `recovered`, the
    /// caches and those applications' directories stay. Blocks.
    pub fn claim(
        local: &[PathBuf],
        logs: &[PathBuf],
        retention: Retention,
        accounts: &Accounts,
        recovered: Option<&[(ApplicationId, Name)]>,
    ) -> Result<Self, DiskError> {
        let (local, logs) = (absolute(local, "local-dirs")?, absolute(logs, "log-dirs")?);
        let creation_locks = local.iter().chain(&logs).map(|root| (root.clone(), Mutex::default())).collect();
        let (local, logs) = (Roots::new(local), Roots::new(logs));
        let disks = Self {
            deletion: DeletionService::start([local.clone(), logs.clone()], accounts.shared_uid)
                .map_err(DiskError::DeletionService)?,
            local,
            logs,
            retention,
            is_shared: accounts.are_separate(),
            group: accounts.group,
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

    /// Makes a configured directory ready for use, as at start or when its disk has come back. Blocks.
    pub fn prepare_root(&self, root: &Path) -> Result<(), DiskError> {
        if let Some(character) = unsafe_character(root) {
            return Err(DiskError::UnsafeName { path: root.to_owned(), character });
        }
        create_dirs(root, PUBLIC).map_err(unusable(root))?;
        check_ownership(root)?;
        if self.is_shared {
            check_shareable(root)?;
        }
        self.lock_root(root)?;
        let is_first_time = !lock(&self.claims).cleared.contains(root);
        if self.local.all().any(|local| local == root) {
            if is_first_time {
                self.clear_local(root)?;
            }
            self.create_caches(root)?;
        }
        if is_first_time && self.logs.all().any(|logs| logs == root) {
            self.expire_logs(root);
        }
        lock(&self.claims).cleared.insert(root.to_owned());
        Ok(())
    }

    fn lock_root(&self, root: &Path) -> Result<(), DiskError> {
        let directory = File::open(root).map_err(unusable(root))?;
        let inode = directory.metadata().map(|found| (found.dev(), found.ino())).map_err(unusable(root))?;
        if lock(&self.claims).locks.contains_key(&inode) {
            return Ok(());
        }
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DiskError::InUse(root.to_owned()),
            TryLockError::Error(cause) => unusable(root)(cause),
        })?;
        lock(&self.claims).locks.insert(inode, directory);
        Ok(())
    }

    /// Clears the caches of all that is not to be recovered. Nothing else in the directory is touched.
    fn clear_local(&self, root: &Path) -> Result<(), DiskError> {
        let caches = [USER_CACHE, FILE_CACHE, RECORDS];
        let is_ours = |cache| root.join(cache).symlink_metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
        if self.recovered.is_some() && caches.into_iter().all(is_ours) {
            let applications = children(&root.join(USER_CACHE)).flat_map(|user| children(&user.join(APP_CACHE)));
            applications.filter(|path| self.is_of_past_application(path)).for_each(|path| self.deletion.delete(path));
        } else {
            for cache in caches.into_iter().filter(|cache| root.join(cache).symlink_metadata().is_ok()) {
                rename_for_deletion(&root.join(cache), root, cache).map_err(unusable(&root.join(cache)))?;
            }
        }
        let is_marked =
            |path: &PathBuf| name_of(path).split_once(DELETION_MARK).is_some_and(|(cache, _)| caches.contains(&cache));
        children(root).filter(is_marked).for_each(|path| self.deletion.delete(path));
        Ok(())
    }

    fn create_caches(&self, root: &Path) -> Result<(), DiskError> {
        let users = (USER_CACHE, if self.is_shared { TRAVERSE_ONLY } else { PRIVATE });
        let records = self.recovered.as_ref().map(|_| (RECORDS, PRIVATE));
        [users, (FILE_CACHE, TRAVERSE_ONLY)].into_iter().chain(records).try_for_each(|(cache, mode)| {
            let path = root.join(cache);
            create_dirs(&path, mode)
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
                .map_err(unusable(&path))
        })
    }

    /// Gives the logs of earlier runs what is left of their time, counted from the last write.
    fn expire_logs(&self, root: &Path) {
        for logs in children(root).filter(|path| self.is_of_past_application(path)) {
            let age = last_change(&logs, 2).and_then(|time| time.elapsed().ok()).unwrap_or_default();
            self.deletion.delete_after(self.retention.logs.saturating_sub(age), logs);
        }
    }

    fn is_of_past_application(&self, path: &Path) -> bool {
        name_of(path).parse::<ApplicationId>().is_ok_and(|id| !self.is_recovered(id))
    }
}

/// Other users must be able to pass through it, and to do no more: the daemon makes their directories there as root.
fn check_shareable(root: &Path) -> Result<(), DiskError> {
    let real = root.canonicalize().map_err(unusable(root))?;
    if is_open_to_all(&real) {
        return Err(DiskError::OpenToAll(root.to_owned()));
    }
    let is_closed = |step: &&Path| step.metadata().is_ok_and(|found| found.mode() & 0o011 == 0);
    let closed = root.ancestors().chain(real.ancestors()).find(is_closed);
    closed.map_or(Ok(()), |closed| Err(DiskError::Unreachable { path: root.to_owned(), closed: closed.to_owned() }))
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn last_change(path: &Path, depth: usize) -> Option<SystemTime> {
    let found = path.symlink_metadata().ok()?;
    let below = (depth > 0 && found.is_dir()).then(|| children(path)).into_iter().flatten();
    below.map(|child| last_change(&child, depth - 1)).fold(found.modified().ok(), Option::max)
}
