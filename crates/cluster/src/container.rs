//! A container's life after its grant: delivered, seen running, and ended.

use std::sync::Arc;

use heddle_model::{ContainerId, Name, Resources, Timestamp};
use heddle_scheduler::{Container, ContainerIx, Scheduler};
use rustc_hash::FxHashMap;

use crate::node::NodeKey;
use crate::{Cluster, Effect, Identity, LogSource, NodeAddress, Notice};

/// YARN's exit statuses that are not a process's own.
pub mod exit_status {
    pub const ABORTED: i32 = -100;
    pub const DISKS_FAILED: i32 = -101;
    pub const PREEMPTED: i32 = -102;
    pub const EXCEEDED_VIRTUAL_MEMORY: i32 = -103;
    pub const EXCEEDED_PHYSICAL_MEMORY: i32 = -104;
    pub const KILLED_BY_MASTER: i32 = -105;
    pub const KILLED_BY_RESOURCE_MANAGER: i32 = -106;
    pub const KILLED_AFTER_APPLICATION: i32 = -107;
    pub const UNSET: i32 = -1000;

    /// Whether a master's end with this status counts against the limit on attempts.
    pub fn is_masters_fault(status: i32) -> bool {
        !matches!(status, ABORTED | DISKS_FAILED | PREEMPTED | KILLED_BY_RESOURCE_MANAGER)
    }

    /// Whether a container went wrong, as opposed to finishing or being stopped.
    pub(crate) fn is_failure(status: i32) -> bool {
        status > 0 || matches!(status, EXCEEDED_VIRTUAL_MEMORY | EXCEEDED_PHYSICAL_MEMORY | UNSET | -1)
    }
}

/// All that a container's token says.
#[derive(Clone, Debug)]
pub struct Grant {
    pub owner: Arc<Identity>,
    pub id: ContainerId,
    pub node: Arc<NodeAddress>,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub version: i32,
    pub label: Name,
    pub master: bool,
    pub created: Timestamp,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub id: ContainerId,
    pub exit_status: i32,
    pub diagnostics: Option<Name>,
    /// The node that reported it, and keeps it until the master has heard.
    pub(crate) reporter: Option<NodeKey>,
}

#[derive(Clone, Debug)]
pub struct ContainerReport {
    pub grant: Grant,
    /// Its node has reported it.
    pub running: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Life {
    /// When it is taken back if its node has not reported it. `None` once it has.
    pub start_by: Option<Timestamp>,
    pub version: i32,
    /// The last of its node's reports that listed it.
    pub listed_in: u32,
    /// Its node keeps its end for as long as the application lives, as a restart could lose the only other word of it.
    pub was_preempted: bool,
}

/// A growth that the container's node has not confirmed.
#[derive(Clone, Copy)]
pub struct Unconfirmed {
    pub from: Resources,
    pub undo_at: Timestamp,
}

/// Indexed as the scheduler's containers are. An entry means nothing until its container is delivered.
#[derive(Default)]
pub struct Lives {
    lives: Vec<Life>,
    pub unconfirmed: FxHashMap<ContainerIx, Unconfirmed>,
}

impl Lives {
    #[inline]
    fn begin(&mut self, container: ContainerIx, life: Life) {
        if self.lives.len() <= container.slot() {
            self.lives.resize(container.slot() + 1, Life::default());
        }
        self.lives[container.slot()] = life;
    }

    /// For a container that its node is about to be seen running.
    pub fn resume(&mut self, container: ContainerIx, version: i32, now: Timestamp) {
        self.begin(container, Life { start_by: Some(now), version, ..Life::default() });
    }

    #[inline]
    pub fn of(&mut self, container: ContainerIx) -> &mut Life {
        &mut self.lives[container.slot()]
    }

    pub fn get(&self, container: ContainerIx) -> Life {
        self.lives[container.slot()]
    }

    pub fn try_get(&self, container: ContainerIx) -> Option<&Life> {
        self.lives.get(container.slot())
    }

    pub fn shrink(&mut self, scheduler: &Scheduler) {
        if !self.lives.is_empty() && scheduler.containers().next().is_none() {
            *self = Self::default();
        }
    }
}

/// How a container ends.
pub struct End {
    pub exit_status: i32,
    pub diagnostics: Option<Name>,
    pub kind: EndKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndKind {
    /// Its node reported the end.
    Reported,
    /// It is no longer on its node, or the node is gone.
    Vanished,
    /// The ResourceManager ends it, and its process may still run.
    Ordered,
}

impl End {
    pub fn aborted(kind: EndKind, why: impl Into<Name>) -> Self {
        Self { exit_status: exit_status::ABORTED, diagnostics: Some(why.into()), kind }
    }
}

impl Cluster {
    /// Starts the life of a container that is being delivered. Returns its node, and whether the master needs a token
    /// for that node.
    #[inline]
    pub(crate) fn acquire(&mut self, ix: ContainerIx) -> (Arc<NodeAddress>, bool) {
        let container = self.scheduler.container(ix);
        let start_by = self.now + self.settings.container_expiry;
        self.lives.begin(ix, Life { start_by: Some(start_by), ..Life::default() });
        let app = &mut self.applications[container.app.expect("only live containers are delivered")];
        app.meter.change(&container.size, self.now);

        let key = self.nodes.key_of(container.node);
        let node = &mut self.nodes[key];
        node.review_by(start_by);
        // A master's own container is started by the ResourceManager, which has its own token.
        let generation = if container.master { 0 } else { self.token_generation };
        let told = app.nodes.entry(key).or_insert_with(|| {
            node.applications += 1;
            0
        });
        let needs_token = generation != 0 && std::mem::replace(told, generation) != generation;
        (node.address.clone(), needs_token)
    }

    /// For a delivered container that is not released.
    pub(crate) fn describe_grant(&self, ix: ContainerIx) -> Grant {
        let Container { id, size, node, app, master, priority, request_id, created, .. } =
            *self.scheduler.container(ix);
        Grant {
            owner: self.applications[app.expect("only live containers are described")].identity.clone(),
            id,
            node: self.nodes[self.nodes.key_of(node)].address.clone(),
            size,
            priority,
            request_id,
            version: self.lives.get(ix).version,
            label: self.scheduler.label_of(ix).clone(),
            master,
            created,
            expires: self.now + self.settings.container_expiry,
        }
    }

    /// Refunds a container and tells its application. It keeps its space only while its process may be running.
    #[inline]
    pub(crate) fn end_container(&mut self, ix: ContainerIx, end: End) {
        let container = self.scheduler.container(ix);
        if !container.is_delivered() {
            return self.scheduler.vacate(ix);
        }
        self.history.note_end(container, end.exit_status, self.now);
        let Container { id, size, app, master, node, created, .. } = *container;
        let (key, seen_running) = (self.nodes.key_of(node), self.lives.get(ix).start_by.is_none());
        if seen_running && end.kind == EndKind::Ordered {
            self.scheduler.release(ix);
        } else {
            self.nodes[key].running -= u32::from(seen_running);
            self.scheduler.vacate(ix);
        }
        if !self.lives.unconfirmed.is_empty() {
            self.lives.unconfirmed.remove(&ix);
        }

        let reporter = (end.kind == EndKind::Reported && !self.lives.get(ix).was_preempted).then_some(key);
        let completion = Completion { id, exit_status: end.exit_status, diagnostics: end.diagnostics, reporter };
        let Some(app) = app.and_then(|app| self.applications.get_mut(app)) else {
            return self.acknowledge(&completion);
        };
        app.meter.change(&(Resources::ZERO - size), self.now);
        if id.epoch() < self.settings.epoch {
            app.note_end(id);
        }
        if end.exit_status == exit_status::PREEMPTED {
            app.meter.count_preempted(&size, master, self.now - created);
        }
        if id.attempt.number < app.oldest_kept_attempt {
            self.acknowledge(&completion);
        } else if master {
            let app = app.ix;
            self.acknowledge(&completion);
            self.master_ended(app, &completion);
        } else {
            if end.kind == EndKind::Reported && exit_status::is_failure(end.exit_status) {
                let node = self.nodes[key].address.clone();
                app.failed_task = Some(LogSource { container: id, node, exit_status: Some(end.exit_status) });
            }
            app.completions.push_back(completion);
        }
    }

    /// Lets a node forget a completion.
    #[inline]
    pub(crate) fn acknowledge(&mut self, completion: &Completion) {
        if let Some(node) = completion.reporter.and_then(|key| self.nodes.active_mut(key)) {
            node.orders.forget.push(completion.id);
        }
    }

    pub(crate) fn preempt(&mut self, ix: ContainerIx) {
        // The end of a master that was preempted just before may have taken this one with it.
        let Some(container) = self.scheduler.get_container(ix).filter(|container| container.kill_at.is_some()) else {
            return;
        };
        if container.is_delivered() {
            self.effects.push(Effect::Notice(Notice::Preempted { container: container.id }));
            self.lives.of(ix).was_preempted = true;
        }
        let why = "Container preempted by the scheduler, for an application that was below its share.";
        self.end_container(
            ix,
            End { exit_status: exit_status::PREEMPTED, diagnostics: Some(why.into()), kind: EndKind::Ordered },
        );
    }
}
