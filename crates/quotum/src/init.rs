//! `quotum init`.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::tz::TimeZone;
use quotum_answers::{Draft, draft_queues};
use quotum_input::{ColumnRule, Inputs};

use crate::{BadInput, input, output};

pub const MANIFESTS: [(&str, &str); 2] = [
    ("cluster.yaml", include_str!("../starter/cluster.yaml")),
    ("teams.yaml", include_str!("../starter/teams.yaml")),
];
const FILES: [(&str, &str); 3] =
    [MANIFESTS[0], MANIFESTS[1], ("jobs.csv", include_str!("../starter/jobs.csv"))];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum init demo
  quotum init queues --from-trace sacct.txt")]
pub struct Args {
    /// The folder to write to; it is created if need be
    dir: PathBuf,
    /// Draft queues for the teams of this job log instead; may be repeated
    #[arg(long, value_name = "FILE")]
    from_trace: Vec<PathBuf>,
    /// Where the log has a column, as for `simulate`
    #[arg(long, value_name = "COLUMN=TITLE[:UNIT]", requires = "from_trace")]
    column: Vec<ColumnRule>,
    /// The zone of the log's dates that name none [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = quotum_api::calendar::time_zone, requires = "from_trace")]
    time_zone: Option<TimeZone>,
    /// How many of Slurm's shards make one GPU
    #[arg(long, value_name = "COUNT", requires = "from_trace")]
    shards_per_gpu: Option<NonZeroU32>,
}

pub fn run(Args { dir, from_trace, column, time_zone, shards_per_gpu }: &Args) -> Result<()> {
    let folder = dir.display();
    let Some(log) = from_trace.first() else {
        write(dir, &FILES)?;
        let trace = dir.join("jobs.csv");
        return output::print(&format!(
            "Wrote cluster.yaml, teams.yaml and jobs.csv to {folder}. Read them, then run:\n\n  \
             quotum simulate {folder} --trace {}\n",
            trace.display()
        ));
    };
    let (time_zone, shards_per_gpu) = (time_zone.as_ref(), *shards_per_gpu);
    let inputs = Inputs {
        traces: from_trace,
        columns: column,
        time_zone,
        shards_per_gpu,
        ..Inputs::default()
    };
    let scenario = input::report(inputs.load())?;
    let Draft { queues, nodes, total, caveats } = draft_queues(&scenario.trace);
    let nodes = nodes.as_deref().map(|it| ("nodes.yaml", it));
    let files: Vec<_> = [("queues.yaml", &*queues)].into_iter().chain(nodes).collect();
    write(dir, &files)?;
    caveats.iter().for_each(|it| output::tell(&format!("warning: {it}")));
    let (names, pronoun) =
        nodes.map_or(("queues.yaml", "it"), |_| ("queues.yaml and nodes.yaml", "them"));
    let has_more = from_trace.len() > 1
        || !column.is_empty()
        || time_zone.is_some()
        || shards_per_gpu.is_some();
    let rest = if has_more { ", with the same logs and options" } else { "" };
    output::print(&format!(
        "Wrote {names} to {folder}, with {total} in all. Edit {pronoun}, then run{rest}:\n\n  quotum simulate {folder} --trace {}\n",
        log.display()
    ))
}

fn write(dir: &Path, files: &[(&str, &str)]) -> Result<()> {
    if let Some(taken) = files.iter().map(|(name, _)| dir.join(name)).find(|path| path.exists()) {
        bail!(BadInput(format!("{} already exists; choose another folder", taken.display())));
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    files.iter().try_for_each(|(name, text)| {
        let path = dir.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    })
}
