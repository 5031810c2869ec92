//! Making, replacing and dropping queues.

use std::collections::BTreeSet;

use heddle_model::Name;
use heddle_model::policy::{AutoCreation, Policy, QueueKind, QueuePolicy};
use rustc_hash::FxHashMap;

use super::{ApplicationCounts, Queue};
use crate::Scheduler;
use crate::lanes::Lanes;
use crate::table::QueueIx;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReloadError {
    #[error("the queue {0} still has applications, so it cannot be removed; stop it and let them finish or move them")]
    RemovesBusyQueue(Name),
    #[error("the queue {0} still has applications, so it cannot become a parent; let them finish or move them")]
    SplitsBusyQueue(Name),
    #[error("{0} can change only with a restart")]
    NeedsRestart(&'static str),
}

pub fn take_root(policy: &mut Policy) -> QueuePolicy {
    let mut root = std::mem::replace(&mut policy.root, QueuePolicy::leaf("root"));
    root.name = "root".into();
    root
}

/// The settings that a parent gives to a child made on submission.
pub fn template<'a>(rules: &'a AutoCreation, name: &str, leaf: bool) -> Option<&'a QueuePolicy> {
    let general = if leaf { Some(&rules.leaf) } else { rules.parent.as_ref() };
    general.map(|general| rules.named.get(name).filter(|named| named.is_leaf() == leaf).unwrap_or(general))
}

impl Scheduler {
    /// Swaps in a new policy, or changes nothing.
    pub fn reload(&mut self, mut policy: Policy) -> Result<(), ReloadError> {
        self.check_reload(&policy)?;
        let root = take_root(&mut policy);
        let refit = policy.fitted != self.policy.fitted;
        let reindex = refit || policy.sizes.minimum != self.policy.sizes.minimum;
        self.policy = policy;

        let mut declared = BTreeSet::new();
        self.declare_queues(root, None, &mut declared);
        let mut dropped = self.queues_top_down();
        dropped.retain(|queue| !declared.contains(queue));
        dropped.iter().for_each(|&queue| self.make_dynamic(queue));
        dropped.into_iter().rev().for_each(|queue| self.remove_if_idle(queue));

        if refit {
            self.asks.indexes().into_iter().for_each(|ask| self.move_ask(ask, self.asks[ask].partition));
        }
        if reindex {
            self.nodes.indexes().into_iter().for_each(|node| self.node_gained_room(node));
        }
        self.queues.indexes().into_iter().for_each(|queue| self.regroup_users(queue));
        if self.policy.preemption.is_none() {
            self.drop_claims();
        }
        (self.stale_limits, self.room_to_run) = (true, true);
        self.refresh();
        self.review_holds();
        self.reprieve_protected();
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
        busy.try_for_each(|queue| check_survival(queue, policy))
    }

    pub(crate) fn declare_queues(
        &mut self,
        mut policy: QueuePolicy,
        parent: Option<QueueIx>,
        declared: &mut BTreeSet<QueueIx>,
    ) {
        let children = match &mut policy.kind {
            QueueKind::Leaf => Vec::new(),
            QueueKind::Parent { children, .. } => std::mem::take(children),
        };
        let queue = match self.queues_by_path.get(&self.child_path(parent, &policy.name)) {
            Some(&queue) => {
                self.queues[queue].policy = policy;
                queue
            }
            None => self.add_queue(policy, parent),
        };
        (self.queues[queue].dynamic, self.queues[queue].is_shelter) = (false, false);
        declared.insert(queue);
        children.into_iter().for_each(|child| self.declare_queues(child, Some(queue), declared));
    }

    /// A queue that the policy does not declare takes its parent's template, or keeps its settings if there is none.
    fn make_dynamic(&mut self, ix: QueueIx) {
        let queue = &self.queues[ix];
        let rules = queue.parent.and_then(|parent| self.queues[parent].policy.auto_creation());
        if let Some(template) = rules.and_then(|rules| template(rules, &queue.policy.name, queue.policy.is_leaf())) {
            self.queues[ix].policy = QueuePolicy { name: queue.policy.name.clone(), ..template.clone() };
        }
        self.queues[ix].dynamic = true;
    }

    /// Makes what is missing of a path that the mappings chose. Returns its leaf, and the new queues from the top.
    pub(crate) fn make_queues(&mut self, path: &str) -> (QueueIx, Vec<QueueIx>) {
        let (mut queue, mut made) = (QueueIx::ROOT, Vec::new());
        let mut names = path.split('.').skip(1).peekable();
        while let Some(name) = names.next() {
            queue = self.child_named(queue, name).unwrap_or_else(|| {
                let rules = self.queues[queue].policy.auto_creation();
                let template = rules.and_then(|rules| template(rules, name, names.peek().is_none()));
                let template = template.expect("the mappings choose only paths that can be made");
                let child = self.add_queue(QueuePolicy { name: name.into(), ..template.clone() }, Some(queue));
                made.push(child);
                child
            });
        }
        (queue, made)
    }

    pub(crate) fn child_named(&self, parent: QueueIx, name: &str) -> Option<QueueIx> {
        self.queues_by_path.get(&self.child_path(Some(parent), name)).copied()
    }

    fn child_path(&self, parent: Option<QueueIx>, name: &str) -> Name {
        parent.map_or_else(|| name.into(), |parent| format!("{}.{name}", self.queues[parent].path).into())
    }

    pub(crate) fn add_queue(&mut self, policy: QueuePolicy, parent: Option<QueueIx>) -> QueueIx {
        let (path, name) = (self.child_path(parent, &policy.name), policy.name.clone());
        let seq = self.next_seq();
        let queue = self.queues.insert(Queue {
            parent,
            seq,
            lanes: Lanes::default(),
            policy,
            path: path.clone(),
            children: Vec::new(),
            dynamic: true,
            is_shelter: false,
            last_used: self.now,
            apps: BTreeSet::new(),
            users: FxHashMap::default(),
            apps_by_user: FxHashMap::default(),
            counts: ApplicationCounts::default(),
            runnable: 0,
        });
        if let Some(parent) = parent {
            self.queues[parent].children.push(queue);
        }
        self.queues_by_path.insert(path, queue);
        self.queues_by_name.entry(name).or_default().push(queue);
        self.stale_limits = true;
        queue
    }

    pub(crate) fn remove_queue(&mut self, ix: QueueIx) {
        let Queue { parent, path, policy, .. } = self.queues.remove(ix);
        if let Some(parent) = parent {
            self.queues[parent].children.retain(|&child| child != ix);
        }
        self.queues_by_path.remove(&path);
        let namesakes = self.queues_by_name.entry(policy.name.clone()).or_default();
        namesakes.retain(|&other| other != ix);
        if namesakes.is_empty() {
            self.queues_by_name.remove(&policy.name);
        }
        self.stale_limits = true;
    }

    fn remove_if_idle(&mut self, queue: QueueIx) {
        if self.queues[queue].apps.is_empty() && self.queues[queue].children.is_empty() {
            self.remove_queue(queue);
        }
    }

    pub(crate) fn drop_idle_queues(&mut self) {
        let expired = |queue: &Queue| queue.dynamic && queue.last_used + self.policy.idle_queue_lifetime <= self.now;
        let expired: Vec<QueueIx> = self.queues.iter().filter(|(_, queue)| expired(queue)).map(|(ix, _)| ix).collect();
        expired.into_iter().for_each(|queue| self.remove_if_idle(queue));
    }
}

/// Checks that a leaf with applications is still a leaf under `policy`.
fn check_survival(queue: &Queue, policy: &Policy) -> Result<(), ReloadError> {
    let removed = || ReloadError::RemovesBusyQueue(queue.path.clone());
    let mut at = &policy.root;
    let mut names = queue.path.split('.').skip(1).peekable();
    while let Some(name) = names.next() {
        if at.is_leaf() {
            return Err(removed());
        }
        let declared = at.children().iter().find(|child| &*child.name == name);
        let made = || template(at.auto_creation()?, name, names.peek().is_none());
        match declared.or_else(made) {
            Some(child) => at = child,
            None if policy.keeps_dropped_queues || queue.is_shelter => return Ok(()),
            None => return Err(removed()),
        }
    }
    if at.is_leaf() { Ok(()) } else { Err(ReloadError::SplitsBusyQueue(queue.path.clone())) }
}
