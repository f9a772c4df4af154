//! The figures of a summary.

use jiff::SignedDuration;
use quotum_simulator::SimulatedCluster;
use quotum_views::{JobFate, Summary};
use serde_json::{Value, json};

use crate::scenario::*;

const HEADER: &str = "name,queue,submit,duration,gpus";

fn run(objects: &[Value], csv: &str, until: Option<i64>) -> (Summary, SimulatedCluster) {
    let mut cluster = SimulatedCluster::new(with_log(objects, &[], csv), None);
    cluster.run(until.map(SignedDuration::from_secs)).expect("it settles");
    (quotum_answers::summary(&mut cluster), cluster)
}

fn owner_and_guest() -> [Value; 2] {
    [queue("a", json!({"nominalQuota": 4})), queue("b", json!({"nominalQuota": 0}))]
}

#[test]
fn delay_counts_the_lost_run_and_the_wait_after_it() {
    let (summary, _) = run(
        &owner_and_guest(),
        &format!("{HEADER}\nguest,b,0,3600,4\nowner,a,300,10000,4\n"),
        None,
    );
    let guest = &summary.queues[1].figures;
    assert_eq!((guest.mean_wait_seconds, guest.delays.max_delay_seconds), (0.0, Some(10_300.0)));
    assert_eq!(guest.median_victim_run_seconds, Some(300.0));
}

#[test]
fn a_job_that_still_waits_counts_and_one_that_never_fits_is_apart() {
    let csv = format!("{HEADER}\nowner,a,0,10000,4\nwaits,b,100,10,1\nhuge,b,0,10,64\n");
    let (summary, mut cluster) = run(&owner_and_guest(), &csv, Some(1000));
    let guest = &summary.queues[1].figures.delays;
    assert_eq!((guest.waiting, guest.never_fit, guest.cells()[0].as_str()), (1, 1, "15m00s+"));
    let sizes: Vec<_> =
        summary.sizes.iter().map(|it| (&*it.name, it.delays.max_delay_seconds)).collect();
    assert_eq!(sizes, [("1", Some(900.0)), ("3-4", Some(0.0)), ("33-64", None)]);
    let fates: Vec<_> =
        quotum_answers::job_rows(&mut cluster).map(|it| (it.state, it.run_time)).collect();
    assert_eq!(
        fates,
        [(JobFate::Running, 1000.0), (JobFate::NeverFits, 0.0), (JobFate::Waiting, 0.0)]
    );
}

#[test]
fn a_team_that_started_nothing_has_no_delay_of_zero() {
    let held =
        with(queue("a", json!({"nominalQuota": 4})), json!({"spec": {"stopPolicy": "Hold"}}));
    let (summary, _) = run(&[held], &format!("{HEADER}\nj,a,0,10,1\n"), None);
    assert_eq!(
        (summary.total.delays.p95_delay_seconds, summary.total.delays.cells()[0].as_str()),
        (None, "never")
    );
}

#[test]
fn a_job_that_is_deleted_or_meets_its_time_limit_keeps_its_run() {
    let limit = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "100"}}});
    let objects = [
        queue("a", json!({"nominalQuota": 1})),
        with(job("limited", "a", 1, 1), limit),
        timed(timed(job("deleted", "a", 1, 1), "at", 10), "delete-at", 300),
    ];
    let mut cluster = simulated(&objects, 1000);
    let fates: Vec<_> = quotum_answers::job_rows(&mut cluster)
        .map(|it| (it.state, it.run_time, it.delay))
        .collect();
    assert_eq!(
        fates,
        [(JobFate::TimedOut, 100.0, Some(0.0)), (JobFate::Deleted, 200.0, Some(90.0))]
    );
}

#[test]
fn the_drain_after_the_last_submission_does_not_dilute_utilisation() {
    let csv = format!("{HEADER}\nfull,a,0,1000,4\nstraggler,a,1000,100000,1\n");
    assert_eq!(run(&owner_and_guest(), &csv, None).0.total.utilisation, Some(1.0));
    let at_once = format!("{HEADER}\nshort,a,0,100,2\nlong,a,0,300,2\n");
    assert_eq!(run(&owner_and_guest(), &at_once, None).0.total.utilisation, Some(2.0 / 3.0));
}

#[test]
fn a_run_does_not_go_on_to_the_next_sample_of_usage() {
    let sharing = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "admissionFairSharing": {"usageHalfLifeTime": "1h"}});
    let (summary, _) = run(
        &[sharing, queue("a", json!({"nominalQuota": 4}))],
        &format!("{HEADER}\nj,a,0,10,4\n"),
        None,
    );
    assert_eq!((summary.duration_seconds, summary.total.utilisation), (10.0, Some(1.0)));
}

#[test]
fn recorded_waits_stand_beside_those_of_the_same_jobs() {
    let csv =
        format!("{HEADER},wait\nfirst,a,0,100,4,20\nsecond,a,0,100,4,40\nunrecorded,a,0,100,4,\n");
    let recorded = run(&owner_and_guest(), &csv, None).0.total.recorded.unwrap();
    assert_eq!(
        (recorded.jobs, recorded.mean_wait_seconds, recorded.simulated_mean_wait_seconds),
        (2, 30.0, 50.0)
    );
}

#[test]
fn a_topology_without_nodes_is_said_to_place_nothing() {
    let objects = [&topology()[..], &owner_and_guest()].concat();
    let (summary, cluster) = run(&objects, &format!("{HEADER}\nj,a,0,10,1\n"), None);
    assert_eq!(
        summary.never_started[0].message,
        "h100 has a topology, and no ready and schedulable Node"
    );
    assert!(quotum_answers::caveats(&cluster)[0].starts_with("The input has no Nodes"));
}

#[test]
fn the_pod_that_replaces_an_evicted_replica_carries_on_its_delay() {
    let server = with(
        job("s", "b", 1, 4),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1}}),
    );
    let objects = [
        &owner_and_guest()[..],
        &[timed(server, "delete-at", 1000), timed(job("owner", "a", 1, 4), "at", 100)],
    ]
    .concat();
    let jobs: Vec<_> = quotum_answers::job_rows(&mut simulated(&objects, 2000)).collect();
    let [replica, _] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!(
        (&*replica.name, replica.queue.as_deref(), replica.gpus),
        ("default/s-0", Some("b"), 4.0)
    );
    assert_eq!((replica.delay, replica.evictions), (Some(1000.0), 1));
}

#[test]
fn a_job_fails_at_its_deadline_and_frees_its_quota() {
    let limited = with(
        timed(job("limited", "a", 1, 4), "runs-for", 1000),
        json!({"spec": {"activeDeadlineSeconds": 100}}),
    );
    let objects =
        [queue("a", json!({"nominalQuota": 4})), limited, timed(job("next", "a", 1, 4), "at", 10)];
    let fates: Vec<_> = quotum_answers::job_rows(&mut simulated(&objects, 200))
        .map(|it| (it.state, it.delay))
        .collect();
    assert_eq!(fates, [(JobFate::TimedOut, Some(0.0)), (JobFate::Running, Some(90.0))]);
    assert_eq!(explained(&objects, 10, "next").starts_in_seconds, Some(90.0));
    assert_eq!(
        explained(&objects, 200, "limited").reasons,
        ["it failed: it ran past its activeDeadlineSeconds"]
    );
}

#[test]
fn what_a_log_loses_on_its_way_to_a_bill_is_said() {
    let scenario =
        with_log(&owner_and_guest(), &[], &format!("{HEADER}\n#12,a,0,10,1\nhuge,a,0,10,64\n"));
    assert!(quotum_answers::Unlisted::of(&scenario).sentences()[0].contains("taken for comments"));
    let mut cluster = SimulatedCluster::new(scenario, None).with_ledger();
    cluster.run(None).unwrap();
    assert!(
        quotum_answers::usage(&cluster, &Default::default()).unknown[0]
            .contains("1 row of the log unfinished")
    );
}

#[test]
fn submissions_that_a_spreadsheet_has_rounded_are_said_to_be() {
    let caveats = |submit| {
        with_log(&owner_and_guest(), &[], &format!("{HEADER}\nj,a,{submit},10,1\n"))
            .trace
            .caveats
            .clone()
    };
    assert!(caveats("1.67253E+09").iter().any(|it| it.contains("rounded")));
    assert!(
        ["3.6E+03", "1.672531234E+09"]
            .iter()
            .flat_map(|it| caveats(it))
            .all(|it| !it.contains("rounded"))
    );
}
