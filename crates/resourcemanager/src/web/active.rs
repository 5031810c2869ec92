//! The active ResourceManager's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::get;
use heddle_http::error::Answer;

use super::site::{Shared, Site};
use super::{metrics, pages, proxy, rest};

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/", get(Redirect::temporary("/cluster")))
        .route("/health", get(|site| if_healthy(site, "ok\n")))
        .route("/isActive", get(|site| if_healthy(site, "I am Active!")))
        .merge(rest::routes())
        .merge(pages::routes())
        .merge(metrics::routes())
        .merge(proxy::redirects())
}

async fn if_healthy(State(site): Shared, words: &'static str) -> Answer<&'static str> {
    Ok(site.operations.check_health().await.map(|()| words)?)
}
