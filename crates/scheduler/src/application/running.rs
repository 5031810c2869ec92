//! Limits on how many applications run at once.

use heddle_model::policy::Sourced;

use super::{Standing, count_name};
use crate::Scheduler;
use crate::rank::Rank;
use crate::table::{AppIx, QueueIx};

/// A limit on running applications that has no room.
pub struct RunningLimit<'a> {
    /// `None` for the user's own limit.
    pub queue: Option<QueueIx>,
    pub running: u32,
    pub limit: &'a Sourced<u32>,
}

impl Scheduler {
    pub(crate) fn check_running_limits(&self, app: AppIx) -> Result<(), RunningLimit<'_>> {
        let app = &self.apps[app];
        self.ancestry(app.queue).try_for_each(|queue| self.check_running_in(queue))?;
        let running = self.running_by_user.get(&app.user_name).copied().unwrap_or(0);
        let limit = self.policy.running_per_user.get(&app.user_name).or(self.policy.running_per_user_default.as_ref());
        match limit {
            Some(limit) if running >= limit.value => Err(RunningLimit { queue: None, running, limit }),
            _ => Ok(()),
        }
    }

    pub(super) fn check_running_in(&self, queue: QueueIx) -> Result<(), RunningLimit<'_>> {
        let running = self.queues[queue].runnable;
        match &self.queues[queue].policy.max_running {
            Some(limit) if running >= limit.value => Err(RunningLimit { queue: Some(queue), running, limit }),
            _ => Ok(()),
        }
    }

    /// Lets the waiting applications run, oldest first, as far as the limits have room.
    pub(crate) fn start_waiting_applications(&mut self) {
        if self.paused_until().is_some() || !std::mem::take(&mut self.room_to_run) {
            return;
        }
        self.work += self.waiting_apps.len() as u64;
        for (_, app) in self.waiting_apps.iter().copied().collect::<Vec<_>>() {
            if self.check_running_limits(app).is_ok() {
                self.set_standing(app, Standing::Runnable);
            }
        }
    }

    pub(crate) fn set_standing(&mut self, app: AppIx, standing: Standing) {
        self.count_application(app, -1);
        self.apps[app].standing = standing;
        self.count_application(app, 1);
        self.mark_unranked_everywhere(app);
    }

    pub(super) fn count_standing(&mut self, ix: AppIx, sign: i32) {
        let app = &self.apps[ix];
        if app.standing == Standing::Waiting {
            let entry = (Rank::first_come(app.priority, app.seq), ix);
            if sign > 0 {
                self.waiting_apps.insert(entry);
            } else {
                self.waiting_apps.remove(&entry);
            }
            return;
        }
        count_name(&mut self.running_by_user, &app.user_name, sign);
        let mut next = Some(app.queue);
        while let Some(queue) = next {
            let queue = &mut self.queues[queue];
            let was_active = queue.runnable > 0;
            queue.runnable = queue.runnable.wrapping_add_signed(sign);
            self.stale_shares |= was_active != (queue.runnable > 0);
            next = queue.parent;
        }
        self.room_to_run |= sign < 0;
    }
}
