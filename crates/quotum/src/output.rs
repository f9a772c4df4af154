//! What a command prints.

use std::fmt::Display;
use std::io::{self, Write};

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{BadInput, progress};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

pub fn print_view(view: &(impl Serialize + Display), format: Format) -> Result<()> {
    match format {
        Format::Table => print(&view.to_string()),
        _ => print_data(view, format),
    }
}

/// Prints objects. They have no table, so they come out as YAML unless JSON is asked for.
pub fn print_data(data: &impl Serialize, format: Format) -> Result<()> {
    print(&match format {
        Format::Json => serde_json::to_string_pretty(data)? + "\n",
        Format::Table | Format::Yaml => serde_saphyr::to_string(data)?,
    })
}

/// Fails if a file that is to be written is also an input, as in `--trace jobs.csv --jobs jobs.csv`.
pub fn refuse_to_overwrite<'a>(
    output: &Path,
    mut inputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Ok(target) = output.canonicalize() else { return Ok(()) };
    let is_input = inputs.any(|it| it.canonicalize().is_ok_and(|it| it == target));
    ensure!(
        !is_input,
        BadInput(format!("{} is an input; write to another file", output.display()))
    );
    Ok(())
}

/// Prints a line of progress on standard error.
pub fn tell(line: &str) {
    progress::clear();
    _ = writeln!(io::stderr(), "{line}");
}

pub fn print(text: &str) -> Result<()> {
    progress::clear();
    Ok(io::stdout().lock().write_all(text.as_bytes())?)
}
