//! Reasons in words.

use std::fmt;

use heddle_model::{ResourceTypes, Timestamp};

use super::{Cause, Reason, Shortfall};

impl Reason {
    /// One or two sentences for an operator.
    pub fn describe(&self, types: &ResourceTypes, now: Timestamp) -> String {
        let size = types.describe(&self.size);
        let what = match (self.master, self.count) {
            (_, 0) => "to run".to_owned(),
            (true, _) => format!("for its master's container ({size})"),
            (false, 1) => format!("for 1 container ({size})"),
            (false, count) => format!("for {count} containers ({size} each)"),
        };
        let place = if self.label.is_empty() { String::new() } else { format!(" in the partition {}", self.label) };
        let remedy = self.remedy.describe(types).map(|remedy| format!(" {remedy}")).unwrap_or_default();
        format!("Waiting {what}{place}: {}.{remedy}", self.cause.describe(types, now))
    }
}

impl Cause {
    /// A clause, with its numbers and the setting behind it.
    pub fn describe(&self, types: &ResourceTypes, now: Timestamp) -> String {
        Words { cause: self, types, now }.to_string()
    }
}

struct Words<'a> {
    cause: &'a Cause,
    types: &'a ResourceTypes,
    now: Timestamp,
}

impl Words<'_> {
    fn uses(&self, shortfall: &Shortfall) -> String {
        let amount = |amount| self.types.describe_amount(shortfall.resource, amount);
        format!("{} of the {}", amount(shortfall.in_use), amount(shortfall.limit))
    }

    fn seconds_until(&self, time: Timestamp) -> u128 {
        (time - self.now).as_millis().div_ceil(1000)
    }
}

impl fmt::Display for Words<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |amounts| self.types.describe(amounts);
        match self.cause {
            Cause::QueueRunningLimit { queue, running, limit, setting } => {
                write!(f, "the queue {queue} runs {running} of the {limit} applications allowed by {setting}")
            }
            Cause::UserRunningLimit { user, running, limit, setting } => {
                write!(f, "the user {user} runs {running} of the {limit} applications allowed by {setting}")
            }
            Cause::MasterLimit { queue, shortfall, setting } => {
                write!(
                    f,
                    "masters in the queue {queue} use {} that its AM limit allows, from {setting}",
                    self.uses(shortfall)
                )
            }
            Cause::UserMasterLimit { user, queue, shortfall, setting } => write!(
                f,
                "the masters of {user} in the queue {queue} use {} that one user's AM limit allows, from {setting}",
                self.uses(shortfall)
            ),
            Cause::QueueMaximum { queue, shortfall, setting } => {
                write!(f, "the queue {queue} uses {} that its maximum allows, from {setting}", self.uses(shortfall))
            }
            Cause::UserLimit { user, queue, shortfall, competitors, setting } => write!(
                f,
                "{user} uses {} that the user limit allows in the queue {queue} with {competitors} active, from {setting}",
                self.uses(shortfall)
            ),
            Cause::LabelForbidden { queue } => {
                write!(f, "the queue {queue} may no longer use that label; see its accessible-node-labels")
            }
            Cause::SavedForLarger { queue, size, until } => write!(
                f,
                "the queue {queue} is near its maximum, and for up to {} s keeps its room for an earlier ask of {}",
                self.seconds_until(*until),
                describe(size)
            ),
            Cause::NoNodes { registered: 0 } => f.write_str("there are no usable nodes"),
            Cause::NoNodes { registered } => {
                write!(
                    f,
                    "none of the {registered} nodes takes containers: they are decommissioning or missing heartbeats"
                )
            }
            Cause::NodesTooSmall { largest } => {
                write!(f, "no node is that large; the largest has {}", describe(largest))
            }
            Cause::NoRoom { in_use, total, most_free, held } => {
                let (in_use, total, most_free) = (describe(in_use), describe(total), describe(most_free));
                write!(
                    f,
                    "no node has room; {in_use} of {total} are in use, and the emptiest node offers {most_free}"
                )?;
                if held.is_zero() { Ok(()) } else { write!(f, "; {} are held for larger asks", describe(held)) }
            }
            Cause::Draining { host, free } => {
                write!(
                    f,
                    "no node has room, so {host} is held for it until enough ends there; {} are free",
                    describe(free)
                )
            }
            Cause::Preempting { host, kill_at: Some(time) } => {
                write!(f, "containers on {host} will be preempted for it in {} s", self.seconds_until(*time))
            }
            Cause::Preempting { host, kill_at: None } => write!(f, "containers on {host} are being stopped for it"),
            Cause::Blacklist { entries } => {
                write!(f, "the only nodes with room are on its blacklist of {entries} hosts and racks")
            }
            Cause::StrictLocality => {
                f.write_str("it takes only the hosts or racks that it names, and none of them has room")
            }
            Cause::LocalityDelay { until } => write!(
                f,
                "the hosts or racks that it prefers have no room, and it takes others in {} ms",
                (*until - self.now).as_millis()
            ),
            Cause::NoRoomToGrow { host, free: None } => {
                write!(
                    f,
                    "a container can grow only on its own node, and {host} is decommissioning or missing heartbeats"
                )
            }
            Cause::NoRoomToGrow { host, free: Some(free) } => {
                write!(f, "a container can grow only on its own node, and {host} has {} free", describe(free))
            }
            Cause::MasterSilent => f.write_str("its master is not calling to collect containers"),
            Cause::Recovering { absent_nodes, until } => write!(
                f,
                "the ResourceManager has restarted, and waits up to {} s more for {} nodes to report what they run \
                 (yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms)",
                self.seconds_until(*until),
                if *absent_nodes == 0 { "the".to_owned() } else { format!("{absent_nodes} of the") }
            ),
            Cause::InLine => f.write_str("nothing refuses it, and it is next in line"),
        }
    }
}
