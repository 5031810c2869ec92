//! The node's own files. Links are followed, as Hadoop's local file system does. Everything here blocks.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::OFlag;

use super::{Download, Sink, check_depth};
use crate::files::FetchError;

pub(in crate::files) fn read(download: &Download, sink: &mut impl Sink) -> Result<(), FetchError> {
    let source = Path::new(&download.location.path);
    check_unchanged(download, &source.metadata()?)?;
    send(download, source, download.name.as_ref(), sink)?;
    let found = source.metadata()?;
    if found.is_dir() { Ok(()) } else { check_unchanged(download, &found) }
}

fn check_unchanged(download: &Download, found: &Metadata) -> Result<(), FetchError> {
    let whole_seconds = found.mtime().saturating_mul(1000);
    // Clients on Java 8 see only whole seconds.
    if download.timestamp == whole_seconds {
        return Ok(());
    }
    download.check_unchanged(whole_seconds.saturating_add(found.mtime_nsec() / 1_000_000))
}

fn send(download: &Download, source: &Path, name: &Path, sink: &mut impl Sink) -> Result<(), FetchError> {
    let unreadable = |cause: io::Error| FetchError::Unreadable { path: source.to_owned(), cause };
    let found = source.metadata().map_err(unreadable)?;
    if download.is_public {
        for parent in source.canonicalize().map_err(unreadable)?.ancestors().skip(1) {
            download.check_public(parent, parent.metadata()?.mode(), 0o1)?;
        }
        download.check_public(source, found.mode(), if found.is_dir() { 0o5 } else { 0o4 })?;
    }
    if found.is_file() {
        // It may have become a pipe since, whose writer must not be waited for.
        let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let content = File::options().read(true).custom_flags(flags.bits()).open(source).map_err(unreadable)?;
        return if download.is_trial { Ok(()) } else { sink.file(name, found.len(), content) };
    }
    // A pipe or a device might never end.
    if !found.is_dir() {
        return Err(FetchError::Special(source.to_owned()));
    }
    check_depth(source, name)?;
    sink.directory(name)?;
    fs::read_dir(source).map_err(unreadable)?.try_for_each(|child| {
        let child = child.map_err(unreadable)?;
        send(download, &child.path(), &name.join(child.file_name()), sink)
    })
}
