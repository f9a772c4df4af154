//! The admission engine: who runs now, on which flavor, at whose cost.
//!
//! It knows nothing of Kubernetes, I/O or clocks. The caller describes quotas and workloads, then
//! calls [`Engine::decide`] until nothing is due, acting on each [`Decision`] in between. It tells
//! the engine the time with [`Engine::advance`], at the latest when [`Engine::wake_at`] says. The
//! same calls in the same order always give the same decisions.

mod amount;
mod assign;
mod cache;
mod capacity;
mod class_list;
mod engine;
mod ids;
mod least_needs;
mod ledger;
mod local_queue_groups;
mod names;
mod namespace_limit;
mod needs;
mod node_labels;
mod nodes;
mod pending_queue;
mod placement;
mod preempt;
mod requests_by_size;
mod run_time;
mod schedule;
mod shape;
mod spec;
mod timeline;
mod timer;
mod tree;
mod wait;
mod work;
mod workload;

pub use amount::Amount;
pub use capacity::{Lifetime, Reservation, ReservationContents};
pub use engine::{Engine, QuotaUsage};
pub use ids::{CohortId, FlavorId, FlavorResource, QueueId, QuotaNodeId, ResourceId, WorkloadId};
pub use ledger::{MAX_DEPTH, Quota, Share};
pub use local_queue_groups::{LocalQueueGroup, LocalQueueUsage};
pub use namespace_limit::{Charge, LimitExceeded, LimitId, NamespaceLimit};
pub use node_labels::NodeLabels;
pub use nodes::{Flavor, Labels, NodeFilter, Operator, Requirement, Taint, Toleration};
pub use placement::{
    Domain, Exclusion, Extent, HOSTNAME, Node, NodeCapacity, NodePool, Placement, PlacementFailure,
    PodAccounting, Size, Topology, TopologyRequest,
};
pub use preempt::PreemptionReason;
pub use requests_by_size::RequestsBySize;
pub use run_time::{RunTime, TimeLimit};
pub use schedule::Decision;
pub use shape::{PodSet, Shape, Variant};
pub use spec::{
    BorrowerPreemption, CohortSpec, FairStrategy, Fungibility, GrantedQuota, Policy, Preemption,
    PreemptionPolicy, QueuePolicies, QueueSpec, ResourceGroup,
};
pub use timeline::{QuotaChange, StartTime};
pub use wait::{Obstacle, Shortage, Wait, WaitCause};
pub use work::steps_taken;
pub use workload::{Admission, Grant, QuotaReservation, Second, State, Workload};
