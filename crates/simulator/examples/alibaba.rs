//! Replays Alibaba's pod list under tight GPU quotas, and recounts their usage at every instant.
//!
//! Usage: `cargo run --release -p quotum-simulator --example alibaba openb_pod_list_default.csv`

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use quotum_api::{Kind, Quantity};
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use serde_json::{Value, json};

/// The thousandths of a TFLOPS in each thousandth of a V100.
const TFLOPS: i128 = 125;
const MIB: i128 = 16;
/// A namespace for each class of service, with its quota in GPUs.
const QUOTAS: [(&str, i128); 4] = [("ls", 28), ("be", 2), ("burstable", 8), ("guaranteed", 1)];

struct Pod {
    key: Key,
    created: i64,
    milli_gpus: i128,
}

fn main() -> Result<()> {
    let text = std::fs::read_to_string(std::env::args().nth(1).context("no file is given")?)?;
    let mut items: Vec<_> =
        QUOTAS.iter().map(|(namespace, gpus)| quota(namespace, *gpus)).collect();
    let mut pods = Vec::new();
    for line in text.lines().skip(1) {
        let cells: Vec<_> = line.split(',').collect();
        let [name, _, _, count, each, _, class, _, created, deleted, ..] = cells[..] else {
            continue;
        };
        let (count, each, created): (i128, i128, i64) =
            (count.parse()?, each.parse()?, created.parse()?);
        if count > 0 {
            let key = Name::new(&class.to_lowercase(), name).key(Kind::Pod);
            items.push(pod(&key.name, count, each, created, deleted.parse::<i64>()? - created));
            pods.push(Pod { key, created, milli_gpus: count * each });
        }
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let loaded = quotum_input::load_text(&[("pods.json", &list)], &[]);
    ensure!(loaded.diagnostics.error_count() == 0, "{}", loaded.diagnostics.render(false));

    let mut cluster = SimulatedCluster::new(loaded.scenario, None);
    pods.sort_by_key(|it| std::cmp::Reverse(it.created));
    let (total, mut present, mut instants) = (pods.len(), Vec::new(), 0);
    while let Some(now) = cluster.next_event().map(jiff::SignedDuration::from) {
        cluster.run(Some(now))?;
        present.extend(std::iter::from_fn(|| pods.pop_if(|it| it.created <= now.as_secs())));
        present.retain(|it| {
            cluster.object(&it.key).is_some_and(|pod| pod["status"]["phase"] != "Succeeded")
        });
        recount(&cluster, &present).with_context(|| format!("at {now:#}"))?;
        instants += 1;
    }
    let figures = quotum_answers::summary(&mut cluster).total;
    ensure!(
        present.is_empty() && figures.finished == total as u64,
        "{} pods never finished",
        present.len()
    );
    ensure!(figures.mean_wait_seconds > 0.0, "no pod had to wait");
    let wait = figures.mean_wait_seconds;
    Ok(writeln!(
        std::io::stdout(),
        "{total} pods, {instants} instants, a mean wait of {wait:.0} s: every recount agrees"
    )?)
}

fn recount(cluster: &SimulatedCluster, pods: &[Pod]) -> Result<()> {
    let (mut counts, mut least_waiting) = (BTreeMap::<_, (i128, i128)>::new(), BTreeMap::new());
    for Pod { key, milli_gpus, .. } in pods {
        let namespace = &*key.name.namespace;
        if cluster.object(key).is_some_and(|pod| pod["spec"]["schedulingGates"].is_null()) {
            let count = counts.entry(namespace).or_default();
            *count = (count.0 + milli_gpus, count.1 + 1);
        } else {
            let least = least_waiting.entry(namespace).or_insert(*milli_gpus);
            *least = *milli_gpus.min(least);
        }
    }
    for (namespace, gpus) in QUOTAS {
        let (milli_gpus, workers) = counts.get(namespace).copied().unwrap_or_default();
        let quota = cluster.object(&Name::new(namespace, "gpus").key(Kind::GpuResourceQuota));
        let used = &quota.context("a quota is gone")?["status"]["used"];
        let expected =
            json!({"requests": pair(milli_gpus), "limits": pair(milli_gpus), "workers": workers});
        ensure!(*used == expected, "{namespace} has {used}, and a recount gives {expected}");
        let free = gpus * 1000 - milli_gpus;
        ensure!(free >= 0, "{namespace} is over its quota");
        ensure!(
            least_waiting.get(namespace).is_none_or(|it| *it > free),
            "a pod of {namespace} waits, and fits"
        );
    }
    Ok(())
}

fn pair(milli_gpus: i128) -> Value {
    json!({"tflops": Quantity::from_milli(milli_gpus * TFLOPS), "vram": Quantity::binary((milli_gpus * MIB) << 20)})
}

fn quota(namespace: &str, gpus: i128) -> Value {
    json!({
        "apiVersion": "tensor-fusion.ai/v1", "kind": "GPUResourceQuota",
        "metadata": {"namespace": namespace, "name": "gpus"},
        "spec": {"total": {"requests": pair(gpus * 1000)}},
    })
}

fn pod(name: &Name, count: i128, each: i128, created: i64, seconds: i64) -> Value {
    let annotations = json!({
        "tensor-fusion.ai/gpu-count": count.to_string(),
        "tensor-fusion.ai/gpu-model": "V100",
        "tensor-fusion.ai/compute-percent-request": format!("{}.{}", each / 10, each % 10),
        "tensor-fusion.ai/vram-request": pair(each)["vram"],
        "quotum.dev/at": format!("{created}s"),
        "quotum.dev/runs-for": format!("{}s", seconds.max(1)),
    });
    let labels = json!({"tensor-fusion.ai/enabled": "true"});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": name.namespace, "name": name.name, "labels": labels, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    })
}
