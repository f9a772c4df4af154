//! Answers to questions about a cluster. Each comes from running the simulator or the engine.

mod check;
mod draft;
mod explain;
mod lints;
mod overview;
mod plan;
mod snapshot;
mod snapshot_kinds;
mod status;
mod unlisted;

use jiff::{SignedDuration, Timestamp};
use quotum_api::Quantity;
use quotum_control::to_quantity;
use quotum_engine::{Amount, Engine, FlavorResource};
use quotum_input::Scenario;
use quotum_simulator::Simulation;

pub use check::check;
pub use draft::draft_queues;
pub use explain::{explain, explain_new};
pub use lints::inventory_warnings;
pub use overview::{History, moment, overview};
pub use plan::plan;
pub use snapshot::{configuration_among, strip};
pub use snapshot_kinds::{QUEUE_KINDS, other_snapshot_kinds};
pub use status::status;
pub use unlisted::{CannotKnow, Unlisted};

/// The moment of a question.
#[derive(Clone, Copy, Debug, Default)]
pub struct When {
    pub start: Option<Timestamp>,
    /// Without it, when the last manifest is applied.
    pub until: Option<SignedDuration>,
}

impl When {
    pub fn reach(self, scenario: Scenario) -> Result<Simulation, Error> {
        let mut simulation = Simulation::new(scenario, self.start);
        simulation.reach(self.until)?;
        Ok(simulation)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's mistake.
    #[error("{0}")]
    Unanswerable(String),
    #[error(transparent)]
    Simulation(#[from] quotum_simulator::Error),
}

fn quantity(engine: &Engine, pair: FlavorResource, amount: Amount) -> Quantity {
    to_quantity(engine.resource_name(pair.resource), amount)
}

/// Its flavor and its resource.
fn names(engine: &Engine, pair: FlavorResource) -> (String, String) {
    (engine.flavor_name(pair.flavor).into(), engine.resource_name(pair.resource).into())
}

fn seconds(time: Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}
