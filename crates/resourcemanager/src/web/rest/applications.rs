//! Applications, and counts of them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use axum::extract::{Path, State};
use heddle_cluster::{ApplicationReport, ApplicationState};

use super::changes::describe_timeouts;
use crate::web::snapshots::select;
use crate::web::{Shared, Site, http_address, tracking_url};
use heddle_http::call::{Call, Query};
use heddle_http::document::Document;
use heddle_http::error::{Answer, Failure};
use heddle_http::url;

const STATES: [&str; 8] = ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const STATUSES: [&str; 5] = ["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"];
const OPTIONAL_FIELDS: [&str; 5] =
    ["resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"];
/// Each is compared with every application.
const MAX_FILTER_ITEMS: usize = 100;

pub(super) async fn list(State(site): Shared, call: Call) -> Answer {
    let query = &call.query;
    let states = [query.choices("states", &STATES)?, query.choices("state", &STATES)?].concat();
    let (statuses, left_out) =
        (query.choices("finalStatus", &STATUSES)?, query.choices("deSelects", &OPTIONAL_FIELDS)?);
    let (started, finished) = (period(query, "startedTime")?, period(query, "finishedTime")?);
    let (kinds, tags) = (items(query, "applicationTypes")?, items(query, "applicationTags")?);
    let limit = query.number::<std::num::NonZeroUsize>("limit")?.map_or(usize::MAX, usize::from);
    let (user, name, queue) = (query.get("user"), query.get("name"), queue_path(&site, query).await);

    let all = site.applications(&call).await?;
    let mut chosen = select(&all, |app| {
        let about = &app.description;
        (states.is_empty() || states.contains(&&*app.state.to_string()))
            && (statuses.is_empty() || statuses.contains(&&*app.status.to_string()))
            && user.is_none_or(|user| user == &*app.user)
            && name.is_none_or(|name| name == &*about.name)
            && queue.as_ref().is_none_or(|queue| is_within(&app.queue, queue))
            && (kinds.is_empty() || kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&about.kind)))
            && (tags.is_empty() || about.tags.iter().any(|own| tags.iter().any(|tag| tag.eq_ignore_ascii_case(own))))
            && started.contains(&site.time_of_day(app.submitted))
            && finished.contains(&site.time_of_day(app.finished))
    });
    chosen.truncate(limit);
    let describe = move |document: &mut Document, index: usize| describe(document, &site, &all[index], &left_out);
    Ok(call.format.listing(["apps", "app"], chosen.into_iter(), describe))
}

/// A queue that has gone may still name finished applications.
async fn queue_path(site: &Site, query: &Query) -> Option<String> {
    let name = query.get("queue")?.to_owned();
    Some(site.run(|cluster| cluster.scheduler().queue_path(&name).map(ToString::to_string).unwrap_or(name)).await)
}

fn is_within(queue: &str, ancestor: &str) -> bool {
    queue.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn items<'a>(query: &'a Query, name: &'a str) -> Answer<Vec<&'a str>> {
    let too_many = || Failure::bad_request(format_args!("{name} can list at most {MAX_FILTER_ITEMS} values"));
    Some(query.list(name).collect::<Vec<_>>()).filter(|items| items.len() <= MAX_FILTER_ITEMS).ok_or_else(too_many)
}

fn period(query: &Query, name: &str) -> Answer<RangeInclusive<i64>> {
    let begin = query.number(&format!("{name}Begin"))?.unwrap_or(0);
    let end = query.number(&format!("{name}End"))?.unwrap_or(i64::MAX);
    if !(0..=end).contains(&begin) {
        return Err(Failure::bad_request(format_args!("{name}Begin must lie between 0 and {name}End")));
    }
    Ok(begin..=end)
}

pub(super) async fn one(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let report = site.application(&call, &id).await?;
    Ok(call.format.named("app", |document| describe(document, &site, &report, &[])))
}

pub(super) fn describe(app: &mut Document, site: &Site, report: &ApplicationReport, left_out: &[&str]) {
    let about = &report.description;
    app.text("id", report.id).text("user", &report.user).text("name", &about.name).text("queue", &report.queue);
    app.text("state", report.state).text("finalStatus", report.status);
    app.plain("progress", 100.0 * f64::from(report.progress));
    let tracker = match report.state {
        ApplicationState::Accepted => None,
        ApplicationState::Running => Some("ApplicationMaster"),
        _ => Some("History"),
    };
    app.text("trackingUI", tracker.unwrap_or("UNASSIGNED"));
    app.text_if("trackingUrl", tracker.map(|_| tracking_url(&site.facts.address, report)));
    app.text("diagnostics", &report.diagnostics).plain("clusterId", site.facts.started.0);
    app.text("applicationType", &about.kind).text("applicationTags", Vec::from_iter(about.tags.clone()).join(","));
    app.plain("priority", report.priority).plain("startedTime", site.time_of_day(report.submitted));
    app.plain("launchTime", site.time_of_day(report.launched)).plain("finishedTime", site.time_of_day(report.finished));
    app.plain("elapsedTime", site.elapsed(report.submitted, report.finished).as_millis() as u64);
    if let Some((container, node)) = &report.master {
        app.text("amContainerLogs", url::container_logs(http_address(node), *container, &report.user));
        app.text("amHostHttpAddress", http_address(node));
    }
    app.text("masterNodeId", report.master.as_ref().map(|(_, node)| node.id.to_string()).unwrap_or_default());
    let master = report.address.as_ref().filter(|master| master.rpc_port > 0);
    app.text_if("amRPCAddress", master.map(|master| format!("{}:{}", master.host, master.rpc_port)));
    describe_usage(app, site, report);
    let log_status = site.backend.log_status(report).as_str_name().trim_start_matches("LOG_AGGREGATION_STATUS_");
    app.text("logAggregationStatus", log_status).plain("unmanagedApplication", report.unmanaged);
    for (name, label) in [("appNodeLabelExpression", &about.label), ("amNodeLabelExpression", &report.master_label)] {
        app.text_if(name, (!left_out.contains(&name)).then(|| label.as_deref().unwrap_or_default()));
    }
    if !left_out.contains(&"timeouts") {
        app.object("timeouts", |timeouts| describe_timeouts(timeouts, site, report));
    }
}

fn describe_usage(app: &mut Document, site: &Site, report: &ApplicationReport) {
    let (usage, now) = (&report.usage, &report.usage.current);
    // YARN's word for what an ended application has.
    let live = |amount: i64| if report.finished.is_some() { -1 } else { amount };
    app.plain("allocatedMB", live(now.used.memory_mb())).plain("allocatedVCores", live(now.used.vcores()));
    app.plain("reservedMB", live(now.held.memory_mb())).plain("reservedVCores", live(now.held.vcores()));
    app.plain("runningContainers", live(now.containers));
    app.plain("memorySeconds", usage.resource_seconds.memory_mb())
        .plain("vcoreSeconds", usage.resource_seconds.vcores());
    app.plain("queueUsagePercentage", 100.0 * usage.of_queue).plain("clusterUsagePercentage", 100.0 * usage.of_cluster);
    site.resource_map(app, "resourceSecondsMap", &usage.resource_seconds);
    app.plain("preemptedResourceMB", usage.preempted.memory_mb());
    app.plain("preemptedResourceVCores", usage.preempted.vcores());
    app.plain("numNonAMContainerPreempted", usage.preempted_tasks);
    app.plain("numAMContainerPreempted", usage.preempted_masters);
    app.plain("preemptedMemorySeconds", usage.preempted_seconds.memory_mb());
    app.plain("preemptedVcoreSeconds", usage.preempted_seconds.vcores());
}

pub(super) async fn statistics(State(site): Shared, call: Call) -> Answer {
    let states = Some(call.query.choices("states", &STATES)?).filter(|states| !states.is_empty());
    let kind = match items(&call.query, "applicationTypes")?[..] {
        [] => "*".to_owned(),
        [kind] => kind.to_lowercase(),
        _ => return Err(Failure::bad_request("applicationTypes can name only one type here")),
    };
    let mut counts: BTreeMap<_, usize> = states.unwrap_or(STATES.into()).into_iter().map(|state| (state, 0)).collect();
    for app in site.applications(&call).await?.iter() {
        if let Some(count) = counts.get_mut(&*app.state.to_string()) {
            *count += usize::from(kind == "*" || kind.eq_ignore_ascii_case(&app.description.kind));
        }
    }
    Ok(call.format.listing(["appStatInfo", "statItem"], counts.into_iter(), move |item, (state, count)| {
        item.text("state", state).text("type", &kind).plain("count", count);
    }))
}
