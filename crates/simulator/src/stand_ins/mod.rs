//! Stand-ins for the parts of Kubernetes that run jobs: their controllers, the scheduler and the
//! kubelet.

mod gpu_pods;
pub mod jobs;
mod pods;
pub mod scheduler;
pub mod statuses;
