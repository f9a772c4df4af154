//! `quotum status`.

use std::io::{self, IsTerminal};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use quotum_views::Status;

use crate::output::{Format, print, print_view};
use crate::source::Source;

const PAUSE: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum status --watch
  quotum status queues/ --trace jobs.csv --until 3d")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Only the trees that this namespace submits to [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Print it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// How to print the tree
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(Args { source, namespace, watch, output }: Args) -> Result<()> {
    let mut shown: Option<Status> = None;
    loop {
        let started = Instant::now();
        let (scenario, unlisted) = source.read_present()?;
        let cluster = source.when().reach(scenario)?;
        let status = quotum_answers::status(&cluster, namespace.as_deref());
        if shown
            .as_ref()
            .is_none_or(|it| (&it.trees, &it.outlook) != (&status.trees, &status.outlook))
        {
            match output {
                Format::Table if watch && io::stdout().is_terminal() => print(CLEAR_SCREEN)?,
                Format::Yaml if watch => print("---\n")?,
                _ => {}
            }
            print_view(&unlisted.qualify(status.clone()), output)?;
        }
        if !watch {
            return Ok(());
        }
        shown = Some(status);
        // A large cluster is asked less often.
        sleep(PAUSE.max(4 * started.elapsed()));
    }
}
