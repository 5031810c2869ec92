//! Copies what is still wanted to a new log, while commits go on in the old one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::format::{Frame, HEADER_BYTES, Reader};
use super::log::Log;
use crate::error::StoreError;

const FRAME_BYTES: u64 = 1 << 20;

pub struct Compaction {
    /// The old log's end when this began.
    upto: u64,
    thread: JoinHandle<Result<Log, StoreError>>,
}

impl Compaction {
    pub fn start(old: &Log, path: PathBuf) -> Result<Self, StoreError> {
        let (source, upto) = (old.path.clone(), old.end);
        let thread =
            std::thread::Builder::new().name("compaction".into()).spawn(move || copy_live(&source, upto, path));
        Ok(Self { upto, thread: thread.map_err(|cause| StoreError::io(&old.path, cause))? })
    }

    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// The new log, with all that the old one has gained meanwhile, and a reserve of its own.
    pub fn finish(self, old: &Log) -> Result<Log, StoreError> {
        let mut new = self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        copy(Reader::between(&old.path, self.upto, old.end)?, &mut new, |_| true)?;
        new.make_room(0)?;
        Ok(new)
    }

    pub fn abandon(self) {
        drop(self.thread.join());
    }
}

/// Reads the log twice, so as to hold only its keys in memory.
fn copy_live(source: &Path, upto: u64, path: PathBuf) -> Result<Log, StoreError> {
    let (mut last_puts, mut position) = (HashMap::new(), 0_u64);
    Reader::between(source, HEADER_BYTES, upto)?.replay(|key, value| {
        position += 1;
        match value {
            Some(_) => last_puts.insert(key.to_owned(), position),
            None => last_puts.remove(key),
        };
        Ok(())
    })?;
    let mut new = Log::create(path)?;
    position = 0;
    copy(Reader::between(source, HEADER_BYTES, upto)?, &mut new, |key| {
        position += 1;
        last_puts.get(key) == Some(&position)
    })?;
    new.sync()?;
    Ok(new)
}

fn copy(mut reader: Reader, new: &mut Log, mut is_wanted: impl FnMut(&str) -> bool) -> Result<(), StoreError> {
    let mut frame = Frame::new();
    reader.replay(|key, value| {
        if is_wanted(key) {
            frame.push(key, value);
        }
        if frame.size() < FRAME_BYTES { Ok(()) } else { new.append(&mut std::mem::replace(&mut frame, Frame::new())) }
    })?;
    if frame.is_empty() { Ok(()) } else { new.append(&mut frame) }
}
