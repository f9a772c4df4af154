//! `quotum init`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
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
}

pub fn run(Args { dir, from_trace, column }: &Args) -> Result<()> {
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
    let scenario =
        input::report(Inputs { traces: from_trace, columns: column, ..Inputs::default() }.load())?;
    write(dir, &[("queues.yaml", &quotum_answers::draft_queues(&scenario.trace))])?;
    let rest = if from_trace.len() > 1 || !column.is_empty() {
        ", with the same logs and columns"
    } else {
        ""
    };
    output::print(&format!(
        "Wrote queues.yaml to {folder}. Edit it, then run{rest}:\n\n  quotum simulate {folder} --trace {}\n",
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
