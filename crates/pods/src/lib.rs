//! What a pod requests, and which nodes it may run on. Admission and the bootstrap both read pods
//! through this, so that they agree.

mod accelerators;
mod filter;
mod limits;
mod requests;

pub use accelerators::{is_accelerator, mentions_gpu};
pub use filter::{NODE_NAME_FIELD, flavor, hard_taint, node_filter, requirement};
pub use limits::{Limits, Range};
pub use requests::{Container, PodResources, ResourceList, combine, resource_list};
