//! What a node reports, and what it is told.

use std::sync::Arc;

use heddle_model::{ApplicationId, ContainerId, Name, NodeId, Resources};
use heddle_scheduler::{Container, ContainerIx, NodeIx};

use super::{Health, NodeKey, NodeRefusal, NodeState};
use crate::container::{End, EndKind};
use crate::master::next_response_id;
use crate::{Cluster, Completion, Grant};

/// The most of a container's diagnostics that reaches its master.
const MAX_CONTAINER_DIAGNOSTICS: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub node: NodeId,
    /// The id of the last reply that the node received.
    pub response_id: i32,
    pub health: Health,
    /// Every live container, and those that have ended since the last reply.
    pub containers: Vec<ContainerStatus>,
    /// Containers whose growth the node has carried out, with their new sizes.
    pub grown: Vec<(ContainerId, Resources)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerStatus {
    pub id: ContainerId,
    /// `None` while it lives.
    pub exit_status: Option<i32>,
    pub diagnostics: Option<Name>,
}

#[derive(Clone, Debug)]
pub enum HeartbeatReply {
    Normal {
        response_id: i32,
        orders: Option<Arc<NodeOrders>>,
    },
    /// The node must register again.
    Resync(&'static str),
    Shutdown(NodeRefusal),
}

#[derive(Clone, Debug, Default)]
pub struct NodeOrders {
    /// Completions that their masters have heard of.
    pub forget: Vec<ContainerId>,
    pub stop: Vec<ContainerId>,
    pub finished_applications: Vec<ApplicationId>,
    pub resized: Vec<Grant>,
    /// With YARN's number for the command.
    pub signals: Vec<(ContainerId, i32)>,
    /// The size that an administrator has given the node.
    pub capacity: Option<Box<Resources>>,
}

impl NodeOrders {
    #[inline]
    fn is_empty(&self) -> bool {
        let lists = [
            self.forget.len(),
            self.stop.len(),
            self.finished_applications.len(),
            self.resized.len(),
            self.signals.len(),
        ];
        lists == [0; 5] && self.capacity.is_none()
    }
}

impl Cluster {
    /// A repeated heartbeat gets the same reply, though any ends that it adds are taken.
    pub fn heartbeat(&mut self, heartbeat: &Heartbeat) -> HeartbeatReply {
        let Some(key) = self.nodes.find_active(&heartbeat.node) else { return self.turn_away(&heartbeat.node) };
        let node = &mut self.nodes[key];
        let repeated = next_response_id(heartbeat.response_id) == node.response_id && node.response_id != 0;
        if !repeated && heartbeat.response_id != node.response_id {
            return HeartbeatReply::Resync("its response id does not follow the last one");
        }
        node.last_heard = self.now;
        if repeated {
            let ended: Vec<_> =
                heartbeat.containers.iter().filter(|status| status.exit_status.is_some()).cloned().collect();
            self.read_statuses(key, &ended, false);
            return HeartbeatReply::Normal {
                response_id: self.nodes[key].response_id,
                orders: self.nodes[key].last_orders.clone(),
            };
        }

        let changed = std::mem::take(&mut node.quiet) || node.health.healthy != heartbeat.health.healthy;
        node.health.clone_from(&heartbeat.health);
        self.read_statuses(key, &heartbeat.containers, true);
        if changed {
            self.enter_state(key, self.state_by_health(key));
        }
        self.confirm_growth(key, &heartbeat.grown);
        if self.nodes[key].review_at.is_some_and(|time| time <= self.now) {
            self.review_containers(key);
        }
        if self.has_drained(key) {
            self.enter_state(key, NodeState::Decommissioned);
            return HeartbeatReply::Shutdown(NodeRefusal::Excluded(heartbeat.node.host.clone()));
        }

        let node = &mut self.nodes[key];
        node.response_id = next_response_id(node.response_id);
        // A restart would undo what is not stored yet. So the node keeps an ended application's files, and a master's end.
        let is_unstored = |id| self.unstored.last_record_of(id) > 0;
        let applications = node.orders.finished_applications.extract_if(.., |id| is_unstored(*id)).collect();
        let ends = node.orders.forget.extract_if(.., |id| is_unstored(id.application())).collect();
        node.last_orders = (!node.orders.is_empty()).then(|| Arc::new(std::mem::take(&mut node.orders)));
        (node.orders.finished_applications, node.orders.forget) = (applications, ends);
        HeartbeatReply::Normal { response_id: node.response_id, orders: node.last_orders.clone() }
    }

    fn turn_away(&self, id: &NodeId) -> HeartbeatReply {
        let aliases = self.nodes.find(id).map_or(&[][..], |key| &self.nodes[key].aliases);
        // Without its aliases, only its registration can show that an unknown node is shut out.
        if self.nodes.find(id).is_some() && !self.nodes.host_lists.admits(&id.host, aliases) {
            return HeartbeatReply::Shutdown(NodeRefusal::Excluded(id.host.clone()));
        }
        HeartbeatReply::Resync("the ResourceManager does not have it as an active node")
    }

    /// It waits one more heartbeat if it has applications to clean up after, so that their logs are saved.
    fn has_drained(&self, key: NodeKey) -> bool {
        let node = &self.nodes[key];
        let is_empty = |space: NodeIx| self.scheduler.containers_on(space).next().is_none();
        node.state == NodeState::Decommissioning
            && node.applications == 0
            && node.orders.finished_applications.is_empty()
            && node.space.is_none_or(is_empty)
    }

    /// If the list is `complete`, a container that was running and is not in it has gone.
    #[inline]
    pub(super) fn read_statuses(&mut self, key: NodeKey, statuses: &[ContainerStatus], complete: bool) {
        let node = &mut self.nodes[key];
        node.reports = node.reports.wrapping_add(1).max(1);
        let (space, report) = (node.space, node.reports);
        let mut listed = 0;
        for (status, located) in statuses.iter().zip(self.locate_all(space, statuses)) {
            // An earlier status may have ended it.
            let is_it = |container: &Container| {
                container.id == status.id && Some(container.node) == space && container.is_delivered()
            };
            match (located.filter(|&ix| self.scheduler.get_container(ix).is_some_and(is_it)), status.exit_status) {
                (Some(container), None) => listed += u32::from(self.note_running(key, container, report)),
                (Some(container), Some(exit_status)) => {
                    listed -= u32::from(self.lives.get(container).listed_in == report);
                    let diagnostics = status.diagnostics.as_ref().map(tail);
                    self.end_container(container, End { exit_status, diagnostics, kind: EndKind::Reported });
                }
                (None, _) => self.disown(key, status),
            }
        }
        if let Some(space) = space.filter(|_| complete && listed != self.nodes[key].running) {
            let missing = |cluster: &Self, container| {
                let life = cluster.lives.get(container);
                life.start_by.is_none() && life.listed_in != report
            };
            self.end_containers_where(
                space,
                missing,
                &End::aborted(EndKind::Vanished, "Its node no longer has this container."),
            );
        }
    }

    /// A node's containers lie all over memory. Reading them in a loop that does nothing else lets the processor fetch
    /// many at once, instead of waiting for each in its turn.
    fn locate_all(&self, space: Option<NodeIx>, statuses: &[ContainerStatus]) -> Vec<Option<ContainerIx>> {
        let located: Vec<_> = statuses.iter().map(|status| self.scheduler.locate(space?, &status.id)).collect();
        for &ix in located.iter().flatten() {
            let container = self.scheduler.container(ix);
            let life = self.lives.try_get(ix).map(|life| life.listed_in);
            std::hint::black_box((container.id.number, container.size[0], container.kill_at, container.node, life));
        }
        located
    }

    /// Returns whether this report had not listed it before.
    #[inline]
    fn note_running(&mut self, key: NodeKey, ix: ContainerIx, report: u32) -> bool {
        let life = self.lives.of(ix);
        if std::mem::replace(&mut life.listed_in, report) == report {
            return false;
        }
        let (first_sight, container) = (life.start_by.take().is_some(), self.scheduler.container(ix));
        if first_sight {
            self.nodes[key].running += 1;
        } else if container.app.is_none() {
            self.nodes[key].orders.stop.push(container.id);
        }
        true
    }

    /// Deals with a container that the ResourceManager has no record of.
    fn disown(&mut self, key: NodeKey, status: &ContainerStatus) {
        let ContainerStatus { id, exit_status, .. } = *status;
        match (self.owner_of_stray(id), exit_status) {
            (Some(app), Some(exit_status)) => {
                let diagnostics = status.diagnostics.as_ref().map(tail);
                self.end_stray(app, Completion { id, exit_status, diagnostics, reporter: Some(key) });
            }
            // Its master may not have heard yet, and after a restart only the node could tell it.
            (None, Some(_)) if self.applications.find_live(id.application()).is_some() => {}
            (None, Some(_)) => self.nodes[key].orders.forget.push(id),
            (owner, None) => {
                self.nodes[key].orders.stop.push(id);
                let why = "Its node could not hand it to the restarted ResourceManager.";
                owner.inspect(|&app| self.end_stray(app, Completion::aborted(id, why.into())));
            }
        }
        self.note_presence(key, id.application());
    }

    fn confirm_growth(&mut self, key: NodeKey, grown: &[(ContainerId, Resources)]) {
        for (id, size) in grown {
            let Some(container) = self.nodes[key].space.and_then(|space| self.scheduler.container_on(space, id)) else {
                continue;
            };
            let granted = self.scheduler.container(container).size;
            if granted.fits_in(size) {
                self.lives.unconfirmed.remove(&container);
            } else if let Some(unconfirmed) = self.lives.unconfirmed.get_mut(&container) {
                unconfirmed.from = unconfirmed.from.each_max(size).each_min(&granted);
            }
        }
    }

    /// Takes back the containers that were never started, and the growths that were never carried out.
    fn review_containers(&mut self, key: NodeKey) {
        self.nodes[key].review_at = None;
        let Some(space) = self.nodes[key].space else { return };
        let overdue =
            |cluster: &Self, container| cluster.lives.get(container).start_by.is_some_and(|time| time <= cluster.now);
        let why =
            "Container expired since it was unused (yarn.resourcemanager.rm.container-allocation.expiry-interval-ms).";
        self.end_containers_where(space, overdue, &End::aborted(EndKind::Vanished, why));

        for container in self.delivered_on(space) {
            let undo_at = self.lives.unconfirmed.get(&container).map(|growth| growth.undo_at);
            if undo_at.is_some_and(|time| time <= self.now) {
                self.undo_growth(container);
            }
            let deadlines = [self.lives.get(container).start_by, undo_at.filter(|&time| time > self.now)];
            deadlines.into_iter().flatten().for_each(|time| self.nodes[key].review_by(time));
        }
    }

    fn delivered_on(&self, space: NodeIx) -> Vec<ContainerIx> {
        self.scheduler
            .containers_on(space)
            .filter(|&container| self.scheduler.container(container).is_delivered())
            .collect()
    }

    fn end_containers_where(&mut self, space: NodeIx, matches: impl Fn(&Self, ContainerIx) -> bool, end: &End) {
        let chosen = self.delivered_on(space).into_iter().filter(|&container| matches(self, container));
        for id in chosen.map(|container| self.scheduler.container(container).id).collect::<Vec<_>>() {
            if let Some(container) = self.scheduler.container_on(space, &id) {
                self.end_container(container, End { diagnostics: end.diagnostics.clone(), ..*end });
            }
        }
    }
}

fn tail(diagnostics: &Name) -> Name {
    match diagnostics.len().saturating_sub(MAX_CONTAINER_DIAGNOSTICS) {
        0 => diagnostics.clone(),
        excess => diagnostics[diagnostics.ceil_char_boundary(excess)..].into(),
    }
}
