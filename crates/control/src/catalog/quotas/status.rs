//! The statuses of ClusterQueues, LocalQueues and Cohorts.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::ACTIVE;
use quotum_api::kueue::{
    ClusterQueueStatus, CohortStatus, FairSharingStatus, FlavorUsage, LocalQueueFairSharingStatus,
    LocalQueueFlavorUsage, LocalQueueResourceUsage, LocalQueueStatus, ResourceUsage, StopPolicy,
};
use quotum_engine::{Amount, FlavorResource, QueueId, QuotaNodeId};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Context, Key, Name, Step};

use super::{ClusterQueueRecord, LocalQueueRecord, Quotas};

/// Marks for a report the queues whose workloads have changed.
pub(crate) fn report_changed(quotas: &Quotas, lifecycle: &mut Lifecycle, context: &mut Context) {
    let (local_queues, cluster_queues) = lifecycle.take_changed_queues();
    for id in local_queues {
        context.mark_for_report(Kind::LocalQueue, quotas.local_name(id));
    }
    let capacity = lifecycle.capacity();
    // A cohort's status has only its share.
    let levels = if capacity.policy().is_fair() { usize::MAX } else { 1 };
    for id in cluster_queues.into_iter().flat_map(|queue| capacity.path(queue).take(levels)) {
        mark_for_report(quotas, id, capacity, context);
    }
}

pub(super) fn mark_for_report(
    quotas: &Quotas,
    id: QuotaNodeId,
    capacity: &Capacity,
    context: &mut Context,
) {
    let name = capacity.name_of(id);
    if capacity.as_queue(id).is_none() {
        if quotas.cohorts.contains_key(name) {
            context.mark_for_report(Kind::Cohort, &Name::global(name));
        }
    } else if let Some(queue) = quotas.cluster_queue(name) {
        // Its finalizer goes with its last workload.
        if queue.meta.is_deleting {
            context.mark(Kind::ClusterQueue, &Name::global(name));
        }
        context.mark_for_report(Kind::ClusterQueue, &Name::global(name));
    }
}

/// The status write for a queue, a Cohort or a QuotaGrant. Absent if its status is up to date.
pub(crate) fn report(
    quotas: &Quotas,
    key: &Key,
    lifecycle: &Lifecycle,
    context: &Context,
) -> Option<Step> {
    match key.kind {
        Kind::ClusterQueue => {
            let queue = quotas.cluster_queue(&key.name.name)?;
            Step::status(&queue.status, &cluster_queue_status(queue, lifecycle, context))
        }
        Kind::LocalQueue => {
            let local = quotas.local_queue(&key.name)?;
            let queue = quotas.cluster_queue(&local.spec.cluster_queue);
            Step::status(&local.status, &local_queue_status(local, queue, lifecycle, context))
        }
        Kind::QuotaGrant => quotas.grants.report(&key.name.name, lifecycle.capacity(), context),
        Kind::Cohort => {
            let cohort = quotas.cohorts.get(&key.name.name)?;
            let fair_sharing = share(lifecycle.capacity(), cohort.id.into());
            Step::status(&cohort.status, &CohortStatus { fair_sharing, ..cohort.status.clone() })
        }
        _ => None,
    }
}

fn cluster_queue_status(
    queue: &ClusterQueueRecord,
    lifecycle: &Lifecycle,
    context: &Context,
) -> ClusterQueueStatus {
    let (id, capacity, count) =
        (queue.id, lifecycle.capacity(), lifecycle.usage().of_cluster_queue(queue.id));
    debug_assert_eq!(count.holders(), capacity.holder_count(id) as i64);
    debug_assert_eq!(count.queued, capacity.pending_count(id) as i64);
    let (reason, message) = match &queue.inactivity {
        Some(inactivity) => (inactivity.reason, &*inactivity.message),
        None => ("Ready", "Can admit new workloads"),
    };
    let mut conditions = queue.status.conditions.clone();
    context.stamp(&queue.meta).set(&mut conditions, ACTIVE, queue.is_active(), reason, message);
    ClusterQueueStatus {
        conditions,
        pending_workloads: counter(count.pending()),
        reserving_workloads: counter(count.holders()),
        admitted_workloads: counter(count.admitted.count),
        flavors_reservation: usage_by_flavor(capacity, id, |it| {
            debug_assert_eq!(count.held(it), capacity.usage(id, it));
            count.held(it)
        }),
        flavors_usage: usage_by_flavor(capacity, id, |it| count.admitted.amount(it)),
        fair_sharing: share(capacity, id.into()),
        effective_quotas: queue.status.effective_quotas.clone(),
    }
}

fn local_queue_status(
    local: &LocalQueueRecord,
    queue: Option<&ClusterQueueRecord>,
    lifecycle: &Lifecycle,
    context: &Context,
) -> LocalQueueStatus {
    let cannot = "Can't submit new workloads to clusterQueue";
    let unreadable = local.problem.as_ref().map(|it| format!("LocalQueue cannot be read: {it}"));
    let (reason, message) = match (&unreadable, queue) {
        (Some(message), _) => ("Invalid", &**message),
        _ if local.stop_policy() != StopPolicy::None => ("Stopped", "LocalQueue is stopped"),
        (_, None) => ("ClusterQueueDoesNotExist", cannot),
        (_, Some(queue)) if !queue.is_active() => ("ClusterQueueIsInactive", cannot),
        _ => ("Ready", "Can submit new workloads to localQueue"),
    };
    let mut conditions = local.status.conditions.clone();
    context.stamp(&local.meta).set(&mut conditions, ACTIVE, reason == "Ready", reason, message);
    let count = lifecycle.usage().of_local_queue(local.id);
    let usage = |amount: &dyn Fn(FlavorResource) -> Amount| {
        let flavors =
            queue.iter().flat_map(|it| usage_by_flavor(lifecycle.capacity(), it.id, amount));
        flavors.map(without_borrowing).collect()
    };
    // Without a ClusterQueue there is no quota to hold.
    let held = |count| queue.map_or(0, |_| counter(count));
    let past_usage =
        lifecycle.usage().last_sample(local.id).map(|usage| LocalQueueFairSharingStatus {
            weighted_share: 0,
            admission_fair_sharing_status: Some(usage.clone()),
        });
    LocalQueueStatus {
        conditions,
        pending_workloads: counter(count.pending()),
        reserving_workloads: held(count.holders()),
        admitted_workloads: held(count.admitted.count),
        flavors_reservation: usage(&|it| count.held(it)),
        flavors_usage: usage(&|it| count.admitted.amount(it)),
        fair_sharing: past_usage.or_else(|| local.status.fair_sharing.clone()),
    }
}

fn counter(count: i64) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn share(capacity: &Capacity, id: QuotaNodeId) -> Option<FairSharingStatus> {
    let share = || FairSharingStatus { weighted_share: capacity.share(id).rounded_up() };
    capacity.policy().is_fair().then(share)
}

/// Usage as a status lists it: every flavor in the spec's order and every resource by name, zeros included.
fn usage_by_flavor(
    capacity: &Capacity,
    id: QueueId,
    amount: impl Fn(FlavorResource) -> Amount,
) -> Vec<FlavorUsage> {
    let (spec, mut flavors) = (capacity.queue_spec(id), Vec::<FlavorUsage>::new());
    for quotas in spec.quotas.chunk_by(|(a, _), (b, _)| a.flavor == b.flavor) {
        let name = capacity.flavor_name(quotas[0].0.flavor);
        // An invalid spec may repeat a flavor, and the status that says so must not.
        if flavors.iter().any(|it| it.name == name) {
            continue;
        }
        let resources = quotas.iter().map(|(of, quota)| {
            let total = amount(*of);
            let excess = (total - quota.nominal).max(Amount::ZERO);
            let borrowed = if spec.cohort.is_some() { excess } else { Amount::ZERO };
            let [total, borrowed] = [total, borrowed].map(|it| capacity.quantity(of.resource, it));
            ResourceUsage { name: capacity.resource_name(of.resource).into(), total, borrowed }
        });
        let mut resources: Vec<_> = resources.collect();
        resources.sort_by(|a, b| a.name.cmp(&b.name));
        flavors.push(FlavorUsage { name: name.into(), resources });
    }
    flavors
}

fn without_borrowing(flavor: FlavorUsage) -> LocalQueueFlavorUsage {
    let resource = |it: ResourceUsage| LocalQueueResourceUsage { name: it.name, total: it.total };
    LocalQueueFlavorUsage {
        name: flavor.name,
        resources: flavor.resources.into_iter().map(resource).collect(),
    }
}
