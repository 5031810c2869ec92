//! Node labels.

use axum::extract::{Path, State};
use heddle_cluster::{CallError, Cluster, LabelView};
use heddle_model::{Name, NodeId};
use heddle_wire::Invalid;

use super::nodes;
use crate::web::{Shared, Site};
use heddle_http::call::Call;
use heddle_http::document::Document;
use heddle_http::error::{Answer, Failure};
use heddle_http::input::Input;

async fn labels(site: &Site) -> Vec<LabelView> {
    let mut labels = site.run(|cluster| cluster.scheduler().labels()).await;
    labels.retain(|label| !label.name.is_empty());
    labels
}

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
    let labels = labels(&site).await;
    Ok(call.format.bare("nodeLabelsInfo", |all| {
        all.list("nodeLabelInfo", &labels, |each, label| {
            describe(each, label);
            describe_size(each, &site, label);
        });
    }))
}

pub(super) async fn of_node(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let (node, labels) = (nodes::find(&site, &id).await?, labels(&site).await);
    Ok(call.format.bare("nodeLabelsInfo", |own| describe_named(own, &labels, &node.label)))
}

pub(super) async fn by_node(State(site): Shared, call: Call) -> Answer {
    let (nodes, labels) = (site.nodes().await?, labels(&site).await);
    Ok(call.format.bare("nodeToLabelsInfo", |root| {
        root.object("nodeToLabels", |map| {
            map.list("entry", nodes.iter().filter(|node| !node.label.is_empty()), |entry, node| {
                entry.text("key", &node.address.id).object("value", |own| describe_named(own, &labels, &node.label));
            });
        });
    }))
}

pub(super) async fn nodes_by_label(State(site): Shared, call: Call) -> Answer {
    let (nodes, mut labels) = (site.nodes().await?, labels(&site).await);
    let wanted: Vec<_> = call.query.list("labels").collect();
    labels.retain(|label| label.nodes > 0 && (wanted.is_empty() || wanted.contains(&&*label.name)));
    Ok(call.format.bare("labelsToNodesInfo", |root| {
        root.object("labelsToNodes", |map| {
            map.list("entry", &labels, |entry, label| {
                let own = nodes.iter().filter(|node| node.label == label.name).map(|node| &node.address.id);
                entry.object("key", |key| describe(key, label));
                entry.object("value", |value| describe_size(value.texts("nodes", own), &site, label));
            });
        });
    }))
}

pub(super) async fn add(State(site): Shared, call: Call, input: Input) -> Answer<()> {
    let mut labels = Vec::new();
    for label in input.fields("nodeLabelsInfo").get("nodeLabelInfo").each() {
        let exclusive = label.get("exclusivity").optional()?.unwrap_or(false);
        labels.push((name(&label.get("name").required::<String>()?)?, exclusive));
    }
    if labels.is_empty() {
        return Err(Failure::bad_request("the field nodeLabelInfo is missing"));
    }
    let target = labels.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>().join(",");
    administer(&site, &call, ("add-labels", target), move |cluster| Ok(cluster.add_labels(&labels)?)).await
}

pub(super) async fn remove(State(site): Shared, call: Call) -> Answer<()> {
    let labels: Vec<_> = call.query.list("labels").map(name).collect::<Answer<_>>()?;
    let target = labels.join(",");
    administer(&site, &call, ("remove-labels", target), move |cluster| Ok(cluster.remove_labels(&labels)?)).await
}

pub(super) async fn replace_on_node(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer<()> {
    let labels: Vec<_> = call.query.list("labels").map(str::to_owned).collect();
    assign(&site, &call, vec![assignment(&id, &labels)?]).await
}

pub(super) async fn replace(State(site): Shared, call: Call, input: Input) -> Answer<()> {
    let mut assignments = Vec::new();
    for entry in input.fields("nodeToLabelsName").get("nodeToLabels").each() {
        let labels: Vec<_> = entry.get("labels").each().map(|label| label.required()).collect::<Answer<_>>()?;
        assignments.push(assignment(&entry.get("nodeId").required::<String>()?, &labels)?);
    }
    if assignments.is_empty() {
        return Err(Failure::bad_request("the field nodeToLabels is missing"));
    }
    assign(&site, &call, assignments).await
}

/// A host without a port stands for all of its nodes.
fn assignment(node: &str, labels: &[String]) -> Answer<(NodeId, Name)> {
    let host = name(node)?;
    let node = if host.contains(':') { host.parse()? } else { NodeId { host, port: 0 } };
    match labels {
        [] => Ok((node, Name::default())),
        [only] => Ok((node, name(only)?)),
        _ => Err(Failure::bad_request(format_args!("{node} can have only one label"))),
    }
}

async fn assign(site: &Site, call: &Call, assignments: Vec<(NodeId, Name)>) -> Answer<()> {
    let target = assignments.iter().map(|(node, label)| format!("{node}={label}")).collect::<Vec<_>>().join(",");
    administer(site, call, ("label-nodes", target), move |cluster| cluster.label_nodes(&assignments, false)).await
}

fn name(text: &str) -> Answer<Name> {
    Invalid::check_name("a label or a node", text, 255).map(|()| text.trim().into()).map_err(Failure::bad_request)
}

async fn administer(
    site: &Site,
    call: &Call,
    entry: (&'static str, String),
    work: impl FnOnce(&mut Cluster) -> Result<(), CallError> + Send + 'static,
) -> Answer<()> {
    let checked = site.change(call, entry, |cluster, caller| {
        if !cluster.is_admin(caller) {
            let refusal = format!("the user {} may not change labels; see yarn.admin.acl", caller.user);
            return Err(Failure::forbidden(refusal));
        }
        Ok(work(cluster)?)
    });
    checked.await
}
