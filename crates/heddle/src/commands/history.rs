//! `heddle history`.

use std::process::ExitCode;

use super::connect::cluster;
use crate::terminal::{print, safe_json};

pub async fn run() -> anyhow::Result<ExitCode> {
    let history: serde_json::Value = cluster()?.rest("/ws/v1/cluster/history").await?;
    print(safe_json(&history.to_string()))?;
    Ok(ExitCode::SUCCESS)
}
