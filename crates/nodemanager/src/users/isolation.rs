//! Keeps apart the submitters whose containers share one local user.
//!
//! Each gets an isolation id, which nothing else on the host has. It is its containers' primary group, which stops them
//! from tracing the others' processes or looking through their `/proc`. It is also the owner and group of the
//! directories at the top of its files, which the shared user can therefore neither enter without that group nor
//! change.

use std::io;
use std::ops::Range;
use std::path::Path;

use rustix::fs::{XattrFlags, lsetxattr};

/// Above the ids that are given to users and to user namespaces.
const IDS: Range<u32> = 0x7000_0000..0x7FFE_0000;

/// The same for a name in every daemon, as containers and their directories outlive one. The hash is FNV-1a.
pub(super) fn id_for(submitter: &str) -> u32 {
    let hash = submitter.bytes().fold(0x811C_9DC5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    IDS.start + hash % (IDS.end - IDS.start)
}

pub(crate) fn is_isolation_id(id: u32) -> bool {
    IDS.contains(&id)
}

/// Lets an isolation id's group write in a directory whose own group is another, which may read.
pub(crate) fn grant_by_acl(directory: &Path, isolation_id: u32) -> io::Result<()> {
    // The kernel's format: a version, then the rights of the owner, the group, a named group, the mask and others.
    let entries = [
        (0x01_u16, 7_u16, u32::MAX),
        (0x04, 5, u32::MAX),
        (0x08, 7, isolation_id),
        (0x10, 7, u32::MAX),
        (0x20, 0, u32::MAX),
    ];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend(tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()).chain(id.to_le_bytes()));
    }
    lsetxattr(directory, "system.posix_acl_access", &acl, XattrFlags::empty()).map_err(|cause| {
        io::Error::other(format!("it needs a POSIX ACL, as linux-container-executor.group is set: {cause}"))
    })
}
