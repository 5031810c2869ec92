//! Finding and deleting the logs that have been kept for long enough.

use heddle_filesystem::FileStatus;
use heddle_model::{ApplicationId, Timestamp};

use crate::layout::BUCKETS;
use crate::store::{Store, StoreError};

/// An application's directory in which nothing had changed since the cut-off. The application may still be running.
#[derive(Debug)]
pub struct Expired {
    pub id: ApplicationId,
    path: String,
    cutoff: Timestamp,
}

impl Expired {
    /// Looks again first, as a search is long and a node may have uploaded since. Returns whether it deleted anything.
    pub fn delete(&self, store: &Store) -> Result<bool, StoreError> {
        let is_due = store.status(&self.path)?.map_or(Ok(false), |dir| self.is_untouched(store, &dir))?;
        if is_due { store.delete(&self.path).map(|()| true) } else { Ok(false) }
    }

    fn is_untouched(&self, store: &Store, dir: &FileStatus) -> Result<bool, StoreError> {
        Ok(dir.modified < self.cutoff && store.list(&self.path)?.iter().all(|file| file.modified < self.cutoff))
    }
}

/// Looks in every user's buckets of this suffix, and follows no link. A directory that cannot be read does not hide the
/// others.
pub fn find_expired(
    store: &Store,
    suffix: &str,
    cutoff: Timestamp,
    mut found: impl FnMut(Result<Expired, StoreError>),
) {
    // A suffix may hold slashes.
    let buckets = format!("{BUCKETS}{suffix}");
    let named_steps = buckets.split('/').filter(|step| !step.is_empty()).map(Some);
    let steps: Vec<_> = [None].into_iter().chain(named_steps).chain([None]).collect();
    let mut pending = vec![(String::new(), 0)];
    while let Some((parent, depth)) = pending.pop() {
        let items = store.list(&parent).map_err(|error| found(Err(error))).unwrap_or_default();
        for dir in items.into_iter().filter(FileStatus::is_dir) {
            let path = format!("{parent}/{}", dir.name());
            match (steps.get(depth), dir.name().parse()) {
                (Some(step), _) if step.is_none_or(|name| name == dir.name()) => pending.push((path, depth + 1)),
                (None, Ok(id)) => {
                    let expired = Expired { id, path, cutoff };
                    match expired.is_untouched(store, &dir) {
                        Ok(false) => {}
                        outcome => found(outcome.map(|_| expired)),
                    }
                }
                _ => {}
            }
        }
    }
}
