//! Settings for sending workloads to other clusters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::GoDuration;
use crate::schema::markers::{by_name, shaped};
use crate::shape::Shape;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MultiKueue {
    pub gc_interval: GoDuration,
    #[schemars(transform = shaped(Shape::LabelValue))]
    pub origin: String,
    pub worker_lost_timeout: GoDuration,
    pub dispatcher_name: String,
    #[schemars(transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub external_frameworks: Vec<MultiKueueExternalFramework>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_profile: Option<ClusterProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incremental_dispatcher_config: Option<IncrementalDispatcherConfig>,
}

impl Default for MultiKueue {
    fn default() -> Self {
        MultiKueue {
            gc_interval: GoDuration::from_secs(60),
            origin: "multikueue".to_owned(),
            worker_lost_timeout: GoDuration::from_secs(15 * 60),
            dispatcher_name: "kueue.x-k8s.io/multikueue-dispatcher-all-at-once".to_owned(),
            external_frameworks: Vec::new(),
            cluster_profile: None,
            incremental_dispatcher_config: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiKueueExternalFramework {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterProfile {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_providers: Vec<ClusterProfileAccessProvider>,
    /// The older name for access providers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub credentials_providers: Vec<ClusterProfileAccessProvider>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterProfileAccessProvider {
    pub name: String,
    /// A credential plugin, as in a kubeconfig file.
    pub exec_config: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct IncrementalDispatcherConfig {
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_size: Option<i32>,
}
