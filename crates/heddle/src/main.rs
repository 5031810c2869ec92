//! The one binary and its commands.

mod commands;
mod logging;
mod names;
mod signals;
mod systemd;
mod terminal;
mod yarn;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Hadoop YARN's ResourceManager and NodeManager, in one binary.
#[derive(Parser)]
#[command(name = "heddle", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    heddle_nodemanager::supervise_if_asked();
    run().unwrap_or_else(|error| report(&error))
}

fn run() -> anyhow::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().collect();
    if yarn::is_in_use()
        && let Some(code) = yarn::as_the_script(&arguments)?
    {
        return Ok(code);
    }
    match Cli::try_parse_from(yarn::with_double_dashes(arguments)?) {
        Ok(cli) => cli.command.run(),
        Err(misuse) if misuse.use_stderr() && yarn::is_in_use() => Ok(misuse.print().map(|()| yarn::failure())?),
        Err(misuse) => misuse.exit(),
    }
}

/// Prints an error with its causes, which may quote other people's text.
fn report(error: &anyhow::Error) -> ExitCode {
    let advice = commands::advice(error).map(|advice| format!("\n{advice}")).unwrap_or_default();
    let _ = writeln!(std::io::stderr(), "{}", terminal::safe_text(&format!("heddle: {error:#}{advice}")));
    ExitCode::FAILURE
}
