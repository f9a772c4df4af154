//! The Standard Workload Format.

use crate::log_files::load;

/// Lines of `job submit run processors requested status user`, with all 18 fields.
fn swf(lines: &[[i32; 7]]) -> String {
    let line = |[job, submit, run, processors, requested, status, user]: &[i32; 7]| {
        format!(
            "{job} {submit} 0 {run} {processors} -1 -1 {requested} -1 -1 {status} {user} 1 -1 -1 1 -1 -1\n"
        )
    };
    lines.iter().map(line).collect()
}

#[test]
fn a_job_that_ran_in_parts_counts_once() {
    let lines = [
        [1, 0, 80, 4, 4, 1, 7],
        [1, 0, 30, 4, 4, 2, 7],
        [1, -1, 50, 4, 4, 3, 7],
        [2, 5, 10, 2, 2, 2, 7],
        [2, -1, 20, 2, 2, 4, 7],
    ];
    let log = load(&[("a.swf", swf(&lines))], "");
    assert_eq!(log.rows(), ["1 7 0 80 4000 1", "2 7 5 30 2000 1"]);
    assert_eq!(log.trace.caveats, ["Jobs that ran in several parts are replayed in one piece: 2."]);
}

#[test]
fn minus_one_is_unknown() {
    let lines = [
        [1, 0, 9, 4, 4, 1, -1],
        [2, 0, 9, -1, 8, 1, 1],
        [3, 0, 9, -1, -1, 1, 1],
        [4, -1, 9, 1, 1, 1, 1],
    ];
    let log = load(&[("a.swf", swf(&lines))], "");
    assert_eq!(log.rows(), ["1 unknown 0 9 4000 1", "2 1 0 9 8000 1"]);
    assert_eq!(
        log.trace.caveats[2],
        "Rows whose submission, run time or processors are -1 are left out: 2."
    );
}

#[test]
fn a_start_date_places_a_log_among_others_that_have_dates() {
    let from = |date: i64, job| {
        format!("; Version: 2\n; UnixStartTime: {date}\n{}", swf(&[[job, 8, 9, 1, 1, 1, 7]]))
    };
    let (first, second) = (from(1_772_442_000, 1), from(1_772_445_600, 2));
    let dates = "name,queue,submit,duration,gpus\nc,a,2026-03-02 09:30,9,1\n";
    let log = load(&[("b.swf", &*second), ("a.swf", &first), ("c.csv", dates)], "");
    assert_eq!(log.rows(), ["1 7 8 9 1000 1", "c a 1800 9 1000 1", "2 7 3608 9 1000 1"]);
    assert_eq!(log.first_date(), "2026-03-02T09:00:00Z");
    let offsets = dates.replace("2026-03-02 09:30", "3");
    let log = load(&[("b.swf", second), ("c.csv", offsets)], "");
    assert_eq!(
        (log.rows(), &*log.first_date()),
        (vec!["c a 3 9 1000 1".into(), "2 7 8 9 1000 1".into()], "none")
    );
}
