//! `quotum plan`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_views::text::counted;
use quotum_views::{Comparison, Plan};

use crate::output::{self, print, print_view};
use crate::source::Source;
use crate::{BadInput, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum plan --change queues/research.yaml
  quotum plan queues/ --change two-more-racks.yaml --trace jobs.csv --report plan.html
  quotum plan --change queues/ -o markdown --fail-on evictions,stranded")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Manifests to apply: files or folders. One annotated with quotum.dev/delete-at is deleted
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    change: Vec<PathBuf>,
    /// Exit with 1 if the change would have one of these effects
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    fail_on: Vec<Effect>,
    /// Also write a page that shows the run without the change, and what the change does
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Effect {
    /// A running job is evicted
    #[value(aliases = ["evicts", "eviction", "evict"])]
    Evictions,
    /// A job is left with no way to start, or a queue admits nothing
    Stranded,
    /// A queue's mean wait over the job log grows
    LongerWaits,
}

impl Effect {
    fn in_plan(self, plan: &Plan) -> Option<String> {
        let queues = || plan.teams.iter().filter(|it| it.name != "(all)");
        // A job that never starts is in no mean.
        let lost = |it: &Comparison| it.before.finished.saturating_sub(it.after.finished) as usize;
        let is_slower = |it: &&Comparison| {
            lost(it) > 0 || it.after.mean_wait_seconds > it.before.mean_wait_seconds
        };
        let stranded = plan.strands.len().max(queues().map(lost).sum());
        let (count, noun, fate) = match self {
            Self::Evictions => (plan.evicts.len(), "job", "be evicted"),
            Self::Stranded if stranded == 0 => (plan.deactivates.len(), "queue", "admit nothing"),
            Self::Stranded => (stranded, "job", "never start"),
            Self::LongerWaits => (queues().filter(is_slower).count(), "queue", "wait longer"),
        };
        (count > 0).then(|| format!("{} would {fate}", counted(count as u64, noun)))
    }
}

pub fn run(Args { source, change, fail_on, report, output }: Args) -> Result<()> {
    if source.logs.trace.is_empty() && fail_on.iter().any(|it| matches!(it, Effect::LongerWaits)) {
        bail!(BadInput("--fail-on longer-waits needs a job log; add --trace".into()));
    }
    let (scenario, unlisted) = source.read(&change)?;
    let for_report = report.map(|file| (file, scenario.clone()));
    let plan = quotum_answers::plan(scenario, source.when())?;
    if let Some((file, scenario)) = for_report {
        report::write(
            &file,
            scenario,
            quotum_answers::When { until: None, ..source.when() },
            None,
            Some(plan.clone()),
        )?;
    }
    let view = unlisted.qualify(&plan);
    match output {
        Format::Table => print_view(&view, output::Format::Table),
        Format::Json => print_view(&view, output::Format::Json),
        Format::Yaml => print_view(&view, output::Format::Yaml),
        Format::Markdown => print(&view.markdown()),
    }?;
    match fail_on.iter().filter_map(|it| it.in_plan(&plan)).collect::<Vec<_>>() {
        effects if effects.is_empty() => Ok(()),
        effects => bail!("--fail-on: {}", effects.join(", and ")),
    }
}
