//! `explain` on a snapshot of 20,000 Workloads, from its text to the answer.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use quotum_answers::When;
use quotum_reconcile::Name;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUEUES: usize = 20;
const WORKLOADS: usize = 20_000;

fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A snapshot with a backlog that lasts for days or, with no run times, for ever.
fn snapshot(has_run_times: bool) -> Result<Value> {
    let mut items = vec![kueue("ResourceFlavor", "h100", json!({}))];
    for name in (0..QUEUES).map(|it| format!("team-{it}")) {
        let flavors = json!([{"name": "h100", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 64}]}]);
        let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]);
        items.push(kueue(
            "ClusterQueue",
            &name,
            json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}),
        ));
        items.push(kueue("LocalQueue", &name, json!({"clusterQueue": name})));
    }
    for index in 0..WORKLOADS {
        let container = json!({"name": "main", "image": "train", "resources": {"limits": {"nvidia.com/gpu": 1 << (index % 3)}}});
        let pod_sets = json!([{"count": 1, "template": {"spec": {"containers": [container]}}}]);
        let mut workload = kueue(
            "Workload",
            &format!("w{index}"),
            json!({"queueName": format!("team-{}", index % QUEUES), "podSets": pod_sets}),
        );
        if has_run_times {
            workload["metadata"]["annotations"] =
                json!({"quotum.dev/runs-for": format!("{}m", 30 + index % 200)});
        }
        items.push(workload);
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    Ok(When::default()
        .reach(quotum_input::load_text(&[("in.json", &list)], &[]).scenario)?
        .objects())
}

fn main() -> Result<()> {
    for (has_run_times, index) in
        [(false, WORKLOADS - 1), (true, WORKLOADS / 20), (true, WORKLOADS - 1)]
    {
        let text = serde_saphyr::to_string(&snapshot(has_run_times)?)?;
        let started = Instant::now();
        let scenario = quotum_input::load_text(&[("snapshot.yaml", &text)], &[]).scenario;
        let (read, cluster) = (started.elapsed(), When::default().reach(scenario)?);
        let (reached, answer) = (
            started.elapsed(),
            quotum_answers::explain(cluster, &Name::new("default", &format!("w{index}")))?,
        );
        ensure!(
            answer.starts_in_seconds.is_some() == has_run_times && !answer.changes.is_empty(),
            "{answer}"
        );
        let (total, place) = (started.elapsed(), answer.position.unwrap_or(0));
        writeln!(
            io::stdout(),
            "run times {has_run_times}, number {place} in line: {total:.2?} ({read:.2?} to read, {:.2?} to load)",
            reached - read
        )?;
    }
    Ok(())
}
