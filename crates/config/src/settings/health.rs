//! How a node judges its disks and itself.

use std::path::PathBuf;
use std::time::Duration;

use super::paths::absolute_path;
use crate::key::keys;
use crate::reader::Reader;
use crate::value::{Parsed, count, flag, floored, list_of, millis, non_negative, nonzero, string};

keys! {
    DISK_KEYS = "NodeManager: disks", "yarn.nodemanager.disk-health-checker.";
    ENABLE = "enable", "true", Honoured, "Whether the local and log directories are checked.";
    DISK_INTERVAL = "interval-ms", "120000", Honoured, "Between checks.";
    MIN_HEALTHY = "min-healthy-disks", "0.25", EdgeDiffers,
        "The share of the local directories, and of the log directories, that a healthy node has. It needs one of each even at 0.";
    CHECK_USE = "disk-utilization-threshold.enabled", "true", Honoured, "Whether the two percentages apply.";
    MAX_USE = "max-disk-utilization-per-disk-percentage", "90.0", EdgeDiffers,
        "A fuller disk takes no new work. Unset, the node does use such a disk if it has no other, down to 1 GB of free space.";
    LOW_USE = "disk-utilization-watermark-low-per-disk-percentage", "", Honoured, "A full disk returns at this. Unset, it is the maximum.";
    CHECK_FREE = "disk-free-space-threshold.enabled", "true", Honoured, "Whether the two sizes apply.";
    MIN_FREE = "min-free-space-per-disk-mb", "0", Honoured, "A disk with less takes no new work.";
    HIGH_FREE = "min-free-space-per-disk-watermark-high-mb", "0", Honoured, "A full disk returns at this, or at the minimum if that is more.";
    "working-dir-content-accessibility-validation.enabled", "false", Unsupported, "A check writes one file, and does not visit the others.";
}

keys! {
    SCRIPT_KEYS = "NodeManager: health scripts", "yarn.nodemanager.health-checker.";
    SCRIPTS = "scripts", "script", Honoured, "The scripts' names.";
    PATH = "<script>.path", "", Honoured, "A line of its output that starts with `ERROR` makes the node unhealthy.";
    OPTIONS = "<script>.opts", "", Honoured, "Its arguments, parted by commas.";
    OWN_INTERVAL = "<script>.interval-ms", "", Honoured, "Overrides the general key.";
    OWN_TIMEOUT = "<script>.timeout-ms", "", Honoured, "Overrides the general key.";
    INTERVAL = "interval-ms", "600000", Honoured, "Between runs.";
    TIMEOUT = "timeout-ms", "1200000", Honoured, "A longer run is ended, and makes the node unhealthy.";
    RUN_FIRST = "run-before-startup", "false", Honoured, "Whether the node waits for the first runs before it registers.";
}

#[derive(Clone, Debug)]
pub struct HealthSettings {
    pub disks: Option<DiskChecks>,
    pub scripts: Vec<HealthScript>,
    pub runs_scripts_first: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct DiskChecks {
    pub interval: Duration,
    pub min_healthy_share: f64,
    /// For a disk in use.
    pub to_stay: SpaceLimits,
    /// For a disk that was full.
    pub to_return: SpaceLimits,
    /// Whether the percentage is only the default.
    pub is_percentage_implied: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct SpaceLimits {
    pub max_used_percent: f64,
    pub min_free_mb: u64,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
}

impl HealthSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        reader.review(DISK_KEYS);
        Self {
            disks: reader.get(ENABLE, flag).then(|| read_disk_checks(reader)),
            scripts: read_scripts(reader),
            runs_scripts_first: reader.get(RUN_FIRST, flag),
        }
    }
}

fn read_disk_checks(reader: &mut Reader) -> DiskChecks {
    let max_used = if reader.get(CHECK_USE, flag) { reader.get(MAX_USE, percentage) } else { 100.0 };
    let low_used = if reader.get(CHECK_USE, flag) { reader.optional(LOW_USE, percentage) } else { None };
    if low_used.is_some_and(|low| low > max_used) {
        reader.warn(LOW_USE, format!("is above the maximum, so {max_used} is used"));
    }
    let [min_free, high_free] =
        [MIN_FREE, HIGH_FREE].map(|key| if reader.get(CHECK_FREE, flag) { reader.get(key, floored(count)) } else { 0 });
    DiskChecks {
        interval: reader.get(DISK_INTERVAL, nonzero(millis)),
        min_healthy_share: reader.get(MIN_HEALTHY, share),
        to_stay: SpaceLimits { max_used_percent: max_used, min_free_mb: min_free },
        to_return: SpaceLimits {
            max_used_percent: low_used.unwrap_or(max_used).min(max_used),
            min_free_mb: high_free.max(min_free),
        },
        is_percentage_implied: reader.setting(MAX_USE).is_none(),
    }
}

fn percentage(text: &str) -> Parsed<f64> {
    Ok(non_negative(text)?.min(100.0))
}

fn share(text: &str) -> Parsed<f64> {
    Some(non_negative(text)?).filter(|share| *share <= 1.0).ok_or_else(|| "expected a share, from 0 to 1".to_owned())
}

fn read_scripts(reader: &mut Reader) -> Vec<HealthScript> {
    let names = reader.get(SCRIPTS, list_of(string));
    for name in reader.names_in(PATH).into_iter().filter(|name| !names.iter().any(|listed| listed == name)) {
        reader.warn(&PATH.of(name), format!("is not run, as {} does not list `{name}`", SCRIPTS.name));
    }
    let read_one = |name: &String| {
        let path = reader.optional(&PATH.of(name), absolute_path)?;
        let [interval, timeout] = [(OWN_INTERVAL, INTERVAL), (OWN_TIMEOUT, TIMEOUT)].map(|(own, general)| {
            let own = reader.optional(&own.of(name), millis).filter(|span| !span.is_zero());
            own.unwrap_or_else(|| reader.get(general, nonzero(millis)))
        });
        Some(HealthScript { path, arguments: reader.get(&OPTIONS.of(name), list_of(string)), interval, timeout })
    };
    names.iter().filter_map(read_one).collect()
}
