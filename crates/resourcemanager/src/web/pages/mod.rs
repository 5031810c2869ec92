//! The ResourceManager's pages, at YARN's paths.

mod application;
mod applications;
mod chart;
mod nodes;
mod overview;
mod parts;
mod queues;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::site::Site;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/cluster", get(overview::page))
        .route("/cluster/", get(overview::page))
        .route("/cluster/cluster", get(overview::page))
        .route("/cluster/apps", get(applications::page))
        .route("/cluster/apps/{state}", get(applications::page))
        .route("/cluster/app/{id}", get(application::page))
        .route("/cluster/appattempt/{id}", get(application::of_attempt))
        .route("/cluster/container/{id}", get(application::of_container))
        .route("/cluster/scheduler", get(queues::page))
        .route("/cluster/nodes", get(nodes::page))
        .route("/cluster/nodes/{state}", get(nodes::page))
}
