//! A container's processes. Each container runs under its own supervisor, which adopts whatever detaches from it.
//!
//! ```text
//! daemon ── request ──▶ nursery ── fork ──▶ supervisor ── fork ──▶ cgroups, account, bash
//!    ├────────────────── orders (a pipe) ────▶ │
//!    └◀───────────────── slot (a file) ─────── ┘
//! ```
//!
//! A supervisor lives exactly as long as its orders have a reader. So where the pipe and the slot have names, a later
//! daemon can find and adopt it without trusting a process id.

mod nursery;
mod request;
mod slot;
mod spawner;
mod supervisor;
mod system;
mod tree;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::{mkfifo, pipe2, write};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::process::Command;

use crate::containers::{Outcome, Stop};
use crate::users::Identity;
use request::Request;
pub(crate) use slot::Slot;
pub(crate) use spawner::Spawner;
pub use supervisor::{is_under_nohup, supervise_if_asked};
pub(crate) use tree::Census;

/// The running executable, even if its file has since been replaced.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// The order to end the container. Any other is a signal to pass on.
const STOP: u8 = 0;

/// The statuses that a supervisor gives where the command has none.
const NOT_STARTED: i32 = Outcome::NOT_LAUNCHED;
const ABANDONED: i32 = Outcome::ABORTED;

/// A command that runs `words` on this terminal, and exits with its status.
///
/// When it gets SIGTERM, SIGINT or SIGHUP, or the thread that spawned it ends, every process that it started gets
/// SIGTERM, and SIGKILL after `grace`. The executable must call [`supervise_if_asked`].
pub fn foreground_command(words: &[impl AsRef<OsStr>], grace: Duration) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0(supervisor::NAME).arg(supervisor::IN_FOREGROUND).arg(grace.as_millis().to_string()).args(words);
    command
}

/// The files through which a later daemon finds a container's supervisor.
#[derive(Clone)]
pub(crate) struct Anchor {
    /// A file that exists, and begins with room for a [`Slot`].
    pub slot: PathBuf,
    pub orders: PathBuf,
    /// How long the container waits for such a daemon.
    pub patience: Duration,
}

impl Anchor {
    fn open_slot(&self) -> io::Result<Slot> {
        File::options().read(true).write(true).open(&self.slot).map(Slot::new)
    }

    fn open_orders(&self, end: OFlag) -> nix::Result<OwnedFd> {
        open(&self.orders, end | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty())
    }

    /// A record that says nothing of this launch would have the container launched twice.
    fn prepare_or_abandon(&self) -> Option<(Slot, (OwnedFd, OwnedFd))> {
        let abandon = |cause: &io::Error| {
            tracing::warn!("cannot use {}, so that container will end with the daemon: {cause}", self.slot.display());
            let _ = std::fs::remove_file(&self.slot);
        };
        self.prepare().inspect_err(abandon).ok()
    }

    fn prepare(&self) -> io::Result<(Slot, (OwnedFd, OwnedFd))> {
        let slot = self.open_slot()?;
        slot.clear()?;
        match mkfifo(&self.orders, Mode::S_IRUSR | Mode::S_IWUSR) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(error) => return Err(error.into()),
        }
        Ok((slot, (self.open_orders(OFlag::O_RDONLY)?, self.open_orders(OFlag::O_WRONLY)?)))
    }
}

/// What a container's processes are put under.
pub(crate) struct Custody {
    /// For each cgroup, the file that a process writes to, to join it.
    pub cgroups: Vec<PathBuf>,
    /// Without one, the container ends with the daemon.
    pub anchor: Option<Anchor>,
    pub stop: Arc<Stop>,
}

pub(crate) struct Invocation<'a> {
    pub script: &'a Path,
    pub directory: &'a Path,
    pub identity: Option<&'a Identity>,
    pub stdout: File,
    pub stderr: File,
    pub grace: Duration,
    pub custody: Custody,
}

pub(crate) struct Process {
    /// Absent if the supervisor ended while no daemon was there.
    orders: Option<pipe::Sender>,
    slot: Slot,
}

impl Process {
    /// Blocks briefly, and does not wait for the command to start.
    pub fn spawn(spawner: &Spawner, invocation: Invocation<'_>) -> io::Result<Self> {
        let Invocation { script, directory, identity, stdout, stderr, grace, custody } = invocation;
        let anchored = custody.anchor.and_then(|anchor| Some((anchor.prepare_or_abandon()?, anchor.patience)));
        let (stored, (reader, writer), patience) = match anchored {
            Some(((stored, ends), patience)) => (Some(stored), ends, patience),
            None => (None, pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?, Duration::ZERO),
        };
        // No one waits for a launch that a disk has held up until long after its stop.
        if custody.stop.get().is_some() {
            return Err(io::Error::other("it has been stopped"));
        }
        let (orders, slot) = (pipe::Sender::from_owned_fd_unchecked(writer)?, Slot::in_memory()?);
        let (script, directory, identity) = (script.to_owned(), directory.to_owned(), identity.cloned());
        let request = Request { script, directory, identity, cgroups: custody.cgroups, grace, patience };
        let files = [stdout.as_fd(), stderr.as_fd(), reader.as_fd(), slot.as_fd()];
        spawner.send(&request, files.into_iter().chain(stored.as_ref().map(AsFd::as_fd)))?;
        Ok(Self { orders: Some(orders), slot })
    }

    /// The process that an earlier daemon started, running or not. `None` if it never got as far as its command.
    pub fn adopt(anchor: &Anchor) -> io::Result<Option<Self>> {
        let orders = match anchor.open_orders(OFlag::O_WRONLY) {
            Ok(writer) => Some(pipe::Sender::from_owned_fd_unchecked(writer)?),
            Err(Errno::ENXIO | Errno::ENOENT) => None,
            Err(error) => return Err(error.into()),
        };
        let slot = anchor.open_slot()?;
        let has_begun = orders.is_some() || slot.supervisor().is_some() || slot.status().is_some();
        Ok(has_begun.then_some(Self { orders, slot }))
    }

    pub fn slot(&self) -> Slot {
        self.slot.clone()
    }

    /// Signals the command's process group.
    pub fn signal(&self, signal: Signal) {
        self.order(signal as u8);
    }

    pub fn stop(&self) {
        self.order(STOP);
    }

    /// The command's exit status, once the container's processes are gone. `None` if the supervisor vanished unseen,
    /// as it does when the host restarts. Safe to cancel.
    pub async fn wait(&self) -> Option<i32> {
        let Some(orders) = &self.orders else { return self.slot.status() };
        if orders.ready(Interest::ERROR).await.is_err() {
            // The runtime is ending, which says nothing of the container.
            std::future::pending::<()>().await;
        }
        if let Some(status) = self.slot.status() {
            return Some(status);
        }
        let Some(session) = self.slot.supervisor() else { return Some(NOT_STARTED) };
        let _ = tokio::task::spawn_blocking(move || tree::kill_session(session)).await;
        Some(supervisor::status_of_signal(Signal::SIGKILL as i32))
    }

    fn order(&self, order: u8) {
        // This fails only if the supervisor has ended, which `wait` reports.
        let _ = self.orders.as_ref().map(|orders| write(orders, &[order]));
    }
}
