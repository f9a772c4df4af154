//! ClusterQueues and cohorts.

use std::collections::HashSet;

use super::{NEGATIVE, metadata};
use crate::Quantity;
use crate::kueue::{
    BorrowWithinCohortPolicy, ClusterQueueSpec, CohortSpec, FairSharing, FlavorFungibilityPolicy,
    FlavorQuotas, ReclaimWithinCohortPolicy, ResourceGroup, ResourceQuota,
};
use crate::place::{Place, quoted};
use crate::shape::Shape;
use crate::{Object, Problem, Step};

const MAX_FLAVORS: usize = 256;
const MAX_RESOURCES: usize = 256;
const MAX_QUOTAS_PER_GROUP: usize = 512;

pub(super) fn check_cluster_queue(at: Place, spec: &ClusterQueueSpec) {
    check_groups(at.field("resourceGroups"), &spec.resource_groups, |at, quota| {
        if spec.cohort_name.is_none() {
            forbid_limits(at, quota, "the queue is in no cohort");
        } else if quota.lending_limit > Some(quota.nominal_quota.max(Quantity::ZERO)) {
            at.field("lendingLimit")
                .fail(format!("must not exceed the nominalQuota of {}", quota.nominal_quota));
        }
    });
    check_totals(at.field("resourceGroups"), &spec.resource_groups);
    check_weight(at, spec.fair_sharing.as_ref());
    check_policies(at, spec);
    check_admission_checks(at, spec);
    if let Some(selector) = &spec.namespace_selector {
        metadata::check_selector(at.field("namespaceSelector"), selector);
    }
}

pub(super) fn check_cohort(at: Place, spec: &CohortSpec) {
    check_groups(at.field("resourceGroups"), &spec.resource_groups, |at, quota| {
        if spec.parent_name.is_none() {
            forbid_limits(at, quota, "the cohort has no parent");
        }
    });
    check_weight(at, spec.fair_sharing.as_ref());
}

pub(super) fn check_weight(spec: Place, fair_sharing: Option<&FairSharing>) {
    let Some(FairSharing { weight }) = fair_sharing else { return };
    let at = spec.field("fairSharing.weight");
    at.require(!weight.is_negative(), NEGATIVE);
    at.require(*weight != Quantity::NANO, "must be 0 or more than 1n");
}

fn check_groups(at: Place, groups: &[ResourceGroup], check_limits: impl Fn(Place, &ResourceQuota)) {
    let (mut resources, mut flavors) = (HashSet::new(), HashSet::new());
    for (at, group) in at.items(groups) {
        for (at, resource) in at.field("coveredResources").items(&group.covered_resources) {
            at.require_shape(resource, Shape::LabelName);
            at.require_new(resource, &mut resources);
        }
        for (at, flavor) in at.field("flavors").items(&group.flavors) {
            at.field("name").require_new(&flavor.name, &mut flavors);
            check_coverage(at.field("resources"), flavor, &group.covered_resources);
            for (at, quota) in at.field("resources").items(&flavor.resources) {
                at.field("nominalQuota").require(!quota.nominal_quota.is_negative(), NEGATIVE);
                limits(quota).for_each(|(name, limit)| {
                    at.field(name).require(!limit.is_negative(), NEGATIVE);
                });
                check_limits(at, quota);
            }
        }
    }
}

fn check_coverage(at: Place, flavor: &FlavorQuotas, covered: &[String]) {
    let listed = || flavor.resources.iter().map(|quota| &quota.name);
    if listed().eq(covered) {
        return;
    }
    let known: HashSet<_> = covered.iter().collect();
    match at.items(listed()).find(|(_, name)| !known.contains(name)) {
        Some((at, stray)) => {
            let problem = at
                .field("name")
                .problem(format!("{} is not among the coveredResources", quoted(stray)));
            at.report(problem.suggesting(stray, covered));
        }
        None => at.fail_with_hint(
            "must list exactly the coveredResources, in the same order",
            format!("expected {}", quoted(&covered.join(", "))),
        ),
    }
}

fn limits(quota: &ResourceQuota) -> impl Iterator<Item = (&'static str, Quantity)> {
    [("borrowingLimit", quota.borrowing_limit), ("lendingLimit", quota.lending_limit)]
        .into_iter()
        .filter_map(|(name, limit)| Some((name, limit?)))
}

fn forbid_limits(at: Place, quota: &ResourceQuota, reason: &str) {
    limits(quota)
        .for_each(|(name, _)| at.field(name).fail(format!("cannot be set, because {reason}")));
}

fn check_totals(at: Place, groups: &[ResourceGroup]) {
    let flavors: usize = groups.iter().map(|group| group.flavors.len()).sum();
    let resources: usize = groups.iter().map(|group| group.covered_resources.len()).sum();
    for (count, maximum, noun) in
        [(flavors, MAX_FLAVORS, "flavors"), (resources, MAX_RESOURCES, "resources")]
    {
        if count > maximum {
            at.fail(format!("may have at most {maximum} {noun} in all, but has {count}"));
        }
    }
    for (at, group) in at.items(groups) {
        let quotas = group.flavors.len() * group.covered_resources.len();
        if quotas > MAX_QUOTAS_PER_GROUP {
            at.fail(format!("may have at most {MAX_QUOTAS_PER_GROUP} pairs of flavor and resource, but has {quotas}"));
        }
    }
}

fn check_policies(
    at: Place,
    ClusterQueueSpec { preemption, flavor_fungibility, .. }: &ClusterQueueSpec,
) {
    at.field("preemption.borrowWithinCohort.policy").require(
        preemption.borrow_within_cohort.policy == BorrowWithinCohortPolicy::Never
            || preemption.reclaim_within_cohort != ReclaimWithinCohortPolicy::Never,
        "needs a reclaimWithinCohort of LowerPriority or Any",
    );
    let policies = [flavor_fungibility.when_can_borrow, flavor_fungibility.when_can_preempt];
    at.field("flavorFungibility.preference").require(
        flavor_fungibility.preference.is_none()
            || policies == [FlavorFungibilityPolicy::TryNextFlavor; 2],
        "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor",
    );
}

fn check_admission_checks(at: Place, spec: &ClusterQueueSpec) {
    let Some(strategy) = &spec.admission_checks_strategy else { return };
    // A queue with no quota yet is a skeleton, as in Kueue's own minimal example.
    if spec.resource_groups.is_empty() {
        return;
    }
    let flavors =
        || spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| &flavor.name);
    for (at, rule) in
        at.field("admissionChecksStrategy.admissionChecks").items(&strategy.admission_checks)
    {
        for (at, name) in at.field("onFlavors").items(&rule.on_flavors) {
            if !flavors().any(|flavor| flavor == name) {
                at.report(
                    at.problem(format!("the queue has no flavor {}", quoted(name)))
                        .suggesting(name, flavors()),
                );
            }
        }
    }
}

/// Whether an update edits a ClusterQueue's spec, and not just its finalizers or labels.
pub(super) fn is_spec_edited(old: &Object, new: &Object) -> bool {
    matches!((old, new), (Object::ClusterQueue(old), Object::ClusterQueue(new)) if old.spec != new.spec)
}

pub(super) fn is_about_on_flavors(problem: &Problem) -> bool {
    problem.path.steps().iter().any(|it| matches!(it, Step::Key(key) if key == "onFlavors"))
}
