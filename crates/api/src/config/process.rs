//! Settings for the controller as a process: its ports, its lease and its client.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::GoDuration;
use crate::schema::markers::{object_name, shaped};
use crate::shape::Shape;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerWebhook {
    pub port: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_dir: Option<String>,
}

impl ControllerWebhook {
    /// The folder of a supplied certificate.
    pub fn certificate_folder(&self) -> &str {
        self.cert_dir.as_deref().unwrap_or("/tmp/k8s-webhook-server/serving-certs")
    }
}

impl Default for ControllerWebhook {
    fn default() -> Self {
        ControllerWebhook { port: 9443, host: None, cert_dir: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaderElection {
    pub leader_elect: bool,
    pub lease_duration: GoDuration,
    pub renew_deadline: GoDuration,
    pub retry_period: GoDuration,
    pub resource_lock: String,
    pub resource_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_namespace: Option<String>,
}

impl Default for LeaderElection {
    fn default() -> Self {
        LeaderElection {
            leader_elect: true,
            lease_duration: GoDuration::from_secs(15),
            renew_deadline: GoDuration::from_secs(10),
            retry_period: GoDuration::from_secs(2),
            resource_lock: "leases".to_owned(),
            resource_name: "c1f6bfd2.kueue.x-k8s.io".to_owned(),
            resource_namespace: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerHealth {
    pub health_probe_bind_address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_endpoint_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_endpoint_name: Option<String>,
}

impl Default for ControllerHealth {
    fn default() -> Self {
        ControllerHealth {
            health_probe_bind_address: ":8081".to_owned(),
            readiness_endpoint_name: None,
            liveness_endpoint_name: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerConfigurationSpec {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub group_kind_concurrency: BTreeMap<String, i32>,
    /// In nanoseconds, unlike the other durations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_sync_timeout: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InternalCertManagement {
    pub enable: bool,
    #[schemars(transform = shaped(Shape::DnsLabel))]
    pub webhook_service_name: String,
    #[schemars(transform = object_name)]
    pub webhook_secret_name: String,
}

impl Default for InternalCertManagement {
    fn default() -> Self {
        InternalCertManagement {
            enable: true,
            webhook_service_name: "kueue-webhook-service".to_owned(),
            webhook_secret_name: "kueue-webhook-server-cert".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClientConnection {
    pub qps: f64,
    pub burst: i32,
}

impl Default for ClientConnection {
    fn default() -> Self {
        ClientConnection { qps: 300.0, burst: 500 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct VisibilityServer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bind_address: Option<String>,
    #[schemars(range(min = 1, max = 65535))]
    pub bind_port: i32,
}

impl Default for VisibilityServer {
    fn default() -> Self {
        VisibilityServer { bind_address: None, bind_port: 8082 }
    }
}
