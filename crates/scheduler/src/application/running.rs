//! The applications that run, and those that wait for a limit on running applications.

use std::collections::BTreeSet;

use heddle_model::Name;
use rustc_hash::FxHashMap;

use super::{Application, RunState};
use crate::rank::Rank;
use crate::table::AppIx;

#[derive(Default)]
pub struct Running {
    pub by_user: CountByUser,
    waiting: BTreeSet<(Rank, AppIx)>,
    /// A limit may have gained room since the waiting applications were last tried.
    pub has_room: bool,
}

impl Running {
    /// In the order in which they will start.
    pub fn waiting(&self) -> impl Iterator<Item = AppIx> {
        self.waiting.iter().map(|&(_, app)| app)
    }

    /// Counts an application in, or with a `sign` of -1 out.
    pub fn count(&mut self, ix: AppIx, app: &Application, sign: i32) {
        let entry = (Rank::first_come(app.priority, app.seq), ix);
        match app.run_state {
            RunState::Waiting if sign > 0 => _ = self.waiting.insert(entry),
            RunState::Waiting => _ = self.waiting.remove(&entry),
            RunState::Runnable => {
                self.by_user.add(&app.user_name, sign);
                self.has_room |= sign < 0;
            }
            RunState::Ended => {}
        }
    }
}

/// A user whose count reaches zero is dropped.
#[derive(Default)]
pub struct CountByUser(FxHashMap<Name, u32>);

impl CountByUser {
    pub fn of(&self, user: &str) -> u32 {
        self.0.get(user).copied().unwrap_or(0)
    }

    pub fn users(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, user: &Name, change: i32) {
        let count = self.0.entry(user.clone()).or_default();
        *count = count.wrapping_add_signed(change);
        if *count == 0 {
            self.0.remove(user);
        }
    }
}
