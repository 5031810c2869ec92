//! What a replay measures. Times are in milliseconds.

use heddle_cluster::Cause;
use heddle_model::policy::Setting;
use heddle_model::{ApplicationId, Name, Resources, Timestamp};

use super::{Event, Replay};

/// A wait is explained again after this part of its length so far, or after a master's pause if that is longer.
const EXPLAIN_EVERY: u64 = 8;
const MAX_SAMPLES: usize = 512;

pub struct Outcome {
    pub(crate) jobs: Vec<JobOutcome>,
    pub(crate) timeline: Timeline,
    /// When the last thing happened.
    pub(crate) end: u64,
    pub(crate) total: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Failed(String),
    /// It would have waited for ever.
    Stuck,
}

impl Ending {
    /// The id is left out, so that jobs which failed alike can be counted together.
    pub fn failed(id: ApplicationId, diagnostics: &str) -> Self {
        Self::Failed(diagnostics.trim_start_matches(&format!("{id} was ")).to_owned())
    }
}

pub struct JobOutcome {
    /// `None` if no queue took it.
    pub queue: Option<Name>,
    /// From its submission until its master had a container.
    pub start_wait: Option<u64>,
    /// The time for which it had an ask that was not granted, by cause.
    pub waits: Vec<(WaitCause, u64)>,
    pub preempted: u64,
    /// With the time since its submission.
    pub end: Option<(Ending, u64)>,
}

impl JobOutcome {
    pub fn new(queue: Option<Name>) -> Self {
        Self { queue, start_wait: None, waits: Vec::new(), preempted: 0, end: None }
    }

    /// `None` unless it finished.
    pub fn turnaround(&self) -> Option<u64> {
        self.end.as_ref().filter(|(ending, _)| *ending == Ending::Finished).map(|(_, time)| *time)
    }

    pub fn waited(&self) -> u64 {
        self.waits.iter().map(|(_, time)| time).sum()
    }
}

/// A [`Cause`] without its numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitCause {
    pub cause: &'static str,
    pub setting: Option<Setting>,
}

impl From<Cause> for WaitCause {
    fn from(cause: Cause) -> Self {
        let words = match cause {
            Cause::QueueRunningLimit { .. } => "the queue's limit on running applications",
            Cause::UserRunningLimit { .. } => "the user's limit on running applications",
            Cause::MasterLimit { .. } => "the queue's limit on masters",
            Cause::UserMasterLimit { .. } => "the user's limit on masters",
            Cause::QueueMaximum { .. } => "the queue's maximum",
            Cause::UserLimit { .. } => "the user limit",
            Cause::SavedForLarger { .. } => "room saved for a larger ask",
            Cause::LabelForbidden { .. } => "a label that its queue may not use",
            Cause::NoNodes { .. } => "no nodes in the partition",
            Cause::NodesTooSmall { .. } => "no node large enough",
            Cause::NoRoom { .. } | Cause::NoRoomToGrow { .. } | Cause::Draining { .. } => "a full cluster",
            Cause::Preempting { .. } => "the warning before a preemption",
            Cause::Blacklist { .. } | Cause::StrictLocality | Cause::LocalityDelay { .. } => "its choice of nodes",
            Cause::Recovering { .. } => "a restart",
            Cause::MasterSilent | Cause::InLine => "its master's next call",
        };
        Self { cause: words, setting: cause.setting().cloned() }
    }
}

/// A wait that is going on.
pub struct Stall {
    began: Timestamp,
    /// The last cause seen, and when.
    seen: Option<(WaitCause, Timestamp)>,
    next_look: Timestamp,
}

impl Replay<'_> {
    pub(super) fn set_stalled(&mut self, job: usize, is_stalled: bool) {
        let now = self.now();
        let Some(live) = self.live[job].as_mut().filter(|job| job.stall.is_some() != is_stalled) else {
            return;
        };
        match live.stall.take() {
            Some(stall) => self.add_wait(job, stall.seen),
            None => {
                live.stall = Some(Stall { began: now, seen: None, next_look: now });
                self.schedule(0, Event::Explain(job));
            }
        }
    }

    pub(super) fn explain(&mut self, job: usize) {
        let now = self.now();
        let Some(live) = &mut self.live[job] else { return };
        // An earlier wait may have left an event behind.
        let Some(stall) = live.stall.as_mut().filter(|stall| stall.next_look == now) else { return };
        let seen = self.cluster.cause_of(live.id).map(|cause| (cause.into(), now));
        let pause = ((now - stall.began).as_millis() as u64 / EXPLAIN_EVERY).max(self.pause_ms.unsigned_abs());
        stall.next_look = Timestamp(now.0 + pause as i64);
        let earlier = std::mem::replace(&mut stall.seen, seen);
        self.add_wait(job, earlier);
        self.schedule(pause, Event::Explain(job));
    }

    fn add_wait(&mut self, job: usize, seen: Option<(WaitCause, Timestamp)>) {
        let Some((cause, since)) = seen.filter(|(_, since)| *since < self.now()) else { return };
        let (time, waits) = ((self.now() - since).as_millis() as u64, &mut self.outcomes[job].waits);
        match waits.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, total)) => *total += time,
            None => waits.push((cause, time)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub memory_mb: f64,
    pub vcores: f64,
    pub waiting_masters: f64,
}

impl Sample {
    pub fn of(used: &Resources, waiting_masters: u32) -> Self {
        Self {
            memory_mb: used.memory_mb() as f64,
            vcores: used.vcores() as f64,
            waiting_masters: waiting_masters.into(),
        }
    }

    fn add(&mut self, other: &Self, weight: f64) {
        self.memory_mb += other.memory_mb * weight;
        self.vcores += other.vcores * weight;
        self.waiting_masters += other.waiting_masters * weight;
    }
}

/// Integrals over equal spans of time, which double in length whenever there would be too many.
pub struct Timeline {
    span: u64,
    end: u64,
    sums: Vec<Sample>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { span: 100, end: 0, sums: Vec::new() }
    }
}

impl Timeline {
    /// `level` has held since the last call.
    pub fn extend_to(&mut self, time: u64, level: Sample) {
        while time > self.span * MAX_SAMPLES as u64 {
            self.sums = self.sums.chunks(2).map(total).collect();
            self.span *= 2;
        }
        while self.end < time {
            let index = self.end / self.span;
            let until = time.min((index + 1) * self.span);
            self.sums.resize(index as usize + 1, Sample::default());
            self.sums[index as usize].add(&level, (until - self.end) as f64);
            self.end = until;
        }
    }

    /// The start, the length and the mean level of each span that begins before `end`.
    pub fn spans(&self, end: u64) -> impl Iterator<Item = (u64, u64, Sample)> {
        let starts = (0..end).step_by(self.span as usize);
        starts.zip(&self.sums).map(move |(start, sum)| {
            let mut mean = Sample::default();
            mean.add(sum, 1.0 / self.span.min(self.end - start) as f64);
            (start, self.span.min(end - start), mean)
        })
    }
}

fn total(samples: &[Sample]) -> Sample {
    let mut sum = Sample::default();
    samples.iter().for_each(|sample| sum.add(sample, 1.0));
    sum
}
