//! Settings for the controller's metrics.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Configuration, Gate};
use crate::meta::{annotation, label};

/// Where the metrics' certificate is when `internalCertManagement` is off.
pub const METRICS_CERTIFICATE_FOLDER: &str = "/etc/kueue/metrics/certs";
/// What stands for a value that `trackedValues` does not list.
const UNTRACKED_VALUE: &str = "kueue.x-k8s.io/_UNTRACKED_VALUE_";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerMetrics {
    pub bind_address: String,
    pub enable_cluster_queue_resources: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub custom_labels: Vec<ControllerMetricsCustomLabel>,
    pub local_queue_metrics: LocalQueueMetrics,
}

impl Default for ControllerMetrics {
    fn default() -> Self {
        ControllerMetrics {
            bind_address: ":8443".to_owned(),
            enable_cluster_queue_resources: false,
            custom_labels: Vec::new(),
            local_queue_metrics: LocalQueueMetrics { enable: true, local_queue_selector: None },
        }
    }
}

/// A metric label whose value comes from a label or annotation of an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControllerMetricsCustomLabel {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_label_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_annotation_key: Option<String>,
    #[serde(default)]
    pub source_kind: SourceKind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracked_values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    Cohort,
    LocalQueue,
    #[default]
    ClusterQueue,
    Workload,
}

/// On if the whole block is absent, but off in a block that does not say `enable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LocalQueueMetrics {
    pub enable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_queue_selector: Option<LabelSelector>,
}

impl ControllerMetricsCustomLabel {
    /// The key of the object's label that has the value. Absent if an annotation has it.
    pub fn label_key(&self) -> Option<&str> {
        let own = self.source_annotation_key.is_none().then_some(&*self.name);
        self.source_label_key.as_deref().or(own)
    }

    pub fn value_for<'a>(&self, meta: &'a ObjectMeta) -> &'a str {
        let value = match &self.source_annotation_key {
            Some(key) => annotation(meta, key),
            None => self.label_key().and_then(|key| label(meta, key)),
        };
        let (value, tracked) = (value.unwrap_or(""), &self.tracked_values);
        if tracked.is_empty() || tracked.iter().any(|it| it == value) {
            value
        } else {
            UNTRACKED_VALUE
        }
    }
}

impl Configuration {
    /// The custom labels that metrics take from objects of one kind.
    pub fn custom_labels(
        &self,
        kind: SourceKind,
    ) -> impl Iterator<Item = &ControllerMetricsCustomLabel> {
        let all = self.metrics.custom_labels.iter();
        all.filter(move |it| it.source_kind == kind && self.is_on(Gate::CustomMetricLabels))
    }

    pub fn has_local_queue_metrics(&self) -> bool {
        self.metrics.local_queue_metrics.enable && self.is_on(Gate::LocalQueueMetrics)
    }
}
