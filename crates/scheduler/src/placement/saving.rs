//! Saving room under a queue's maximum, so that small asks do not keep a better-ranked large one out for ever.
//!
//! It is to a maximum what a hold is to a node, and it lapses in the same way.

use std::time::Duration;

use heddle_model::{Resources, Timestamp};

use super::holds::{FIRST_PATIENCE, doubled};
use crate::Scheduler;
use crate::class::{Class, Mask};
use crate::measure::first_excess;
use crate::table::{AskIx, QueueIx};

pub struct Saving {
    /// The size that it saves for.
    pub need: Resources,
    /// The queue's load when the large ask was last refused.
    load: i64,
    progressed_at: Timestamp,
    patience: Duration,
}

impl Saving {
    pub fn lapses_at(&self) -> Timestamp {
        self.progressed_at + self.patience
    }
}

impl Scheduler {
    /// Shuts a queue whose maximum has just refused the best ask in it, for as long as its use keeps falling.
    pub(super) fn save_room_for(&mut self, ask: AskIx, queue: QueueIx, scarce: usize) {
        let (ask, now) = (&self.asks[ask], self.now);
        let mut smallest = self.smallest_need();
        let lane = &mut self.queues[queue].lanes[ask.partition];
        smallest[scarce] = smallest[scarce].max(1);
        let could_ever_fit = first_excess(&lane.usage.masters, &ask.need, &lane.limits.binding).is_none();
        let smaller_would_fit = first_excess(&lane.usage.load(), &smallest, &lane.limits.binding).is_none();
        if !could_ever_fit || !smaller_would_fit {
            lane.saving.iter_mut().for_each(|saving| saving.load = i64::MAX);
            return;
        }
        let load = self.partitions[ask.partition].scale.weigh(&lane.usage.load());
        let saving =
            lane.saving.get_or_insert(Saving { need: ask.need, load, progressed_at: now, patience: FIRST_PATIENCE });
        // After a lapse it rests as long as it saved, or the ends of the very tasks that it let in would renew it.
        let resting = (saving.lapses_at()..saving.lapses_at() + saving.patience).contains(&now);
        if load < saving.load && !resting {
            if saving.lapses_at() <= now {
                saving.patience = doubled(saving.patience);
            }
            (saving.need, saving.progressed_at) = (ask.need, now);
        }
        saving.load = load;
        if now < saving.lapses_at() {
            // Work that does not need the scarce type goes on.
            let classes = &self.partitions[ask.partition].classes;
            let spared =
                Class::all_in(lane.demand()).filter(|&class| !class.is_shared() && classes.need(class)[scarce] == 0);
            lane.shut = spared.fold(Mask::MAX, |shut, class| shut & !class.mask());
        }
    }

    /// Ends the savings that a grant to this ask fulfils.
    pub(super) fn end_savings_for(&mut self, ask: AskIx) {
        let ask = &self.asks[ask];
        let mut next = Some(self.apps[ask.app].queue);
        while let Some(queue) = next {
            let queue = &mut self.queues[queue];
            queue.lanes[ask.partition].saving.take_if(|saving| saving.need.fits_in(&ask.need));
            next = queue.parent;
        }
    }
}
