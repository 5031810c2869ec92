//! The way to the store: records queue here until they are committed.

use heddle_cluster::Saved;
use heddle_store::Change;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) enum Entry {
    Core(Saved),
    Shell(Change, oneshot::Sender<()>),
}

/// The queue has no limit of its own. Callers wait for their records, and the rest are about things that have a cap.
pub(crate) struct Journal {
    entries: mpsc::UnboundedSender<Entry>,
    /// How many of the core's records are stored.
    stored: watch::Receiver<u64>,
}

/// The end that writes to the store.
pub(crate) struct Backlog {
    pub entries: mpsc::UnboundedReceiver<Entry>,
    pub stored: watch::Sender<u64>,
}

pub(crate) fn channel() -> (Journal, Backlog) {
    let ((sender, entries), (stored, watcher)) = (mpsc::unbounded_channel(), watch::channel(0));
    (Journal { entries: sender, stored: watcher }, Backlog { entries, stored })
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
