//! One local user, and doing things with that user's rights.

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fmt, io};

use nix::fcntl::OFlag;
use nix::unistd;
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};

use super::is_isolation_id;

static DAEMON: LazyLock<Account> = LazyLock::new(|| {
    let (uid, gid) = (unistd::geteuid(), unistd::getegid());
    let groups = unistd::getgroups().unwrap_or_default().into_iter().map(unistd::Gid::as_raw).collect();
    let name = heddle_security::own_user();
    Account { name: name.into(), unix_user: Arc::new(UnixUser { uid: uid.as_raw(), gid: gid.as_raw(), groups }) }
});

thread_local! {
    /// Whose rights this thread has, while they are not the daemon's.
    static RUNNING_AS: RefCell<Option<Account>> = const { RefCell::new(None) };
}

/// A user as the kernel knows one. As text, it is `UID:GID:GROUP,GROUP`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnixUser {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl UnixUser {
    /// Makes the whole process this user's, for good.
    pub fn assume(&self) -> nix::Result<()> {
        let (uid, gid) = (self.uid.into(), self.gid.into());
        unistd::setgroups(&self.groups.iter().map(|&group| group.into()).collect::<Vec<_>>())?;
        unistd::setresgid(gid, gid, gid)?;
        unistd::setresuid(uid, uid, uid)
    }

    /// Changes only this thread's effective ids, which takes its capabilities away too. As the real and saved ids
    /// stay root's, the thread can come back, and the user cannot signal or trace it.
    fn apply_to_thread(&self) -> io::Result<()> {
        set_thread_res_uid(None, Uid::ROOT, None)?;
        set_thread_groups(&self.groups.iter().map(|&group| Gid::from_raw(group)).collect::<Vec<_>>())?;
        set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
        Ok(set_thread_res_uid(None, Uid::from_raw(self.uid), None)?)
    }
}

impl fmt::Display for UnixUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<_> = self.groups.iter().map(u32::to_string).collect();
        write!(f, "{}:{}:{}", self.uid, self.gid, groups.join(","))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Account {
    name: Arc<str>,
    unix_user: Arc<UnixUser>,
}

impl Account {
    pub fn daemon() -> Self {
        DAEMON.clone()
    }

    /// Tries the switch once, as a root without the capability, or in a user namespace, may be refused it.
    pub(super) fn other(name: &str, unix_user: UnixUser) -> io::Result<Self> {
        let daemon = Self::daemon();
        let outcome = unix_user.apply_to_thread();
        daemon
            .unix_user
            .apply_to_thread()
            .and(outcome)
            .map(|()| Self { name: name.into(), unix_user: unix_user.into() })
    }

    /// The same user, with an isolation id as its primary group.
    pub(super) fn with_isolation_id(&self, isolation_id: u32) -> io::Result<Self> {
        Self::other(self.name(), UnixUser { gid: isolation_id, ..UnixUser::clone(&self.unix_user) })
    }

    /// Whom a daemon that is root acts as in a directory that another user can change. Under an isolation id that is
    /// `shared_uid`; if there is no such user any more, no container can reach it.
    pub fn owning(found: &Metadata, shared_uid: Option<u32>) -> io::Result<Self> {
        let owner = found.uid();
        let (uid, gid) = if is_isolation_id(owner) { (shared_uid.unwrap_or(0), owner) } else { (owner, found.gid()) };
        if DAEMON.uid() != 0 || uid == 0 {
            return Ok(Self::daemon());
        }
        Self::other(&uid.to_string(), UnixUser { uid, gid, groups: Vec::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn uid(&self) -> u32 {
        self.unix_user.uid
    }

    pub fn gid(&self) -> u32 {
        self.unix_user.gid
    }

    /// The id that keeps this account's files from others that have the same user.
    pub fn isolation_id(&self) -> Option<u32> {
        self.unix_user().map(|unix_user| unix_user.gid).filter(|&gid| is_isolation_id(gid))
    }

    /// What a process must assume to be this user's. There is nothing to assume for the daemon's own account.
    pub fn unix_user(&self) -> Option<&UnixUser> {
        Some(&*self.unix_user).filter(|unix_user| unix_user.uid != DAEMON.uid())
    }

    /// Does file work on this thread with the user's rights. A thread or a process that `work` started would keep
    /// them, so it must start none.
    pub fn run_as<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.unix_user().is_none() && RUNNING_AS.with_borrow(Option::is_none) {
            return work();
        }
        let _restore = Restore(switch(Some(self.clone())));
        work()
    }

    /// Opens a plain file that belongs to this user, for reading. Blocks.
    pub fn open_own(&self, path: &Path) -> io::Result<File> {
        // Opening a pipe must not wait for its writer.
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = self.run_as(|| File::options().read(true).custom_flags(flags.bits()).open(path))?;
        let found = file.metadata()?;
        if !found.is_file() || found.uid() != self.uid() {
            let cause = format!("it is not a plain file that belongs to {}", self.name());
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        Ok(file)
    }
}

/// Gives the thread its earlier rights back, also on a panic.
struct Restore(Option<Account>);

impl Drop for Restore {
    fn drop(&mut self) {
        switch(self.0.take());
    }
}

/// Returns whom the thread was acting as.
fn switch(to: Option<Account>) -> Option<Account> {
    let unix_user = &to.as_ref().unwrap_or(&DAEMON).unix_user;
    if let Err(error) = unix_user.apply_to_thread() {
        // It worked when the account was made. To go on would leave a pool's thread with unknown rights.
        tracing::error!("cannot switch a thread to the user {unix_user}: {error}");
        std::process::abort();
    }
    RUNNING_AS.replace(to)
}
