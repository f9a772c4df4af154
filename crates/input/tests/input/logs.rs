//! The logs of other schedulers, and rules for columns.

use std::io::Write;

use flate2::write::GzEncoder;
use quotum_input::{Inputs, QueueRef};

/// Each row as `name queue submit duration gpus pods`, and the messages.
fn read(name: &str, bytes: &[u8], columns: &str) -> (Vec<String>, String) {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).expect("a writable folder");
    let columns: Vec<_> =
        columns.split_whitespace().map(|it| it.parse().expect("a rule")).collect();
    let loaded = Inputs { traces: &[path], columns: &columns, ..Inputs::default() }.load();
    let trace = loaded.scenario.trace;
    let rows = trace.rows.iter().map(|row| {
        let (demand, name) = (&trace.demands[row.demand as usize], trace.name(row));
        let QueueRef::Cluster(queue) = &trace.queues[row.queue as usize] else {
            panic!("a LocalQueue")
        };
        let name = name.rsplit('/').next().unwrap_or_default();
        format!(
            "{name} {queue} {} {} {} {}",
            row.submit_ms, row.duration_ms, demand.milli_gpus, demand.pods
        )
    });
    let findings = loaded
        .diagnostics
        .findings()
        .map(|it| format!("{}: {}\n", it.origin.map_or(0, |it| it.line), it.message));
    (rows.collect(), findings.collect())
}

#[test]
fn sacct_gives_its_jobs_and_says_what_it_leaves_out() {
    let log = "\
JobID|Account|Priority|Submit|Start|Elapsed|NNodes|Comment|AllocTRES
1|Vision_Lab|4294967295|2026-01-01T00:00:00|2026-01-01T00:00:05|1-01:00:00|2|\"open|cpu=8,gres/gpu:a100=4,gres/gpu=4
1.batch|||2026-01-01T00:00:05|2026-01-01T00:00:05|1-01:00:00|1||cpu=8
2|nlp|1|2026-01-01T00:00:01|Unknown|00:00:00|1||
3_7|nlp|1|2026-01-01T00:00:02|2026-01-01T00:00:02|00:00:10|2||gres/gpu:t4=1,gres/gpu:v100=2,gres/gpumem=1G";
    let (rows, messages) = read("sacct.txt", log.as_bytes(), "");
    assert_eq!(rows, ["1 vision-lab 0 90000000 4000 2", "3_7 nlp 2000 10000 3000 1"]);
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
