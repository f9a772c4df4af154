//! Every answer against what the simulator then does.

mod check;
mod explain;
mod plan;
mod scenario;
mod status;
