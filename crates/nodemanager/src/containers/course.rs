//! What a container runs, and the orders that change that.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use heddle_wire::proto;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot};

use super::error::ContainerError;
use super::retry::Retries;
use crate::files::Localised;
use crate::plan::Plan;
use crate::resource::Resource;
use crate::stop::Stop;

/// A change to what a running container runs.
pub(crate) enum Change {
    Restart,
    Replace {
        plan: Box<Plan>,
        can_roll_back: bool,
    },
    RollBack,
    Commit,
    /// Each file as it was asked for, and as it was read.
    AddFiles(Vec<proto::LocalResourceEntry>, Vec<(String, Resource)>),
}

pub(super) enum Order {
    Signal(Signal),
    Change(Change, oneshot::Sender<Result<(), ContainerError>>),
}

pub(super) struct Controls {
    pub stop: Arc<Stop>,
    pub orders: mpsc::Sender<Order>,
}

impl Controls {
    pub fn signal(&self, signal: Signal) {
        let _ = self.orders.try_send(Order::Signal(signal));
    }

    /// No answer comes if the container ends first, or has too many orders waiting.
    pub fn change(&self, change: Change) -> oneshot::Receiver<Result<(), ContainerError>> {
        let (answer, answered) = oneshot::channel();
        let _ = self.orders.try_send(Order::Change(change, answer));
        answered
    }
}

/// What a container runs, and how far it has come.
pub(super) struct Course {
    pub plan: Arc<Plan>,
    /// What a rollback would return to.
    pub previous: Option<Arc<Plan>>,
    pub retries: Retries,
    /// Whether the process, if there is one, is of an earlier plan.
    pub is_changing: bool,
    /// Every copy that the working directory has a link to.
    pub held: HashMap<PathBuf, Localised>,
    /// Whether it comes from an earlier daemon.
    pub is_recovered: bool,
    /// The files that such a daemon was adding.
    pub unfinished_additions: Vec<(String, Resource)>,
}

impl Course {
    pub fn new(plan: Plan) -> Self {
        let (plan, retries, held) = (Arc::new(plan), Retries::default(), HashMap::new());
        Self {
            plan,
            previous: None,
            retries,
            is_changing: false,
            held,
            is_recovered: false,
            unfinished_additions: Vec::new(),
        }
    }

    pub fn hold(&mut self, copies: impl IntoIterator<Item = Localised>) {
        self.held.extend(copies.into_iter().map(|copy| (copy.path().to_owned(), copy)));
    }
}
