//! Which kinds of job are queued.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::{Serving, built_in};
use crate::Kind;
use crate::config::Configuration;
use crate::kind::split_api_version;
use crate::kueue::names::labels;
use crate::meta::label;

const POD_FRAMEWORK: &str = "pod";
const JOB_FRAMEWORK: &str = "batch/job";

/// How an object's controller relates to the queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerKind {
    /// A kind that quotum suspends, whose Workload pays for all that it makes.
    Job,
    /// A kind of `integrations.externalFrameworks`.
    External,
    Other,
}

/// Every kind of job that quotum has a description of, whether or not it is turned on.
pub fn known_kinds() -> impl Iterator<Item = Kind> {
    [Kind::Job, Kind::Pod].into_iter().chain(built_in().iter().map(Kind::Custom))
}

/// A kind's name in `integrations.frameworks`. A kind of the user's own has none.
pub fn framework(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Job => Some(JOB_FRAMEWORK),
        Kind::Pod => Some(POD_FRAMEWORK),
        Kind::Custom(it) => Some(it.framework.as_str()).filter(|it| !it.is_empty()),
        _ => None,
    }
}

pub fn is_supported(name: &str) -> bool {
    known_kinds().any(|kind| framework(kind) == Some(name) && !kind.is_unsupported())
}

impl Configuration {
    /// The kinds of job that are turned on. Pod is included if any of them gates its pods.
    pub fn job_kinds(&self) -> Vec<Kind> {
        let gates_pods = known_kinds().any(|it| it.serving().is_some() && self.queues_kind(it));
        let known =
            known_kinds().filter(|it| self.queues_kind(*it) || (*it == Kind::Pod && gates_pods));
        known.chain(self.quotum.job_kinds.iter().map(|it| Kind::Custom(it.keep()))).collect()
    }

    /// Like [`Kind::of`], with the kinds that this configuration describes.
    pub fn kind_of(&self, api_version: &str, name: &str) -> Option<Kind> {
        let mut own = self.quotum.job_kinds.iter();
        let own = own.find(|it| {
            it.kind == name
                && split_api_version(&it.api_version).0 == split_api_version(api_version).0
        });
        own.map(|it| Kind::Custom(it.keep())).or_else(|| Kind::of(api_version, name))
    }

    /// Whether objects of this kind are queued in their own right.
    pub fn queues_kind(&self, kind: Kind) -> bool {
        let is_listed = |name| self.integrations.frameworks.iter().any(|it| it == name);
        kind.is_job() && framework(kind).is_none_or(is_listed)
    }

    /// Whether an object waits for admission, if its namespace is managed and no other job pays for it.
    pub fn queues(&self, kind: Kind, meta: &ObjectMeta) -> bool {
        self.queues_kind(kind)
            && (label(meta, labels::QUEUE_NAME).is_some() || self.manage_jobs_without_queue_name)
    }

    /// The kind that a `pod-suspending-parent` annotation names, if it is turned on and gates its pods.
    pub fn server_kind(&self, parent: &str) -> Option<(Kind, Serving)> {
        let kind = known_kinds().find(|it| framework(*it) == Some(parent))?;
        self.queues_kind(kind).then_some((kind, kind.serving()?))
    }

    pub fn owner_kind(&self, owner: &OwnerReference) -> OwnerKind {
        let is_suspended =
            |it: Kind| it != Kind::Pod && it.serving().is_none() && self.queues_kind(it);
        let (group, version) = split_api_version(&owner.api_version);
        let mut external = self.integrations.external_frameworks.iter();
        if self.kind_of(&owner.api_version, &owner.kind).is_some_and(is_suspended) {
            OwnerKind::Job
        } else if external.any(|it| *it == format!("{}.{version}.{group}", owner.kind)) {
            OwnerKind::External
        } else {
            OwnerKind::Other
        }
    }
}
