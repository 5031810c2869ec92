//! Which rack a host is in, by script or by table.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use heddle_config::{ConfigError, DEFAULT_RACK, RackMapping, RackTable};
use heddle_model::Name;
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::dns::addresses_of;
use crate::warnings::log_warnings;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CACHED_HOSTS: usize = 200_000;
const WAITING_LOOKUPS: usize = 1024;

type Lookup = (String, oneshot::Sender<Name>);

/// A refresh replaces the whole, and so empties the cache.
pub(crate) enum Racks {
    One(Name),
    Table(RackTable),
    Script(mpsc::Sender<Lookup>),
}

impl Racks {
    pub(crate) fn new(mapping: &RackMapping) -> Result<Self, ConfigError> {
        Ok(match mapping {
            RackMapping::None => Self::One(DEFAULT_RACK.into()),
            RackMapping::Table(path) => Self::Table(log_warnings(RackTable::load(path)?)),
            RackMapping::Script { path, max_arguments } => {
                let (sender, lookups) = mpsc::channel(WAITING_LOOKUPS);
                tokio::spawn(look_up_by_script(path.clone(), *max_arguments, lookups));
                Self::Script(sender)
            }
        })
    }

    pub(crate) async fn rack_of(&self, host: &str) -> Name {
        match self {
            Self::One(rack) => rack.clone(),
            Self::Table(table) => {
                let address = address_or_name(host).await;
                table.rack_of(&address).or(table.rack_of(host)).map_or(DEFAULT_RACK.into(), rack_name)
            }
            Self::Script(script) => {
                let (answer, rack) = oneshot::channel();
                let _ = script.send((address_or_name(host).await, answer)).await;
                rack.await.unwrap_or_else(|_| DEFAULT_RACK.into())
            }
        }
    }
}

/// Masters give their mappings an address where the host has one, and the racks must agree with theirs.
async fn address_or_name(host: &str) -> String {
    addresses_of(host).await.first().map_or_else(|| host.to_owned(), ToString::to_string)
}

fn rack_name(text: &str) -> Name {
    text.strip_suffix('/').unwrap_or(text).into()
}

/// One script runs at a time, for all the hosts that asked meanwhile. A failure is not remembered.
async fn look_up_by_script(script: PathBuf, max_arguments: usize, mut lookups: mpsc::Receiver<Lookup>) {
    let mut known = HashMap::<String, Name>::new();
    let mut batch = Vec::new();
    while lookups.recv_many(&mut batch, max_arguments).await > 0 {
        if known.len() >= MAX_CACHED_HOSTS {
            known.clear();
        }
        // A name that starts with a dash would be an option to the script.
        let hosts =
            batch.iter().map(|(host, _)| host).filter(|host| !known.contains_key(*host) && !host.starts_with('-'));
        let hosts: Vec<String> = hosts.cloned().collect();
        if !hosts.is_empty() {
            match run_script(&script, &hosts).await {
                Ok(racks) => known.extend(hosts.into_iter().zip(racks)),
                Err(error) => tracing::warn!(
                    "the rack script {} failed, so {} are in {DEFAULT_RACK}: {error}",
                    script.display(),
                    hosts.join(", ")
                ),
            }
        }
        for (host, answer) in batch.drain(..) {
            if let Some(rack) = known.get(&host) {
                let _ = answer.send(rack.clone());
            }
        }
    }
}

async fn run_script(script: &Path, hosts: &[String]) -> io::Result<Vec<Name>> {
    let output = Command::new(script).args(hosts).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(SCRIPT_TIMEOUT, output).await??;
    if !output.status.success() {
        return Err(io::Error::other(format!("{}: {:.500}", output.status, String::from_utf8_lossy(&output.stderr))));
    }
    let racks: Vec<Name> = String::from_utf8_lossy(&output.stdout).split_whitespace().map(rack_name).collect();
    if racks.len() != hosts.len() {
        return Err(io::Error::other(format!("it printed {} racks for {} hosts", racks.len(), hosts.len())));
    }
    Ok(racks)
}
