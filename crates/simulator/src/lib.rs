//! Runs control in virtual time, against an in-memory store and stand-ins for the rest of
//! Kubernetes. It jumps from one event to the next, and lets everything settle at each.

mod api_server;
mod clock;
mod demand;
mod dump;
mod gpu_pods;
mod measurements;
mod owners;
mod packed;
mod parts;
mod pods;
mod rightsize;
mod rows;
mod scheduler;
mod script;
mod simulation;
mod statuses;
mod store;
mod summary;

pub use measurements::{JobTotals, Ledger, Measurements, MissingRecord, QueueMeasurements};
pub use owners::Assumption;
pub use rightsize::{Patch, Proposals, RightsizeQuestion, rightsize};
pub use simulation::{
    Error, Forecast, GpuLevel, GpuLevels, Simulation, Standing, UsageAnswer, UsageQuestion,
};
