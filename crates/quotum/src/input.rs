//! Loading files, and telling the user what is wrong with them.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_input::{Loaded, Scenario};

use crate::BadInput;

pub fn load(manifests: &[PathBuf], traces: &[PathBuf]) -> Result<Scenario> {
    report(quotum_input::load(manifests, traces))
}

/// Prints the diagnostics, and fails if any is an error.
pub fn report(Loaded { scenario, diagnostics }: Loaded) -> Result<Scenario> {
    let color = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    _ = io::stderr().write_all(diagnostics.render(color).as_bytes());
    match diagnostics.error_count() {
        0 => Ok(scenario),
        1 => bail!(BadInput("the input has 1 error".into())),
        count => bail!(BadInput(format!("the input has {count} errors"))),
    }
}
