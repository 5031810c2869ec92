//! What the active ResourceManager's handlers share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use heddle_config::Address;
use heddle_http::call::Call;
use heddle_http::page::Daemon;
use heddle_model::{ResourceTypes, Timestamp};

use super::history::History;
use crate::clock::Clock;
use crate::operations::{Access, Channel, Operations, Session};
use crate::reloadable::Reloadable;
use crate::users::Users;

pub(super) const DAEMON: Daemon = Daemon {
    name: "ResourceManager",
    sections: &[
        ("Cluster", "/cluster"),
        ("Applications", "/cluster/apps"),
        ("Queues", "/cluster/scheduler"),
        ("Nodes", "/cluster/nodes"),
    ],
};

pub(super) struct Site {
    pub operations: Arc<Operations>,
    pub users: Arc<Reloadable<Users>>,
    pub clock: Arc<Clock>,
    /// Where the pages are.
    pub address: Address,
    pub proxy: SocketAddr,
    pub rpc_ports: [u16; 4],
    pub history: History,
}

pub(super) type Shared = State<Arc<Site>>;

impl Site {
    pub fn session(&self, call: &Call) -> Session {
        self.operations.session(Access::new(self.users.clone(), call.identity.clone(), Channel::Rest))
    }

    pub fn types(&self) -> &ResourceTypes {
        self.operations.resource_types()
    }

    /// In milliseconds. As in YARN, what has not happened is 0.
    pub fn time_of_day(&self, time: impl Into<Option<Timestamp>>) -> i64 {
        time.into().map_or(0, |time| self.clock.to_wire(time))
    }

    pub fn elapsed(&self, start: Timestamp, end: Option<Timestamp>) -> Duration {
        end.unwrap_or_else(|| self.clock.now()) - start
    }
}
