//! `heddle nodemanager`.

use std::process::ExitCode;

use heddle_config::{Configuration, Daemons, NodeManagerSettings};
use heddle_nodemanager::{Host, NodeManager};

use crate::signals::StopSignals;
use crate::systemd;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(Args {}: Args) -> anyhow::Result<ExitCode> {
    let signals = StopSignals::catch()?;
    let conf = Configuration::from_env()?;
    super::check::log_warnings(&conf, Daemons::NodeManager);
    let node = NodeManager::bind(&NodeManagerSettings::read(&conf)?.value, Host::this_process())?;
    tracing::info!("the NodeManager {} has started", node.id());
    systemd::notify_ready();
    node.run(signals.into_token()).await?;
    Ok(ExitCode::SUCCESS)
}

/// The node of a cluster that lives and dies with one process, and so leaves nothing to recover.
pub(super) fn bind(conf: &Configuration, host: Host) -> anyhow::Result<NodeManager> {
    let settings = NodeManagerSettings { recovery: None, ..NodeManagerSettings::read(conf)?.value };
    Ok(NodeManager::bind(&settings, host)?)
}
