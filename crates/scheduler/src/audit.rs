//! Checking the ledger and the indexes against a recount from nothing. The simulator does this after every step.

use std::collections::BTreeMap;
use std::fmt::Debug;

use heddle_model::Resources;

use crate::application::Standing;
use crate::ask::Purpose;
use crate::table::{AppIx, PartitionIx, QueueIx, UserIx};
use crate::{Cause, Scheduler, Usage};

fn agree<T: PartialEq + Debug>(what: impl Fn() -> String, kept: &T, recounted: &T) -> Result<(), String> {
    if kept == recounted { Ok(()) } else { Err(format!("{} is {kept:?}, but a recount gives {recounted:?}", what())) }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Owner {
    App(AppIx),
    User(UserIx),
    Queue(QueueIx),
}

impl Scheduler {
    /// Describes the first sum or index that disagrees with what exists.
    pub fn audit(&self) -> Result<(), String> {
        self.audit_ledger()?;
        self.audit_nodes()?;
        self.audit_counts()
    }

    /// After a tick and a finished pass, names an application with an ask that nothing refuses and that was not granted.
    pub fn overlooked(&mut self) -> Option<AppIx> {
        if self.paused_until().is_some() {
            return None;
        }
        self.refresh();
        self.partitions.indexes().into_iter().for_each(|partition| self.rerank(partition));
        let runnable = |app: AppIx| self.apps[app].standing == Standing::Runnable;
        let mut unmet = self.asks.iter().filter(|(_, ask)| ask.is_unmet() && runnable(ask.app));
        let ask = unmet.find(|&(ask, _)| self.cause_for(ask) == Cause::InLine).map(|(_, ask)| ask.app);
        ask.or_else(|| {
            self.waiting_apps.iter().map(|&(_, app)| app).find(|&app| self.check_running_limits(app).is_ok())
        })
    }

    fn audit_ledger(&self) -> Result<(), String> {
        let mut sums: BTreeMap<(Owner, PartitionIx), Usage> = BTreeMap::new();
        for container in self.containers.iter().map(|(_, container)| container) {
            let Some(app) = container.app else { continue };
            let usage = sums.entry((Owner::App(app), self.nodes[container.node].partition)).or_default();
            usage.add_container(&container.size, container.master, 1);
            usage.warned += container.size.times(container.kill_at.is_some().into());
        }
        for (_, ask) in self.asks.iter() {
            let (pending, held) = (i64::from(ask.pending()), ask.holds.len() as i64);
            if held > pending || ask.wanted == 0 || (ask.purpose == Purpose::Master && ask.wanted > 1) {
                return Err(format!(
                    "the ask {:?} wants {}, with {pending} pending and {held} held",
                    ask.key, ask.wanted
                ));
            }
            let usage = sums.entry((Owner::App(ask.app), ask.partition)).or_default();
            (usage.pending, usage.held) = (usage.pending + ask.size.times(pending), usage.held + ask.size.times(held));
            (usage.pending_containers, usage.held_containers) =
                (usage.pending_containers + pending, usage.held_containers + held);
        }
        for ((owner, partition), usage) in sums.clone() {
            let Owner::App(app) = owner else { continue };
            for above in self.ancestry(self.apps[app].queue).map(Owner::Queue).chain([Owner::User(self.apps[app].user)])
            {
                sums.entry((above, partition)).or_default().add(&usage, 1);
            }
        }

        let apps = self
            .apps
            .iter()
            .flat_map(|(ix, app)| app.lanes.iter().map(move |(p, lane)| (Owner::App(ix), p, &lane.usage)));
        let users = self
            .users
            .iter()
            .flat_map(|(ix, user)| user.lanes.iter().map(move |(p, lane)| (Owner::User(ix), p, &lane.usage)));
        let queues = self
            .queues
            .iter()
            .flat_map(|(ix, queue)| queue.lanes.iter().map(move |(p, lane)| (Owner::Queue(ix), p, &lane.usage)));
        for (owner, partition, usage) in apps.chain(users).chain(queues) {
            agree(|| format!("the usage of {owner:?}"), usage, &sums.remove(&(owner, partition)).unwrap_or_default())?;
        }
        sums.keys().next().map_or(Ok(()), |(owner, _)| Err(format!("the ledger has no entry for {owner:?}")))
    }

    fn audit_nodes(&self) -> Result<(), String> {
        for (ix, node) in self.nodes.iter() {
            let sum = |counts: &dyn Fn(&crate::Container) -> bool| -> Resources {
                self.containers_on(ix)
                    .map(|container| &self.containers[container])
                    .filter(|c| counts(c))
                    .map(|c| c.size)
                    .sum()
            };
            let recounted = [
                sum(&|_| true),
                sum(&|container| container.master && container.app.is_some()),
                sum(&|container| container.app.is_none() || container.kill_at.is_some()),
                node.holds.iter().map(|&hold| self.asks[self.holds[hold].ask].size).sum(),
            ];
            let kept = [node.occupied, node.masters, node.leaving, node.fenced];
            agree(|| format!("the occupied, masters', leaving and fenced room of {}", node.host), &kept, &recounted)?;
            let indexed =
                self.partitions[node.partition].index.find_in_rack(&node.rack, &node.room, |found| found == ix);
            agree(|| format!("whether the index offers {}", node.host), &indexed.is_some(), &node.offering)?;
        }
        for (ix, partition) in self.partitions.iter() {
            let nodes = || self.nodes.iter().map(|(_, node)| node).filter(|node| node.partition == ix);
            let recounted = [nodes().map(|node| node.counted).sum(), nodes().map(|node| node.room).sum()];
            agree(
                || format!("the total and room of {:?}", partition.label),
                &[partition.total, partition.room],
                &recounted,
            )?;
        }
        Ok(())
    }

    fn audit_counts(&self) -> Result<(), String> {
        let mut counts: BTreeMap<QueueIx, [u32; 2]> = BTreeMap::new();
        for (_, app) in self.apps.iter().filter(|(_, app)| app.standing != Standing::Ended) {
            for queue in self.ancestry(app.queue) {
                let [unfinished, runnable] = counts.entry(queue).or_default();
                *unfinished += 1;
                *runnable += u32::from(app.standing == Standing::Runnable);
            }
        }
        self.queues.iter().try_for_each(|(ix, queue)| {
            let kept = [queue.counts.unfinished(), queue.runnable];
            agree(|| format!("the applications in {}", queue.path), &kept, &counts.remove(&ix).unwrap_or_default())
        })
    }
}
