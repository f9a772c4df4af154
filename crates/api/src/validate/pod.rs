//! Pod templates, and the built-in kinds that shape what a pod needs and gets.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    LimitRange, Node, PodSpec, PodTemplateSpec, ResourceQuota, ResourceRequirements,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as WireQuantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{NEGATIVE, metadata, placement};
use crate::Quantity;
use crate::place::Place;
use crate::tensor_fusion::{self, Ask, Malformed};

type ResourceList = Option<BTreeMap<String, WireQuantity>>;

pub(super) fn check_template(at: Place, template: &PodTemplateSpec) {
    if let Some(metadata) = &template.metadata {
        metadata::check_labels_and_annotations(at.field("metadata"), metadata);
    }
    template.spec.iter().for_each(|spec| check_spec(at.field("spec"), spec));
    template.metadata.iter().for_each(|meta| check_gpu_ask(at, meta, template.spec.as_ref()));
}

pub(super) fn check_gpu_ask(at: Place, meta: &ObjectMeta, spec: Option<&PodSpec>) {
    if tensor_fusion::opts_in(meta)
        && let Err(Malformed { annotation, message }) = Ask::of(meta, spec)
    {
        at.field("metadata.annotations").key(annotation).fail(message);
    }
}

pub(super) fn check_spec(at: Place, spec: &PodSpec) {
    let init_containers = spec.init_containers.as_deref().unwrap_or_default();
    for (field, containers) in
        [("initContainers", init_containers), ("containers", &spec.containers)]
    {
        for (at, container) in at.field(field).items(containers) {
            check_requirements(at.field("resources"), container.resources.as_ref());
        }
    }
    check_requirements(at.field("resources"), spec.resources.as_ref());
    check_amounts(at.field("overhead"), &spec.overhead);
}

fn check_requirements(at: Place, requirements: Option<&ResourceRequirements>) {
    let Some(requirements) = requirements else { return };
    for (field, amounts) in [("requests", &requirements.requests), ("limits", &requirements.limits)]
    {
        check_amounts(at.field(field), amounts);
        at.field(field).key("pods").require(
            !amounts.as_ref().is_some_and(|amounts| amounts.contains_key("pods")),
            "this name is reserved for counting pods against quota",
        );
    }
}

fn check_amounts(at: Place, amounts: &ResourceList) {
    for (resource, amount) in amounts.iter().flatten() {
        match amount.0.parse::<Quantity>() {
            Ok(amount) => at.key(resource).require(!amount.is_negative(), NEGATIVE),
            Err(error) => at.key(resource).fail(error.to_string()),
        }
    }
}

pub(super) fn check_node(at: Place, node: &Node) {
    if let Some(taints) = node.spec.as_ref().and_then(|spec| spec.taints.as_ref()) {
        placement::check_taints(at.field("spec.taints"), taints);
    }
    if let Some(status) = &node.status {
        check_amounts(at.field("status.capacity"), &status.capacity);
        check_amounts(at.field("status.allocatable"), &status.allocatable);
    }
}

pub(super) fn check_limit_range(at: Place, range: &LimitRange) {
    for (at, item) in at.field("spec.limits").items(range.spec.iter().flat_map(|spec| &spec.limits))
    {
        check_amounts(at.field("min"), &item.min);
        check_amounts(at.field("max"), &item.max);
        check_amounts(at.field("default"), &item.default);
        check_amounts(at.field("defaultRequest"), &item.default_request);
    }
}

pub(super) fn check_resource_quota(at: Place, quota: &ResourceQuota) {
    quota.spec.iter().for_each(|spec| check_amounts(at.field("spec.hard"), &spec.hard));
    quota.status.iter().for_each(|status| check_amounts(at.field("status.used"), &status.used));
}

pub(super) fn check_runtime_class(at: Place, class: &RuntimeClass) {
    if let Some(overhead) = &class.overhead {
        check_amounts(at.field("overhead.podFixed"), &overhead.pod_fixed);
    }
}
