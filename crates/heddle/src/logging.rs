//! Log lines on stderr.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::anyhow;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const LEVEL_VARIABLE: &str = "HEDDLE_LOG";

/// Logs from the level that `HEDDLE_LOG` names, or else from `default`.
pub fn start(default: Level) -> anyhow::Result<()> {
    let level = match env::var(LEVEL_VARIABLE).unwrap_or_default().trim() {
        "" => default,
        name => name
            .parse()
            .map_err(|_| anyhow!("{LEVEL_VARIABLE} is `{name}`, but must be error, warn, info, debug or trace"))?,
    };
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(level > Level::INFO)
        .with_ansi(io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .finish()
        // Below its warnings, this crate tells of every reconnection, and at last of the session's password.
        .with(Targets::new().with_default(level).with_target("zookeeper_client", level.min(Level::WARN)))
        .init();
    Ok(())
}
