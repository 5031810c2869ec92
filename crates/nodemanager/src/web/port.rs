//! The node's HTTP port.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::web::{Aggregated, Limits, Site};
use heddle_config::{MemoryPolicy, NodeManagerSettings};
use heddle_http::Server;
use heddle_model::{Acl, NodeId};
use nix::unistd::{User, geteuid};

use crate::containers::Containers;
use crate::{NodeError, now};

pub(crate) fn bind(settings: &NodeManagerSettings, id: &NodeId, address: SocketAddr) -> Result<Server, NodeError> {
    let hosts = [&*id.host, &settings.web.address.host];
    Ok(Server::bind(address, "yarn.nodemanager.webapp.address", &hosts, &settings.authentication, &settings.http)?)
}

pub(crate) fn site(settings: &NodeManagerSettings, id: &NodeId, http_port: u16, containers: Arc<Containers>) -> Site {
    let mut log_readers = if settings.users.acls_enabled { settings.users.admin_acl.clone() } else { Acl::everyone() };
    log_readers.users.extend(User::from_uid(geteuid()).ok().flatten().map(|own| own.name.into()));
    let limits = Limits {
        summary: containers.limits.summary.clone(),
        checks_physical_memory: settings.limits.memory != MemoryPolicy::Unlimited,
        checks_virtual_memory: settings.limits.virtual_ratio.is_some(),
    };
    Site {
        view: containers,
        limits,
        id: id.clone(),
        http_port,
        started: now(),
        capacity: settings.capacity,
        types: settings.cluster.resources.types.clone(),
        aggregated: settings
            .aggregation
            .upload_place()
            .map(|place| Aggregated { root: place.root.clone(), server_url: settings.aggregation.server_url.clone() }),
        log_readers,
    }
}
