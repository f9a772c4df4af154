//! The bills of Slurm logs.

use serde_json::{Value, json};

use crate::Folder;
use crate::simulate::QUEUE;

/// A folder with an export in which `@` stands for the year and month.
fn export(text: &str) -> Folder {
    Folder::with(&[("queue.yaml", QUEUE), ("sacct.txt", &text.replace('@', "2026-03-"))])
}

fn answer(folder: &Folder, command: &str) -> Value {
    let text = folder.stdout(&format!("{command} --trace sacct.txt -o json"));
    serde_json::from_str(&text).expect("JSON")
}

/// Each row of a bill and then its total, as its names, its jobs and its GPU-hours.
fn bill(text: &str, options: &str) -> Vec<String> {
    let usage = answer(&export(text), &format!("usage {options}"));
    let line = |row: &Value| {
        let names = ["day", "queue", "model"].into_iter().filter_map(|it| row[it].as_str());
        let names: String = names.map(|it| format!("{it} ")).collect();
        format!("{names}{} {}", row["jobs"], row["gpuHours"].as_f64().expect("a number"))
    };
    usage["rows"].as_array().expect("rows").iter().chain([&usage]).map(line).collect()
}

const COMPONENTS: &str = "JobID|Account|Partition|Submit|Start|Elapsed|AllocTRES
9+0|ml|big|@01T19:00:00|@01T20:00:00|01:00:00|gres/gpu:h100=8,gres/gpu=8
9+1|viz|small|@01T19:00:00|@01T20:00:00|10:00:00|gres/gpu:t4=1,gres/gpu=1
9+2|ml|cpu|@01T19:00:00|@01T20:00:00|12:00:00|cpu=4
";

#[test]
fn each_component_is_billed_for_its_own_time_model_and_account() {
    assert_eq!(bill(COMPONENTS, "--by queue,model"), ["ml h100 1 8", "viz t4 1 10", "1 18"]);
    assert_eq!(
        bill(COMPONENTS, "--by queue --column queue=Partition"),
        ["big 1 8", "small 1 10", "1 18"]
    );
    assert_eq!(bill(COMPONENTS, "--by day"), ["2026-03-01 1 12", "2026-03-02 1 6", "1 18"]);
    assert_eq!(bill(COMPONENTS, "--by model --from 2026-03-02"), ["t4 1 6", "1 6"]);
    assert_eq!(bill(COMPONENTS, "--by model --until 90m"), ["h100 1 4", "t4 1 0.5", "1 4.5"]);
    let usage = answer(&export(COMPONENTS), "usage --price h100=3 --price t4=0.5");
    assert_eq!((&usage["cost"], &usage["unknown"]), (&json!(29.0), &Value::Null));
}

#[test]
fn components_are_replayed_as_one_gang_with_their_gpu_hours() {
    let summary = answer(&export(COMPONENTS), "simulate");
    assert_eq!((&summary["finished"], &summary["gpuHours"]), (&json!(1), &json!(18.0)));
}

#[test]
fn each_model_in_one_list_is_billed_apart() {
    let log = "JobID|Account|Partition|Submit|Elapsed|AllocTRES
1|ml|gpu|@01T00:00:00|07:00:00|gres/gpu:h100=2,gres/gpu:T4=1,gres/gpu=4
2|ml|gpu|@01T00:00:00|07:00:00|gres/gpu:a100=1,gres/gpu:a100_1g.5gb=2,gres/gpu:t4=1,gres/gpu=4
";
    assert_eq!(
        bill(log, "--by model"),
        ["T4 2 14", "a100 1 9", "default 1 7", "h100 1 14", "2 44"]
    );
    assert_eq!(bill(log, "--by model --column gpu_model=Partition"), ["gpu 2 44", "2 44"]);
}

#[test]
fn parts_of_a_gpu_add_up_to_a_whole_one() {
    let log = |count, list| {
        let rows = (0..count).map(|id| format!("{id}|research|@01T00:00:00|3600000|{list}\n"));
        format!("JobID|Account|Submit|ElapsedRaw|AllocTRES\n{}", rows.collect::<String>())
    };
    let slices = log(7, "gres/gpu:a100_1g.5gb=1,gres/gpu=1");
    assert_eq!(bill(&slices, "--by model"), ["a100 7 1000", "7 1000"]);
    assert_eq!(bill(&slices, "--by queue queue.yaml"), ["research 7 1000", "7 1000"]);
    assert_eq!(bill(&slices, "--by model --column gpus=AllocTRES:tres"), ["a100 7 1000", "7 1000"]);
    let shards = log(3, "gres/shard:l4=1,gres/shard=1");
    assert_eq!(bill(&shards, "--by model --shards-per-gpu 3"), ["l4 3 1000", "3 1000"]);
    assert_eq!(bill(&log(4, "gres/mps:l4=25"), "--by model"), ["l4 4 1000", "4 1000"]);
}

#[test]
fn all_runs_and_sizes_of_a_job_are_one_job() {
    let log = "JobID|User|Account|State|Submit|Start|Elapsed|AllocTRES
1|ana|requeued|REQUEUED|@01T00:00:00|@01T00:00:00|02:00:00|gres/gpu:t4=1
1|ana|requeued|COMPLETED|@01T02:00:00|@04T00:00:00|03:00:00|gres/gpu:h100=1
2|ana|resized|RESIZING|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=8
2|ana|resized|RESIZING|@01T00:00:00|@01T01:00:00|01:00:00|gres/gpu:t4=4
2|ana|resized|COMPLETED|@01T02:00:00|@01T02:00:00|05:00:00|gres/gpu:t4=2
3+0|ana|components|NODE_FAIL|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=2
3+1|ana|components|NODE_FAIL|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=1
3+0|ana|components|COMPLETED|@01T01:00:00|@02T00:00:00|01:00:00|gres/gpu:t4=2
3+1|ana|components|RUNNING|@01T01:00:00|@02T00:00:00|04:00:00|gres/gpu:t4=1
4_0|ana|array|COMPLETED|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=1
4_1|ana|array|REQUEUED|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=1
4_1|ana|array|COMPLETED|@01T01:00:00|@01T01:00:00|01:00:00|gres/gpu:t4=1
4_[2-9]|ana|array|PENDING|@01T00:00:00|Unknown|00:00:00|
5|ana|wrapped|COMPLETED|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu:t4=1
5|bo|wrapped|COMPLETED|@30T00:00:00|@30T00:00:00|01:00:00|gres/gpu:t4=1
";
    assert_eq!(
        bill(log, "--by queue"),
        ["array 2 3", "components 1 9", "requeued 1 5", "resized 1 22", "wrapped 2 2", "7 41"]
    );
}

#[test]
fn a_run_that_seems_to_start_during_the_one_before_is_no_step() {
    let log = "JobID|User|Account|Submit|Start|Elapsed|AllocTRES
1|ana|ml|@01T00:00:00|@01T00:00:00|01:00:00|gres/gpu=1
1|ana|ml|@01T00:59:59|@01T00:59:59|02:00:00|gres/gpu=1
";
    assert_eq!(bill(log, "--by queue"), ["ml 1 3", "1 3"]);
}

#[test]
fn a_run_is_billed_from_its_start_even_if_its_submission_was_moved_past_that() {
    let log = "JobID|Account|Submit|Start|Elapsed|AllocTRES
1|ml|@02T00:00:00|@01T22:00:00|02:00:00|gres/gpu=1
";
    assert_eq!(bill(log, "--by day"), ["2026-03-01 1 2", "1 2"]);
}

#[test]
fn a_run_without_a_start_is_billed_up_to_its_end() {
    let log = "JobID|Account|Submit|Start|End|Elapsed|AllocTRES
1|ml|@01T00:00:00||@03T01:00:00|03:00:00|gres/gpu=1
";
    for log in [log, &log.replace("Start|", "").replace("||", "|")] {
        assert_eq!(bill(log, "--by day"), ["2026-03-02 1 2", "2026-03-03 1 1", "1 3"]);
    }
}

#[test]
fn suspended_time_is_not_billed() {
    let log = "JobID|Account|Submit|Start|End|Suspended|AllocTRES|Elapsed
1|ml|@01T00:00:00|@01T00:00:00|@01T05:00:00|01:00:00|gres/gpu=2|04:00:00
";
    let without_elapsed = log.replace("|Elapsed", "").replace("|04:00:00", "");
    for log in [log, &without_elapsed] {
        let usage = answer(&export(log), "usage");
        assert_eq!((&usage["gpuHours"], &usage["unknown"]), (&json!(8.0), &Value::Null));
        assert_eq!(bill(log, "--by queue --column duration=End-Start"), ["ml 1 10", "1 10"]);
    }
    let days = export(&without_elapsed.replace("|01:00:00", "|0.041667"));
    assert!(days.refusal("usage --trace sacct.txt").contains("suspended time `0.041667`"));
}

#[test]
fn a_resize_in_the_first_second_is_billed_at_the_new_size() {
    let text = "JobID|Account|State|Submit|Start|Elapsed|AllocTRES
6|ml|RESIZING|@02T10:00:00|@02T10:00:00|00:00:00|gres/gpu=8
6|ml|COMPLETED|@02T10:00:00|@02T10:00:00|09:00:00|gres/gpu=1,gres/gpu:h100=1
";
    assert_eq!(bill(text, "--by model"), ["h100 1 9", "1 9"]);
}

#[test]
fn a_slice_is_a_part_of_the_slices_that_its_card_has() {
    let text = "JobID|Account|Submit|Start|Elapsed|AllocTRES
1|four|@02T10:00:00|@02T10:00:00|07:00:00|gres/gpu:nvidia_rtx_pro_6000_blackwell_1g.24gb=4
2|instances|@02T10:00:00|@02T10:00:00|07:00:00|gres/gpu:a100_1c.3g.20gb=3
3|unnamed|@02T10:00:00|@02T10:00:00|07:00:00|gres/gpu:4g.96gb=1
";
    assert_eq!(
        bill(text, "--by queue,model"),
        [
            "four nvidia_rtx_pro_6000_blackwell 1 7",
            "instances a100 1 3",
            "unnamed default 1 7",
            "3 17"
        ]
    );
}
