//! Rules in CEL, which the API server enforces even where no webhook is registered.
//!
//! They are a subset of `quotum_api::validate`, and must accept all that it accepts. Those of a
//! Workload run on every admission, so they are few.

use quotum_api::Kind;

pub(super) struct Rule {
    /// The field that is `self`, as a dotted path in which `*` is the items of a list.
    pub at: &'static str,
    pub holds: String,
    pub message: String,
}

pub(super) fn of(kind: Kind, version: &str) -> Vec<Rule> {
    match (kind, version) {
        (Kind::AdmissionCheck, _) => vec![frozen("spec.controllerName")],
        (Kind::ClusterQueue, "v1beta1") => cluster_queue("cohort"),
        (Kind::ClusterQueue, _) => cluster_queue("cohortName"),
        (Kind::Cohort, "v1alpha1") => quotas("parent", "limits need a parent"),
        (Kind::Cohort, _) => quotas("parentName", "limits need a parent"),
        (Kind::KueueComponent, _) => {
            vec![rule(
                "",
                "self.metadata.name == 'default-kueue'",
                "the name must be default-kueue",
            )]
        }
        (Kind::LocalQueue, _) => vec![frozen("spec.clusterQueue")],
        (Kind::ResourceFlavor, _) => resource_flavor(),
        (Kind::Topology, _) => topology(),
        (Kind::Workload, "v1beta1") => workload(),
        (Kind::Workload, _) => workload().into_iter().chain(priority_class_ref()).collect(),
        _ => Vec::new(),
    }
}

fn rule(at: &'static str, holds: impl Into<String>, message: &str) -> Rule {
    Rule { at, holds: holds.into(), message: message.to_owned() }
}

fn frozen(at: &'static str) -> Rule {
    rule(at, "self == oldSelf", "cannot be changed")
}

/// The CEL test that an optional field has not changed. Comparing optionals would be shorter, but the API server cannot
/// bound the cost of that.
fn unchanged(field: &str) -> String {
    format!(
        "(has(self.{field}) && has(oldSelf.{field}) ? self.{field} == oldSelf.{field} : \
         has(self.{field}) == has(oldSelf.{field}))"
    )
}

/// The rules for the quotas of a ClusterQueue or a Cohort. `parent` is the field that names the cohort above.
fn quotas(parent: &str, without_parent: &str) -> Vec<Rule> {
    vec![
        rule(
            "spec",
            format!(
                "has(self.{parent}) || !has(self.resourceGroups) || \
                 !self.resourceGroups.exists(group, group.flavors.exists(flavor, \
                 flavor.resources.exists(quota, has(quota.borrowingLimit) || has(quota.lendingLimit))))"
            ),
            without_parent,
        ),
        rule(
            "spec.resourceGroups.*",
            "!self.flavors.exists(flavor, flavor.resources.size() != self.coveredResources.size())",
            "every flavor must list exactly the coveredResources",
        ),
    ]
}

fn cluster_queue(cohort: &str) -> Vec<Rule> {
    let mut rules = quotas(cohort, "limits need a cohort");
    rules.extend([
        rule(
            "spec.preemption",
            "self.?borrowWithinCohort.policy.orValue('Never') == 'Never' || \
             self.reclaimWithinCohort != 'Never'",
            "borrowWithinCohort needs a reclaimWithinCohort of LowerPriority or Any",
        ),
        rule(
            "spec.flavorFungibility",
            "!has(self.preference) || \
             [self.whenCanBorrow, self.whenCanPreempt] == ['TryNextFlavor', 'TryNextFlavor']",
            "preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor",
        ),
    ]);
    rules
}

fn resource_flavor() -> Vec<Rule> {
    const EFFECTS: &str = "the effect must be NoSchedule, PreferNoSchedule or NoExecute";
    const TOLERATION: &str = "spec.tolerations.*";
    vec![
        rule(
            "spec",
            "!has(self.topologyName) || has(self.nodeLabels) && self.nodeLabels.size() > 0",
            "topologyName needs at least one entry in nodeLabels",
        ),
        frozen_by_topology("topologyName"),
        frozen_by_topology("nodeLabels"),
        frozen_by_topology("tolerations"),
        rule(
            "spec.nodeTaints.*",
            "self.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute']",
            EFFECTS,
        ),
        rule(
            TOLERATION,
            "self.?effect.orValue('') in ['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute']",
            EFFECTS,
        ),
        rule(
            TOLERATION,
            "self.?operator.orValue('') == 'Exists' ? self.?value.orValue('') == '' : \
             self.?operator.orValue('') in ['', 'Equal'] && self.?key.orValue('') != ''",
            "needs the operator Exists and no value, or the operator Equal and a key",
        ),
        rule(
            TOLERATION,
            "!has(self.tolerationSeconds) || self.?effect.orValue('') == 'NoExecute'",
            "tolerationSeconds needs the effect NoExecute",
        ),
    ]
}

fn frozen_by_topology(field: &str) -> Rule {
    Rule {
        at: "spec",
        holds: format!("!has(oldSelf.topologyName) || {}", unchanged(field)),
        message: format!("{field} cannot be changed once the flavor has a topologyName"),
    }
}

fn topology() -> Vec<Rule> {
    vec![
        frozen("spec.levels"),
        rule(
            "spec.levels",
            "self.all(level, self.exists_one(other, other.nodeLabel == level.nodeLabel))",
            "no nodeLabel may appear twice",
        ),
        rule(
            "spec.levels",
            "self.all(level, level.nodeLabel != 'kubernetes.io/hostname' || \
             level.nodeLabel == self[self.size() - 1].nodeLabel)",
            "the hostname can only be the last level",
        ),
    ]
}

fn workload() -> Vec<Rule> {
    let is_reserved = |workload| {
        format!(
            "has({workload}.status) && has({workload}.status.conditions) && \
             {workload}.status.conditions.exists(it, it.type == 'QuotaReserved' && it.status == 'True')"
        )
    };
    vec![
        rule(
            "spec.podSets.*",
            "!has(self.minCount) || self.minCount <= self.count",
            "minCount must not exceed count",
        ),
        rule(
            "",
            format!(
                "!has(self.spec) || !has(oldSelf.spec) || {} || !({}) || !({})",
                unchanged("spec.queueName"),
                is_reserved("self"),
                is_reserved("oldSelf"),
            ),
            "spec.queueName cannot be changed while quota is reserved",
        ),
    ]
}

fn priority_class_ref() -> [Rule; 2] {
    [
        rule(
            "spec",
            "has(self.priority) || !has(self.priorityClassRef)",
            "priorityClassRef needs a priority",
        ),
        rule(
            "spec.priorityClassRef",
            "(self.group == 'scheduling.k8s.io') == (self.kind == 'PriorityClass')",
            "PriorityClass is in scheduling.k8s.io, and WorkloadPriorityClass in kueue.x-k8s.io",
        ),
    ]
}
