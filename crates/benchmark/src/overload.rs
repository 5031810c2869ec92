//! Two bounded runs that pass or fail: heddle starved of processor time, and its memory after a long life.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use heddle_client::{Cluster, Master, ResourceManager, Submission};
use heddle_testkit::Site;
use heddle_wire::protocols::admin;
use heddle_wire::{Auth, Client, proto};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::setup::{self, Setup};
use crate::trial::{ManagerUnderTest, processor_seconds, status_mb};

const PERIOD: Duration = Duration::from_secs(15);
const THROTTLED_PERIODS: usize = 6;
/// A twentieth of the default, so that the run is long enough to expire anyone whom the overload shuts out.
const EXPIRY_MS: u32 = 30_000;
/// The most that memory may grow over the second half of the throttled run.
const MAX_GROWTH: f64 = 1.1;

const CONTAINERS: u64 = 10_000_000;
const APPLICATIONS: u32 = 100_000;
const SUBMITTERS: u32 = 10;
const CONTAINERS_TIME_LIMIT: Duration = Duration::from_secs(900);
/// For the summaries of 1,000 applications and 1,200 stopped nodes, and code that has been paged in.
const SUMMARIES_MB: f64 = 16.0;
const SETTLING_TIME_LIMIT: Duration = Duration::from_secs(30);

impl ManagerUnderTest {
    fn resident_mb(&self) -> f64 {
        status_mb(self.daemon.pid(), "VmRSS").expect("the ResourceManager is running")
    }

    /// How long a user's listing and an operator's question take together.
    async fn probe(&self) -> anyhow::Result<Duration> {
        let (began, address) = (Instant::now(), &self.cluster.settings.resource_managers[0].admin);
        ResourceManager::new(&self.cluster).applications().await?;
        let mut operator = Client::new(address, &admin::PROTOCOL, Auth::User(self.cluster.user.clone()));
        operator.call(&admin::GET_DECOMMISSIONING_NODES, &proto::Empty {}).await?;
        Ok(began.elapsed())
    }
}

/// The load itself fails if a node or a master is told that it has expired.
pub async fn throttled(heddle: &Path) -> anyhow::Result<()> {
    let expiry = |site: Site, kind| site.set(&format!("yarn.{kind}.liveness-monitor.expiry-interval-ms"), EXPIRY_MS);
    let site = ["nm", "am"].into_iter().fold(Site::default(), expiry);
    let manager = ManagerUnderTest::start(Setup::HeddleCapacity, None, heddle, &site).await?;
    let (pid, mut load) = (manager.daemon.pid(), manager.load("busy".parse()?).await?);
    load.measure(PERIOD / 3).await?;
    let before = processor_seconds(pid)?;
    let free = load.measure(PERIOD).await?;
    let cores = (processor_seconds(pid)? - before) / free.seconds;
    println!(
        "busy takes {cores:.3} cores and {:.0} MB, at {:.0} containers/s",
        manager.resident_mb(),
        free.containers_per_second
    );

    println!("throttled to {:.3} cores:", cores / 10.0);
    let throttle = throttle(pid, cores / 10.0);
    let mut memory = Vec::new();
    for _ in 0..THROTTLED_PERIODS {
        let (report, probe) = tokio::join!(load.measure(PERIOD), manager.probe());
        let (report, probe, resident) = (report?, probe?, manager.resident_mb());
        let slowest = report.heartbeat_ms.map_or(f64::NAN, |delays| delays.max);
        println!(
            "  {resident:.0} MB, {:.0} containers/s, slowest heartbeat {slowest:.0} ms, a user and an admin in {probe:.1?}",
            report.containers_per_second
        );
        ensure!(report.containers > 0 && report.heartbeat_ms.is_some(), "nodes or masters were not answered");
        memory.push(resident);
    }
    drop(throttle);
    load.measure(PERIOD / 3).await?;
    let lost = ResourceManager::new(&manager.cluster).metrics().await?.num_lost_nms();
    ensure!(lost == 0, "{lost} nodes expired");
    let most = |half: &[f64]| half.iter().copied().fold(0.0, f64::max);
    let (early, late) = memory.split_at(THROTTLED_PERIODS / 2);
    ensure!(most(late) <= most(early) * MAX_GROWTH, "memory grew from {:.0} to {:.0} MB", most(early), most(late));
    Ok(())
}

pub async fn long_run(heddle: &Path) -> anyhow::Result<()> {
    let manager = ManagerUnderTest::start(Setup::HeddleCapacity, None, heddle, &Site::default()).await?;
    let (at_start, began) = (manager.resident_mb(), Instant::now());
    let (mut load, mut containers) = (manager.load("busy".parse()?).await?, 0);
    println!("{at_start:.0} MB at the start");
    while containers < CONTAINERS {
        ensure!(began.elapsed() < CONTAINERS_TIME_LIMIT, "only {containers} containers ran in the time allowed");
        containers += load.measure(PERIOD).await?.containers;
        println!("  {:.0} MB after {containers} containers", manager.resident_mb());
    }
    load.stop().await?;

    let submitters: JoinSet<_> = (0..SUBMITTERS).map(|_| run_applications(manager.cluster.clone())).collect();
    submitters.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    let (ended, allowed) = (Instant::now(), at_start + SUMMARIES_MB);
    while manager.resident_mb() > allowed && ended.elapsed() < SETTLING_TIME_LIMIT {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("{:.0} MB after {APPLICATIONS} applications more", manager.resident_mb());
    ensure!(manager.resident_mb() <= allowed, "memory did not return to within {SUMMARIES_MB} MB of the start");
    Ok(())
}

/// Most are killed as they wait. One in ten registers, asks and finishes, as each of those uses up a local port.
async fn run_applications(cluster: Cluster) -> anyhow::Result<()> {
    let (mut manager, queues) = (ResourceManager::new(&cluster), setup::queues());
    for (number, queue) in (0..APPLICATIONS / SUBMITTERS).zip(queues.iter().cycle()) {
        let (id, size) = manager.new_application().await?;
        manager.submit_unmanaged(id, &Submission { name: &id.to_string(), kind: "churn", queue: Some(queue) }).await?;
        if number % 10 != 0 {
            manager.kill(id, None).await?;
            continue;
        }
        let mut master = Master::new(&cluster, manager.master_token(id).await?);
        master.register().await?;
        let request = proto::AllocateRequest { ask: vec![Master::ask(5, size, 1)], ..Default::default() };
        master.allocate::<proto::AllocateResponse>(&request).await?;
        master.finish(proto::FinalStatus::Succeeded, String::new()).await?;
    }
    Ok(())
}

/// Pauses a process whenever it is ahead of its share, until the guard is dropped. This needs no cgroup, and so no root.
fn throttle(pid: u32, cores: f64) -> DropGuard {
    let over = CancellationToken::new();
    let (guard, began, before) =
        (over.clone().drop_guard(), Instant::now(), processor_seconds(pid).unwrap_or_default());
    let signal = move |signal| kill(Pid::from_raw(pid.cast_signed()), signal);
    thread::spawn(move || {
        while let (false, Ok(used)) = (over.is_cancelled(), processor_seconds(pid)) {
            let is_ahead = used - before > cores * began.elapsed().as_secs_f64();
            let _ = signal(if is_ahead { Signal::SIGSTOP } else { Signal::SIGCONT });
            thread::sleep(Duration::from_millis(5));
        }
        let _ = signal(Signal::SIGCONT);
    });
    guard
}
