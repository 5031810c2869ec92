//! Deletes directories, each when its time comes. Each root has a thread, so that a disk which hangs holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use futures::future::join_all;
use tokio::sync::oneshot;

use super::Roots;
use super::removal::Remover;

enum Request {
    Delete(Instant, PathBuf),
    Cancel(PathBuf),
    Flush(oneshot::Sender<()>),
    Stop,
}

/// What is not yet due when the last clone is dropped stays on disk, for the next start to find.
#[derive(Clone)]
pub(crate) struct DeletionService {
    kinds: [Roots; 2],
    /// By root.
    threads: Arc<BTreeMap<PathBuf, Sender<Request>>>,
}

impl DeletionService {
    pub(super) fn start(kinds: [Roots; 2], shared_uid: Option<u32>) -> io::Result<Self> {
        let roots: Vec<_> = kinds.iter().flat_map(Roots::all).map(Path::to_owned).collect();
        let start = |root: &PathBuf| {
            let ((requests, inbox), remover) = (mpsc::channel(), Remover { roots: roots.clone(), shared_uid });
            thread::Builder::new().name("deletion".into()).spawn(move || work(&inbox, &remover))?;
            Ok((root.clone(), requests))
        };
        Ok(Self { threads: Arc::new(roots.iter().map(start).collect::<io::Result<_>>()?), kinds })
    }

    pub fn delete(&self, path: PathBuf) {
        self.delete_after(Duration::ZERO, path);
    }

    pub fn delete_after(&self, delay: Duration, path: PathBuf) {
        if let Some(due) = Instant::now().checked_add(delay) {
            send(self.thread_for(&path), Request::Delete(due, path));
        }
    }

    /// Calls off the deletion of a path that is in use again.
    pub fn cancel(&self, path: PathBuf) {
        send(self.thread_for(&path), Request::Cancel(path));
    }

    /// Deletes nothing more, as the files are left to the next daemon.
    pub fn stop(&self) {
        self.threads.values().for_each(|thread| send(thread, Request::Stop));
    }

    /// Waits until all that is due has been deleted, on the disks that have not failed.
    pub async fn flush(&self) {
        let ask = |root: &Path| {
            let (report, done) = oneshot::channel();
            send(&self.threads[root], Request::Flush(report));
            done
        };
        let reports: Vec<_> = self.kinds.iter().flat_map(Roots::readable).map(ask).collect();
        join_all(reports).await;
    }

    /// A container that was adopted may be in a directory that is no longer configured.
    fn thread_for(&self, path: &Path) -> &Sender<Request> {
        let own = path.ancestors().find_map(|root| self.threads.get(root));
        own.or_else(|| self.threads.values().next()).expect("each kind has a directory")
    }
}

fn send(thread: &Sender<Request>, request: Request) {
    thread.send(request).expect("the thread works while it has a handle");
}

fn work(inbox: &Receiver<Request>, remover: &Remover) {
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
            Ok(Request::Delete(due, path)) => drop(schedule.insert((due, path))),
            Ok(Request::Cancel(cancelled)) => schedule.retain(|(_, path)| *path != cancelled),
            Ok(Request::Flush(report)) => drop(report.send(())),
            Ok(Request::Stop) => return inbox.iter().for_each(drop),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Condition;

    #[tokio::test]
    async fn a_disk_that_hangs_holds_up_no_other() {
        let [hung, good] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let kinds = [&hung, &good].map(|dir| Roots::new(vec![dir.path().to_owned()]));
        let mut deletion = DeletionService::start(kinds.clone(), None).unwrap();
        let (requests, _unread) = mpsc::channel();
        Arc::make_mut(&mut deletion.threads).insert(hung.path().to_owned(), requests);
        kinds[0].set(hung.path(), Condition::Failed);

        let files = [&hung, &good].map(|dir| dir.path().join("file"));
        for file in &files {
            std::fs::write(file, "").unwrap();
            deletion.delete(file.clone());
        }
        deletion.flush().await;
        assert_eq!(files.map(|file| file.exists()), [true, false]);
    }
}
