//! The RPC ports.

use std::net::SocketAddr;

use heddle_config::ResourceManagerSettings;
use heddle_wire::{BindError, Server};

/// One value for each service.
#[derive(Clone, Copy, Debug)]
pub struct Ports<T> {
    pub client: T,
    pub scheduler: T,
    pub tracker: T,
    pub admin: T,
}

/// The ports that only an active ResourceManager has open.
pub(crate) struct ActivePorts {
    pub client: Server,
    pub scheduler: Server,
    pub tracker: Server,
}

impl ActivePorts {
    pub(crate) fn bind(settings: &ResourceManagerSettings, at: Ports<SocketAddr>) -> Result<Self, BindError> {
        Ok(Self {
            client: listen(settings, at.client, "yarn.resourcemanager.address")?,
            scheduler: listen(settings, at.scheduler, "yarn.resourcemanager.scheduler.address")?,
            tracker: listen(settings, at.tracker, "yarn.resourcemanager.resource-tracker.address")?,
        })
    }
}

pub(crate) fn listen(
    settings: &ResourceManagerSettings,
    at: SocketAddr,
    key: &'static str,
) -> Result<Server, BindError> {
    Server::bind(&at.to_string(), key, &settings.authentication)
}
