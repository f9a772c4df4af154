//! Where the pods of a set go, in the compact form that keeps large workloads small.

mod encode;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_SLICES: usize = 1000;
const MAX_DOMAINS_PER_SLICE: usize = 100_000;

/// How many pods go to each topology domain. The order of the domains defines the pods' ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignment {
    /// The node labels that identify a domain.
    #[schemars(length(min = 1, max = 16), inner(length(max = 317)))]
    pub levels: Vec<String>,
    /// Consecutive runs of the list of domains.
    #[schemars(length(max = MAX_SLICES))]
    pub slices: Vec<TopologyAssignmentSlice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignmentSlice {
    /// How many domains the run has.
    #[schemars(range(min = 1))]
    pub domain_count: i32,
    /// The domains' label values, with one entry for each level.
    #[schemars(length(min = 1, max = 16))]
    pub values_per_level: Vec<TopologyAssignmentSliceLevelValues>,
    pub pod_counts: TopologyAssignmentSlicePodCounts,
}

/// The values at one level, in exactly one of two forms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignmentSliceLevelValues {
    /// The value that all the domains have.
    #[schemars(length(max = 63))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub universal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub individual: Option<TopologyAssignmentSliceLevelIndividualValues>,
}

/// A value for each domain: the prefix, the domain's root, and the suffix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignmentSliceLevelIndividualValues {
    /// What every value starts with.
    #[schemars(length(max = 63))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    /// What every value ends with.
    #[schemars(length(max = 63))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suffix: String,
    /// The rest of each value.
    #[schemars(length(min = 1, max = MAX_DOMAINS_PER_SLICE), inner(length(max = 63)))]
    pub roots: Vec<String>,
}

/// The number of pods in each domain, in exactly one of two forms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignmentSlicePodCounts {
    /// The count that all the domains have.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub universal: Option<i32>,
    /// A count for each domain.
    #[schemars(length(min = 1, max = MAX_DOMAINS_PER_SLICE), inner(range(min = 1)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub individual: Vec<i32>,
}

/// One domain and its pods, as v1beta1 lists them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyDomainAssignment {
    /// The domain's label value at each level.
    #[schemars(length(min = 1, max = 16))]
    pub values: Vec<String>,
    /// How many pods go there.
    #[schemars(range(min = 1))]
    pub count: i32,
}

impl TopologyAssignment {
    /// The domains in rank order. A malformed slice yields only those that it fully describes.
    pub fn domains(&self) -> Vec<TopologyDomainAssignment> {
        self.slices.iter().flat_map(TopologyAssignmentSlice::domains).collect()
    }
}

impl TopologyAssignmentSlice {
    fn domains(&self) -> impl Iterator<Item = TopologyDomainAssignment> {
        // Trusting domainCount alone would let a few bytes expand to billions of entries.
        let described = self
            .values_per_level
            .iter()
            .filter_map(|level| level.individual.as_ref().map(|values| values.roots.len()))
            .fold(self.pod_counts.individual.len().max(1), usize::max);
        let count = usize::try_from(self.domain_count).unwrap_or(0).min(described);
        (0..count).map_while(|index| self.domain(index))
    }

    fn domain(&self, index: usize) -> Option<TopologyDomainAssignment> {
        let values =
            self.values_per_level.iter().map(|level| level.value(index)).collect::<Option<_>>()?;
        let count = self.pod_counts.universal.or(self.pod_counts.individual.get(index).copied())?;
        Some(TopologyDomainAssignment { values, count })
    }
}

impl TopologyAssignmentSliceLevelValues {
    fn value(&self, index: usize) -> Option<String> {
        self.universal.clone().or_else(|| {
            let values = self.individual.as_ref()?;
            Some(format!("{}{}{}", values.prefix, values.roots.get(index)?, values.suffix))
        })
    }
}
