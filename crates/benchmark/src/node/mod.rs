//! heddle's NodeManager beside stock's, under one driver that is both their ResourceManager and their master.

mod fetchers;
mod master;
mod tracker;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use comfy_table::{CellAlignment, Table, presets};
use heddle_testkit::{Daemon, Site, StockDaemon, descendants};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::fetchers::{LARGE, Outputs, SMALL, Shape, TOKEN};
use self::master::{APPLICATION, Master, USER, WINDOW};
use self::tracker::Tracker;
use crate::trial::{processor_seconds, status_mb, with_log};

/// How long a node rests before its memory is read.
const REST: Duration = Duration::from_secs(5);
/// The heap starts small, as idle memory counts. `vfork` is the JVM's quickest way to start a process.
const STOCK_FLAGS: [&str; 4] = ["-XX:+UseSerialGC", "-Xms32m", "-Xmx1g", "-Djdk.lang.Process.launchMechanism=VFORK"];
/// Each spares stock work or waiting that this load does not need. heddle keeps its defaults.
const STOCK_SETTINGS: [(&str, &str); 9] = [
    ("yarn.nodemanager.sleep-delay-before-sigkill.ms", "0"),
    ("yarn.nodemanager.log-container-debug-info.enabled", "false"),
    ("yarn.nodemanager.container-monitor.enabled", "false"),
    ("yarn.nodemanager.container-metrics.enable", "false"),
    ("yarn.nodemanager.pmem-check-enabled", "false"),
    ("yarn.nodemanager.vmem-check-enabled", "false"),
    ("yarn.nodemanager.disk-health-checker.enable", "false"),
    ("yarn.nodemanager.aux-services.mapreduce_shuffle.class", "org.apache.hadoop.mapred.ShuffleHandler"),
    // Otherwise stock drops each partition from the page cache, and reads it from disk the next time round.
    ("mapreduce.shuffle.manage.os.cache", "false"),
];

pub struct Timing {
    pub stock_warm_up: Duration,
    pub heddle_warm_up: Duration,
    pub duration: Duration,
}

#[derive(serde::Serialize)]
struct Figures {
    start_ms: f64,
    containers_per_second: f64,
    idle: Memory,
    rested: Memory,
    large: Transfer,
    small: Transfer,
}

#[derive(serde::Serialize)]
struct Memory {
    resident_mb: f64,
    /// Without the pages of programs and libraries, which the kernel shares and can drop.
    anonymous_mb: f64,
}

#[derive(serde::Serialize)]
struct Transfer {
    mb_per_second: f64,
    processor_ms_per_gb: f64,
}

struct Row {
    title: &'static str,
    read: fn(&Figures) -> f64,
    is_rate: bool,
    /// How many times better heddle is meant to be.
    target: Option<f64>,
}

const fn row(title: &'static str, read: fn(&Figures) -> f64, is_rate: bool, target: Option<f64>) -> Row {
    Row { title, read, is_rate, target }
}

const ROWS: [Row; 10] = [
    row("startContainers to a running process, ms", |run| run.start_ms, false, Some(10.0)),
    row("containers of `true` a second", |run| run.containers_per_second, true, Some(10.0)),
    row("idle memory, MB", |run| run.idle.resident_mb, false, Some(20.0)),
    row("  not backed by files", |run| run.idle.anonymous_mb, false, None),
    row("idle memory after this load, MB", |run| run.rested.resident_mb, false, None),
    row("  not backed by files", |run| run.rested.anonymous_mb, false, None),
    row("shuffle of 4 MiB partitions, MB/s", |run| run.large.mb_per_second, true, Some(1.0)),
    row("  the daemon's processor ms per GB", |run| run.large.processor_ms_per_gb, false, Some(2.0)),
    row("shuffle of 4 KiB partitions, MB/s", |run| run.small.mb_per_second, true, Some(1.0)),
    row("  the daemon's processor ms per GB", |run| run.small.processor_ms_per_gb, false, Some(2.0)),
];

/// Prints the table, and returns the figures.
pub async fn compare(heddle: &Path, timing: &Timing) -> anyhow::Result<Value> {
    eprintln!("stock's NodeManager");
    let stock = run(None, timing.stock_warm_up, timing.duration).await.context("stock's NodeManager failed")?;
    eprintln!("heddle's NodeManager");
    let own = run(Some(heddle), timing.heddle_warm_up, timing.duration).await.context("heddle's NodeManager failed")?;
    println!("{}", table(&stock, &own));
    Ok(json!({ "stock": stock, "heddle": own }))
}

fn table(stock: &Figures, heddle: &Figures) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(["", "stock", "heddle", "times better", "target"]);
    for Row { title, read, is_rate, target } in ROWS {
        let (stock, heddle) = (read(stock), read(heddle));
        let ratio = if is_rate { heddle / stock } else { stock / heddle };
        let verdict = target.map(|target| format!("{target}: {}", if ratio >= target { "met" } else { "MISSED" }));
        let figures = [stock, heddle, ratio].map(|figure| format!("{figure:.1}"));
        table.add_row([title.to_owned()].into_iter().chain(figures).chain(verdict));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

/// Runs the binary `heddle`, or else stock.
async fn run(heddle: Option<&Path>, warm_up: Duration, duration: Duration) -> anyhow::Result<Figures> {
    let dir = tempfile::Builder::new().prefix("heddle-benchmark-").tempdir()?;
    let stop = CancellationToken::new();
    let (tracker, news) = Tracker::start(stop.clone())?;
    let _stop = stop.drop_guard();
    let mut daemon =
        Daemon::start(&mut configure(dir.path(), &tracker.address, heddle)?, &dir.path().join("output.log"));
    let figures = async {
        let master = Master::meet(tracker, news).await?;
        Run { master, pid: daemon.pid(), dir: dir.path(), warm_up, duration }.measure().await
    };
    let figures = figures.await.map_err(|error| with_log(&error, &daemon))?;
    if heddle.is_some() {
        // If it were killed, it would leave its cgroup for a successor.
        daemon.signal(Signal::SIGTERM);
        spawn_blocking(move || daemon.wait()).await?;
    }
    Ok(figures)
}

fn configure(dir: &Path, tracker: &str, heddle: Option<&Path>) -> anyhow::Result<Command> {
    let conf = dir.join("conf");
    let site = Site::on_loopback(dir)
        .set("yarn.resourcemanager.resource-tracker.address", tracker)
        .set("yarn.nodemanager.resource.memory-mb", 1024 * WINDOW)
        .set("yarn.nodemanager.resource.cpu-vcores", 4 * WINDOW)
        .set("yarn.nodemanager.aux-services", "mapreduce_shuffle");
    let shuffle =
        Site::default().set("mapreduce.shuffle.port", 0).set("mapreduce.shuffle.connection-keep-alive.enable", true);
    let tuning = STOCK_SETTINGS.into_iter().filter(|_| heddle.is_none());
    let site = tuning.fold(site.with(&shuffle), |site, (key, value)| site.set(key, value));
    // Stock reads mapred-default.xml after yarn-site.xml, so its keys must be in mapred-site.xml.
    ["yarn-site.xml", "mapred-site.xml"].iter().for_each(|file| site.write(conf.join(file)));
    fs::write(conf.join("core-site.xml"), "<configuration/>")?;
    let Some(heddle) = heddle else { return Ok(StockDaemon::NodeManager.command(&conf, &STOCK_FLAGS)) };
    let mut command = Command::new(heddle);
    command.arg("nodemanager").env("HADOOP_CONF_DIR", conf).env_remove("YARN_CONF_DIR");
    Ok(command)
}

struct Run<'a> {
    master: Master,
    pid: u32,
    dir: &'a Path,
    warm_up: Duration,
    duration: Duration,
}

impl Run<'_> {
    /// The shuffle goes first, so that no cleaning up after containers counts as its processor time.
    async fn measure(mut self) -> anyhow::Result<Figures> {
        let idle = self.memory_at_rest().await?;
        let metadata = self.master.join_service("mapreduce_shuffle", TOKEN).await?;
        let port = u32::from_be_bytes(metadata[..].try_into()?).try_into()?;
        let (large, small) = (self.transfer(LARGE, port).await?, self.transfer(SMALL, port).await?);
        self.master.rate(self.warm_up).await?;
        let containers_per_second = self.master.rate(self.duration).await?;
        let rested = self.memory_at_rest().await?;
        let start_ms = self.master.start_delay_ms(self.dir, self.duration / 2).await?;
        Ok(Figures { start_ms, containers_per_second, idle, rested, large, small })
    }

    /// What is resident in all of the daemon's processes. A page that they share counts for each.
    async fn memory_at_rest(&self) -> anyhow::Result<Memory> {
        sleep(REST).await;
        let pids = [vec![self.pid], descendants(self.pid)].concat();
        let total = |field| pids.iter().map(|pid| status_mb(*pid, field)).sum::<anyhow::Result<f64>>();
        Ok(Memory { resident_mb: total("VmRSS:")?, anonymous_mb: total("RssAnon:")? })
    }

    async fn transfer(&self, shape: Shape, port: u16) -> anyhow::Result<Transfer> {
        let dir = self.dir.join(format!("local/usercache/{USER}/appcache/{APPLICATION}"));
        let outputs = Arc::new(spawn_blocking(move || Outputs::write(shape, &dir, port)).await??);
        let fetch_for = async |duration| {
            let outputs = Arc::clone(&outputs);
            spawn_blocking(move || outputs.fetch_for(duration)).await?
        };
        fetch_for(self.warm_up / 3).await?;
        let (before, began) = (processor_seconds(self.pid)?, Instant::now());
        let megabytes = fetch_for(self.duration / 3).await? as f64 / 1e6;
        Ok(Transfer {
            mb_per_second: megabytes / began.elapsed().as_secs_f64(),
            processor_ms_per_gb: (processor_seconds(self.pid)? - before) * 1e6 / megabytes,
        })
    }
}
