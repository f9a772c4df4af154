//! How budgets stand, what is not known of them, and what is probably not meant about them.

use std::collections::BTreeSet;

use quotum_api::annotations::{GPU_HOUR_WEIGHTS, GPU_HOURS, OVER_BUDGET};
use quotum_api::budget::{OverBudget, Weights};
use quotum_api::{GoDuration, Kind};
use quotum_control::{BudgetStanding, Uncounted};
use quotum_engine::{QueueId, QuotaNodeId};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::Budget;

use crate::lints::Lint;
use crate::{seconds, tidy};

const WITHOUT_LEDGER: &str = "budgets count only the last runs of the Workloads that still exist";

pub fn view(it: &BudgetStanding, cluster: &SimulatedCluster) -> Budget {
    let weights =
        it.weights.iter().map(|(name, it)| (name.into(), f64::from(it) / f64::from(Weights::ONE)));
    Budget {
        kind: it.kind.name().into(),
        name: it.name.clone(),
        gpu_hours: it.budget.hours(),
        period: it.budget.period.name(),
        over_budget: it.over_budget.name(),
        weights: weights.collect(),
        period_start: seconds(it.period.start),
        period_end: seconds(it.period.end),
        spent_gpu_hours: tidy(it.spent.hours()),
        committed_gpu_hours: tidy(it.committed.hours()),
        rate: tidy(it.rate.to_f64()),
        is_spent: it.is_spent(),
        runs_out_at: it.runs_out_at.map(seconds),
        held_jobs: it.held_workloads as u64,
        unknown: unknown(it, cluster).collect(),
    }
}

/// The ClusterQueues that a budget is over.
pub fn queues_under(
    node: QuotaNodeId,
    cluster: &SimulatedCluster,
) -> impl Iterator<Item = QueueId> {
    let (capacity, quotas) = (cluster.control().capacity(), cluster.control().catalog().quotas());
    quotas.queue_ids().filter(move |queue| capacity.path(*queue).any(|it| it == node))
}

fn unknown(budget: &BudgetStanding, cluster: &SimulatedCluster) -> impl Iterator<Item = String> {
    budget.uncounted.iter().filter_map(|it| {
        Some(match it {
            // Nothing has run before a simulation that is not of a cluster.
            Uncounted::NoLedger { unread: None, .. } if !cluster.is_snapshot() => return None,
            Uncounted::NoLedger { until, unread: None } => {
                format!(
                    "The ledger's totals were not found, so up to {} {WITHOUT_LEDGER}.",
                    seconds(*until)
                )
            }
            Uncounted::NoLedger { until, unread: Some(why) } => {
                format!("The ledger {why}, so up to {} {WITHOUT_LEDGER}.", seconds(*until))
            }
            Uncounted::BeforeLedger(since) => {
                format!(
                    "The ledger began at {}, and before that {WITHOUT_LEDGER}.",
                    seconds(*since)
                )
            }
            Uncounted::AfterLedger(until) => {
                format!(
                    "The ledger's totals end at {}, and after that {WITHOUT_LEDGER}.",
                    seconds(*until)
                )
            }
            Uncounted::Gaps { seconds } => format!(
                "The ledger has gaps of {} this {}, in which GPU time may be missing.",
                GoDuration::from_secs(*seconds),
                budget.budget.period.name()
            ),
        })
    })
}

/// What is not known of the budgets that change which jobs run.
pub fn caveats(cluster: &SimulatedCluster) -> BTreeSet<String> {
    let all = cluster.control().budgets();
    let binding = all.iter().filter(|it| it.over_budget != OverBudget::Warn);
    binding.flat_map(|it| unknown(it, cluster)).collect()
}

/// Warnings about settings of budgets that apply to nothing.
pub fn lints(cluster: &SimulatedCluster) -> Vec<Lint> {
    let (budgets, capacity) = (cluster.control().budgets(), cluster.control().capacity());
    let mut all = Vec::new();
    let objects = [Kind::Cohort, Kind::ClusterQueue].map(|kind| cluster.objects_of(kind));
    for (key, object) in objects.into_iter().flatten() {
        let has = |annotation| !object["metadata"]["annotations"][annotation].is_null();
        let is_own = |it| {
            capacity.name_of(it) == &*key.name.name
                && capacity.as_queue(it).is_some() == (key.kind == Kind::ClusterQueue)
        };
        // A `gpu-hours` that cannot be read has been reported where it was read.
        let has_budget =
            || has(GPU_HOURS) || budgets.iter().any(|it| capacity.path(it.node).any(is_own));
        for idle in
            [OVER_BUDGET, GPU_HOUR_WEIGHTS].into_iter().filter(|it| has(*it) && !has_budget())
        {
            let message =
                format!("{idle} has no effect, since there is no {GPU_HOURS} here or beneath");
            let hint = "for the budget of a Cohort, put it on that Cohort or on one above it";
            all.push(Lint::warning(key.clone(), message, Some(hint)));
        }
    }
    // Weights are often shared by all budgets beneath a Cohort, so a name counts as used if any flavor has it.
    let flavors: BTreeSet<_> = capacity.nominal_quotas().map(|(pair, _)| pair.flavor).collect();
    let limits = cluster.control().limits();
    let names = flavors.into_iter().map(|it| {
        (
            limits.model_of(&capacity.flavor_spec(it).labels).unwrap_or_default(),
            capacity.flavor_name(it),
        )
    });
    let names = names.chain(limits.models_of_nodes().map(|it| (it.into(), "")));
    let (names, mut reported): (Vec<_>, _) = (names.collect(), BTreeSet::new());
    for budget in &budgets {
        for (name, _) in budget.weights.iter() {
            if !names.iter().any(|(model, flavor)| Weights::is_for(name, model, flavor))
                && reported.insert(name)
            {
                all.push(Lint::warning(
                    Name::global(&budget.name).key(budget.kind),
                    format!("its budget has a weight for `{name}`, which is no flavor, and no GPU model of a flavor or a Node"),
                    Some("a flavor's model is that of its nodeLabels, such as nvidia.com/gpu.product"),
                ));
            }
        }
    }
    all
}
