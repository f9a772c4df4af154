//! What is kept of a pod that has been given GPUs.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use quotum_api::config::Configuration;
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::meta::{annotation, created, label, overdue_at};
use quotum_api::pod::{has_ended, phase};

use super::gpus::Demand;
use super::owners::Origin;
use crate::Millis;

#[derive(Clone)]
pub(super) struct PodRecord {
    pub namespace: Arc<str>,
    pub origin: Origin,
    pub demand: Demand,
    pub node: Option<Box<str>>,
    /// The Workload that the pod's annotation or its group's label names.
    pub named_workload: Option<Box<str>>,
    pub pod_set: Option<Box<str>>,
    pub created: Millis,
    /// When it got its node. Absent if its status does not say.
    pub started: Option<Millis>,
    pub end: End,
    /// When it no longer counts, if its kubelet never confirms that it has stopped. Quota is freed then too.
    pub overdue: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    NotYet,
    At(Millis),
    /// The pod has ended, at this time or later.
    NotBefore(Millis),
}

impl PodRecord {
    /// The record of a pod that holds GPUs or has held some.
    pub fn of(pod: &Pod, namespace: &Arc<str>, configuration: &Configuration) -> Option<Self> {
        let (meta, spec) = (&pod.metadata, pod.spec.as_ref()?);
        let no_status = PodStatus::default();
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let node = spec.node_name.as_deref().filter(|it| !it.is_empty());
        let conditions = status.conditions.iter().flatten();
        let scheduled =
            conditions.clone().find(|it| it.type_ == "PodScheduled" && it.status == "True");
        let started = scheduled.and_then(|it| it.last_transition_time.as_ref());
        let started = started.or(status.start_time.as_ref()).map(|it| Millis::of(it.0));
        if node.is_none() && started.is_none() && phase(pod) != Some("Running") {
            return None;
        }
        let changes =
            conditions.filter_map(|it| Some(Millis::of(it.last_transition_time.as_ref()?.0)));
        let end = match finished_at(status).filter(|it| Some(*it) >= started) {
            _ if !has_ended(phase(pod)) => End::NotYet,
            Some(at) => End::At(at),
            None => End::NotBefore(changes.max().unwrap_or(Millis::MIN)),
        };
        let named = annotation(meta, annotations::WORKLOAD).or(label(meta, labels::POD_GROUP_NAME));
        Some(Self {
            demand: Demand::of(pod)?,
            namespace: namespace.clone(),
            origin: Origin::of(meta, configuration),
            node: node.map(Into::into),
            named_workload: named.map(Into::into),
            pod_set: label(meta, labels::PODSET).map(Into::into),
            created: Millis::of(created(meta)),
            started,
            end,
            overdue: overdue_at(meta).map(Millis::of),
        })
    }
}

/// When the last container stopped, if each says when it did.
fn finished_at(status: &PodStatus) -> Option<Millis> {
    let time = |it: &k8s_openapi::api::core::v1::ContainerStatus| {
        Some(Millis::of(it.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0))
    };
    let main: Option<Vec<_>> = status.container_statuses.iter().flatten().map(time).collect();
    let sidecars = status.init_container_statuses.iter().flatten().filter_map(time);
    Some(sidecars.fold(main?.into_iter().max()?, Millis::max))
}
