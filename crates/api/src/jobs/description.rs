//! Where a kind of job keeps what quotum needs. `docs/jobs.md` shows how to write one.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use super::path::pointer;
use crate::Quantity;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobKind {
    pub api_version: String,
    pub kind: String,
    /// The name of the resource in URLs.
    pub plural: String,
    /// The flag that keeps its pods from being made.
    pub suspend: String,
    #[schemars(length(min = 1))]
    pub pod_sets: Vec<PodSetRule>,
    /// It has ended, well or badly.
    pub finished: Test,
    #[serde(default)]
    pub succeeded: Test,
    /// It cannot run until somebody mends it, so it holds no quota.
    #[serde(default)]
    pub on_hold: Test,
    /// It has pods, so its quota cannot be given away yet.
    pub active: Test,
    /// All its pods are ready. Without this, being active will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Test>,
    /// The name of a PriorityClass, which counts before those of the templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// Such a job needs no quota.
    #[serde(default)]
    pub ignore_when: Test,
    #[serde(default)]
    pub refuse: Vec<Refusal>,
    /// Its name in `integrations.frameworks`. A kind of the user's own has none, and is always on.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub framework: String,
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub serving: Option<Serving>,
}

/// Which pods share a Workload, for a kind that cannot be suspended and so has its pods gated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Serving {
    EachPod,
    AllPods,
    EachReplica,
}

/// Jobs that cannot be queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub when: Test,
    pub field: String,
    pub message: String,
}

/// Finds pod sets. Its other paths start from `at`, and its tests from the top of the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSetRule {
    /// There is a pod set for each value here that has a template.
    pub at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Test>,
    /// `main`, unless this or `nameFrom` gives one.
    pub name: String,
    pub name_from: String,
    /// For a map of roles: each pod set is named by its key. These come first, in any letter case.
    pub roles: Vec<String>,
    pub template: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_template: Option<PodTemplateSpec>,
    /// Where the default template's image comes from.
    pub image_from: String,
    /// The number of pods is the product of the least in each list. A list with no value is 1.
    pub count: Vec<Vec<String>>,
    /// By a path of `count`: the value that the job's controller assumes if there is none.
    pub defaults: BTreeMap<String, u32>,
    /// By a path of `count`: the path of a value that the controller raises it to.
    pub minimums: BTreeMap<String, String>,
    /// By a path of `count`: the path of a value that the controller lowers it to.
    pub maximums: BTreeMap<String, String>,
    /// A flag that leaves this pod set without pods.
    pub suspend: String,
    /// Taken off the number of pods.
    pub less: u32,
    /// The label that holds a pod's rank.
    pub rank_label: String,
    /// If ranks start again in each part of the pod set, the label that holds a pod's part. The
    /// first list of `count` is the number of parts.
    pub part_label: String,
    /// A list in the status, with the `name` of a pod set and how many parts have `succeeded`.
    pub part_statuses: String,
    /// Ranks start at 1, after a leader of another pod set.
    pub ranks_follow_leader: Test,
    /// The job's controller then adds `sidecar` to each pod.
    pub sidecar_when: Test,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecar: Option<Container>,
    /// What the controller's own containers request while none of the template's is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least: Option<LeastRequests>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LeastRequests {
    pub requests: BTreeMap<String, Quantity>,
    /// The one pod set that this holds for, if not all of the rule's.
    pub pod_set: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Test>,
}

pub fn built_in() -> &'static [JobKind] {
    static KINDS: LazyLock<Vec<JobKind>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("built_in.json"))
            .expect("the descriptions are well formed")
    });
    &KINDS
}

impl JobKind {
    /// Whether quotum knows the kind only well enough to hold it back, and to say why.
    pub fn is_unsupported(&self) -> bool {
        self.pod_sets.is_empty()
    }

    pub fn suspend_pointer(&self) -> String {
        pointer(&self.suspend)
    }

    /// A `'static` copy of the description. A `Kind` is copied freely, so each distinct description is kept for the
    /// life of the process.
    pub(crate) fn keep(&self) -> &'static Self {
        static KEPT: Mutex<Vec<(String, &JobKind)>> = Mutex::new(Vec::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let text = serde_json::to_string(self).unwrap_or_default();
        let known = kept.iter().find(|(other, _)| *other == text).map(|(_, kind)| *kind);
        known.unwrap_or_else(|| kept.push_mut((text, Box::leak(Box::new(self.clone())))).1)
    }

    fn identity(&self) -> (&str, &str) {
        (&self.kind, &self.api_version)
    }
}

impl PartialEq for JobKind {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for JobKind {}

impl Ord for JobKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for JobKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for JobKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}
