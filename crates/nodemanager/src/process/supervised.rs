//! The daemon's side of a supervised container.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo, pipe2, write};
use tokio::io::Interest;
use tokio::net::unix::pipe;

use super::request::{NOT_STARTED, Request, STOP};
use super::slot::Slot;
use super::spawner::Spawner;
use super::supervisor::status_of_signal;
use crate::process_table::kill_session;
use crate::runtime::{Anchor, ContainerProcess, ContainerRuntime, ProcessSpec};

/// Runs each container's script on the host, under a supervisor.
pub(crate) struct SupervisedRuntime(pub Spawner);

impl ContainerRuntime for SupervisedRuntime {
    fn start(&self, spec: ProcessSpec<'_>) -> io::Result<Arc<dyn ContainerProcess>> {
        let ProcessSpec { script, directory, identity, stdout, stderr, grace, cgroups, anchor, is_stopped } = spec;
        let prepared = anchor.and_then(|files| Some((files.prepare_or_abandon()?, files.patience)));
        let (stored, (reader, writer), patience) = match prepared {
            Some(((stored, ends), patience)) => (Some(stored), ends, patience),
            None => (None, pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?, Duration::ZERO),
        };
        if is_stopped() {
            return Err(io::Error::other("it has been stopped"));
        }
        let (orders, slot) = (pipe::Sender::from_owned_fd_unchecked(writer)?, Slot::in_memory()?);
        let (script, directory, identity) = (script.to_owned(), directory.to_owned(), identity.cloned());
        let request = Request { script, directory, identity, cgroups, grace, patience };
        let files = [stdout.as_fd(), stderr.as_fd(), reader.as_fd(), slot.as_fd()];
        self.0.send(&request, files.into_iter().chain(stored.as_ref().map(AsFd::as_fd)))?;
        Ok(Arc::new(Process { orders: Some(orders), slot }))
    }

    fn adopt(&self, anchor: &Anchor) -> io::Result<Option<Arc<dyn ContainerProcess>>> {
        Ok(Process::adopt(anchor)?.map(|process| Arc::new(process) as _))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.close())
    }
}

pub(crate) struct Process {
    /// Absent if the supervisor ended while no daemon was there.
    orders: Option<pipe::Sender>,
    slot: Slot,
}

impl Process {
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

    fn order(&self, order: u8) {
        // This fails only if the supervisor has ended, which `wait` reports.
        let _ = self.orders.as_ref().map(|orders| write(orders, &[order]));
    }
}

impl ContainerProcess for Process {
    fn signal(&self, signal: Signal) {
        self.order(signal as u8);
    }

    fn stop(&self) {
        self.order(STOP);
    }

    fn wait(&self) -> BoxFuture<'_, Option<i32>> {
        Box::pin(async {
            let Some(orders) = &self.orders else { return self.slot.status() };
            if orders.ready(Interest::ERROR).await.is_err() {
                // tokio is shutting down, which says nothing of the container.
                std::future::pending::<()>().await;
            }
            if let Some(status) = self.slot.status() {
                return Some(status);
            }
            let Some(session) = self.slot.supervisor() else { return Some(NOT_STARTED) };
            let _ = tokio::task::spawn_blocking(move || kill_session(session)).await;
            Some(status_of_signal(Signal::SIGKILL as i32))
        })
    }

    fn ancestor(&self) -> Option<Pid> {
        self.slot.supervisor().filter(|_| self.slot.status().is_none())
    }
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
