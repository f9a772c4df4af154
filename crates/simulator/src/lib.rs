//! Runs the reconcilers in virtual time, against an in-memory store and stand-ins for the rest of
//! Kubernetes.
//!
//! A [`SimulatedCluster`] says when its next event is, and lets everything settle when it is
//! stepped there. A [`Runner`] owns the clock, and takes one cluster or several from event to
//! event. A cluster can be cloned at any moment, and the clone sent to another thread.

mod api_server;
mod clock;
mod cluster;
mod context;
mod inputs;
mod kubectl;
mod measurements;
mod progress;
mod reconcilers;
mod rows;
mod runner;
mod stand_ins;

use quotum_reconcile::Key;

pub use clock::Clock;
pub use cluster::{DEFAULT_START, SimulatedCluster};
pub use inputs::generate_name;
pub use measurements::{
    Fate, JobHistory, JobName, JobOutcome, Ledger, Measurements, MissingRecord, QueueMeasurements,
    QuotaUse, exact_gpus,
};
pub use progress::Progress;
pub use quotum_ledger::Millis;
pub use runner::Runner;
pub use stand_ins::job_pods::{is_live, is_running};
pub use stand_ins::jobs::{JobPhase, OpenEndedJob};
pub use stand_ins::scheduler::JobId;
pub use stand_ins::statuses::true_condition;

/// What ends a run early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} keeps being rewritten; this is a fault in quotum")]
    Unsettled(Key),
    #[error("a patch of {0} does not apply ({1}); this is a fault in quotum")]
    BadPatch(Key, String),
    #[error("{0} cannot be read")]
    Undecodable(Key, #[source] serde_json::Error),
}
