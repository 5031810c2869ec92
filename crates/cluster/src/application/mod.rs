//! Applications, from submission to summary.

mod attempt;
mod calls;
mod lifecycle;
mod meter;
mod report;
mod restore;
mod store;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_model::{Acl, ApplicationId, ContainerId, Name, Timestamp};
use heddle_scheduler::{AppIx, AskRow, Place};
use rustc_hash::FxHashMap;

pub use attempt::{Attempt, AttemptState, MasterAddress};
pub use lifecycle::Drain;
pub use meter::UsageReport;
pub use report::{ApplicationFilter, ApplicationReport, AttemptReport, Page};
pub use store::{Applications, Summary};

use crate::node::NodeKey;
use crate::{Completion, LogSource};

/// The most of any diagnostics that is kept. The end is kept, as that is where the cause is.
const MAX_DIAGNOSTICS: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Submission {
    pub id: ApplicationId,
    pub description: Description,
    /// Empty or `default` leaves the choice to the queue mappings.
    pub queue: Name,
    pub priority: Option<i32>,
    /// What the master's container must be: one `Anywhere` row, and any hosts or racks. Empty if it is unmanaged.
    pub master: Vec<AskRow>,
    /// Zero means the default.
    pub max_attempts: u32,
    /// Failures older than this do not count against `max_attempts`.
    pub failure_window: Option<Duration>,
    /// Whether containers outlive a failed attempt.
    pub keep_containers: bool,
    pub lifetime: Option<Duration>,
    /// Whatever the shell needs to launch the master.
    pub launch: Bytes,
    /// Whatever the shell puts into each of its container tokens.
    pub token_context: Bytes,
}

/// What is remembered of a submission after the application ends.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub name: Name,
    pub kind: Name,
    pub tags: BTreeSet<Name>,
    /// The partition of its asks that name none, in place of the queue's default.
    pub label: Option<Name>,
    /// Besides the owner, and the administrators of the queue and of the cluster.
    pub view_acl: Acl,
    pub modify_acl: Acl,
}

#[derive(Debug)]
pub struct Identity {
    pub id: ApplicationId,
    pub user: Name,
    pub token_context: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplicationState {
    Accepted,
    Running,
    /// Its master has unregistered, whatever the status that it gave.
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinalStatus {
    #[default]
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

/// An application that still has, or may get, containers.
pub struct Application {
    pub ix: AppIx,
    pub identity: Arc<Identity>,
    pub attempt: Attempt,
    /// Containers of earlier attempts than this are being released, and no one hears of their ends.
    pub oldest_kept_attempt: i32,
    pub completions: VecDeque<Completion>,
    /// The nodes that it has had containers on, each with the generation of the last token sent for it, or zero.
    pub nodes: FxHashMap<NodeKey, u32>,
    pub meter: meter::Meter,
    pub description: Arc<Description>,
    pub submission: Submission,
    pub submitted: Timestamp,
    /// When its first master was launched.
    pub launched: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub max_lifetime: Option<Duration>,
    pub earlier_attempts: VecDeque<AttemptReport>,
    /// When each attempt that counts against the limit failed.
    pub failures: Vec<Timestamp>,
    pub failed_hosts: BTreeSet<Name>,
    pub failed_task: Option<LogSource>,
    pub restored: Option<Box<restore::Restored>>,
}

impl Application {
    pub fn id(&self) -> ApplicationId {
        self.identity.id
    }

    pub fn is_unmanaged(&self) -> bool {
        self.submission.master.is_empty()
    }

    /// Whether this container was given to any of its masters.
    pub fn was_master(&self, id: ContainerId) -> bool {
        let masters = self.earlier_attempts.iter().map(|attempt| &attempt.master).chain([&self.attempt.master]);
        let known = masters.flatten().map(|(master, _)| *master).find(|master| master.attempt == id.attempt);
        // After a restart, stock YARN gives the number 1 to the next container of an attempt that has its master.
        let is_first = id.sequence() == 1 && known.is_none_or(|master| id.epoch() <= master.epoch());
        !self.is_unmanaged() && (is_first || known == Some(id))
    }

    /// For a container from before a restart.
    pub fn note_end(&mut self, id: ContainerId) {
        self.restored.iter_mut().for_each(|restored| _ = restored.ended.insert(id));
    }
}

impl Submission {
    /// With every option at its default.
    pub fn unmanaged(id: ApplicationId, queue: &str, description: Description) -> Self {
        Self {
            id,
            description,
            queue: queue.into(),
            priority: None,
            master: Vec::new(),
            max_attempts: 0,
            failure_window: None,
            keep_containers: false,
            lifetime: None,
            launch: Bytes::new(),
            token_context: Bytes::new(),
        }
    }
}

impl Description {
    pub fn apply_label(&self, rows: &mut [AskRow]) {
        for row in rows.iter_mut().filter(|row| self.label.is_some() && row.place == Place::Anywhere { label: None }) {
            row.place = Place::Anywhere { label: self.label.clone() };
        }
    }
}

/// The last [`MAX_DIAGNOSTICS`] bytes.
pub fn capped(text: &str) -> Name {
    match text.len().checked_sub(MAX_DIAGNOSTICS) {
        None | Some(0) => text.into(),
        Some(excess) => format!("...{}", &text[text.ceil_char_boundary(excess)..]).into(),
    }
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl fmt::Display for FinalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}
