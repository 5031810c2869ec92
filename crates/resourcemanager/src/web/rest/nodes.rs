//! Nodes.

use axum::extract::{Path, State};
use heddle_cluster::{CallError, NodeReport};
use heddle_model::NodeId;

use crate::web::snapshots::select;
use crate::web::{Shared, Site, http_address};
use heddle_http::call::Call;
use heddle_http::document::Document;
use heddle_http::error::Answer;

const STATES: [&str; 8] =
    ["NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONING", "DECOMMISSIONED", "LOST", "REBOOTED", "SHUTDOWN"];

pub(super) async fn list(State(site): Shared, call: Call) -> Answer {
    let (states, nodes) = (call.query.choices("states", &STATES)?, site.nodes().await?);
    let chosen = select(&nodes, |node| states.is_empty() || states.contains(&&*node.state.to_string()));
    let describe = move |document: &mut Document, index: usize| describe(document, &site, &nodes[index]);
    Ok(call.format.listing(["nodes", "node"], chosen.into_iter(), describe))
}

pub(super) async fn one(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let node = find(&site, &id).await?;
    Ok(call.format.named("node", |document| describe(document, &site, &node)))
}

pub(super) async fn find(site: &Site, id: &str) -> Answer<NodeReport> {
    let id: NodeId = id.parse()?;
    Ok(site.run(move |cluster| cluster.node(&id).ok_or(CallError::UnknownNode(id))).await?)
}

pub(super) fn describe(node: &mut Document, site: &Site, report: &NodeReport) {
    let NodeReport { address, used, capacity, health, .. } = report;
    let free = capacity.remaining_after(used);
    node.text("rack", &address.rack).text("state", report.state).text("id", &address.id);
    node.text("nodeHostName", &address.id.host).text("nodeHTTPAddress", http_address(address));
    node.plain("lastHealthUpdate", health.checked.0).text("version", &report.version);
    node.text("healthReport", &health.report).plain("numContainers", report.containers);
    node.plain("usedMemoryMB", used.memory_mb()).plain("availMemoryMB", free.memory_mb());
    node.plain("usedVirtualCores", used.vcores()).plain("availableVirtualCores", free.vcores());
    // heddle grants no opportunistic containers, and so queues none.
    for name in ["numRunningOpportContainers", "usedMemoryOpportGB", "usedVirtualCoresOpport", "numQueuedContainers"] {
        node.plain(name, 0);
    }
    node.texts("nodeLabels", Some(&report.label).filter(|label| !label.is_empty()));
    node.object("allocationTags", |_| {}).object("nodeAttributesInfo", |_| {});
    site.resources(node, [("usedResource", *used), ("availableResource", free), ("totalResource", *capacity)]);
}
