//! A standby's pages: it says what it is, and sends all else to the active ResourceManager.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};
use heddle_http::metrics::{Beans, Exposition};
use heddle_http::{Server, page, url};
use heddle_model::Timestamp;

use super::metrics::add_role;
use super::site::DAEMON;
use super::{impersonation, proxy, rest};
use crate::reloadable::Reloadable;
use crate::role::Leader;
use crate::users::Users;

/// Serves until the future is dropped.
pub(super) async fn serve(
    server: &Server,
    proxy: &Server,
    users: Arc<Reloadable<Users>>,
    started: Timestamp,
    leader: Option<Leader>,
) {
    let pass_on = move |uri: Uri| async move {
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        match leader {
            Some(leader) => Redirect::temporary(&url::at(&leader.pages, target)).into_response(),
            None => {
                let failure = Failure::new(StatusCode::SERVICE_UNAVAILABLE, "no ResourceManager is known to be active");
                ([(header::RETRY_AFTER, "1")], failure).into_response()
            }
        }
    };
    let info = get(async move |call: Call| rest::describe(&call, started, "STANDBY"));
    let own = Router::new()
        .route("/health", get("standby\n"))
        .route("/isActive", get((StatusCode::METHOD_NOT_ALLOWED, "I am not Active!")))
        .route("/metrics", get(prometheus))
        .route("/jmx", get(jmx))
        .route("/ws/v1/cluster/info", info)
        .route_layer(from_fn_with_state(users, impersonation::check));
    tokio::join!(
        server.serve(DAEMON, page::complete(own).fallback(pass_on.clone())),
        proxy.serve(proxy::DAEMON, page::complete(Router::new()).fallback(pass_on)),
    );
}

async fn prometheus() -> Exposition {
    let mut exposition = Exposition::default();
    add_role(&mut exposition, false);
    exposition
}

async fn jmx(call: Call) -> Answer {
    Ok(Beans::new(&call, DAEMON.name, &call.host)?.into_response())
}
