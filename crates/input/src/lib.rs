//! Reads manifests and job traces, and reports what is wrong with them.
//!
//! Loading never fails and never stops at the first mistake. It gives what could be read, along
//! with [`Diagnostics`] that say where each problem is and how to mend it.

mod declared;
mod diagnostics;
mod files;
mod kustomize;
pub mod limits;
mod listing;
mod manifests;
mod omissions;
mod source;
mod time;
mod trace;
mod yaml;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::config::Configuration;

use declared::Declared;
pub use diagnostics::{Diagnostics, Finding};
use listing::Listing;
pub use listing::fingerprint;
pub use manifests::{DefaultQueue, Manifest, Origin, UNLISTED_KINDS, feature_gates_of};
pub use omissions::Omission;
use source::Source;
pub use trace::{
    ColumnRule, Demand, ModelGpus, Priority, QueueRef, Row, Trace, namespace_name, object_name,
};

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
    /// The manifests that are proposed, for a question about a change.
    pub change: Vec<Manifest>,
    pub changed_configuration: Option<Configuration>,
    pub trace: Arc<Trace>,
    /// When the input was taken from a cluster, if it was.
    pub snapshot_time: Option<Timestamp>,
    /// The kinds that could not be listed when the snapshot was taken.
    pub unlisted: Vec<String>,
    /// Sentences about what was left out of the manifests that may change a figure.
    pub caveats: Vec<String>,
}

impl Scenario {
    /// Whether objects of this kind may exist that the scenario does not have.
    pub fn lacks(&self, kind: Kind) -> bool {
        self.unlisted.iter().any(|it| it == kind.name())
    }
}

/// What a command is given. Paths are files, or `-` for standard input; those of manifests may be
/// folders, which are read recursively.
#[derive(Clone, Copy, Default)]
pub struct Inputs<'a> {
    /// The objects of a cluster, which come before the manifests.
    pub listed: Option<&'a str>,
    pub manifests: &'a [PathBuf],
    pub change: &'a [PathBuf],
    /// The namespace for the change's objects that name none, if that is not `default`.
    pub namespace: Option<&'a str>,
    /// The job logs. If there is no other input, they may name any queue.
    pub traces: &'a [PathBuf],
    pub columns: &'a [ColumnRule],
    pub time_zone: Option<&'a jiff::tz::TimeZone>,
    pub shards_per_gpu: Option<std::num::NonZeroU32>,
    /// Whether the logs are read for a bill, and not for a replay. Each component of a Slurm job then stays a row.
    pub is_for_bill: bool,
}

impl Inputs<'_> {
    pub fn load(self) -> Loaded {
        let mut diagnostics = Diagnostics::default();
        let listed = self
            .listed
            .and_then(|it| Source::decode("<cluster>".into(), it.as_bytes(), &mut diagnostics));
        let mut present = Listing::of(listed);
        present.add(self.manifests, &mut diagnostics);
        let mut change = Listing::default();
        change.add(self.change, &mut diagnostics);
        self.namespace.into_iter().for_each(|it| change.set_namespace(it));
        let traces = files::read_all(self.traces, &mut diagnostics);
        let Self { columns, time_zone, shards_per_gpu, is_for_bill, .. } = self;
        let options = trace::Options { columns, time_zone, shards_per_gpu, is_for_bill };
        if self.listed.is_none() && self.manifests.is_empty() {
            let mut declared = Declared::new();
            declared.is_open = true;
            let trace =
                trace::read(&traces, options, &declared, &Scenario::default(), &mut diagnostics);
            return Loaded {
                scenario: Scenario { trace: trace.into(), ..Scenario::default() },
                diagnostics,
            };
        }
        load_sources(&present, &change, &traces, options, diagnostics)
    }
}

pub fn load(manifests: &[PathBuf], traces: &[PathBuf]) -> Loaded {
    Inputs { manifests, traces, ..Inputs::default() }.load()
}

/// Reads inputs that are already in memory, each given as its name and its text.
pub fn load_text(manifests: &[(&str, &str)], traces: &[(&str, &str)]) -> Loaded {
    let mut diagnostics = Diagnostics::default();
    let mut decode = |&(name, text): &(&str, &str)| {
        Source::decode(name.to_owned(), text.as_bytes(), &mut diagnostics)
    };
    let manifests = Listing::of(manifests.iter().filter_map(&mut decode));
    let traces: Vec<_> = traces.iter().filter_map(&mut decode).collect();
    load_sources(&manifests, &Listing::default(), &traces, trace::Options::default(), diagnostics)
}

fn load_sources(
    present: &Listing,
    change: &Listing,
    traces: &[Source],
    options: trace::Options,
    mut diagnostics: Diagnostics,
) -> Loaded {
    let [present, change] = [present, change].map(|it| it.inputs(&mut diagnostics));
    let (scenario, declared) = manifests::read(&present, &change, &mut diagnostics);
    let trace = trace::read(traces, options, &declared, &scenario, &mut diagnostics);
    Loaded { scenario: Scenario { trace: trace.into(), ..scenario }, diagnostics }
}
