//! The ResourceManager's REST interface, pages, metrics and proxy.

mod history;
mod metrics;
mod pages;
pub(crate) mod ports;
mod proxy;
mod rest;
mod snapshots;
mod standby;

use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::get;
use heddle_cluster::{ApplicationReport, ApplicationState, CallError, Cluster, NodeAddress, Submission};
use heddle_config::{Address, SchedulerKind};
use heddle_model::{ApplicationId, Caller, Name, ResourceTypes, Timestamp};
use heddle_wire::{Exception, proto};
use tokio::sync::oneshot;

use heddle_http::call::Call;
use heddle_http::error::Answer;
use heddle_http::page::{self, Daemon};
use heddle_http::{Server, url};
use history::History;
use snapshots::Snapshots;
pub use standby::{Leader, stand_by};

const DAEMON: Daemon = Daemon {
    name: "ResourceManager",
    sections: &[
        ("Cluster", "/cluster"),
        ("Applications", "/cluster/apps"),
        ("Queues", "/cluster/scheduler"),
        ("Nodes", "/cluster/nodes"),
    ],
};

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
pub type Work = Box<dyn FnOnce(&mut Cluster) + Send>;

/// What the shell around the core does for the web.
pub trait Backend: Send + Sync + 'static {
    /// Has the core do `work`, in its turn.
    fn run(&self, work: Work) -> Pending<'_, ()>;
    fn identify(&self, user: Name) -> Pending<'_, Caller>;
    /// Checks a submission, as for one that came by RPC.
    fn read_submission(&self, context: proto::ApplicationSubmissionContext) -> Result<Submission, Exception>;
    fn log_status(&self, report: &heddle_cluster::ApplicationReport) -> proto::LogAggregationStatus;
    fn now(&self) -> Timestamp;
    /// How many milliseconds the time of day is ahead of the core's time.
    fn skew(&self) -> i64;
}

/// What does not change while the ResourceManager runs.
pub struct Facts {
    /// Where the pages are.
    pub address: Address,
    pub rpc_ports: Vec<u16>,
    pub started: Timestamp,
    pub scheduler: SchedulerKind,
    pub types: ResourceTypes,
}

struct Site {
    backend: Arc<dyn Backend>,
    facts: Facts,
    proxy: std::net::SocketAddr,
    snapshots: Snapshots,
    history: History,
}

type Shared = State<Arc<Site>>;

/// Serves until the future is dropped. Applications' own pages are relayed on `proxy`, so that they have another
/// origin than heddle's.
pub async fn serve(server: &Server, proxy: &Server, backend: Arc<dyn Backend>, facts: Facts) {
    let (snapshots, history) = Default::default();
    let site = Arc::new(Site { backend, facts, proxy: proxy.address(), snapshots, history });
    let routes = Router::new()
        .route("/", get(Redirect::temporary("/cluster")))
        .route("/health", get(health))
        .route("/isActive", get(async |State(site): Shared| site.run(|_| "I am Active!").await))
        .merge(rest::routes())
        .merge(pages::routes())
        .merge(metrics::routes())
        .merge(proxy::entrances());
    tokio::join!(
        server.serve(DAEMON, page::complete(routes.with_state(site.clone()))),
        proxy.serve(proxy::DAEMON, page::complete(proxy::routes().with_state(site.clone()))),
        history::record(&site),
    );
}

/// The answer passes through the core's inbox, so it tells that the core is at work.
async fn health(State(site): Shared) -> &'static str {
    site.run(|_| "ok\n").await
}

/// Where a user is sent to follow an application, by a ResourceManager whose pages are at `pages`.
pub fn tracking_url(pages: &Address, report: &ApplicationReport) -> String {
    match own_url(report) {
        Some(url) if report.unmanaged => url,
        None if report.finished.is_some() => url::at(pages, application_path(report.id)),
        _ => url::proxy(pages, report.id),
    }
}

/// The pages that a master says it has, or has left behind. The master chose the text, so only HTTP will do.
fn own_url(report: &ApplicationReport) -> Option<String> {
    let is_gone = matches!(report.state, ApplicationState::Failed | ApplicationState::Killed);
    match report.address.as_ref().filter(|_| !is_gone)?.tracking_url.trim() {
        "" | "N/A" => None,
        url if url.starts_with("http://") || url.starts_with("https://") => Some(url.to_owned()),
        url => (!url.contains("://")).then(|| url::with_scheme(url)),
    }
}

fn application_path(id: ApplicationId) -> String {
    format!("/cluster/app/{id}")
}

fn http_address(node: &NodeAddress) -> Address {
    Address { host: node.id.host.to_string(), port: node.http_port }
}

impl Site {
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&mut Cluster) -> T + Send + 'static) -> T {
        let (answer, answered) = oneshot::channel();
        self.backend.run(Box::new(|cluster| drop(answer.send(work(cluster))))).await;
        answered.await.expect("the backend returns only when the work is done")
    }

    /// Runs `work` for the request's user.
    async fn ask<T: Send + 'static>(
        &self,
        call: &Call,
        work: impl FnOnce(&mut Cluster, &Caller) -> Result<T, CallError> + Send + 'static,
    ) -> Answer<T> {
        let caller = self.backend.identify(call.identity.user.clone()).await;
        Ok(self.run(move |cluster| work(cluster, &caller)).await?)
    }

    async fn application(&self, call: &Call, id: &str) -> Answer<ApplicationReport> {
        let id = id.parse()?;
        self.ask(call, move |cluster, caller| cluster.application(caller, id)).await
    }

    /// In milliseconds. As in YARN, what has not happened is 0.
    fn time_of_day(&self, time: impl Into<Option<Timestamp>>) -> i64 {
        time.into().map_or(0, |time| time.0.saturating_add(self.backend.skew()))
    }

    fn elapsed(&self, start: Timestamp, end: Option<Timestamp>) -> std::time::Duration {
        end.unwrap_or_else(|| self.backend.now()) - start
    }
}
