//! Whatever is read without an error is also run.

use jiff::SignedDuration;
use quotum_input::{Loaded, load_text};
use quotum_simulator::SimulatedCluster;
use serde_json::{Value, json};

use crate::fuzz;
use crate::mutate::{self, one_of};

const CLUSTER: &str = include_str!("cluster.yaml");
const LOGS: [(&str, &str); 5] = [
    (
        "jobs.csv",
        "name,queue,submit,duration,gpus,pods,priority\na,main,0,1h,4,2,5\nb,main,30.5,90,0.5,1,\n",
    ),
    (
        "sacct.txt",
        "JobID|Account|Submit|Start|Elapsed|NNodes|AllocTRES\n1|main|2026-01-01T00:00:00|2026-01-01T00:00:05|1-01:00:00|2|cpu=8,gres/gpu=4\n",
    ),
    (
        "wide.txt",
        "JobID|JobName|Account|Submit|Eligible|Start|End|AllocTRES|Comment|\n2+0|a|b|main|1772442000|1772442000|1772442005|Unknown|gres/gpu:a100_3g.20gb=2|c\nd|\n2+1|e|main|1772442000|Unknown|1772442005|1772442065|gres/gpu:t4=2,node=2||\n3_[1-9:2%2]|f|main|1772442000|Unknown|None|Unknown|||\n",
    ),
    (
        "parts.swf",
        "; UnixStartTime: 1772442000\n1 8 0 30 -1 -1 -1 4 60 -1 2 -1 2 -1 -1 1 -1 -1\n1 -1 0 30 4 -1 -1 4 60 -1 3 -1 2 -1 -1 1 -1 -1\n",
    ),
    ("log.swf", "; Header\n1 8 0 30 4 -1 -1 4 60 -1 1 7 2 -1 -1 1 -1 -1\n"),
];

pub fn objects() -> Vec<Value> {
    serde_saphyr::from_multiple(CLUSTER).expect("valid YAML")
}

fn runs(Loaded { scenario, diagnostics }: Loaded) -> bool {
    if diagnostics.error_count() > 0 {
        assert!(diagnostics.render(false).contains("error"));
        return false;
    }
    let mut cluster = SimulatedCluster::new(scenario, None);
    cluster.run(Some(SignedDuration::from_hours(2))).expect("it settles");
    quotum_answers::summary(&mut cluster);
    true
}

#[test]
fn traces() {
    let mut queues = objects();
    queues.retain(|it| !["Job", "Workload", "Pod"].iter().any(|kind| it["kind"] == *kind));
    let queues = json!({"apiVersion": "v1", "kind": "List", "items": queues}).to_string();
    fuzz(
        |rng| {
            let (name, valid) = one_of(rng, &LOGS);
            format!("{name}\n{}", mutate::text(rng, valid))
        },
        |log| runs(load_text(&[("queues.json", &queues)], &Vec::from_iter(log.split_once('\n')))),
    );
}

#[test]
fn manifests() {
    let valid = json!({"apiVersion": "v1", "kind": "List", "items": objects()});
    fuzz(
        |rng| mutate::json(rng, &valid).to_string(),
        |text| runs(load_text(&[("cluster.json", text)], &[])),
    );
}
