//! Times that are not seconds from the start, and jobs that outlast their log.

use crate::log_files::{Log, load};

fn submitted_at(times: &str, options: &str) -> Log {
    let rows: String = times.split(',').map(|it| format!("a,{it},60,1\n")).collect();
    load(&[("jobs.csv", format!("queue,submit,duration,gpus\n{rows}"))], options)
}

/// The first date, and the last submission in seconds.
#[track_caller]
fn period(log: &Log) -> (String, i64) {
    assert_eq!(log.errors, 0, "{}", log.messages);
    (log.first_date(), log.trace.rows.last().map_or(0, |it| it.submit_ms / 1000))
}

#[test]
fn dates_are_read_in_the_forms_that_can_be_nothing_else() {
    for (times, options) in [
        ("1772442000,1773046800", ""),
        ("1772442000000,1773046800000", ""),
        ("1772442000000,1773046800000", "submit=submit:ms"),
        ("1.772442e15,1.7730468e15", ""),
        ("1772442000000000000,1773046800000000000", ""),
        ("2026030209,2026030909", ""),
        ("20260302090000,20260309090000", ""),
        ("2026/3/2 9:00,2026-03-09 9:00:00", ""),
        ("46083.375,46090.375", "submit=submit:d"),
        ("46083.375,46090.375", "submit=submit:spreadsheet"),
        ("46083.416667,46090.416667", "submit=submit:spreadsheet Europe/Berlin"),
        ("2026-03-02 04:00,2026-03-09 05:00", "America/New_York"),
        ("2026-03-02T09:00:00Z,2026-03-09 09:00:00 UTC", "America/New_York"),
    ] {
        assert_eq!(
            period(&submitted_at(times, options)),
            ("2026-03-02T09:00:00Z".into(), 7 * 86_400),
            "{times}"
        );
    }
    assert_eq!(
        period(&submitted_at("20260228,20260301", "")),
        ("2026-02-28T00:00:00Z".into(), 86_400)
    );
    assert_eq!(
        period(&submitted_at("2026/2/28,2026/03/01", "")),
        ("2026-02-28T00:00:00Z".into(), 86_400)
    );
}

#[test]
fn numbers_that_are_unlikely_as_seconds_name_the_option_that_reads_them() {
    for (times, errors, option) in [
        ("46083.375,46090.5", 1, "--column submit=submit:spreadsheet"),
        ("46083,46084,46090", 1, "--column submit=submit:spreadsheet"),
        ("0,8980722000", 1, "--column submit=submit:ms"),
        ("0,900000000", 0, "--column submit=submit:ms"),
        ("1772442000,0,1773046800", 1, "leave the row out"),
        ("26/03/02", 1, "year first"),
    ] {
        let log = submitted_at(times, "");
        assert!(
            format!("{}{}", log.messages, log.hints).contains(option),
            "{times}: {}",
            log.hints
        );
        assert_eq!(log.errors, errors, "{times}");
    }
}

#[test]
fn plain_seconds_stay_seconds() {
    for (times, options, last) in [
        ("0,46083.375,46090", "", 46_090),
        ("43200", "", 43_200),
        ("43200,43260,43500", "", 43_500),
        ("41000.5,48000.25", "", 48_000),
        ("20260302,20260399", "", 20_260_399),
        ("46083.375,46090.5", "submit=submit:s", 46_090),
        ("1772442000", "submit=submit:s", 1_772_442_000),
    ] {
        let log = submitted_at(times, options);
        assert_eq!((period(&log), &*log.messages), (("none".into(), last), ""), "{times}");
    }
}

#[test]
fn a_difference_of_dates_takes_the_unit_of_the_submission() {
    let rules = "name==j duration=end-start";
    for (times, unit) in [
        ("1772442000000,1772442000000,1772463600000", ""),
        ("46083.375,46083.375,46083.625", "submit=submit:spreadsheet"),
    ] {
        let log = load(
            &[("a.csv", format!("queue,gpus,submit,start,end\na,1,{times}"))],
            &format!("{rules} {unit}"),
        );
        assert_eq!(log.rows(), ["j a 0 21600 1000 1"]);
    }
}

#[test]
fn a_job_that_outlasts_its_log_runs_from_its_start_or_to_its_end() {
    let text = "name,queue,gpus,created,scheduled,deleted
before,a,1,,,700
whole,a,1,,NaN,
inside,a,1,100,200,1000
after,a,1,300,400,
waited,a,1,500,,600
";
    let log = load(&[("a.csv", text)], "submit=created duration=deleted-scheduled");
    assert_eq!(
        log.rows(),
        [
            "before a 100 600 1000 1",
            "whole a 100 900 1000 1",
            "inside a 100 800 1000 1",
            "after a 300 600 1000 1"
        ]
    );
    assert_eq!(
        log.trace.caveats,
        [
            "Jobs that began before their log run from its start: 2.",
            "Jobs that were still running are cut short where their log ends: 2.",
            "Rows that never ran are left out: 1."
        ]
    );
}
