//! The ResourceManager's pages, at YARN's paths.

mod application;
mod applications;
mod chart;
mod nodes;
mod overview;
mod queues;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::routing::get;
use heddle_cluster::Holders;
use heddle_model::{ResourceTypes, Resources};

use super::Site;
use heddle_http::call::Call;
use heddle_http::error::Answer;
use heddle_http::words;

const ROWS_ON_A_PAGE: usize = 100;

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

impl Site {
    fn size(&self, amounts: &Resources) -> String {
        words::resources(amounts, &self.facts.types)
    }
}

/// The words in a search box, all of which must be found.
struct Search {
    text: String,
    terms: Vec<String>,
}

impl Search {
    fn of(call: &Call) -> Self {
        let text = call.query.get("q").unwrap_or_default().to_owned();
        Self { terms: text.split_whitespace().take(8).map(str::to_lowercase).collect(), text }
    }

    fn finds(&self, haystack: impl FnOnce() -> String) -> bool {
        self.terms.is_empty() || {
            let haystack = haystack().to_lowercase();
            self.terms.iter().all(|term| haystack.contains(term))
        }
    }
}

/// One page of a long table.
#[derive(Template)]
#[template(path = "pager.html")]
struct Pager {
    /// Counts from 1.
    number: usize,
    total: usize,
    /// The rest of its links' query.
    kept: String,
}

impl Pager {
    fn new(call: &Call, total: usize) -> Answer<Self> {
        let number = call.query.number("page")?.unwrap_or(1_usize).min(total.div_ceil(ROWS_ON_A_PAGE)).max(1);
        Ok(Self { number, total, kept: String::new() }.keeping("q", &Search::of(call).text))
    }

    fn keeping(self, name: &str, value: &str) -> Self {
        let kept = if value.is_empty() {
            self.kept
        } else {
            format!("{}&{name}={}", self.kept, heddle_http::url::encoded(value))
        };
        Self { kept, ..self }
    }

    fn rows(&self) -> std::ops::Range<usize> {
        (self.number - 1) * ROWS_ON_A_PAGE..self.total.min(self.number * ROWS_ON_A_PAGE)
    }
}

/// Links to a list's states, each with its count.
#[derive(Template)]
#[template(path = "toolbar.html")]
struct Toolbar {
    path: &'static str,
    /// Empty for all.
    chosen: String,
    counts: Vec<(String, usize)>,
    search: String,
    hint: &'static str,
}

impl Toolbar {
    fn label(state: &str) -> String {
        state.split_at_checked(1).map_or("All".to_owned(), |(first, rest)| first.to_owned() + &rest.to_lowercase())
    }
}

#[derive(Template)]
#[template(path = "holders.html")]
struct HolderTable<'a> {
    title: &'static str,
    holders: &'a Holders,
    types: &'a ResourceTypes,
}
