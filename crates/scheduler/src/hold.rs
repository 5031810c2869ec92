//! Holds: room kept on a node while it drains for an ask that does not fit yet. They are heddle's reservations.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::time::Duration;

use heddle_model::{Resources, Timestamp};

use crate::class::Class;
use crate::table::{AskIx, HoldIx, NodeIx};

pub const FIRST_TIMEOUT: Duration = Duration::from_secs(4);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(512);

pub fn doubled(timeout: Duration) -> Duration {
    (timeout * 2).min(LONGEST_TIMEOUT)
}

pub struct Hold {
    pub ask: AskIx,
    pub node: NodeIx,
    pub seq: u32,
    /// The node's free room when the shortfall last shrank.
    pub free: Resources,
    /// A hold's moves on each time its shortfall shrinks. A claim's is fixed.
    pub lapses_at: Timestamp,
    /// Preemption is making the room.
    pub claim: bool,
}

/// By class, then by age.
pub type HoldKey = (Class, u32, HoldIx);

/// The holds of one partition.
#[derive(Default)]
pub struct Holds {
    order: BTreeSet<HoldKey>,
    claims: usize,
    /// Asks whose holds lapsed. They get the next ones.
    pub lapsed_asks: VecDeque<AskIx>,
    /// A hold has just lapsed, so this pass makes none.
    pub lapsing: bool,
}

impl Holds {
    pub fn insert(&mut self, key: HoldKey, claim: bool) {
        self.order.insert(key);
        self.claims += usize::from(claim);
    }

    pub fn remove(&mut self, key: HoldKey, claim: bool) {
        self.order.remove(&key);
        self.claims -= usize::from(claim);
    }

    pub fn first_after(&self, from: Bound<HoldKey>) -> Option<HoldKey> {
        self.order.range((from, Bound::Unbounded)).next().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = HoldKey> {
        self.order.iter().copied()
    }

    /// Holds that are not claims cover at most a tenth of the nodes.
    pub fn may_add(&self, nodes: usize) -> bool {
        !self.lapsing && self.order.len() - self.claims < (nodes / 10).max(1)
    }
}
