//! Standing in for Hadoop's `yarn` command, when this program is started through a link of that name.

mod flags;
pub mod java;
pub mod queues;
pub mod reports;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, bail};
use heddle_http::HADOOP_VERSION;

pub use self::flags::with_double_dashes;
use crate::terminal;

/// What a Java program's -1 becomes. An exception that it does not catch gives 1.
const FAILED: u8 = 255;

pub fn is_in_use() -> bool {
    env::args_os().next().is_some_and(|program| Path::new(&program).file_name().is_some_and(|name| name == "yarn"))
}

/// The status of a failure that `yarn` handles itself.
pub fn failure() -> ExitCode {
    if is_in_use() { FAILED.into() } else { ExitCode::FAILURE }
}

/// Fails as `yarn` does, with `line` on stdout, or else as heddle does, with `error`.
pub fn fail(line: impl AsRef<str>, error: impl Into<anyhow::Error>) -> anyhow::Result<ExitCode> {
    if !is_in_use() {
        return Err(error.into());
    }
    terminal::print(terminal::safe_text(line.as_ref()))?;
    Ok(failure())
}

/// For a command whose every failure `yarn` handles itself.
pub async fn with_failure_status(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    Ok(command.await.unwrap_or_else(|error| {
        crate::errors::report(&error);
        failure()
    }))
}

/// Answers what Hadoop's script answers itself. `None` leaves the rest to heddle's commands.
pub fn as_the_script(arguments: &[OsString]) -> anyhow::Result<Option<ExitCode>> {
    let Some(first) = arguments.get(1).and_then(|first| first.to_str()) else { return Ok(None) };
    match first {
        "version" => {
            let own = env!("CARGO_PKG_VERSION");
            terminal::print(format!(
                "Hadoop {HADOOP_VERSION}\nThis is heddle {own}, which speaks that release's protocols"
            ))?;
            Ok(Some(ExitCode::SUCCESS))
        }
        "--config" => {
            let dir = arguments.get(2).context("--config needs a directory")?;
            let mut again = Command::new(env::current_exe()?);
            again.arg0(&arguments[0]).args(&arguments[3..]).env("HADOOP_CONF_DIR", dir).env_remove("YARN_CONF_DIR");
            Err(again.exec()).context("cannot start again with that configuration")
        }
        "jar" | "classpath" | "envvars" => bail!(
            "`yarn {first}` needs Hadoop's jars and a JVM, and this `yarn` is heddle, which has neither. \
             Run `hadoop {first}` from a Hadoop installation: its clients work with heddle."
        ),
        "--daemon" | "--workers" | "--hosts" | "--hostnames" => {
            bail!("heddle has no `yarn {first}`: its daemons stay in the foreground, for a service manager to run")
        }
        "--loglevel" => bail!("heddle has no `yarn --loglevel`: set HEDDLE_LOG=debug instead"),
        "daemonlog"
        | "fs2cs"
        | "globalpolicygenerator"
        | "gpg"
        | "nodeattributes"
        | "proxyserver"
        | "registrydns"
        | "router"
        | "routeradmin"
        | "schedulerconf"
        | "scmadmin"
        | "sharedcachemanager"
        | "timelinereader"
        | "timelineserver" => bail!("heddle does not have `yarn {first}`"),
        _ => Ok(None),
    }
}
