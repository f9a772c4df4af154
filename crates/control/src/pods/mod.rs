//! What control needs to know of a pod template.

mod charges;
mod footprint;
mod info;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::tensor_fusion::Ask;
use quotum_engine::NodeFilter;
use quotum_pods::PodResources;

use crate::pool::Pool;
pub(crate) use charges::{read_charges, write_charges};
pub(crate) use footprint::{Footprint, Scope};
pub(crate) use info::{JOB_IDENTITY_LABELS, PodSetInfo};

/// What a pod needs of quota and of machines.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub resources: PodResources,
    pub filter: NodeFilter,
    /// The GPU models that the pod accepts. They are kept apart from the resources, since starting a job narrows them.
    gpu_models: Vec<String>,
    pub scope: Scope,
    pub claims_devices: bool,
}

impl Needs {
    pub fn gpus(&self) -> Option<Ask> {
        let mut ask = Ask::clone(self.resources.gpus.as_ref()?);
        ask.models.clone_from(&self.gpu_models);
        Some(ask)
    }
}

pub(crate) type NeedsCache = Pool<Arc<Needs>>;

impl NeedsCache {
    pub fn of(&mut self, template: &PodTemplateSpec) -> Arc<Needs> {
        let empty = PodSpec::default();
        let pod = template.spec.as_ref().unwrap_or(&empty);
        let mut ask =
            Ask::at_worst(template.metadata.as_ref().unwrap_or(&ObjectMeta::default()), Some(pod));
        let needs = Needs {
            gpu_models: ask.as_mut().map(|it| std::mem::take(&mut it.models)).unwrap_or_default(),
            resources: PodResources { gpus: ask.map(Box::new), ..PodResources::of(pod) },
            scope: Scope::of(pod),
            filter: quotum_pods::node_filter(pod),
            claims_devices: pod.resource_claims.as_ref().is_some_and(|it| !it.is_empty()),
        };
        self.share(Arc::new(needs))
    }
}
