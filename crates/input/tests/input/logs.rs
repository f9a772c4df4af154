//! The logs of other schedulers, and rules for columns.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::log_files::{details, read};

#[test]
fn sacct_gives_its_jobs_and_says_what_it_leaves_out() {
    let log = "\
JobID|Account|Priority|Submit|Start|Elapsed|NNodes|Comment|AllocTRES
1|Vision_Lab|4294967295|2026-01-01T00:00:00|2026-01-01T00:00:05|1-01:00:00|2|\"open|cpu=8,gres/gpu:a100=4,gres/gpu=4
1.batch|||2026-01-01T00:00:05|2026-01-01T00:00:05|1-01:00:00|1||cpu=8
2|nlp|1|2026-01-01T00:00:01|Unknown|00:00:00|1||
3_7|nlp|1|2026-01-01T00:00:02|2026-01-01T00:00:02|00:00:10|2||gres/gpu:t4=1,gres/gpu:v100=2,gres/gpumem=1G";
    let (rows, messages) = read("sacct.txt", log.as_bytes(), "");
    assert_eq!(rows, ["1 vision-lab 0 90000000 4000 2 a100", "3_7 nlp 2000 10000 3000 1 t4|v100"]);
    assert_eq!(
        messages,
        "3: rows that are steps of a job are left out: 1, from this one on\n4: rows that never ran are left out: 1, from this one on\n"
    );
}

#[test]
fn swf_may_be_gzipped_and_take_another_team() {
    let log = "; A header\n  1  8 0 30 4 -1 -1 4 60 -1 1 7 2 -1 -1 1 -1 -1\n  2  9 0 -1 4 -1 -1 4 60 -1 5 7 2 -1 -1 1 -1 -1\n";
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(log.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    assert_eq!(read("a.swf", log.as_bytes(), "").0, ["1 7 8000 30000 4000 1"]);
    assert_eq!(read("a.swf.gz", &zipped, "queue=group").0, ["1 2 8000 30000 4000 1"]);
    assert!(read("a.swf.gz", &zipped[..20], "").1.starts_with("0: cannot read"));
}

#[test]
fn rules_convert_combine_and_fill_in_columns() {
    let log = b"Job Id,at,from,to,n,share\na,1500,10,70,2,250\nb,2500,,80,1,1000\n";
    let rules = "name=job_id queue=={file} submit=at:ms duration=to-from gpus=n*share:milli pods=2";
    assert_eq!(
        read("team.csv", log, rules),
        (
            vec!["a team 1500 60000 500 2".into()],
            "3: rows that never ran are left out: 1, from this one on\n".into()
        )
    );
    let (_, mistakes) = read("team.csv", log, "name=job_id queue=main submit=at:sec");
    assert!(
        mistakes.contains("no column `main`") && mistakes.contains("no column `at:sec`"),
        "{mistakes}"
    );
    assert_eq!(
        read("team.csv", log, "queue==a submit=at duration=to gpus=n*job_id").1.lines().next(),
        Some("2: gpus: `2 * a` is not a number of gpus")
    );
}

#[test]
fn sacct_from_a_spreadsheet_reads_the_same_and_a_damaged_row_is_an_error() {
    let log = "JobID|Account|Submit|Elapsed|AllocTRES\n1|a|2026-01-01T00:00:00|00:01:00|cpu=8,gres/gpu=4\n1.batch||2026-01-01T00:00:00|00:01:00|cpu=8\n";
    let quoted = format!("\"{}\"", log.trim().replace('|', "\",\"").replace('\n', "\"\n\""));
    for saved in [log.replace('|', ";"), log.replace("JobID", "jobidraw"), quoted] {
        assert_eq!(read("s.txt", saved.as_bytes(), "").0, ["1 a 0 60000 4000 1"], "{saved}");
    }
    for (from, to, words) in [
        ("|cpu=8,gres/gpu=4", "", "fewer cells"),
        ("gres/gpu=4", "gres/gp", "not a number of gpus"),
        ("a|2026-01-01T00:00:00", "a|46023.41", "a spreadsheet's number"),
    ] {
        let messages = read("s.txt", log.replace(from, to).as_bytes(), "").1;
        assert!(messages.contains(words), "{messages}");
    }
}

#[test]
fn teams_stay_apart_and_a_rule_decides_what_is_read() {
    let log =
        "queue,submit,from,to,gpus\n视觉,0,2026-01-01 00:00,2026-01-01 02:00,1\n语音,0,0,2,1\n";
    let rows = read("a.csv", log.as_bytes(), "name==j duration=to-from:h").0;
    assert!(rows.iter().all(|it| it.starts_with("j team-") && it.ends_with(" 0 7200000 1000 1")));
    assert_ne!(rows[0], rows[1]);
    let swf = b"1 8 0 30 -1 -1 -1 4 60 -1 1 7 2 -1 -1 1 -1 -1\n";
    assert_eq!(read("a.swf", swf, "gpus=requested_processors").0, ["1 7 8000 30000 4000 1"]);
}

#[test]
fn users_waits_and_time_limits_are_kept() {
    assert_eq!(size_of::<quotum_input::Row>(), 48);
    let csv =
        "queue,submit,duration,gpus,user,start,time_limit\na,1000,9,1,ann,4000,2h\na,2000,9,1,,,\n";
    assert_eq!(
        details("a.csv", csv, ""),
        (vec!["ann 3000 7200".into(), "- - -".into()], "".into())
    );
    assert_eq!(details("a.csv", csv, "submit=submit:ms").0, ["ann 3 7200", "- - -"]);
    assert_eq!(details("a.csv", csv, "wait=start-submit:m").0, ["ann 180000 7200", "- - -"]);
    assert_eq!(details("a.csv", csv, "submit=duration start=duration").0[0], "ann - 7200");
    let sacct = "JobID|User|Submit|Start|Elapsed|Timelimit|AllocTRES
1|bo|2026-01-01T00:00:00|2026-01-01T00:01:00|00:00:09|1-00:00:00|gres/gpu=1
2|bo|2026-01-01T00:00:00|2026-01-01T00:00:00|00:00:09|UNLIMITED|gres/gpu=1
3|cy|2026-01-01T00:00:00|2026-01-01T00:00:07|00:00:09|Partition_Limit|gres/gpu=1";
    assert_eq!(details("s", sacct, "").0, ["bo 60 86400", "bo 0 -", "cy 7 -"]);
    let raw = sacct.replace("Timelimit", "TimelimitRaw").replace("1-00:00:00", "90");
    assert_eq!(details("s", &raw, "").0, ["bo 60 5400", "bo 0 -", "cy 7 -"]);
    let swf = "1 8 5 30 4 -1 -1 4 60 -1 1 7 2 -1 -1 1 -1 -1\n2 9 -1 30 4 -1 -1 4 -1 -1 1 -1 2 -1 -1 1 -1 -1";
    assert_eq!(details("a.swf", swf, "").0, ["7 5 60", "- - -"]);
}

#[test]
fn a_detail_that_cannot_be_used_is_no_error() {
    let (rows, messages) =
        details("a.csv", "queue,submit,duration,gpus,wait,wait\na,0,9,1,yes,no\n", "");
    assert_eq!(rows, ["- - -"]);
    assert!(messages.starts_with("2: cells of `wait` that cannot be used"), "{messages}");
}

#[test]
fn a_team_is_the_same_however_its_letters_are_encoded() {
    let log = "queue,submit,duration,gpus,name\nCaf\u{e9},0,1,1,j\nCafe\u{301},0,1,1,j\nml,1,1,1,j\n\u{ff4d}\u{ff4c},1,1,1,j\n";
    let rows = read("a.csv", log.as_bytes(), "").0;
    assert_eq!((&rows[0], &*rows[3]), (&rows[1], "j ml 1000 1000 1000 1"));
}

#[test]
fn checkpoints_and_evictability_are_kept() {
    let csv = "queue,submit,duration,gpus,user,checkpoint_every,evictable\n\
        research,0,9,1,ann,30m,YES\nresearch,1,9,1,bo,90,0\nresearch,2,9,1,ann,0,True\nresearch,3,9,1,,soon,maybe\n";
    let loaded = quotum_input::load_text(&[("in.yaml", crate::QUEUES)], &[("a.csv", csv)]);
    let trace = &loaded.scenario.trace;
    let rows = trace.rows.iter();
    let rows: Vec<_> = rows
        .map(|it| (trace.user_index(it), trace.checkpoint_every_ms(it), trace.is_evictable(it)))
        .collect();
    let expected = [
        (Some(0), Some(1_800_000), true),
        (Some(1), Some(90_000), false),
        (Some(0), None, true),
        (None, None, false),
    ];
    assert_eq!(rows, expected);
    assert_eq!((loaded.diagnostics.error_count(), loaded.diagnostics.warning_count()), (0, 2));
}
