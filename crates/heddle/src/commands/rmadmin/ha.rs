//! Which ResourceManager is active, and changing that.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use heddle_client::{ClientError, Cluster, Failover};
use heddle_wire::proto::{Empty, RequestSource, TransitionOrigin, TransitionRequest};
use heddle_wire::protocols::ha;
use serde_json::json;

use crate::commands::format::Format;
use crate::terminal::{safe_line, state_name};

#[derive(clap::Args)]
#[group(skip)]
#[command(rename_all = "camelCase")]
pub struct Args {
    /// Say whether this ResourceManager is active
    #[arg(long, group = "action", value_name = "ID")]
    get_service_state: Option<String>,
    /// Say which ResourceManagers are active
    #[arg(long, group = "action")]
    get_all_service_state: bool,
    /// Fail unless this ResourceManager works
    #[arg(long, group = "action", value_name = "ID")]
    check_health: Option<String>,
    /// Make this ResourceManager the active one
    #[arg(long, group = "action", value_name = "ID")]
    transition_to_active: Option<String>,
    /// Make this ResourceManager a standby
    #[arg(long, group = "action", value_name = "ID")]
    transition_to_standby: Option<String>,
    /// With a transition: make it although failover is automatic
    #[arg(long)]
    forcemanual: bool,
    /// With --transitionToActive: do not first ask the others whether they are active
    #[arg(long, requires = "transition_to_active")]
    forceactive: bool,
}

impl Args {
    /// `None` if none of these was asked for.
    pub async fn run(&self, cluster: &Cluster, format: Format) -> anyhow::Result<Option<ExitCode>> {
        let req_source = if self.forcemanual { RequestSource::UserForced } else { RequestSource::User }.into();
        let transition = TransitionRequest { req_info: TransitionOrigin { req_source } };
        let shown = if self.get_all_service_state {
            show_all(cluster, format).await
        } else if let Some(id) = &self.get_service_state {
            let state = state_of(member(cluster, id)?).await?;
            format.show(|| state.clone(), || json!({"id": id, "state": state}), || state.clone())
        } else if let Some(id) = &self.check_health {
            member(cluster, id)?.call(&ha::CHECK_HEALTH, &Empty {}).await?;
            format.confirm(&format!("{id} is healthy"), None)
        } else if let Some(id) = &self.transition_to_active {
            let mut chosen = member(cluster, id)?;
            if !self.forceactive {
                ensure_others_stand_by(cluster, id).await?;
            }
            chosen.call(&ha::TO_ACTIVE, &transition).await?;
            format.confirm(&format!("{id} is active"), None)
        } else if let Some(id) = &self.transition_to_standby {
            member(cluster, id)?.call(&ha::TO_STANDBY, &transition).await?;
            format.confirm(&format!("{id} is a standby"), None)
        } else {
            return Ok(None);
        };
        shown.map(Some)
    }
}

fn ids(cluster: &Cluster) -> anyhow::Result<&[String]> {
    ensure!(!cluster.settings.ids.is_empty(), "high availability is off; see yarn.resourcemanager.ha.enabled");
    Ok(&cluster.settings.ids)
}

fn member(cluster: &Cluster, id: &str) -> anyhow::Result<Failover> {
    let ids = ids(cluster)?;
    cluster.member(id).with_context(|| format!("there is no ResourceManager `{id}`, only {}", ids.join(", ")))
}

async fn state_of(mut member: Failover) -> Result<String, ClientError> {
    Ok(state_name(member.call(&ha::GET_STATUS, &Empty {}).await?.state()).to_lowercase())
}

async fn ensure_others_stand_by(cluster: &Cluster, chosen: &str) -> anyhow::Result<()> {
    for id in ids(cluster)?.iter().filter(|id| *id != chosen) {
        match state_of(member(cluster, id)?).await {
            Ok(state) => ensure!(state != "active", "{id} is active; make that one a standby first"),
            Err(error) => bail!("cannot tell whether {id} is active: {error}. If it is down, add --forceactive"),
        }
    }
    Ok(())
}

async fn show_all(cluster: &Cluster, format: Format) -> anyhow::Result<ExitCode> {
    let mut rows = Vec::new();
    for (id, addresses) in ids(cluster)?.iter().zip(&cluster.settings.resource_managers) {
        let state = state_of(member(cluster, id)?).await.map_err(|error| error.to_string());
        rows.push((id, addresses.admin.to_string(), state));
    }
    let lines = |line: fn(&str, &str, &str) -> String| {
        let lines = rows.iter().map(|(id, address, state)| match state {
            Ok(state) => line(id, address, state),
            Err(cause) => safe_line(&line(id, address, &format!("Failed to connect: {cause}"))),
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let as_json = rows.iter().map(
        |(id, address, state)| json!({"id": id, "address": address, "state": state.as_ref().ok(), "error": state.as_ref().err()}),
    );
    format.show(
        || lines(|id, address, state| format!("{id}  {address}  {state}")),
        || as_json.collect(),
        || lines(|_, address, state| format!("{address:<50} {state:<10}")),
    )
}
