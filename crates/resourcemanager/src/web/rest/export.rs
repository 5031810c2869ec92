//! What `heddle check --against` and `heddle history` ask for, as JSON. It is written off the core's thread.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use heddle_check::Outline;
use heddle_cluster::{NodeReport, Record, Run, Wave};
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};
use heddle_model::Resources;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::operations::Workload;
use crate::web::site::Shared;

async fn document(write: impl FnOnce() -> String + Send + 'static) -> Answer {
    let text = spawn_blocking(write).await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "application/json")], text).into_response())
}

pub(super) async fn policy(State(site): Shared, call: Call) -> Answer {
    let (policy, root) = site.session(&call).policy().await?;
    document(move || json!(Outline::of(&policy, &root)).to_string()).await
}

/// A workload for `heddle simulate`.
pub(super) async fn history(State(site): Shared, call: Call) -> Answer {
    let Workload { nodes, labels, records } = site.session(&call).workload().await?;
    document(move || {
        let types = site.types();
        let size = |size: &Resources| json!(size.amounts()[..types.all().len()]);
        let declared: Vec<&str> = types.all()[2..].iter().map(|kind| &*kind.name).collect();
        let shared: Vec<&str> = labels.iter().filter(|label| !label.exclusive).map(|label| &*label.name).collect();
        let (declared, shared, nodes) = (json!(declared), json!(shared), node_kinds(&nodes, size));
        let jobs = records.iter().map(|record| job(record, size).to_string()).collect::<Vec<_>>().join(",");
        format!(r#"{{"format":"history","resource_types":{declared},"shared_labels":{shared},"nodes":{nodes},"jobs":[{jobs}]}}"#)
    })
    .await
}

fn node_kinds(nodes: &[NodeReport], size: impl Fn(&Resources) -> Value) -> Value {
    let mut counts: BTreeMap<(Resources, &str), usize> = BTreeMap::new();
    nodes.iter().for_each(|node| *counts.entry((node.capacity, &node.label)).or_default() += 1);
    counts
        .iter()
        .map(|((capacity, label), count)| json!({ "count": count, "size": size(capacity), "label": label }))
        .collect()
}

fn job(record: &Record, size: impl Fn(&Resources) -> Value) -> Value {
    let tasks = |run: &Run| json!({ "count": run.count, "duration_ms": run.total / run.count });
    let wave = |wave: &Wave| {
        json!({
            "size": size(&wave.size),
            "priority": wave.priority,
            "label": wave.label.as_deref(),
            "after_ends": wave.after_ends,
            "delay_ms": wave.delay,
            "tasks": wave.runs.iter().map(tasks).collect::<Value>(),
        })
    };
    // One that never got a master spent its time waiting, which a replay finds for itself.
    let never_ran = record.master.is_some() && record.master_wait.is_none();
    json!({
        "name": &*record.name,
        "user": &*record.caller.user,
        "groups": record.caller.groups.iter().map(|group| &**group).collect::<Value>(),
        "queue": &*record.queue,
        "priority": record.priority,
        "submit_ms": record.submitted.0,
        "master": record.master.as_ref().map(|(asked, _)| size(asked)),
        "label": record.master.as_ref().and_then(|(_, label)| label.as_deref()),
        "recorded_wait_ms": record.master_wait,
        "recorded_turnaround_ms": record.turnaround,
        "start_up_ms": record.start_up,
        "waves": record.waves.iter().map(wave).collect::<Value>(),
        "wind_down_ms": if never_ran { 0 } else { record.wind_down },
    })
}
