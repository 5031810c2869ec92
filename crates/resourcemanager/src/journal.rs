//! The way to the store: records queue here, and all that arrive during one commit share the next.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::Saved;
use heddle_model::Name;
use heddle_store::{Change, Store, StoreError};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::shell::Shell;
use crate::stored::Writer;

const RECORDS_PER_COMMIT: usize = 4096;
/// How often a full store is tried again.
const RETRY: Duration = Duration::from_secs(1);
const FULL: &str = "the disk of its store is full";

enum Entry {
    Core(Saved),
    Shell(Change, oneshot::Sender<()>),
}

/// The queue has no limit of its own. Callers wait for their records, and the rest are about things that have a cap.
pub(crate) struct Journal {
    entries: mpsc::UnboundedSender<Entry>,
    /// How many of the core's records are stored.
    stored: watch::Receiver<u64>,
}

pub(crate) struct Scribe {
    entries: mpsc::UnboundedReceiver<Entry>,
    stored: watch::Sender<u64>,
    is_short_of_room: bool,
}

pub(crate) fn channel() -> (Journal, Scribe) {
    let ((sender, entries), (stored, watcher)) = (mpsc::unbounded_channel(), watch::channel(0));
    (Journal { entries: sender, stored: watcher }, Scribe { entries, stored, is_short_of_room: false })
}

impl Journal {
    pub(crate) fn append(&self, record: Saved) {
        let _ = self.entries.send(Entry::Core(record));
    }

    pub(crate) fn stored(&self) -> u64 {
        *self.stored.borrow()
    }

    /// Never returns if the store fails first: the term then ends, and closes the caller's connection.
    pub(crate) async fn wait_for(&self, record: u64) {
        if self.stored.clone().wait_for(|&stored| stored >= record).await.is_err() {
            std::future::pending().await
        }
    }

    /// For the shell's own records. It is queued at once, and the future waits as [`Self::wait_for`] does.
    pub(crate) fn store(&self, change: Change) -> impl Future<Output = ()> + use<> {
        let (done, is_done) = oneshot::channel();
        let _ = self.entries.send(Entry::Shell(change, done));
        async move {
            if is_done.await.is_err() {
                std::future::pending().await
            }
        }
    }
}

impl Scribe {
    /// Returns only if the store fails. Without a store, everything counts as stored at once.
    pub(crate) async fn run(mut self, mut store: Option<Store>, shell: Arc<Shell>) -> StoreError {
        let mut batch = Vec::new();
        loop {
            let is_short = store.as_ref().is_some_and(Store::is_on_reserve);
            self.set_short_of_room(is_short, &shell).await;
            // An empty commit looks for room again.
            let _ = timeout(
                if is_short { RETRY } else { Duration::MAX },
                self.entries.recv_many(&mut batch, RECORDS_PER_COMMIT),
            )
            .await;
            let mut commit = Commit::default();
            commit.add(batch.drain(..), &shell);
            if let Some(store) = &mut store
                && let Err(error) = self.commit(store, &mut commit, &shell).await
            {
                return error;
            }
            self.stored.send_modify(|stored| *stored += commit.records);
            commit.waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        }
    }

    async fn commit(&mut self, store: &mut Store, commit: &mut Commit, shell: &Shell) -> Result<(), StoreError> {
        loop {
            match store.commit(&commit.changes).await {
                Err(error) if error.is_full() => {
                    self.set_short_of_room(true, shell).await;
                    sleep(RETRY).await;
                    commit.add(std::iter::from_fn(|| self.entries.try_recv().ok()), shell);
                    commit.drop_replaced_changes();
                }
                outcome => return outcome,
            }
        }
    }

    async fn set_short_of_room(&mut self, is_short: bool, shell: &Shell) {
        if std::mem::replace(&mut self.is_short_of_room, is_short) == is_short {
            return;
        }
        if is_short {
            tracing::error!("new applications are refused, as {FULL}");
        } else {
            tracing::info!("the store has room again, and new applications are taken");
        }
        shell.core.run(move |cluster| cluster.set_store_trouble(is_short.then(|| Name::from(FULL)))).await;
    }
}

#[derive(Default)]
struct Commit {
    changes: Vec<Change>,
    /// How many of the core's records it holds.
    records: u64,
    waiters: Vec<oneshot::Sender<()>>,
}

impl Commit {
    fn add(&mut self, entries: impl Iterator<Item = Entry>, shell: &Shell) {
        let writer = Writer { types: shell.types(), skew: shell.core.clock.skew() };
        for entry in entries {
            match entry {
                Entry::Core(record) => {
                    writer.write(&record, &mut self.changes);
                    self.records += 1;
                }
                Entry::Shell(change, waiter) => {
                    self.changes.push(change);
                    self.waiters.push(waiter);
                }
            }
        }
    }

    /// Keeps a commit that cannot be made from growing for as long as the disk is full.
    fn drop_replaced_changes(&mut self) {
        let mut later = HashSet::new();
        self.changes.reverse();
        self.changes.retain(|change| later.insert(change.key.clone()));
        self.changes.reverse();
    }
}
