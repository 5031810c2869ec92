//! Runs one of the operator's health scripts.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use heddle_config::HealthScript;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{AccessFlags, Pid, access};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::result::CheckResult;
use crate::spawn_lock::with_spawn_lock;

const MAX_REPORT_BYTES: usize = 4096;
/// A process that the script left behind may hold its output open for ever.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);

/// As in YARN, a script that is missing at the start does not keep the node out of the cluster.
pub(super) fn can_run(script: &HealthScript) -> bool {
    let warn = |cause: &_| tracing::warn!("the health script {} will not be run: {cause}", script.path.display());
    access(&script.path, AccessFlags::X_OK).inspect_err(warn).is_ok()
}

pub(super) async fn run(script: &HealthScript) -> CheckResult {
    let path = script.path.display();
    match timeout(script.timeout, errors_of(script)).await {
        Ok(Ok(errors)) if errors.is_empty() => CheckResult::default(),
        Ok(Ok(errors)) => CheckResult::unhealthy(String::from_utf8_lossy(&errors).trim_end().to_owned()),
        Ok(Err(cause)) => CheckResult::unhealthy(format!("cannot run the health script {path}: {cause}")),
        Err(_) => {
            CheckResult::unhealthy(format!("Node health script timed out: {path} ran for over {:?}", script.timeout))
        }
    }
}

/// Ends the script and all that it started, if it is dropped before the script has been waited for.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id as i32), Signal::SIGKILL);
        }
    }
}

async fn errors_of(script: &HealthScript) -> io::Result<Vec<u8>> {
    let mut command = Command::new(&script.path);
    command.args(&script.arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut running = Running(with_spawn_lock(|| command.process_group(0).spawn())?);
    let (output, mut errors) = (running.0.stdout.take().expect("the output is piped"), Vec::new());
    let status = {
        let mut reading = std::pin::pin!(collect_errors(output, &mut errors));
        tokio::select! {
            outcome = &mut reading => outcome.and(running.0.wait().await)?,
            status = running.0.wait() => timeout(OUTPUT_GRACE, reading).await.unwrap_or(Ok(())).and(status)?,
        }
    };
    if !status.success() {
        // One mistake in a script would otherwise take every node out at once.
        tracing::warn!("the health script {} ended with {status}, so its output is ignored", script.path.display());
        errors.clear();
    }
    Ok(errors)
}

async fn collect_errors(output: ChildStdout, errors: &mut Vec<u8>) -> io::Result<()> {
    let (mut output, mut piece, mut starts_line) = (BufReader::new(output), Vec::new(), true);
    while (&mut output).take(MAX_REPORT_BYTES as u64).read_until(b'\n', &mut piece).await? > 0 {
        if starts_line && piece.starts_with(b"ERROR") {
            errors.extend(piece.iter().take(MAX_REPORT_BYTES - errors.len()));
        }
        starts_line = piece.ends_with(b"\n");
        piece.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(text: &str) -> HealthScript {
        let (arguments, timeout) = (vec!["-c".into(), text.into()], Duration::from_mins(2));
        HealthScript { path: "/bin/bash".into(), arguments, interval: timeout, timeout }
    }

    #[tokio::test]
    async fn only_error_lines_of_a_script_that_succeeds_count() {
        for harmless in ["echo no ERROR", "echo ERROR >&2", "echo ERROR; exit 1", "printf '%4096sERROR' ''"] {
            assert_eq!(run(&shell(harmless)).await, CheckResult::default(), "{harmless}");
        }
        let late = run(&shell("seq 20000; echo ERROR fan; echo fine; printf 'ERROR \\377'")).await;
        assert_eq!(late, CheckResult::unhealthy("ERROR fan\nERROR \u{fffd}".into()));
        assert!(run(&shell("yes ERROR | head -n 10000")).await.report.len() <= MAX_REPORT_BYTES);
    }

    #[tokio::test]
    async fn a_script_that_hangs_or_has_gone_makes_the_node_unhealthy() {
        let hung = run(&HealthScript { timeout: Duration::from_millis(10), ..shell("sleep 600 & wait") }).await;
        assert!(hung.is_unhealthy && hung.report.contains("timed out"), "{hung:?}");
        let gone = HealthScript { path: "/nonexistent".into(), ..shell("") };
        assert!(!can_run(&gone) && run(&gone).await.is_unhealthy);
    }
}
