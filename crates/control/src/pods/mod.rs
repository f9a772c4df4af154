//! What control needs to know of a pod template.

mod filter;
mod limits;
mod requests;
mod steering;

use std::sync::Arc;

use foldhash::HashSet;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use quotum_engine::NodeFilter;

pub(crate) use filter::{NODE_NAME_FIELD, flavor, hard_taint, requirement};
pub(crate) use limits::Limits;
pub(crate) use requests::{PodResources, ResourceList, resource_list, transform};
pub(crate) use steering::{JOB_IDENTITY_LABELS, Steering};

/// What a pod needs of quota and of machines.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub resources: PodResources,
    pub filter: NodeFilter,
    pub claims_devices: bool,
}

/// A backlog is many copies of a few templates, so each is kept once.
#[derive(Default)]
pub(crate) struct NeedsCache {
    known: HashSet<Arc<Needs>>,
    sweep_at: usize,
}

impl NeedsCache {
    pub fn of(&mut self, template: &PodTemplateSpec) -> Arc<Needs> {
        let empty = PodSpec::default();
        let pod = template.spec.as_ref().unwrap_or(&empty);
        let needs = Needs {
            resources: PodResources::of(pod),
            filter: filter::of(pod),
            claims_devices: pod.resource_claims.as_ref().is_some_and(|it| !it.is_empty()),
        };
        if let Some(known) = self.known.get(&needs) {
            return known.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|it| Arc::strong_count(it) > 1);
            self.sweep_at = 2 * self.known.len() + 16;
        }
        let needs = Arc::new(needs);
        self.known.insert(needs.clone());
        needs
    }
}
