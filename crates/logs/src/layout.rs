//! Where an application's logs are.
//!
//! ```text
//! USER/bucket-SUFFIX/NNNN/APPLICATION/HOST_PORT[_MILLIS]
//! USER/SUFFIX/APPLICATION/HOST_PORT[_MILLIS]               before there were buckets
//! ```

use heddle_model::{ApplicationId, NodeId, Timestamp};

use crate::store::{PendingFile, Store, StoreError};

pub(crate) const BUCKETS: &str = "bucket-";
const ROOT_MODE: u32 = 0o1777;
const DIR_MODE: u32 = 0o770;
const PENDING_SUFFIX: &str = ".tmp";

/// Makes the directory of all logs if it is missing. In HDFS, all that users make in it then has its group.
pub fn prepare_root(store: &Store, group: Option<&str>) -> Result<(), StoreError> {
    if store.status("")?.is_none() {
        store.make_dir("", ROOT_MODE)?;
        group.map(|group| store.set_group("", group)).transpose()?;
    }
    Ok(())
}

#[derive(Clone)]
pub struct ApplicationDir {
    pub store: Store,
    pub path: String,
}

/// One upload of one node.
#[derive(Clone, Debug)]
pub struct NodeFile {
    pub path: String,
    pub name: String,
    /// As `host:port`.
    pub node: String,
    /// Orders a node's files.
    pub stamp: Option<Timestamp>,
    pub modified: Timestamp,
}

impl ApplicationDir {
    pub fn new(store: &Store, user: &str, suffix: &str, id: ApplicationId) -> Self {
        Self { store: store.clone(), path: format!("{user}/{BUCKETS}{suffix}/{:04}/{id}", id.sequence % 10_000) }
    }

    pub fn without_bucket(store: &Store, user: &str, suffix: &str, id: ApplicationId) -> Self {
        let path = if suffix.is_empty() { format!("{user}/{id}") } else { format!("{user}/{suffix}/{id}") };
        Self { store: store.clone(), path }
    }

    /// Every user who has logs there.
    pub fn owners(store: &Store) -> Result<Vec<String>, StoreError> {
        Ok(store.list("")?.into_iter().filter(|item| item.is_dir()).map(|item| item.name()).collect())
    }

    /// By node, and then the oldest first. Hidden files hold the checksums of Hadoop's local file system.
    pub fn files(&self) -> Result<Vec<NodeFile>, StoreError> {
        let items = self.store.list(&self.path)?.into_iter().map(|item| (item.name(), item.modified));
        let items = items.filter(|(name, _)| !name.ends_with(PENDING_SUFFIX) && !name.starts_with('.'));
        let mut files: Vec<_> = items
            .map(|(name, modified)| {
                let (node, stamp) = read_name(&name);
                NodeFile { path: format!("{}/{name}", self.path), name, node, stamp, modified }
            })
            .collect();
        files.sort_by(|one, other| (&one.node, one.stamp).cmp(&(&other.node, other.stamp)));
        Ok(files)
    }

    pub fn files_of(&self, node: &NodeId) -> Result<Vec<NodeFile>, StoreError> {
        let (own, _) = read_name(&file_name(node));
        Ok(self.files()?.into_iter().filter(|file| file.node == own).collect())
    }

    /// Begins a node's file, and makes the user's directories for it. The root must exist.
    pub fn create_file(&self, node: &NodeId, stamp: Option<Timestamp>) -> Result<PendingFile, StoreError> {
        self.make(&self.path)?;
        let plain = format!("{}/{}", self.path, file_name(node));
        let destination = stamp.map_or_else(|| plain.clone(), |stamp| format!("{plain}_{}", stamp.0));
        self.store.create(plain + PENDING_SUFFIX, destination)
    }

    fn make(&self, path: &str) -> Result<(), StoreError> {
        match self.store.status(path)? {
            Some(found) if path.is_empty() || found.mode & 0o777 == DIR_MODE => return Ok(()),
            Some(_) => {}
            // Made by one user, it would shut out the others.
            None if path.is_empty() => {
                let cause = std::io::ErrorKind::NotFound.into();
                return Err(StoreError::Call { action: "use", path: self.store.url(""), cause });
            }
            None => self.make(path.rsplit_once('/').map_or("", |(parent, _)| parent))?,
        }
        self.store.make_dir(path, DIR_MODE)
    }
}

fn file_name(node: &NodeId) -> String {
    node.to_string().replace(':', "_")
}

/// A number at the end that is too large for a port is the time of a rolled upload.
fn read_name(name: &str) -> (String, Option<Timestamp>) {
    let stamped = name.rsplit_once('_').and_then(|(node, last)| Some((node, last.parse::<i64>().ok()?)));
    let stamped = stamped.filter(|(_, last)| *last > u16::MAX.into());
    let (node, stamp) = stamped.map_or((name, None), |(node, stamp)| (node, Some(Timestamp(stamp))));
    (node.rsplit_once('_').map_or_else(|| node.to_owned(), |(host, port)| format!("{host}:{port}")), stamp)
}
