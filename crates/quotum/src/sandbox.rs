//! `quotum sandbox`.

use std::path::PathBuf;

use anyhow::Result;
use quotum_sandbox::Sandbox;

use crate::{init, input, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum sandbox
  quotum sandbox queues/ racks.yaml")]
pub struct Args {
    /// Manifests to apply: files, folders or - [default: the starter example]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(Args { paths }: &Args) -> Result<()> {
    let scenario = match paths.is_empty() {
        true => input::report(quotum_input::load_text(&init::MANIFESTS, &[]))?,
        false => input::load(paths, &[])?,
    };
    let Some(sandbox) = Sandbox::start(scenario, std::env::current_exe()?, output::tell)? else {
        return Ok(());
    };
    output::print(sandbox.guide())?;
    sandbox.run()
}
