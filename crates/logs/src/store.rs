//! The directory of aggregated logs, in HDFS or on a mounted disk. Paths here are relative to it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::file::{FileReader, FileWriter};
use heddle_hdfs::{Client, FileStatus, FileSystemError, FileSystems, HdfsError, Location, WriteOptions};
use heddle_model::Timestamp;
use nix::unistd::Group;
use tokio::runtime::Handle;

use crate::{FormatError, LogReader, Source};

const FILE_MODE: u32 = 0o640;
const CALL_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    FileSystem(#[from] FileSystemError),
    #[error("cannot {action} {path}: {cause}")]
    Call { action: &'static str, path: String, cause: io::Error },
    #[error("cannot read {path}: {cause}")]
    Format { path: String, cause: FormatError },
}

impl StoreError {
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Call { cause, .. } if cause.kind() == ErrorKind::PermissionDenied)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub name: String,
    pub is_dir: bool,
    pub mode: u32,
    pub modified: Timestamp,
}

/// Unless the site says otherwise, a NameNode that is away gets seconds, and not the client's usual minutes: a daemon
/// tries again by itself, and a reader is waiting.
pub fn file_systems(mut properties: BTreeMap<String, String>) -> FileSystems {
    properties.entry("dfs.client.failover.max.attempts".into()).or_insert_with(|| "3".into());
    FileSystems::new(properties)
}

#[derive(Clone)]
pub struct Store {
    root: Location,
    hdfs: Option<Arc<Hdfs>>,
}

struct Hdfs {
    client: Client,
    runtime: Handle,
}

impl Store {
    /// `root` is a path or a URL, and `user` is who HDFS is called as.
    pub fn open(file_systems: &FileSystems, root: &str, user: &str) -> Result<Self, StoreError> {
        let root = file_systems.locate(root)?;
        let client = (root.scheme != "file").then(|| file_systems.connect(&root, user)).transpose()?;
        Ok(Self { root, hdfs: client.map(|client| Arc::new(Hdfs { client, runtime: Handle::current() })) })
    }

    pub fn url(&self, path: &str) -> String {
        self.root.join(path).to_string()
    }

    pub fn read(&self, path: &str) -> Result<LogReader, StoreError> {
        let source = self.call("open", path, |hdfs, path| -> io::Result<Arc<dyn Source>> {
            Ok(match hdfs {
                Some(hdfs) => Arc::new(HdfsFile { reader: hdfs.wait(hdfs.client.read(path))?, hdfs: Arc::clone(hdfs) }),
                // Opening a pipe must not wait for its writer.
                None => Arc::new(File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?),
            })
        })?;
        LogReader::open(source).map_err(|cause| StoreError::Format { path: self.url(path), cause })
    }

    /// Deletes a file or a tree, if it is there.
    pub fn delete(&self, path: &str) -> Result<(), StoreError> {
        self.call("delete", path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.delete(path, true)).map(drop),
            None if Path::new(path).is_dir() => fs::remove_dir_all(path),
            None => if_found(fs::remove_file(path)).map(drop),
        })
    }

    /// By name. A directory that is not there has nothing in it.
    pub(crate) fn list(&self, path: &str) -> Result<Vec<Item>, StoreError> {
        let list = |hdfs: Option<&Arc<Hdfs>>, path: &str| match hdfs {
            Some(hdfs) => Ok(hdfs.wait(hdfs.client.list_status(path, false))?.into_iter().map(Item::from).collect()),
            None => {
                let describe = |entry: io::Result<fs::DirEntry>| if_found(Item::local(&entry?.path()));
                fs::read_dir(path)?.map(describe).filter_map(Result::transpose).collect()
            }
        };
        let mut items: Vec<Item> =
            self.call("list", path, |hdfs, path| if_found(list(hdfs, path)))?.unwrap_or_default();
        items.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(items)
    }

    pub(crate) fn status(&self, path: &str) -> Result<Option<Item>, StoreError> {
        self.call("look at", path, |hdfs, path| match hdfs {
            Some(hdfs) => if_found(hdfs.wait(hdfs.client.get_file_info(path)).map(Item::from)),
            None => if_found(Item::local(Path::new(path))),
        })
    }

    /// Makes it with any missing parents, and gives it exactly this mode.
    pub(crate) fn make_dir(&self, path: &str, mode: u32) -> Result<(), StoreError> {
        self.call("make", path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.mkdirs(path, mode & 0o777, true)),
            None => DirBuilder::new().recursive(true).mode(mode & 0o755).create(path),
        })?;
        self.call("set the mode of", path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.set_permission(path, mode)),
            None => fs::set_permissions(path, Permissions::from_mode(mode)),
        })
    }

    pub(crate) fn set_group(&self, path: &str, group: &str) -> Result<(), StoreError> {
        self.call("set the group of", path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.set_owner(path, None, Some(group))),
            None => {
                let found = Group::from_name(group)?.ok_or_else(|| io::Error::other(format!("no group {group:?}")))?;
                std::os::unix::fs::chown(path, None, Some(found.gid.as_raw()))
            }
        })
    }

    /// Replaces what an earlier try may have left there.
    pub(crate) fn draft(&self, path: String, destination: String) -> Result<Draft, StoreError> {
        self.delete(&path)?;
        let sink = self.call("create", &path, |hdfs, path| {
            let Some(hdfs) = hdfs else {
                return Ok(Sink::Local(File::options().write(true).create_new(true).mode(FILE_MODE).open(path)?));
            };
            let options = WriteOptions::default().permission(FILE_MODE).create_parent(false);
            Ok(Sink::Hdfs(Box::new(hdfs.wait(hdfs.client.create(path, options))?), Arc::clone(hdfs)))
        })?;
        self.call("set the mode of", &path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.set_permission(path, FILE_MODE)),
            None => fs::set_permissions(path, Permissions::from_mode(FILE_MODE)),
        })?;
        Ok(Draft { store: self.clone(), path, destination, sink })
    }

    fn call<T>(
        &self,
        action: &'static str,
        path: &str,
        work: impl FnOnce(Option<&Arc<Hdfs>>, &str) -> io::Result<T>,
    ) -> Result<T, StoreError> {
        let full = if path.is_empty() { self.root.clone() } else { self.root.join(path) };
        work(self.hdfs.as_ref(), &full.path).map_err(|cause| StoreError::Call { action, path: full.to_string(), cause })
    }
}

/// Makes a missing file no error.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Hdfs {
    fn wait<T>(&self, call: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
        let answer = self.runtime.block_on(async { tokio::time::timeout(CALL_TIMEOUT, call).await });
        answer.map_err(|_| io::Error::other(format!("HDFS gave no answer in {CALL_TIMEOUT:?}")))?.map_err(|error| {
            let kind = match error {
                HdfsError::FileNotFound(_) => ErrorKind::NotFound,
                HdfsError::PermissionDenied(_) => ErrorKind::PermissionDenied,
                _ => ErrorKind::Other,
            };
            // A Java stack trace may follow.
            io::Error::new(kind, error.to_string().lines().next().unwrap_or_default())
        })
    }
}

impl Item {
    fn local(path: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_dir: found.is_dir(),
            mode: found.mode(),
            modified: Timestamp(found.mtime().saturating_mul(1000).saturating_add(found.mtime_nsec() / 1_000_000)),
        })
    }
}

impl From<FileStatus> for Item {
    fn from(status: FileStatus) -> Self {
        Self {
            name: status.path.rsplit('/').next().unwrap_or_default().to_owned(),
            is_dir: status.isdir,
            mode: status.permission.into(),
            modified: Timestamp(status.modification_time as i64),
        }
    }
}

struct HdfsFile {
    reader: FileReader,
    hdfs: Arc<Hdfs>,
}

impl Source for HdfsFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.reader.file_length() as u64)
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.hdfs.wait(self.reader.read_range(range.start as usize, (range.end - range.start) as usize))
    }
}

enum Sink {
    Local(File),
    Hdfs(Box<FileWriter>, Arc<Hdfs>),
}

/// A file that readers pass over until it is published.
pub struct Draft {
    store: Store,
    path: String,
    destination: String,
    sink: Sink,
}

impl Draft {
    /// Returns the file's URL, once it is safely there.
    pub fn publish(self) -> Result<String, StoreError> {
        let Self { store, path, destination, sink } = self;
        store.call("finish", &path, |_, _| match sink {
            Sink::Local(file) => file.sync_all(),
            Sink::Hdfs(mut writer, hdfs) => hdfs.wait(writer.close()),
        })?;
        let target = store.root.join(&destination).path;
        store.call("rename", &path, |hdfs, path| match hdfs {
            Some(hdfs) => hdfs.wait(hdfs.client.rename(path, &target, false)),
            None => {
                fs::rename(path, &target).and_then(|()| File::open(Path::new(path).with_file_name("."))?.sync_all())
            }
        })?;
        Ok(store.url(&destination))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.sink {
            Sink::Local(file) => file.write(bytes),
            Sink::Hdfs(writer, hdfs) => hdfs.wait(writer.write_bytes(Bytes::copy_from_slice(bytes))),
        };
        self.store.call("write", &self.path, |_, _| written).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
