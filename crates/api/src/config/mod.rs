//! The controller's configuration file, at `config.kueue.x-k8s.io/v1beta2`.

mod admission;
mod gates;
mod ledger;
mod metrics;
mod multi_kueue;
mod process;
mod resources;
mod rightsizing;
mod tls;
mod unhonoured;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::jobs::JobKind;
use crate::tensor_fusion::GpuModel;

pub use admission::*;
pub use gates::{Gate, parse_gate, unhonoured_gate};
pub use ledger::{LedgerSettings, Resolution};
pub use metrics::*;
pub use multi_kueue::*;
pub use process::*;
pub use resources::*;
pub use rightsizing::Rightsizing;
pub use tls::TlsOptions;
pub use unhonoured::Unhonoured;

/// The controller's namespace if neither the file nor its pod names one.
pub const DEFAULT_NAMESPACE: &str = "kueue-system";

/// Every setting. The default is what applies without a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Configuration {
    /// Where the controller runs. Its pod's namespace if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub manage_jobs_without_queue_name: bool,
    /// If absent, every namespace but kube-system and the controller's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_jobs_namespace_selector: Option<LabelSelector>,
    pub integrations: Integrations,
    /// In force unless a feature gate disables it.
    pub wait_for_pods_ready: WaitForPodsReady,
    /// Off if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
    /// Off if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    pub resources: Resources,
    pub object_retention_policies: ObjectRetentionPolicies,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
    pub multi_kueue: MultiKueue,
    pub webhook: ControllerWebhook,
    pub leader_election: LeaderElection,
    pub metrics: ControllerMetrics,
    pub health: ControllerHealth,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pprof_bind_address: Option<String>,
    pub controller: ControllerConfigurationSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsOptions>,
    pub internal_cert_management: InternalCertManagement,
    pub client_connection: ClientConnection,
    pub visibility_server: VisibilityServer,
    /// Settings that Kueue does not have.
    #[serde(skip_serializing_if = "OwnSettings::is_empty")]
    pub quotum: OwnSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnSettings {
    /// Further kinds of job to queue.
    pub job_kinds: Vec<JobKind>,
    /// Further models of GPU. They take the place of built-in ones.
    pub gpu_models: Vec<GpuModel>,
    pub rightsizing: Rightsizing,
    /// The zone in which the ledger's days and the periods of budgets turn. UTC if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "crate::kueue::is_default")]
    pub ledger: LedgerSettings,
}

impl OwnSettings {
    /// The configured time zone. Validation refuses a name that is not known.
    pub fn zone(&self) -> TimeZone {
        let named = self.time_zone.as_deref().and_then(|it| crate::calendar::time_zone(it).ok());
        named.unwrap_or(TimeZone::UTC)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Configuration {
    /// The `waitForPodsReady` settings, unless the feature is off.
    pub fn effective_wait_for_pods_ready(&self) -> Option<&WaitForPodsReady> {
        (!self.is_on(Gate::DisableWaitForPodsReady)).then_some(&self.wait_for_pods_ready)
    }

    /// The `admissionFairSharing` settings, unless the feature is off.
    pub fn effective_admission_fair_sharing(&self) -> Option<&AdmissionFairSharing> {
        self.admission_fair_sharing.as_ref().filter(|_| self.is_on(Gate::AdmissionFairSharing))
    }

    /// The `tls` settings, unless the feature is off.
    pub fn effective_tls(&self) -> TlsOptions {
        self.tls.clone().filter(|_| self.is_on(Gate::TLSOptions)).unwrap_or_default()
    }
}
