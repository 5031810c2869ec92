//! The record of who submitted, killed or changed what, over RPC or REST.

use std::fmt::Display;
use std::net::IpAddr;

/// Whoever asked for a change.
pub struct Actor<'a> {
    pub user: &'a str,
    pub address: IpAddr,
    pub channel: &'static str,
}

impl Actor<'_> {
    /// Callers' text is quoted, so that it cannot pass for another field or line.
    pub fn record(&self, operation: &str, target: &str, refusal: Option<&impl Display>) {
        let Self { user, address, channel } = self;
        let entry =
            format_args!("audit: user={user:?} ip={address} via={channel} operation={operation} target={target:?}");
        match refusal {
            None => tracing::info!("{entry} result=success"),
            Some(refusal) => tracing::warn!("{entry} result=failure cause={:?}", refusal.to_string()),
        }
    }
}
