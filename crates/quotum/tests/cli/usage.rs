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

#[test]
fn a_dump_is_billed_from_its_ledger_and_a_missing_day_shows_in_the_csv() {
    let jobs = "queue,submit,duration,gpus,user\nresearch,0,60h,2,=ana\n";
    let folder = Folder::with(&[("queue.yaml", QUEUE), ("jobs.csv", jobs)]);
    let dump = folder.stdout("simulate queue.yaml --trace jobs.csv --objects -o json");
    let mut dump: serde_json::Value = serde_json::from_str(&dump).unwrap();
    dump["items"].as_array_mut().unwrap().retain(|it| it["data"]["from"] != "2026-01-02T00:00:00Z");
    let folder = Folder::with(&[("dump.json", &dump.to_string())]);
    assert_cmd_snapshot!(folder.quotum("usage dump.json --by day,user --price 2 -o csv"));
}

#[test]
fn a_slurm_log_is_billed_by_user_and_month_at_its_recorded_times() {
    let log = "JobID|User|Account|Submit|Start|End|State|AllocTRES\n\
        1|ana|lab|2026-02-27T00:00:00|2026-02-28T22:00:00|2026-03-01T03:00:00|COMPLETED|cpu=1,gres/gpu=2\n";
    let command = "usage --trace sacct.txt --time-zone Europe/Berlin --by month,user -o csv";
    let csv = Folder::with(&[("sacct.txt", log)]).stdout(command);
    let rows: Vec<_> = csv.lines().skip(1).collect();
    assert_eq!(
        rows,
        [
            "2026-02,ana,1,4.0000,4.0000,0.0000,0.0000,",
            "2026-03,ana,1,6.0000,6.0000,0.0000,0.0000,"
        ]
    );
}
