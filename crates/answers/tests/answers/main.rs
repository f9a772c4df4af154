//! Every answer against what the simulator then does.

mod budgets;
mod check;
mod delays;
mod explain;
mod nodes;
mod plan;
mod pod_templates;
mod policies;
mod properties;
mod scenario;
mod snapshot;
mod status;
