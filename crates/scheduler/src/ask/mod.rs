//! Asks: what applications want.

mod counts;
mod locality;
mod sizes;

use std::time::Duration;

use heddle_model::{Name, Resources, Timestamp};

pub use counts::Delivery;
pub use locality::{Found, Places};
pub use sizes::AskError;

use crate::Scheduler;
use crate::class::Class;
use crate::ledger::Gates;
use crate::measure::need_of;
use crate::node::Node;
use crate::placement::FIRST_PATIENCE;
use crate::rank::Rank;
use crate::ranked_set::Listing;
use crate::table::{AppIx, AskIx, ContainerIx, HoldIx, PartitionIx};

/// What a master's rows have in common when they describe the same containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskKey {
    pub priority: i32,
    pub request_id: i64,
    /// Such asks are granted as guaranteed containers, and counted apart as masters count them.
    pub opportunistic: bool,
    /// The size before rounding.
    pub asked: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The total for the key. Without a label, it goes to the queue's default partition.
    Anywhere { label: Option<Name> },
    /// A host, or a rack if it starts with a slash.
    Named(Name),
}

/// One row of a master's table. Its count replaces the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AskRow {
    pub key: AskKey,
    pub place: Place,
    pub count: u32,
    /// Whether a container may be placed at this level, and not only at the levels within it.
    pub relax: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Task,
    Master,
    /// More resources for a running container.
    Growth(ContainerIx),
}

pub struct Ask {
    pub app: AppIx,
    pub purpose: Purpose,
    pub partition: PartitionIx,
    pub class: Class,
    pub relax: bool,
    /// It is out of the rank order until something wakes it.
    pub parked: bool,
    /// The last count, less the grants delivered since.
    pub wanted: u32,
    /// How many containers the ledger shows as pending.
    pub booked: u32,
    rank: Rank,
    listing: Listing,
    pub undelivered: Vec<ContainerIx>,
    pub holds: Vec<HoldIx>,
    pub places: Option<Box<Places>>,
    pub size: Resources,
    /// The part of `size` that must fit.
    pub need: Resources,
    pub key: AskKey,
    /// How long its next hold lasts without progress.
    pub patience: Duration,
    /// Set by a lapse: it is among its partition's seniors, and gets no hold before this time.
    pub resting_until: Option<Timestamp>,
}

impl Ask {
    pub fn pending(&self) -> u32 {
        self.wanted.saturating_sub(self.undelivered.len() as u32)
    }

    /// Whether it wants more than it has been granted or holds.
    pub fn is_unmet(&self) -> bool {
        self.pending() as usize > self.holds.len()
    }

    pub fn count_grant(&mut self, container: ContainerIx, node: &Node) {
        self.undelivered.push(container);
        if let Some(places) = &mut self.places {
            places.count_grant(node);
        }
    }
}

impl Scheduler {
    /// Adds an ask that wants nothing yet.
    fn add_ask(&mut self, app: AppIx, key: AskKey, purpose: Purpose, size: Resources, partition: PartitionIx) -> AskIx {
        let need = need_of(&size, self.policy.fitted);
        let rank = Rank::of_ask(key.priority, key.request_id, self.next_seq());
        let class = self.join_class(partition, need, purpose);
        let ask = self.asks.insert(Ask {
            app,
            purpose,
            partition,
            class,
            relax: true,
            parked: false,
            wanted: 0,
            booked: 0,
            rank,
            listing: None,
            undelivered: Vec::new(),
            holds: Vec::new(),
            places: None,
            size,
            need,
            key,
            patience: FIRST_PATIENCE,
            resting_until: None,
        });
        match purpose {
            Purpose::Growth(container) => self.apps[app].growths.insert(container, ask),
            Purpose::Task | Purpose::Master => self.apps[app].asks.insert(key, ask),
        };
        ask
    }

    fn join_class(&mut self, partition: PartitionIx, need: Resources, purpose: Purpose) -> Class {
        match purpose {
            // It can use only one node, so that it fits nowhere says nothing of other asks.
            Purpose::Growth(_) => Class::OTHER,
            _ => self.partitions[partition].classes.join(need, purpose == Purpose::Master),
        }
    }

    /// Brings holds, the ledger and the rank order into line with an ask's counts, and drops it if it is spent.
    pub(crate) fn settle_ask(&mut self, ix: AskIx) {
        while self.asks[ix].holds.len() > self.asks[ix].pending() as usize {
            self.drop_newest_hold(ix);
        }
        self.rebook_ask(ix, self.asks[ix].pending());
        self.relist_ask(ix);
        let ask = &self.asks[ix];
        if ask.wanted == 0 && ask.undelivered.is_empty() {
            self.remove_ask(ix);
        }
    }

    fn rebook_ask(&mut self, ix: AskIx, pending: u32) {
        let ask = &mut self.asks[ix];
        let change = i64::from(pending) - i64::from(std::mem::replace(&mut ask.booked, pending));
        if change != 0 {
            let (app, partition, amount) = (ask.app, ask.partition, ask.size.times(change));
            self.book(app, partition, Gates::Keep, |usage| {
                usage.pending += amount;
                usage.pending_containers += change;
            });
        }
    }

    pub(crate) fn relist_ask(&mut self, ix: AskIx) {
        let ask = &mut self.asks[ix];
        let listed = ask.is_unmet() && !ask.parked;
        if listed != ask.listing.is_some() {
            let (app, partition) = (ask.app, ask.partition);
            let classes = if listed { ask.class.mask() } else { 0 };
            ask.listing = self.apps[app].lanes[partition].asks.relist(ix, ask.listing, ask.rank, classes);
            self.mark_unranked(app, partition);
        }
    }

    fn remove_ask(&mut self, ix: AskIx) {
        self.forget_places(ix);
        self.leave_class(ix);
        let ask = self.asks.remove(ix);
        match ask.purpose {
            Purpose::Growth(container) => self.apps[ask.app].growths.remove(&container),
            Purpose::Task | Purpose::Master => self.apps[ask.app].asks.remove(&ask.key),
        };
    }

    fn leave_class(&mut self, ix: AskIx) {
        let ask = &mut self.asks[ix];
        let partition = &mut self.partitions[ask.partition];
        partition.classes.leave(ask.class);
        if ask.parked {
            partition.parked.remove(&ix);
        }
        if ask.resting_until.take().is_some() {
            partition.seniors.retain(|&senior| senior != ix);
        }
    }

    /// Moves an ask to another partition, or to the class that it has under a new policy.
    pub(crate) fn move_ask(&mut self, ix: AskIx, partition: PartitionIx) {
        self.drop_holds_of(ix);
        self.rebook_ask(ix, 0);
        self.park(ix);
        self.leave_class(ix);
        let need = need_of(&self.asks[ix].size, self.policy.fitted);
        let class = self.join_class(partition, need, self.asks[ix].purpose);
        let ask = &mut self.asks[ix];
        (ask.partition, ask.need, ask.class) = (partition, need, class);
        self.retry_everywhere(ix);
        self.rebook_ask(ix, self.asks[ix].pending());
    }

    /// Takes an ask out of the rank order. Whoever calls this also arranges for it to be woken.
    pub(crate) fn park(&mut self, ix: AskIx) {
        self.asks[ix].parked = true;
        self.relist_ask(ix);
    }

    /// Parks an ask until any node or limit in its partition gains room.
    pub(crate) fn park_until_stirred(&mut self, ix: AskIx) {
        self.park(ix);
        self.partitions[self.asks[ix].partition].parked.insert(ix);
    }

    pub(crate) fn unpark(&mut self, ix: AskIx) {
        let ask = &mut self.asks[ix];
        if std::mem::take(&mut ask.parked) {
            self.partitions[ask.partition].parked.remove(&ix);
            self.relist_ask(ix);
        }
    }

    /// Asks for a running container to reach `size`, a valid size that is no smaller in any type.
    pub fn grow(&mut self, container: ContainerIx, size: Resources) {
        self.cancel_growth(container);
        let crate::Container { app, priority, request_id, partition, size: old, .. } = self.containers[container];
        let app = app.expect("only live containers grow");
        let key = AskKey { priority, request_id, opportunistic: false, asked: size };
        let ask = self.add_ask(app, key, Purpose::Growth(container), size.remaining_after(&old), partition);
        self.asks[ask].wanted = 1;
        self.settle_ask(ask);
    }

    pub(crate) fn cancel_growth(&mut self, container: ContainerIx) {
        let Some(app) = self.containers[container].app else { return };
        if let Some(&ask) = self.apps[app].growths.get(&container) {
            self.asks[ask].wanted = 0;
            self.settle_ask(ask);
        }
    }
}
