//! The admission engine: who runs now, on which flavor, at whose cost.
//!
//! It knows nothing of Kubernetes, I/O or clocks. The caller describes quotas and workloads, then
//! calls [`Engine::decide`] until nothing is due, acting on each [`Decision`] in between. The same
//! calls in the same order always give the same decisions.

mod assign;
mod ceiling;
mod engine;
mod history;
mod ids;
mod lanes;
mod ledger;
mod line;
mod node_labels;
mod nodes;
mod past_evictions;
mod placement;
mod preempt;
mod queue;
mod report;
mod room;
mod schedule;
mod shape;
mod spec;
mod wait;
mod what_if;
mod workload;

pub use ceiling::{Ceiling, CeilingId, Draw, Overdraw};
pub use engine::Engine;
pub use ids::{AccountId, FlavorId, Pair, QueueId, ResourceId, WorkloadId};
pub use lanes::LaneUsage;
pub use ledger::{Amount, MAX_DEPTH, Quota, Share, UNLIMITED};
pub use node_labels::NodeLabels;
pub use nodes::{Flavor, Labels, NodeFilter, Requirement, Taint, Test, Toleration};
pub use placement::{
    Closeness, Exclusion, Extent, HOSTNAME, Misfit, Node, NodeRoom, Placement, Pool, Site, Size,
    Tenancy, Topology,
};
pub use preempt::Ground;
pub use report::Balance;
pub use schedule::Decision;
pub use shape::{PodSet, Shape, Variant};
pub use spec::{
    BorrowerPreemption, CohortSpec, FairStrategy, Fungibility, Policy, Preemption, QueueSpec,
    ResourceGroup, Victims,
};
pub use wait::{Cause, Obstacle, Shortage, Wait};
pub use workload::{Admission, Grant, Hold, Second, State, Workload};
