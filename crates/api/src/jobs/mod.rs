//! Kinds of job other than batch/v1's, each described as data for one implementation.

mod custom;
mod description;
mod frameworks;
mod ignored_label;
mod path;
mod queueing;
mod replica_sets;
mod role_hash;
mod status;

pub use custom::{CustomJob, JobPodSet};
pub use description::{JobKind, PodSetRule, Refusal, Serving, built_in};
pub use frameworks::{OwnerKind, framework, is_supported, known_kinds};
pub use ignored_label::{NEVER_QUEUED, label_warning};
pub(crate) use path::child;
pub use path::set_field;
pub use queueing::{
    DefaultQueue, Payment, Registration, keep_default_queue, prepare, prepare_edit,
};
pub(crate) use queueing::{append, entry};
pub use replica_sets::{cron_job_kind, replica_set_kind};
pub use status::Test;
