//! Namespaces, and what in them bears on a Workload: labels and LimitRanges.

use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quotum_api::meta::NAMESPACE_NAME_LABEL;
use quotum_engine::Labels;

use crate::pods::{Limits, requirement};
use crate::{Control, Name};
use quotum_reconcile::in_namespace;

impl Control {
    pub(crate) fn set_namespace(&mut self, name: &Name, namespace: Option<Namespace>) {
        let since = self.default_queues.since(&name.name);
        self.default_queues.set_namespace(name, namespace.as_ref().map(|it| &it.metadata));
        if since != self.default_queues.since(&name.name) {
            self.mark_jobs_in(&name.name);
        }
        let labels = namespace.map(|namespace| {
            let mut labels = namespace.metadata.labels.unwrap_or_default();
            labels.insert(NAMESPACE_NAME_LABEL.into(), name.name.to_string());
            labels
        });
        if self.namespaces.get(&name.name) == labels.as_ref() {
            return;
        }
        match labels {
            Some(labels) => self.namespaces.insert(name.name.clone(), labels),
            None => self.namespaces.remove(&name.name),
        };
        self.sync_workloads_in(&name.name, |_| true);
        self.review_default_queue(&name.name);
    }

    pub(crate) fn set_limit_range(&mut self, name: &Name, range: Option<LimitRange>) {
        match range.and_then(|range| range.spec) {
            Some(spec) => self.limit_ranges.insert(name.clone(), spec.limits),
            None => self.limit_ranges.remove(name),
        };
        self.sync_workloads_in(&name.namespace, |_| true);
    }

    pub(crate) fn limits_in(&self, namespace: &str) -> Limits {
        Limits::merge(in_namespace(&self.limit_ranges, namespace).flat_map(|(_, items)| items))
    }

    /// A namespace that has not been seen matches nothing, since its labels are not known.
    pub(crate) fn namespace_matches(&self, namespace: &str, selector: &LabelSelector) -> bool {
        self.namespaces.get(namespace).is_some_and(|labels| matches(selector, labels))
    }
}

fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    let mut exact = selector.match_labels.iter().flatten();
    let mut expressions = selector.match_expressions.iter().flatten();
    exact.all(|(key, value)| labels.get(key) == Some(value))
        && expressions.all(|it| requirement(&it.key, &it.operator, &it.values).matches(labels))
}
