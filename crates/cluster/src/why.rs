//! Answers to "why?", for an application, a queue or a node.

use heddle_model::{ApplicationId, Name, Resources};
use heddle_scheduler::{QueueView, Reason};

use crate::application::ApplicationReport;
use crate::container::LogSource;
use crate::node::NodeReport;

#[derive(Clone, Debug)]
pub struct Holder {
    pub id: ApplicationId,
    pub user: Name,
    pub name: Name,
    pub queue: Name,
    pub amount: Resources,
}

/// The largest holders first.
#[derive(Clone, Debug, Default)]
pub struct Holders {
    pub largest: Vec<Holder>,
    /// With those that are not listed.
    pub count: usize,
}

#[derive(Clone, Debug)]
pub struct Why {
    /// Its `reason` is what binds now, and its `diagnostics` say that, or why it ended, in words.
    pub report: ApplicationReport,
    pub holders: Holders,
    /// The last master, then the last task that failed by itself.
    pub log_sources: Vec<LogSource>,
}

/// The applications of a queue that wait for one kind of reason.
#[derive(Clone, Debug)]
pub struct Waiters {
    pub count: usize,
    /// The first of them, with its reason and that in words.
    pub example: ApplicationId,
    pub reason: Reason,
    pub words: String,
}

#[derive(Clone, Debug)]
pub struct QueueWhy {
    pub queue: QueueView,
    /// The commonest reason first.
    pub waiters: Vec<Waiters>,
    /// How many applications were past the limit of one answer.
    pub unexplained: usize,
    pub holders: Holders,
}

#[derive(Clone, Debug)]
pub struct NodeWhy {
    pub node: NodeReport,
    /// Whether it takes containers and, if not, what keeps it from that.
    pub words: String,
    pub holders: Holders,
    pub held_for: Holders,
}
