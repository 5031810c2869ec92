//! Which hosts may have nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Name, Timestamp};

/// The include and exclude files: host names or IP addresses, in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostLists {
    /// Empty includes every host.
    pub include: BTreeSet<Name>,
    /// With a host's own time limit for a graceful decommission. `Duration::MAX` is none.
    pub exclude: BTreeMap<Name, Option<Duration>>,
}

impl HostLists {
    pub fn admits(&self, host: &Name, aliases: &[Name]) -> bool {
        let names = || aliases.iter().chain([host]);
        (self.include.is_empty() || names().any(|name| self.include.contains(name)))
            && !names().any(|name| self.exclude.contains_key(name))
    }

    /// The start and the deadline of a host's graceful decommission. A new limit counts from when that began.
    pub fn drain_from(
        &self,
        since: Timestamp,
        host: &Name,
        aliases: &[Name],
        default_limit: Duration,
    ) -> (Timestamp, Option<Timestamp>) {
        let limit = aliases.iter().chain([host]).find_map(|name| *self.exclude.get(name)?).unwrap_or(default_limit);
        (since, (limit != Duration::MAX).then(|| since + limit))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decommission {
    /// Nodes that are shut out go at once, those that were draining too.
    Now,
    /// They go when their applications have ended, or after this long. `Duration::MAX` is no limit.
    Graceful(Duration),
}
