//! The NodeManager's REST interface, pages and metrics.

mod logs;
mod metrics;
mod pages;
mod rest;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use heddle_config::{Address, AggregationSettings, NodeManagerSettings};
use heddle_http::Server;
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};
use heddle_http::page::{self, Daemon};
use heddle_model::{Acl, ApplicationId, Caller, ContainerId, NodeId, ResourceTypes, Resources, Timestamp};
use nix::unistd::{User, geteuid};

use crate::clock::now;
use crate::containers::{ContainerInfo, Containers};
use crate::context::NodeContext;
use crate::disk::Roots;
use crate::error::NodeError;
use crate::health::Health;
use crate::limits::Limits;
use logs::LogDirs;

const DAEMON: Daemon = Daemon { name: "NodeManager", sections: &[("Node", "/node")] };

pub(crate) struct Site {
    containers: Arc<Containers>,
    health: Arc<Health>,
    limits: Arc<Limits>,
    log_dirs: Roots,
    id: NodeId,
    http_port: u16,
    started: Timestamp,
    capacity: Resources,
    types: ResourceTypes,
    aggregation: AggregationSettings,
    /// Who may read the logs of other users' containers.
    log_readers: Acl,
}

type Shared = axum::extract::State<Arc<Site>>;

pub(crate) fn bind(settings: &NodeManagerSettings, id: &NodeId, address: SocketAddr) -> Result<Server, NodeError> {
    let hosts = [&*id.host, &settings.web.address.host];
    Ok(Server::bind(address, "yarn.nodemanager.webapp.address", &hosts, &settings.authentication, &settings.http)?)
}

/// Serves until the future is dropped.
pub(crate) async fn serve(server: Server, site: Site) {
    let routes = Router::new()
        .route("/", get(Redirect::temporary("/node")))
        .route("/health", get("ok\n"))
        .merge(rest::routes())
        .merge(pages::routes())
        .merge(metrics::routes());
    server.serve(DAEMON, page::complete(routes.with_state(Arc::new(site)))).await;
}

impl Site {
    pub fn new(settings: &NodeManagerSettings, context: &NodeContext, containers: &Arc<Containers>) -> Self {
        let NodeContext { id, http_port, types, health, limits, disks, .. } = context.clone();
        let mut log_readers =
            if settings.users.acls_enabled { settings.users.admin_acl.clone() } else { Acl::everyone() };
        log_readers.users.extend(User::from_uid(geteuid()).ok().flatten().map(|own| own.name.into()));
        Self {
            containers: Arc::clone(containers),
            health,
            limits,
            log_dirs: disks.logs.clone(),
            id,
            http_port,
            started: now(),
            capacity: settings.capacity,
            types,
            aggregation: settings.aggregation.clone(),
            log_readers,
        }
    }

    fn http_address(&self) -> Address {
        Address { host: self.id.host.to_string(), port: self.http_port }
    }

    fn logs(&self, call: &Call, container: ContainerId) -> Answer<LogDirs> {
        let moved_to = self.aggregation.upload_place().map(|place| place.root.clone());
        self.log_roots(call, container.application()).map(|roots| LogDirs { roots, container, moved_to })
    }

    fn log_roots(&self, call: &Call, id: ApplicationId) -> Answer<Vec<PathBuf>> {
        let is_owner = || self.containers.applications().contains(&(id, call.identity.user.clone()));
        if self.log_readers.allows(&Caller { user: call.identity.user.clone(), groups: Vec::new() }) || is_owner() {
            return Ok(self.log_dirs.readable().map(Into::into).collect());
        }
        Err(Failure::forbidden(format_args!(
            "the user {} may not read the logs of {id}; see yarn.admin.acl",
            call.identity.user
        )))
    }
}

fn allocated(containers: &[ContainerInfo]) -> Resources {
    containers.iter().filter(|container| container.phase.exit().is_none()).map(|container| container.size).sum()
}
