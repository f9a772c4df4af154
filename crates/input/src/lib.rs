//! Reads manifests and job traces, and reports what is wrong with them.
//!
//! Loading never fails and never stops at the first mistake. It gives what could be read, along
//! with [`Diagnostics`] that say where each problem is and how to mend it.

mod declared;
mod diagnostics;
mod files;
pub mod limits;
mod manifests;
mod source;
mod time;
mod trace;
mod yaml;

use std::path::PathBuf;

use jiff::Timestamp;
use quotum_api::config::Configuration;

pub use diagnostics::Diagnostics;
pub use files::fingerprint;
pub use manifests::Manifest;
use source::Source;
pub use trace::{Demand, QueueRef, Row, Trace};

#[derive(Debug)]
pub struct Loaded {
    pub scenario: Scenario,
    pub diagnostics: Diagnostics,
}

/// Everything that a run starts from.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub configuration: Option<Configuration>,
    /// Every usable object but the configuration, in input order.
    pub manifests: Vec<Manifest>,
    pub trace: Trace,
    /// When the input was taken from a cluster, if it was.
    pub snapshot_time: Option<Timestamp>,
}

/// Reads files, and standard input for `-`. A folder of manifests is read recursively.
pub fn load(manifests: &[PathBuf], traces: &[PathBuf]) -> Loaded {
    let mut diagnostics = Diagnostics::default();
    let manifests = files::find_manifests(manifests, &mut diagnostics);
    let manifests = files::read_all(&manifests, &mut diagnostics);
    let traces = files::read_all(traces, &mut diagnostics);
    load_sources(&manifests, &traces, diagnostics)
}

/// Reads inputs that are already in memory, each given as its name and its text.
pub fn load_text(manifests: &[(&str, &str)], traces: &[(&str, &str)]) -> Loaded {
    let mut diagnostics = Diagnostics::default();
    let mut decode = |&(name, text): &(&str, &str)| {
        Source::decode(name.to_owned(), text.as_bytes(), &mut diagnostics)
    };
    let manifests: Vec<_> = manifests.iter().filter_map(&mut decode).collect();
    let traces: Vec<_> = traces.iter().filter_map(&mut decode).collect();
    load_sources(&manifests, &traces, diagnostics)
}

fn load_sources(manifests: &[Source], traces: &[Source], mut diagnostics: Diagnostics) -> Loaded {
    let (scenario, declared) = manifests::read(manifests, &mut diagnostics);
    let trace = trace::read(traces, &declared, &mut diagnostics);
    Loaded { scenario: Scenario { trace, ..scenario }, diagnostics }
}
