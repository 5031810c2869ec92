//! Looking at one directory, on a thread that a hung disk may keep.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use tokio::sync::oneshot;
use tokio::time::timeout;

const PROBE_FILE: &str = ".heddle-disk-check";

#[derive(Clone, Copy, Debug)]
pub(super) struct Space {
    pub total_bytes: u64,
    /// To an ordinary user.
    pub free_bytes: u64,
}

#[derive(Debug)]
pub(super) enum ProbeResult {
    Writable(Space),
    /// What is there can still be read.
    Unwritable(String),
    Broken(String),
    /// The daemon itself is short of something, which says nothing of the disk.
    Inconclusive(io::Error),
}

impl From<io::Error> for ProbeResult {
    fn from(cause: io::Error) -> Self {
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOSPC | Errno::EDQUOT | Errno::EROFS) => {
                Self::Unwritable(format!("cannot be written: {cause}"))
            }
            Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM) => Self::Inconclusive(cause),
            _ => Self::Broken(format!("cannot be used: {cause}")),
        }
    }
}

pub(super) fn probe(root: &Path) -> ProbeResult {
    let space = fs::read_dir(root).and_then(|_| Ok(statvfs(root)?)).map(|found| Space {
        total_bytes: found.blocks().saturating_mul(found.fragment_size()),
        free_bytes: found.blocks_available().saturating_mul(found.fragment_size()),
    });
    let written = space.and_then(|space| write_file(&root.join(PROBE_FILE)).map(|()| space));
    written.map_or_else(ProbeResult::from, ProbeResult::Writable)
}

fn write_file(path: &Path) -> io::Result<()> {
    let _ = fs::remove_file(path);
    let written = File::create_new(path)?.write_all(b"ok\n");
    written.and(fs::remove_file(path))
}

/// At most one thread waits on each disk.
#[derive(Default)]
pub(super) struct Prober(Option<oneshot::Receiver<ProbeResult>>);

impl Prober {
    pub async fn run(
        &mut self,
        time_limit: Duration,
        check: impl FnOnce() -> ProbeResult + Send + 'static,
    ) -> ProbeResult {
        let hung = || ProbeResult::Broken(format!("has not answered for {time_limit:?} or more"));
        if self.0.as_mut().is_some_and(|earlier| matches!(earlier.try_recv(), Err(oneshot::error::TryRecvError::Empty)))
        {
            return hung();
        }
        let (answer, answered) = oneshot::channel();
        if let Err(cause) = thread::Builder::new().name("disk check".into()).spawn(move || answer.send(check())) {
            return ProbeResult::Inconclusive(cause);
        }
        timeout(time_limit, self.0.insert(answered)).await.ok().and_then(Result::ok).unwrap_or_else(hung)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hung_disk_keeps_one_thread_and_returns_when_it_answers() {
        let (mut prober, dir) = (Prober::default(), tempfile::tempdir().unwrap());
        let (release, released) = std::sync::mpsc::channel::<()>();
        let hang = move || ProbeResult::Unwritable(format!("{:?}", released.recv()));
        let first = prober.run(Duration::from_millis(1), hang).await;
        assert!(matches!(&first, ProbeResult::Broken(cause) if cause.contains("has not answered")), "{first:?}");
        let check = || {
            let root = dir.path().to_owned();
            move || probe(&root)
        };
        assert!(matches!(prober.run(Duration::from_mins(1), check()).await, ProbeResult::Broken(_)));
        drop(release);
        while !matches!(prober.run(Duration::from_mins(1), check()).await, ProbeResult::Writable(_)) {
            tokio::task::yield_now().await;
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }
}
