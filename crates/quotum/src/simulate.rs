//! `quotum simulate`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use jiff::{SignedDuration, Timestamp};
use quotum_answers::{Unlisted, When};
use quotum_input::{Inputs, Scenario};
use quotum_simulator::SimulatedCluster;
use quotum_views::JobCsv;

use crate::output::{Format, print_data, print_view, refuse_to_overwrite, tell};
use crate::source::{Logs, add_drafted_queues};
use crate::times::{duration, time};
use crate::{input, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum simulate queues/ --trace jobs.csv
  quotum simulate --trace sacct.txt.gz --report week.html
  quotum simulate queues/ --trace log.csv --column submit=submit_time:ms --column queue==main
  quotum simulate queues/ --trace jobs.csv --jobs fates.csv
  quotum simulate queues/ jobs.yaml --until 2h --objects
  kubectl get resourceflavors,cohorts,clusterqueues -o yaml | quotum simulate - --trace jobs.csv")]
pub struct Args {
    /// Manifests: files, folders, or - for standard input [default: queues drafted from the log]
    #[arg(required_unless_present = "trace", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    logs: Logs,
    /// Stop after this much virtual time, such as 90m or 2d [default: when nothing more can happen]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    until: Option<SignedDuration>,
    /// When virtual time starts [default: 2026-01-01, or the time of a snapshot or a dated trace]
    #[arg(long, value_name = "TIME", value_parser = time)]
    start: Option<Timestamp>,
    /// Print every object as the cluster would hold it at the end, instead of the summary
    #[arg(long)]
    objects: bool,
    /// Also write a page with charts of the run
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write a row for each job, with its times, delay and fate
    #[arg(long, value_name = "FILE.csv")]
    jobs: Option<PathBuf>,
    /// Manifests whose effect the page shows, as `plan` does
    #[arg(long, value_name = "PATH", requires_all = ["report", "paths"])]
    change: Vec<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(args: &Args) -> Result<()> {
    let inputs = || args.paths.iter().chain(&args.logs.trace).chain(&args.change);
    args.jobs.iter().chain(&args.report).try_for_each(|it| refuse_to_overwrite(it, inputs()))?;
    let mut scenario = input::report(
        Inputs { manifests: &args.paths, change: &args.change, ..args.logs.inputs() }.load(),
    )?;
    if args.paths.is_empty() {
        let total = add_drafted_queues(&mut scenario)?;
        tell(&format!(
            "No manifests were given, so each team has the queue that `quotum init --from-trace` drafts, with {total} in all."
        ));
    }
    let unlisted = Unlisted::of(&scenario);
    unlisted.require_all_that_decides()?;
    let for_report = args.report.as_ref().map(|file| (file, scenario.clone()));
    let mut cluster =
        SimulatedCluster::new(Scenario { change: Vec::new(), ..scenario }, args.start);
    if args.objects {
        cluster = cluster.with_ledger();
    }
    cluster.run(args.until)?;
    quotum_answers::run_warnings(&cluster).for_each(|it| tell(&format!("warning: {it}")));
    let unlisted = unlisted.with(quotum_answers::caveats(&cluster));
    if let Some(file) = &args.jobs {
        write_jobs(file, &mut cluster)
            .with_context(|| format!("cannot write {}", file.display()))?;
        tell(&format!("Wrote {}", file.display()));
    }
    if let Some((file, scenario)) = for_report {
        let plan = (!args.change.is_empty()).then(|| {
            quotum_answers::plan(scenario.clone(), When { start: args.start, until: None })
        });
        let (when, summary) =
            (When { start: args.start, until: args.until }, quotum_answers::summary(&mut cluster));
        let unknown = unlisted.sentences();
        report::write(
            file,
            scenario,
            when,
            Some(summary),
            plan.transpose()?.map(|it| it.view),
            unknown,
        )?;
    }
    if args.objects {
        print_data(&cluster.objects(), args.output)
    } else {
        print_view(&unlisted.qualify(quotum_answers::summary(&mut cluster)), args.output)
    }
}

fn write_jobs(file: &Path, cluster: &mut SimulatedCluster) -> io::Result<()> {
    let mut csv = JobCsv::new(File::create(file)?)?;
    quotum_answers::job_rows(cluster).try_for_each(|it| csv.write(&it))?;
    csv.finish()
}
