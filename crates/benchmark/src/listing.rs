//! How long `application -list` takes, from the start of the process to its end.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use heddle_client::{ResourceManager, Submission};
use heddle_testkit::{Site, heddle_command, stock_yarn};

use crate::setup::{self, Setup};
use crate::trial::ManagerUnderTest;

const APPLICATIONS: usize = 100;
/// After one more that fills the caches.
const RUNS: usize = 11;
const ARGUMENTS: [&str; 2] = ["application", "-list"];

/// Both commands against each ResourceManager. Stock's is its class in a JVM that is tuned to start quickly, without
/// the shell scripts that come before it in an installation.
pub async fn compare(heddle: &Path) -> anyhow::Result<()> {
    println!("`application -list` of {APPLICATIONS} applications: medians of {RUNS} runs, which take turns.\n");
    for setup in [Setup::HeddleCapacity, Setup::StockCapacity] {
        let [stock, own] = measure(setup, heddle).await.with_context(|| setup.name())?.map(|time| time.as_secs_f64());
        let (name, ratio) = (setup.name(), stock / own);
        println!("On {name}: yarn {:.0} ms, heddle {:.1} ms, {ratio:.0} times faster", stock * 1e3, own * 1e3);
    }
    Ok(())
}

async fn measure(setup: Setup, heddle: &Path) -> anyhow::Result<[Duration; 2]> {
    let manager = ManagerUnderTest::start(setup, None, heddle, &Site::default()).await?;
    let (conf, mut resource_manager) = (manager.dir.path().join("conf"), ResourceManager::new(&manager.cluster));
    for queue in setup::queues().iter().cycle().take(APPLICATIONS) {
        let (id, _) = resource_manager.new_application().await?;
        resource_manager.submit_unmanaged(id, &Submission { name: "listed", kind: "YARN", queue: Some(queue) }).await?;
    }
    let commands = [stock_yarn(&conf, &ARGUMENTS), heddle_command(heddle, &conf, &ARGUMENTS)];
    let mut series = commands.map(|command| (command, Vec::new()));
    for _ in 0..=RUNS {
        for (command, times) in &mut series {
            times.push(time(command)?);
        }
    }
    Ok(series.map(|(_, mut times)| {
        times[1..].sort();
        times[1..][RUNS / 2]
    }))
}

fn time(command: &mut Command) -> anyhow::Result<Duration> {
    let started = Instant::now();
    let output = command.output()?;
    let elapsed = started.elapsed();
    let listed = String::from_utf8_lossy(&output.stdout).matches("application_").count();
    ensure!(listed == APPLICATIONS, "{command:?} listed {listed}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(elapsed)
}
