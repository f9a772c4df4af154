//! Each scheduling policy, with starts that are worked out by hand.

use serde_json::json;

use crate::cluster::*;
use crate::racks::{IN_RACK, gang, placed, racks};

pub fn policy(doc: Doc, name: &str, value: &str) -> Doc {
    doc.annotated(&format!("quotum.dev/{name}"), value)
}

pub fn limited(job: Doc, seconds: i64) -> Doc {
    job.spec(json!({"activeDeadlineSeconds": seconds}))
}

/// A job that runs for the whole of its time limit.
pub fn full(name: &str, queue: &str, gpus: i64, seconds: i64) -> Doc {
    limited(job(name, queue, gpus), seconds).runs_for(seconds)
}

pub fn evictable(job: Doc) -> Doc {
    policy(job, "evictable", "true")
}

/// Each job's first start, in their order, with an `x` for each eviction.
pub fn starts(cluster: &mut Cluster) -> String {
    cluster.summary();
    let mut rows = cluster.job_rows();
    rows.sort_by_key(|it| (it.start.map(|it| it as i64), it.name.clone()));
    let each = rows.iter().map(|it| {
        let (name, start) = (it.name.trim_start_matches("default/"), it.start.unwrap_or(-1.0));
        format!("{name}@{start}{}", "x".repeat(it.evictions as usize))
    });
    each.collect::<Vec<_>>().join(" ")
}

fn reserving(queue: Doc) -> Doc {
    policy(queue, "reserve-after", "10s")
}

fn cohort() -> Doc {
    kueue("Cohort", "all", json!({}))
}

/// Half of a queue is held until 100, and a job that needs all of it has a reserved start from 11.
fn behind_large(more: impl IntoIterator<Item = Doc>) -> Cluster {
    let jobs = [full("first", "q", 4, 100), full("large", "q", 8, 50).at(1)];
    Cluster::new([reserving(queue("q", 8))].into_iter().chain(jobs).chain(more))
}

#[test]
fn a_job_is_backfilled_only_if_its_limit_ends_by_the_reserved_start() {
    // Both run for 10 seconds, which the engine must not know.
    let asking = |name, limit| limited(job(name, "q", 2), limit).runs_for(10).at(20);
    let unlimited = job("unlimited", "q", 1).runs_for(10).at(20);
    let mut cluster = behind_large([asking("long", 81), asking("short", 80), unlimited]);
    let message = cluster.at(25).pending_message("large");
    assert!(
        message.contains("Room is reserved for it, and it starts by 2026-01-01T00:01:40Z"),
        "{message}"
    );
    assert_eq!(starts(&mut cluster), "first@0 short@20 large@100 long@150 unlimited@150");
}

#[test]
fn the_maximum_execution_time_is_a_time_limit_too() {
    let label = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "80"}}});
    let mut cluster = behind_large([job("endless", "q", 4).with(label).at(20)]);
    assert_eq!(starts(&mut cluster), "first@0 endless@20x large@100");
    assert_eq!(
        reason(&cluster, "endless", "Evicted"),
        "DeactivatedDueToMaximumExecutionTimeExceeded"
    );
}

#[test]
fn an_evictable_job_runs_until_the_room_is_needed() {
    let mut cluster = behind_large([evictable(job("spare", "q", 4)).runs_for(500).at(20)]);
    assert_eq!(starts(&mut cluster), "first@0 spare@20x large@100");
}

#[test]
fn a_backfilled_job_cannot_take_back_what_it_said() {
    let spare = evictable(job("spare", "q", 2)).runs_for(500);
    let short = limited(job("short", "q", 2), 50).runs_for(500);
    let edits = [policy(spare.clone(), "evictable", "false"), limited(short.clone(), 900)];
    let docs = [spare.at(20), short.at(20)].into_iter().chain(edits.map(|it| it.at(30)));
    assert_eq!(behind_large(docs).at(100).running(), ["large"]);
}

#[test]
fn a_reserved_start_moves_earlier_when_a_job_ends_early() {
    let first = limited(job("first", "q", 4), 100).runs_for(40);
    let docs = [reserving(queue("q", 8)), first, full("large", "q", 8, 50).at(1)];
    assert_eq!(starts(&mut Cluster::new(docs)), "first@0 large@40");
}

#[test]
fn a_large_borrower_is_protected_from_small_ones_but_not_from_an_owner() {
    for configuration in [None, Some(fair_sharing())] {
        let play = |late_queue| {
            let queues = [reserving(cohort()), queue("owner", 8), queue("a", 0), queue("b", 0)];
            let jobs = [
                full("first", "b", 4, 100),
                full("large", "a", 8, 50).at(1),
                full("late", late_queue, 4, 200).at(20),
            ];
            starts(&mut Cluster::new(configuration.clone().into_iter().chain(queues).chain(jobs)))
        };
        assert_eq!(play("b"), "first@0 large@100 late@150");
        assert_eq!(play("owner"), "first@0 late@20 large@220");
    }
}

#[test]
fn the_nodes_of_a_reserved_start_are_kept_and_others_are_used() {
    let timed = |doc, seconds| limited(doc, seconds).runs_for(seconds);
    let docs = [
        reserving(queue("q", 100)),
        timed(gang("first", 5, &[IN_RACK]), 100),
        timed(gang("large", 8, &[IN_RACK]), 50).at(1),
        timed(gang("long", 3, &[IN_RACK]), 500).at(20),
        timed(gang("held", 3, &[IN_RACK]), 500).at(21),
    ];
    let mut cluster = racks(&[("n1", "r1", 8), ("n2", "r2", 4)], docs);
    assert_eq!(placed(cluster.at(30), "long"), "n2:3");
    assert_eq!(starts(&mut cluster), "first@0 long@20 large@100 held@150");
}

#[test]
fn a_restart_keeps_a_reserved_start() {
    let mut cluster = behind_large([full("long", "q", 4, 500).at(20)]);
    let promise = cluster.at(30).pending_message("large");
    let mut resumed = cluster.resume([]);
    assert_eq!(resumed.at(1).pending_message("large"), promise);
    assert_eq!(resumed.at(69).running(), ["first"]);
    assert_eq!(resumed.at(70).running(), ["large"]);
}

#[test]
fn shortest_first_serves_the_least_gpu_time_until_a_job_is_overdue() {
    let play = |reserve_after| {
        let queue = policy(queue("q", 4), "order", "shortest-first");
        starts(&mut Cluster::new([
            policy(queue, "reserve-after", reserve_after),
            full("first", "q", 4, 100),
            job("unlimited", "q", 3).runs_for(10).at(1),
            full("wide", "q", 4, 40).at(20),
            full("narrow", "q", 3, 50).at(30),
            full("urgent", "q", 4, 70).high().at(40),
        ]))
    };
    assert_eq!(play("never"), "first@0 urgent@100 narrow@170 wide@220 unlimited@260");
    assert_eq!(play("170s"), "first@0 urgent@100 narrow@170 unlimited@220 wide@230");
}

#[test]
fn the_past_runs_of_a_user_improve_a_time_limit() {
    let csv = "name,queue,user,submit,duration,gpus,time_limit\n\
        past,q,ada,0,10,1,1000\nfirst,q,bo,20,100,1,100\n\
        plain,q,bo,30,10,1,500\nstranger,q,cy,31,10,1,1000\nknown,q,ada,32,10,1,1000\n";
    let queue = policy(queue("q", 1), "order", "shortest-first");
    assert_eq!(
        starts(&mut Cluster::with_trace([queue], &[("jobs.csv", csv)])),
        "past@0 first@20 known@120 plain@130 stranger@140"
    );
}

#[test]
fn a_preemptor_is_woken_when_the_minimum_run_time_ends_and_keeps_the_free_room() {
    for configuration in [None, Some(fair_sharing())] {
        let docs = [
            queue("owner", 8).reclaiming(),
            policy(queue("b", 0), "min-run-time", "1m"),
            job("borrower", "b", 4).runs_for(500),
            job("own", "owner", 8).runs_for(10).at(10),
            job("newcomer", "b", 4).runs_for(500).at(30),
        ];
        let mut cluster = Cluster::new(configuration.into_iter().chain(docs));
        assert_eq!(starts(&mut cluster), "borrower@0x own@60 newcomer@70");
    }
}

#[test]
fn a_priority_above_the_maximum_neither_passes_nor_preempts() {
    let play = |most| {
        starts(&mut Cluster::new([
            policy(queue("q", 4).preempting(), "max-priority", most),
            job("first", "q", 4).runs_for(100),
            job("second", "q", 4).runs_for(100).at(1),
            job("urgent", "q", 4).runs_for(100).high().at(2),
        ]))
    };
    assert_eq!(play("0"), "first@0 second@100 urgent@200");
    assert!(play("1").starts_with("first@0x urgent@2 "));
}

#[test]
fn the_victim_that_loses_least_may_be_the_older_one() {
    let play = |order| {
        starts(&mut Cluster::new([
            policy(queue("q", 8).preempting(), "victim-order", order),
            job("saving", "q", 4).runs_for(900).checkpoint_every(100),
            job("newer", "q", 4).runs_for(900).at(200),
            job("urgent", "q", 4).runs_for(10).high().at(310),
        ]))
    };
    assert_eq!(play("newest"), "saving@0 newer@200x urgent@310");
    assert_eq!(play("least-loss"), "saving@0x newer@200 urgent@310");
}

#[test]
fn the_nearest_policy_counts_and_a_mistyped_one_is_not_set() {
    let play = |value| {
        starts(&mut Cluster::new([
            reserving(cohort()),
            policy(queue("q", 8), "reserve-after", value),
            full("first", "q", 4, 100),
            full("large", "q", 8, 50).at(1),
            full("late", "q", 4, 200).at(20),
        ]))
    };
    assert_eq!(play("never"), "first@0 late@20 large@220");
    assert_eq!(play("soon"), "first@0 large@100 late@150");
}

#[test]
fn a_running_jobs_deadline_can_be_moved_while_nobody_counts_on_it() {
    for (limit, end) in [(1000, 200.0), (50, 50.0)] {
        let running = limited(job("j", "q", 1), 100).runs_for(200);
        let mut cluster =
            Cluster::new([queue("q", 1), running.clone(), limited(running, limit).at(10)]);
        cluster.summary();
        assert_eq!(cluster.job_rows()[0].end, Some(end));
    }
}

#[test]
fn a_start_moves_when_an_owner_takes_its_room_with_an_evictable_job() {
    let mut cluster = Cluster::new([
        reserving(cohort()),
        queue("a", 8),
        queue("b", 8),
        full("first", "a", 8, 100),
        full("large", "a", 16, 50).at(1),
        evictable(full("own", "b", 8, 500)).at(20),
    ]);
    let message = cluster.at(21).pending_message("large");
    assert!(message.contains("starts by 2026-01-01T00:08:40Z"), "{message}");
}

#[test]
fn an_evictable_job_keeps_its_start_from_younger_ones() {
    for configuration in [None, Some(fair_sharing())] {
        let pool = reserving(cohort()).quota(&[(GPU, json!(16))]);
        let jobs = [
            full("first", "a", 16, 100),
            full("second", "a", 16, 100).at(1),
            evictable(full("third", "b", 12, 100)).at(2),
            full("fourth", "a", 8, 100).at(3),
        ];
        let docs =
            [pool, queue("a", 0), queue("b", 0)].into_iter().chain(jobs).chain(configuration);
        assert_eq!(starts(&mut Cluster::new(docs)), "first@0 second@100 third@200 fourth@300");
    }
}
