//! The policies, reserved starts and grants of a cluster, and what is probably not meant about them.

use std::collections::BTreeMap;

use quotum_api::grant::{GrantPhase, QuotaGrantSpec};
use quotum_api::policies::Policies;
use quotum_api::{GoDuration, Kind};
use quotum_control::{GrantRecord, to_timestamp};
use quotum_engine::{QueueId, StartTime};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{FlavorQuantity, Grant, Outlook, ReservedStart};

use crate::lints::Lint;
use crate::{budgets, names, quantity, seconds};

/// The outlook of the queues that are `shown`. A grant to a queue that does not exist is shown if that is.
pub fn outlook(cluster: &SimulatedCluster, is_shown: impl Fn(Option<QueueId>) -> bool) -> Outlook {
    let (engine, quotas) = (cluster.control().capacity(), cluster.control().catalog().quotas());
    let queues = quotas.queue_ids().filter(|it| is_shown(Some(*it))).map(|it| engine.name_of(it));
    let policies = queues.map(|name| (name.to_owned(), in_force(quotas.policies_of(name))));

    let mut starts: Vec<_> =
        engine.reserved_starts().filter(|it| is_shown(Some(it.2.queue))).collect();
    starts.sort_by_key(|(_, time, _)| (time.second().is_none(), time.second()));
    let starts = starts.into_iter().map(|(id, time, room)| {
        let resources = room.totals().map(|(pair, amount)| {
            let (flavor, resource) = names(engine, pair);
            FlavorQuantity {
                flavor,
                resource,
                quantity: quantity(engine, pair, amount).to_string(),
            }
        });
        ReservedStart {
            job: cluster.name_of(id).unwrap_or_default(),
            queue: engine.name_of(room.queue).into(),
            starts_by: time.second().map(|it| seconds(to_timestamp(it))),
            awaits_min_run_time: matches!(time, StartTime::AfterMinRunTime(_)),
            resources: resources.collect(),
        }
    });

    let concerns = |it: &GrantRecord| {
        let lender = it.spec.from.as_ref().and_then(|it| quotas.queue_id(&it.name));
        is_shown(quotas.queue_id(&it.spec.cluster_queue)) || (lender.is_some() && is_shown(lender))
    };
    let grants =
        quotas.grants().filter(|(_, it)| concerns(it)).map(|(name, it)| grant(name, it, cluster));
    let mut all_budgets = cluster.control().budgets();
    all_budgets.retain(|budget| {
        is_shown(None) || budgets::queues_under(budget.node, cluster).any(|it| is_shown(Some(it)))
    });
    Outlook {
        budgets: all_budgets.iter().map(|it| budgets::view(it, cluster)).collect(),
        policies: policies.filter(|(_, it)| !it.is_empty()).collect(),
        reserved_starts: starts.collect(),
        grants: grants.collect(),
    }
}

/// The policies that change anything, as their annotations would give them.
pub fn in_force(policies: Policies) -> BTreeMap<&'static str, String> {
    let duration = |seconds: u32| GoDuration::from_secs(seconds.into()).to_string();
    let all = [
        ("reserve-after", policies.reserve_after.flatten().map(duration)),
        ("order", (policies.is_shortest_first == Some(true)).then(|| "shortest-first".into())),
        ("min-run-time", policies.min_run_time.filter(|it| *it > 0).map(duration)),
        ("max-priority", policies.max_priority.map(|it| it.to_string())),
        ("victim-order", (policies.prefers_least_loss == Some(true)).then(|| "least-loss".into())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn granted(spec: &QuotaGrantSpec) -> Vec<FlavorQuantity> {
    let resources = spec.resources.iter().map(|it| FlavorQuantity {
        flavor: it.flavor.clone(),
        resource: it.name.clone(),
        quantity: it.quantity.to_string(),
    });
    resources.collect()
}

fn grant(name: &str, record: &GrantRecord, cluster: &SimulatedCluster) -> Grant {
    let spec = &record.spec;
    Grant {
        name: name.into(),
        phase: format!("{:?}", record.phase(cluster.now())),
        cluster_queue: spec.cluster_queue.clone(),
        from: spec.from.as_ref().map(|it| format!("{:?} {}", it.kind, it.name)),
        start: seconds(spec.start.0),
        end: seconds(spec.end.0),
        resources: granted(spec),
        message: record.rejection().map(|it| it.message.clone()),
    }
}

/// Warnings about policies that work against each other, and about grants that cannot be honoured.
pub fn lints(cluster: &SimulatedCluster) -> Vec<Lint> {
    let (quotas, mut all) = (cluster.control().catalog().quotas(), Vec::new());
    for (key, queue) in cluster.objects_of(Kind::ClusterQueue) {
        let policies = quotas.policies_of(&key.name.name);
        if policies.is_shortest_first != Some(true) {
            continue;
        }
        let mut warn =
            |message: &str, hint| all.push(Lint::warning(key.clone(), message.into(), Some(hint)));
        if policies.reserve_after.is_none() {
            warn(
                "under shortest-first a long job can be passed for ever",
                "set quotum.dev/reserve-after to the longest that it should be, or to `never` if you mean this",
            );
        }
        if queue["spec"]["preemption"]["withinClusterQueue"] == "LowerOrNewerEqualPriority" {
            warn(
                "under shortest-first, LowerOrNewerEqualPriority counts as LowerPriority",
                "a long job would otherwise evict the short ones that were put before it",
            );
        }
    }
    // A missing queue or source has been reported where the grant was read.
    let rejections = quotas.grants().filter_map(|(name, it)| Some((name, it.rejection()?)));
    all.extend(rejections.filter(|(_, it)| !it.reason.ends_with("NotFound")).map(|(name, it)| {
        Lint::warning(
            Name::global(name).key(Kind::QuotaGrant),
            format!("it is rejected: {}", it.message),
            None,
        )
    }));
    all
}

pub fn rejection_caveat(grant: &str, message: &str) -> String {
    format!("QuotaGrant {grant} is rejected, and moves no quota. {message}.")
}

/// A sentence for each grant that has had no effect on a run, although its author may think so.
pub fn caveats(cluster: &SimulatedCluster) -> impl Iterator<Item = String> {
    let start = cluster.clock().start;
    cluster.control().catalog().quotas().grants().filter_map(move |(name, grant)| {
        let is_written = || cluster.object(&Name::global(name).key(Kind::QuotaGrant)).is_some_and(|it| !cluster.is_real(it));
        match grant.rejection() {
            Some(it) if grant.spec.end.0 > start => Some(rejection_caveat(name, &it.message)),
            None if grant.phase(start) == GrantPhase::Ended && is_written() => Some(format!(
                "QuotaGrant {name} ended before the run starts at {}. To start earlier, give --start.",
                seconds(start)
            )),
            _ => None,
        }
    })
}
