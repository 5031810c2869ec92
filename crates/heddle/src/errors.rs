//! Telling the user why a command failed.

use std::io::Write;
use std::process::ExitCode;

use heddle_client::ClientError;

use crate::terminal;

/// Prints an error with its causes, which may quote other people's text.
pub fn report(error: &anyhow::Error) -> ExitCode {
    let advice = advice(error).map(|advice| format!("\n{advice}")).unwrap_or_default();
    let _ = writeln!(std::io::stderr(), "{}", terminal::safe_text(&format!("heddle: {error:#}{advice}")));
    ExitCode::FAILURE
}

/// What to try next, for a failure that has a usual cure.
fn advice(error: &anyhow::Error) -> Option<String> {
    error.downcast_ref().filter(|error| matches!(error, ClientError::Unreachable(_)))?;
    Some(match heddle_config::Environment::of_process().conf_dir() {
        Some(dir) => format!("Is it running? Its address comes from the files in {}.", dir.display()),
        None => "Start a cluster with `heddle up`, or point HADOOP_CONF_DIR at the configuration of one.".to_owned(),
    })
}
