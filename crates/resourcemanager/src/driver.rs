//! The one task that owns the cluster, and the inbox through which everything else reaches it.

use std::pin::pin;
use std::sync::Arc;

use heddle_cluster::{AllocateReply, AllocateRequest, CallError, CallId, Cluster, Effect, NodeState, Notice, Page};
use heddle_model::{AttemptId, Timestamp};
use heddle_store::Lease;
use slab::Slab;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep_until;

use crate::clock::Clock;
use crate::journal::Journal;
use crate::launcher;
use crate::shell::Shell;

/// Callers beyond this wait for a place, in order.
const INBOX: usize = 16_384;
/// How many events are applied before the next placement.
const BATCH: usize = 128;

type Allocation = Result<Arc<AllocateReply>, CallError>;

pub(crate) struct Event {
    arrived: Timestamp,
    work: Work,
}

enum Work {
    Run(Box<dyn FnOnce(&mut Cluster) + Send>),
    Allocate(AttemptId, Box<AllocateRequest>, oneshot::Sender<Allocation>),
}

/// The way in. A call returns once it has been applied, and what its answer tells of is stored.
pub(crate) struct Core {
    inbox: mpsc::Sender<Event>,
    pub(crate) clock: Clock,
    pub(crate) journal: Journal,
}

pub(crate) fn channel(clock: Clock, journal: Journal) -> (Core, mpsc::Receiver<Event>) {
    let (inbox, events) = mpsc::channel(INBOX);
    (Core { inbox, clock, journal }, events)
}

impl Core {
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce(&mut Cluster) -> T + Send + 'static) -> T {
        let work = |cluster: &mut Cluster| (work(cluster), cluster.take_required_record());
        let (value, record) = self.ask(|answer| Work::Run(Box::new(|cluster| drop(answer.send(work(cluster)))))).await;
        if record > 0 {
            // Boxed, so that a heartbeat's future does not carry its size.
            Box::pin(self.journal.wait_for(record)).await;
        }
        value
    }

    pub(crate) async fn allocate(&self, attempt: AttemptId, request: AllocateRequest) -> Allocation {
        self.ask(|answer| Work::Allocate(attempt, Box::new(request), answer)).await
    }

    /// Gathers up to `limit` entries, a page at a time, so that other callers are served in between.
    pub(crate) async fn list<T: Send + 'static, Cursor: Send + 'static>(
        &self,
        limit: usize,
        page: impl Fn(&mut Cluster, Option<Cursor>) -> Result<Page<T, Cursor>, CallError> + Clone + Send + 'static,
    ) -> Result<Vec<T>, CallError> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page = page.clone();
            let Page { entries, next } = self.run(move |cluster| page(cluster, after)).await?;
            all.extend(entries.into_iter().take(limit - all.len()));
            if next.is_none() || all.len() == limit {
                return Ok(all);
            }
            after = next;
        }
    }

    async fn ask<T>(&self, work: impl FnOnce(oneshot::Sender<T>) -> Work) -> T {
        let (answer, answered) = oneshot::channel();
        let _ = self.inbox.send(Event { arrived: self.clock.now(), work: work(answer) }).await;
        match answered.await {
            Ok(value) => value,
            // The daemon is stopping, and is about to close the caller's connection.
            Err(_) => std::future::pending().await,
        }
    }
}

pub(crate) struct Driver {
    cluster: Cluster,
    inbox: mpsc::Receiver<Event>,
    shell: Arc<Shell>,
    /// By call id.
    masters_waiting: Slab<oneshot::Sender<Allocation>>,
    calls_to_nodes: JoinSet<()>,
}

impl Driver {
    pub(crate) fn new(cluster: Cluster, inbox: mpsc::Receiver<Event>, shell: Arc<Shell>) -> Self {
        Self { cluster, inbox, shell, masters_waiting: Slab::new(), calls_to_nodes: JoinSet::new() }
    }

    /// Returns if the lease has run out. Nothing is applied or decided after that.
    pub(crate) async fn run(mut self, lease: Lease) {
        let shell = self.shell.clone();
        let clock = &shell.core.clock;
        let mut batch = Vec::with_capacity(BATCH);
        let mut due = self.cluster.next_step_at();
        let mut timer = pin!(sleep_until(clock.instant_of(due)));
        loop {
            // The time runs ahead of arrivals only when none is waiting, so a backlog expires no one.
            tokio::select! {
                biased;
                _ = self.inbox.recv_many(&mut batch, BATCH) => {
                    if !lease.is_held() {
                        return;
                    }
                    self.cluster.set_stored(shell.core.journal.stored());
                    batch.drain(..).for_each(|event| self.apply(event));
                }
                () = yield_now(), if due <= self.cluster.now() => self.cluster.set_time(clock.now()),
                () = &mut timer, if due > self.cluster.now() => self.cluster.set_time(clock.now()),
            }
            if !lease.is_held() {
                return;
            }
            self.cluster.step();
            self.carry_out_effects();
            let next = self.cluster.next_step_at();
            if next != due {
                due = next;
                timer.as_mut().reset(clock.instant_of(due));
                clock.follow_time_of_day();
                while self.calls_to_nodes.try_join_next().is_some() {}
            }
        }
    }

    fn apply(&mut self, Event { arrived, work }: Event) {
        self.cluster.set_time(arrived);
        match work {
            Work::Run(work) => work(&mut self.cluster),
            Work::Allocate(attempt, request, answer) => {
                self.cluster.allocate(CallId(self.masters_waiting.insert(answer) as u64), attempt, *request);
            }
        }
    }

    fn carry_out_effects(&mut self) {
        for effect in self.cluster.take_effects() {
            match effect {
                Effect::Reply { call, result } => drop(self.masters_waiting.remove(call.0 as usize).send(result)),
                Effect::LaunchMaster(launch) => {
                    self.calls_to_nodes.spawn(launcher::start_master(self.shell.clone(), launch));
                }
                Effect::StopMaster { container, node, user } => {
                    self.calls_to_nodes.spawn(launcher::stop_master(self.shell.clone(), container, node, user));
                }
                Effect::Store(record) => self.shell.core.journal.append(record),
                Effect::Notice(
                    notice @ (Notice::AttemptFailed { .. }
                    | Notice::Node { state: NodeState::Lost | NodeState::Unhealthy, .. }),
                ) => tracing::warn!("{notice}"),
                Effect::Notice(notice) => tracing::info!("{notice}"),
            }
        }
    }
}
