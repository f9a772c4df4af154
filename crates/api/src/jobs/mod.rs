//! Kinds of job other than batch/v1's, each described as data for one implementation.

mod custom;
mod description;
mod path;
mod queueing;
mod status;

pub use custom::{CustomJob, JobPodSet};
pub use description::{JobKind, PodSetRule, Refusal, Serving, built_in};
pub(crate) use path::child;
pub use path::set_field;
pub(crate) use queueing::{append, entry};
pub use queueing::{is_supported, prepare};
pub use status::Test;
