//! `quotum check`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_answers::Unlisted;
use quotum_views::text::counted;

use crate::input;
use crate::output::{Format, print_view};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum check queues/
  quotum snapshot | quotum check - --strict -o json")]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Exit with 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(Args { paths, strict, output }: Args) -> Result<()> {
    let loaded = quotum_input::load(&paths, &[]);
    // What has no place in a file, such as a path that does not exist, is a mistake in the command.
    if loaded.diagnostics.findings().all(|it| it.origin.is_none())
        && loaded.diagnostics.error_count() > 0
    {
        return input::report(loaded).map(drop);
    }
    let unlisted = Unlisted::of(&loaded.scenario);
    unlisted.require_all_that_decides()?;
    let findings = quotum_answers::check(loaded)?;
    print_view(&unlisted.qualify(&findings), output)?;
    match findings.errors + if strict { findings.warnings } else { 0 } {
        0 => Ok(()),
        count => bail!("the check failed on {}", counted(count, "finding")),
    }
}
