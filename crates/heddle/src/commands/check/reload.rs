//! What a reload would do to the running cluster.

use anyhow::Context;
use heddle_check::{Change, Outline, ReloadPlan};
use heddle_model::policy::Policy;

use crate::commands::connect::cluster;
use crate::names::counted;
use crate::terminal::safe_lines;

pub async fn plan(policy: &Policy) -> anyhow::Result<ReloadPlan> {
    let running: Outline = cluster()?.rest("/ws/v1/cluster/policy").await.context("cannot get the running queues")?;
    Ok(ReloadPlan::new(&running, policy))
}

pub fn describe(plan: &ReloadPlan) -> String {
    let heading =
        if plan.changes.is_empty() { "A reload would change no queue setting." } else { "A reload would change:" };
    let change = |change: &Change| match change {
        Change::Added { queue } => format!("  + {queue}"),
        Change::Removed { queue, applications: 0 } => format!("  - {queue}"),
        Change::Removed { queue, applications } => {
            format!("  - {queue}, which has {}", counted(*applications as usize, "application"))
        }
        Change::Set { queue, setting, old, new } => {
            let [old, new] = [old, new].map(|value| value.as_deref().unwrap_or("(not set)"));
            format!("  ~ {}: {setting}: {old} -> {new}", queue.as_deref().unwrap_or("the cluster"))
        }
    };
    let refusal = plan.refusal.iter().map(|cause| format!("error: the reload would be refused: {cause}"));
    safe_lines([heading.to_owned()].into_iter().chain(plan.changes.iter().map(change)).chain(refusal))
}
