//! Whether another local user has a hold on a directory.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

/// The directory itself, if it is another user's, or something of theirs through which it is reached in a place such as
/// `/tmp`, where anyone can take a name first. It comes with its owner. Other parents are the operator's choice.
pub fn foreign_step(directory: &Path) -> io::Result<Option<(PathBuf, u32)>> {
    first_step(directory, |found| [0, geteuid().as_raw()].contains(&found.uid()))
}

/// Whether anyone may write there.
pub fn is_open_to_all(directory: &Path) -> bool {
    directory.metadata().is_ok_and(|found| found.mode() & 0o002 != 0)
}

fn first_step(directory: &Path, is_ours: impl Fn(&Metadata) -> bool) -> io::Result<Option<(PathBuf, u32)>> {
    // A slash at the end would hide a link.
    let written: PathBuf = std::path::absolute(directory)?.components().collect();
    let real = directory.canonicalize()?;
    for step in written.ancestors().chain(real.ancestors()) {
        let found = step.symlink_metadata()?;
        if !is_ours(&found) && (step == real || step.parent().is_some_and(is_open_to_all)) {
            return Ok(Some((step.to_owned(), found.uid())));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_name_that_another_user_took_in_an_open_directory_is_refused() {
        let open = tempfile::tempdir().unwrap();
        let at = |name: &str| open.path().canonicalize().unwrap().join(name);
        fs::set_permissions(&open, fs::Permissions::from_mode(0o1777)).unwrap();
        fs::create_dir_all(at("state/disk/local")).unwrap();
        symlink(at("state/disk"), at("link")).unwrap();
        let is_refused = |directory: &str, theirs: &str| {
            let inode = at(theirs).symlink_metadata().unwrap().ino();
            let found = first_step(&at(directory), |found| found.ino() != inode).unwrap();
            found.is_some_and(|(path, _)| path == at(theirs))
        };
        assert!(is_refused("state/disk/local", "state/disk/local"));
        assert!(is_refused("state/disk/local", "state"));
        assert!(is_refused("link/local", "link"));
        assert!(is_refused("link/", "link"));
        assert!(is_refused("link/local", "state"));
        assert!(!is_refused("state/disk/local", "state/disk"));
    }
}
