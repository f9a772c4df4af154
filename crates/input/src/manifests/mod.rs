//! Kubernetes objects, from the documents of all manifest files.

mod cohorts;
mod component;
mod configuration;
mod defaults;
mod duplicates;
mod fleet;
mod foreign;
mod left_out;
mod object;
mod policies;
mod reader;
mod references;
mod snapshot;
mod strays;
mod timing;
mod unused;

use std::sync::Arc;

use jiff::SignedDuration;
use quotum_api::Kind;
use serde_json::Value;

pub(crate) use configuration::CONFIGURATION_KEYS;
pub use configuration::feature_gates_of;
pub use defaults::DefaultQueue;
pub(crate) use foreign::may_be_of_interest;
pub(crate) use reader::read;
pub use snapshot::UNLISTED_KINDS;

/// A valid object and its place in time. `at` and `delete_at` count from the start of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub kind: Kind,
    /// The object in the stored version, with defaults. It has a namespace if and only if its kind does.
    pub value: Value,
    pub origin: Origin,
    pub at: SignedDuration,
    pub delete_at: Option<SignedDuration>,
    /// How long the job runs before it succeeds. Without this it runs until it is deleted.
    pub runs_for: Option<SignedDuration>,
    /// How long the job takes to stop when it is evicted or deleted.
    pub stops_in: SignedDuration,
    /// The time between the job's checkpoints, which is positive.
    pub checkpoint_every: Option<SignedDuration>,
}

/// Where an object is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: usize,
}
