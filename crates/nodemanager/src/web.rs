//! The node's HTTP port.

use std::sync::Arc;

use heddle_config::NodeManagerSettings;
use heddle_model::{Acl, NodeId};
use heddle_web::Server;
use heddle_web::node::{Aggregated, Site};
use nix::unistd::{User, geteuid};

use crate::containers::Containers;
use crate::{NodeError, now};

pub(crate) fn bind(settings: &NodeManagerSettings, id: &NodeId) -> Result<Server, NodeError> {
    let (address, hosts) = (settings.web.resolve()?, [&*id.host, &settings.web.address.host]);
    Ok(Server::bind(address, "yarn.nodemanager.webapp.address", &hosts, &settings.access, &settings.http)?)
}

pub(crate) fn site(settings: &NodeManagerSettings, id: &NodeId, http_port: u16, containers: Arc<Containers>) -> Site {
    let mut log_readers = if settings.users.acls_enabled { settings.users.admin_acl.clone() } else { Acl::everyone() };
    log_readers.users.extend(User::from_uid(geteuid()).ok().flatten().map(|own| own.name.into()));
    Site {
        view: containers,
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
