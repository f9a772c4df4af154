//! The limits that bind a waiting workload, and who holds what it needs.

use std::cmp::Reverse;

use quotum_control::{Control, LimitLabel, WaitReason, to_quantity};
use quotum_engine::{
    Admission, Amount, FlavorResource, Obstacle, QueueId, Wait, WaitCause, WorkloadId,
};
use quotum_views::{Explanation, Holder, Limit};

use crate::{names, quantity};

const MAX_HOLDERS: usize = 20;

pub fn describe(control: &Control, id: WorkloadId, wait: &Wait, answer: &mut Explanation) {
    let engine = control.capacity();
    let Some(queue) = engine.workload(id).and_then(|it| it.queue()) else { return };
    let line = engine.pending(queue);
    answer.position = line.iter().position(|it| *it == id).map(|at| at as u64 + 1);
    answer.waiting = line.len() as u64;

    let obstacles: Vec<_> = wait.shortages.iter().flat_map(|it| &it.obstacles).collect();
    for obstacle in &obstacles {
        let (limit, reason) = limit(control, queue, obstacle).unzip();
        answer.limits.extend(limit);
        answer.reasons.push(reason.unwrap_or_else(|| control.describe_obstacle(obstacle)));
    }
    let name = |id| {
        control.workloads().job_name_of(id).map_or("a row of the trace".into(), |it| it.to_string())
    };
    answer.reasons.extend(match wait.cause {
        WaitCause::Behind { head } if engine.queue_spec(queue).strict_fifo => {
            Some(format!("it waits behind {}, since the queue is StrictFIFO", name(head)))
        }
        WaitCause::HeldFor { head } if !control.lifecycle().is_blocked() => Some(format!(
            "the room is held for {}, which is the head of a StrictFIFO queue and cannot start yet",
            name(head)
        )),
        WaitCause::Behind { .. } | WaitCause::LostRace if engine.is_active(id) && !control.lifecycle().is_blocked() => {
            Some(
                if obstacles.is_empty() {
                    "there is room for it, and it has yet to be given its turn"
                } else {
                    "it may evict to make room"
                }
                .into(),
            )
        }
        WaitCause::Preempting { victims } => {
            Some(format!("it has evicted {victims}, and waits for them to stop"))
        }
        WaitCause::AwaitingVictims { victims } => {
            Some(format!("it starts when {victims} that others have evicted have stopped"))
        }
        WaitCause::Behind { .. } | WaitCause::HeldFor { .. } | WaitCause::LostRace if control.lifecycle().is_blocked() => Some(
            "blockAdmission admits nothing until the pods of every workload that holds quota are ready".into(),
        ),
        WaitCause::PreemptionBanned => Some("evicting for it would repeat a loop of evictions".into()),
        _ => None,
    });
    answer.holders = obstacles
        .iter()
        .map(|it| holders(control, queue, it))
        .find(|it| !it.is_empty())
        .unwrap_or_default();
}

/// The limits that keep a workload waiting, in one sentence. Absent if no limit holds it back.
pub fn in_plain_words(control: &Control, id: WorkloadId, why: &WaitReason) -> Option<String> {
    let WaitReason::Quota(wait) = why else { return None };
    let queue = control.capacity().workload(id)?.queue()?;
    let obstacles = wait.shortages.iter().flat_map(|it| &it.obstacles);
    let reasons: Vec<_> = obstacles.filter_map(|it| Some(limit(control, queue, it)?.1)).collect();
    (!reasons.is_empty()).then(|| reasons.join("; "))
}

fn limit(control: &Control, queue: QueueId, obstacle: &Obstacle) -> Option<(Limit, String)> {
    let engine = control.capacity();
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
        Obstacle::Short { flavor_resource: pair, missing } => {
            let (limit, (flavor, resource)) = (of_tree(*pair, *missing), names(engine, *pair));
            let is_root = engine.path(engine.binding_node(queue, *pair)).count() == 1;
            let what = if is_root { "the quota" } else { "the borrowing limit" };
            let missing = quantity(engine, *pair, *missing);
            let reason = format!(
                "it needs {missing} more {resource} in {flavor} than is left under {what} of {} {}",
                limit.kind, limit.name
            );
            (limit, reason)
        }
        Obstacle::OverMaximum { flavor_resource: pair, earlier, request, maximum } => {
            let (flavor, resource) = names(engine, *pair);
            let [asked, most] =
                [*earlier + *request, *maximum].map(|it| quantity(engine, *pair, it));
            let reason = format!(
                "it asks for {asked} {resource}, and ClusterQueue {} can never have more than {most} in {flavor}",
                engine.name_of(queue)
            );
            (of_tree(*pair, *earlier + *request - *maximum), reason)
        }
        Obstacle::OverLimit(overdraw, _) => {
            let LimitLabel { quota, measure, unit } = control.limits().label(overdraw.id);
            let missing = to_quantity(&unit, overdraw.used + overdraw.request - overdraw.limit);
            let reason = format!("it needs {missing} more {measure} than is left under {quota}");
            let (kind, name) = (quota.kind.name().into(), quota.name.to_string());
            (
                Limit {
                    kind,
                    name,
                    resource: Some(measure),
                    flavor: None,
                    short_by: Some(missing.to_string()),
                },
                reason,
            )
        }
        Obstacle::Unplaced(misfit) => {
            let flavor = engine.flavor_name(misfit.flavor).to_owned();
            let missing =
                misfit.wanted_slices.saturating_sub(misfit.fitting_slices) * misfit.slice_size;
            let reason = format!(
                "the nodes of {flavor} have no place for it: {}",
                control.describe_obstacle(obstacle)
            );
            let (resource, short_by) = (Some("pods".into()), Some(missing.to_string()));
            (
                Limit {
                    kind: "Nodes".into(),
                    name: flavor.clone(),
                    resource,
                    flavor: Some(flavor),
                    short_by,
                },
                reason,
            )
        }
        _ => return None,
    })
}

fn holders(control: &Control, queue: QueueId, obstacle: &Obstacle) -> Vec<Holder> {
    let engine = control.capacity();
    let list = |queues: &dyn Fn(QueueId) -> bool,
                unit: &str,
                held: &dyn Fn(&Admission) -> Amount,
                borrows: &dyn Fn(QueueId) -> bool| {
        let all = control
            .catalog()
            .quotas()
            .queue_ids()
            .filter(|it| queues(*it))
            .flat_map(|it| engine.holders(it).map(move |id| (it, id)));
        let amounts = all.filter_map(|(queue, id)| {
            Some((held(&engine.workload(id)?.quota_reservation()?.admission), queue, id))
        });
        let mut amounts: Vec<_> = amounts.filter(|(amount, ..)| amount.is_positive()).collect();
        amounts.sort_by_key(|(amount, _, id)| (Reverse(*amount), *id));
        let holders = amounts.into_iter().filter_map(|(amount, queue, id)| {
            Some(Holder {
                job: control.workloads().job_name_of(id)?.to_string(),
                queue: engine.name_of(queue).into(),
                resource: unit.into(),
                amount: to_quantity(unit, amount).to_string(),
                is_borrowing: borrows(queue),
            })
        });
        holders.take(MAX_HOLDERS).collect()
    };
    match obstacle {
        Obstacle::Short { flavor_resource: pair, .. } => {
            let binding = engine.binding_node(queue, *pair);
            let borrows = |queue| {
                engine
                    .quota_usages(queue)
                    .any(|it| it.flavor_resource == *pair && it.usage > it.quota)
            };
            list(
                &|it| engine.path(it).any(|it| it == binding),
                engine.resource_name(pair.resource),
                &|it| it.amount_of(*pair),
                &borrows,
            )
        }
        Obstacle::OverLimit(overdraw, _) => {
            let drawn = |it: &Admission| {
                it.charges
                    .iter()
                    .filter(|(id, _)| *id == overdraw.id)
                    .map(|(_, amount)| *amount)
                    .sum()
            };
            list(&|_| true, &control.limits().label(overdraw.id).unit, &drawn, &|_| false)
        }
        Obstacle::Unplaced(misfit) => {
            let is_there = |it: &Admission| {
                it.grants.iter().any(|it| it.flavor_resource.flavor == misfit.flavor)
            };
            list(
                &|_| true,
                "pods",
                &|it| {
                    if !is_there(it) {
                        return Amount::ZERO;
                    }
                    it.counts.iter().map(|it| Amount::new((*it).into())).sum()
                },
                &|_| false,
            )
        }
        _ => Vec::new(),
    }
}
