//! The component. The comments on its types are also the descriptions in the generated CRD.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kueue::names::DEFAULT_LOCAL_QUEUE;

wire_types! {
    /// Asks for default queues, with quota that follows the Nodes.
    struct KueueComponent {
        metadata: ObjectMeta = default,
        spec: ComponentSpec = default,
        status: ComponentStatus = default,
    }

    struct ComponentSpec {
        /// `Managed`: quotum admits. `Unmanaged`: the Kueue operator's Kueue admits. `Removed`: no bootstrap.
        management_state: Option<ManagementState> = default,
        /// The name of the ClusterQueue, or with teams of their Cohort.
        #[schemars(extend("default" = "default"))]
        default_cluster_queue_name: Option<String> = default,
        /// The name of the LocalQueue in each managed namespace.
        #[schemars(extend("default" = "default"))]
        default_local_queue_name: Option<String> = default,
        /// Without effect, since quotum installs no manifests.
        dev_flags: Option<DevFlags> = default,
    }

    struct DevFlags {
        manifests: Vec<ManifestSource> = default,
    }

    struct ManifestSource {
        #[schemars(extend("default" = ""))]
        uri: Option<String> = default,
        #[schemars(extend("default" = "manifests"))]
        context_dir: Option<String> = default,
        #[schemars(extend("default" = ""))]
        source_path: Option<String> = default,
    }

    struct ComponentStatus {
        /// `Ready` or `Not Ready`.
        phase: String = default,
        /// The last generation that was ready.
        observed_generation: Option<i64> = default,
        releases: Vec<Release> = default,
        conditions: Vec<ComponentCondition> = default,
    }

    struct Release {
        name: String,
        version: String = default,
        repo_url: String = default,
    }

    struct ComponentCondition {
        #[serde(rename = "type")]
        type_: String,
        status: String,
        reason: String = default,
        message: String = default,
        /// `Info` if it has no bearing on readiness.
        severity: String = default,
        observed_generation: Option<i64> = default,
        last_transition_time: Option<Time> = default,
        last_heartbeat_time: Option<Time> = default,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ManagementState {
    Managed,
    Unmanaged,
    Removed,
}

impl ComponentSpec {
    /// Whether the component asks for a bootstrap.
    pub fn is_active(&self) -> bool {
        self.management_state.is_some_and(|it| it != ManagementState::Removed)
    }

    /// Whether admission is left to the Kueue operator's Kueue.
    pub fn is_unmanaged(&self) -> bool {
        self.management_state == Some(ManagementState::Unmanaged)
    }

    pub fn cluster_queue(&self) -> &str {
        or_default(self.default_cluster_queue_name.as_deref())
    }

    pub fn local_queue(&self) -> &str {
        or_default(self.default_local_queue_name.as_deref())
    }
}

fn or_default(name: Option<&str>) -> &str {
    name.filter(|it| !it.is_empty()).unwrap_or(DEFAULT_LOCAL_QUEUE)
}
