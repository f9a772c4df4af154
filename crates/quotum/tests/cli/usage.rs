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

/// A log of one job that holds one GPU for all of the day on which Berlin's clocks go forward, and the next.
fn log_of_two_days() -> Folder {
    let log = "queue,submit,duration,gpus,gpu_model\na,2026-03-28T23:00:00Z,47h,1,H100-80GB\n";
    Folder::with(&[("jobs.csv", log)])
}

fn figure(options: &str, key: &str) -> Option<f64> {
    let text = log_of_two_days().stdout(&format!("usage --trace jobs.csv -o json {options}"));
    serde_json::from_str::<serde_json::Value>(&text).expect("JSON")[key].as_f64()
}

fn refusal(options: &str) -> String {
    log_of_two_days().refusal(&format!("usage --trace jobs.csv {options}"))
}

#[test]
fn two_prices_for_one_name_are_refused() {
    for (options, expected) in [
        ("--price h100=2 --price H100=3", r#"--price gives two prices for "h100", 2 and 3"#),
        ("--price a10-x=2 --price x_a10=3", r#"--price gives two prices for "a10-x", 2 and 3"#),
        ("--price 1 --price 1.5", "--price gives two prices for all other models, 1 and 1.5"),
        ("--lost-price t4=0 --lost-price t4=1", r#"--lost-price gives two prices for "t4""#),
        ("--price h100=2 --price 80gb=3", r#"for "H100-80GB", since "h100" and "80gb" fit it"#),
    ] {
        let message = refusal(options);
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(figure("--price h100=2 --price h100=2 --lost-price h100=0", "cost"), Some(94.0));
    assert_eq!(figure("--price h100=2 --price 80gb=3 --price h100-80gb=4", "cost"), Some(188.0));
}

#[test]
fn a_time_of_day_is_in_the_zone_of_the_report() {
    let hours = |bounds| figure(&format!("--time-zone Europe/Berlin {bounds}"), "gpuHours");
    assert_eq!(hours("--to 2026-03-29T08:00"), Some(7.0));
    assert_eq!(hours("--from 2026-03-29T08:00 --to 2026-03-30T08:30:00"), Some(24.5));
    assert_eq!(hours("--from 2026-03-29T08:00 --to 2026-03-29T07:00:00Z"), Some(1.0));
    assert_eq!(hours("--to 2026-03-29T08"), Some(7.0));
    assert_eq!(hours("--to 2026-03-29T02:30+01:00"), Some(2.5));
    assert_eq!(hours("--to 2026-03-29T09:00[Asia/Tokyo]"), Some(1.0));
    assert_eq!(figure("--to 2026-03-29T08:00", "gpuHours"), Some(9.0));
}

#[test]
fn a_time_of_day_is_in_the_zone_of_the_configuration() {
    let configuration = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nquotum: {timeZone: Asia/Tokyo}\n";
    let jobs = "queue,submit,duration,gpus\nresearch,0,9h,1\n";
    let folder =
        Folder::with(&[("queue.yaml", QUEUE), ("config.yaml", configuration), ("jobs.csv", jobs)]);
    let bounds = "--from 2026-01-01T10:00 --to 2026-01-01T03:00:00Z";
    let csv = folder.stdout(&format!("usage . --trace jobs.csv {bounds} --by queue -o csv"));
    assert_eq!(csv.lines().nth(1), Some("research,1,2.0000,2.0000,0.0000,0.0000,"));
}

#[test]
fn a_time_of_day_that_the_clocks_skip_or_repeat_is_refused() {
    for (bound, expected) in [
        ("--from 2026-03-29T02:30", "--from 2026-03-29T02:30:00 does not occur in Europe/Berlin"),
        ("--to 2026-10-25T02:30", "--to 2026-10-25T02:30:00 occurs twice in Europe/Berlin"),
    ] {
        let message = refusal(&format!("--time-zone Europe/Berlin {bound}"));
        assert!(message.contains(expected), "{message}");
    }
}
