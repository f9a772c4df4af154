//! A Workload's spec, and the agreement of its status with it.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{NEGATIVE, metadata, placement, pod};
use crate::kueue::names::annotations::PRIORITY_BOOST;
use crate::kueue::names::conditions::QUOTA_RESERVED;
use crate::kueue::{
    Admission, PodSet, PodSetAssignment, TopologyAssignment, Workload, WorkloadSpec,
    parse_priority_boost,
};
use crate::meta::annotation;
use crate::place::{Place, quoted};

pub(super) fn check(at: Place, workload: &Workload) {
    metadata::check_gates(at.field("metadata"), &workload.metadata);
    check_spec(at.field("spec"), &workload.spec, metadata::is_elastic(&workload.metadata));
    check_status(at.field("status"), workload);
}

pub(super) fn check_boost(at: Place, metadata: &ObjectMeta) {
    if let Some(Err(why)) = annotation(metadata, PRIORITY_BOOST).map(parse_priority_boost) {
        at.field("annotations").key(PRIORITY_BOOST).fail(why);
    }
}

fn check_spec(at: Place, spec: &WorkloadSpec, is_elastic: bool) {
    at.field("podSets").require(!spec.pod_sets.is_empty(), "needs at least 1 entry");
    let mut names = HashSet::new();
    let mut has_min_count = false;
    for (at, pod_set) in at.field("podSets").items(&spec.pod_sets) {
        at.field("name").require_new(&pod_set.name, &mut names);
        at.field("count").require(pod_set.count >= 0, NEGATIVE);
        pod::check_template(at.field("template"), &pod_set.template);
        check_slices(at.field("topologyRequest.podSetSliceSize"), pod_set);
        if let Some(min_count) = pod_set.min_count {
            let at = at.field("minCount");
            at.require((0..=pod_set.count).contains(&min_count), "must be between 0 and the count");
            at.require(!has_min_count, "only one pod set may have a minCount");
            at.require(!is_elastic, "cannot be set on an elastic workload");
            has_min_count = true;
        }
    }
    if let Some(class) = &spec.priority_class_ref {
        at.field("priority")
            .require(spec.priority.is_some(), "must be set along with a priority class");
        at.field("priorityClassRef.group")
            .require(class.group == class.kind.group(), "is not the group of that kind");
    }
}

fn check_slices(at: Place, pod_set: &PodSet) {
    let Some(request) = &pod_set.topology_request else { return };
    match (&request.pod_set_slice_required_topology, request.pod_set_slice_size) {
        (Some(_), Some(1..)) | (None, None) => {}
        (Some(_), _) => at.fail("must be at least 1 when podSetSliceRequiredTopology is set"),
        (None, Some(_)) => at.fail("needs podSetSliceRequiredTopology"),
    }
}

fn check_status(at: Place, Workload { metadata, spec, status }: &Workload) {
    match &status.admission {
        Some(admission) => {
            let at = at.field("admission.podSetAssignments");
            if status.is_true(QUOTA_RESERVED) {
                check_admission(at, admission, spec);
            }
            for (at, assignment) in at.items(&admission.pod_set_assignments) {
                assignment
                    .topology_assignment
                    .iter()
                    .for_each(|it| check_topology_assignment(at.field("topologyAssignment"), it));
            }
        }
        None => at
            .field("admission")
            .require(!status.is_true(QUOTA_RESERVED), "must be set while QuotaReserved is True"),
    }
    for (at, reclaimable) in at.field("reclaimablePods").items(&status.reclaimable_pods) {
        // An elastic job can shrink below the number of its pods that have already ended.
        if let Some(pod_set) = named_pod_set(at, &reclaimable.name, spec)
            && !metadata::is_elastic(metadata)
        {
            at.field("count")
                .require(reclaimable.count <= pod_set.count, "must not exceed the pod set's count");
        }
    }
    for (at, check) in at.field("admissionChecks").items(&status.admission_checks) {
        for (at, update) in at.field("podSetUpdates").items(&check.pod_set_updates) {
            named_pod_set(at, &update.name, spec);
            metadata::check_labels(at.field("labels"), &update.labels);
            metadata::check_labels(at.field("nodeSelector"), &update.node_selector);
            metadata::check_annotations(at.field("annotations"), &update.annotations);
            placement::check_tolerations(at.field("tolerations"), &update.tolerations);
        }
    }
    at.field("nominatedClusterNames").require(
        status.cluster_name.is_none() || status.nominated_cluster_names.is_empty(),
        "must be empty once clusterName is set",
    );
}

/// The pod set that an entry of the status names, which must exist.
fn named_pod_set<'a>(entry: Place, name: &str, spec: &'a WorkloadSpec) -> Option<&'a PodSet> {
    let found = spec.pod_sets.iter().find(|pod_set| pod_set.name == name);
    if found.is_none() {
        let problem = entry.field("name").problem(format!("there is no pod set {}", quoted(name)));
        entry.report(problem.suggesting(name, spec.pod_sets.iter().map(|pod_set| &pod_set.name)));
    }
    found
}

fn check_admission(at: Place, admission: &Admission, spec: &WorkloadSpec) {
    at.require(
        admission.pod_set_assignments.len() == spec.pod_sets.len(),
        "needs one entry for each pod set",
    );
    for (at, assignment) in at.items(&admission.pod_set_assignments) {
        named_pod_set(at, &assignment.name, spec);
        check_usage(at.field("resourceUsage"), assignment);
    }
}

fn check_usage(at: Place, assignment: &PodSetAssignment) {
    for (resource, usage) in &assignment.resource_usage {
        at.key(resource).require(!usage.is_negative(), NEGATIVE);
        let amount = if resource == "cpu" { usage.ceil_milli() } else { usage.ceil_units() };
        if let Some(count @ 1..) = assignment.count
            && amount % i64::from(count) != 0
            // A saturated total has lost its factors.
            && amount != i64::MAX
        {
            at.key(resource).fail(format!("does not divide evenly among {count} pods"));
        }
    }
}

fn check_topology_assignment(at: Place, assignment: &TopologyAssignment) {
    const ROOTS: &str = "valuesPerLevel.individual, if set, must have roots of length equal to domainCount of this TopologyAssignmentSlice";
    const ONE_FORM: &str = "needs exactly one of universal and individual";

    for (at, slice) in at.field("slices").items(&assignment.slices) {
        let covers_domains = |length: usize| i32::try_from(length) == Ok(slice.domain_count);
        let counts = &slice.pod_counts;
        at.field("podCounts")
            .require(counts.universal.is_some() == counts.individual.is_empty(), ONE_FORM);
        at.field("podCounts.individual").require(
            counts.individual.is_empty() || covers_domains(counts.individual.len()),
            "podCounts.individual must have length equal to domainCount",
        );

        let at = at.field("valuesPerLevel");
        at.require(
            slice.values_per_level.len() == assignment.levels.len(),
            "valuesPerLevel must have the same length as the number of levels in this TopologyAssignment",
        );
        for (at, level) in at.items(&slice.values_per_level) {
            at.require(level.universal.is_some() != level.individual.is_some(), ONE_FORM);
            if let Some(values) = &level.individual {
                at.field("individual.roots").require(covers_domains(values.roots.len()), ROOTS);
            }
        }
    }
}
