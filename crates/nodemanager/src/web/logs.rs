//! A container's log files. The container owns their directory, so no link in it is followed.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use axum::http::StatusCode;
use heddle_http::error::{Answer, Failure};
use heddle_model::{ApplicationId, ContainerId};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, fstat};
use tokio::io::{AsyncReadExt, Take};
use tokio::task::spawn_blocking;

const MAX_FILES: usize = 1000;

#[derive(Clone)]
pub(super) struct LogDirs {
    pub roots: Vec<PathBuf>,
    pub container: ContainerId,
    /// Where the node aggregates logs.
    pub moved_to: Option<String>,
}

pub(super) struct LogFile {
    pub name: String,
    pub length: u64,
    /// In milliseconds.
    pub modified: i64,
}

/// Part of a file, ready to be read.
pub(super) struct Excerpt {
    pub file: LogFile,
    pub range: Range<u64>,
    pub content: Take<tokio::fs::File>,
}

impl LogDirs {
    /// By name.
    pub async fn list(self) -> Answer<Vec<LogFile>> {
        blocking(move || {
            let dirs = self.open()?;
            let entries = dirs.iter().flat_map(entries);
            let describe = |entry: fs::DirEntry| LogFile::new(entry.file_name().to_str()?, &entry.metadata().ok()?);
            let mut files: Vec<_> = entries.filter_map(describe).take(MAX_FILES).collect();
            files.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(files)
        })
        .await
    }

    /// `choose` is given the file's length.
    pub async fn read(self, name: String, choose: impl FnOnce(u64) -> Range<u64> + Send + 'static) -> Answer<Excerpt> {
        blocking(move || {
            let open = |dir: &OwnedFd| {
                let content = File::from(open_in(dir, &name, OFlag::empty())?);
                // Another user's file can be there only by a hard link.
                let found =
                    content.metadata().ok().filter(|found| fstat(dir).is_ok_and(|dir| dir.st_uid == found.uid()))?;
                Some((LogFile::new(&name, &found)?, content))
            };
            let missing = || Failure::not_found(format_args!("{} has no log file called `{name}`", self.container));
            let (file, mut content) = self.open()?.iter().find_map(open).ok_or_else(missing)?;
            let range = choose(file.length);
            content.seek(SeekFrom::Start(range.start)).map_err(unreadable)?;
            let content = tokio::fs::File::from_std(content).take(range.end.saturating_sub(range.start));
            Ok(Excerpt { file, range, content })
        })
        .await
    }

    fn open(&self) -> Answer<Vec<OwnedFd>> {
        let (id, name) = (self.container, self.container.to_string());
        let open = |dir| open_in(&dir, &name, OFlag::O_DIRECTORY);
        let dirs: Vec<_> = application_dirs(&self.roots, id.application()).filter_map(open).collect();
        if !dirs.is_empty() {
            return Ok(dirs);
        }
        let cause = match &self.moved_to {
            Some(root) => format!("they have been aggregated to {root}, where `heddle logs {id}` reads them"),
            None => "yarn.nodemanager.log.retain-seconds is over".to_owned(),
        };
        Err(Failure::not_found(format_args!("this node has no logs of {id}: it has not started here, or {cause}")))
    }
}

impl LogFile {
    fn new(name: &str, metadata: &Metadata) -> Option<Self> {
        let modified = metadata.mtime().saturating_mul(1000);
        metadata.is_file().then(|| Self { name: name.to_owned(), length: metadata.len(), modified })
    }
}

/// The containers of an application that have logs here, whether or not they still run.
pub(super) async fn containers_with_logs(roots: Vec<PathBuf>, id: ApplicationId) -> Answer<BTreeSet<ContainerId>> {
    blocking(move || {
        let dirs: Vec<_> = application_dirs(&roots, id).collect();
        Ok(dirs.iter().flat_map(entries).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    })
    .await
}

fn application_dirs(roots: &[PathBuf], id: ApplicationId) -> impl Iterator<Item = OwnedFd> {
    roots.iter().filter_map(move |root| open_in(&File::open(root).ok()?.into(), &id.to_string(), OFlag::O_DIRECTORY))
}

fn entries(dir: &OwnedFd) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(format!("/proc/self/fd/{}", dir.as_raw_fd())).into_iter().flatten().flatten()
}

/// Where an offset falls in a file. A negative one counts from the end.
pub(super) fn position(offset: i64, length: u64) -> u64 {
    if offset < 0 { length.saturating_sub(offset.unsigned_abs()) } else { offset.unsigned_abs().min(length) }
}

pub(super) fn unreadable(error: io::Error) -> Failure {
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, format_args!("cannot read the log: {error}"))
}

/// Opening a pipe must not wait for its writer.
fn open_in(dir: &OwnedFd, name: &str, kind: OFlag) -> Option<OwnedFd> {
    let flags = kind | OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    if name.contains('/') { None } else { openat(dir, name, flags, Mode::empty()).ok() }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    spawn_blocking(work).await.map_err(|error| unreadable(error.into()))?
}
