//! What administrators do to nodes: shut them out and resize them.

use std::time::Duration;

use heddle_model::{Decommission, HostLists, NodeId, Resources};

use super::Cluster;
use crate::address::NodeKey;
use crate::error::CallError;
use crate::node::NodeState;

impl Cluster {
    /// Applies new include and exclude files. A draining node that they admit again goes back to work.
    pub fn refresh_nodes(&mut self, lists: HostLists, mode: Decommission) {
        self.nodes.host_lists = lists;
        for key in self.nodes.ordered.values().copied().collect::<Vec<_>>() {
            // Shutting nodes out can make the oldest inactive ones be forgotten.
            let Some(node) = self.nodes.get(key).filter(|node| node.state.is_active()) else { continue };
            let admitted = self.nodes.host_lists.admits(&node.address.id.host, &node.aliases);
            match (admitted, mode) {
                (true, _) if node.state == NodeState::Decommissioning => {
                    self.enter_state(key, if node.health.healthy { NodeState::Running } else { NodeState::Unhealthy });
                }
                (true, _) => {}
                (false, Decommission::Now) => _ = self.enter_state(key, NodeState::Decommissioned),
                (false, Decommission::Graceful(limit)) => self.start_draining(key, limit),
            }
        }
        self.refresh_absent_nodes(mode);
        self.unstored.require_everything();
    }

    /// Ends every graceful decommission now.
    pub fn finish_decommissioning(&mut self) {
        for id in self.decommissioning_nodes() {
            self.unregister_node(&id);
        }
        self.unstored.require_everything();
    }

    pub fn decommissioning_nodes(&self) -> Vec<NodeId> {
        let draining =
            self.nodes.ordered.iter().filter(|&(_, &key)| self.nodes[key].state == NodeState::Decommissioning);
        let absent = self.absent_nodes().filter(|node| node.draining.is_some()).map(|node| &node.address.id);
        draining.map(|(id, _)| id).chain(absent).cloned().collect()
    }

    fn start_draining(&mut self, key: NodeKey, default_limit: Duration) {
        let node = &self.nodes[key];
        let since = node.draining.map_or(self.now, |(since, _)| since);
        let draining = self.nodes.host_lists.drain_from(since, &node.address.id.host, &node.aliases, default_limit);
        self.nodes[key].draining = Some(draining);
        self.enter_state(key, NodeState::Decommissioning);
    }

    /// Resizes all of the nodes or none. A size lasts until its node registers again.
    pub fn resize_nodes(&mut self, sizes: &[(NodeId, Resources)]) -> Result<(), CallError> {
        if !sizes.iter().all(|(_, capacity)| capacity.is_plausible()) {
            return Err(CallError::Invalid("a node's resources cannot be negative or absurdly large"));
        }
        let find = |id: &NodeId| self.nodes.find_active(id).ok_or_else(|| CallError::UnknownNode(id.clone()));
        let keys = sizes.iter().map(|(id, _)| find(id)).collect::<Result<Vec<_>, _>>()?;
        for (key, &(_, capacity)) in keys.into_iter().zip(sizes) {
            let node = &mut self.nodes[key];
            (node.capacity, node.orders.capacity) = (capacity, Some(Box::new(capacity)));
            if let Some(node_ix) = node.node_ix {
                self.scheduler.resize_node(node_ix, capacity);
            }
        }
        Ok(())
    }
}
