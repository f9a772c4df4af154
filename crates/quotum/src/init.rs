//! `quotum init`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::{BadInput, output};

pub const MANIFESTS: [(&str, &str); 2] = [
    ("cluster.yaml", include_str!("../starter/cluster.yaml")),
    ("teams.yaml", include_str!("../starter/teams.yaml")),
];
const FILES: [(&str, &str); 3] =
    [MANIFESTS[0], MANIFESTS[1], ("jobs.csv", include_str!("../starter/jobs.csv"))];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to; it is created if need be
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args) -> Result<()> {
    if let Some(taken) = FILES.iter().map(|(name, _)| dir.join(name)).find(|path| path.exists()) {
        bail!(BadInput(format!("{} already exists; choose another folder", taken.display())));
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for (name, text) in FILES {
        let path = dir.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (folder, trace) = (dir.display(), dir.join("jobs.csv"));
    output::print(&format!(
        "Wrote cluster.yaml, teams.yaml and jobs.csv to {folder}. Read them, then run:\n\n  \
         quotum simulate {folder} --trace {}\n",
        trace.display()
    ))
}
