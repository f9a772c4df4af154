//! The kinds of object that quotum reads, and where the API serves them.

use std::fmt;

use crate::jobs::{self, JobKind};
use crate::kueue::names::GROUP;

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const MOKKA: &str = "mokka.nvidia.com/v1alpha1";
const DESCRIPTORS: &str = "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1";

#[derive(PartialEq)]
enum Scope {
    Cluster,
    Namespaced,
}

macro_rules! kinds {
    ($($kind:ident($type:ty): $name:literal, $plural:literal, $api_version:expr, $scope:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind,)*
            /// A kind of job that is described as data.
            Custom(&'static JobKind),
        }

        impl Kind {
            /// Every kind that has a type, in the order of declaration.
            pub const ALL: [Kind; [$($name),*].len()] = [$(Kind::$kind),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Kind::$kind => $name,)*
                    Kind::Custom(it) => it.kind.as_str(),
                }
            }

            /// The name of the resource in URLs and RBAC rules.
            pub const fn plural(self) -> &'static str {
                match self {
                    $(Kind::$kind => $plural,)*
                    Kind::Custom(it) => it.plural.as_str(),
                }
            }

            /// The stored group and version, as in an object's `apiVersion`.
            pub const fn api_version(self) -> &'static str {
                match self {
                    $(Kind::$kind => $api_version,)*
                    Kind::Custom(it) => it.api_version.as_str(),
                }
            }

            pub fn is_namespaced(self) -> bool {
                match self {
                    $(Kind::$kind => Scope::$scope == Scope::Namespaced,)*
                    Kind::Custom(_) => true,
                }
            }
        }
    };
}

kind_table!(kinds);

impl Kind {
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

    /// Whether it is a kind of job that quotum can hold back, and cannot admit.
    pub fn is_unsupported(self) -> bool {
        matches!(self, Kind::Custom(it) if it.is_unsupported())
    }

    /// Which pods share a Workload. Present only for a kind whose pods are gated, because it cannot be suspended.
    pub fn serving(self) -> Option<jobs::Serving> {
        if let Kind::Custom(kind) = self { kind.serving } else { None }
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
            Kind::OperatorCondition => &["v2"],
            Kind::Configuration => &["v1beta2", "v1beta1"],
            _ if self.group() == GROUP => &["v1beta2", "v1beta1"],
            _ if self.version() == "v1alpha1" => &["v1alpha1"],
            _ => &["v1"],
        }
    }

    /// Whether the versions of its CRD differ in more than their name.
    pub const fn needs_conversion_webhook(self) -> bool {
        use Kind::{AdmissionCheck, ClusterQueue, Cohort, LocalQueue, Workload};
        matches!(self, AdmissionCheck | ClusterQueue | Cohort | LocalQueue | Workload)
    }

    /// Whether the kind is defined by Kubernetes or by the owner of a kind of job.
    pub fn is_built_in(self) -> bool {
        let group = self.group();
        let is_kubernetes = group.ends_with(".k8s.io") && !group.ends_with(".sigs.k8s.io");
        matches!(self, Kind::Custom(_)) || !group.contains('.') || is_kubernetes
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
