//! Trace rows, and the figures of the summary.

use serde_json::json;

use crate::cluster::*;

fn replay(docs: impl IntoIterator<Item = Doc>, csv: &str) -> quotum_views::Summary {
    Cluster::with_trace(docs, &[("jobs.csv", csv)]).summary()
}

#[test]
fn gpu_hours_are_split_into_owned_borrowed_and_lost() {
    let csv = "queue,submit,duration,gpus\nb,0,3h,6\ndefault/a,1h,1h,4\n";
    let summary = replay([queue("a", 4).reclaiming(), queue("b", 4)], csv);
    let b = &summary.queues[1].figures;
    assert_eq!(
        [b.owned_gpu_hours, b.borrowed_gpu_hours, b.lost_gpu_hours, b.gpu_hours],
        [16.0, 8.0, 6.0, 18.0]
    );
    assert_eq!((summary.duration_seconds, summary.total.evictions), (5.0 * 3600.0, 1));
    assert_eq!(summary.total.utilisation, Some(6.0 / 8.0));
}

#[test]
fn a_strict_head_blocks_and_a_best_effort_one_does_not() {
    let csv = "queue,submit,duration,gpus\nq,0,100,3\nq,10,100,4\nq,20,10,1\n";
    let waits = |strategy| {
        let total = replay([queue("q", 4).spec(json!({"queueingStrategy": strategy}))], csv).total;
        [total.mean_wait_seconds, total.median_wait_seconds, total.p95_wait_seconds]
    };
    assert_eq!(waits("StrictFIFO"), [90.0, 90.0, 180.0]);
    assert_eq!(waits("BestEffortFIFO"), [30.0, 0.0, 90.0]);
}

#[test]
fn a_newcomer_does_not_jump_the_queue_at_the_moment_room_appears() {
    let csv = "queue,submit,duration,gpus\nq,0,100,4\nq,10,100,4\nq,100,1000,3\n";
    assert_eq!(replay([queue("q", 4)], csv).total.p95_wait_seconds, 100.0);
}

#[test]
fn jobs_that_never_start_are_grouped_by_reason() {
    let csv = "name,queue,submit,duration,gpus,gpu_model\nbig,q,0,1,9,\nodd,q,0,1,1,t4\nfine,q,0,1,1,H100\n";
    let summary = replay([queue("q", 8)], csv);
    assert_eq!((summary.total.finished, summary.total.unfinished), (1, 2));
    let reasons: Vec<_> =
        summary.never_started.iter().map(|it| (&*it.examples[0], &*it.reason)).collect();
    assert_eq!(reasons, [("big", "NeverFits"), ("odd", "NeverFits")]);
}

#[test]
fn a_row_keeps_to_its_model_in_a_queue_that_comes_later() {
    let csv = "name,queue,submit,duration,gpus,gpu_model\nodd,q,0,1,1,t4\nfine,q,0,1,1,h100\n";
    let summary = replay([queue("q", 8).at(60)], csv);
    assert_eq!((summary.total.finished, summary.total.mean_wait_seconds), (1, 60.0));
    assert_eq!(summary.never_started[0].examples, ["odd"]);
}
