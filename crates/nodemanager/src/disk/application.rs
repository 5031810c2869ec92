//! The directories of one application, and of its containers.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_model::{ApplicationId, ContainerId, Name};
use nix::fcntl::OFlag;

use super::layout::{APP_CACHE, CopyDir, FILE_CACHE, PRIVATE, PUBLIC, USER_CACHE, create_dirs, rename_for_deletion};
use super::{Disks, Roots, TreeError};
use crate::launch_context::Visibility;
use crate::users::{Account, grant_by_acl};

/// The group can read it, and is that of all that is made in it.
const GROUP_READS: u32 = 0o2750;
/// The owner is an isolation id, and the account comes in by the group.
const ISOLATED: u32 = 0o770;

/// An application's directories on this node. They are deleted when the last container, download or record that
/// refers to them has let go, so nothing is deleted while it is being written.
pub(crate) struct ApplicationDirs {
    pub id: ApplicationId,
    pub user: Name,
    pub account: Account,
    disks: Arc<Disks>,
}

/// A container's own directories. The working directory is deleted on drop; the logs go with the application's.
pub(crate) struct ContainerDirs {
    pub id: ContainerId,
    pub work: PathBuf,
    pub log: PathBuf,
    pub application: Arc<ApplicationDirs>,
    /// The disks that were good when it came, so that what is made is what it is told of.
    local_roots: Vec<PathBuf>,
    log_roots: Vec<PathBuf>,
}

impl ApplicationDirs {
    /// Whether a user's name can be that of a directory, within the comma-separated `LOCAL_DIRS`.
    pub fn allows_user(user: &str) -> bool {
        !matches!(user, "" | "." | "..") && !user.contains(|c: char| c.is_control() || matches!(c, '/' | ','))
    }

    pub fn new(disks: &Arc<Disks>, id: ApplicationId, user: Name, account: Account) -> Arc<Self> {
        let dirs = Self { id, user, account, disks: Arc::clone(disks) };
        disks.logs.all().for_each(|root| disks.deletion.cancel(dirs.log_dir(root)));
        Arc::new(dirs)
    }

    /// A place for a new cached copy. Its name cannot be guessed, so only those who are given it can read it.
    pub fn new_copy_dir(&self, visibility: Visibility) -> CopyDir {
        let root = round_robin(&self.disks.local, self.disks.next_turn());
        let owner = match visibility {
            Visibility::Public => root.to_owned(),
            Visibility::User => self.user_dir(root),
            Visibility::Application => self.local_dir(root),
        };
        let number = getrandom::u64().expect("the kernel gives random bytes") >> 1;
        self.disks.copy_dir(root, owner.join(FILE_CACHE).join(number.to_string())).expect("its name is a number")
    }

    /// Returns the account that may write into it. Blocks.
    pub fn create_copy_dir(&self, copy: &CopyDir, visibility: Visibility) -> Result<Account, TreeError> {
        let (writer, mode) = if visibility == Visibility::Public {
            (Account::daemon(), PUBLIC)
        } else {
            self.create_local_dir(&copy.root)?;
            (self.account.clone(), PRIVATE)
        };
        writer.run_as(|| create_dirs(&copy.path, mode)).map_err(TreeError::at(&copy.path))?;
        Ok(writer)
    }

    pub fn container(self: &Arc<Self>, id: ContainerId) -> ContainerDirs {
        let (Disks { local, logs, .. }, turn, name) = (&*self.disks, self.disks.next_turn(), id.to_string());
        let (work, log) = (self.local_dir(round_robin(local, turn)), self.log_dir(round_robin(logs, turn)));
        self.container_at(id, work.join(&name), log.join(name))
    }

    /// For a container whose directories have been chosen before.
    pub fn container_at(self: &Arc<Self>, id: ContainerId, work: PathBuf, log: PathBuf) -> ContainerDirs {
        let usable = |roots: &Roots, own: &Path| {
            let is_usable = |root: &&Path| own.starts_with(root) || roots.writable().any(|good| good == *root);
            roots.all().filter(is_usable).map(Path::to_owned).collect()
        };
        let (local_roots, log_roots) = (usable(&self.disks.local, &work), usable(&self.disks.logs, &log));
        ContainerDirs { id, work, log, application: Arc::clone(self), local_roots, log_roots }
    }

    /// Deletes all but the logs now, as a drop would. A disk that has failed is included, as it may only be slow.
    pub fn delete_local(&self) {
        let Disks { deletion, retention, local, .. } = &*self.disks;
        local.all().for_each(|root| deletion.delete_after(retention.local, self.local_dir(root)));
    }

    /// Whether there is a good disk of each kind.
    pub fn has_room(&self) -> bool {
        [&self.disks.local, &self.disks.logs].iter().all(|roots| roots.writable().next().is_some())
    }

    fn log_dir(&self, root: &Path) -> PathBuf {
        root.join(self.id.to_string())
    }

    fn user_dir(&self, root: &Path) -> PathBuf {
        root.join(USER_CACHE).join(&*self.user)
    }

    fn local_dir(&self, root: &Path) -> PathBuf {
        self.user_dir(root).join(APP_CACHE).join(self.id.to_string())
    }

    fn create_local_dir(&self, root: &Path) -> Result<(), TreeError> {
        let (user_dir, local_dir) = (self.user_dir(root), self.local_dir(root));
        let mode = if self.disks.group.is_some() { GROUP_READS } else { PRIVATE };
        // The user's containers ran under another account before a restart, and this one could not use what they left.
        let evict =
            || rename_for_deletion(&user_dir, root, USER_CACHE).map(|renamed| self.disks.deletion.delete(renamed));
        self.create_account_dir(root, &user_dir, self.disks.group, evict).map_err(TreeError::at(&user_dir))?;
        self.account.run_as(|| create_dirs(&local_dir, mode)).map_err(TreeError::at(&local_dir))
    }

    /// Makes a directory of the account's within one of the daemon's, which `readers` may read too.
    fn create_account_dir(
        &self,
        root: &Path,
        path: &Path,
        readers: Option<u32>,
        if_foreign: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let isolation_id = self.account.isolation_id();
        let (uid, gid) = (isolation_id.unwrap_or(self.account.uid()), readers.unwrap_or(self.account.gid()));
        let is_ready = |found: Metadata| found.uid() == uid && (!self.disks.is_shared || found.gid() == gid);
        if path.symlink_metadata().is_ok_and(is_ready) {
            return Ok(());
        }
        let _lock = self.disks.creation_locks[root].lock();
        if path.symlink_metadata().is_ok_and(|found| found.uid() != uid) {
            if_foreign()?;
        }
        create_dirs(path, PRIVATE)?;
        if self.disks.is_shared {
            let mode = readers.map(|_| GROUP_READS).or(isolation_id.map(|_| ISOLATED)).unwrap_or(PRIVATE);
            fs::set_permissions(path, Permissions::from_mode(mode))?;
            isolation_id
                .filter(|_| readers.is_some())
                .map_or(Ok(()), |isolation_id| grant_by_acl(path, isolation_id))?;
            readers.map_or(Ok(()), |readers| self.change_group(&path.join(APP_CACHE), readers))?;
            // This comes last, as it makes the directory count as ready. A directory keeps its set-group bit.
            lchown(path, Some(uid), Some(gid))?;
        }
        Ok(())
    }

    /// Gives a directory that was made before a restart the group that has been configured since. The user could not.
    fn change_group(&self, path: &Path, readers: u32) -> io::Result<()> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
        let Ok(directory) = File::options().read(true).custom_flags(flags.bits()).open(path) else { return Ok(()) };
        if directory.metadata()?.uid() == self.account.uid() {
            fchown(&directory, None, Some(readers))?;
            directory.set_permissions(Permissions::from_mode(GROUP_READS))?;
        }
        Ok(())
    }
}

impl Drop for ApplicationDirs {
    fn drop(&mut self) {
        let Disks { deletion, retention, logs, .. } = &*self.disks;
        self.delete_local();
        logs.all().for_each(|root| deletion.delete_after(retention.logs, self.log_dir(root)));
    }
}

impl ContainerDirs {
    /// Its user's directory on each of its disks.
    pub fn user_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.local_roots.iter().map(|root| self.application.user_dir(root))
    }

    /// Its application's directory on each of its disks.
    pub fn local_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.local_roots.iter().map(|root| self.application.local_dir(root))
    }

    /// Its directory on each of its log disks. [`Self::log`] is one of them.
    pub fn log_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.log_roots.iter().map(|root| self.application.log_dir(root).join(self.id.to_string()))
    }

    /// Needs the daemon's rights, and blocks.
    pub fn create(&self) -> Result<(), TreeError> {
        let application = &self.application;
        self.local_roots.iter().try_for_each(|root| application.create_local_dir(root))?;
        for root in &self.log_roots {
            let logs = application.log_dir(root);
            application.create_account_dir(root, &logs, None, || Ok(())).map_err(TreeError::at(&logs))?;
        }
        let mut own = [self.work.join("tmp")].into_iter().chain(self.log_dirs());
        application
            .account
            .run_as(|| own.try_for_each(|path| create_dirs(&path, PRIVATE).map_err(TreeError::at(&path))))
    }
}

impl Drop for ContainerDirs {
    fn drop(&mut self) {
        let disks = &self.application.disks;
        disks.deletion.delete_after(disks.retention.local, std::mem::take(&mut self.work));
    }
}

/// One of the good disks. If there is none, [`ApplicationDirs::has_room`] keeps the choice from being used.
fn round_robin(roots: &Roots, turn: usize) -> &Path {
    let good: Vec<_> = roots.writable().collect();
    good.get(turn % good.len().max(1)).copied().or_else(|| roots.all().next()).expect("each kind has a directory")
}
