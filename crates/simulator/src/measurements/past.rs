//! What a Workload from a cluster still records of the runs that were evicted.

use quotum_api::kueue::Workload;
use quotum_api::kueue::names::conditions::{EVICTED, QUOTA_RESERVED};
use quotum_api::tensor_fusion::names::TFLOPS;
use quotum_control::{Control, is_gpu, to_quantity};
use quotum_engine::Amount;
use quotum_reconcile::Name;
use quotum_usage::Holding;

use super::{gpus, holdings};
use crate::clock::Millis;

const TIME_EXCEEDED: &str = "MaximumExecutionTimeExceeded";

/// The evictions whose runs have ended, by whether each met the time limit.
fn ended_runs(Workload { status, .. }: &Workload) -> (i64, i64) {
    let (mut at_limit, mut others) = (0, 0);
    for it in status.scheduling_stats.iter().flat_map(|it| &it.evictions) {
        *if it.underlying_cause == TIME_EXCEEDED { &mut at_limit } else { &mut others } +=
            i64::from(it.count.max(0));
    }
    let under_way = status.condition(EVICTED).filter(|it| it.status == "True");
    if let Some(eviction) = under_way.filter(|_| status.is_true(QUOTA_RESERVED)) {
        *if eviction.reason.ends_with(TIME_EXCEEDED) { &mut at_limit } else { &mut others } -= 1;
    }
    (at_limit.max(0), others.max(0))
}

pub(super) fn was_evicted(workload: &Workload) -> bool {
    ended_runs(workload) != (0, 0)
}

/// How long those runs took together. Absent if it does not say.
pub(super) fn length(workload: &Workload) -> Option<Millis> {
    let status = &workload.status;
    let recorded = status.accumulated_past_execution_time_seconds.map(|it| i64::from(it.max(0)));
    // The sum starts again at the time limit, which then stands for all the runs before it.
    let limit = workload.spec.maximum_execution_time_seconds.map_or(0, |it| i64::from(it.max(0)));
    let at_limits = ended_runs(workload).0.min(i32::MAX.into()) * limit;
    let has_just_met_limit = !status.is_true(QUOTA_RESERVED)
        && status.condition(EVICTED).is_some_and(|it| it.reason.ends_with(TIME_EXCEEDED));
    let seconds = match recorded {
        None if at_limits == 0 => return None,
        // What is left of the sum is then part of that limit.
        _ if has_just_met_limit => recorded.unwrap_or(0).max(at_limits),
        _ => recorded.unwrap_or(0) + at_limits,
    };
    Some(seconds.min(i32::MAX.into()) * 1000)
}

/// What it asks for, in the queue that its LocalQueue points at now. The flavor is empty unless the
/// queue has only one for GPUs, and the queue is empty if there is none. Absent if nothing is known.
pub(super) fn asked(
    name: &Name,
    workload: &Workload,
    control: &mut Control,
) -> Option<Vec<Holding>> {
    let shape = control.shape_of(name)?;
    let local_queue = name.sibling(&workload.spec.queue_name);
    let queue =
        control.catalog().quotas().cluster_queue_of(&local_queue).unwrap_or_default().to_owned();
    let engine = control.capacity();
    let id = control.catalog().quotas().queue_ids().find(|it| engine.name_of(*it) == queue);
    let (mut grants, mut is_certain) = (Vec::new(), true);
    for set in shape.pod_sets() {
        for (resource, each) in &set.per_pod {
            let resource_name = engine.resource_name(*resource);
            let quotas = id.iter().flat_map(|it| &engine.queue_spec(*it).quotas);
            let mut flavors = quotas.filter(|(pair, _)| pair.resource == *resource);
            let flavor = match flavors.next() {
                Some((pair, _)) if is_gpu(resource_name) || resource_name == TFLOPS => {
                    engine.flavor_name(pair.flavor)
                }
                None if id.is_none() && is_gpu(resource_name) => "",
                _ => continue,
            };
            is_certain &= flavors.next().is_none();
            let amount = to_quantity(resource_name, Amount::from(*each) * set.count);
            grants.push((flavor.to_owned(), resource_name.to_owned(), amount.to_f64()));
        }
    }
    let grants = grants.iter().map(|(flavor, resource, amount)| (&**flavor, &**resource, *amount));
    let mut by_flavor = gpus(grants, control);
    if !is_certain {
        by_flavor = [(String::new(), by_flavor.values().sum())].into();
    }
    Some(holdings(&queue, &name.namespace, by_flavor))
}
