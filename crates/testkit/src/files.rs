//! Files, their modes, and disks that fill up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::process::wait_until;

/// Writes the file, and its directory if need be.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

/// A file system that only this thread, and what it starts, can see.
pub struct SmallDisk(TempDir);

impl SmallDisk {
    pub fn of(size: &str) -> Self {
        let (dir, options) = (tempfile::tempdir().unwrap(), format!("size={size},mode=755"));
        unshare(CloneFlags::CLONE_NEWNS).expect("mounting a small disk needs root");
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
        mount(Some("small"), dir.path(), Some("tmpfs"), MsFlags::empty(), Some(&*options)).unwrap();
        Self(dir)
    }

    pub fn remount(&self, flags: MsFlags) {
        // A check's own file keeps the disk busy for a moment.
        let remount = || mount(None::<&str>, self.path(), None::<&str>, MsFlags::MS_REMOUNT | flags, None::<&str>);
        wait_until("the remount", || remount().is_ok());
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = umount2(self.path(), MntFlags::MNT_DETACH);
    }
}
