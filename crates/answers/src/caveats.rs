//! What a run does not model, where its input has something that this could change.

use std::collections::BTreeSet;

use quotum_api::annotations::{CHECKPOINT_EVERY, RUNS_FOR, STOPS_IN};
use quotum_api::{Kind, MILLI_PER_GPU};
use quotum_simulator::SimulatedCluster;
use quotum_views::Explanation;
use quotum_views::text::{counted, some_of};
use serde_json::Value;

use crate::pod_refusals::refusal;

/// Sentences for the reader of any answer that rests on this run.
pub fn caveats(cluster: &SimulatedCluster) -> Vec<String> {
    let of_nodes = match cluster.has_nodes() {
        true => vec![unqueued_jobs(cluster), placement_rules(cluster), guessed_nodes(cluster)],
        false => vec![topologies_without_nodes(cluster)],
    };
    of_nodes
        .into_iter()
        .chain(
            [
                eviction_loop,
                fractions,
                rows_beyond_limits,
                unkept_checkpoints,
                unmanaged_rows,
                refused_pods,
                rounds_of_pods,
                unreplaced_pods,
                partial_admissions,
            ]
            .map(|it| it(cluster)),
        )
        .flatten()
        .chain(crate::outlook::caveats(cluster))
        .chain(crate::budgets::caveats(cluster))
        .collect()
}

/// A sentence for a forecast that waits for victims, since a real pod may use its whole grace period.
pub fn caveats_of_start(answer: &Explanation) -> Vec<String> {
    let rests_on_victims = !answer.evicts.is_empty() && answer.starts_in_seconds.is_some();
    Vec::from_iter(rests_on_victims.then(|| {
        format!("Victims without {STOPS_IN} are taken to stop at once. The real start may come up to their grace period later.")
    }))
}

fn eviction_loop(cluster: &SimulatedCluster) -> Option<String> {
    cluster.is_in_eviction_loop().then(|| "The jobs that are left keep evicting each other, and none of them finishes. Their delay and lost work would grow for ever.".into())
}

fn topologies_without_nodes(cluster: &SimulatedCluster) -> Option<String> {
    let capacity = cluster.control().capacity();
    let flavors = capacity.nominal_quotas().map(|(pair, _)| pair.flavor);
    let names: BTreeSet<_> = flavors
        .filter(|it| capacity.flavor_spec(*it).topology.is_some())
        .map(|it| capacity.flavor_name(it))
        .collect();
    let names = some_of(names.into_iter().map(Into::into))?;
    Some(format!(
        "The input has no Nodes, so no job can be placed in a flavor with a topology ({names}). \
         Add Nodes or an SGPUInventory, or take topologyName out to go by quota alone."
    ))
}

fn unqueued_jobs(cluster: &SimulatedCluster) -> Option<String> {
    let count = cluster.gpu_jobs_without_nodes();
    (count > 0).then(|| {
        format!(
            "The GPUs of {} outside every queue take no room on the Nodes, so they seem free.",
            counted(count as u64, "job")
        )
    })
}

fn placement_rules(cluster: &SimulatedCluster) -> Option<String> {
    let has_rule = |spec: &Value| {
        let required =
            |kind| &spec["affinity"][kind]["requiredDuringSchedulingIgnoredDuringExecution"];
        let each = |list: &Value, test: &dyn Fn(&Value) -> bool| {
            list.as_array().into_iter().flatten().any(test)
        };
        ["podAffinity", "podAntiAffinity"].into_iter().any(|it| required(it).is_array())
            || each(&spec["topologySpreadConstraints"], &|it| {
                it["whenUnsatisfiable"] == "DoNotSchedule"
            })
            || each(&spec["containers"], &|it| {
                each(&it["ports"], &|port| port["hostPort"].is_number())
            })
    };
    let workloads = cluster.objects_of(Kind::Workload).filter(|(_, it)| {
        it["spec"]["podSets"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|set| has_rule(&set["template"]["spec"]))
    });
    let count = workloads.count() as u64;
    (count > 0).then(|| {
        format!(
            "Pod affinity, spread constraints and host ports are not modelled, and may keep {} waiting for longer.",
            counted(count, "job")
        )
    })
}

fn guessed_nodes(cluster: &SimulatedCluster) -> Option<String> {
    let count = cluster.jobs_on_guessed_nodes();
    (count > 0).then(|| {
        format!(
            "The input does not say on which Nodes {} ran, so the pods were spread afresh.",
            counted(count, "job")
        )
    })
}

fn refused_pods(cluster: &SimulatedCluster) -> Option<String> {
    cluster.objects_of(Kind::ResourceQuota).next()?;
    let waiting_or_simulated = cluster.objects_of(Kind::Workload).filter(|(key, it)| {
        !cluster.is_real(it)
            || cluster.live_pods(key, &key.name).is_empty() && !cluster.has_ended(key)
    });
    let count = waiting_or_simulated
        .filter(|(key, _)| refusal(cluster, &key.name).is_some())
        .count() as u64;
    (count > 0).then(|| {
        format!("A ResourceQuota would refuse the pods of {}, for lack of a request or a limit of CPU or memory. They are simulated as if a webhook added it.", counted(count, "job"))
    })
}

fn rounds_of_pods(cluster: &SimulatedCluster) -> Option<String> {
    let has_rounds = |it: &Value| {
        it["spec"]["completions"].as_u64() > it["spec"]["parallelism"].as_u64()
            && it["metadata"]["annotations"][RUNS_FOR].is_string()
    };
    let count = cluster
        .objects_of(Kind::Job)
        .filter(|(_, it)| has_rounds(it) && cluster.is_real(it))
        .count() as u64;
    (count > 0).then(|| {
        format!("For {} with more completions than parallel pods, {RUNS_FOR} is taken as the time of the whole Job. Virtual Nodes give it to each pod.", counted(count, "Job"))
    })
}

fn partial_admissions(cluster: &SimulatedCluster) -> Option<String> {
    let count = cluster.partly_admitted_jobs() as u64;
    (count > 0).then(|| format!("Partial admission gave {} fewer pods than asked for. The run time is taken to be the same.", counted(count, "job")))
}

fn unreplaced_pods(cluster: &SimulatedCluster) -> Option<String> {
    let count = cluster.pods_left_unreplaced() as u64;
    (count > 0).then(|| {
        format!("The replacements of {} are not simulated.", counted(count, "evicted pod"))
    })
}

fn unmanaged_rows(cluster: &SimulatedCluster) -> Option<String> {
    let namespaces = some_of(cluster.unmanaged_namespaces_of_rows().map(Into::into))?;
    Some(format!(
        "The rows of namespaces that are not managed ({namespaces}) ran outside every queue, and are in no figure."
    ))
}

fn rows_beyond_limits(cluster: &SimulatedCluster) -> Option<String> {
    let trace = cluster.trace();
    let rows = trace.rows.iter();
    let count =
        rows.filter(|row| trace.time_limit_ms(row).is_some_and(|it| it < row.duration_ms)).count();
    (count > 0).then(|| {
        format!("The duration is longer than the time_limit in {} of the log. A run that reaches its limit ends there, and its job counts as timed out.", counted(count as u64, "row"))
    })
}

fn unkept_checkpoints(cluster: &SimulatedCluster) -> Option<String> {
    let count = cluster.pods_with_checkpoints() as u64;
    (count > 0).then(|| {
        format!("Pods that are queued one by one keep no checkpoints, so {CHECKPOINT_EVERY} on {} saves no work.", counted(count, "object"))
    })
}

fn fractions(cluster: &SimulatedCluster) -> Option<String> {
    let mut demands = cluster.trace().demands.iter();
    demands.any(|it| it.milli_gpus % (MILLI_PER_GPU * i64::from(it.pods)) != 0).then(|| {
        "Rows that ask for part of a GPU share GPUs with no regard to where one device ends, so they may fit too easily.".into()
    })
}
