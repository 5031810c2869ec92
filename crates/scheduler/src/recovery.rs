//! Taking back what ran before a restart. It was lawful then, so no limit refuses it now.

use std::time::Duration;

use heddle_model::policy::{QueuePolicy, Setting};
use heddle_model::{ApplicationId, ContainerId, Name, Resources, Timestamp};

use crate::application::Standing;
use crate::table::{AppIx, ContainerIx, NodeIx, QueueIx};
use crate::{Admitted, Scheduler};

/// Stock's nodes try to reach the ResourceManager only every 30 s.
const NODES_RETURN_WITHIN: Duration = Duration::from_secs(60);

/// The nodes that have not registered since a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbsentNodes {
    /// Zero if their number is not known.
    pub count: usize,
    /// While this is set nothing is placed, as usage is understated by what those nodes run.
    pub pause_until: Option<Timestamp>,
}

/// A container that a node runs and the ResourceManager had no record of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecoveredContainer {
    pub id: ContainerId,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub version: i32,
    pub label: Name,
    pub created: Timestamp,
}

impl Scheduler {
    pub fn set_absent_nodes(&mut self, absent_nodes: Option<AbsentNodes>) {
        self.absent_nodes = absent_nodes;
    }

    pub(crate) fn paused_until(&self) -> Option<Timestamp> {
        self.absent_nodes?.pause_until
    }

    /// Until then, shares are those of only a part of the cluster, and no ground to kill for.
    pub(crate) fn expects_nodes_soon(&self) -> bool {
        self.absent_nodes.is_some() && self.now < self.started + NODES_RETURN_WITHIN
    }

    /// Puts an application back in its queue, where it waits its turn to run. Call it in the order of submission.
    pub fn readmit(&mut self, id: ApplicationId, user: &Name, queue: &str, priority: i32) -> Admitted {
        let leaf = self.restore_leaf(queue);
        self.room_to_run = true;
        self.add_application(id, user, leaf, priority)
    }

    /// For an application that is known to have run already.
    pub fn mark_runnable(&mut self, app: AppIx) {
        if self.apps[app].standing == Standing::Waiting {
            self.set_standing(app, Standing::Runnable);
        }
    }

    /// Books a container to `owner`, as its master or not. With no owner, it only keeps its space until it has gone.
    pub fn adopt(&mut self, node: NodeIx, found: &RecoveredContainer, owner: Option<(AppIx, bool)>) -> ContainerIx {
        owner.inspect(|&(app, _)| self.mark_runnable(app));
        let container = self.insert_found(node, found, owner);
        self.recount_node(node);
        self.reindex_node(node);
        container
    }

    fn restore_leaf(&mut self, path: &str) -> QueueIx {
        match self.queues_by_path.get(path) {
            Some(&queue) if self.queues[queue].policy.is_leaf() => queue,
            None if self.can_make(path) => self.make_queues(path).0,
            _ => self.make_shelter(path),
        }
    }

    /// A stopped leaf that stands in for one that the configuration has lost, as near to its place as can be.
    fn make_shelter(&mut self, path: &str) -> QueueIx {
        let names: Vec<&str> = path.split('.').skip(1).collect();
        let (mut parent, mut depth) = (QueueIx::ROOT, 0);
        while depth + 1 < names.len()
            && let Some(child) = self.child_named(parent, names[depth])
            && !self.queues[child].policy.is_leaf()
        {
            (parent, depth) = (child, depth + 1);
        }
        let mut name = names[depth..].join("_");
        loop {
            match self.child_named(parent, &name) {
                Some(queue) if self.queues[queue].is_shelter => return queue,
                Some(_) => name.push_str("_recovered"),
                None => break,
            }
        }
        let stopped = Some(Setting::by_default("a queue that is no longer configured"));
        let shelter = self.add_queue(QueuePolicy { stopped, ..QueuePolicy::leaf(&name) }, Some(parent));
        self.queues[shelter].is_shelter = true;
        shelter
    }
}
