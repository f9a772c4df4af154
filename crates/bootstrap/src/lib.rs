//! The default queues that a cluster's Nodes call for, and the Kueue operator's configuration.
//!
//! [`Settings`] and [`Machine`]s go into a [`Plan`], which gives objects, or YAML with comments.
//! [`BootstrapReconciler`] follows the Nodes and writes those objects.

mod flavors;
mod machine;
mod namespaces;
pub mod operator;
mod plan;
mod reconciler;
mod settings;
mod teams;
mod yaml;

pub use flavors::Flavor;
pub use machine::{Amounts, Machine, Offer, Taint, Unfit};
pub use namespaces::LocalQueues;
pub use plan::{Draft, Plan, Queue, Remark};
pub use reconciler::{BootstrapReconciler, Hardware};
pub use settings::Settings;
pub use teams::Teams;
pub use yaml::commented_yaml;
