use serde_json::json;

use crate::scenario::*;

#[test]
fn loans_come_from_the_pool_first_and_then_from_who_has_most_to_spare() {
    let objects = [
        kueue("Cohort", "all", json!({"resourceGroups": groups(json!({"nominalQuota": 2}))})),
        queue("borrower", json!({"nominalQuota": 1})),
        queue("large", json!({"nominalQuota": 8})),
        queue("small", json!({"nominalQuota": 8, "lendingLimit": 4})),
        job("train", "borrower", 1, 9),
        timed(job("next", "borrower", 1, 9), "at", 1),
    ];
    let status = quotum_answers::status(&simulated(&objects, 1), None);
    let rows = status.accounts().into_iter().map(|(it, ..)| {
        let gpus = &it.resources[0];
        format!(
            "{} {} {} {} {} {}",
            it.name, gpus.used, gpus.nominal, gpus.borrowed, gpus.lent, it.pending
        )
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        ["all 9 19 0 0 1", "borrower 9 1 8 0 1", "large 0 8 0 4 0", "small 0 8 0 2 0"]
    );
    assert!(quotum_answers::status(&simulated(&objects, 1), Some("elsewhere")).trees.is_empty());
}

#[test]
fn a_snapshot_has_no_environment_and_keeps_what_decisions_read() {
    let container = json!({"name": "main", "env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["--key=hunter2"]});
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "quotum.dev/runs-for": "1h"});
    let mut job = with(
        job("train", "a", 1, 1),
        json!({"metadata": {"annotations": annotations, "labels": {"env": "prod"}}}),
    );
    job["spec"]["template"]["spec"]["initContainers"] = json!([container]);
    quotum_answers::strip(&mut job);
    let text = job.to_string();
    assert!(
        !text.contains("hunter2") && ["runs-for", "prod", GPU].iter().all(|it| text.contains(it)),
        "{text}"
    );
}
