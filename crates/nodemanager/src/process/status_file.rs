//! Where a supervisor says who it is, and how its command ended.
//!
//! The daemon that asked for it reads this from memory, so that a disk which fails changes no exit status. For a later
//! daemon it is also the first bytes of a file that only the daemon's user can open. They are written in place, so a
//! full disk does not keep a status from being recorded.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::Pid;

use crate::runtime::RecoveryFiles;

const SUPERVISOR_AT: u64 = 0;
const STATUS_AT: u64 = 4;

/// Each of its two numbers is zero until it is known.
pub(super) struct StatusFile {
    pub file: File,
    /// A supervisor's copy for a later daemon.
    pub stored: Option<File>,
}

impl StatusFile {
    pub fn in_memory() -> io::Result<Self> {
        Ok(Self { file: memfd_create(c"heddle-status", MFdFlags::MFD_CLOEXEC)?.into(), stored: None })
    }

    pub fn clear(&self) -> io::Result<()> {
        self.write(&RecoveryFiles::EMPTY_STATUS, 0)
    }

    pub fn supervisor(&self) -> Option<Pid> {
        self.read(SUPERVISOR_AT).map(Pid::from_raw)
    }

    pub fn status(&self) -> Option<i32> {
        self.read(STATUS_AT).map(|marked| marked >> 1)
    }

    pub fn set_supervisor(&self, id: Pid) -> io::Result<()> {
        self.write(&id.as_raw().to_le_bytes(), SUPERVISOR_AT)
    }

    pub fn set_status(&self, status: i32) -> io::Result<()> {
        self.write(&(status << 1 | 1).to_le_bytes(), STATUS_AT)
    }

    pub fn is_deleted(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| stored.metadata().is_ok_and(|found| found.nlink() == 0))
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        [&self.file].into_iter().chain(&self.stored).try_for_each(|file| file.write_all_at(bytes, offset))
    }

    fn read(&self, offset: u64) -> Option<i32> {
        let mut bytes = [0; 4];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(i32::from_le_bytes(bytes)).filter(|number| *number != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_reaches_the_daemon_when_the_disk_refuses_it() {
        let (daemons, file) = (StatusFile::in_memory().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let supervisors =
            StatusFile { file: daemons.file.try_clone().unwrap(), stored: Some(File::open(&file).unwrap()) };
        supervisors.set_status(0).unwrap_err();
        assert_eq!(daemons.status(), Some(0));
    }
}
