//! What `check` finds.

use std::fmt;

use serde::Serialize;

use crate::text::{counted, printable};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Findings {
    pub errors: u64,
    pub warnings: u64,
    /// The findings, by file and line. Beyond a limit, they are only counted.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: Option<String>,
    pub line: Option<usize>,
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Finding { file, line, severity, message, hint } in &self.findings {
            let place = file
                .iter()
                .zip(*line)
                .map(|(file, line)| format!("{file}:{line}: "))
                .collect::<String>();
            let severity = if *severity == Severity::Error { "error" } else { "warning" };
            writeln!(f, "{}", printable(&format!("{place}{severity}: {message}")))?;
            hint.iter().try_for_each(|it| writeln!(f, "    help: {}", printable(it)))?;
        }
        match (self.errors, self.warnings) {
            (0, 0) => writeln!(f, "Nothing is wrong."),
            (errors, warnings) => {
                writeln!(f, "\n{} and {}.", counted(errors, "error"), counted(warnings, "warning"))
            }
        }
    }
}
