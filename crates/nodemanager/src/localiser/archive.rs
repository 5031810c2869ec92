//! Unpacks zip and tar archives.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use flate2::read::MultiGzDecoder;
use regex_lite::Regex;
use tar::EntryType;
use zip::ZipArchive;

use super::FetchError;
use super::output::Output;
use crate::launch_context::Treatment;

/// The most that a tar archive may have between two entries' contents, where a name is read into memory whole.
const MAX_TAR_HEADERS: u64 = 1 << 20;
/// The most that a zip archive's index may hold, as that is read into memory too.
const MAX_ZIP_INDEX: u64 = 64 << 20;

#[derive(Clone, Copy)]
enum Format {
    Jar,
    Zip,
    Tar,
    TarGzip,
}

impl Format {
    fn of(name: &Path) -> Option<Self> {
        let name = name.to_string_lossy().to_lowercase();
        match name.rsplit_once('.')? {
            (_, "jar") => Some(Self::Jar),
            (_, "zip") => Some(Self::Zip),
            (_, "tar") => Some(Self::Tar),
            (stem, "gz") if stem.ends_with(".tar") => Some(Self::TarGzip),
            (_, "tgz") => Some(Self::TarGzip),
            _ => None,
        }
    }
}

/// Whether a file of this name is to be unpacked.
pub(super) fn unpacks(name: &Path, treatment: &Treatment) -> bool {
    *treatment != Treatment::Copy && Format::of(name).is_some()
}

/// Unpacks `source` into a directory called `name`.
pub(super) fn unpack(
    mut source: File,
    name: &Path,
    treatment: &Treatment,
    output: &mut Output<'_>,
) -> Result<(), FetchError> {
    output.enter(name)?;
    match (Format::of(name), treatment) {
        (Some(Format::Jar), Treatment::UnpackMatching(pattern)) => {
            let pattern = pattern.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose()?;
            unzip(&source, pattern.as_ref(), output)?;
            source.rewind()?;
            output.file(name, source.metadata()?.len(), &mut source).map(drop)
        }
        (Some(Format::Tar), _) => untar(BufReader::new(source), output),
        (Some(Format::TarGzip), _) => untar(MultiGzDecoder::new(source), output),
        _ => unzip(&source, None, output),
    }
}

/// A reader that fails once it has passed its limit.
struct LimitedReader<'a, R> {
    source: R,
    remaining: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.remaining.get().checked_sub(count as u64);
        self.remaining.set(left.unwrap_or_default());
        left.map(|_| count).ok_or_else(|| io::Error::other("its headers or its padding are too large"))
    }
}

impl<R: Seek> Seek for LimitedReader<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.source.seek(position)
    }
}

/// Like `tar` and `unzip`, takes an absolute name as one within the archive's own directory.
fn relative(name: &Path) -> &Path {
    name.strip_prefix("/").unwrap_or(name)
}

fn unzip(source: &File, pattern: Option<&Regex>, output: &mut Output<'_>) -> Result<(), FetchError> {
    let remaining = Cell::new(MAX_ZIP_INDEX);
    let mut archive = ZipArchive::new(LimitedReader { source: BufReader::new(source), remaining: &remaining })?;
    remaining.set(u64::MAX);
    let bytes = archive.decompressed_size().unwrap_or_default().try_into().unwrap_or(u64::MAX);
    output.check_room(bytes, archive.len() as u64)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = entry.name()?.into_owned();
        if pattern.is_some_and(|pattern| !pattern.is_match(&name)) {
            continue;
        }
        let name = relative(Path::new(&name));
        if entry.is_dir() {
            output.directory(name)?;
        } else {
            output.file(name, entry.size(), &mut entry)?;
        }
    }
    Ok(())
}

fn untar(source: impl Read, output: &mut Output<'_>) -> Result<(), FetchError> {
    let remaining = Cell::new(MAX_TAR_HEADERS);
    let mut archive = tar::Archive::new(LimitedReader { source, remaining: &remaining });
    for entry in archive.entries().map_err(FetchError::Tar)? {
        let mut entry = entry.map_err(FetchError::Tar)?;
        let name = relative(&entry.path().map_err(FetchError::Tar)?).to_owned();
        let target = entry.link_name().map_err(FetchError::Tar)?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => output.directory(&name)?,
            EntryType::Symlink => output.named(&name, |tree| tree.symlink(&name, &target))?,
            EntryType::Link => output.named(&name, |tree| tree.hard_link(&name, relative(&target)))?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                remaining.set(u64::MAX);
                let file = output.file(&name, entry.size(), &mut entry)?;
                // Python trusts a compiled module only if its source has kept its time.
                let seconds = entry.header().mtime().ok();
                if let Some(time) = seconds.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds))) {
                    file.set_modified(time)?;
                }
            }
            // Devices, pipes and the archive's own notes.
            _ => output.entry(|_| Ok(()))?,
        }
        remaining.set(MAX_TAR_HEADERS);
    }
    // gzip's checksum comes after the end of the archive, which may be padded to a large block.
    remaining.set(MAX_TAR_HEADERS << 6);
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(FetchError::Tar)
}
