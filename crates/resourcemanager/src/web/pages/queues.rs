//! The queue tree, with use against guarantee and limit.

use askama::Template;
use axum::extract::State;
use heddle_cluster::{PartitionView, QueueState, QueueView, QueueWhy};
use heddle_model::Resources;

use super::{HolderTable, Pager};
use crate::web::{DAEMON, Shared, Site};
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};
use heddle_http::words;

#[derive(Template)]
#[template(path = "queues.html")]
struct Queues<'a> {
    site: &'a Site,
    labels: Vec<&'a str>,
    label: &'a str,
    rows: Vec<Row<'a>>,
    pager: Pager,
    search: String,
    chosen: Option<(&'a QueueWhy, HolderTable<'a>)>,
}

struct Row<'a> {
    depth: usize,
    queue: &'a QueueView,
    lane: &'a PartitionView,
    limit: Resources,
    /// The larger of its guarantee and its share of a busy cluster.
    due: Resources,
}

impl Row<'_> {
    /// On the scale of the partition's memory.
    fn x(&self, amounts: &Resources) -> String {
        format!("{:.2}%", words::percent(amounts.memory_mb(), self.lane.total.memory_mb()))
    }

    fn columns(&self) -> [Resources; 4] {
        [self.lane.usage.used, self.due, self.limit, self.lane.usage.pending]
    }

    fn demand(&self) -> Resources {
        self.lane.usage.used + self.lane.usage.pending
    }

    fn stoppage(&self) -> Option<String> {
        (self.queue.state != QueueState::Running).then(|| words::capitals(self.queue.state))
    }
}

pub(super) async fn page(State(site): Shared, call: Call) -> Answer {
    let (queues, label) = (site.queues().await?, call.query.get("partition").unwrap_or_default());
    let labels: Vec<_> = queues.root.partitions.iter().map(|partition| &*partition.label).collect();
    let unknown = || Failure::not_found(format_args!("there is no partition `{label}`"));
    let partition = labels.iter().position(|known| *known == label).ok_or_else(unknown)?;
    let why = match call.query.get("queue") {
        Some(name) => Some(site.why_queue(name).await?),
        None => None,
    };

    let (mut all, search) = (queues.all(), super::Search::of(&call));
    all.retain(|(_, queue)| queue.policy.labels.allows(label) && search.finds(|| queue.path.to_string()));
    let pager = Pager::new(&call, all.len())?.keeping("partition", label);
    let rows = all[pager.rows()].iter().map(|&(depth, queue)| {
        let lane = &queue.partitions[partition];
        let limit = lane.maximum.each_min(&lane.total);
        Row { depth, queue, lane, limit, due: lane.guarantee.each_max(&lane.steady_share).each_min(&limit) }
    });
    let holders = |holders| HolderTable { title: "Who holds its resources", holders, types: &site.facts.types };
    let chosen = why.as_deref().map(|why| (why, holders(&why.holders)));
    let page = Queues { site: &site, labels, label, rows: rows.collect(), pager, search: search.text, chosen };
    Ok(DAEMON.page("Queues", "Queues", &page))
}
