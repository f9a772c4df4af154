use quotum_input::limits::MAX_TRACE_LINES;
use quotum_input::{Demand, Loaded, Priority, QueueRef, Trace, load_text};

use crate::{QUEUES, brief, clean};

const HEADER: &str = "queue,submit,duration,gpus";

fn load(text: &str) -> Loaded {
    load_text(&[("queues.yaml", QUEUES)], &[("jobs.csv", text)])
}

fn names_and_submits(trace: &Trace) -> Vec<String> {
    trace.rows.iter().map(|row| format!("{} at {}", trace.name(row), row.submit_ms)).collect()
}

#[test]
fn every_column_is_read() {
    let header = "name,queue,submit,duration,gpus,pods,priority,cpu,memory,gpu_model,topology";
    let text = format!(
        "{header}\nbert,vision/training,1.2345,1h30m,16,2,urgent,500m,1Gi,H100,rack\n,research,2,0,0,,-3\n"
    );
    let trace = clean(load(&text)).trace;
    let rows: Vec<_> = trace
        .rows
        .iter()
        .map(|row| (row.duration_ms, row.queue, row.demand, row.priority))
        .collect();
    assert_eq!(rows, [(5_400_000, 0, 0, Priority::Class(0)), (0, 1, 1, Priority::Value(-3))]);
    assert_eq!(trace.priority_classes, ["urgent"]);
    assert_eq!(names_and_submits(&trace), ["bert at 1235", "jobs.csv:3 at 2000"]);
    let local = QueueRef::Local { namespace: "vision".into(), name: "training".into() };
    assert_eq!(trace.queues, [local, QueueRef::Cluster("research".into())]);
    let demand = Demand {
        pods: 2,
        milli_gpus: 16_000,
        cpu: "500m".parse().ok(),
        memory: "1Gi".parse().ok(),
        gpu_model: Some("H100".into()),
        topology: Some("rack".into()),
        recorded_gpus: Vec::new(),
    };
    assert_eq!(trace.demands[0], demand);
}

#[test]
fn files_are_merged_by_submission_and_ties_keep_their_order() {
    let first = format!("{HEADER}\r\nresearch,9,1,4\r\n\r\n# late\r\nresearch,5,1,4.0\r\n");
    let second = format!("# more\n{HEADER}\nresearch,5,1,4\nresearch,0,1,4");
    let trace =
        clean(load_text(&[("queues.yaml", QUEUES)], &[("a", &first), ("b", &second)])).trace;
    assert_eq!(
        names_and_submits(&trace),
        ["b:4 at 0", "a:5 at 5000", "b:3 at 5000", "a:2 at 9000"]
    );
    assert_eq!((trace.queues.len(), trace.demands.len()), (1, 1));
}

#[test]
fn a_spreadsheets_spelling_reads_as_a_clean_file() {
    for text in [
        "\u{feff} GPUs ,Duration,user,SUBMIT,queue,,\n,,,\n4.0,60,ann,1,research,,\n",
        "queue;submit;duration;gpus\nresearch;1;60;4\n# the end",
        "queue,submit,duration,gpus,pods\nresearch,1E+00,6.00E+01,4E+00,2.00E+00\n",
        "queue\tsubmit\tduration\tgpus\nresearch\t1s\t1m\t4\n",
        "\"queue\", \"submit\",duration,gpus,notes\n\"research\", \"1\",6e1,4,\"two\n\"\"lines\"\"\"\n",
        "queue,submit,duration,gpus\nresearch,1,60,4\nqueue,submit,duration,gpus\n",
    ] {
        let trace = clean(load(text)).trace;
        let rows: Vec<_> = trace.rows.iter().map(|row| (row.submit_ms, row.duration_ms)).collect();
        assert_eq!((rows, trace.demands[0].milli_gpus), (vec![(1000, 60_000)], 4000), "{text}");
    }
}

#[test]
fn dates_count_from_the_earliest() {
    let dates = ["2026-03-01T02:00:01+02:00", "2026-03-01 00:00:00.25", "2026-03-01"];
    let rows = dates.map(|date| format!("research,{date},1,1\n")).concat();
    let trace = clean(load(&format!("{HEADER}\n{rows}"))).trace;
    assert_eq!(trace.first_date.unwrap().to_string(), "2026-03-01T00:00:00Z");
    assert_eq!(
        names_and_submits(&trace),
        ["jobs.csv:4 at 0", "jobs.csv:3 at 250", "jobs.csv:2 at 1000"]
    );
}

#[test]
fn a_bad_cell_is_underlined() {
    let loaded = load(&format!("name,{HEADER}\n\"a, b\",reserch,0,1,1\n"));
    insta::assert_snapshot!(loaded.diagnostics.render(false), @r#"
    error: queue: there is no ClusterQueue `reserch`
     --> jobs.csv:2:8
      |
    2 | "a, b",reserch,0,1,1
      |        ^^^^^^^
      |
      = help: did you mean `research`?
    "#);
}

#[test]
fn a_topology_must_name_a_level() {
    for cell in ["preferred:", "required:", "prefered:rack"] {
        let report = brief(&load(&format!("{HEADER},topology\nresearch,0,1,1,{cell}\n")));
        assert!(report.starts_with(&format!("error: topology: `{cell}` is not a")), "{report}");
    }
}

#[test]
fn every_bad_cell_is_reported() {
    let text = "\
queue,submit,duration,gpus,pods,priority,memory
research,-1,soon,1/2,0,urgnet,16GB
training,0,1e12,3,2,9999999999
research,2026-01-01,1
research,01/02/2026,1,1
research,0,1,1,1,1,1,1
research,0,\"1,1
research,0,1,1
";
    insta::assert_snapshot!(brief(&load(text)), @r#"
    error: submit: `-1` is negative
     --> jobs.csv:2:10
      = help: times count from zero
    error: duration: `soon` is not a time
     --> jobs.csv:2:13
      = help: write seconds, such as `5400` or `0.25`, or give a unit, such as `1h30m`
    error: gpus: `1/2` is not a number of gpus
     --> jobs.csv:2:18
      = help: write a number from 0 to a billion, such as `8` or `0.5`
    error: pods: `0` is not a number of pods
     --> jobs.csv:2:22
      = help: write a whole number from 1 to 1000000
    error: priority: there is no priority class `urgnet`
     --> jobs.csv:2:24
      = help: did you mean `urgent`?
    error: memory: `16GB` is not a quantity
     --> jobs.csv:2:31
      = help: write it as Kubernetes does, such as `8`, `500m` or `64Gi`
    error: queue: there is no ClusterQueue `training`
     --> jobs.csv:3:1
      = help: did you mean `vision/training`?
    error: duration: `1e12` is more than 100 years
     --> jobs.csv:3:12
      = help: check the unit; a number of milliseconds is written `1500ms`
    error: gpus: 3 cannot be divided among 2 pods
     --> jobs.csv:3:17
      = help: `gpus` is the whole job's, and every pod gets as many whole ones, or the same part of one
    error: priority: `9999999999` is not a priority
     --> jobs.csv:3:21
      = help: write a whole number that fits in 32 bits, or the name of a priority class
    error: submit: `2026-01-01` mixes dates with offsets from the start
     --> jobs.csv:4:10
      = help: write every `submit` of every trace the same way
    error: gpus: no value
     --> jobs.csv:4:22
      = help: fill it in, or start the line with `#` to leave the row out
    error: submit: `01/02/2026` is not a date
     --> jobs.csv:5:10
      = help: write dates with the year first, such as `2026-01-31T09:00:00Z` or `2026-01-31 09:00`
    error: the row has more cells than the header
     --> jobs.csv:6:22
      = help: put quotes around a value that contains the separator
    error: this quote is not closed
     --> jobs.csv:7:12
      = help: close it, and write a quote inside a value as `""`
    "#);
}

#[test]
fn header_mistakes_name_their_cause() {
    let headers = ["", HEADER, "research,0,1,1", "March\nqueue,submit_time,gpu,priorty,Queue"];
    insta::assert_snapshot!(headers.map(|header| brief(&load(header))).join("\n"), @"
    error: the trace jobs.csv is empty
     = help: a trace starts with a header such as `queue,submit,duration,gpus`; `--column submit=TITLE` takes another title
    warning: the trace jobs.csv has no rows
    error: this line names none of a trace's columns
     --> jobs.csv:1:1
      = help: a trace starts with a header such as `queue,submit,duration,gpus`; `--column submit=TITLE` takes another title
    warning: this line is above the header, and is passed over
     --> jobs.csv:1:1
      = help: start it with `#` to make it a comment
    error: the trace has no `duration` column
     --> jobs.csv:2:1
      = help: a trace starts with a header such as `queue,submit,duration,gpus`; `--column submit=TITLE` takes another title
    error: the trace has no `submit` column
     --> jobs.csv:2:7
      = help: if this is it, rename it or add `--column submit=submit_time`
    error: the trace has no `gpus` column
     --> jobs.csv:2:19
      = help: if this is it, rename it or add `--column gpus=gpu`
    warning: the column `priorty` is passed over
     --> jobs.csv:2:23
      = help: did you mean `priority`?
    error: the column `queue` appears twice
     --> jobs.csv:2:31
      = help: rename or remove one
    ");
}

#[test]
fn a_name_that_starts_like_a_comment_is_not_dropped_in_silence() {
    insta::assert_snapshot!(brief(&load(&format!("name,{HEADER}\n#12,research,0,1,1\n# 13,research,0,1,1\nb,research,0,1,1\n"))), @"
    warning: this row starts with `#`, and is read as a comment
     --> jobs.csv:2:1
      = help: if it is a job, put its name in quotes; if not, put a space after the `#`
    ");
}

#[test]
fn a_point_that_may_mark_thousands_is_refused() {
    insta::assert_snapshot!(brief(&load("queue;submit;duration;gpus\nresearch;0.125;3.600;1\n")), @"
    error: duration: `3.600` is ambiguous: where `;` separates cells, a point may mark thousands
     --> jobs.csv:2:16
      = help: save the file without thousands separators, or separate its cells with commas
    ");
}

#[test]
fn too_long_a_trace_is_refused_before_it_is_parsed() {
    let loaded = load(&"\n".repeat(MAX_TRACE_LINES + 1));
    assert!(brief(&loaded).starts_with("error: the traces have more than 20000000 lines"));
}
