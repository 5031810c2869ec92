//! The NodeManager's REST interface, pages and metrics.

mod logs;
mod metrics;
mod pages;
pub(crate) mod port;
mod rest;

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use heddle_config::Address;
use heddle_model::{Acl, ApplicationId, Caller, ContainerId, Name, NodeId, ResourceTypes, Resources, Timestamp};

use heddle_http::Server;
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};
use heddle_http::page::{self, Daemon};
use logs::LogDirs;

const DAEMON: Daemon = Daemon { name: "NodeManager", sections: &[("Node", "/node")] };

/// What a NodeManager shows. Nothing here may block.
pub trait View: Send + Sync + 'static {
    /// The live containers, and those that have ended and are still remembered.
    fn containers(&self) -> Vec<Container>;
    fn container(&self, id: ContainerId) -> Option<Container>;
    /// The unfinished applications that have had containers here, with their users.
    fn applications(&self) -> Vec<(ApplicationId, Name)>;
    fn totals(&self) -> Totals;
    fn health(&self) -> HealthStatus;
    /// Those whose disks have not failed.
    fn log_dirs(&self) -> Vec<PathBuf>;
}

#[derive(Clone, Debug)]
pub struct HealthStatus {
    pub is_healthy: bool,
    pub report: String,
    pub checked: Timestamp,
}

/// Where logs go when they leave the node.
#[derive(Clone, Debug)]
pub struct Aggregated {
    pub root: String,
    pub server_url: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub id: ContainerId,
    pub user: Name,
    pub size: Resources,
    pub phase: Phase,
    pub exit_status: i32,
    pub diagnostics: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Localising,
    Running,
    Done,
}

/// Containers, since the daemon started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub launched: i64,
    pub completed: i64,
    pub failed: i64,
    pub killed: i64,
}

/// How containers are held to their sizes.
#[derive(Default)]
pub struct Limits {
    pub summary: String,
    pub checks_physical_memory: bool,
    pub checks_virtual_memory: bool,
}

pub struct Site {
    pub view: Arc<dyn View>,
    pub id: NodeId,
    pub http_port: u16,
    pub started: Timestamp,
    pub capacity: Resources,
    pub limits: Limits,
    pub types: ResourceTypes,
    pub aggregated: Option<Aggregated>,
    /// Who may read the logs of other users' containers.
    pub log_readers: Acl,
}

type Shared = axum::extract::State<Arc<Site>>;

/// Serves until the future is dropped.
pub async fn serve(server: Server, site: Site) {
    let routes = Router::new()
        .route("/", get(Redirect::temporary("/node")))
        .route("/health", get("ok\n"))
        .merge(rest::routes())
        .merge(pages::routes())
        .merge(metrics::routes());
    server.serve(DAEMON, page::complete(routes.with_state(Arc::new(site)))).await;
}

impl Site {
    fn http_address(&self) -> Address {
        Address { host: self.id.host.to_string(), port: self.http_port }
    }

    fn containers(&self) -> Vec<Container> {
        let mut containers = self.view.containers();
        containers.sort_by_key(|container| container.id);
        containers
    }

    fn logs(&self, call: &Call, container: ContainerId) -> Answer<LogDirs> {
        let moved_to = self.aggregated.as_ref().map(|aggregated| aggregated.root.clone());
        self.log_roots(call, container.application()).map(|roots| LogDirs { roots, container, moved_to })
    }

    fn log_roots(&self, call: &Call, id: ApplicationId) -> Answer<Vec<PathBuf>> {
        let is_owner = || self.view.applications().contains(&(id, call.identity.user.clone()));
        if self.log_readers.allows(&Caller { user: call.identity.user.clone(), groups: Vec::new() }) || is_owner() {
            return Ok(self.view.log_dirs());
        }
        Err(Failure::forbidden(format_args!(
            "the user {} may not read the logs of {id}; see yarn.admin.acl",
            call.identity.user
        )))
    }
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Self::Localising => "LOCALIZING",
            Self::Running => "RUNNING",
            Self::Done => "DONE",
        }
    }
}

fn allocated(containers: &[Container]) -> Resources {
    containers.iter().filter(|container| container.phase != Phase::Done).map(|container| container.size).sum()
}
