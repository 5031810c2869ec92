//! The one binary and its commands.

mod commands;
mod errors;
mod logging;
mod names;
mod signals;
mod systemd;
mod terminal;
mod yarn;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    heddle_nodemanager::supervise_if_asked();
    run().unwrap_or_else(|error| errors::report(&error))
}

fn run() -> anyhow::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().collect();
    if yarn::is_in_use()
        && let Some(code) = yarn::as_the_script(&arguments)?
    {
        return Ok(code);
    }
    match commands::Cli::try_parse_from(yarn::with_double_dashes(arguments)?) {
        Ok(cli) => cli.command.run(),
        Err(misuse) if misuse.use_stderr() && yarn::is_in_use() => Ok(misuse.print().map(|()| yarn::failure())?),
        Err(misuse) => misuse.exit(),
    }
}
