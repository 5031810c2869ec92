//! Choosing a node: a named host, then a named rack, then the least loaded node.

use heddle_model::{Name, Timestamp};

use super::Scheduler;
use crate::ask::{Found, Level, NodeFilter};
use crate::table::{AskIx, NodeIx};

impl Scheduler {
    pub(super) fn filter(&self, ask: AskIx) -> NodeFilter<'_> {
        let ask = &self.asks[ask];
        NodeFilter { ask, blacklist: &self.apps[ask.app].blacklist, nodes: &self.nodes }
    }

    pub(super) fn find_any_node(&mut self, ask: AskIx) -> Found {
        let mut work = 0;
        let found = self.filter(ask).find_any(&mut work);
        self.work += work;
        found
    }

    pub(super) fn find_node(&mut self, ix: AskIx) -> Found {
        if self.asks[ix].places.is_none() {
            return self.find_any_node(ix);
        }
        if let Some(node) = self.next_named(ix, Level::Host) {
            return Found::Node(node);
        }
        let ask = &self.asks[ix];
        let partition = ask.partition;
        if self.nodes.partition(partition).index.find(&ask.need, |node| self.nodes[node].fits(&ask.need)).is_none() {
            self.asks.places_mut(ix).note_no_room();
            return Found::NoRoom;
        }
        let places = self.asks.places_mut(ix);
        let delay = places.start_delay(&self.nodes, partition, self.queues.policy(), self.heartbeat_interval, self.now);
        if self.now < delay.rack_at {
            return Found::NotLocal(Some(delay.rack_at));
        }
        match self.next_named(ix, Level::Rack) {
            Some(node) => Found::Node(node),
            None if !self.asks[ix].relax => Found::NotLocal(None),
            None if self.now < delay.anywhere_at => Found::NotLocal(Some(delay.anywhere_at)),
            None => self.find_any_node(ix),
        }
    }

    fn next_named(&mut self, ask: AskIx, level: Level) -> Option<NodeIx> {
        let blacklist = &self.apps[self.asks[ask].app].blacklist;
        self.asks.next_named(ask, level, blacklist, &self.nodes, &mut self.work)
    }

    /// Parks an ask until a place that it names gains room, or until `time`.
    pub(super) fn park_until_local(&mut self, ix: AskIx, time: Option<Timestamp>) {
        self.park(ix);
        self.asks.set_timer(ix, time);
    }

    /// When the next locality delay ends. [`Self::place`] is due then.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.asks.first_timer().map(|(time, _)| time)
    }

    pub(super) fn end_locality_delays(&mut self) {
        while let Some((_, ask)) = self.asks.first_timer().filter(|(time, _)| *time <= self.now) {
            self.asks.set_timer(ask, None);
            self.unpark(ask);
        }
    }

    /// Wakes the asks that wait for room at this node's host or rack.
    pub(super) fn wake_asks_naming(&mut self, node: NodeIx) {
        if !self.asks.any_waits_for_a_place() {
            return;
        }
        for name in [self.nodes[node].host.clone(), self.nodes[node].rack.clone()] {
            for ask in self.asks.retry_at(&name) {
                self.work += 1;
                self.unpark(ask);
            }
        }
    }

    /// Wakes an ask, and has it try all its places again.
    pub(super) fn retry_everywhere(&mut self, ask: AskIx) {
        self.asks.retry_all_places(ask);
        self.unpark(ask);
    }

    pub(super) fn set_place(&mut self, ask: AskIx, name: &Name, count: u32, relax: bool) {
        if count == 0 {
            self.remove_place(ask, name);
        } else if self.asks.set_place(ask, name, count, relax) {
            self.apps[self.asks[ask].app].named_places += 1;
        }
    }

    /// Lowers the counts of the places that a delivered grant served.
    pub(super) fn deliver_places(&mut self, ix: AskIx, node: NodeIx) {
        if self.asks[ix].places.is_none() {
            return;
        }
        for name in [self.nodes[node].host.clone(), self.nodes[node].rack.clone()] {
            if self.asks.deliver_place(ix, &name) {
                self.remove_place(ix, &name);
            }
        }
    }

    pub(super) fn forget_places(&mut self, ix: AskIx) {
        self.asks.place_names(ix).iter().for_each(|name| self.remove_place(ix, name));
    }

    fn remove_place(&mut self, ask: AskIx, name: &Name) {
        if self.asks.remove_place(ask, name) {
            self.apps[self.asks[ask].app].named_places -= 1;
            if self.asks[ask].places.is_none() {
                self.unpark(ask);
            }
        }
    }
}
