//! The states of applications and attempts. An application's follows from that of its attempt:
//!
//! ```text
//! Scheduled ─▶ Allocated ─▶ Launched ─▶ Running ─▶ Finishing ─▶ Finished
//!     └────────────┴────────────┴──────────┴─▶ Failed or Killed
//! ```

use std::fmt;

use heddle_model::Name;

/// The most of any diagnostics that is kept. The end is kept, as that is where the cause is.
const MAX_DIAGNOSTICS: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplicationState {
    Accepted,
    Running,
    /// Its master has unregistered, whatever the status that it gave.
    Finished,
    Failed,
    Killed,
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinalStatus {
    #[default]
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

impl fmt::Display for FinalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptState {
    Scheduled,
    Allocated,
    Launched,
    Running,
    Finishing,
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug)]
pub enum AttemptEvent {
    /// Its master has a container.
    Allocate,
    /// Its master's container has been started. An unmanaged attempt begins with this.
    Launch,
    Register,
    Unregister,
    /// A restarted ResourceManager has read how far its master had come.
    Recover {
        registered: bool,
        unregistered: bool,
    },
    /// That restart came before the launch, so the master is placed again.
    Reschedule,
    Finish,
    Fail,
    Kill,
}

impl AttemptState {
    /// Every change of an attempt's state. `None` if the event cannot happen in this one.
    pub(crate) fn after(self, event: AttemptEvent) -> Option<Self> {
        use AttemptEvent::*;
        use AttemptState::*;
        Some(match (self, event) {
            (Scheduled, Allocate) => Allocated,
            (Scheduled | Allocated, Launch) => Launched,
            // A quick master registers before its launch is reported. After a restart, each registers again.
            (Allocated | Launched | Running, Register) => Running,
            (Finishing, Register) | (Running, Unregister) => Finishing,
            (Scheduled, Recover { unregistered: true, .. }) => Finishing,
            (Scheduled, Recover { registered: true, .. }) => Running,
            (Scheduled, Recover { .. }) => Launched,
            (Launched, Reschedule) => Scheduled,
            (Finishing, Finish) => Finished,
            (Scheduled | Allocated | Launched | Running, Fail) => Failed,
            (Scheduled | Allocated | Launched | Running, Kill) => Killed,
            (Scheduled, Register | Unregister | Reschedule | Finish)
            | (Allocated, Allocate | Unregister | Recover { .. } | Reschedule | Finish)
            | (Launched, Allocate | Launch | Unregister | Recover { .. } | Finish)
            | (Running, Allocate | Launch | Recover { .. } | Reschedule | Finish)
            | (Finishing, Allocate | Launch | Unregister | Recover { .. } | Reschedule | Fail | Kill)
            | (Finished | Failed | Killed, _) => return None,
        })
    }
}

pub struct FinalState {
    pub state: ApplicationState,
    pub status: FinalStatus,
    pub diagnostics: Name,
}

impl FinalState {
    pub fn failed(why: &str) -> Self {
        Self { state: ApplicationState::Failed, status: FinalStatus::Failed, diagnostics: capped(why) }
    }

    pub fn killed(why: &str) -> Self {
        Self { state: ApplicationState::Killed, status: FinalStatus::Killed, diagnostics: capped(why) }
    }
}

/// The last [`MAX_DIAGNOSTICS`] bytes.
pub fn capped(text: &str) -> Name {
    match text.len().checked_sub(MAX_DIAGNOSTICS) {
        None | Some(0) => text.into(),
        Some(excess) => format!("...{}", &text[text.ceil_char_boundary(excess)..]).into(),
    }
}
