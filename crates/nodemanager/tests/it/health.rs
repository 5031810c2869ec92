use std::fs;

use heddle_testkit::SmallDisk;
use heddle_wire::proto::NodeHealthStatus;
use nix::mount::MsFlags;

use crate::harness::{Cluster, container, eventually, shell};

pub const QUICK_CHECKS: (&str, &str) = ("yarn.nodemanager.disk-health-checker.interval-ms", "20");

impl Cluster {
    pub async fn reports(&self, is_healthy: bool, words: &str) -> String {
        let fits = |health: &NodeHealthStatus| {
            let report = health.health_report();
            health.is_node_healthy() == is_healthy && report.contains(words) && report.is_empty() == words.is_empty()
        };
        let latest = || self.rm.script().heartbeats.last()?.node_health_status.clone().filter(fits);
        eventually(&format!("a report of `{words}`"), latest).await.health_report().to_owned()
    }

    async fn local_dirs_of(&self, number: i64) -> String {
        self.launch_and_read(container(number), "echo $LOCAL_DIRS").await
    }
}

#[tokio::test]
async fn a_node_starts_without_a_bad_disk_and_takes_it_back_when_it_works() {
    let dir = tempfile::tempdir().unwrap();
    let (bad, good) = (dir.path().join("bad"), dir.path().join("good"));
    fs::write(&bad, "not a directory").unwrap();
    let both = format!("{},{}", bad.display(), good.display());
    let cluster = Cluster::in_dir(dir, &[QUICK_CHECKS, ("yarn.nodemanager.local-dirs", &both)]).await;
    assert!(cluster.reports(true, "1/2 local-dirs are out of use").await.contains(bad.to_str().unwrap()));
    assert!(!cluster.local_dirs_of(1).await.contains("/bad/"));

    fs::remove_file(&bad).unwrap();
    cluster.reports(true, "").await;
    assert!(cluster.local_dirs_of(2).await.contains("/bad/"));
}

#[tokio::test]
async fn a_node_without_room_registers_as_unhealthy_and_its_containers_end_with_the_status_for_disks() {
    let cluster =
        Cluster::with(&[("yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb", "999999999999")]).await;
    let health = cluster.rm.script().registrations[0].node_status.clone().unwrap().node_health_status.unwrap();
    assert!(!health.is_node_healthy() && health.health_report().contains("min-free-space-per-disk-mb"), "{health:?}");
    assert_eq!(cluster.run(container(1), shell("true")).await.exit_status(), -101);
}

#[tokio::test]
async fn a_scripts_error_is_reported_at_once_and_so_is_its_end() {
    let dir = tempfile::tempdir().unwrap();
    let verdict = dir.path().join("verdict");
    fs::write(&verdict, "fine\n").unwrap();
    let settings = [
        ("yarn.nodemanager.health-checker.scripts", "fans"),
        ("yarn.nodemanager.health-checker.fans.path", "/bin/cat"),
        ("yarn.nodemanager.health-checker.fans.opts", &format!("--,{}", verdict.display())),
        ("yarn.nodemanager.health-checker.interval-ms", "20"),
    ];
    let cluster = Cluster::in_dir(dir, &settings).await;
    cluster.rm.script().interval_ms = 3_600_000;
    fs::write(&verdict, "fine\nERROR the fan has stopped\n").unwrap();
    assert_eq!(cluster.reports(false, "ERROR").await, "ERROR the fan has stopped");
    fs::write(&verdict, "fine\n").unwrap();
    cluster.reports(true, "").await;
}

#[tokio::test]
async fn a_disk_that_fills_or_turns_read_only_is_left_and_taken_back_as_root() {
    let disk = SmallDisk::of("1m");
    let cluster = Cluster::with(&[QUICK_CHECKS, ("yarn.nodemanager.local-dirs", disk.path().to_str().unwrap())]).await;
    cluster.reports(true, "").await;

    assert_ne!(cluster.run(container(1), shell("cat /dev/zero >$LOCAL_DIRS/hog")).await.exit_status(), 0);
    cluster.reports(false, "1/1 local-dirs are out of use").await;
    assert_eq!(cluster.run(container(2), shell("true")).await.exit_status(), -101);
    cluster.finish_application().await;
    cluster.reports(true, "").await;

    fs::write(disk.path().join("filler"), vec![1; 960 << 10]).unwrap();
    cluster.reports(false, "% full, and may be 90%").await;
    fs::remove_file(disk.path().join("filler")).unwrap();
    disk.remount(MsFlags::MS_RDONLY);
    cluster.reports(false, "cannot be written: Read-only file system").await;
    disk.remount(MsFlags::empty());
    cluster.reports(true, "").await;
}
