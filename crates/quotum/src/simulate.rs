//! `quotum simulate`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use quotum_simulator::Simulation;

use crate::input;
use crate::output::{Format, print_data, print_view};

/// A run that is over sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum simulate queues/ --trace jobs.csv
  quotum simulate queues/ jobs.yaml --until 2h --objects
  kubectl get resourceflavors,cohorts,clusterqueues -o yaml | quotum simulate - --trace jobs.csv")]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A CSV job log with the columns queue, submit, duration and gpus; may be repeated
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// Stop after this much virtual time, such as 90m or 2d [default: when nothing more can happen]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    until: Option<SignedDuration>,
    /// When virtual time starts [default: 2026-01-01, or the time of a snapshot or a dated trace]
    #[arg(long, value_name = "TIME", value_parser = time)]
    start: Option<Timestamp>,
    /// Print every object as the cluster would hold it at the end, instead of the summary
    #[arg(long)]
    objects: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(args: &Args) -> Result<()> {
    let mut simulation = Simulation::new(input::load(&args.paths, &args.trace)?, args.start);
    let style = ProgressStyle::with_template("simulating {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let result = simulation.run(args.until, |done, total| {
        if bar.elapsed() > PATIENCE {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    });
    bar.finish_and_clear();
    result?;
    if args.objects {
        print_data(&simulation.objects(), args.output)
    } else {
        print_view(&simulation.summary(), args.output)
    }
}

pub fn duration(text: &str) -> Result<SignedDuration> {
    let duration = quotum_api::duration::parse(text)?;
    anyhow::ensure!(!duration.is_negative(), "a duration cannot be negative");
    Ok(duration)
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let midnight =
        || text.parse::<Date>().ok().filter(|_| !text.contains(':'))?.to_zoned(TimeZone::UTC).ok();
    let time = text.parse().ok().or_else(|| Some(midnight()?.timestamp()));
    time.ok_or("expected a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z")
}
