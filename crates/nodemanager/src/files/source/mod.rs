//! Reads a resource where it lies, with the rights of the process that this runs in.

mod hdfs;
mod http;
pub(super) mod local;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use heddle_hdfs::Location;
use serde::{Deserialize, Serialize};

use super::FetchError;
use crate::worker::{Job, Session};

const MAX_DEPTH: usize = 128;

/// A worker's job. It sends a [`Part`] for each file and directory, and a file's content after its part.
#[derive(Serialize, Deserialize)]
pub(crate) struct Download {
    /// Resolved.
    pub(super) location: Location,
    /// What the first part is called. The others are below it.
    pub(super) name: String,
    pub(super) timestamp: i64,
    pub(super) is_public: bool,
    /// Only finds out whether the user may read it all.
    pub(super) is_trial: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Part {
    Directory(OsString),
    File { name: OsString, length: u64 },
}

/// Where the parts of a local resource go.
pub(super) trait Sink {
    fn directory(&mut self, name: &Path) -> Result<(), FetchError>;
    fn file(&mut self, name: &Path, length: u64, content: File) -> Result<(), FetchError>;
}

impl Download {
    pub(super) const SCHEMES: [&str; 3] = ["file", "hdfs", "http"];

    fn check_unchanged(&self, found: i64) -> Result<(), FetchError> {
        if found == self.timestamp { Ok(()) } else { Err(FetchError::Changed { expected: self.timestamp, found }) }
    }

    /// `rights` are those that everyone needs, if the copy is to be public.
    fn check_public(&self, path: &Path, mode: u32, rights: u32) -> Result<(), FetchError> {
        if !self.is_public || mode & rights == rights { Ok(()) } else { Err(FetchError::NotPublic(path.to_owned())) }
    }
}

impl Job for Download {
    const KIND: &str = "download";
    type Output = ();

    async fn run(self, session: &mut Session) -> Result<(), String> {
        match &*self.location.scheme {
            "hdfs" => hdfs::read(&self, session).await,
            "http" => http::read(&self, session).await,
            _ => local::read(&self, session),
        }
        .map_err(|error| error.to_string())
    }
}

impl Sink for Session {
    fn directory(&mut self, name: &Path) -> Result<(), FetchError> {
        self.note(&Part::Directory(name.into()));
        Ok(())
    }

    fn file(&mut self, name: &Path, length: u64, mut content: File) -> Result<(), FetchError> {
        self.note(&Part::File { name: name.into(), length });
        let mut buffer = vec![0; 128 << 10];
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(()),
                count => self.send(&buffer[..count]),
            }
        }
    }
}

fn check_depth(source: &Path, name: &Path) -> Result<(), FetchError> {
    if name.components().count() > MAX_DEPTH { Err(FetchError::TooDeep(source.to_owned())) } else { Ok(()) }
}
