//! The list of applications.

use askama::Template;
use axum::extract::{Path, State};
use heddle_cluster::{ApplicationReport, ApplicationState, FinalStatus};
use heddle_http::call::Call;
use heddle_http::error::Answer;
use heddle_http::words;

use super::parts::{Pager, Search, Toolbar};
use crate::states;
use crate::web::site::{DAEMON, Shared, Site};

#[derive(Template)]
#[template(path = "application_table.html")]
pub(super) struct Table<'a> {
    pub site: &'a Site,
    pub rows: Vec<&'a ApplicationReport>,
}

#[derive(Template)]
#[template(path = "applications.html")]
struct Applications<'a> {
    toolbar: Toolbar,
    table: Table<'a>,
    pager: Pager,
    is_unused: bool,
}

pub(super) async fn page(State(site): Shared, call: Call, state: Option<Path<String>>) -> Answer {
    let (all, search) = (site.session(&call).application_snapshot().await?, Search::of(&call));
    let text = |app: &ApplicationReport| {
        let tags = Vec::from_iter(app.description.tags.clone()).join(" ");
        format!("{} {:.1000} {} {} {} {tags}", app.id, app.description.name, app.user, app.queue, app.description.kind)
    };
    let mut found: Vec<_> = all.iter().rev().filter(|app| search.finds(|| text(app))).collect();
    let counts = states::all().map(|state| (state.to_string(), found.iter().filter(|app| app.state == state).count()));
    let counts = [(String::new(), found.len())].into_iter().chain(counts).collect();
    let chosen = state.map(|Path(state)| state.to_uppercase()).unwrap_or_default();
    let wanted = states::all().find(|state| state.to_string() == chosen);
    found.retain(|app| chosen.is_empty() || Some(app.state) == wanted);

    let pager = Pager::new(&call, found.len())?;
    let hint = "Search by name, id, user, queue or tag";
    let page = Applications {
        toolbar: Toolbar { path: "/cluster/apps", chosen, counts, search: search.text, hint },
        table: Table { site: &site, rows: found[pager.rows()].into() },
        pager,
        is_unused: all.is_empty(),
    };
    Ok(DAEMON.page("Applications", "Applications", &page))
}

/// YARN calls an application finished even if its master says that it failed.
pub(super) fn outcome(app: &ApplicationReport) -> String {
    let has_final_status = app.state == ApplicationState::Finished && app.status != FinalStatus::Undefined;
    if has_final_status { app.status.to_string() } else { app.state.to_string() }
}

impl Site {
    pub(super) fn age(&self, app: &ApplicationReport) -> String {
        words::span(self.elapsed(app.submitted, app.finished))
    }
}
