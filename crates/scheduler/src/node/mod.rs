//! Nodes, as space for containers.

mod index;

use heddle_model::{ContainerId, Name, Resources};
use rustc_hash::FxHashMap;

pub use index::NodeIndex;
use index::{Offer, Position};

use crate::Scheduler;
use crate::measure::need_of;
use crate::table::{ContainerIx, HoldIx, NodeIx, PartitionIx, SlotIx, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeStatus {
    Open,
    /// Counts at its full size, and takes nothing new.
    Quiet,
    /// Counts only what it still runs, and takes nothing new.
    Draining,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLoad {
    pub label: Name,
    pub occupied: Resources,
    pub held: Resources,
    pub containers: usize,
}

pub struct Node {
    pub partition: PartitionIx,
    pub status: NodeStatus,
    position: Position,
    /// Whether it is in its partition's `freed` list.
    pub freed: bool,
    /// Whether it has room for the smallest container.
    pub offering: bool,
    /// How full it is, as a fixed-point fraction.
    pub load: u32,
    /// What it offers to new containers.
    pub room: Resources,
    pub capacity: Resources,
    /// Includes containers that were released and are still being stopped.
    pub occupied: Resources,
    /// What its holds have fenced.
    pub fenced: Resources,
    pub containers: Table<SlotIx, ContainerIx>,
    /// The released ones among them, which their applications no longer list.
    pub stopping: FxHashMap<ContainerId, ContainerIx>,
    pub holds: Vec<HoldIx>,
    pub host: Name,
    pub rack: Name,
    /// The part of `occupied` that masters have.
    pub masters: Resources,
    /// The part of `occupied` that is released or warned of preemption.
    pub leaving: Resources,
    /// Its part of the partition's total.
    pub counted: Resources,
}

impl Node {
    pub fn fits(&self, need: &Resources) -> bool {
        self.offering && need.fits_in(&self.room)
    }

    pub fn free(&self) -> Resources {
        self.capacity.remaining_after(&self.occupied)
    }

    /// Whether `need` would fit once every container but the masters had ended.
    pub fn fits_beside_masters(&self, need: &Resources) -> bool {
        need.fits_in(&self.capacity.remaining_after(&self.masters))
    }
}

impl Scheduler {
    /// Adds a quiet node. An unknown label means the default partition.
    pub fn add_node(&mut self, host: Name, rack: Name, label: &str, capacity: Resources) -> NodeIx {
        let node = self.nodes.insert(Node {
            partition: self.partition_of(label).unwrap_or(PartitionIx::DEFAULT),
            status: NodeStatus::Quiet,
            position: Position::default(),
            freed: false,
            offering: false,
            load: 0,
            room: Resources::ZERO,
            capacity,
            occupied: Resources::ZERO,
            fenced: Resources::ZERO,
            containers: Table::default(),
            stopping: FxHashMap::default(),
            holds: Vec::new(),
            host: host.clone(),
            rack,
            masters: Resources::ZERO,
            leaving: Resources::ZERO,
            counted: Resources::ZERO,
        });
        self.nodes_by_host.entry(host).or_default().push(node);
        self.count_shape(capacity, 1);
        self.enter_partition(node);
        node
    }

    /// Removes a node, all of whose containers have been vacated.
    pub fn remove_node(&mut self, node: NodeIx) {
        assert!(self.nodes[node].containers.is_empty(), "a node left with containers on it");
        self.leave_partition(node);
        let Node { host, capacity, .. } = self.nodes.remove(node);
        self.count_shape(capacity, -1);
        let on_host = self.nodes_by_host.entry(host.clone()).or_default();
        on_host.retain(|&other| other != node);
        if on_host.is_empty() {
            self.nodes_by_host.remove(&host);
        }
    }

    pub fn set_node_status(&mut self, node: NodeIx, status: NodeStatus) {
        if self.nodes[node].status != status {
            self.nodes[node].status = status;
            self.drop_holds_on(node);
            if status == NodeStatus::Draining {
                let undelivered = self.containers_on(node).filter(|&ix| !self.containers[ix].is_delivered());
                undelivered.collect::<Vec<_>>().into_iter().for_each(|container| self.vacate(container));
            }
            self.recount_node(node);
            self.node_gained_room(node);
        }
    }

    /// A node that shrinks below its use keeps its containers, and takes no more until they fit.
    pub fn resize_node(&mut self, node: NodeIx, capacity: Resources) {
        let old = std::mem::replace(&mut self.nodes[node].capacity, capacity);
        if old != capacity {
            self.count_shape(old, -1);
            self.count_shape(capacity, 1);
            self.drop_holds_on(node);
            self.recount_node(node);
            self.node_gained_room(node);
        }
    }

    /// An unknown label means the default partition.
    pub fn relabel_node(&mut self, node: NodeIx, label: &str) {
        let partition = self.partition_of(label).unwrap_or(PartitionIx::DEFAULT);
        if partition != self.nodes[node].partition {
            self.move_node(node, partition);
        }
    }

    pub fn node_load(&self, node: NodeIx) -> NodeLoad {
        let node = &self.nodes[node];
        NodeLoad {
            label: self.partitions[node.partition].label.clone(),
            occupied: node.occupied,
            held: node.fenced,
            containers: node.containers.len(),
        }
    }

    /// The part of the smallest container that must fit.
    pub(crate) fn smallest_need(&self) -> Resources {
        need_of(&self.policy.sizes.minimum, self.policy.fitted)
    }

    /// Whether the smallest container would fit in this much room.
    pub fn fits_smallest(&self, room: &Resources) -> bool {
        self.smallest_need().fits_in(room)
    }

    pub fn host_of(&self, node: NodeIx) -> &Name {
        &self.nodes[node].host
    }

    pub fn containers_on(&self, node: NodeIx) -> impl Iterator<Item = ContainerIx> {
        self.nodes[node].containers.iter().map(|(_, &container)| container)
    }

    pub fn container_on(&self, node: NodeIx, id: &ContainerId) -> Option<ContainerIx> {
        self.locate(node, id).filter(|&container| self.containers[container].node == node)
    }

    /// As [`Self::container_on`], without reading the container, which may therefore be on another node.
    pub fn locate(&self, node: NodeIx, id: &ContainerId) -> Option<ContainerIx> {
        let live = self.apps_by_id.get(&id.application()).and_then(|&app| self.apps[app].containers.get(id));
        live.or_else(|| self.nodes[node].stopping.get(id).copied())
    }

    /// Its containers' usage moves with it.
    pub(crate) fn move_node(&mut self, node: NodeIx, partition: PartitionIx) {
        self.leave_partition(node);
        self.nodes[node].partition = partition;
        for container in self.containers_on(node).collect::<Vec<_>>() {
            self.move_container(container, partition);
        }
        self.enter_partition(node);
    }

    fn enter_partition(&mut self, ix: NodeIx) {
        let node = &mut self.nodes[ix];
        let partition = &mut self.partitions[node.partition];
        partition.node_count += 1;
        node.position = partition.index.add(ix, &node.rack);
        self.recount_node(ix);
        self.node_gained_room(ix);
    }

    fn leave_partition(&mut self, ix: NodeIx) {
        self.drop_holds_on(ix);
        let node = &mut self.nodes[ix];
        let partition = &mut self.partitions[node.partition];
        partition.node_count -= 1;
        partition.index.remove(node.position, &node.rack);
        partition.total -= std::mem::take(&mut node.counted);
        partition.room -= std::mem::take(&mut node.room);
        partition.recently_freed.clear();
        if std::mem::take(&mut node.freed) {
            partition.freed.retain(|&other| other != ix);
        }
        self.stale_limits = true;
    }

    /// Brings the partition's total up to date with the node.
    pub(crate) fn recount_node(&mut self, node: NodeIx) {
        let node = &mut self.nodes[node];
        let counted = if node.status == NodeStatus::Draining { node.occupied } else { node.capacity };
        if counted != node.counted {
            self.partitions[node.partition].total += counted - node.counted;
            node.counted = counted;
            self.stale_limits = true;
        }
    }

    /// Brings the index up to date with the node.
    pub(crate) fn reindex_node(&mut self, node: NodeIx) {
        let smallest = self.smallest_need();
        let node = &mut self.nodes[node];
        let room = node.capacity.remaining_after(&(node.occupied + node.fenced));
        node.offering = node.status == NodeStatus::Open && smallest.fits_in(&room);
        let room = if node.offering { room } else { Resources::ZERO };

        let fullness = |i: usize| node.occupied[i] as f32 / node.capacity[i].max(1) as f32;
        let fullness = match self.policy.fitted {
            heddle_model::policy::Fitted::Memory => fullness(Resources::MEMORY),
            heddle_model::policy::Fitted::All => fullness(Resources::MEMORY).max(fullness(Resources::VCORES)),
        };
        node.load = (fullness * 65536.0) as u32;

        let partition = &mut self.partitions[node.partition];
        partition.room += room - node.room;
        node.room = room;
        partition.index.set(node.position, if node.offering { Offer::new(&room, node.load) } else { Offer::NOTHING });
    }

    /// As `reindex_node`, and has the next pass wake whatever waits for this room.
    pub(crate) fn node_gained_room(&mut self, ix: NodeIx) {
        self.reindex_node(ix);
        self.list_as_freed(ix);
    }

    /// The next pass reindexes it, once for all the containers that have left it.
    pub(crate) fn list_as_freed(&mut self, ix: NodeIx) {
        let node = &mut self.nodes[ix];
        if node.status == NodeStatus::Open && !std::mem::replace(&mut node.freed, true) {
            self.partitions[node.partition].freed.push(ix);
        }
    }

    fn count_shape(&mut self, capacity: Resources, change: i32) {
        let count = self.node_shapes.entry(capacity).or_default();
        *count = count.wrapping_add_signed(change);
        if *count == 0 {
            self.node_shapes.remove(&capacity);
            self.largest_node = self.node_shapes.keys().fold(Resources::ZERO, |most, shape| most.each_max(shape));
        } else {
            self.largest_node = self.largest_node.each_max(&capacity);
        }
    }
}
