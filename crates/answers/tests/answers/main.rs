//! Every answer against what the simulator then does.

mod check;
mod explain;
mod plan;
mod pod_templates;
mod scenario;
mod snapshot;
mod status;
