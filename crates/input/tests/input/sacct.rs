//! The exports of Slurm's `sacct`.

use crate::log_files::{Log, details, load};

/// An export in which `@` stands for the date and the first digit of the hour.
fn dated(text: &str) -> String {
    text.replace('@', "2026-03-02T0")
}

fn export(text: &str, options: &str) -> Log {
    load(&[("sacct.txt", dated(text))], options)
}

#[test]
fn a_separator_or_a_line_break_in_a_field_is_told_by_the_fields_around_it() {
    let log = export(
        "JobName|JobID|Constraints|Account|Comment|Submit|Elapsed|AllocTRES|SubmitLine
a|b|1|x|y|ml|say \"p|q|@1:00:00|00:01:00|gres/gpu=1|sbatch --wrap a | b
#2|2||ml|two
lines|@2:00:00|00:02:00|gres/gpu=2|sbatch --wrap a
b | c
c|3||ml||@3:00:00|00:03:00|gres/gpu=3|
d|4|x|y|new|z|@4:00:00|00:04:00|gres/gpu=4|
e|5||ml||@5:00:00|00:05:00|gres/gpu=5|
",
        "",
    );
    assert_eq!(
        log.rows(),
        [
            "1 ml 0 60 1000 1",
            "2 ml 3600 120 2000 1",
            "3 ml 7200 180 3000 1",
            "5 ml 14400 300 5000 1"
        ]
    );
    assert_eq!(
        log.messages,
        "7: rows whose cells cannot be told apart are left out: 1, from this one on\n"
    );
}

#[test]
fn a_row_that_is_cut_short_does_not_take_the_next_with_it() {
    let log = export(
        "JobID|Account|JobName|Submit|Elapsed|AllocTRES\n1|ml|a|@1:0\n2|ml|b|@2:00:00|00:02:00|gres/gpu=2\n",
        "",
    );
    assert_eq!(log.rows(), ["2 ml 0 120 2000 1"]);
    assert_eq!(log.trace.caveats, ["Rows whose cells cannot be told apart are left out: 1."]);
}

#[test]
fn a_bar_may_end_each_line_and_elapsed_may_lack_hours() {
    let log = export(
        "JobID|Account|Submit|Elapsed|AllocTRES|Constraints|
1|ml|@1:00:00|05:30|gres/gpu=1||
2|ml|@1:00:00|1-05:30|gres/gpu=1|a|b|
",
        "",
    );
    assert_eq!(log.rows(), ["1 ml 0 330 1000 1", "2 ml 0 86730 1000 1"]);
}

#[test]
fn a_job_is_submitted_when_it_is_eligible_and_waiting_tasks_are_counted() {
    let text = "JobID|Account|Submit|Eligible|Start|Elapsed|AllocTRES
7_0|ml|@1:00:00|@1:00:00|@1:00:00|01:00:00|gres/gpu=8
7_1|ml|@1:00:00|@2:00:00|@2:00:10|01:00:00|gres/gpu=8
7_[2-8:2,11%1]|ml|@1:00:00|Unknown|Unknown|00:00:00|
8|ml|@3:00:00|Unknown|@3:00:00|00:01:00|gres/gpu=1
9|ml|@3:00:00|@3:00:00|@4:00:00|00:00:00|
";
    let log = export(text, "");
    assert_eq!(
        log.rows(),
        ["7_0 ml 0 3600 8000 1", "7_1 ml 3600 3600 8000 1", "8 ml 7200 60 1000 1"]
    );
    assert_eq!(log.trace.caveats, ["Rows that never ran are left out: 6."]);
    assert_eq!(details("s", &dated(text), "").0[1], "- 10 -");
    assert_eq!(details("s", &dated(text), "submit=Submit").0[1], "- 3610 -");
}

#[test]
fn a_running_job_lasts_to_the_end_of_its_export() {
    let log = export(
        "JobID|Account|Submit|Eligible|Start|End|AllocTRES
1|ml|@1:00:00|@1:00:00|@1:00:00|@3:00:00|gres/gpu=4
2|ml|@1:00:00|@1:00:00|@2:00:00|Unknown|gres/gpu=4
3|ml|@1:00:00|@9:00:00|Unknown|Unknown|
",
        "",
    );
    assert_eq!(log.rows(), ["1 ml 0 7200 4000 1", "2 ml 0 3600 4000 1"]);
    assert_eq!(
        log.trace.caveats[0],
        "Jobs that were still running are cut short where their log ends: 1."
    );
}

#[test]
fn components_are_one_job_and_each_run_of_a_requeued_job_counts() {
    let log = export(
        "JobID|Account|Submit|Start|Elapsed|NNodes|AllocTRES
9+0|ml|@1:00:00|@1:00:00|01:00:00|1|cpu=4
9+1|ml|@1:00:00|@1:00:00|01:00:00|2|gres/gpu=16
9+2|ml|@1:00:01|@1:00:00|01:00:00|1|gres/gpu=4
5|ml|@2:00:00|@2:00:00|00:30:00|1|gres/gpu=1
5|ml|@2:30:00|@2:30:00|02:00:00|1|gres/gpu=1
",
        "",
    );
    assert_eq!(
        log.rows(),
        ["9 ml 0 3600 20000 5", "5 ml 3600 1800 1000 1", "5#2 ml 5400 7200 1000 1"]
    );
}

#[test]
fn exports_that_overlap_give_each_job_once_with_its_latest_news() {
    let header = "JobID|Account|Submit|Start|End|Elapsed|AllocTRES\n";
    let first = "1|ml|@1:00:00|@1:00:00|@2:00:00|01:00:00|gres/gpu=1\n";
    let old = dated(&format!(
        "{header}{first}2|ml|@2:00:00|@2:00:00|Unknown|01:00:00|gres/gpu=2\n3_[0-1]|ml|@3:00:00|Unknown|Unknown|00:00:00|\n"
    ));
    let new = dated(&format!(
        "{header}{first}2|ml|@2:00:00|@2:00:00|@5:00:00|03:00:00|gres/gpu=2
3_0|ml|@3:00:00|@5:00:00|@5:01:00|00:01:00|gres/gpu=3
3_1|ml|@3:00:00|Unknown|Unknown|00:00:00|\n"
    ));
    let truncated = new.replace(&dated("@2:00:00|@5:00:00|03:"), &dated("@3:00:00|@5:00:00|02:"));
    let with_cluster = new.replace('\n', "|lab\n").replacen("|lab", "|Cluster", 1);
    for files in [
        vec![("a", old.clone()), ("b", new.clone())],
        vec![("a", new.clone()), ("b", old.clone())],
        vec![("a", format!("{old}{new}"))],
        vec![("a", old.clone()), ("b", truncated)],
        vec![("a", old.clone()), ("b", with_cluster.clone())],
    ] {
        let log = load(&files, "");
        assert_eq!(
            log.rows(),
            ["1 ml 0 3600 1000 1", "2 ml 3600 10800 2000 1", "3_0 ml 7200 60 3000 1"]
        );
        assert_eq!(log.trace.caveats, ["Rows that never ran are left out: 1."]);
    }
    let elsewhere = with_cluster.replace("|lab", "|other");
    assert_eq!(load(&[("a", &with_cluster), ("b", &elsewhere)], "").rows().len(), 6);
    let reordered = format!("{old}{}", new.replace("Start|End", "End|Start"));
    assert!(load(&[("a", reordered)], "").messages.starts_with("5: this header has other columns"));
}

#[test]
fn a_step_that_a_spreadsheet_saved_without_its_zero_is_no_job() {
    let log = export(
        "JobID;Account;Submit;Start;Elapsed;AllocTRES
7;ml;@1:00:00;@1:05:00;01:00:00;gres/gpu=1
7;ml;@1:05:01;@1:05:01;00:59:00;gres/gpu=1
",
        "",
    );
    assert_eq!(log.rows(), ["7 ml 0 3600 1000 1"]);
}

/// The GPUs, pods and model of a job on two nodes, and the caveats.
fn gpus(titles: &str, cells: &str, options: &str) -> (String, String) {
    let log = export(
        &format!("JobID|Account|Submit|Elapsed|NNodes|{titles}\n1|a|@1:00:00|00:01|2|{cells}"),
        options,
    );
    (log.rows()[0].replace("1 a 0 1 ", ""), log.trace.caveats.concat())
}

#[test]
fn gpus_are_found_in_every_field_that_may_have_them() {
    for (titles, cells, expected, caveat) in [
        ("AllocTRES", "gres/gpu:h100=4,gres/gpu=4", "4000 2 h100", ""),
        ("AllocTRES", "gres/gpu:h100=2,gres/gpu=4", "4000 2", ""),
        ("AllocTRES", "gres/gpu:t4=1,gres/gpu:a10=1", "2000 2 a10|t4", "Jobs that ran on several"),
        ("AllocTRES", "gres/gpu:a100_3g.20gb=3,gres/gpu=3", "1284 3 a100", "Jobs on MIG slices"),
        ("AllocTRES", "gres/gpu:2g.12gb=1,gres/gpu=1", "500 1", "Jobs on MIG slices"),
        ("AllocTRES", "gres/mps=50", "500 2", "Jobs that used MPS"),
        ("AllocTRES", "gres/shard=2", "0 2", "Jobs that held shards"),
        ("AllocTRES", "cpu=8", "0 2", "No row asks for a GPU"),
        ("AllocTRES|ReqTRES", "|gres/gpu=2", "2000 2", ""),
        ("AllocTRES|AllocGRES", "cpu=8|gpu:v100:4(IDX:0-1,3),mic:1", "4000 2 v100", ""),
        ("AllocGRES", "7696487:6", "6000 2", ""),
        ("ReqGRES", "gpu:4", "8000 2", ""),
        ("ReqGRES", "PER_JOB:gpu:4", "4000 2", ""),
    ] {
        let (found, caveats) = gpus(titles, cells, "");
        assert_eq!(found, expected, "{cells}");
        assert!(
            caveats.starts_with(caveat) && caveats.is_empty() == caveat.is_empty(),
            "{cells}: {caveats}"
        );
    }
    assert_eq!(gpus("AllocTRES", "gres/shard=2", "8"), ("250 2".into(), "".into()));
    assert_eq!(gpus("AllocTRES", "gres/gpu:t4=3", "gpu_model== pods=3").0, "3000 3");
}

#[test]
fn a_job_keeps_its_model_only_where_its_queue_can_give_it_that() {
    let queues = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: big}
spec: {nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: t4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: ml}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: t4, resources: [{name: nvidia.com/gpu, nominalQuota: 2}]}
        - {name: big, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
";
    let text = dated(
        "JobID|Account|Submit|Elapsed|AllocTRES
1|ml|@1:00:00|00:01|gres/gpu:h100=8
2|ml|@1:00:00|00:01|gres/gpu:t4=2
3|ml|@1:00:00|00:01|gres/gpu:t4=4
4|ml|@1:00:00|00:01|gres/gpu:v100=1
",
    );
    let log = load(&[("queues.yaml", queues), ("sacct.txt", &text)], "");
    assert_eq!(
        log.rows(),
        [
            "1 ml 0 1 8000 1 NVIDIA-H100-80GB-HBM3",
            "2 ml 0 1 2000 1 t4",
            "3 ml 0 1 4000 1",
            "4 ml 0 1 1000 1"
        ]
    );
    assert!(log.messages.contains("5: jobs that ran on `v100`"), "{}", log.messages);
    assert_eq!(log.trace.caveats.len(), 2);
}

#[test]
fn local_times_are_right_across_changes_of_the_clocks() {
    let header = "JobID|Account|Submit|Start|End|Elapsed|AllocTRES";
    let spring = format!(
        "{header}\n1|a|2026-03-29T01:00:00|2026-03-29T01:30:00|2026-03-29T03:30:00|01:00:00|gres/gpu=1
2|a|2026-03-29T01:59:00|2026-03-29T03:01:00|2026-03-29T03:02:00|00:01:00|gres/gpu=1"
    );
    let log = export(&spring, "Europe/Berlin duration=End-Start");
    assert_eq!(log.rows(), ["1 a 0 3600 1000 1", "2 a 3540 60 1000 1"]);
    assert_eq!((&*log.first_date(), &*log.messages), ("2026-03-29T00:00:00Z", ""));
    assert_eq!(details("s", &spring, "Europe/Berlin").0[1], "- 120 -");
    assert!(export(&spring, "").hints.contains("--time-zone"));

    let autumn = format!(
        "{header}\n1|a|2026-10-25T01:30:00|2026-10-25T02:30:00|2026-10-25T03:30:00|01:00:00|gres/gpu=1
2|a|2026-10-25T02:50:00|2026-10-25T02:10:00|2026-10-25T02:11:00|00:01:00|gres/gpu=1
3|a|2026-10-25T02:05:00|2026-10-25T02:05:00|2026-10-25T02:06:00|00:01:00|gres/gpu=1"
    );
    let log = export(&autumn, "Europe/Berlin");
    assert_eq!(log.rows(), ["1 a 0 3600 1000 1", "2 a 4800 60 1000 1", "3 a 5700 60 1000 1"]);
    assert_eq!(details("s", &autumn, "Europe/Berlin").0, ["- 7200 -", "- 1200 -", "- 0 -"]);
}

#[test]
fn times_may_be_numbers() {
    let header = "JobID|Account|Submit|Eligible|Start|Elapsed|Timelimit|AllocTRES";
    let unix =
        format!("{header}\n1|a|1772441000|1772442000|1772442060|06:00:00|12:00:00|gres/gpu=1");
    let days = format!("{header}\n1|a|46083.3|46083.375|46083.375694|0.25|0.5|gres/gpu=1");
    let options = "submit=eligible:spreadsheet duration=elapsed:d";
    for (text, options) in [(&unix, ""), (&days, options)] {
        let log = export(text, options);
        assert_eq!(
            (log.rows(), log.first_date()),
            (vec!["1 a 0 21600 1000 1".into()], "2026-03-02T09:00:00Z".into())
        );
        assert_eq!(details("s", text, options).0, ["- 60 43200"]);
    }
    assert!(export(&days, "").hints.contains("--column submit=eligible:spreadsheet"));
    assert!(
        export(&days, "submit=eligible:spreadsheet").hints.contains("--column duration=elapsed:d")
    );
    let elapsed = format!("{header}\n1|a|@1:00:00|@1:00:00|@1:00:00|0.25|0.5|gres/gpu=1");
    assert!(export(&elapsed, "").hints.contains("--column duration=Elapsed:d"));
}
