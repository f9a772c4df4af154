//! Job logs that come without manifests.

use serde_json::{Value, json};

use crate::Folder;

fn answer(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.stdout(&format!("{arguments} -o json"))).expect("JSON")
}

#[test]
fn drafted_queues_offer_all_that_a_row_can_ask_for() {
    let long = "x".repeat(300);
    let log = format!(
        "queue,submit,duration,gpus,pods,cpu,priority,gpu_model,topology
a-b,0,60,8,2,3,High Priority,T4,rack
a/b,0,60,2,1,,low,V100|A10,preferred:example.com/block
a-b/default,0,60,0.5,1,,,t4,unconstrained
a.b,0,60,400,400,,7,Tesla V100,required:hostname
Vision/Team_1,0,60,1,1,,,default,Power Zone
all,0,60,0,1,2,,,rack
a..b-.c,0,60,1.5,1,,,,
{long},0,60,1,1,,,{long},
idle,0,60,0,1,,,,rack
"
    );
    let folder = Folder::with(&[("log.csv", &log)]);
    let wrote = folder.stdout("init queues --from-trace log.csv");
    assert!(
        wrote.starts_with("Wrote queues.yaml and nodes.yaml to queues, with 415 GPUs ("),
        "{wrote}"
    );
    assert_eq!(folder.stdout("check queues --strict"), "Nothing is wrong.\n");
    for command in ["simulate queues --trace log.csv", "simulate --trace log.csv"] {
        let summary = answer(&folder, command);
        assert_eq!(summary["finished"], 9, "{summary:#}");
        assert_eq!(summary["queues"].as_array().unwrap().len(), 9);
    }
}

#[test]
fn a_log_alone_is_billed_by_its_own_models_and_times() {
    let log = "JobID|Account|Submit|Start|Elapsed|AllocTRES
1|ml|2026-03-01T20:00:00|2026-03-01T23:00:00|04:00:00|gres/gpu:h100=8,gres/gpu=8
2|ml|2026-03-02T01:00:00|2026-03-02T01:00:00|00:30:00|gres/gpu:h100=8,gres/gpu=8
3|nlp|2026-03-02T01:10:00|2026-03-02T01:10:00|10:00:00|gres/gpu:l40s=2,gres/gpu=2
4|nlp|2026-03-02T01:20:00|2026-03-02T01:20:00|01:00:00|gres/gpu:h100=8,gres/gpu=8
";
    let folder = Folder::with(&[("sacct.txt", log)]);
    let command = "usage --trace sacct.txt --price h100=2.5 --price l40s=1 --time-zone Asia/Tokyo";
    let figures = |command: &str| {
        let usage = answer(&folder, command);
        json!([usage["gpuHours"], usage["lostGpuHours"], usage["cost"]])
    };
    assert_eq!(figures(command), json!([64.0, 0.0, 130.0]));
    assert_eq!(figures(&format!("{command} --from 2026-03-02")), json!([56.0, 0.0, 110.0]));
}
