//! Judges the local and log directories, and takes them out of use and back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use heddle_config::DiskChecks;

use super::Finding;
use super::probe::{Observation, Prober, Space, observe};
use crate::disk::{Condition, DiskError, Disks, Roots};

/// A busy disk may take many seconds.
const PATIENCE: Duration = Duration::from_mins(1);
const LAST_RESORT_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq)]
enum Verdict {
    #[default]
    Good,
    /// Past a limit that the operator did not choose, with room left. It is used if no other is good.
    Crowded(String),
    Full(String),
    Failed(String),
}

impl Verdict {
    fn cause(&self) -> Option<&str> {
        match self {
            Self::Good => None,
            Self::Crowded(cause) | Self::Full(cause) | Self::Failed(cause) => Some(cause),
        }
    }
}

pub(super) struct DiskWatch {
    checks: DiskChecks,
    disks: Arc<Disks>,
    roots: BTreeMap<PathBuf, (Prober, Verdict)>,
}

impl DiskWatch {
    pub fn new(checks: DiskChecks, disks: Arc<Disks>) -> Self {
        let roots = disks.local.all().chain(disks.logs.all()).map(|root| (root.to_owned(), Default::default()));
        Self { checks, roots: roots.collect(), disks }
    }

    pub async fn check(&mut self) -> Finding {
        let Self { checks, disks, roots } = self;
        join_all(roots.iter_mut().map(|(root, known)| check_one(checks, disks, root, known))).await;
        let findings = [("local-dirs", &disks.local), ("log-dirs", &disks.logs)]
            .map(|(name, kind)| apply(name, kind, checks.min_healthy_share, |root| &roots[root].1));
        let reports: Vec<_> = findings.iter().map(|found| &*found.report).filter(|text| !text.is_empty()).collect();
        Finding { is_unfit: findings.iter().any(|found| found.is_unfit), report: reports.join("; ") }
    }
}

async fn check_one(checks: &DiskChecks, disks: &Arc<Disks>, root: &Path, (prober, verdict): &mut (Prober, Verdict)) {
    let (disks, path) = (Arc::clone(disks), root.to_owned());
    let look = move || match disks.adopt(&path) {
        Ok(()) => observe(&path),
        Err(DiskError::Unusable { cause, .. }) => cause.into(),
        Err(error) => Observation::Broken(format!("has failed: {error}")),
    };
    let found = judge(checks, root, prober.run(PATIENCE, look).await, verdict);
    match found.cause() {
        _ if std::mem::discriminant(&found) == std::mem::discriminant(verdict) => {}
        Some(cause) => tracing::warn!("{} {cause}", root.display()),
        None => tracing::info!("{} is in use again", root.display()),
    }
    *verdict = found;
}

fn judge(checks: &DiskChecks, root: &Path, observation: Observation, before: &Verdict) -> Verdict {
    match observation {
        Observation::Writable(space) => judge_space(checks, space, before),
        Observation::Unwritable(cause) => Verdict::Full(cause),
        Observation::Broken(cause) => Verdict::Failed(cause),
        Observation::Prevented(cause) => {
            tracing::warn!("cannot check {} this time: {cause}", root.display());
            before.clone()
        }
    }
}

fn judge_space(checks: &DiskChecks, Space { total_bytes, free_bytes }: Space, before: &Verdict) -> Verdict {
    // Some network file systems give no size.
    if total_bytes == 0 {
        return Verdict::Good;
    }
    let limits = if *before == Verdict::Good { checks.to_stay } else { checks.to_return };
    let (used, free_mb) = (100.0 - 100.0 * free_bytes as f64 / total_bytes as f64, free_bytes >> 20);
    if free_mb < limits.min_free_mb {
        let least = limits.min_free_mb;
        return Verdict::Full(format!("has {free_mb} MB free, and needs {least} (min-free-space-per-disk-mb)"));
    }
    let most = limits.max_used_percent;
    let cause = format!("is {used:.1}% full, and may be {most}% (max-disk-utilization-per-disk-percentage)");
    match used > most || free_bytes == 0 {
        false => Verdict::Good,
        true if checks.is_percentage_implied && free_bytes >= LAST_RESORT_BYTES => Verdict::Crowded(cause),
        true => Verdict::Full(cause),
    }
}

/// Sets the conditions of one kind of directory.
fn apply<'a>(name: &str, roots: &Roots, min_share: f64, verdict_of: impl Fn(&Path) -> &'a Verdict) -> Finding {
    let has_good = roots.all().any(|root| *verdict_of(root) == Verdict::Good);
    let (mut usable, mut causes) = (0, Vec::new());
    for root in roots.all() {
        let verdict = verdict_of(root);
        let condition = match verdict {
            Verdict::Good => Condition::Good,
            Verdict::Crowded(_) if !has_good => Condition::Good,
            Verdict::Crowded(_) | Verdict::Full(_) => Condition::Full,
            Verdict::Failed(_) => Condition::Failed,
        };
        roots.set(root, condition);
        usable += usize::from(matches!(verdict, Verdict::Good | Verdict::Crowded(_)));
        let cause = verdict.cause().filter(|_| condition != Condition::Good);
        causes.extend(cause.map(|cause| format!("{} {cause}", root.display())));
    }
    let total = roots.all().count();
    let report = format!("{}/{total} {name} are out of use: {}", causes.len(), causes.join(", "));
    Finding {
        is_unfit: usable == 0 || (usable as f64 / total as f64) < min_share,
        report: if causes.is_empty() { String::new() } else { report },
    }
}

#[cfg(test)]
mod tests {
    use heddle_config::{Configuration, NodeManagerSettings};

    use super::*;

    fn checks(settings: &[(&str, &str)]) -> DiskChecks {
        let pairs = settings.iter().map(|(key, value)| (format!("yarn.nodemanager.disk-health-checker.{key}"), *value));
        let mut conf = Configuration::from_pairs(pairs);
        conf.set("hadoop.tmp.dir", "/unused");
        NodeManagerSettings::read(&conf).unwrap().value.health.disks.unwrap()
    }

    fn judge(settings: &[(&str, &str)], free_gb: u64, before: &Verdict) -> Verdict {
        judge_space(&checks(settings), Space { total_bytes: 100 << 30, free_bytes: free_gb << 30 }, before)
    }

    fn writable(verdicts: &[Verdict], min_share: f64) -> (String, bool) {
        let roots = Roots::new((0..verdicts.len()).map(|index| index.to_string().into()).collect());
        let verdict_of = |root: &Path| &verdicts[root.to_str().unwrap().parse::<usize>().unwrap()];
        let is_unfit = apply("local-dirs", &roots, min_share, verdict_of).is_unfit;
        (roots.writable().map(|root| root.to_str().unwrap()).collect(), !is_unfit)
    }

    #[test]
    fn a_full_disk_returns_only_at_its_watermark() {
        let by_share = [
            ("max-disk-utilization-per-disk-percentage", "90"),
            ("disk-utilization-watermark-low-per-disk-percentage", "80"),
        ];
        let by_size = [("min-free-space-per-disk-mb", "10240"), ("min-free-space-per-disk-watermark-high-mb", "20480")];
        for settings in [by_share, by_size] {
            let full = judge(&settings, 8, &Verdict::Good);
            assert!(matches!(full, Verdict::Full(_)));
            assert_eq!(judge(&settings, 15, &Verdict::Good), Verdict::Good);
            assert!(matches!(judge(&settings, 15, &full), Verdict::Full(_)));
            assert_eq!(judge(&settings, 21, &full), Verdict::Good);
        }
    }

    #[test]
    fn by_default_a_disk_at_92_percent_is_used_if_there_is_no_other() {
        let [crowded, full] = [8, 0].map(|free_gb| judge(&[], free_gb, &Verdict::Good));
        assert_eq!(writable(&[crowded.clone(), full.clone()], 0.25), ("0".into(), true));
        assert_eq!(writable(&[crowded, Verdict::Good], 1.0), ("1".into(), true));
        assert_eq!(writable(&[full], 0.0), (String::new(), false));
    }

    #[test]
    fn a_daemon_that_is_out_of_descriptors_does_not_blame_its_disks() {
        for before in [Verdict::Good, Verdict::Failed("is broken".into())] {
            let shortage = std::io::Error::from(nix::errno::Errno::EMFILE).into();
            assert_eq!(super::judge(&checks(&[]), Path::new("/"), shortage, &before), before);
        }
    }

    #[test]
    fn a_node_needs_its_share_of_the_disks() {
        let verdicts = [Verdict::Good, Verdict::Failed(String::new()), Verdict::Full(String::new())];
        assert_eq!([0.25, 0.5].map(|share| writable(&verdicts, share).1), [true, false]);
    }
}
