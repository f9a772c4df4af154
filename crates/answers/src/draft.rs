//! Queues for the teams of a job log.

use std::collections::BTreeMap;
use std::fmt::Write;

use quotum_api::Quantity;
use quotum_api::platform::names::NVIDIA_GPU;
use quotum_input::{QueueRef, Trace};
use serde_json::json;

const RESOURCES: [&str; 3] = [NVIDIA_GPU, "cpu", "memory"];
/// The share of a team's busy time during which its drafted quota covers what it asks for.
const COVERED: f64 = 0.8;

/// Drafts queues for a trace, as commented YAML. Each team owns what it usually needs, and borrows the rest.
pub fn draft_queues(trace: &Trace) -> String {
    let mut teams = BTreeMap::<_, (Vec<_>, [Vec<(i64, i64)>; 3], [i64; 3])>::new();
    for row in &trace.rows {
        let (demand, queue) =
            (&trace.demands[row.demand as usize], &trace.queues[row.queue as usize]);
        let (name, local) = match queue {
            QueueRef::Cluster(name) => (name.clone(), None),
            QueueRef::Local { namespace, name } => {
                (format!("{namespace}-{name}"), Some((namespace, name)))
            }
        };
        let (locals, changes, largest) = teams.entry(name).or_default();
        if locals.is_empty() {
            locals.extend(local);
        }
        let amounts = [
            demand.milli_gpus,
            demand.cpu.map_or(0, Quantity::ceil_milli),
            demand.memory.map_or(0, Quantity::ceil_units),
        ];
        for (at, amount) in amounts.into_iter().enumerate().filter(|(_, it)| *it > 0) {
            changes[at]
                .extend([(row.submit_ms, amount), (row.submit_ms + row.duration_ms, -amount)]);
            largest[at] =
                largest[at].max(amount.saturating_add(if at > 0 { demand.pods.into() } else { 0 }));
        }
    }
    let covered: Vec<_> =
        (0..3).filter(|at| *at == 0 || teams.values().any(|it| it.2[*at] > 0)).collect();
    let mut text = String::from(
        "# Drafted from a job log. Each team owns what it asks for during 80% of the time that it has jobs,\n\
         # and at least its largest job. It borrows what others leave idle, and takes its own back by evicting.\n\
         apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {name: default}\n",
    );
    for (team, (locals, mut changes, largest)) in teams {
        let quotas = covered.iter().map(|at| {
            let amount = usual(&mut changes[*at]).max(largest[*at].into()).unsigned_abs();
            let quota = match at {
                2 => Quantity::binary((amount.div_ceil(1 << 30) << 30) as i128),
                _ => Quantity::from_units(amount.div_ceil(1000) as i128),
            };
            format!("            - {{name: {}, nominalQuota: {quota}}}\n", RESOURCES[*at])
        });
        let quotas: String = quotas.collect();
        let (name, resources) =
            (json!(team), covered.iter().map(|it| RESOURCES[*it]).collect::<Vec<_>>().join(", "));
        let home = team.replace('.', "-");
        let (namespace, local) = locals
            .first()
            .map_or((json!(home), json!("default")), |(at, name)| (json!(at), json!(name)));
        _ = write!(
            text,
            "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {{name: {name}}}\nspec:\n  cohortName: all\n  \
             namespaceSelector:\n    matchLabels: {{kubernetes.io/metadata.name: {namespace}}}\n  preemption: {{reclaimWithinCohort: Any}}\n  \
             resourceGroups:\n    - coveredResources: [{resources}]\n      flavors:\n        - name: default\n          resources:\n{quotas}\
             ---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: LocalQueue\nmetadata: {{name: {local}, namespace: {namespace}}}\nspec: {{clusterQueue: {name}}}\n"
        );
    }
    text
}

/// The amount that covers a team's demand for `COVERED` of the time that it asks for any, if no job had waited.
fn usual(changes: &mut [(i64, i64)]) -> i128 {
    changes.sort_unstable();
    let (mut level, mut time_at) = (0, BTreeMap::<i128, i64>::new());
    for pair in changes.windows(2) {
        level += i128::from(pair[0].1);
        *time_at.entry(level).or_default() += pair[1].0 - pair[0].0;
    }
    time_at.retain(|level, _| *level > 0);
    let mut left = time_at.values().sum::<i64>() as f64 * COVERED;
    let reached = time_at.into_iter().find(|(_, time)| {
        left -= *time as f64;
        left <= 0.0
    });
    reached.map_or(0, |(level, _)| level)
}
