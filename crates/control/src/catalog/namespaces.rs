//! What bears on a pod from outside its template: its namespace's labels and LimitRanges, and the
//! overhead of its RuntimeClass.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::LimitRangeItem;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use quotum_api::Object;
use quotum_api::meta::NAMESPACE_NAME_LABEL;
use quotum_engine::Labels;
use quotum_pods::{Limits, PodResources, ResourceList, requirement, resource_list};
use quotum_reconcile::{Name, in_namespace};

#[derive(Clone, Default)]
pub(crate) struct Namespaces {
    labels: BTreeMap<Arc<str>, Labels>,
    limit_ranges: BTreeMap<Name, Vec<LimitRangeItem>>,
    /// The overhead of each RuntimeClass that has one.
    overheads: HashMap<Arc<str>, ResourceList>,
}

impl Namespaces {
    /// Records a namespace's labels, or its deletion. Returns whether the labels have changed.
    pub(super) fn set_labels(&mut self, name: &Arc<str>, meta: Option<&ObjectMeta>) -> bool {
        let Some(meta) = meta else { return self.labels.remove(name).is_some() };
        let mut labels = meta.labels.clone().unwrap_or_default();
        labels.insert(NAMESPACE_NAME_LABEL.into(), name.to_string());
        self.labels.insert(name.clone(), labels).as_ref() != self.labels.get(name)
    }

    pub(super) fn set_limit_range(&mut self, name: &Name, object: Option<&Object>) {
        self.limit_ranges.remove(name);
        if let Some(Object::LimitRange(range)) = object
            && let Some(spec) = &range.spec
        {
            self.limit_ranges.insert(name.clone(), spec.limits.clone());
        }
    }

    pub(super) fn set_runtime_class(&mut self, name: &Name, object: Option<&Object>) {
        self.overheads.remove(&name.name);
        if let Some(Object::RuntimeClass(class)) = object
            && let Some(overhead) = &class.overhead
        {
            self.overheads.insert(name.name.clone(), resource_list(&overhead.pod_fixed));
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.labels.keys()
    }

    pub fn labels(&self, namespace: &str) -> Option<&Labels> {
        self.labels.get(namespace)
    }

    pub fn limits_in(&self, namespace: &str) -> Limits {
        Limits::merge(in_namespace(&self.limit_ranges, namespace).flat_map(|(_, items)| items))
    }

    /// A pod as the API server would store it in a namespace that has these `limits`.
    pub fn with_defaults(&self, pod: &PodResources, limits: &Limits) -> PodResources {
        let overhead = pod.runtime_class.as_deref().and_then(|class| self.overheads.get(class));
        pod.with_defaults(limits, overhead)
    }

    /// Whether a namespace's labels match the selector. One that has not been seen matches nothing, since its labels
    /// are not known.
    pub fn matches(&self, namespace: &str, selector: &LabelSelector) -> bool {
        let Some(labels) = self.labels(namespace) else { return false };
        let mut exact = selector.match_labels.iter().flatten();
        let mut expressions = selector.match_expressions.iter().flatten();
        exact.all(|(key, value)| labels.get(key) == Some(value))
            && expressions.all(|it| requirement(&it.key, &it.operator, &it.values).matches(labels))
    }
}
