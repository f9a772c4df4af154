//! The command line.

mod agent;
mod init;
mod input;
mod logging;
mod manifests;
mod output;
mod rightsize;
mod run;
mod sandbox;
mod simulate;
mod source;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Objects are trees of small strings, which the system's allocator is slow with.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Divide a shared GPU cluster between teams, and see what would happen before it does.
#[derive(Parser)]
#[command(version, after_help = "To begin: quotum init demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter example: three teams, their queues and a week of jobs
    Init(init::Args),
    /// Run the controller on a cluster
    Run(run::Args),
    /// Replay manifests and job traces in virtual time
    Simulate(simulate::Args),
    /// Find hoarded quota, propose what it should be, or undo a cut
    Rightsize(rightsize::Args),
    /// Add up GPU-hours by cohort, queue, namespace and model
    Usage(usage::Args),
    /// Print what to apply to a cluster to install the controller
    Manifests(manifests::Args),
    /// Start a real control plane on this machine, with the controller and simulated GPUs
    Sandbox(sandbox::Args),
    /// Show simulated GPUs to NVML and to Prometheus
    Agent(agent::Args),
}

/// The user's mistake rather than ours or the machine's, which exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Init(args) => init::run(&args),
        Command::Run(args) => run::run(args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Rightsize(args) => rightsize::run(args),
        Command::Usage(args) => usage::run(args),
        Command::Manifests(args) => manifests::run(args),
        Command::Agent(args) => agent::run(args),
        Command::Sandbox(args) => sandbox::run(&args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A reader such as `head` has what it wanted.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
