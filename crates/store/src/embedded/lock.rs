//! Having the store's directory to oneself.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use heddle_security::foreign_step;

use crate::error::StoreError;

pub struct Lock {
    file: File,
    /// systemd's cleaner of temporary files spares a directory that is locked.
    _directory: File,
}

impl Lock {
    /// Makes the directory if there is none, and closes it to other users.
    pub fn take(dir: &Path) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::io(dir, cause);
        dir.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed)?;
        let (metadata, user) = (dir.metadata().map_err(failed)?, nix::unistd::geteuid().as_raw());
        if metadata.uid() != user {
            return Err(StoreError::NotOwner { dir: dir.to_owned(), owner: metadata.uid(), user });
        }
        if let Some((step, owner)) = foreign_step(dir).map_err(failed)? {
            return Err(StoreError::Foreign { step, owner });
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(dir, Permissions::from_mode(0o700)).map_err(failed)?;
        }
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(dir.join("lock")).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(dir.to_owned()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let directory = File::open(dir).map_err(failed)?;
        drop(directory.try_lock_shared());
        Ok(Self { file, _directory: directory })
    }

    /// Closing is not enough while a child that was just forked has the file too.
    pub fn release(&self) {
        drop(self.file.unlock());
    }
}
