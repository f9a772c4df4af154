//! The command line.

mod agent;
mod bootstrap;
mod check;
mod completions;
mod dashboard;
mod explain;
mod feature_gates;
mod init;
mod input;
mod ledger;
mod logging;
mod manifests;
mod output;
mod parts;
mod plan;
mod progress;
mod report;
mod rightsize;
mod run;
mod sandbox;
mod simulate;
mod snapshot;
mod source;
mod status;
mod times;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// The allocator. Objects are trees of small strings, which the system's allocator is slow with.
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
    /// Say why a job waits, when it should start, and what would start it now
    Explain(explain::Args),
    /// Say what applying a change would do
    Plan(plan::Args),
    /// Show the quota tree: used, nominal, borrowed, lent and pending
    Status(status::Args),
    /// Find what a cluster would refuse, and what is probably wrong
    Check(check::Args),
    /// Print the cluster's objects, as input for the other commands
    Snapshot(snapshot::Args),
    /// Serve the quota tree, the racks and the waiting jobs as a page on loopback
    Dashboard(dashboard::Args),
    /// Find hoarded quota, propose what it should be, or undo a cut
    Rightsize(rightsize::Args),
    /// Add up GPU-hours by cohort, queue, namespace and model
    Usage(usage::Args),
    /// Print the default queues that a cluster's Nodes call for
    Bootstrap(bootstrap::Args),
    /// Print what to apply to a cluster to install the controller
    Manifests(manifests::Args),
    /// Start a real control plane on this machine, with the controller and simulated GPUs
    Sandbox(sandbox::Args),
    /// Show simulated GPUs to NVML and to Prometheus
    Agent(agent::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// An error that is the user's mistake rather than quotum's or the machine's. It makes quotum exit with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

fn run() -> anyhow::Result<()> {
    let mut words = std::env::args_os().map(|it| it.to_string_lossy().into_owned());
    let program = words.next().unwrap_or_default();
    let command = match program.rsplit('/').next() {
        Some("kubectl_complete-quotum") => {
            return completions::answer_kubectl(&Cli::command(), &words.collect::<Vec<_>>());
        }
        Some("kubectl-quotum") => Cli::command().bin_name("kubectl quotum"),
        _ => Cli::command(),
    };
    let command = Cli::from_arg_matches(&command.get_matches())?.command;
    // The servers have logs instead, and nobody waits for them to end.
    if !matches!(
        command,
        Command::Run(_) | Command::Agent(_) | Command::Sandbox(_) | Command::Dashboard(_)
    ) {
        progress::show()?;
    }
    match command {
        Command::Explain(args) => explain::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Status(args) => status::run(args),
        Command::Check(args) => check::run(args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Dashboard(args) => dashboard::run(args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        Command::Init(args) => init::run(&args),
        Command::Run(args) => run::run(args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Rightsize(args) => rightsize::run(args),
        Command::Usage(args) => usage::run(args),
        Command::Bootstrap(args) => bootstrap::run(args),
        Command::Manifests(args) => manifests::run(args),
        Command::Agent(args) => agent::run(args),
        Command::Sandbox(args) => sandbox::run(&args),
    }
}

fn main() -> ExitCode {
    let result = run();
    progress::clear();
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A reader such as `head` has what it wanted.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "error: {error:#}");
    let is_unanswerable =
        matches!(error.downcast_ref(), Some(quotum_answers::Error::Unanswerable(_)));
    ExitCode::from(if error.is::<BadInput>() || is_unanswerable { 2 } else { 1 })
}
