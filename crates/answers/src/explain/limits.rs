//! The limits that bind a waiting workload, and who holds what it needs.

use std::cmp::Reverse;

use quotum_control::{LimitLabel, to_quantity};
use quotum_engine::{
    Admission, Amount, FlavorId, FlavorResource, Obstacle, PreemptionPolicy, QueueId, State, Wait,
    WaitCause, WorkloadId,
};
use quotum_lifecycle::Capacity;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Explanation, Holder, Limit};

use super::nodes::Room;
use crate::{names, quantity};

const MAX_HOLDERS: usize = 20;

pub fn describe(cluster: &SimulatedCluster, id: WorkloadId, wait: &Wait, answer: &mut Explanation) {
    let capacity = cluster.control().capacity();
    let Some(queue) = capacity.workload(id).and_then(|it| it.queue()) else { return };
    let line = capacity.pending(queue);
    answer.position = line.iter().position(|it| *it == id).map(|at| at as u64 + 1);
    answer.waiting = line.len() as u64;

    let obstacles = || wait.shortages.iter().flat_map(|it| &it.obstacles);
    answer.limits.extend(obstacles().filter_map(|it| limit(cluster, queue, it)));
    // Nobody holds what a job needs if no amount of room would do.
    if wait.cause != WaitCause::NeverFits {
        let mut holders = obstacles().map(|it| holders(cluster, id, queue, it));
        answer.holders = holders.find(|it| !it.is_empty()).unwrap_or_default();
    }
    if wait.cause == WaitCause::NoRoom {
        answer
            .reasons
            .extend(obstacles().find_map(|it| why_not_reclaimed(capacity, id, queue, it)));
    }
}

/// Adds the nodes of a flavor as a limit of a job that has its quota, or would fit no node.
pub fn add_nodes(
    cluster: &SimulatedCluster,
    id: WorkloadId,
    room: &Room,
    answer: &mut Explanation,
) {
    answer.limits.push(nodes_limit(
        cluster.control().capacity(),
        room.pair.flavor,
        room.missing_pods(),
    ));
    if answer.holders.is_empty() {
        answer.holders = holders_of(cluster, id, room.pair, |_| true);
    }
}

/// Says why a job that is within its queue's nominal quota does not take that back.
fn why_not_reclaimed(
    capacity: &Capacity,
    id: WorkloadId,
    queue: QueueId,
    obstacle: &Obstacle,
) -> Option<String> {
    let Obstacle::Short { flavor_resource: pair, .. } = obstacle else { return None };
    let State::Pending { shape, .. } = &capacity.workload(id)?.state else {
        return None;
    };
    let asked = shape.pod_sets().iter().flat_map(|set| {
        set.per_pod
            .iter()
            .filter(|it| it.0 == pair.resource)
            .map(|it| Amount::from(it.1) * set.count)
    });
    let own = capacity.quota_usages(queue).find(|it| it.flavor_resource == *pair)?;
    if own.usage + asked.sum() > own.quota {
        return None;
    }
    let (name, flavor) = (capacity.name_of(queue), capacity.flavor_name(pair.flavor));
    let cause = match capacity.queue_spec(queue).preemption.within_cohort {
        _ if capacity.queue_spec(queue).yields() => "its budget is spent".into(),
        PreemptionPolicy::Nobody => "its reclaimWithinCohort is Never".into(),
        _ if capacity.flavor_spec(pair.flavor).topology.is_some() => {
            format!(
                "evicting the borrowers that it may evict would not free enough of the nodes of {flavor}"
            )
        }
        _ => "its preemption policies let it evict too few of the borrowers".into(),
    };
    Some(format!("ClusterQueue {name} has lent that quota and cannot take it back: {cause}"))
}

fn nodes_limit(capacity: &Capacity, flavor: FlavorId, missing_pods: i128) -> Limit {
    let flavor = capacity.flavor_name(flavor).to_owned();
    let (resource, short_by) = (Some("pods".into()), Some(missing_pods.to_string()));
    Limit { kind: "Nodes".into(), name: flavor.clone(), resource, flavor: Some(flavor), short_by }
}

fn limit(cluster: &SimulatedCluster, queue: QueueId, obstacle: &Obstacle) -> Option<Limit> {
    let engine = cluster.control().capacity();
    let of_tree = |pair: FlavorResource, missing: Amount| {
        let (account, (flavor, resource)) = (engine.binding_node(queue, pair), names(engine, pair));
        Limit {
            kind: if account == queue.into() { "ClusterQueue" } else { "Cohort" }.into(),
            name: engine.name_of(account).into(),
            resource: Some(resource),
            flavor: Some(flavor),
            short_by: Some(quantity(engine, pair, missing).to_string()),
        }
    };
    Some(match obstacle {
        Obstacle::Short { flavor_resource: pair, missing } => of_tree(*pair, *missing),
        Obstacle::OverMaximum { flavor_resource: pair, earlier, request, maximum } => {
            of_tree(*pair, *earlier + *request - *maximum)
        }
        Obstacle::OverLimit(overdraw, _) => {
            let LimitLabel { quota, measure, unit } = cluster.control().limits().label(overdraw.id);
            let missing = to_quantity(&unit, overdraw.used + overdraw.request - overdraw.limit);
            let (kind, name) = (quota.kind.name().into(), quota.name.to_string());
            Limit {
                kind,
                name,
                resource: Some(measure),
                flavor: None,
                short_by: Some(missing.to_string()),
            }
        }
        Obstacle::Unplaced(misfit) => {
            let missing =
                misfit.wanted_slices.saturating_sub(misfit.fitting_slices) * misfit.slice_size;
            nodes_limit(engine, misfit.flavor, missing.into())
        }
        _ => return None,
    })
}

fn holders(
    cluster: &SimulatedCluster,
    id: WorkloadId,
    queue: QueueId,
    obstacle: &Obstacle,
) -> Vec<Holder> {
    let engine = cluster.control().capacity();
    match obstacle {
        Obstacle::Short { flavor_resource: pair, .. } => {
            let binding = engine.binding_node(queue, *pair);
            holders_of(cluster, id, *pair, |it| engine.path(it).any(|it| it == binding))
        }
        Obstacle::OverLimit(overdraw, _) => {
            let drawn = |it: &Admission| {
                it.charges
                    .iter()
                    .filter(|(id, _)| *id == overdraw.id)
                    .map(|(_, amount)| *amount)
                    .sum()
            };
            list(cluster, id, &cluster.control().limits().label(overdraw.id).unit, drawn, |_| false)
        }
        Obstacle::Unplaced(misfit) => {
            let pairs = engine
                .queue_spec(queue)
                .quotas
                .iter()
                .map(|it| it.0)
                .filter(|it| it.flavor == misfit.flavor);
            let pair = pairs.min_by_key(|it| !engine.resource_type(it.resource).is_gpu());
            pair.map(|it| holders_of(cluster, id, it, |_| true)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// Who holds a resource of a flavor, in the queues that are `wanted`.
fn holders_of(
    cluster: &SimulatedCluster,
    id: WorkloadId,
    pair: FlavorResource,
    wanted: impl Fn(QueueId) -> bool,
) -> Vec<Holder> {
    let engine = cluster.control().capacity();
    let borrows = |queue| {
        engine.quota_usages(queue).any(|it| it.flavor_resource == pair && it.usage > it.quota)
    };
    let held = |it: &Admission| if wanted(it.queue) { it.amount_of(pair) } else { Amount::ZERO };
    list(cluster, id, engine.resource_name(pair.resource), held, borrows)
}

/// The other workloads that hold some of a resource, the largest first.
fn list(
    cluster: &SimulatedCluster,
    own: WorkloadId,
    unit: &str,
    held: impl Fn(&Admission) -> Amount,
    borrows: impl Fn(QueueId) -> bool,
) -> Vec<Holder> {
    let engine = cluster.control().capacity();
    let ids = cluster.control().catalog().quotas().queue_ids().flat_map(|it| engine.holders(it));
    let amounts = ids.filter_map(|id| engine.admission(id).map(|it| (held(it), it.queue, id)));
    let mut amounts: Vec<_> =
        amounts.filter(|(amount, _, id)| amount.is_positive() && *id != own).collect();
    amounts.sort_by_key(|(amount, _, id)| (Reverse(*amount), *id));
    let holders = amounts.into_iter().filter_map(|(amount, queue, id)| {
        Some(Holder {
            job: cluster.name_of(id)?,
            queue: engine.name_of(queue).into(),
            resource: unit.into(),
            amount: to_quantity(unit, amount).to_string(),
            is_borrowing: borrows(queue),
        })
    });
    holders.take(MAX_HOLDERS).collect()
}
