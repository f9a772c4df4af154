//! Writes to one object that fail for as long as they are tried.

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_reconcile::{Change, Outcome};
use serde_json::json;

use super::Storm;
use super::audit::holds_quota;
use super::races::settled;
use super::replica::{Replica, Role};
use super::server::{key_of, name, text};
use super::users::accepted;
use crate::cluster::{Doc, job, kueue, object, queue};
use crate::grants::grant;

/// A queue of one GPU, which `victim` holds until `urgent` comes.
fn preemption(kind: Kind, failure: Outcome) -> Storm {
    preemption_under(|replica| replica.failing = Some((kind, "urgent", failure)))
}

fn preemption_under(fault: impl FnOnce(&mut Replica)) -> Storm {
    let settings = [
        object("v1", "Namespace", "default", json!({})),
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "high", json!({"value": 100})),
        kueue("ResourceFlavor", "h100", json!({})),
        queue("q", 1).preempting(),
        kueue("LocalQueue", "q", json!({"clusterQueue": "q"})),
    ];
    let mut storm = settled(0, Role::Admission, settings.map(accepted));
    storm.users.features = Default::default();
    storm.replicas[0] = Replica::new(Role::Admission, &storm.users.configuration, &storm.server);
    fault(&mut storm.replicas[0]);
    storm.settle().expect("it settles");
    for Doc(job) in [job("victim", "q", 1), job("urgent", "q", 1).high()] {
        storm.submit(&key_of(&job), Change::Create(job), 0.0);
        storm.settle().expect("it settles");
    }
    storm
}

/// Which job holds the GPU after so many more minutes, and how often `victim` has been evicted.
fn after(storm: &mut Storm, minutes: i64) -> (String, i64) {
    let end = storm.server.now + SignedDuration::from_mins(minutes);
    storm.settle_for(SignedDuration::from_mins(minutes)).expect("it settles");
    storm.set_time(end.max(storm.server.now));
    let workloads = storm.server.all(Kind::Workload);
    let holders = workloads.clone().filter(|it| holds_quota(it));
    let victim = workloads.clone().find(|it| name(it).contains("victim")).expect("a victim");
    (
        holders.map(|it| text(&it["metadata"]["ownerReferences"][0]["name"])).collect(),
        victim["status"]["schedulingStats"]["evictions"][0]["count"].as_i64().unwrap_or(0),
    )
}

#[test]
fn a_preemptor_whose_admission_always_fails_gives_its_quota_up_and_runs_once_it_can() {
    for failure in [Outcome::Refused, Outcome::Unknown] {
        let mut storm = preemption(Kind::Workload, failure);
        assert_eq!(after(&mut storm, 4), ("victim".into(), 1));
        assert_eq!(after(&mut storm, 120), ("victim".into(), 1));
        storm.replicas[0].failing = None;
        assert_eq!(after(&mut storm, 4), ("urgent".into(), 2));
    }
}

#[test]
fn a_preemptor_whose_job_cannot_be_started_evicts_three_times_and_no_more() {
    let mut storm = preemption(Kind::Job, Outcome::Refused);
    assert_eq!(after(&mut storm, 1), ("victim".into(), 1));
    assert_eq!(after(&mut storm, 60), ("victim".into(), 3));
    assert_eq!(after(&mut storm, 600), ("victim".into(), 3));
}

#[test]
fn a_victim_whose_annotations_cannot_be_written_is_preempted_all_the_same() {
    let mut storm = preemption_under(|replica| replica.refuses_annotations = true);
    assert_eq!(after(&mut storm, 1), ("urgent".into(), 1));
}

#[test]
fn a_grant_evicts_a_former_victim_whose_next_admission_is_not_yet_written() {
    let mut storm = preemption_under(|_| {});
    storm.replicas[0].failing = Some((Kind::Workload, "victim", Outcome::Deferred));
    storm.server.change(&key_of(&job("urgent", "q", 1).0), Change::Delete);
    storm.settle().expect("it settles");
    assert!(!storm.server.all(Kind::Workload).any(holds_quota));

    let terms = json!({"from": {"name": "q"}, "end": "2030-01-01T00:00:00Z"});
    for doc in [queue("team", 0), grant("g", "team", 1, (0, 1)).spec(terms)] {
        storm.server.create(accepted(doc));
    }
    storm.settle().expect("it settles");
    storm.replicas[0].failing = None;
    assert_eq!(after(&mut storm, 4), (String::new(), 2));
}
