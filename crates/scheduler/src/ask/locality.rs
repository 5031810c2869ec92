//! Choosing a node: a named host, then a named rack, then the least loaded node.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use heddle_model::policy::LocalityDelay;
use heddle_model::{Name, Timestamp};
use rustc_hash::FxHashMap;

use super::Purpose;
use crate::Scheduler;
use crate::node::Node;
use crate::table::{AskIx, NodeIx};

/// The hosts and racks that an ask names.
#[derive(Default)]
pub struct Places {
    rows: FxHashMap<Name, Row>,
    /// The hosts and the racks that may have room. A place that has none waits in `Scheduler::waiting_at`.
    untried: [VecDeque<Name>; 2],
    /// Starts when the ask first passes over a node that would fit.
    delay: Option<Delay>,
    timer: Option<Timestamp>,
    /// Its last grant was on a named host, so waiting for one is worth doing again.
    rewarded: bool,
}

#[derive(Clone, Copy)]
struct Delay {
    rack_at: Timestamp,
    anywhere_at: Timestamp,
}

struct Row {
    wanted: u32,
    undelivered: u32,
    relax: bool,
    search: Search,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    Untried,
    Waiting,
    /// It wanted nothing when its turn came.
    Dormant,
}

const HOSTS: usize = 0;
const RACKS: usize = 1;

fn level_of(name: &str) -> usize {
    if name.starts_with('/') { RACKS } else { HOSTS }
}

pub enum Found {
    Node(NodeIx),
    /// No node of the partition has room for this size.
    NoRoom,
    /// There is room only on blacklisted nodes, or a container's own node has none for its growth.
    NoneAllowed,
    /// There is room, but not at a named place. The ask takes a wider choice at this time, if ever.
    NotLocal(Option<Timestamp>),
}

impl Places {
    pub fn names(&self, name: &str) -> bool {
        self.rows.contains_key(name)
    }

    pub fn wanted_at(&self, name: &str) -> u32 {
        self.rows.get(name).map_or(0, |row| row.wanted)
    }

    fn wants(&self, name: &str) -> Option<&Row> {
        self.rows.get(name).filter(|row| row.wanted > row.undelivered)
    }

    pub fn count_grant(&mut self, node: &Node) {
        self.rewarded = self.wants(&node.host).is_some();
        for name in [&node.host, &node.rack] {
            if let Some(row) = self.rows.get_mut(name).filter(|row| row.wanted > row.undelivered) {
                row.undelivered += 1;
            }
        }
    }

    pub fn forget_grants(&mut self) {
        self.rows.values_mut().for_each(|row| row.undelivered = 0);
    }

    fn retry(&mut self, name: &Name) {
        if let Some(row) = self.rows.get_mut(name)
            && std::mem::replace(&mut row.search, Search::Untried) != Search::Untried
        {
            self.untried[level_of(name)].push_back(name.clone());
        }
    }
}

impl Scheduler {
    /// Whether an ask would ever take a container on this node.
    pub(crate) fn accepts(&self, ask: AskIx, node_ix: NodeIx) -> bool {
        let (ask, node) = (&self.asks[ask], &self.nodes[node_ix]);
        if let Purpose::Growth(container) = ask.purpose {
            return self.containers[container].node == node_ix;
        }
        let named = |places: &Places| {
            places.wants(&node.host).is_some() || places.wants(&node.rack).is_some_and(|row| row.relax)
        };
        !self.apps[ask.app].avoids(node) && (ask.relax || ask.places.as_deref().is_some_and(named))
    }

    /// The least loaded node that has room for an ask and that it accepts, whatever places it prefers.
    pub(crate) fn find_any_node(&mut self, ix: AskIx) -> Found {
        let visits = Cell::new(0);
        let found = self.search_nodes(ix, &visits);
        self.work += visits.get();
        found
    }

    pub(crate) fn search_nodes(&self, ix: AskIx, visits: &Cell<u64>) -> Found {
        let ask = &self.asks[ix];
        if let Purpose::Growth(container) = ask.purpose {
            let node_ix = self.containers[container].node;
            let node = &self.nodes[node_ix];
            let fits =
                node.status == crate::NodeStatus::Open && ask.need.fits_in(&node.free().remaining_after(&node.fenced));
            return if fits { Found::Node(node_ix) } else { Found::NoneAllowed };
        }
        let mut room_somewhere = false;
        let node = self.partitions[ask.partition].index.find(&ask.need, |node| {
            visits.set(visits.get() + 1);
            let fits = self.nodes[node].fits(&ask.need);
            room_somewhere |= fits;
            fits && (!ask.relax || !self.apps[ask.app].avoids(&self.nodes[node]))
        });
        match node {
            Some(node) if ask.relax => Found::Node(node),
            Some(_) => self.search_named(ix).map_or(Found::NotLocal(None), Found::Node),
            None if room_somewhere => Found::NoneAllowed,
            None => Found::NoRoom,
        }
    }

    /// Looks at every named place, without the help of the lists that placement keeps.
    fn search_named(&self, ix: AskIx) -> Option<NodeIx> {
        let places = self.asks[ix].places.as_ref()?;
        places.rows.keys().find_map(|name| self.node_at(ix, name))
    }

    pub(crate) fn find_node(&mut self, ix: AskIx) -> Found {
        if self.asks[ix].places.is_none() {
            return self.find_any_node(ix);
        }
        if let Some(node) = self.next_named(ix, HOSTS) {
            return Found::Node(node);
        }
        let ask = &self.asks[ix];
        if self.partitions[ask.partition].index.find(&ask.need, |node| self.nodes[node].fits(&ask.need)).is_none() {
            let places = self.places_mut(ix);
            if std::mem::take(&mut places.rewarded) {
                places.delay = None;
            }
            return Found::NoRoom;
        }
        let delay = self.start_delay(ix);
        if self.now < delay.rack_at {
            return Found::NotLocal(Some(delay.rack_at));
        }
        match self.next_named(ix, RACKS) {
            Some(node) => Found::Node(node),
            None if !self.asks[ix].relax => Found::NotLocal(None),
            None if self.now < delay.anywhere_at => Found::NotLocal(Some(delay.anywhere_at)),
            None => self.find_any_node(ix),
        }
    }

    /// A node at the next untried host or rack. The places that have no room are left waiting for some.
    fn next_named(&mut self, ix: AskIx, level: usize) -> Option<NodeIx> {
        while let Some(name) = self.places_mut(ix).untried[level].pop_front() {
            self.work += 1;
            if let Some(node) = self.node_at(ix, &name) {
                self.places_mut(ix).untried[level].push_back(name);
                return Some(node);
            }
            let Some(row) = self.places_mut(ix).rows.get_mut(&name) else { continue };
            row.search = if row.wanted > row.undelivered { Search::Waiting } else { Search::Dormant };
            if row.search == Search::Waiting {
                self.waiting_at.entry(name).or_default().insert(ix);
            }
        }
        None
    }

    fn node_at(&self, ix: AskIx, name: &str) -> Option<NodeIx> {
        let ask = &self.asks[ix];
        let row = ask.places.as_ref()?.wants(name)?;
        let usable = |node: NodeIx| {
            let node = &self.nodes[node];
            node.partition == ask.partition && node.fits(&ask.need) && !self.apps[ask.app].avoids(node)
        };
        if level_of(name) == RACKS {
            return row.relax.then(|| self.partitions[ask.partition].index.find_in_rack(name, &ask.need, usable))?;
        }
        let on_host = self.nodes_by_host.get(name)?.iter().copied();
        on_host.filter(|&node| usable(node)).min_by_key(|&node| self.nodes[node].load)
    }

    fn start_delay(&mut self, ix: AskIx) -> Delay {
        let ask = &self.asks[ix];
        let places = ask.places.as_deref().expect("only asks that name places wait for them");
        if let Some(delay) = places.delay {
            return delay;
        }
        let wanted = || places.rows.keys().filter(|name| places.wants(name).is_some());
        let hosts = wanted().filter(|&name| self.nodes_by_host.contains_key(name)).count();
        let any_rack = wanted().any(|name| self.partitions[ask.partition].index.has_rack(name));
        let wait = |delay, exists| if exists { self.delay_time(delay, hosts.max(1)) } else { Duration::ZERO };
        let rack_at = self.now + wait(self.policy.host_delay, hosts > 0);
        let delay = Delay { rack_at, anywhere_at: rack_at + wait(self.policy.rack_delay, any_rack) };
        self.places_mut(ix).delay = Some(delay);
        delay
    }

    fn delay_time(&self, delay: LocalityDelay, named_hosts: usize) -> Duration {
        let nodes = self.nodes.len().max(1) as f64;
        let heartbeats = match delay {
            LocalityDelay::None => 0.0,
            LocalityDelay::MissedNodes(missed) => f64::from(missed) / nodes,
            LocalityDelay::FractionOfNodes(fraction) => fraction,
            LocalityDelay::NamedNodes => named_hosts as f64 / nodes,
            LocalityDelay::Time(time) => return time.min(self.heartbeat_interval),
        };
        self.heartbeat_interval.mul_f64(if heartbeats > 0.0 { heartbeats.min(1.0) } else { 0.0 })
    }

    /// When the ask's locality delay ends, if it is waiting one out.
    pub(crate) fn delay_end(&self, ix: AskIx) -> Option<Timestamp> {
        self.asks[ix].places.as_ref()?.timer
    }

    /// Parks an ask until a place that it names gains room, or until `time`.
    pub(crate) fn park_until_local(&mut self, ix: AskIx, time: Option<Timestamp>) {
        self.park(ix);
        self.set_locality_timer(ix, time);
    }

    fn set_locality_timer(&mut self, ix: AskIx, time: Option<Timestamp>) {
        let Some(places) = &mut self.asks[ix].places else { return };
        if let Some(old) = std::mem::replace(&mut places.timer, time) {
            self.locality_timers.remove(&(old, ix));
        }
        self.locality_timers.extend(time.map(|time| (time, ix)));
    }

    /// When the next locality delay ends. [`Self::place`] is due then.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.locality_timers.first().map(|(time, _)| *time)
    }

    pub(crate) fn end_locality_delays(&mut self) {
        while let Some(&(_, ask)) = self.locality_timers.first().filter(|(time, _)| *time <= self.now) {
            self.set_locality_timer(ask, None);
            self.unpark(ask);
        }
    }

    /// Wakes the asks that wait for room at this node's host or rack.
    pub(crate) fn wake_asks_naming(&mut self, node: NodeIx) {
        if self.waiting_at.is_empty() {
            return;
        }
        for name in [self.nodes[node].host.clone(), self.nodes[node].rack.clone()] {
            for ask in self.waiting_at.remove(&name).unwrap_or_default() {
                self.work += 1;
                self.places_mut(ask).retry(&name);
                self.unpark(ask);
            }
        }
    }

    /// Wakes an ask, and has it try all its places again.
    pub(crate) fn retry_everywhere(&mut self, ix: AskIx) {
        for name in self.place_names(ix) {
            self.stop_waiting_at(ix, &name);
            self.places_mut(ix).retry(&name);
        }
        self.unpark(ix);
    }

    pub(super) fn set_place(&mut self, ix: AskIx, name: &Name, count: u32, relax: bool) {
        if count == 0 {
            return self.remove_place(ix, name);
        }
        self.stop_waiting_at(ix, name);
        let ask = &mut self.asks[ix];
        let places = ask.places.get_or_insert_default();
        let row = places.rows.entry(name.clone()).or_insert_with(|| {
            self.apps[ask.app].named_places += 1;
            self.named_places += 1;
            Row { wanted: 0, undelivered: 0, relax, search: Search::Dormant }
        });
        (row.wanted, row.relax) = (count, relax);
        places.retry(name);
    }

    /// Lowers the counts of the places that a delivered grant served.
    pub(super) fn deliver_places(&mut self, ix: AskIx, node: NodeIx) {
        if self.asks[ix].places.is_none() {
            return;
        }
        for name in [self.nodes[node].host.clone(), self.nodes[node].rack.clone()] {
            let Some(row) = self.asks[ix].places.as_mut().and_then(|places| places.rows.get_mut(&name)) else {
                continue;
            };
            row.wanted -= std::mem::take(&mut row.undelivered).min(row.wanted);
            if row.wanted == 0 {
                self.remove_place(ix, &name);
            }
        }
    }

    pub(super) fn forget_places(&mut self, ix: AskIx) {
        self.place_names(ix).iter().for_each(|name| self.remove_place(ix, name));
    }

    fn remove_place(&mut self, ix: AskIx, name: &Name) {
        self.stop_waiting_at(ix, name);
        let ask = &mut self.asks[ix];
        let Some(places) = ask.places.as_mut().filter(|places| places.names(name)) else { return };
        places.rows.remove(name);
        self.apps[ask.app].named_places -= 1;
        self.named_places -= 1;
        if places.rows.is_empty() {
            self.set_locality_timer(ix, None);
            self.asks[ix].places = None;
            self.unpark(ix);
        } else if places.untried[level_of(name)].len() > 2 * places.rows.len() {
            // Removed names are skipped when their turn comes, but on a full cluster it may never come.
            let untried = places.rows.iter().filter(|(_, row)| row.search == Search::Untried).map(|(name, _)| name);
            places.untried[level_of(name)] =
                untried.filter(|other| level_of(other) == level_of(name)).cloned().collect();
        }
    }

    fn stop_waiting_at(&mut self, ix: AskIx, name: &Name) {
        if let Some(asks) = self.waiting_at.get_mut(name)
            && asks.remove(&ix)
            && asks.is_empty()
        {
            self.waiting_at.remove(name);
        }
    }

    fn place_names(&self, ix: AskIx) -> Vec<Name> {
        self.asks[ix].places.iter().flat_map(|places| places.rows.keys().cloned()).collect()
    }

    fn places_mut(&mut self, ix: AskIx) -> &mut Places {
        self.asks[ix].places.as_mut().expect("the ask names places")
    }
}
