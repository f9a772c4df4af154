//! Answers to questions about a cluster. Each comes from running the simulator or the engine.

mod admission_checks;
mod budgets;
mod caveats;
mod check;
mod draft;
mod explain;
mod hardware;
mod job_status;
mod jobs;
mod lints;
mod new_hardware;
mod outlook;
mod overview;
mod plan;
mod pod_refusals;
mod rightsize;
mod snapshot;
mod snapshot_kinds;
mod status;
mod summary;
mod unlisted;
mod usage;

use jiff::{SignedDuration, Timestamp};
use quotum_api::Quantity;
use quotum_control::to_quantity;
use quotum_engine::{Amount, Engine, FlavorResource};
use quotum_input::Scenario;
use quotum_simulator::{Millis, SimulatedCluster};

pub use caveats::{caveats, caveats_of_start};
pub use check::check;
pub use draft::{Draft, draft_queues};
pub use explain::{explain, explain_new, explain_row, rows_named};
pub use jobs::job_rows;
pub use lints::run_warnings;
pub use overview::{History, moment, overview};
pub use plan::{plan, prune};
pub use rightsize::{Patch, Proposals, RightsizeQuestion, rightsize};
pub use snapshot::{add_feature_gates, configuration_among, strip};
pub use snapshot_kinds::{QUEUE_KINDS, other_snapshot_kinds};
pub use status::status;
pub use summary::summary;
pub use unlisted::{CannotKnow, Unlisted};
pub use usage::{Price, Prices, UsageAnswer, UsageQuestion, logged_usage, recorded_usage, usage};

/// The moment at which a question is asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct When {
    pub start: Option<Timestamp>,
    /// How long after the start the moment is. By default it is when the last manifest is applied.
    pub until: Option<SignedDuration>,
}

impl When {
    /// Runs a scenario up to the moment. A snapshot is left as it was taken, since its controller may lag.
    pub fn reach(self, scenario: Scenario) -> Result<SimulatedCluster, Error> {
        self.advance(SimulatedCluster::new(scenario, self.start))
    }

    fn advance(self, mut cluster: SimulatedCluster) -> Result<SimulatedCluster, Error> {
        if cluster.is_snapshot() && self.until.is_none() && cluster.last_manifest() == Millis::ZERO
        {
            cluster.apply_inputs()?;
        } else {
            cluster.run(Some(self.moment_in(&cluster)))?;
        }
        Ok(cluster)
    }

    fn moment_in(self, cluster: &SimulatedCluster) -> SignedDuration {
        self.until.unwrap_or(cluster.last_manifest().into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The question cannot be answered, because of a mistake by the user.
    #[error("{0}")]
    Unanswerable(String),
    #[error(transparent)]
    Simulation(#[from] quotum_simulator::Error),
}

fn quantity(engine: &Engine, pair: FlavorResource, amount: Amount) -> Quantity {
    to_quantity(engine.resource_name(pair.resource), amount)
}

/// The names of a flavor and a resource.
fn names(engine: &Engine, pair: FlavorResource) -> (String, String) {
    (engine.flavor_name(pair.flavor).into(), engine.resource_name(pair.resource).into())
}

fn seconds(time: Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

/// A bill has no use for the last digits of a third.
fn tidy(number: f64) -> f64 {
    (number * 1e6).round() / 1e6 + 0.0
}
