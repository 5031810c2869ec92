//! Listings that pollers share. However many poll, each listing takes at most a fortieth of the core's time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::{ApplicationReport, ContainerReport, NodeCounts, NodeReport, QueueView, QueueWhy};
use heddle_model::{AttemptId, Name, NodeId, Resources};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::error::Outcome;

/// After a snapshot, the core makes no other of its kind for this many times as long as that one took.
const PAUSE_FACTOR: u32 = 40;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Readers wait out the pause after one that took no longer than this, so a small cluster is never shown out of date.
const CHEAP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Snapshots {
    /// Administrators all see the same, so theirs has no name.
    pub applications: Snapshot<Option<Name>, Vec<ApplicationReport>>,
    pub containers: Snapshot<(Name, AttemptId), Vec<ContainerReport>>,
    pub nodes: Snapshot<(), Vec<NodeReport>>,
    pub node_labels: Snapshot<(), BTreeMap<NodeId, Name>>,
    pub queues: Snapshot<(), Queues>,
    pub queue_reasons: Snapshot<String, QueueWhy>,
    /// When the core is next free for a question that no one else shares.
    next_question: Mutex<Option<Instant>>,
}

pub(crate) struct Queues {
    pub root: QueueView,
    pub nodes: NodeCounts,
    pub largest_container: Resources,
    pub preempts: bool,
}

pub(super) struct Snapshot<Key, T>(Mutex<Option<Taken<Key, T>>>);

struct Taken<Key, T> {
    key: Key,
    value: Arc<T>,
    begun: Instant,
    cost: Duration,
    pause_ends: Instant,
}

impl<Key, T> Default for Snapshot<Key, T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Key: PartialEq, T> Snapshot<Key, T> {
    /// `take` also tells how long it kept the core busy.
    pub async fn get(&self, key: Key, take: impl Future<Output = Outcome<(T, Duration)>>) -> Outcome<Arc<T>> {
        let arrived = Instant::now();
        let mut kept = self.0.lock().await;
        if let Some(last) = &*kept {
            let will_do = last.begun > arrived || last.cost > CHEAP && arrived < last.pause_ends;
            if will_do && last.key == key {
                return Ok(last.value.clone());
            }
            sleep_until(last.pause_ends).await;
        }
        let (begun, (value, cost)) = (Instant::now(), take.await?);
        let (value, pause_ends) = (Arc::new(value), Instant::now() + pause_after(cost));
        Ok(kept.insert(Taken { key, value, begun, cost, pause_ends }).value.clone())
    }

    async fn drop_if_stale(&self) {
        self.0.lock().await.take_if(|last| last.pause_ends <= Instant::now());
    }
}

impl Snapshots {
    pub async fn drop_stale(&self) {
        self.applications.drop_if_stale().await;
        self.containers.drop_if_stale().await;
        self.nodes.drop_if_stale().await;
        self.node_labels.drop_if_stale().await;
        self.queues.drop_if_stale().await;
        self.queue_reasons.drop_if_stale().await;
    }

    /// For a costly question that is not shared. Askers take turns, and wait once the pauses that they owe add up.
    pub async fn throttled<T>(&self, question: impl Future<Output = Outcome<(T, Duration)>>) -> Outcome<T> {
        let mut turn = self.next_question.lock().await;
        if let Some(time) = turn.filter(|time| *time > Instant::now()) {
            sleep_until(time).await;
        }
        let (answer, cost) = question.await?;
        let earliest = Instant::now() - LONGEST_PAUSE;
        *turn = Some(turn.map_or(earliest, |last| last.max(earliest)) + pause_after(cost));
        Ok(answer)
    }
}

fn pause_after(cost: Duration) -> Duration {
    LONGEST_PAUSE.min(cost * PAUSE_FACTOR)
}

impl Queues {
    /// Parents first, each with its depth.
    pub fn all(&self) -> Vec<(usize, &QueueView)> {
        let (mut all, mut rest) = (Vec::new(), vec![(0, &self.root)]);
        while let Some((depth, queue)) = rest.pop() {
            rest.extend(queue.children.iter().rev().map(|child| (depth + 1, child)));
            all.push((depth, queue));
        }
        all
    }
}
