//! The Capacity Scheduler's queue tree, with inheritance applied.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_model::Name;
use heddle_model::policy::{Planner, Preemption, QueueKind, QueuePolicy, RankRule};

use super::scope::Scope;
use super::{access, capacities, creation, keys, limits};
use crate::ResourceSettings;
use crate::reader::Reader;
use crate::settings::resourcemanager::NODE_LABELS;
use crate::settings::users::ACLS_ENABLED;
use crate::value::{self, Parsed};

const MAX_DEPTH: usize = 64;

/// What every queue's settings depend on.
pub(super) struct Cluster<'a> {
    pub resources: &'a ResourceSettings,
    pub acls_enabled: bool,
    pub labels_enabled: bool,
    pub legacy_mode: bool,
    pub max_priority: i32,
    preempts: bool,
    preempts_within: bool,
}

/// A queue without its children, and what they inherit that a policy does not keep.
#[derive(Clone)]
pub(super) struct InheritedSettings {
    pub queue: QueuePolicy,
    pub user_weights: BTreeMap<Name, f64>,
    /// The nearest default lifetime that was set.
    pub default_lifetime: Option<Duration>,
    no_preemption: bool,
    no_inner_preemption: bool,
}

pub(super) fn read(reader: &mut Reader, resources: &ResourceSettings, preemption: Option<&Preemption>) -> QueuePolicy {
    let planner = preemption.map(|preemption| &preemption.planner);
    let cluster = Cluster {
        resources,
        acls_enabled: reader.get(ACLS_ENABLED, value::flag),
        labels_enabled: reader.get(NODE_LABELS, value::flag),
        legacy_mode: reader.is_on(keys::LEGACY_MODE),
        max_priority: reader.get(keys::MAX_PRIORITY, value::int),
        preempts: planner.is_some(),
        preempts_within: matches!(planner, Some(Planner::IdealShare(planner)) if planner.within_queue.is_some()),
    };
    let above_root = InheritedSettings {
        queue: QueuePolicy { rank: RankRule::Utilization, ..QueuePolicy::leaf("") },
        user_weights: BTreeMap::new(),
        default_lifetime: None,
        no_preemption: false,
        no_inner_preemption: false,
    };
    declared(reader, &cluster, &Scope::declared("root".to_owned()), &above_root)
}

fn declared(reader: &mut Reader, cluster: &Cluster, scope: &Scope, parent: &InheritedSettings) -> QueuePolicy {
    let names = child_names(reader, scope);
    let creates = creation::mode(reader, scope);
    let is_parent = scope.is_root() || !names.is_empty() || creates.is_some();
    let mut branch = settings(reader, cluster, scope, parent, is_parent);
    if is_parent {
        let child = |name| declared(reader, cluster, &Scope::declared(format!("{}.{name}", scope.path)), &branch);
        let children: Vec<QueuePolicy> = names.iter().map(child).collect();
        capacities::check_children(reader, cluster, scope, &branch.queue, &children);
        let auto_creation = creates.map(|origin| creation::read(reader, cluster, scope, &branch, origin, &names));
        branch.queue.kind = QueueKind::Parent { children, auto_creation };
    }
    branch.queue
}

fn child_names(reader: &mut Reader, scope: &Scope) -> Vec<String> {
    let key = scope.key(reader, keys::CHILDREN);
    let mut names = reader.get(&key, value::list_of(queue_name));
    let (listed, mut seen) = (names.len(), BTreeSet::new());
    names.retain(|name| seen.insert(name.clone()));
    if names.len() < listed {
        reader.warn(&key, "lists a queue twice, which counts as once");
    }
    if !names.is_empty() && scope.path.split('.').count() >= MAX_DEPTH {
        reader.error(&key, format!("queues nest more than {MAX_DEPTH} deep"));
        names.clear();
    }
    names
}

fn queue_name(name: &str) -> Parsed<String> {
    match name.chars().find(|c| matches!(c, '.' | '<' | '>')) {
        Some(sign) => Err(format!("the name `{name}` cannot hold `{sign}`; list each child by its own name")),
        None => Ok(name.to_owned()),
    }
}

/// Everything about a queue but its children.
pub(super) fn settings(
    reader: &mut Reader,
    cluster: &Cluster,
    scope: &Scope,
    parent: &InheritedSettings,
    is_parent: bool,
) -> InheritedSettings {
    let mut branch = InheritedSettings { queue: QueuePolicy::leaf(scope.name()), ..parent.clone() };
    let queue = &mut branch.queue;
    queue.rank = rank(reader, scope, is_parent.then_some(parent.queue.rank));
    queue.priority = reader.get(&scope.key(reader, keys::PRIORITY), value::int);
    set_state(reader, scope, queue, &parent.queue);
    access::set_labels(reader, cluster, scope, queue, &parent.queue, is_parent);
    access::set_acls(reader, cluster, scope, queue, is_parent);
    capacities::set(reader, cluster, scope, queue, is_parent);
    limits::set(reader, cluster, scope, &mut branch, &parent.queue, is_parent);

    let mut flag = |key, inherited| reader.lenient_flag(&scope.key(reader, key)).unwrap_or(inherited);
    branch.no_preemption = flag(keys::NO_PREEMPTION, parent.no_preemption);
    branch.no_inner_preemption = flag(keys::NO_INNER_PREEMPTION, parent.no_inner_preemption);
    branch.queue.preemption.by_others = cluster.preempts && !branch.no_preemption;
    branch.queue.preemption.by_own = cluster.preempts_within && !branch.no_preemption && !branch.no_inner_preemption;
    branch
}

fn set_state(reader: &mut Reader, scope: &Scope, queue: &mut QueuePolicy, parent: &QueuePolicy) {
    let key = scope.key(reader, keys::STATE);
    let is_stopped = reader.optional(&key, |text| value::one_of(text, &[("RUNNING", false), ("STOPPED", true)]));
    if let (Some(false), Some(cause)) = (is_stopped, &parent.stopped) {
        reader.warn(&key, format!("the queue is stopped all the same, by {cause}"));
    }
    queue.stopped =
        if is_stopped == Some(true) { Some(reader.effective(&key).origin()) } else { parent.stopped.clone() };
}

/// `inherited` is the grandparent's rule if this is a parent, and `None` for a leaf.
fn rank(reader: &mut Reader, scope: &Scope, inherited: Option<RankRule>) -> RankRule {
    let fair = RankRule::Fair { size_based: reader.is_on(&scope.key(reader, keys::SIZE_BASED)) };
    let words = [
        ("fifo", RankRule::Fifo),
        ("fair", fair),
        ("utilization", RankRule::Utilization),
        ("priority-utilization", RankRule::PriorityUtilization),
    ];
    let rule = |text: &str| match value::class_name(text) {
        "fifo-with-partitions" | "fifo-for-pending-apps" => Ok(RankRule::Fifo),
        class if class.starts_with("FifoOrderingPolicy") => Ok(RankRule::Fifo),
        "FairOrderingPolicy" => Ok(fair),
        _ => value::one_of(text, &words),
    };
    let key = scope.key(reader, keys::ORDERING);
    let orders_queues = |rule| matches!(rule, RankRule::Utilization | RankRule::PriorityUtilization);
    match (reader.optional(&key, rule), inherited) {
        (Some(rule), _) if orders_queues(rule) == inherited.is_some() => return rule,
        (Some(_), Some(_)) => reader.warn(&key, "ignored: it orders applications, and this is a parent queue"),
        (Some(_), None) => reader.warn(&key, "ignored: it orders child queues, and this is a leaf"),
        (None, _) => {}
    }
    inherited.unwrap_or(RankRule::Fifo)
}
