//! How far a job has come.

use heddle_model::ApplicationId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobProgress {
    pub application: ApplicationId,
    /// Not yet granted.
    pub waiting: u32,
    pub running: u32,
    pub done: u32,
    /// Why nothing has been granted for a while, in the ResourceManager's words if it has any.
    pub wait_reason: Option<String>,
}

impl JobProgress {
    pub fn total(&self) -> u32 {
        self.waiting + self.running + self.done
    }
}
