//! Finding the logs that have been kept for long enough.

use heddle_model::{ApplicationId, Timestamp};

use crate::layout::BUCKETS;
use crate::{Store, StoreError};

/// An application's directory in which nothing has changed since the cut-off. The application may still be running.
#[derive(Debug, PartialEq, Eq)]
pub struct Expired {
    pub id: ApplicationId,
    pub path: String,
}

/// Looks in every user's buckets of this suffix. A directory that cannot be read does not hide the others.
pub fn find_expired(
    store: &Store,
    suffix: &str,
    cutoff: Timestamp,
    mut found: impl FnMut(Result<Expired, StoreError>),
) {
    let children = |path: &str| {
        let dirs = store.list(path)?.into_iter().filter(|item| item.is_dir);
        Ok(dirs.map(|item| (format!("{path}/{}", item.name), item)).collect::<Vec<_>>())
    };
    let mut pending = vec![(String::new(), Level::Root)];
    while let Some((path, level)) = pending.pop() {
        for (path, item) in children(&path).map_err(|error| found(Err(error))).unwrap_or_default() {
            match (level, item.name.parse()) {
                (Level::Root, _) => pending.push((format!("{path}/{BUCKETS}{suffix}"), Level::Buckets)),
                (Level::Buckets, _) => pending.push((path, Level::Bucket)),
                (Level::Bucket, Ok(id)) if item.modified < cutoff => match store.list(&path) {
                    Ok(files) if files.iter().any(|file| file.modified >= cutoff) => {}
                    outcome => found(outcome.map(|_| Expired { id, path })),
                },
                (Level::Bucket, _) => {}
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Level {
    Root,
    Buckets,
    Bucket,
}
