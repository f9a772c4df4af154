//! Crashes, lost watches and clocks.

use quotum_api::Kind;
use quotum_ledger::Millis;
use serde_json::{Value, json};

use crate::cluster::*;

#[test]
fn pods_that_outlast_an_outage_count_in_full_and_the_others_are_a_gap() {
    let mut cluster = Cluster::new(json!({}));
    for name in ["stays", "ends", "vanishes"] {
        cluster.put(with(
            pod(name, json!({GPU: 1}), 0),
            json!({"metadata": {"annotations": {"quotum.dev/created-by": name}}}),
        ));
    }
    cluster.at(HOUR).kill().start().kill();
    cluster.at(2 * HOUR).edit("ends", ended(json!({}), 2 * HOUR)).delete("vanishes");
    cluster.at(26 * HOUR).put(ended(pod("brief", json!({GPU: 4}), 3 * HOUR), 25 * HOUR)).start();
    cluster.at(27 * HOUR).delete("stays").at(28 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| it.user.to_string()),
        [": 88 0 0", "ends: 2 0 0", "stays: 27 0 0", "vanishes: 1 0 0"]
    );
    assert!(
        matches!(cluster.gaps()[..], [(3450..=3540, end)] if end == 26 * HOUR),
        "{:?}",
        cluster.gaps()
    );
    let records = cluster.records();
    let unobserved: f64 =
        records.pages().flat_map(|it| it.hardware.values()).map(|it| it.unobserved.hours()).sum();
    assert_eq!(unobserved.round(), 8.0 * 25.0 - 88.0 - 1.0 - 25.0);
}

#[test]
fn a_crash_at_any_write_around_midnight_neither_loses_nor_repeats_a_second() {
    for writes in 0..8 {
        let mut cluster = Cluster::new(json!({}));
        cluster.put(workload("j", 0, 0)).put(job_pod("j", "long", 2, 0)).at(DAY - 20);
        cluster.writes_left = writes;
        cluster
            .put(job_pod("j", "short", 2, DAY - 20))
            .at(DAY + 16)
            .edit("short", ended(json!({}), DAY + 16));
        cluster.at(DAY + 50).kill().writes_left = usize::MAX;
        cluster.start().at(DAY + 55).kill().start();
        cluster.at(2 * DAY).edit("long", ended(json!({}), 2 * DAY)).at(3 * DAY);
        assert_eq!(cluster.hours(), ["q: 96 0.02 0"], "after {writes} writes");
        let records = cluster.records();
        let span = records.span().expect("a ledger");
        let held: i64 = records.rows_in(&span).map(|it| i64::from(it.used.held)).sum();
        let jobs: u64 = records.rows_in(&span).map(|it| it.jobs_from(span.start, &[])).sum();
        assert_eq!((held, jobs), (2000 * (2 * DAY + 36), 1), "after {writes} writes");
    }
}

#[test]
fn an_eviction_during_an_outage_loses_the_run_even_if_the_job_runs_again() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "first", 2, 0)).at(HOUR).kill();
    cluster.at(2 * HOUR).edit("first", ended(json!({}), 2 * HOUR));
    cluster.at(3 * HOUR).put(workload("j", 3 * HOUR, 1)).put(job_pod("j", "second", 2, 3 * HOUR));
    cluster.at(4 * HOUR).start().at(6 * HOUR).delete("second").at(7 * HOUR);
    assert_eq!(cluster.hours(), ["q: 6 0 4"]);
}

#[test]
fn a_pod_whose_workload_was_deleted_during_an_outage_stays_in_its_queue() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 2, 0)).at(HOUR).kill().delete("job-j");
    assert_eq!(
        cluster.at(2 * HOUR).start().at(3 * HOUR).delete("p").at(4 * HOUR).hours(),
        ["q: 6 0 0"]
    );
}

/// A cluster whose LocalQueue `lq` feeds its queue, which admits the namespaces that this selects.
fn with_local_queue(selector: Value) -> Cluster {
    let mut cluster = Cluster::new(json!({}));
    cluster.edit("q", json!({"spec": {"namespaceSelector": selector}}));
    cluster.put(object(KUEUE, "LocalQueue", "lq", json!({"spec": {"clusterQueue": "q"}})));
    cluster
}

fn pod_of_local_queue(started: i64) -> Value {
    let labels = json!({"kueue.x-k8s.io/local-queue-name": "lq"});
    with(job_pod("j", "p", 4, started), json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_pod_whose_admission_came_and_went_in_an_outage_is_in_the_queue_that_its_local_queue_feeds() {
    let hours = |selector, workload: Option<Value>| {
        let mut cluster = with_local_queue(selector);
        cluster.kill().at(HOUR).put(pod_of_local_queue(HOUR));
        workload.into_iter().for_each(|it| _ = cluster.put(it));
        cluster.at(2 * HOUR).start().at(3 * HOUR).delete("p").at(4 * HOUR);
        cluster.hours_by(|it| format!("{} {} {}", it.cohort, it.queue, it.flavor))
    };
    assert_eq!(hours(json!({}), None), ["all q h100: 4 4 0"]);
    let evicted = with(evicted("j", HOUR + 60), json!({"spec": {"queueName": "lq"}}));
    assert_eq!(hours(json!({}), Some(evicted)), ["all q h100: 0 0 8"]);
    assert_eq!(hours(json!({"matchLabels": {"team": "other"}}), None), ["  : 8 0 0"]);
}

#[test]
fn a_new_leader_counts_such_a_pod_in_its_first_head_and_no_gap_precedes_the_ledger() {
    let mut cluster = with_local_queue(json!({}));
    cluster.kill().at(10).put(pod_of_local_queue(10)).at(46).start();
    assert_eq!(cluster.hours(), ["q: 0.02 0.02 0"]);
    assert_eq!(
        cluster.records().head.expect("a head").checkpoint.open.gaps[0].start,
        Millis::of(time(0))
    );
}

#[test]
fn a_pod_that_only_claims_an_admission_stays_unqueued_through_a_restart() {
    let mut cluster = with_local_queue(json!({}));
    cluster.at(HOUR).put(pod_of_local_queue(HOUR)).at(2 * HOUR).kill().start();
    assert_eq!(cluster.at(3 * HOUR).delete("p").at(4 * HOUR).hours(), [": 8 0 0"]);
}

#[test]
fn a_pod_that_is_heard_of_after_its_workload_has_gone_is_in_its_queue() {
    let mut cluster = Cluster::new(json!({}));
    cluster.at(HOUR).put(workload("j", HOUR, 0)).at(HOUR + 20).delete("job-j").at(HOUR + 50);
    cluster.put(ended(job_pod("j", "p", 2, HOUR), HOUR + 18)).at(2 * HOUR);
    assert_eq!(cluster.hours(), ["q: 0.01 0 0"]);
}

#[test]
fn a_pod_keeps_its_names_if_all_that_they_came_from_goes_in_an_outage() {
    let mut cluster = Cluster::new(json!({"ledger": {"labels": ["centre"]}}));
    let metadata =
        json!({"labels": {"centre": "4711"}, "annotations": {"quotum.dev/created-by": "ana"}});
    cluster.put(object("batch/v1", "Job", "j", json!({"metadata": metadata})));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 2, 0)).at(HOUR).kill();
    ["j", "job-j", "q", "n"].into_iter().for_each(|it| _ = cluster.delete(it));
    cluster.at(2 * HOUR).start().at(3 * HOUR).delete("p").at(4 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| format!(
            "{} {} {} {} {:?}",
            it.cohort, it.queue, it.user, it.model, it.labels
        )),
        [r#"all q ana NVIDIA-H100-80GB-HBM3 {"centre": "4711"}: 6 0 0"#]
    );
}

#[test]
fn an_end_that_the_last_leader_missed_is_taken_from_the_account_that_it_had_charged() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(queue(0)).put(workload("j", 0, 0)).put(job_pod("j", "p", 8, 0));
    cluster.at(HOUR + 45).kill().start().kill().edit("p", ended(json!({}), HOUR));
    cluster.edit("q", json!({"spec": {"cohortName": "other"}})).delete("n").start().at(2 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| format!("{} {}", it.cohort, it.model)),
        ["all NVIDIA-H100-80GB-HBM3: 0 8 0"]
    );
}

#[test]
fn an_eviction_during_an_outage_keeps_the_run_up_to_its_checkpoint() {
    let saving =
        |it| with(it, json!({"metadata": {"annotations": {"quotum.dev/checkpoint-every": "2h"}}}));
    let conditions = [("QuotaReserved", 0), ("Admitted", 0), ("Evicted", 3 * HOUR)]
        .map(|(type_, at)| condition(type_, "True", at));
    let evicting = with(workload("j", 0, 1), json!({"status": {"conditions": conditions}}));
    for later in [evicting, evicted("j", 3 * HOUR)] {
        let mut cluster = Cluster::new(json!({}));
        cluster.put(saving(workload("j", 0, 0))).put(job_pod("j", "p", 2, 0)).at(HOUR).kill();
        cluster.at(3 * HOUR).put(saving(later)).edit("p", ended(json!({}), 3 * HOUR));
        assert_eq!(cluster.at(4 * HOUR).start().at(5 * HOUR).hours(), ["q: 4 0 2"]);
    }
}

#[test]
fn a_lost_watch_is_a_gap_only_if_a_deletion_has_no_time() {
    for is_deleted in [false, true] {
        let mut cluster = Cluster::new(json!({}));
        cluster.put(pod("p", json!({GPU: 1}), 0)).at(HOUR + 20);
        cluster.driver.iter_mut().for_each(|it| it.lose_watch(Kind::Pod, time(HOUR)));
        cluster.at(3 * HOUR);
        if !is_deleted {
            cluster.edit("p", ended(json!({}), 2 * HOUR));
        }
        cluster.delete("p").driver.iter_mut().for_each(|it| it.regain_watch(Kind::Pod));
        cluster.at(3 * HOUR + 1).at(4 * HOUR);
        let expected =
            if is_deleted { (": 1 0 0", vec![(HOUR, 3 * HOUR + 1)]) } else { (": 2 0 0", vec![]) };
        assert_eq!((&*cluster.hours()[0], cluster.gaps()), expected);
    }
}

#[test]
fn an_end_that_a_fast_clock_dates_later_is_not_counted_again_after_a_restart() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(pod("p", json!({GPU: 8}), 0)).at(HOUR).edit("p", ended(json!({}), HOUR + 900));
    cluster.at(HOUR + 600).kill().at(2 * HOUR).start().at(3 * HOUR);
    assert_eq!(cluster.hours(), [": 8 0 0"]);
}

#[test]
fn a_pod_that_is_heard_to_have_stopped_before_it_was_overdue_counts_until_then() {
    let deleted = json!({"metadata": {"deletionTimestamp": time(HOUR + 10), "deletionGracePeriodSeconds": 10}});
    for restarts in [false, true] {
        let mut cluster = Cluster::new(json!({}));
        cluster.put(pod("p", json!({GPU: 8}), 0)).at(HOUR).edit("p", deleted.clone()).at(HOUR + 50);
        match restarts {
            true => cluster.kill().edit("p", ended(json!({}), HOUR)).start(),
            false => cluster.edit("p", ended(json!({}), HOUR)),
        };
        assert_eq!(cluster.at(2 * HOUR).hours(), [": 8 0 0"]);
    }
}
