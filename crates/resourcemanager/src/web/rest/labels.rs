//! Node labels.

use std::collections::BTreeSet;

use axum::extract::{Path, State};
use heddle_cluster::LabelView;
use heddle_http::call::Call;
use heddle_http::document::Document;
use heddle_http::error::{Answer, Failure};
use heddle_http::input::Input;
use heddle_model::{Name, NodeId};

use crate::decode::{MAX_NAME, checked};
use crate::web::site::{Shared, Site};

fn describe(document: &mut Document, label: &LabelView) {
    document.text("name", &label.name).plain("exclusivity", label.exclusive);
}

fn describe_size(document: &mut Document, site: &Site, label: &LabelView) {
    document.object("partitionInfo", |partition| site.resource(partition, "resourceAvailable", &label.total));
}

fn describe_named(document: &mut Document, labels: &[LabelView], name: &Name) {
    document.list("nodeLabelInfo", labels.iter().filter(|label| label.name == *name), describe);
}

pub(super) async fn list(State(site): Shared, call: Call) -> Answer {
    let labels = site.session(&call).labels().await?;
    Ok(call.format.bare("nodeLabelsInfo", |all| {
        all.list("nodeLabelInfo", &labels, |each, label| {
            describe(each, label);
            describe_size(each, &site, label);
        });
    }))
}

pub(super) async fn of_node(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let (node, labels) = (site.session(&call).node(id.parse()?).await?, site.session(&call).labels().await?);
    Ok(call.format.bare("nodeLabelsInfo", |own| describe_named(own, &labels, &node.label)))
}

pub(super) async fn by_node(State(site): Shared, call: Call) -> Answer {
    let (nodes, labels) = (site.session(&call).node_label_snapshot().await?, site.session(&call).labels().await?);
    Ok(call.format.bare("nodeToLabelsInfo", |root| {
        root.object("nodeToLabels", |map| {
            map.list("entry", nodes.iter(), |entry, (node, label)| {
                entry.text("key", node).object("value", |own| describe_named(own, &labels, label));
            });
        });
    }))
}

pub(super) async fn nodes_by_label(State(site): Shared, call: Call) -> Answer {
    let (nodes, mut labels) = (site.session(&call).node_label_snapshot().await?, site.session(&call).labels().await?);
    let wanted: Vec<_> = call.query.list("labels").collect();
    let used = BTreeSet::from_iter(nodes.values());
    labels.retain(|label| used.contains(&label.name) && (wanted.is_empty() || wanted.contains(&&*label.name)));
    Ok(call.format.bare("labelsToNodesInfo", |root| {
        root.object("labelsToNodes", |map| {
            map.list("entry", &labels, |entry, label| {
                let own = nodes.iter().filter(|(_, own)| **own == label.name).map(|(node, _)| node);
                entry.object("key", |key| describe(key, label));
                entry.object("value", |value| describe_size(value.texts("nodes", own), &site, label));
            });
        });
    }))
}

pub(super) async fn add(State(site): Shared, call: Call, input: Input) -> Answer<()> {
    let mut labels = Vec::new();
    for label in input.fields("nodeLabelsInfo").get("nodeLabelInfo").each() {
        labels.push((label.get("name").required()?, label.get("exclusivity").optional()?.unwrap_or(false)));
    }
    if labels.is_empty() {
        return Err(Failure::bad_request("the field nodeLabelInfo is missing"));
    }
    Ok(site.session(&call).add_labels(&labels).await?)
}

pub(super) async fn remove(State(site): Shared, call: Call) -> Answer<()> {
    Ok(site.session(&call).remove_labels(&named_in(&call)).await?)
}

pub(super) async fn replace_on_node(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer<()> {
    Ok(site.session(&call).label_nodes(Ok(vec![(node_or_host(&id)?, named_in(&call))]), false).await?)
}

pub(super) async fn replace(State(site): Shared, call: Call, input: Input) -> Answer<()> {
    let mut nodes = Vec::new();
    for entry in input.fields("nodeToLabelsName").get("nodeToLabels").each() {
        let labels = entry.get("labels").texts()?;
        nodes.push((node_or_host(&entry.get("nodeId").required::<String>()?)?, labels));
    }
    if nodes.is_empty() {
        return Err(Failure::bad_request("the field nodeToLabels is missing"));
    }
    Ok(site.session(&call).label_nodes(Ok(nodes), false).await?)
}

fn named_in(call: &Call) -> Vec<String> {
    call.query.list("labels").map(str::to_owned).collect()
}

/// A host without a port stands for all of its nodes.
fn node_or_host(text: &str) -> Answer<NodeId> {
    let host = checked("a node", text.trim(), MAX_NAME).map_err(Failure::bad_request)?;
    Ok(if host.contains(':') { host.parse()? } else { NodeId { host, port: 0 } })
}
