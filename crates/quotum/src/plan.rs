//! `quotum plan`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_views::text::counted;
use quotum_views::{Comparison, Figures, Plan, Qualified};

use crate::output::{self, print, print_view};
use crate::source::Source;
use crate::{BadInput, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum plan --change queues/research.yaml
  quotum plan queues/ --change two-more-racks.yaml --trace jobs.csv --report plan.html
  quotum plan --change queues/ --prune -o markdown --fail-on evictions,stranded,overcommit")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Manifests to apply: files or folders. One annotated with quotum.dev/delete-at is deleted
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    change: Vec<PathBuf>,
    /// Delete what the change omits, of the kinds that it has
    #[arg(long)]
    prune: bool,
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
    /// A running job is evicted or interrupted, or the job log has more evictions
    #[value(aliases = ["evicts", "eviction", "evict"])]
    Evictions,
    /// A job is left with no way to start, or a queue can no longer run its jobs
    Stranded,
    /// A queue's mean delay over the job log grows
    LongerWaits,
    /// Quota exceeds the hardware by more than it does now
    Overcommit,
    /// A QuotaGrant is rejected
    RejectedGrants,
}

impl Effect {
    fn in_plan(self, plan: &Plan) -> Option<String> {
        let queues = || plan.teams.iter().filter(|it| it.name != "(all)");
        // A job that never fits is in no mean.
        let lost = |Comparison { before, after, .. }: &Comparison<Figures>| {
            let fewer = before.finished.saturating_sub(after.finished);
            fewer.max(after.delays.never_fit.saturating_sub(before.delays.never_fit)) as usize
        };
        let is_slower = |it: &&Comparison<Figures>| {
            let [before, after] = [&it.before, &it.after].map(|it| it.delays.mean_delay_seconds);
            lost(it) > 0 || before.zip(after).is_some_and(|(before, after)| after > before)
        };
        let unfinished = queues().map(lost).sum();
        let more_evictions = plan
            .teams
            .last()
            .map_or(0, |it| it.after.evictions.saturating_sub(it.before.evictions));
        let (count, noun, fate) = match self {
            Self::Evictions if plan.evicts.is_empty() => {
                (more_evictions as usize, "more run", "be evicted over the job log")
            }
            Self::Evictions => (plan.evicts.len(), "job", "be evicted"),
            Self::Stranded if !plan.strands.is_empty() => {
                (plan.strands.len(), "job", "never start")
            }
            Self::Stranded if unfinished > 0 => (unfinished, "job", "no longer finish in a queue"),
            Self::Stranded => {
                (plan.deactivates.len().max(plan.locks_out.len()), "queue", "be unable to run jobs")
            }
            Self::LongerWaits => (queues().filter(is_slower).count(), "queue", "wait longer"),
            Self::Overcommit => (plan.overcommits.len(), "quota", "exceed the hardware"),
            Self::RejectedGrants => (plan.rejects.len(), "QuotaGrant", "be rejected"),
        };
        (count > 0).then(|| format!("{} would {fate}", counted(count as u64, noun)))
    }
}

pub fn run(Args { source, change, prune, fail_on, report, output }: Args) -> Result<()> {
    if source.logs.trace.is_empty() && fail_on.iter().any(|it| matches!(it, Effect::LongerWaits)) {
        bail!(BadInput("--fail-on longer-waits needs a job log; add --trace".into()));
    }
    let inputs = || source.paths.iter().chain(&source.logs.trace).chain(&change);
    report.iter().try_for_each(|it| output::refuse_to_overwrite(it, inputs()))?;
    let (mut scenario, unlisted) = source.read(&change)?;
    let unlisted =
        unlisted.with(if prune { quotum_answers::prune(&mut scenario) } else { Vec::new() });
    let for_report = report.map(|file| (file, scenario.clone()));
    let Qualified { view: plan, mut unknown } = quotum_answers::plan(scenario, source.when())?;
    let cannot_judge =
        !plan.nodes_modelled && fail_on.iter().any(|it| matches!(it, Effect::Overcommit));
    if cannot_judge {
        unknown.push("There are no Nodes to compare quota with, so --fail-on overcommit cannot judge the change.".into());
    }
    let view = unlisted.with(unknown).qualify(&plan);
    if let Some((file, scenario)) = for_report {
        let when = quotum_answers::When { until: None, ..source.when() };
        report::write(&file, scenario, when, None, Some(plan.clone()), view.unknown.clone())?;
    }
    match output {
        Format::Table => print_view(&view, output::Format::Table),
        Format::Json => print_view(&view, output::Format::Json),
        Format::Yaml => print_view(&view, output::Format::Yaml),
        Format::Markdown => print(&view.markdown()),
    }?;
    match fail_on.iter().filter_map(|it| it.in_plan(&plan)).collect::<Vec<_>>() {
        effects if effects.is_empty() && cannot_judge => bail!(BadInput(
            "--fail-on overcommit needs Nodes; add a snapshot, Nodes or an inventory".into()
        )),
        effects if effects.is_empty() => Ok(()),
        effects => bail!("--fail-on: {}", effects.join(", and ")),
    }
}
