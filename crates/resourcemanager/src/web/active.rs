//! The active ResourceManager's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::get;
use heddle_http::error::Answer;
use heddle_http::{Server, page};

use super::site::{DAEMON, Shared, Site};
use super::{impersonation, metrics, pages, proxy, rest};

/// Serves until the future is dropped. Applications' own pages are relayed on `proxy`, so that they have another
/// origin than heddle's.
pub(super) async fn serve(server: &Server, proxy: &Server, site: Arc<Site>) {
    let routes = Router::new()
        .route("/", get(Redirect::temporary("/cluster")))
        .route("/health", get(|site| if_healthy(site, "ok\n")))
        .route("/isActive", get(|site| if_healthy(site, "I am Active!")))
        .merge(rest::routes())
        .merge(pages::routes())
        .merge(metrics::routes())
        .merge(proxy::redirects());
    let complete = |routes: Router<Arc<Site>>| {
        let check = from_fn_with_state(site.users.clone(), impersonation::check);
        page::complete(routes.with_state(site.clone())).layer(check)
    };
    tokio::join!(
        server.serve(DAEMON, complete(routes)),
        proxy.serve(proxy::DAEMON, complete(proxy::routes())),
        site.history.record(&site.operations),
    );
}

async fn if_healthy(State(site): Shared, words: &'static str) -> Answer<&'static str> {
    Ok(site.operations.check_health().await.map(|()| words)?)
}
