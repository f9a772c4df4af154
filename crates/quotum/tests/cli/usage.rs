use insta_cmd::assert_cmd_snapshot;

use crate::Folder;
use crate::simulate::QUEUE;

fn folder() -> Folder {
    let queue = QUEUE.replace("name: research", "name: '007'");
    Folder::with(&[
        ("queue.yaml", &queue),
        ("jobs.csv", "queue,submit,duration,gpus\n007,0,2h,8\n007,0,90m,4\n"),
    ])
}

#[test]
fn a_table_with_prices() {
    assert_cmd_snapshot!(folder().quotum("usage queue.yaml --trace jobs.csv --price h100=2.5"));
}

#[test]
fn a_period_as_json() {
    assert_cmd_snapshot!(folder().quotum(
        "usage queue.yaml --trace jobs.csv --to 2026-01-01T01:00:00Z --price a100=1 -o json"
    ));
}

#[test]
fn a_name_stays_text_in_csv() {
    let csv = folder().stdout("usage queue.yaml --trace jobs.csv --by queue -o csv");
    let header = "queue,jobs,gpuHours,ownedGpuHours,borrowedGpuHours,lostGpuHours,cost";
    assert_eq!(csv, format!("{header}\n'007,2,22.0000,22.0000,0.0000,0.0000,\n"));
}

#[test]
fn a_bad_price_is_a_usage_error() {
    assert_cmd_snapshot!(folder().quotum("usage queue.yaml --price h100=NaN"));
}

#[test]
fn a_recorded_run_is_billed_beyond_its_time_limit() {
    let folder =
        Folder::with(&[("jobs.csv", "queue,submit,duration,gpus,time_limit\na,0,3h,2,1h\n")]);
    let csv = folder.stdout("usage --trace jobs.csv --by queue -o csv");
    assert_eq!(csv.lines().nth(1), Some("a,1,6.0000,6.0000,0.0000,0.0000,"));
}
