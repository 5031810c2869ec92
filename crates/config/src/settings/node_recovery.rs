//! Whether containers outlive their NodeManager.

use std::path::PathBuf;
use std::time::Duration;

use super::paths::absolute_path;
use super::resourcemanager::NODE_EXPIRY;
use crate::key::keys;
use crate::reader::Reader;
use crate::value::{flag, millis};

keys! {
    KEYS = "NodeManager: recovery", "yarn.nodemanager.recovery.";
    ENABLED = "enabled", "true", EdgeDiffers, "Containers outlive a daemon that is killed. YARN's default is false.";
    DIR = "dir", "", EdgeDiffers, "Where the folder `heddle-recovery` is kept. Unset, it is in one of `local-dirs`.";
    SUPERVISED = "supervised", "false", Honoured, "Containers also outlive a daemon that gets SIGTERM.";
    "compaction-interval-secs", "3600", NoEffect, "Each record is a file, which is deleted with what it describes.";
}

#[derive(Clone, Debug)]
pub struct NodeRecoverySettings {
    pub dir: Option<PathBuf>,
    pub is_supervised: bool,
    /// How long containers wait for a daemon. After that the ResourceManager has given them up.
    pub patience: Duration,
}

impl NodeRecoverySettings {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let settings = Self {
            dir: reader.optional(DIR, absolute_path),
            is_supervised: reader.get(SUPERVISED, flag),
            patience: reader.get(NODE_EXPIRY, millis),
        };
        reader.get(ENABLED, flag).then_some(settings)
    }
}
