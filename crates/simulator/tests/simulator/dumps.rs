//! A run that starts from the objects of another.

use std::collections::BTreeSet;

use serde_json::json;

use crate::cluster::*;

fn workload(name: &str, queue: &str, gpus: i64, priority: i64) -> Doc {
    let pod_set = json!({"template": {"spec": pod_spec(json!({GPU: gpus}))}});
    kueue("Workload", name, json!({"queueName": queue, "priority": priority, "podSets": [pod_set]}))
}

#[test]
fn a_holder_that_was_applied_late_holds_its_quota_from_the_start() {
    let mut cluster = Cluster::new([
        queue("q", 4),
        workload("old", "q", 4, 0).runs_for(60),
        workload("holder", "q", 4, 5).at(30).runs_for(3600),
        workload("waiter", "q", 4, 0),
    ]);
    let mut resumed = cluster.at(600).resume([]);
    assert_eq!(resumed.at(0).running(), ["holder"]);
    assert_eq!(resumed.at(3059).running(), ["holder"]);
    assert_eq!(resumed.at(3060).running(), ["waiter"]);
}

#[test]
fn a_status_field_that_quotum_does_not_know_outlasts_the_end_of_a_job() {
    let mut dump =
        Cluster::new([queue("q", 4), workload("w", "q", 4, 0).runs_for(60)]).at(10).objects();
    for it in dump.iter_mut().filter(|it| it["kind"] == "Workload") {
        it["status"]["ofALaterKueue"] = "kept".into();
    }
    let finished = Cluster::load(dump, &[]).at(100).get("Workload", "w");
    assert_eq!(condition(&finished, "Finished")["status"], "True");
    assert_eq!(finished["status"]["ofALaterKueue"], "kept");
}

#[test]
fn a_dump_goes_on_as_its_run_does() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut docs = vec![queue("q", 8).preempting()];
        // Names run against arrival, and many arrive in the same second.
        for index in (0..12).rev() {
            let (name, gpus, is_high) = (format!("job{index:02}"), rng.i64(1..=4), rng.bool());
            let doc = match (rng.bool(), is_high) {
                (true, true) => job(&name, "q", gpus).high(),
                (true, false) => job(&name, "q", gpus),
                (false, _) => workload(&name, "q", gpus, if is_high { 100 } else { 0 }),
            };
            let doc = doc.at(rng.i64(0..4) * 10).runs_for(rng.i64(20..90)).stops_in(rng.i64(0..30));
            docs.push(if rng.bool() { doc.deleted_at(rng.i64(31..80)) } else { doc });
        }
        let (mut cluster, moment) = (Cluster::new(docs), rng.i64(30..60));
        let mut resumed = cluster.at(moment).resume([]);
        for later in (0..200).step_by(7) {
            let expected = cluster.at(moment + later).running();
            assert_eq!(resumed.at(later).running(), expected, "seed {seed}, {moment} + {later} s");
        }
    }
}

#[test]
fn objects_added_to_a_dump_get_uids_of_their_own() {
    let mut cluster = Cluster::new([queue("q", 4), job("old", "q", 1)]);
    let objects = cluster.at(10).resume([job("new", "q", 1)]).at(0).objects();
    let uids: BTreeSet<_> = objects.iter().map(|it| it["metadata"]["uid"].to_string()).collect();
    assert_eq!(uids.len(), objects.len());
}

#[test]
fn a_victim_that_is_still_stopping_keeps_its_node() {
    let node = object("v1", "Node", "n", json!({"status": {"allocatable": {GPU: "4"}}}));
    let mut cluster = Cluster::new([
        node,
        queue("a", 8).preempting(),
        job("victim", "a", 4).stops_in(600),
        job("urgent", "a", 8).high().at(10).deleted_at(15),
        job("next", "a", 4).at(20).runs_for(60),
    ]);
    let mut resumed = cluster.at(30).resume([]);
    assert_eq!(resumed.summary().end, cluster.summary().end);
}

#[test]
fn usage_is_sampled_at_the_same_times_after_a_dump() {
    let sharing = json!({"usageHalfLifeTime": "10m", "usageSamplingInterval": "5m"});
    let settings = configuration(json!({"admissionFairSharing": sharing}));
    let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let mut whole = Cluster::new([settings.clone(), queue("q", 1).spec(scope), job("j", "q", 1)]);
    let mut resumed = whole.at(350).resume([settings]);
    let sampled_at = |cluster: &Cluster| {
        cluster.get("LocalQueue", "q")["status"]["fairSharing"]["admissionFairSharingStatus"]["lastUpdate"].clone()
    };
    assert_eq!(sampled_at(resumed.at(0)), "2026-01-01T00:05:00Z");
    assert_eq!(sampled_at(resumed.at(260)), sampled_at(whole.at(610)));
}

#[test]
fn a_workload_that_is_being_deleted_after_its_job_gives_its_quota_back() {
    let mut cluster = Cluster::new([queue("q", 1), job("gone", "q", 1)]);
    let mut dump = cluster.at(60).dump();
    let items = dump["items"].as_array_mut().unwrap();
    items.retain(|it| it["kind"] != "Job");
    for workload in items.iter_mut().filter(|it| it["kind"] == "Workload") {
        workload["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:50Z");
    }
    let mut resumed = Cluster::load(vec![dump, job("next", "q", 1).runs_for(10).0], &[]);
    assert_eq!(resumed.summary().end, "2026-01-01T00:01:10Z");
}
