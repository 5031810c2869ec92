//! Making, replacing and dropping queues.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::policy::{Policy, QueueKind, QueuePolicy, Setting};
use heddle_model::{Name, Timestamp};
use rustc_hash::FxHashMap;

use super::{ApplicationCounts, Queue, QueueTree};
use crate::application::CountByUser;
use crate::per_partition::PerPartition;
use crate::table::{PartitionIx, QueueIx, Table};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReloadError {
    #[error("the queue {0} still has applications, so it cannot be removed; stop it and let them finish or move them")]
    RemovesBusyQueue(Name),
    #[error("the queue {0} still has applications, so it cannot become a parent; let them finish or move them")]
    SplitsBusyQueue(Name),
    #[error("{0} can change only with a restart")]
    NeedsRestart(&'static str),
}

fn take_root(policy: &mut Policy) -> QueuePolicy {
    let mut root = std::mem::replace(&mut policy.root, QueuePolicy::leaf("root"));
    root.name = "root".into();
    root
}

/// The settings that a parent gives to a child made on submission.
pub fn template<'a>(parent: &'a QueuePolicy, name: &str, leaf: bool) -> Option<&'a QueuePolicy> {
    let rules = parent.auto_creation()?;
    let general = if leaf { Some(&rules.leaf) } else { rules.parent.as_ref() };
    general.map(|general| rules.named.get(name).filter(|named| named.is_leaf() == leaf).unwrap_or(general))
}

impl QueueTree {
    pub fn new(mut policy: Policy, now: Timestamp) -> Self {
        let root = take_root(&mut policy);
        let mut tree = Self {
            policy,
            queues: Table::default(),
            by_path: BTreeMap::new(),
            by_name: FxHashMap::default(),
            users: Table::default(),
            last_seq: 0,
            stale_limits: true,
            stale_shares: true,
            work: 0,
        };
        tree.declare_queues(root, None, now);
        tree
    }

    /// Swaps in a new policy, or changes nothing.
    pub fn reload(&mut self, mut policy: Policy, now: Timestamp) -> Result<(), ReloadError> {
        self.check_reload(&policy)?;
        let root = take_root(&mut policy);
        self.policy = policy;

        // Those that the new policy does not declare stay dynamic.
        self.queues.iter_mut().for_each(|queue| queue.dynamic = true);
        self.declare_queues(root, None, now);
        let mut dropped = self.top_down();
        dropped.retain(|&queue| self.queues[queue].dynamic);
        dropped.iter().for_each(|&queue| self.apply_template(queue));
        dropped.into_iter().rev().for_each(|queue| self.remove_if_idle(queue));
        self.stale_limits = true;
        Ok(())
    }

    fn check_reload(&self, policy: &Policy) -> Result<(), ReloadError> {
        if policy.resource_types != self.policy.resource_types {
            return Err(ReloadError::NeedsRestart("the list of resource types"));
        }
        if policy.partitioned != self.policy.partitioned {
            return Err(ReloadError::NeedsRestart("whether node labels are on"));
        }
        let mut busy = self.queues.iter().map(|(_, queue)| queue).filter(|queue| !queue.apps.is_empty());
        busy.try_for_each(|queue| check_still_a_leaf(queue, policy))
    }

    fn declare_queues(&mut self, mut policy: QueuePolicy, parent: Option<QueueIx>, now: Timestamp) {
        let children = match &mut policy.kind {
            QueueKind::Leaf => Vec::new(),
            QueueKind::Parent { children, .. } => std::mem::take(children),
        };
        let queue = match self.by_path.get(&self.child_path(parent, &policy.name)) {
            Some(&queue) => {
                self.queues[queue].policy = policy;
                queue
            }
            None => self.add_queue(policy, parent, now),
        };
        (self.queues[queue].dynamic, self.queues[queue].is_placeholder) = (false, false);
        children.into_iter().for_each(|child| self.declare_queues(child, Some(queue), now));
    }

    /// A queue that the policy does not declare takes its parent's template, or keeps its settings if there is none.
    fn apply_template(&mut self, ix: QueueIx) {
        let queue = &self.queues[ix];
        let parent = queue.parent.map(|parent| &self.queues[parent].policy);
        if let Some(template) = parent.and_then(|parent| template(parent, &queue.policy.name, queue.policy.is_leaf())) {
            self.queues[ix].policy = QueuePolicy { name: queue.policy.name.clone(), ..template.clone() };
        }
    }

    /// Makes what is missing of a path that the mappings chose. Returns its leaf, and the new queues from the top.
    pub fn make_queues(&mut self, path: &str, now: Timestamp) -> (QueueIx, Vec<QueueIx>) {
        let (mut queue, mut made) = (QueueIx::ROOT, Vec::new());
        let mut names = path.split('.').skip(1).peekable();
        while let Some(name) = names.next() {
            queue = self.child_named(queue, name).unwrap_or_else(|| {
                let template = template(&self.queues[queue].policy, name, names.peek().is_none());
                let template = template.expect("the mappings choose only paths that can be made");
                let child = self.add_queue(QueuePolicy { name: name.into(), ..template.clone() }, Some(queue), now);
                made.push(child);
                child
            });
        }
        (queue, made)
    }

    /// The leaf of an application that ran before a restart.
    pub fn restore_leaf(&mut self, path: &str, now: Timestamp) -> QueueIx {
        match self.by_path.get(path) {
            Some(&queue) if self.queues[queue].policy.is_leaf() => queue,
            None if self.can_make(path) => self.make_queues(path, now).0,
            _ => self.make_placeholder(path, now),
        }
    }

    /// A stopped leaf that stands in for one that the configuration has lost, as near to its place as can be.
    fn make_placeholder(&mut self, path: &str, now: Timestamp) -> QueueIx {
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
                Some(queue) if self.queues[queue].is_placeholder => return queue,
                Some(_) => name.push_str("_recovered"),
                None => break,
            }
        }
        let stopped = Some(Setting::by_default("a queue that is no longer configured"));
        let placeholder = self.add_queue(QueuePolicy { stopped, ..QueuePolicy::leaf(&name) }, Some(parent), now);
        self.queues[placeholder].is_placeholder = true;
        placeholder
    }

    pub(super) fn child_named(&self, parent: QueueIx, name: &str) -> Option<QueueIx> {
        self.by_path.get(&self.child_path(Some(parent), name)).copied()
    }

    fn child_path(&self, parent: Option<QueueIx>, name: &str) -> Name {
        parent.map_or_else(|| name.into(), |parent| format!("{}.{name}", self.queues[parent].path).into())
    }

    fn add_queue(&mut self, policy: QueuePolicy, parent: Option<QueueIx>, now: Timestamp) -> QueueIx {
        let (path, name) = (self.child_path(parent, &policy.name), policy.name.clone());
        self.last_seq = self.last_seq.wrapping_add(1);
        let queue = self.queues.insert(Queue {
            parent,
            seq: self.last_seq,
            partitions: PerPartition::default(),
            policy,
            path: path.clone(),
            children: Vec::new(),
            dynamic: true,
            is_placeholder: false,
            last_used: now,
            apps: BTreeSet::new(),
            users: FxHashMap::default(),
            apps_by_user: CountByUser::default(),
            counts: ApplicationCounts::default(),
            runnable: 0,
        });
        if let Some(parent) = parent {
            self.queues[parent].children.push(queue);
        }
        self.by_path.insert(path, queue);
        self.by_name.entry(name).or_default().push(queue);
        self.stale_limits = true;
        queue
    }

    pub fn remove_queue(&mut self, ix: QueueIx) {
        let Queue { parent, path, policy, .. } = self.queues.remove(ix);
        if let Some(parent) = parent {
            self.queues[parent].children.retain(|&child| child != ix);
        }
        self.by_path.remove(&path);
        let same_name = self.by_name.entry(policy.name.clone()).or_default();
        same_name.retain(|&other| other != ix);
        if same_name.is_empty() {
            self.by_name.remove(&policy.name);
        }
        self.stale_limits = true;
    }

    fn remove_if_idle(&mut self, queue: QueueIx) {
        if self.queues[queue].is_idle() {
            self.remove_queue(queue);
        }
    }

    /// Drops the queues made on submission that have been idle for long enough.
    pub fn drop_idle(&mut self, now: Timestamp) {
        let expired = |queue: &Queue| queue.dynamic && queue.last_used + self.policy.idle_queue_lifetime <= now;
        self.queues.indexes_where(expired).into_iter().for_each(|queue| self.remove_if_idle(queue));
        self.users.shrink();
    }

    pub fn remove_partition(&mut self, partition: PartitionIx) {
        self.queues.iter_mut().for_each(|queue| queue.partitions.remove(partition));
        self.users.iter_mut().for_each(|user| user.partitions.remove(partition));
    }
}

/// Checks that a leaf with applications is still a leaf under `policy`.
fn check_still_a_leaf(queue: &Queue, policy: &Policy) -> Result<(), ReloadError> {
    let removed = || ReloadError::RemovesBusyQueue(queue.path.clone());
    let mut at = &policy.root;
    let mut names = queue.path.split('.').skip(1).peekable();
    while let Some(name) = names.next() {
        if at.is_leaf() {
            return Err(removed());
        }
        let declared = at.children().iter().find(|child| &*child.name == name);
        let made = || template(at, name, names.peek().is_none());
        match declared.or_else(made) {
            Some(child) => at = child,
            None if policy.keeps_dropped_queues || queue.is_placeholder => return Ok(()),
            None => return Err(removed()),
        }
    }
    if at.is_leaf() { Ok(()) } else { Err(ReloadError::SplitsBusyQueue(queue.path.clone())) }
}
