//! The figures of replays, side by side. Times are in seconds.

mod page;
mod plots;

use std::collections::BTreeMap;

use serde::Serialize;

use super::run::{Ending, JobOutcome, Outcome, WaitCause};
use super::workload::{Format, Job, Workload};

const LONGEST_WAITS_LISTED: usize = 10;
const FAILURES_LISTED: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub workload: String,
    pub format: Format,
    pub jobs: usize,
    pub tasks: u64,
    pub nodes: usize,
    pub runs: Vec<Summary>,
}

/// One configuration's run.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub configuration: String,
    /// From the first submission to the last end.
    pub seconds: f64,
    /// The mean fraction of the cluster that was allocated.
    pub memory_use: f64,
    pub vcore_use: f64,
    pub all: Figures,
    pub queues: BTreeMap<String, Figures>,
    pub users: BTreeMap<String, Figures>,
    pub longest_waits: Vec<Waiter>,
    /// The most common first.
    pub failures: Vec<Failure>,
    /// Only for a history.
    pub wait_against_record: Option<Agreement>,
    pub turnaround_against_record: Option<Agreement>,
    #[serde(skip)]
    curves: plots::Curves,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    pub jobs: usize,
    /// Rejected, failed, or left waiting for ever.
    pub unfinished: usize,
    /// From submission until the master has a container.
    pub start_wait: Spread,
    /// From submission to the end, for the jobs that finished.
    pub turnaround: Spread,
    pub preempted: u64,
    /// The time that jobs spent with an ask not granted. The largest cause comes first.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub median: f64,
    pub p95: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Wait {
    pub cause: &'static str,
    /// With its file and line.
    pub setting: Option<String>,
    pub seconds: f64,
    /// Of all the waiting that it is listed with.
    pub fraction: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Waiter {
    pub name: String,
    pub user: String,
    pub queue: String,
    pub seconds: f64,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub jobs: usize,
    pub cause: String,
}

/// How simulated times compare with those that the live cluster recorded.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    pub recorded: Spread,
    /// Of the differences, job by job, without their signs.
    pub error: Spread,
}

type Run<'a> = (&'a Job, &'a JobOutcome);

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}

/// A time in the unit that suits it.
pub fn duration(seconds: f64) -> String {
    match seconds {
        0.0 => "0".to_owned(),
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

impl Comparison {
    pub fn new(name: String, workload: &Workload, runs: Vec<Summary>) -> Self {
        let (jobs, tasks, nodes) = (workload.job_count(), workload.task_count(), workload.node_count());
        Self { workload: name, format: workload.format, jobs, tasks, nodes, runs }
    }

    /// Each queue, with its figures in each run that used it.
    pub fn by_queue(&self) -> Vec<(&str, &Summary, &Figures)> {
        let rows =
            self.runs.iter().flat_map(|run| run.queues.iter().map(move |(queue, figures)| (&**queue, run, figures)));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|(queue, ..)| *queue);
        rows
    }
}

impl Summary {
    pub fn new(configuration: String, workload: &Workload, outcome: &Outcome) -> Self {
        let runs: Vec<Run> = workload.jobs.iter().zip(&outcome.jobs).collect();
        let mean_use = |level: fn(&super::run::Sample) -> f64, total: i64| {
            let area: f64 =
                outcome.timeline.spans(outcome.end).map(|(_, length, mean)| level(&mean) * length as f64).sum();
            area / (total as f64 * outcome.end as f64).max(1.0)
        };
        Self {
            configuration,
            seconds: seconds(outcome.end),
            memory_use: mean_use(|mean| mean.memory_mb, outcome.total.memory_mb()),
            vcore_use: mean_use(|mean| mean.vcores, outcome.total.vcores()),
            all: Figures::of(&runs),
            queues: grouped(&runs, |(_, outcome)| queue_of(outcome)),
            users: grouped(&runs, |(job, _)| &job.user),
            longest_waits: longest_waits(runs.clone()),
            failures: failures(&runs),
            wait_against_record: agreement(&runs, |(job, outcome)| {
                job.master.as_ref().and(job.recorded_wait_ms).zip(outcome.start_wait)
            }),
            turnaround_against_record: agreement(&runs, |(job, outcome)| {
                job.recorded_turnaround_ms.zip(outcome.turnaround())
            }),
            curves: plots::Curves::of(outcome),
        }
    }
}

fn queue_of(outcome: &JobOutcome) -> &str {
    outcome.queue.as_deref().unwrap_or("(rejected)")
}

fn grouped<'a>(runs: &[Run<'a>], key: impl Fn(&Run<'a>) -> &'a str) -> BTreeMap<String, Figures> {
    let mut groups: BTreeMap<&str, Vec<Run>> = BTreeMap::new();
    runs.iter().for_each(|run| groups.entry(key(run)).or_default().push(*run));
    groups.into_iter().map(|(name, runs)| (name.to_owned(), Figures::of(&runs))).collect()
}

impl Figures {
    fn of(runs: &[Run]) -> Self {
        let outcomes = || runs.iter().map(|(_, outcome)| *outcome);
        let finished = || outcomes().filter_map(JobOutcome::turnaround);
        Self {
            jobs: runs.len(),
            unfinished: runs.len() - finished().count(),
            start_wait: Spread::of(outcomes().filter_map(|job| job.start_wait)),
            turnaround: Spread::of(finished()),
            preempted: outcomes().map(|job| job.preempted).sum(),
            waits: waits(outcomes().flat_map(|job| &job.waits)),
        }
    }

    /// Such as `the user limit (84%)`.
    pub fn main_cause(&self) -> String {
        let mut fractions: BTreeMap<&str, f64> = BTreeMap::new();
        self.waits.iter().for_each(|wait| *fractions.entry(wait.cause).or_default() += wait.fraction);
        let main = fractions.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b));
        main.map(|(cause, fraction)| format!("{cause} ({:.0}%)", fraction * 100.0)).unwrap_or_default()
    }
}

impl Spread {
    fn of(times: impl Iterator<Item = u64>) -> Self {
        let mut times: Vec<u64> = times.collect();
        times.sort_unstable();
        let at = |percent: usize| {
            times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied().map_or(0.0, seconds)
        };
        let mean = seconds(times.iter().sum()) / times.len().max(1) as f64;
        Self { mean, median: at(50), p95: at(95), max: at(100) }
    }
}

fn waits<'a>(waits: impl Iterator<Item = &'a (WaitCause, u64)>) -> Vec<Wait> {
    let mut totals: BTreeMap<_, u64> = BTreeMap::new();
    waits.for_each(|(cause, time)| {
        *totals.entry((cause.cause, cause.setting.as_ref().map(ToString::to_string))).or_default() += time
    });
    let all = totals.values().sum::<u64>() as f64;
    let wait = |((cause, setting), time)| Wait { cause, setting, seconds: seconds(time), fraction: time as f64 / all };
    let mut waits: Vec<Wait> = totals.into_iter().map(wait).collect();
    waits.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    waits
}

fn longest_waits(mut runs: Vec<Run>) -> Vec<Waiter> {
    runs.retain(|(_, outcome)| !outcome.waits.is_empty());
    runs.sort_by_key(|(_, outcome)| std::cmp::Reverse(outcome.waited()));
    let waiter = |(job, outcome): Run| Waiter {
        name: job.name.to_string(),
        user: job.user.to_string(),
        queue: queue_of(outcome).to_owned(),
        seconds: seconds(outcome.waited()),
        waits: waits(outcome.waits.iter()),
    };
    runs.into_iter().take(LONGEST_WAITS_LISTED).map(waiter).collect()
}

fn failures(runs: &[Run]) -> Vec<Failure> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for (_, outcome) in runs {
        let cause = match (&outcome.end, outcome.waits.iter().max_by_key(|(_, time)| time)) {
            (Some((Ending::Failed(cause), _)), _) => cause.clone(),
            (Some((Ending::Stuck, _)), Some((cause, _))) => format!("left waiting for ever, for {}", cause.cause),
            (Some((Ending::Stuck, _)), None) => "left running for ever".to_owned(),
            _ => continue,
        };
        *counts.entry(cause).or_default() += 1;
    }
    let mut failures: Vec<Failure> = counts.into_iter().map(|(cause, jobs)| Failure { jobs, cause }).collect();
    failures.sort_by_key(|failure| std::cmp::Reverse(failure.jobs));
    failures.truncate(FAILURES_LISTED);
    failures
}

fn agreement(runs: &[Run], pair: fn(&Run) -> Option<(u64, u64)>) -> Option<Agreement> {
    let pairs = || runs.iter().filter_map(pair);
    pairs().next().map(|_| Agreement {
        recorded: Spread::of(pairs().map(|(recorded, _)| recorded)),
        error: Spread::of(pairs().map(|(recorded, simulated)| recorded.abs_diff(simulated))),
    })
}
