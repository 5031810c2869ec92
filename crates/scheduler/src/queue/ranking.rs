//! Keeping every level in rank order, and walking down it to the best ask.

use heddle_model::Resources;

use crate::Scheduler;
use crate::class::{MASTERS, Mask};
use crate::rank::{Contender, Rank, application_weight};
use crate::table::{AppIx, AskIx, PartitionIx, QueueIx, UserIx};

impl Scheduler {
    /// The best-ranked ask in a class that every gate above it has open.
    pub(crate) fn best_ask(&mut self, partition: PartitionIx) -> Option<AskIx> {
        self.rerank(partition);
        let mut open = !self.partitions[partition].closed;
        let mut lane = &self.queues[QueueIx::ROOT].lanes[partition];
        open &= lane.open();
        while let Some(child) = lane.children.first(open) {
            lane = &self.queues[child.member].lanes[partition];
            open &= lane.open();
        }

        // A user stands at the rank of their best application, which need not be one with an open class.
        let mut best: Option<(Rank, AppIx, Mask)> = None;
        for user in lane.users.having(open) {
            if best.is_some_and(|(rank, ..)| rank < user.rank) {
                break;
            }
            self.work += 1;
            let user = &self.users[user.member].lanes[partition];
            let open = open & !user.closed;
            let app = user.apps.first(open)?;
            if best.is_none_or(|(rank, ..)| app.rank < rank) {
                best = Some((app.rank, app.member, open));
            }
        }
        let (_, app, open) = best?;
        self.apps[app].lanes[partition].asks.first(open).map(|ask| ask.member)
    }

    /// Notes that an application's use or demand has changed. A batch of changes is then ranked once.
    pub(crate) fn mark_unranked(&mut self, app: AppIx, partition: PartitionIx) {
        if !std::mem::replace(&mut self.apps[app].lanes[partition].unranked, true) {
            self.partitions[partition].unranked.push(app);
        }
    }

    pub(crate) fn mark_unranked_everywhere(&mut self, app: AppIx) {
        self.apps[app].lanes.partitions().into_iter().for_each(|partition| self.mark_unranked(app, partition));
    }

    pub(crate) fn rerank(&mut self, partition: PartitionIx) {
        while let Some(app) = self.partitions[partition].unranked.pop() {
            // The application may have gone since it was marked.
            if self.apps.get(app).and_then(|app| app.lanes.get(partition)).is_some_and(|lane| lane.unranked) {
                self.relist_application(app, partition);
                self.relist_user_and_above(self.apps[app].user, partition);
            }
        }
        let partition = &mut self.partitions[partition];
        partition.closed &= !partition.classes.recycle();
    }

    /// Ranks everything again, and reopens every queue and user, after limits or the partition's size have changed.
    pub(super) fn rerank_all(&mut self, partition: PartitionIx, top_down: &[QueueIx]) {
        let ranked = |lane: &crate::application::AppLane| lane.unranked || lane.listing.is_some();
        let apps = self.apps.iter().filter(|(_, app)| app.lanes.get(partition).is_some_and(ranked));
        for app in apps.map(|(app, _)| app).collect::<Vec<_>>() {
            self.relist_application(app, partition);
        }
        for user in self.users.indexes() {
            if self.users[user].lanes.get(partition).is_some() {
                self.reopen_user(user, partition);
                self.relist_user(user, partition);
            }
        }
        for &queue in top_down.iter().rev() {
            self.queues[queue].lanes[partition].reopen();
            self.relist_queue(queue, partition);
        }
        self.partitions[partition].stirred = true;
    }

    pub(crate) fn rank_of(&self, app: AppIx, partition: PartitionIx) -> Rank {
        let app = &self.apps[app];
        let (rule, usage) = (self.queues[app.queue].policy.rank, &app.lanes[partition].usage);
        let weight = application_weight(rule, usage);
        let contender = Contender { usage, guarantee: &Resources::ZERO, weight, priority: app.priority, seq: app.seq };
        Rank::of(rule, &contender, &self.partitions[partition].scale)
    }

    fn relist_application(&mut self, ix: AppIx, partition: PartitionIx) {
        self.work += 1;
        let rank = self.rank_of(ix, partition);
        let app = &mut self.apps[ix];
        let takes_grants = app.takes_grants();
        let lane = &mut app.lanes[partition];
        let classes = if takes_grants { lane.asks.classes() } else { 0 };
        lane.listing = self.users[app.user].lanes[partition].apps.relist(ix, lane.listing, rank, classes);
        lane.unranked = false;
    }

    /// Takes an application out of its leaf's order at once, before it leaves the leaf.
    pub(crate) fn unlist_application(&mut self, ix: AppIx, partition: PartitionIx) {
        let app = &mut self.apps[ix];
        let (user, lane) = (app.user, &mut app.lanes[partition]);
        if let Some(rank) = lane.listing {
            lane.listing = self.users[user].lanes[partition].apps.relist(ix, Some(rank), rank, 0);
        }
        self.relist_user_and_above(user, partition);
    }

    pub(crate) fn relist_user_and_above(&mut self, user: UserIx, partition: PartitionIx) {
        self.relist_user(user, partition);
        self.relist_leaf_and_above(self.users[user].queue, partition);
    }

    fn relist_user(&mut self, ix: UserIx, partition: PartitionIx) {
        let user = &mut self.users[ix];
        let (lane, queue) = (&mut user.lanes[partition], &mut self.queues[user.queue]);
        lane.closed &= lane.apps.classes();
        let classes = if lane.capped.is_some() { 0 } else { lane.apps.classes() & !lane.closed };
        if let Some(rank) = lane.apps.first(Mask::MAX).map(|best| best.rank).or(lane.listing) {
            lane.listing = queue.lanes[partition].users.relist(ix, lane.listing, rank, classes);
        }
        if queue.policy.user_limit.is_some() {
            self.recount_user(ix, partition);
        }
    }

    fn relist_leaf_and_above(&mut self, leaf: QueueIx, partition: PartitionIx) {
        while let Some(user) = self.user_to_uncap(leaf, partition) {
            self.reopen_user(user, partition);
            self.relist_user(user, partition);
        }
        self.relist_queue_and_above(leaf, partition);
    }

    pub(crate) fn relist_queue_and_above(&mut self, queue: QueueIx, partition: PartitionIx) {
        let mut next = Some(queue);
        while let Some(queue) = next {
            next = self.relist_queue(queue, partition);
        }
    }

    /// Returns the parent.
    fn relist_queue(&mut self, ix: QueueIx, partition: PartitionIx) -> Option<QueueIx> {
        self.work += 1;
        let lane = &mut self.queues[ix].lanes[partition];
        lane.closed &= lane.demand();
        let queue = &self.queues[ix];
        let (lane, parent) = (&queue.lanes[partition], queue.parent?);
        let (listing, classes) = (lane.listing, lane.demand() & lane.open());
        if listing.is_some() || classes != 0 {
            let (weight, priority) = (queue.policy.weight, queue.policy.priority);
            let contender =
                Contender { usage: &lane.usage, guarantee: &lane.limits.guarantee, weight, priority, seq: queue.seq };
            let rank = Rank::of(self.queues[parent].policy.rank, &contender, &self.partitions[partition].scale);
            let listing = self.queues[parent].lanes[partition].children.relist(ix, listing, rank, classes);
            self.queues[ix].lanes[partition].listing = listing;
        }
        Some(parent)
    }

    pub(super) fn reopen_queue(&mut self, queue: QueueIx, partition: PartitionIx) {
        self.queues[queue].lanes[partition].reopen();
        self.relist_leaf_and_above(queue, partition);
    }

    /// Reopens the gates whose limits move with time or with other queues' use: those on masters, and savings.
    pub(crate) fn reopen_timed_gates(&mut self) {
        for partition in self.partitions.indexes() {
            let closed =
                self.users.iter().filter(|(_, user)| user.lanes.get(partition).is_some_and(|lane| lane.closed != 0));
            for user in closed.map(|(user, _)| user).collect::<Vec<_>>() {
                self.users[user].lanes[partition].closed = 0;
                self.relist_user_and_above(user, partition);
            }
            let timed = |lane: &super::QueueLane| {
                lane.shut != 0 || lane.closed & MASTERS != 0 || !lane.competition.capped.is_empty()
            };
            let queues = self.queues.iter().filter(|(_, queue)| timed(&queue.lanes[partition]));
            for queue in queues.map(|(queue, _)| queue).collect::<Vec<_>>() {
                self.reopen_queue(queue, partition);
            }
            self.partitions[partition].stirred = true;
        }
    }
}
