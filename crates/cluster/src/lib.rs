//! The core: lifecycles of applications, attempts, containers and nodes, on top of the scheduler.
//!
//! [`Cluster`] has no locks, threads, clocks, sockets or randomness. A shell drives it in batches:
//!
//! 1. for each event, in order of arrival: [`Cluster::set_time`] to its arrival, then the method for the event;
//! 2. [`Cluster::step`], which fires timers, places containers and answers the batch's `allocate` calls;
//! 3. [`Cluster::take_effects`], then sleep until the next event or [`Cluster::next_step_at`].
//!
//! A shell with a store holds each answer back until the record that [`Cluster::take_required_record`] names is stored.

mod application;
mod container;
mod effect;
mod error;
mod history;
mod master;
mod node;
mod recovery;
mod saved;
mod settings;
mod timers;
mod why;

use std::collections::{BTreeMap, VecDeque};

use heddle_model::policy::Policy;
use heddle_model::{Acl, ApplicationId, Caller, Name, Timestamp};
use heddle_scheduler::{AppIx, Decision, Scheduler, TICK};

pub use application::{
    ApplicationFilter, ApplicationReport, ApplicationState, AttemptReport, AttemptState, Description, FinalStatus,
    Identity, MasterAddress, Page, Submission, Summary, UsageReport, capped,
};
pub use container::{Completion, ContainerReport, Grant, exit_status};
pub use effect::{CallId, Effect, MasterLaunch, Notice};
pub use error::CallError;
pub use heddle_scheduler::{
    AdmissionError, ApplicationCounts, AskError, AskKey, AskRow, Cause, Foundling, LabelError, LabelView, MappingError,
    PartitionView, Place, QueueRights, QueueState, QueueView, Reason, ReloadError, Remedy, Shortfall, Usage, Value,
};
pub use history::{Record, Run, Wave};
pub use master::{
    AllocateReply, AllocateRequest, GrantGroup, Granted, Outcome, Registered, Resize, ResizeKind, ResizeRefusal,
    ResizeRequest, Warning,
};
pub use node::{
    ContainerStatus, Decommission, Health, Heartbeat, HeartbeatReply, HostLists, NodeAddress, NodeCounts, NodeOrders,
    NodeRefusal, NodeRegistration, NodeReport, NodeState,
};
pub use saved::{ApplicationProgress, Saved, SavedApplication, SavedNode, SavedState};
pub use settings::Settings;
pub use why::{Holder, Holders, LogSource, NodeWhy, QueueWhy, Waiters, Why};

use application::{Applications, Drain};
use container::Lives;
use history::History;
use node::Nodes;
use recovery::Recovery;
use saved::Unstored;
use timers::Timers;

/// What one step may do. The rest continues in the next.
const PLACEMENTS_PER_STEP: usize = 4096;
const RELEASES_PER_STEP: usize = 1024;

pub struct Cluster {
    settings: Settings,
    scheduler: Scheduler,
    started: Timestamp,
    now: Timestamp,
    next_tick: Timestamp,
    /// The last step ran out of budget.
    unfinished: bool,
    timers: Timers,

    applications: Applications,
    nodes: Nodes,
    lives: Lives,
    history: History,
    /// Ended attempts and applications whose containers are still being released.
    drains: VecDeque<Drain>,
    /// Applications whose `allocate` is answered at the end of this step.
    callers: Vec<AppIx>,
    /// Rises when node tokens must be sent again.
    token_generation: u32,
    unstored: Unstored,
    store_trouble: Option<Name>,
    recovery: Option<Box<Recovery>>,
    effects: Vec<Effect>,
}

impl Cluster {
    pub fn new(settings: Settings, policy: Policy, now: Timestamp) -> Self {
        Self {
            scheduler: Scheduler::new(policy, settings.heartbeat_interval, now),
            settings,
            started: now,
            now,
            next_tick: now + TICK,
            unfinished: false,
            timers: Timers::default(),
            applications: Applications::default(),
            nodes: Nodes::default(),
            lives: Lives::default(),
            history: History::default(),
            drains: VecDeque::new(),
            callers: Vec::new(),
            token_generation: 1,
            unstored: Unstored::default(),
            store_trouble: None,
            recovery: None,
            effects: Vec::new(),
        }
    }

    /// Time never runs backwards: an earlier one is ignored.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        self.scheduler.set_time(self.now);
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Does a bounded amount of what the events so far, and the time, call for.
    pub fn step(&mut self) {
        let mut budget = RELEASES_PER_STEP;
        if self.next_tick <= self.now && self.fire_timers(&mut budget) {
            self.next_tick = self.now + TICK;
            self.review_recovery();
            self.scheduler.tick();
            self.carry_out_decisions();
            self.lives.shrink(&self.scheduler);
        }
        self.continue_drains(&mut budget);
        self.unfinished = self.scheduler.place(PLACEMENTS_PER_STEP) || !self.drains.is_empty();
        self.carry_out_decisions();
        self.answer_callers();
    }

    /// When [`Self::step`] is next due if no event comes. It may be now.
    pub fn next_step_at(&self) -> Timestamp {
        let next = self.scheduler.next_timer().map_or(self.next_tick, |timer| timer.min(self.next_tick));
        if self.unfinished { self.now } else { next.max(self.now) }
    }

    pub fn take_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.drain(..)
    }

    fn carry_out_decisions(&mut self) {
        for decision in self.scheduler.take_decisions() {
            match decision {
                Decision::MasterPlaced(container) => self.launch_master(container),
                Decision::Grown { container, from } => self.note_growth(container, from),
                Decision::Preempt(container) => self.preempt(container),
            }
        }
    }

    /// Queues, labels and totals are read here.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// A queue with `depth` levels of children.
    pub fn queue(&mut self, name: &str, depth: usize) -> Result<QueueView, MappingError> {
        self.scheduler.queue_view(name, depth)
    }

    /// Swaps in a new policy, or changes nothing.
    pub fn reload(&mut self, policy: Policy) -> Result<(), ReloadError> {
        self.scheduler.reload(policy)
    }

    pub fn set_admin_acl(&mut self, acl: Acl) {
        self.settings.admin_acl = acl;
    }

    pub fn is_admin(&self, caller: &Caller) -> bool {
        !self.settings.acls_enabled || self.settings.admin_acl.allows(caller)
    }

    /// Has each master sent a new token for every node, with its next container there.
    pub fn reissue_node_tokens(&mut self) {
        self.token_generation += 1;
    }

    /// Describes the first count or index that disagrees with what exists.
    pub fn audit(&self) -> Result<(), String> {
        self.scheduler.audit()?;
        self.audit_nodes()?;
        self.audit_applications()
    }

    /// An application with an ask that nothing refuses. After a tick whose work is finished, there must be none.
    pub fn overlooked(&mut self) -> Option<ApplicationId> {
        self.scheduler.overlooked().map(|app| self.applications[app].id())
    }

    /// A live application's place in [`Self::scheduler`].
    pub fn index_of(&self, id: ApplicationId) -> Option<AppIx> {
        self.applications.find_live(id).map(|app| app.ix)
    }

    /// Why one application waits, without the search for a remedy.
    pub fn cause_of(&mut self, id: ApplicationId) -> Option<Cause> {
        self.scheduler.cause_of(self.index_of(id)?)
    }

    /// Why each waiting application waits.
    pub fn reasons(&mut self) -> BTreeMap<ApplicationId, Reason> {
        let live: Vec<_> = self.applications.live().map(|app| (app.id(), app.ix)).collect();
        live.into_iter().filter_map(|(id, app)| Some((id, self.scheduler.explain(app)?))).collect()
    }
}
