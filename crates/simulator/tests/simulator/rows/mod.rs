//! A row of a trace lives the same life as a Job.

mod budgets;
pub mod generate;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use quotum_answers::UsageQuestion;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Dimension, Summary};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::seeds::seeds;
use generate::Case;

/// The end of each run. It is later than any input, and than most timeouts and backoffs that it leads to.
const HORIZON: SignedDuration = SignedDuration::from_secs(2500);

/// The seconds at which each job started and stopped, in turn.
type Runs = BTreeMap<String, Vec<i64>>;

fn play(cluster: &mut SimulatedCluster) -> Runs {
    let (mut runs, mut running) = (Runs::new(), BTreeMap::new());
    let mut now = SignedDuration::ZERO;
    while now <= HORIZON {
        cluster.run(Some(now)).expect("it settles");
        let before = std::mem::replace(&mut running, cluster.running());
        for (from, to) in [(&before, &running), (&running, &before)] {
            for (job, _) in from.iter().filter(|(job, mark)| to.get(*job) != Some(mark)) {
                runs.entry(job.clone()).or_default().push(now.as_secs());
            }
        }
        now = cluster.next_event().map(SignedDuration::from).unwrap_or(SignedDuration::MAX);
    }
    cluster.run(Some(HORIZON)).expect("it settles");
    runs
}

/// Everything but the words and the examples of why jobs wait, in which equal rows count as one.
fn figures(cluster: &mut SimulatedCluster) -> Value {
    let mut summary = quotum_answers::summary(cluster);
    let mut waiting = BTreeMap::<_, u64>::new();
    for group in std::mem::take(&mut summary.never_started) {
        let reason = if group.reason == "InLine" { "NoRoom" } else { &group.reason };
        *waiting.entry(format!("{:?} {reason}", group.queue)).or_default() += group.jobs;
    }
    let usage = quotum_answers::usage(
        cluster,
        &UsageQuestion { by: Dimension::USUAL.into(), ..UsageQuestion::default() },
    );
    let statuses = ["ClusterQueue", "LocalQueue", "GPUResourceQuota"].map(|kind| {
        let dump = cluster.objects();
        let queues = dump["items"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
        queues.map(|it| it["status"].clone()).collect::<Vec<_>>()
    });
    json!({"summary": summary, "waiting": waiting, "usage": usage.view, "statuses": statuses})
}

/// The seeds of rare cases: two queues that resume in one instant, namespaces that come to be managed while jobs run or
/// wait for their priority class, and an interrupted job that finds no nodes in time.
const RARE_SEEDS: [u64; 7] = [97, 170, 256, 259, 260, 272, 441];

#[test]
fn random_jobs_fare_alike_as_rows_and_as_jobs() {
    let (mut starts, mut evictions, mut differing) = (0, 0, Vec::new());
    for seed in seeds("ROW_SEEDS", (0..60).chain(RARE_SEEDS)) {
        let case = Case::random(seed).across_midnight();
        let (mut rows, mut jobs) = (case.as_rows(), case.as_jobs());
        let (of_rows, of_jobs) = (play(&mut rows), play(&mut jobs));
        let differ = |a: &Runs, b: &Runs| {
            let others = a.iter().filter(|(job, runs)| b.get(*job) != Some(runs));
            let mut others: Vec<_> =
                others.map(|(job, runs)| (runs.clone(), job.clone())).collect();
            others.sort_unstable();
            others
        };
        let difference = match (differ(&of_rows, &of_jobs), differ(&of_jobs, &of_rows)) {
            (rows, jobs) if rows != jobs => format!("{rows:?} as rows, and {jobs:?} as Jobs"),
            _ => json_patch::diff(&figures(&mut jobs), &figures(&mut rows)).to_string(),
        };
        if difference != "[]" {
            differing.push(format!("seed {seed} {:?}: {difference}", case.features));
        }
        let total = quotum_answers::summary(&mut rows).total;
        (starts, evictions) = (starts + total.started, evictions + total.evictions);
    }
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    assert!(evictions * 20 > starts, "{evictions} evictions in {starts} starts test too little");
}

/// Runs jobs to the end, both as rows and as Jobs. Each is a queue, a submission, a run time and its GPUs.
fn both_ways(docs: &[Doc], jobs: &[(&str, i64, i64, i64)]) -> Summary {
    let (mut csv, mut objects) = (String::from("name,queue,submit,duration,gpus\n"), docs.to_vec());
    for (index, (queue, submit, duration, gpus)) in jobs.iter().enumerate() {
        csv += &format!("default/j{index},default/{queue},{submit},{duration},{gpus}\n");
        objects.push(job(&format!("j{index}"), queue, *gpus).at(*submit).runs_for(*duration));
    }
    let as_rows = Cluster::with_trace(docs.to_vec(), &[("jobs.csv", &csv)]).summary();
    assert_eq!(as_rows, Cluster::new(objects).summary());
    as_rows
}

#[test]
fn a_row_is_evicted_from_gpus_that_fail() {
    let mut docs = generate::simulated_rack(600);
    docs.push(queue("q", 32));
    let total = both_ways(&docs, &[("q", 0, 3600, 8)]).total;
    assert_eq!((total.evictions, total.finished), (1, 0));
}

#[test]
fn rows_are_ordered_by_the_usage_of_their_local_queues() {
    let sharing = json!({"admissionFairSharing": {"usageHalfLifeTime": "1h"}});
    let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let other = kueue("LocalQueue", "other", json!({"clusterQueue": "q"}));
    let docs = [configuration(sharing), queue("q", 1).spec(scope), other];
    let jobs = [("q", 0, 100, 1), ("q", 0, 100, 1), ("other", 10, 10, 1)];
    // In the order of arrival the waits would be 0, 100 and 190.
    assert_eq!(both_ways(&docs, &jobs).total.mean_wait_seconds, (110.0 + 90.0) / 3.0);
}

#[test]
fn a_row_waits_for_an_admission_check() {
    let strategy = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "check"}]}});
    let summary =
        both_ways(&[generate::admission_check(), queue("q", 1).spec(strategy)], &[("q", 0, 60, 1)]);
    assert_eq!((summary.total.started, &*summary.never_started[0].reason), (0, "Held"));
}

#[test]
fn a_row_that_fits_no_node_times_out_and_lets_the_next_run() {
    let node = object("v1", "Node", "n", json!({"status": {"allocatable": {GPU: "4"}}}));
    let total = both_ways(&[node, queue("q", 8)], &[("q", 0, 60, 8), ("q", 10, 60, 1)]).total;
    assert_eq!((total.finished, total.mean_wait_seconds), (1, 1790.0));
}

#[test]
fn a_row_outside_the_managed_namespaces_runs_in_no_queue_and_is_warned_of() {
    let selector = json!({"managedJobsNamespaceSelector": {"matchLabels": {"managed": "true"}}});
    let docs = [configuration(selector), queue("q", 1)];
    let summary = both_ways(&docs, &[("q", 0, 60, 8)]);
    assert_eq!((summary.total.started, summary.duration_seconds), (0, 60.0));

    let csv = "queue,submit,duration,gpus\ndefault/q,0,60,8\n";
    let mut cluster = Cluster::with_trace(docs.to_vec(), &[("jobs.csv", csv)]);
    cluster.summary();
    let warnings = cluster.warnings();
    assert!(matches!(&warnings[..], [it] if it.contains("namespace default")), "{warnings:?}");
}

#[test]
fn a_deactivated_row_is_deleted_when_its_retention_ends() {
    let settings = json!({
        "waitForPodsReady": {"timeout": "1m", "requeuingStrategy": {"backoffLimitCount": 0}},
        "objectRetentionPolicies": {"workloads": {"afterDeactivatedByKueue": "5m"}},
    });
    let node = object("v1", "Node", "n", json!({"status": {"allocatable": {GPU: "4"}}}));
    let summary = both_ways(&[configuration(settings), node, queue("q", 8)], &[("q", 0, 60, 8)]);
    assert_eq!(summary.duration_seconds, 360.0);
    assert!(summary.never_started[0].message.starts_with("deleted while waiting"));
}

/// A configuration, and a namespace that it comes to manage after 300 seconds.
fn managed_later() -> Vec<Doc> {
    let selector = json!({"managedJobsNamespaceSelector": {"matchLabels": {"managed": "true"}}});
    let labels = json!({"metadata": {"labels": {"managed": "true"}}});
    vec![
        configuration(selector),
        queue("q", 4),
        object("v1", "Namespace", "default", labels).at(300),
    ]
}

#[test]
fn a_row_whose_namespace_comes_to_be_managed_starts_again_in_its_queue_without_a_warning() {
    let summary = both_ways(&managed_later(), &[("q", 0, 1000, 4)]);
    assert_eq!((summary.total.finished, summary.duration_seconds), (1, 1300.0));

    let csv = "queue,submit,duration,gpus\ndefault/q,0,1000,4\n";
    let mut cluster = Cluster::with_trace(managed_later(), &[("jobs.csv", csv)]);
    cluster.summary();
    assert_eq!(cluster.warnings(), [""; 0]);
}

#[test]
fn a_job_that_ran_under_a_gpu_quota_counts_in_its_queue_once_it_is_managed() {
    let spec = json!({"spec": {"total": {"maxWorkers": 1}}});
    let quota = object("tensor-fusion.ai/v1", "GPUResourceQuota", "gpus", spec);
    let docs = managed_later().into_iter().chain([quota, job("j", "q", 4).at(10).runs_for(1000)]);
    assert_eq!(Cluster::new(docs).summary().queues[0].figures.finished, 1);
}
