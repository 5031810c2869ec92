//! What the daemon asks of the nursery, and how that becomes a running command.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use crate::exit::Outcome;
use crate::users::Identity;

/// The order to end the container. Any other is a signal to pass on.
pub(super) const STOP: u8 = 0;

/// The statuses that a supervisor gives where the command has none.
pub(super) const NOT_STARTED: i32 = Outcome::NOT_LAUNCHED;
pub(super) const ABANDONED: i32 = Outcome::ABORTED;

/// It comes with files: standard output, standard error, the orders, the slot, and the stored slot if there is one.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub script: PathBuf,
    pub directory: PathBuf,
    pub identity: Option<Identity>,
    pub cgroups: Vec<PathBuf>,
    pub grace: Duration,
    /// How long the container runs on without a daemon.
    pub patience: Duration,
}

impl Request {
    /// Turns this process into the container's command, or says why it cannot.
    pub fn become_command(&self) -> io::Error {
        match self.enter() {
            Ok(()) => {
                let mut bash = Command::new("/bin/bash");
                // Without this, each start of bash would ask the user database for it.
                bash.env("SHELL", "/bin/bash");
                let cause = bash.arg(&self.script).current_dir(&self.directory).process_group(0).exec();
                because(format_args!("cannot run /bin/bash in {}", self.directory.display()), cause)
            }
            Err(error) => error,
        }
    }

    fn enter(&self) -> io::Result<()> {
        for entrance in &self.cgroups {
            // Zero names the writer itself, which spares the kernel its slowest lock.
            let joined = File::create(entrance).and_then(|mut file| file.write_all(b"0"));
            joined.map_err(|cause| because(format_args!("cannot join {}", entrance.display()), cause))?;
        }
        if let Some(identity) = &self.identity {
            identity.assume().map_err(|cause| because(format_args!("cannot become {identity}"), cause.into()))?;
            umask(Mode::from_bits_truncate(0o027));
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

fn because(failure: std::fmt::Arguments<'_>, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{failure}: {cause}"))
}
