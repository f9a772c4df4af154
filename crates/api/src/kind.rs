//! The kinds of object that quotum reads, and where the API serves them.

use std::fmt;

use crate::jobs::{self, JobKind};
use crate::kueue::names::{CONFIG_GROUP, GROUP};
use crate::mokka;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    ResourceFlavor,
    ClusterQueue,
    LocalQueue,
    Cohort,
    Topology,
    WorkloadPriorityClass,
    AdmissionCheck,
    Workload,
    Configuration,
    Namespace,
    Job,
    PriorityClass,
    LimitRange,
    RuntimeClass,
    Node,
    Pod,
    SgpuRackProfile,
    SgpuInventory,
    SgpuRack,
    SgpuRuntimePolicy,
    Lease,
    /// A kind of job that is described as data.
    Custom(&'static JobKind),
}

impl Kind {
    /// Every kind that has a type, in the order of declaration.
    pub const ALL: [Kind; 21] = [
        Kind::ResourceFlavor,
        Kind::ClusterQueue,
        Kind::LocalQueue,
        Kind::Cohort,
        Kind::Topology,
        Kind::WorkloadPriorityClass,
        Kind::AdmissionCheck,
        Kind::Workload,
        Kind::Configuration,
        Kind::Namespace,
        Kind::Job,
        Kind::PriorityClass,
        Kind::LimitRange,
        Kind::RuntimeClass,
        Kind::Node,
        Kind::Pod,
        Kind::SgpuRackProfile,
        Kind::SgpuInventory,
        Kind::SgpuRack,
        Kind::SgpuRuntimePolicy,
        Kind::Lease,
    ];

    /// Finds a kind by group and name, whatever the version.
    pub fn of(api_version: &str, kind: &str) -> Option<Kind> {
        let (group, _) = split_api_version(api_version);
        let mut all = Kind::ALL.into_iter().chain(jobs::built_in().iter().map(Kind::Custom));
        all.find(|known| known.name() == kind && known.group() == group)
    }

    /// Whether its objects can be queued, each with a Workload made for it or for its pods.
    pub const fn is_job(self) -> bool {
        matches!(self, Kind::Job | Kind::Pod | Kind::Custom(_))
    }

    /// Present for a kind whose pods are gated, because it cannot be suspended.
    pub fn serving(self) -> Option<jobs::Serving> {
        if let Kind::Custom(kind) = self { kind.serving } else { None }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Kind::ResourceFlavor => "ResourceFlavor",
            Kind::ClusterQueue => "ClusterQueue",
            Kind::LocalQueue => "LocalQueue",
            Kind::Cohort => "Cohort",
            Kind::Topology => "Topology",
            Kind::WorkloadPriorityClass => "WorkloadPriorityClass",
            Kind::AdmissionCheck => "AdmissionCheck",
            Kind::Workload => "Workload",
            Kind::Configuration => "Configuration",
            Kind::Namespace => "Namespace",
            Kind::Job => "Job",
            Kind::PriorityClass => "PriorityClass",
            Kind::LimitRange => "LimitRange",
            Kind::RuntimeClass => "RuntimeClass",
            Kind::Node => "Node",
            Kind::Pod => "Pod",
            Kind::SgpuRackProfile => "SGPURackProfile",
            Kind::SgpuInventory => "SGPUInventory",
            Kind::SgpuRack => "SGPURack",
            Kind::SgpuRuntimePolicy => "SGPURuntimePolicy",
            Kind::Lease => "Lease",
            Kind::Custom(it) => it.kind.as_str(),
        }
    }

    /// The name of the resource in URLs and RBAC rules.
    pub const fn plural(self) -> &'static str {
        match self {
            Kind::ResourceFlavor => "resourceflavors",
            Kind::ClusterQueue => "clusterqueues",
            Kind::LocalQueue => "localqueues",
            Kind::Cohort => "cohorts",
            Kind::Topology => "topologies",
            Kind::WorkloadPriorityClass => "workloadpriorityclasses",
            Kind::AdmissionCheck => "admissionchecks",
            Kind::Workload => "workloads",
            Kind::Configuration => "configurations",
            Kind::Namespace => "namespaces",
            Kind::Job => "jobs",
            Kind::PriorityClass => "priorityclasses",
            Kind::LimitRange => "limitranges",
            Kind::RuntimeClass => "runtimeclasses",
            Kind::Node => "nodes",
            Kind::Pod => "pods",
            Kind::SgpuRackProfile => "sgpurackprofiles",
            Kind::SgpuInventory => "sgpuinventories",
            Kind::SgpuRack => "sgpuracks",
            Kind::SgpuRuntimePolicy => "sgpuruntimepolicies",
            Kind::Lease => "leases",
            Kind::Custom(it) => it.plural.as_str(),
        }
    }

    /// The stored group and version, as in an object's `apiVersion`.
    pub const fn api_version(self) -> &'static str {
        match self {
            Kind::ResourceFlavor
            | Kind::ClusterQueue
            | Kind::LocalQueue
            | Kind::Cohort
            | Kind::Topology
            | Kind::WorkloadPriorityClass
            | Kind::AdmissionCheck
            | Kind::Workload => "kueue.x-k8s.io/v1beta2",
            Kind::Configuration => "config.kueue.x-k8s.io/v1beta2",
            Kind::Namespace | Kind::LimitRange | Kind::Node | Kind::Pod => "v1",
            Kind::Job => "batch/v1",
            Kind::PriorityClass => "scheduling.k8s.io/v1",
            Kind::RuntimeClass => "node.k8s.io/v1",
            Kind::SgpuRackProfile
            | Kind::SgpuInventory
            | Kind::SgpuRack
            | Kind::SgpuRuntimePolicy => "mokka.nvidia.com/v1alpha1",
            Kind::Lease => "coordination.k8s.io/v1",
            Kind::Custom(it) => it.api_version.as_str(),
        }
    }

    /// The API group, which is empty for Kubernetes' core kinds.
    pub fn group(self) -> &'static str {
        split_api_version(self.api_version()).0
    }

    /// The stored version, which the Rust types describe.
    pub fn version(self) -> &'static str {
        split_api_version(self.api_version()).1
    }

    /// Every version that quotum has a schema for, newest first.
    pub fn versions(self) -> &'static [&'static str] {
        match self {
            Kind::Custom(_) => &[],
            Kind::Cohort | Kind::Topology => &["v1beta2", "v1beta1", "v1alpha1"],
            _ if self.group() == mokka::names::GROUP => &["v1alpha1"],
            _ if self.is_built_in() => &["v1"],
            _ => &["v1beta2", "v1beta1"],
        }
    }

    /// Whether the versions of its CRD differ in more than their name.
    pub const fn needs_conversion_webhook(self) -> bool {
        use Kind::{AdmissionCheck, ClusterQueue, Cohort, LocalQueue, Workload};
        matches!(self, AdmissionCheck | ClusterQueue | Cohort | LocalQueue | Workload)
    }

    pub const fn is_namespaced(self) -> bool {
        matches!(
            self,
            Kind::LocalQueue
                | Kind::Workload
                | Kind::Job
                | Kind::LimitRange
                | Kind::Pod
                | Kind::Lease
                | Kind::Custom(_)
        )
    }

    /// Whether the kind is defined by something other than quotum.
    pub fn is_built_in(self) -> bool {
        !matches!(self.group(), GROUP | CONFIG_GROUP | mokka::names::GROUP)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Splits an `apiVersion` into group and version.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_found_by_its_own_names() {
        for kind in Kind::ALL {
            assert_eq!(Kind::of(kind.api_version(), kind.name()), Some(kind));
            assert_eq!(kind.versions()[0], kind.version());
        }
    }

    #[test]
    fn a_kind_is_converted_if_its_schemas_differ() {
        for kind in Kind::ALL.into_iter().filter(|kind| kind.group() == GROUP) {
            let schema = |version| crate::schema::of(kind, version);
            let differs = kind.versions().iter().any(|it| schema(it) != schema(kind.version()));
            assert_eq!(kind.needs_conversion_webhook(), differs, "{kind}");
        }
    }

    #[test]
    fn the_group_matters_and_the_version_does_not() {
        assert_eq!(Kind::of("kueue.x-k8s.io/v9", "Cohort"), Some(Kind::Cohort));
        assert_eq!(Kind::of("batch.volcano.sh/v1alpha1", "Job"), None);
    }
}
