//! Where containers' files come from, and how large they may be.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::key::keys;
use crate::reader::Reader;
use crate::value::{millis, nonzero, positive};
use crate::{ConfigError, Configuration};

keys! {
    KEYS = "NodeManager: localisation", "";
    FETCHES = "yarn.nodemanager.localizer.fetch.thread-count", "4", Differs,
        "Downloads at once for each application, of any visibility. The node makes at most eight times as many.";
    PATIENCE = "heddle.nodemanager.localizer.stall-timeout-ms", "180000", Honoured, "A download fails after this long without progress.";
    MAX_SIZE = "heddle.nodemanager.localizer.max-size-mb", "65536", Honoured, "The most that one resource may hold, as it comes and unpacked.";
    MAX_ENTRIES = "heddle.nodemanager.localizer.max-entries", "1000000", Honoured, "The most files, links and directories in one resource.";
    "yarn.nodemanager.localizer.cache.cleanup.interval-ms", "600000", NoEffect, "The cache is trimmed as soon as it is too large.";
    "yarn.nodemanager.localizer.address", "", NoEffect, "Workers report over a socket pair.";
    "yarn.nodemanager.localizer.client.thread-count", "5", NoEffect, "Workers report over a socket pair.";
    "yarn.nodemanager.local-cache.max-files-per-directory", "8192", NoEffect, "Each cache is one directory.";
    "yarn.nodemanager.container-localizer.<option>", "", NoEffect, "Workers are not Java.";
}

/// What a client of HDFS reads. The rest may hold secrets, and workers run as other users.
const CLIENT_KEYS: [&str; 8] = [
    "dfs.",
    "fs.defaultFS",
    "fs.permissions.",
    "fs.viewfs.",
    "hadoop.rpc.",
    "hadoop.security.authentication",
    "hadoop.security.token.",
    "ipc.",
];

#[derive(Clone, Debug)]
pub struct FileSettings {
    pub fetches: u16,
    pub patience: Duration,
    pub max_bytes: u64,
    pub max_entries: u64,
    pub file_system_properties: BTreeMap<String, String>,
}

impl FileSettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let properties = reader.conf.file_system_properties().map_err(|error| reader.findings.extend(error.findings));
        Self {
            fetches: reader.get(FETCHES, positive),
            patience: reader.get(PATIENCE, nonzero(millis)),
            max_bytes: reader.get(MAX_SIZE, positive::<u64>).saturating_mul(1 << 20),
            max_entries: reader.get(MAX_ENTRIES, positive),
            file_system_properties: properties.unwrap_or_default(),
        }
    }
}

impl Configuration {
    /// How to reach Hadoop's file systems: from the site files and `hdfs-site.xml`, expanded and trimmed.
    pub fn file_system_properties(&self) -> Result<BTreeMap<String, String>, ConfigError> {
        let conf = self.clone().with_site_file("hdfs-site.xml")?;
        let mut properties = BTreeMap::new();
        for key in CLIENT_KEYS.iter().flat_map(|prefix| conf.keys_under(prefix)) {
            properties.extend(conf.get(key)?.map(|value| (key.to_owned(), value)));
        }
        Ok(properties)
    }
}
