//! Containers, as entries in the ledger and space on a node.

use heddle_model::{ContainerId, Name, Resources, Timestamp};

use crate::ask::Purpose;
use crate::ledger::Gates;
use crate::table::{AppIx, AskIx, ContainerIx, NodeIx, PartitionIx, SlotIx};
use crate::{Decision, NodeStatus, RecoveredContainer, Scheduler};

#[derive(Clone, Debug)]
pub struct Container {
    pub id: ContainerId,
    pub size: Resources,
    pub node: NodeIx,
    /// `None` once it is released.
    pub app: Option<AppIx>,
    pub master: bool,
    pub priority: i32,
    pub request_id: i64,
    pub created: Timestamp,
    /// When it will be preempted.
    pub kill_at: Option<Timestamp>,
    pub(crate) partition: PartitionIx,
    /// Its place in its node's list.
    node_slot: SlotIx,
    /// It was lent by a partition that its ask did not name.
    pub(crate) borrowed: bool,
    /// The ask that it answers, until it is delivered.
    pub(crate) undelivered: Option<AskIx>,
}

impl Container {
    /// Whether its master has been told of it.
    pub fn is_delivered(&self) -> bool {
        self.undelivered.is_none()
    }
}

impl Scheduler {
    pub fn container(&self, container: ContainerIx) -> &Container {
        &self.containers[container]
    }

    pub fn get_container(&self, container: ContainerIx) -> Option<&Container> {
        self.containers.get(container)
    }

    /// Every container that takes space, released or not.
    pub fn containers(&self) -> impl Iterator<Item = (ContainerIx, &Container)> {
        self.containers.iter()
    }

    pub fn label_of(&self, container: ContainerIx) -> &Name {
        &self.partitions[self.containers[container].partition].label
    }

    /// Gives an ask one container on a node.
    pub(crate) fn grant(&mut self, ask_ix: AskIx, node_ix: NodeIx) {
        let ask = &mut self.asks[ask_ix];
        if let Purpose::Growth(container) = ask.purpose {
            let from = self.containers[container].size;
            let size = from + ask.size;
            self.resize(container, size);
            return self.decisions.push(Decision::Grown { container, from });
        }
        let (app_ix, size, asked_in, master) = (ask.app, ask.size, ask.partition, ask.purpose == Purpose::Master);
        let (node, app) = (&mut self.nodes[node_ix], &mut self.apps[app_ix]);
        let (id, partition) = (app.next_container_id(), node.partition);
        let container = self.containers.insert(Container {
            id,
            size,
            node: node_ix,
            app: Some(app_ix),
            master,
            priority: ask.key.priority,
            request_id: ask.key.request_id,
            created: self.now,
            kill_at: None,
            partition,
            node_slot: node.containers.next_index(),
            borrowed: partition != asked_in,
            undelivered: Some(ask_ix),
        });
        app.containers.insert(&id, container);
        app.undelivered += 1;
        if ask.undelivered.is_empty() {
            app.granted_asks.insert(ask_ix);
        }
        ask.count_grant(container, node);
        node.containers.insert(container);
        node.occupied += size;
        if master {
            node.masters += size;
        }
        self.reindex_node(node_ix);

        // One walk up the queues does for both sides of the usual grant. Otherwise `settle_ask` books the other.
        let from_pending = partition == asked_in;
        self.asks[ask_ix].booked -= u32::from(from_pending);
        self.book(app_ix, partition, Gates::Keep, |usage| {
            usage.add_container(&size, master, 1);
            if from_pending {
                usage.pending -= size;
                usage.pending_containers -= 1;
            }
        });
        if master {
            self.deliver(app_ix);
            self.decisions.push(Decision::MasterPlaced(container));
        } else {
            self.settle_ask(ask_ix);
        }
    }

    pub(crate) fn insert_found(
        &mut self,
        node_ix: NodeIx,
        found: &RecoveredContainer,
        owner: Option<(AppIx, bool)>,
    ) -> ContainerIx {
        let RecoveredContainer { id, size, priority, request_id, created, .. } = *found;
        let (node, master) = (&mut self.nodes[node_ix], owner.is_some_and(|(_, master)| master));
        let partition = node.partition;
        let container = self.containers.insert(Container {
            id,
            size,
            node: node_ix,
            app: owner.map(|(app, _)| app),
            master,
            priority,
            request_id,
            created,
            kill_at: None,
            partition,
            node_slot: node.containers.next_index(),
            borrowed: self.partitions[partition].label != found.label,
            undelivered: None,
        });
        node.containers.insert(container);
        node.occupied += size;
        node.masters += size.times(master.into());
        if let Some((app, _)) = owner {
            self.apps[app].containers.insert(&id, container);
            self.book(app, partition, Gates::Keep, |usage| usage.add_container(&size, master, 1));
        } else {
            node.leaving += size;
            node.stopping.insert(id, container);
        }
        container
    }

    /// Refunds a container to its queue. It keeps its space on the node until [`Self::vacate`].
    pub fn release(&mut self, ix: ContainerIx) {
        if self.containers[ix].app.is_some() {
            self.refund(ix);
            let container = &self.containers[ix];
            let node = &mut self.nodes[container.node];
            node.leaving += container.size;
            node.stopping.insert(container.id, ix);
        }
    }

    /// Removes a container that is gone from its node, or never started. One that was not delivered is asked for again.
    pub fn vacate(&mut self, ix: ContainerIx) {
        let was_released = self.containers[ix].app.is_none();
        if !was_released {
            self.refund(ix);
        }
        let Container { id, size, node: node_ix, node_slot, .. } = self.containers.remove(ix);
        let node = &mut self.nodes[node_ix];
        node.containers.remove(node_slot);
        node.occupied -= size;
        if was_released {
            node.leaving -= size;
            node.stopping.remove(&id);
            if node.stopping.is_empty() {
                node.stopping.shrink_to_fit();
            }
        }
        if node.status == NodeStatus::Draining {
            self.recount_node(node_ix);
        }
        self.list_as_freed(node_ix);
    }

    fn refund(&mut self, ix: ContainerIx) {
        self.reprieve(ix);
        self.cancel_growth(ix);
        let container = &mut self.containers[ix];
        let Some(app) = container.app.take() else { return };
        let (size, master, partition) = (container.size, container.master, container.partition);
        self.apps[app].containers.remove(&container.id);
        if master {
            self.nodes[container.node].masters -= size;
        }
        let undelivered = container.undelivered.take();
        self.book(app, partition, Gates::Reopen, |usage| usage.add_container(&size, master, -1));
        if let Some(ask) = undelivered {
            self.uncount_grant(ask, ix);
        }
    }

    /// Changes a container's size at once, and drops any growth that it waited for.
    pub fn resize(&mut self, ix: ContainerIx, size: Resources) {
        let kill_at = self.containers[ix].kill_at;
        self.reprieve(ix);
        self.cancel_growth(ix);
        let container = &mut self.containers[ix];
        let change = size - std::mem::replace(&mut container.size, size);
        let Container { app, master, partition, node, .. } = *container;
        let app = app.expect("only live containers are resized");
        self.nodes[node].occupied += change;
        if master {
            self.nodes[node].masters += change;
        }
        self.book(app, partition, Gates::Reopen, |usage| {
            usage.used += change;
            if master {
                usage.masters += change;
            }
        });
        if let Some(kill_at) = kill_at {
            self.warn_until(ix, kill_at);
        }
        self.recount_node(node);
        self.node_gained_room(node);
    }

    pub(crate) fn move_container(&mut self, ix: ContainerIx, to: PartitionIx) {
        self.reprieve(ix);
        let container = &mut self.containers[ix];
        let from = std::mem::replace(&mut container.partition, to);
        // Like a borrowed container, it now runs where its queue may have no right to anything.
        container.borrowed = true;
        let Container { app: Some(app), size, master, .. } = *container else { return };
        self.book(app, from, Gates::Reopen, |usage| usage.add_container(&size, master, -1));
        self.book(app, to, Gates::Keep, |usage| usage.add_container(&size, master, 1));
        if let Some(&ask) = self.apps[app].growths.get(&ix) {
            self.move_ask(ask, to);
        }
    }
}
