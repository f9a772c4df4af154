//! Completion for shells, and for kubectl.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum completions bash > ~/.local/share/bash-completion/completions/quotum
  quotum completions zsh > \"${fpath[1]}/_quotum\"")]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: &Args, mut command: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut command, "quotum", &mut script);
    print(&String::from_utf8_lossy(&script))
}

/// Completes a command line for kubectl, which passes the words typed so far and reads a candidate from each line.
pub fn answer_kubectl(command: &Command, words: &[String]) -> Result<()> {
    let (typed, before) = words.split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let candidates: Vec<_> = match before.first().and_then(|it| command.find_subcommand(it)) {
        Some(own) if typed.starts_with('-') => {
            own.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?))).collect()
        }
        Some(_) => Vec::new(),
        None => command.get_subcommands().map(|it| it.get_name().to_owned()).collect(),
    };
    candidates
        .iter()
        .filter(|it| it.starts_with(typed))
        .try_for_each(|it| print(&format!("{it}\n")))
}
