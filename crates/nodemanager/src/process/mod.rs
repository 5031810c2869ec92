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
mod supervised;
mod supervisor;
mod system;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io, process};

use tokio::process::Command;

pub(crate) use spawner::Spawner;
#[cfg(test)]
pub(crate) use supervised::Process;
pub(crate) use supervised::SupervisedRuntime;
pub use supervisor::is_under_nohup;

use supervisor::{FOR_CONTAINERS, IN_FOREGROUND, NAME, give_up, supervise_foreground};

/// The running executable, even if its file has since been replaced.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// A command that runs `words` on this terminal, and exits with its status.
///
/// When it gets SIGTERM, SIGINT or SIGHUP, or the thread that spawned it ends, every process that it started gets
/// SIGTERM, and SIGKILL after `grace`. The executable must call [`crate::supervise_if_asked`].
pub fn foreground_command(words: &[impl AsRef<OsStr>], grace: Duration) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0(NAME).arg(IN_FOREGROUND).arg(grace.as_millis().to_string()).args(words);
    command
}

/// If this process was started as a supervisor, does that job and exits.
pub(crate) fn supervise_if_asked() {
    let mut arguments = env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return;
    }
    let outcome = match arguments.next().as_ref().and_then(|mode| mode.to_str()) {
        Some(FOR_CONTAINERS) => nursery::run(&arguments.map(PathBuf::from).collect::<Vec<_>>()).map(|()| 0),
        Some(IN_FOREGROUND) => supervise_foreground(arguments),
        _ => Err(io::Error::other("a supervisor needs a mode")),
    };
    process::exit(outcome.unwrap_or_else(|error| give_up(&error)));
}
