//! Kueue's kinds at `kueue.x-k8s.io/v1beta2`.
//!
//! The comments on these types are also the descriptions in the generated CRDs.

mod admission;
mod admission_check;
mod cluster_queue;
mod cohort;
mod local_queue;
pub mod names;
mod quota;
mod resource_flavor;
mod topology;
mod topology_assignment;
mod workload;
mod workload_priority_class;
mod workload_status;

pub use admission::*;
pub use admission_check::*;
pub use cluster_queue::*;
pub use cohort::*;
pub use local_queue::*;
pub use quota::*;
pub use resource_flavor::*;
pub use topology::*;
pub use topology_assignment::*;
pub use workload::*;
pub use workload_priority_class::*;
pub use workload_status::*;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
