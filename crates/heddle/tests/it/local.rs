//! A cluster from `heddle up`, for the tests that need one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use heddle_client::{Cluster, ResourceManager};
use heddle_config::{ClientSettings, Configuration};
use heddle_testkit::{Daemon, heddle_command, output_of, stdout_of};
use heddle_wire::proto;
use tempfile::TempDir;

pub fn heddle(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_heddle"));
    command.args(arguments).env_remove("HADOOP_CONF_DIR").env_remove("YARN_CONF_DIR");
    command
}

pub fn heddle_in(conf: &Path, arguments: &[&str]) -> Command {
    heddle_command(env!("CARGO_BIN_EXE_heddle"), conf, arguments)
}

/// Runs a line of stock's syntax through a link named `yarn`, which it makes in `dir`.
pub fn yarn(dir: &Path, conf: &Path, line: &str) -> Output {
    let link = dir.join("yarn");
    if !link.exists() {
        symlink(env!("CARGO_BIN_EXE_heddle"), &link).unwrap();
    }
    output_of(&mut heddle_command(link, conf, &Vec::from_iter(line.split(' '))))
}

pub fn up_in(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = heddle(&["up", "--dir"]);
    command.arg(dir).args(arguments);
    command
}

/// Adds settings to the file that an earlier `heddle up` wrote, as its user would.
pub fn edit_site(dir: &Path, settings: &[(&str, &str)]) {
    let file = dir.join("conf/yarn-site.xml");
    let property =
        |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>\n");
    let added: String = settings.iter().map(property).collect();
    fs::write(&file, fs::read_to_string(&file).unwrap().replacen("  <!--", &format!("{added}  <!--"), 1)).unwrap();
}

pub struct LocalCluster {
    pub daemon: Daemon,
    pub dir: TempDir,
}

impl LocalCluster {
    pub fn start(settings: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        if !settings.is_empty() {
            stdout_of(&mut up_in(dir.path(), &["--", "true"]));
            edit_site(dir.path(), settings);
        }
        let mut daemon = Daemon::start(&mut up_in(dir.path(), &["--any-port"]), &dir.path().join("up.log"));
        daemon.wait_for_log("YARN is up");
        Self { daemon, dir }
    }

    pub fn conf(&self) -> PathBuf {
        self.dir.path().join("conf")
    }

    pub fn logs(&self) -> PathBuf {
        self.dir.path().join("heddle-data/logs")
    }

    /// Runs `script` in `count` containers, and waits until each has printed a line. Returns those too.
    pub fn run_in_background(&self, name: &str, count: usize, memory: &str, script: &str) -> (Daemon, Vec<String>) {
        let arguments = ["run", "-n", &count.to_string(), "--memory", memory, "--", "bash", "-c", script];
        let mut job = Daemon::start(&mut heddle_in(&self.conf(), &arguments), &self.dir.path().join(name));
        let said = |job: &Daemon| -> Vec<String> {
            job.log().lines().filter_map(|line| Some(line.split_once("said ")?.1.to_owned())).collect()
        };
        job.wait_until("its containers to speak", |job| said(job).len() == count);
        let lines = said(&job);
        (job, lines)
    }
}

/// The cluster that the files in `conf` name.
pub fn cluster_of(conf: &Path) -> Cluster {
    Cluster::new(ClientSettings::read(&Configuration::load(conf).unwrap()).unwrap().value)
}

/// On this thread, so that its sockets are this thread's user's.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub fn applications(conf: &Path) -> Vec<proto::ApplicationReport> {
    block_on(ResourceManager::new(&cluster_of(conf)).applications()).unwrap()
}

pub fn running_nodes(conf: &Path) -> Vec<proto::NodeReport> {
    block_on(ResourceManager::new(&cluster_of(conf)).nodes(&[proto::NodeState::Running])).unwrap()
}

pub fn allocated_mb(conf: &Path) -> i64 {
    running_nodes(conf).iter().filter_map(|node| node.used.as_ref()).map(proto::Resource::memory).sum()
}
