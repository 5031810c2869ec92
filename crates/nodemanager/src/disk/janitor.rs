//! Deletes directories on a thread of its own, each when its time comes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::oneshot;

use super::removal::Remover;

enum Order {
    Delete(Instant, PathBuf),
    Spare(PathBuf),
    Report(oneshot::Sender<()>),
    Retire,
}

/// What is not yet due when the last clone is dropped stays on disk, for the next start to find.
#[derive(Clone)]
pub(crate) struct Janitor(Sender<Order>);

impl Janitor {
    pub(super) fn start(remover: Remover) -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel();
        thread::Builder::new().name("janitor".into()).spawn(move || work(&inbox, &remover))?;
        Ok(Self(orders))
    }

    pub fn delete(&self, path: PathBuf) {
        self.delete_after(Duration::ZERO, path);
    }

    pub fn delete_after(&self, delay: Duration, path: PathBuf) {
        if let Some(due) = Instant::now().checked_add(delay) {
            self.order(Order::Delete(due, path));
        }
    }

    /// Calls off the deletion of a path that is in use again.
    pub fn spare(&self, path: PathBuf) {
        self.order(Order::Spare(path));
    }

    /// Deletes nothing more, as the files are left to the next daemon.
    pub fn retire(&self) {
        self.order(Order::Retire);
    }

    /// Waits until all that is due has been deleted.
    pub async fn catch_up(&self) {
        let (report, done) = oneshot::channel();
        self.order(Order::Report(report));
        let _ = done.await;
    }

    fn order(&self, order: Order) {
        self.0.send(order).expect("the janitor works while it has a handle");
    }
}

fn work(inbox: &Receiver<Order>, remover: &Remover) {
    let mut schedule: BTreeSet<(Instant, PathBuf)> = BTreeSet::new();
    loop {
        while let Some((_, path)) = schedule.first().filter(|(due, _)| *due <= Instant::now()) {
            if let Some(error) = remover.delete(path).err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
                tracing::warn!("cannot delete {}: {error}", path.display());
            }
            schedule.pop_first();
        }
        let pause = schedule.first().map_or(Duration::MAX, |(due, _)| due.saturating_duration_since(Instant::now()));
        match inbox.recv_timeout(pause) {
            Ok(Order::Delete(due, path)) => drop(schedule.insert((due, path))),
            Ok(Order::Spare(spared)) => schedule.retain(|(_, path)| *path != spared),
            Ok(Order::Report(report)) => drop(report.send(())),
            Ok(Order::Retire) => return inbox.iter().for_each(drop),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
