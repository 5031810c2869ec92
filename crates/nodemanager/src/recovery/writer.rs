//! The thread that writes the recovery directory, in the order that it is asked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use heddle_filesystem::if_found;
use heddle_model::{ApplicationId, ContainerId};
use tokio::sync::oneshot;

use super::layout::{APPLICATION, Layout};
use crate::disk::{PRIVATE, create_dirs};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum WriteRequest {
    ReplaceNode(Vec<u8>),
    AmendApplication(ApplicationId, Vec<u8>),
    CreateContainer(ContainerId, Vec<u8>),
    AmendContainer(ContainerId, Vec<u8>),
    ClearContainer(ContainerId),
    ForgetContainer(ContainerId),
    ForgetApplication(ApplicationId),
    Flush(oneshot::Sender<()>),
}

/// A write that fails, as on a full disk, stops nothing. It is kept, and tried again.
pub(super) struct Writer {
    layout: Layout,
    unwritten_node: Option<Vec<u8>>,
    unwritten: BTreeMap<PathBuf, Vec<u8>>,
    last_failure: Option<Instant>,
}

impl Writer {
    pub fn new(layout: Layout) -> Self {
        Self { layout, unwritten_node: None, unwritten: BTreeMap::new(), last_failure: None }
    }

    pub fn run(mut self, inbox: &Receiver<WriteRequest>) {
        let mut tried = Instant::now();
        loop {
            match inbox.recv_timeout(if self.is_behind() { RETRY_INTERVAL } else { Duration::MAX }) {
                Ok(request) => self.apply(request),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.last_failure.is_some() && tried.elapsed() >= RETRY_INTERVAL {
                self.retry();
                tried = Instant::now();
            }
        }
    }

    fn apply(&mut self, request: WriteRequest) {
        let outcome = match request {
            WriteRequest::ReplaceNode(bytes) => self.replace_node(bytes),
            WriteRequest::AmendApplication(id, bytes) => self.amend(self.layout.application(id), &bytes),
            WriteRequest::CreateContainer(id, bytes) => self.create_container(id, &bytes),
            WriteRequest::AmendContainer(id, bytes) => self.amend(self.layout.container(id), &bytes),
            WriteRequest::ClearContainer(id) => {
                let emptied = File::options().write(true).truncate(true).open(self.layout.container(id));
                if_found(emptied.and_then(|_| fs::remove_file(self.layout.control_pipe(id)))).map(drop)
            }
            WriteRequest::ForgetContainer(id) => if_found(fs::remove_file(self.layout.container(id))).map(drop),
            WriteRequest::ForgetApplication(id) => {
                let directory = self.layout.application_dir(id);
                self.unwritten.retain(|path, _| !path.starts_with(&directory));
                // Without this file the rest means nothing, whenever the daemon dies.
                let _ = fs::remove_file(self.layout.application(id));
                if_found(fs::remove_dir_all(directory)).map(drop)
            }
            WriteRequest::Flush(report) => return report.send(()).unwrap_or_default(),
        };
        if let Err(cause) = outcome
            && self.last_failure.replace(Instant::now()).is_none()
        {
            let root = self.layout.root().display();
            tracing::warn!("cannot write to {root}: {cause}. Containers run on, but new ones will end with the daemon");
        }
    }

    fn is_behind(&self) -> bool {
        self.unwritten_node.is_some() || !self.unwritten.is_empty()
    }

    fn retry(&mut self) {
        if let Some(bytes) = self.unwritten_node.take() {
            let _ = self.replace_node(bytes);
        }
        for (path, bytes) in std::mem::take(&mut self.unwritten) {
            let _ = self.amend(path, &bytes);
        }
        if !self.is_behind() {
            self.last_failure.take_if(|last| last.elapsed() >= RETRY_INTERVAL * 60);
        }
    }

    fn replace_node(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let (path, temporary) = (self.layout.node(), self.layout.node().with_extension("new"));
        let replace = || {
            let mut file = private().write(true).truncate(true).open(&temporary)?;
            file.write_all(&bytes).and_then(|()| file.sync_all())?;
            fs::rename(&temporary, &path)?;
            File::open(self.layout.root())?.sync_all()
        };
        let outcome = replace();
        self.unwritten_node = outcome.is_err().then_some(bytes);
        outcome
    }

    fn amend(&mut self, path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        let mut all = self.unwritten.remove(&path).unwrap_or_default();
        all.extend(bytes);
        // A change to a container's record that has gone would be read as its status.
        if !path.ends_with(APPLICATION) && !path.metadata().is_ok_and(|found| found.len() > 0) {
            return Ok(());
        }
        // Other records without the node's would be taken for damage.
        let outcome = self.layout.node().metadata().and_then(|_| append(&path, &all));
        outcome.inspect_err(|_| drop(self.unwritten.insert(path, all)))
    }

    /// This is never tried again: a record that came after the launch would have the container launched twice.
    fn create_container(&mut self, id: ContainerId, bytes: &[u8]) -> io::Result<()> {
        let (path, application) = (self.layout.container(id), self.layout.application(id.application()));
        if self.unwritten.contains_key(&application) {
            self.amend(application, &[])?;
        }
        let created = private().write(true).truncate(true).open(&path).and_then(|mut file| file.write_all(bytes));
        created.inspect_err(|_| drop(fs::remove_file(&path)))
    }
}

fn private() -> fs::OpenOptions {
    File::options().create(true).mode(0o600).clone()
}

/// All of it, or none.
fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let open = || private().append(true).open(path);
    let mut file = open().or_else(|_| create_dirs(path.parent().unwrap_or(path), PRIVATE).and_then(|()| open()))?;
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| drop(file.set_len(length)))
}
