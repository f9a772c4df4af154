//! Rules in CEL, which the API server enforces even where no webhook is registered.
//!
//! They are a subset of `quotum_api::validate`, and must accept all that it accepts. Where Kueue refuses a change by
//! such a rule, there is one here, so that clients get the same status code. Those of a Workload run on every
//! admission, so each begins with its cheapest test.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, QUOTA_RESERVED};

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
        // Kueue refuses limits without a parent in its webhook, which answers 403 and not 422.
        (Kind::Cohort, _) => vec![covered_resources()],
        (Kind::KueueComponent, _) => {
            vec![rule(
                "",
                "self.metadata.name == 'default-kueue'",
                "the name must be default-kueue",
            )]
        }
        (Kind::LocalQueue, _) => vec![frozen("spec.clusterQueue")],
        (Kind::QuotaGrant, _) => quota_grant(),
        (Kind::ResourceFlavor, _) => resource_flavor(),
        (Kind::Topology, _) => topology(),
        (Kind::Workload, "v1beta1") => workload(KEEPS_CLASS_NAME),
        (Kind::Workload, _) => {
            workload(KEEPS_CLASS_REF).into_iter().chain(priority_class_ref()).collect()
        }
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

fn covered_resources() -> Rule {
    rule(
        "spec.resourceGroups.*",
        "!self.flavors.exists(flavor, flavor.resources.size() != self.coveredResources.size())",
        "every flavor must list exactly the coveredResources",
    )
}

/// The rules of a ClusterQueue. `cohort` is the field that names its cohort.
fn cluster_queue(cohort: &str) -> Vec<Rule> {
    vec![
        covered_resources(),
        rule(
            "spec",
            format!(
                "has(self.{cohort}) || !has(self.resourceGroups) || \
                 !self.resourceGroups.exists(group, group.flavors.exists(flavor, \
                 flavor.resources.exists(quota, has(quota.borrowingLimit) || has(quota.lendingLimit))))"
            ),
            "limits need a cohort",
        ),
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
    ]
}

fn quota_grant() -> Vec<Rule> {
    vec![
        rule("spec", "self.end > self.start", "end must be after start"),
        rule(
            "spec",
            "!has(self.from) || self.from.kind != 'ClusterQueue' || self.from.name != self.clusterQueue",
            "from must not be the ClusterQueue that gets the quota",
        ),
        rule(
            "spec.leadTime",
            "self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|\u{b5}s|\u{3bc}s|ms|s|m|h|d|w))+)$')",
            "must be a duration that is not negative, such as 90m, 24h or 2d",
        ),
    ]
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

/// The CEL tests that a Workload keeps its priority class, in v1beta1 and since. One WorkloadPriorityClass may replace
/// another.
const KEEPS_CLASS_NAME: &str = "has(self.spec.priorityClassName) && has(oldSelf.spec.priorityClassName) && \
    has(self.spec.priorityClassSource) && has(oldSelf.spec.priorityClassSource) ? \
    self.spec.priorityClassSource == oldSelf.spec.priorityClassSource && \
    (self.spec.priorityClassSource != 'scheduling.k8s.io/priorityclass' || \
    self.spec.priorityClassName == oldSelf.spec.priorityClassName) : true";
const KEEPS_CLASS_REF: &str = "has(self.spec.priorityClassRef) && has(oldSelf.spec.priorityClassRef) ? \
    self.spec.priorityClassRef.kind == oldSelf.spec.priorityClassRef.kind && \
    (self.spec.priorityClassRef.kind != 'PriorityClass' || \
    self.spec.priorityClassRef.name == oldSelf.spec.priorityClassRef.name) : \
    has(self.spec.priorityClassRef) == has(oldSelf.spec.priorityClassRef)";

/// The CEL test that a condition of `workload` is true.
fn has_condition(workload: &str, type_: &str) -> String {
    format!(
        "has({workload}.status) && has({workload}.status.conditions) && \
         {workload}.status.conditions.exists(it, it.type == '{type_}' && it.status == 'True')"
    )
}

fn workload(keeps_class: &str) -> Vec<Rule> {
    let stays =
        |type_| format!("{} && {}", has_condition("oldSelf", type_), has_condition("self", type_));
    let frozen_while = |keeps: &str, state: String, message| {
        rule(
            "",
            format!("!has(self.spec) || !has(oldSelf.spec) || ({keeps}) || !({state})"),
            message,
        )
    };
    vec![
        rule(
            "spec.podSets.*",
            "!has(self.minCount) || self.minCount <= self.count",
            "minCount must not exceed count",
        ),
        frozen_while(
            &unchanged("spec.queueName"),
            stays(QUOTA_RESERVED),
            "spec.queueName cannot be changed while quota is reserved",
        ),
        frozen_while(
            keeps_class,
            has_condition("oldSelf", QUOTA_RESERVED),
            "the priority class cannot be changed while quota is reserved",
        ),
        frozen_while(
            &unchanged("spec.maximumExecutionTimeSeconds"),
            stays(ADMITTED),
            "spec.maximumExecutionTimeSeconds cannot be changed while the workload is admitted",
        ),
        rule(
            "",
            format!(
                "!has(self.spec) || !has(self.status) || !has(self.status.admission) || \
                 self.status.admission.podSetAssignments.size() == self.spec.podSets.size() || !({})",
                has_condition("self", QUOTA_RESERVED)
            ),
            "status.admission.podSetAssignments needs one entry for each pod set",
        ),
        rule(
            "status",
            "!has(self.clusterName) || !has(self.nominatedClusterNames) || self.nominatedClusterNames.size() == 0",
            "nominatedClusterNames must be empty once clusterName is set",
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
