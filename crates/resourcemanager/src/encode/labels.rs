//! Node labels, as clients are told of them.

use std::collections::BTreeMap;

use heddle_cluster::LabelView;
use heddle_model::{Name, NodeId};
use heddle_wire::proto;

use super::encoder::text;

pub(crate) fn all(labels: &[LabelView]) -> proto::GetClusterNodeLabelsResponse {
    let describe =
        |label: &LabelView| proto::NodeLabel { name: text(&label.name), is_exclusive: Some(label.exclusive) };
    proto::GetClusterNodeLabelsResponse {
        deprecated_node_labels: labels.iter().map(|label| label.name.to_string()).collect(),
        node_labels: labels.iter().map(describe).collect(),
    }
}

pub(crate) fn by_node(labels: &BTreeMap<NodeId, Name>) -> proto::GetNodesToLabelsResponse {
    let entries = (labels.iter()).map(|(node, label)| proto::NodeIdToLabels {
        node_id: Some(node.into()),
        node_labels: vec![label.to_string()],
    });
    proto::GetNodesToLabelsResponse { node_to_labels: entries.collect() }
}

/// Of all labels, if none is `wanted`.
pub(crate) fn nodes_by_label(labels: &BTreeMap<NodeId, Name>, wanted: &[String]) -> proto::GetLabelsToNodesResponse {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    for (node, label) in labels {
        nodes.entry(label.to_string()).or_default().push(node.into());
    }
    nodes.retain(|label, _| wanted.is_empty() || wanted.contains(label));
    let entry = |(label, node_id)| proto::LabelsToNodeIds { node_labels: Some(label), node_id };
    proto::GetLabelsToNodesResponse { labels_to_nodes: nodes.into_iter().map(entry).collect() }
}
