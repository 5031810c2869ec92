//! Listings that all readers share. However many poll, each listing takes at most a fortieth of the core's time.

use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::{
    ApplicationFilter, ApplicationReport, Cluster, ContainerReport, NodeCounts, NodeReport, Page, QueueView, QueueWhy,
};
use heddle_model::{AttemptId, Name, Resources};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Site;
use heddle_http::call::Call;
use heddle_http::error::{Answer, Failure};

/// After a snapshot, the core makes no other of its kind for this many times as long as that one took.
const REST: u32 = 40;
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Readers wait out the rest after one that took no longer than this, so a small cluster is never shown out of date.
const CHEAP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Snapshots {
    /// Administrators all see the same, so theirs has no name.
    applications: Snapshot<Option<Name>, Vec<ApplicationReport>>,
    containers: Snapshot<(Name, AttemptId), Vec<ContainerReport>>,
    nodes: Snapshot<(), Vec<NodeReport>>,
    queues: Snapshot<(), Queues>,
    queue_reasons: Snapshot<String, QueueWhy>,
    /// When the core is next free for a question that no one else shares.
    next_question: Mutex<Option<Instant>>,
}

pub(super) struct Queues {
    pub root: QueueView,
    pub nodes: NodeCounts,
    pub largest_container: Resources,
    pub preempts: bool,
}

struct Snapshot<Key, T>(Mutex<Option<Taken<Key, T>>>);

struct Taken<Key, T> {
    key: Key,
    value: Arc<T>,
    begun: Instant,
    cost: Duration,
    rests_until: Instant,
}

impl<Key, T> Default for Snapshot<Key, T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Key: PartialEq, T> Snapshot<Key, T> {
    /// `take` also tells how long it kept the core busy.
    async fn get(&self, key: Key, take: impl Future<Output = Answer<(T, Duration)>>) -> Answer<Arc<T>> {
        let arrived = Instant::now();
        let mut kept = self.0.lock().await;
        if let Some(last) = &*kept {
            let will_do = last.begun > arrived || last.cost > CHEAP && arrived < last.rests_until;
            if will_do && last.key == key {
                return Ok(last.value.clone());
            }
            sleep_until(last.rests_until).await;
        }
        let (begun, (value, cost)) = (Instant::now(), take.await?);
        Ok(kept
            .insert(Taken { key, value: Arc::new(value), begun, cost, rests_until: Instant::now() + rest_after(cost) })
            .value
            .clone())
    }

    async fn drop_if_stale(&self) {
        self.0.lock().await.take_if(|last| last.rests_until <= Instant::now());
    }
}

impl Snapshots {
    /// Gives the memory back once no one is looking.
    pub async fn drop_stale(&self) {
        self.applications.drop_if_stale().await;
        self.containers.drop_if_stale().await;
        self.nodes.drop_if_stale().await;
        self.queues.drop_if_stale().await;
        self.queue_reasons.drop_if_stale().await;
    }
}

impl Site {
    /// Oldest first.
    pub(super) async fn applications(&self, call: &Call) -> Answer<Arc<Vec<ApplicationReport>>> {
        let caller = Arc::new(self.backend.identify(call.identity.user.clone()).await);
        let asker = caller.clone();
        let audience = self.run(move |cluster| (!cluster.is_admin(&asker)).then(|| asker.user.clone())).await;
        let all = ApplicationFilter::default;
        let take = self.gather(move |cluster, after| Ok(cluster.applications(&caller, &all(), after)));
        self.snapshots.applications.get(audience, take).await
    }

    pub(super) async fn containers(&self, call: &Call, attempt: AttemptId) -> Answer<Arc<Vec<ContainerReport>>> {
        let caller = Arc::new(self.backend.identify(call.identity.user.clone()).await);
        let take = self.gather(move |cluster, after| Ok(cluster.containers(&caller, attempt, after)?));
        self.snapshots.containers.get((call.identity.user.clone(), attempt), take).await
    }

    /// In order of id.
    pub(super) async fn nodes(&self) -> Answer<Arc<Vec<NodeReport>>> {
        self.snapshots.nodes.get((), self.gather(|cluster, after| Ok(cluster.nodes(&[], after.as_ref())))).await
    }

    pub(super) async fn queues(&self) -> Answer<Arc<Queues>> {
        let take = self.timed(|cluster| {
            let root = cluster.queue("root", usize::MAX).map_err(heddle_cluster::CallError::from)?;
            let policy = cluster.scheduler().policy();
            let (largest_container, preempts) = (policy.sizes.maximum.value, policy.preemption.is_some());
            Ok(Queues { root, nodes: cluster.node_counts(), largest_container, preempts })
        });
        self.snapshots.queues.get((), take).await
    }

    pub(super) async fn why_queue(&self, name: &str) -> Answer<Arc<QueueWhy>> {
        let queue = name.to_owned();
        let take = self.timed(move |cluster| cluster.why_queue(&queue).map_err(Failure::not_found));
        self.snapshots.queue_reasons.get(name.to_owned(), take).await
    }

    /// For a costly question about `subject`. Askers take turns, and wait once the rests that they owe add up.
    pub(super) async fn rationed<Subject: Send + 'static, T: Send + 'static>(
        &self,
        subject: Subject,
        work: impl FnOnce(&mut Cluster, Subject) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let mut turn = self.snapshots.next_question.lock().await;
        if let Some(time) = turn.filter(|time| *time > Instant::now()) {
            sleep_until(time).await;
        }
        let (answer, cost) = self.timed(|cluster| work(cluster, subject)).await?;
        let earliest = Instant::now() - LONGEST_REST;
        *turn = Some(turn.map_or(earliest, |last| last.max(earliest)) + rest_after(cost));
        Ok(answer)
    }

    /// A page at a time, so that the core places in between.
    pub(super) async fn gather<T: Send + 'static, Cursor: Send + 'static>(
        &self,
        page: impl Fn(&mut Cluster, Option<Cursor>) -> Answer<Page<T, Cursor>> + Clone + Send + 'static,
    ) -> Answer<(Vec<T>, Duration)> {
        let (mut all, mut cost, mut after) = (Vec::new(), Duration::ZERO, None);
        loop {
            let page = page.clone();
            let (Page { entries, next }, took) = self.timed(move |cluster| page(cluster, after)).await?;
            all.extend(entries);
            (cost, after) = (cost + took, next);
            if after.is_none() {
                return Ok((all, cost));
            }
        }
    }

    /// By the thread's own processor time, which a busy machine does not stretch.
    async fn timed<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Cluster) -> Answer<T> + Send + 'static,
    ) -> Answer<(T, Duration)> {
        let used = || nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
        let measured = move |cluster: &mut Cluster| {
            let before = used();
            Ok((work(cluster)?, used().saturating_sub(before)))
        };
        self.run(measured).await
    }
}

fn rest_after(cost: Duration) -> Duration {
    LONGEST_REST.min(cost * REST)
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

/// The entries of a snapshot that pass `keep`, for a listing that outlives its handler.
pub(super) fn select<T>(all: &[T], keep: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..all.len()).filter(|&index| keep(&all[index])).collect()
}
