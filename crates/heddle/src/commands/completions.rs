//! `heddle completions`: the script for a shell.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::{terminal, yarn};

#[derive(clap::Args)]
#[command(after_help = "For bash, put this in ~/.bashrc: source <(heddle completions bash)")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, if yarn::is_in_use() { "yarn" } else { "heddle" }, &mut script);
    terminal::print(String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
