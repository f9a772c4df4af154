//! What runs is what a reservation pays for, however its job changes.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::kinds::{queued, template};
use crate::pods::{all, member, pod, pods};

fn reserved(cluster: &Cluster) -> Value {
    cluster.get("ClusterQueue", "q")["status"]["flavorsReservation"][0]["resources"][0]["total"]
        .clone()
}

fn labelled(doc: Doc, key: &str, value: &str) -> Doc {
    doc.with(json!({"metadata": {"labels": {format!("kueue.x-k8s.io/{key}"): value}}}))
}

fn stateful_set(replicas: u32) -> Doc {
    queued("apps/v1", "StatefulSet", "s", json!({"replicas": replicas, "template": template(1)}))
}

#[test]
fn new_pods_do_not_run_on_quota_that_their_group_gave_back() {
    let mut cluster = Cluster::new([
        queue("q", 4),
        member("a", "2", 2).runs_for(60).deleted_at(120),
        member("b", "2", 2).stops_in(30).deleted_at(120),
        job("other", "q", 2).at(90).runs_for(200),
        member("c", "2", 2).at(130),
        member("d", "2", 2).at(130),
    ]);
    assert_eq!(pods(cluster.at(130)), "b+ c? d?");
    assert_eq!(pods(cluster.at(289)), "c? d?");
    assert_eq!((pods(cluster.at(290)), reserved(&cluster)), ("c+ d+".into(), json!("4")));
}

#[test]
fn a_restarted_job_set_queues_again_for_what_it_gave_back() {
    let jobs =
        json!([{"name": "w", "replicas": 4, "template": {"spec": {"template": template(1)}}}]);
    let set = |succeeded: u32| {
        let part = json!({"name": "w", "active": 4 - succeeded, "ready": 4 - succeeded, "succeeded": succeeded});
        queued("jobset.x-k8s.io/v1alpha2", "JobSet", "j", json!({"replicatedJobs": jobs}))
            .with(json!({"status": {"replicatedJobsStatus": [part]}}))
    };
    let mut cluster = Cluster::new([
        queue("q", 4),
        set(0).with(json!({"status": null})),
        set(2).at(10),
        job("other", "q", 2).at(20).runs_for(30),
        set(0).at(30),
    ]);
    assert_eq!(cluster.at(20).running(), ["other", "j"]);
    assert_eq!(cluster.at(30).running(), ["other"]);
    assert_eq!(cluster.at(50).running(), ["j"]);
    assert_eq!((reserved(&cluster), cluster.evictions("j")), (json!("4"), 1));
}

#[test]
fn an_evicted_job_can_shrink_below_what_it_gave_back() {
    let wide = |parallelism: u32, succeeded: u32| {
        let status = Some(json!({"succeeded": succeeded})).filter(|_| succeeded > 0);
        let spec = json!({"parallelism": parallelism, "completions": 4});
        job("j", "q", 1).with(json!({"spec": spec, "status": status}))
    };
    let mut cluster = Cluster::new([
        queue("q", 4).preempting(),
        wide(4, 0),
        wide(4, 3).at(10),
        job("urgent", "q", 4).high().at(20).runs_for(20),
        wide(1, 3).at(30),
    ]);
    assert_eq!(cluster.at(20).get("Workload", "j")["status"]["reclaimablePods"][0]["count"], 3);
    assert!(cluster.at(30).get("Workload", "j")["status"]["reclaimablePods"].is_null());
    assert_eq!((cluster.at(40).running(), reserved(&cluster)), (vec!["j".into()], json!("1")));
}

#[test]
fn a_pod_that_a_stateful_set_adopts_is_preempted_with_it() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "s", "uid": "new", "controller": true});
    let adopted = pod("s-0", 1)
        .annotated("kueue.x-k8s.io/pod-suspending-parent", "statefulset")
        .annotated("kueue.x-k8s.io/workload", "statefulset-s-old")
        .annotated("kueue.x-k8s.io/prebuilt-workload-name", "statefulset-s-old")
        .with(json!({"metadata": {"ownerReferences": [owner]}}));
    let mut cluster = Cluster::new([
        queue("q", 1).preempting(),
        adopted,
        stateful_set(1).with(json!({"metadata": {"uid": "new"}})),
        job("urgent", "q", 1).high().at(10),
    ]);
    assert_eq!(pods(cluster.at(0)), "s-0+");
    assert_eq!(pods(cluster.at(10)), "s-0?");
}

#[test]
fn a_pod_that_names_a_finished_workload_does_not_get_it_deleted() {
    let mut cluster = Cluster::new([queue("q", 4), pod("done", 1).runs_for(10)]);
    let workload = cluster.at(20).get("Workload", "done")["metadata"]["name"].clone();
    let stray = labelled(pod("stray", 1), "prebuilt-workload-name", workload.as_str().unwrap());
    let mut cluster = cluster.restart([stray.at(1)]);
    assert_eq!(pods(cluster.at(60)), "done. stray?");
    assert_eq!(cluster.get("Workload", "done")["metadata"]["name"], workload);
}

#[test]
fn a_group_runs_again_beside_the_pods_of_its_first_run() {
    let run = |names: [&str; 2], at| names.map(|name| member(name, "2", 1).at(at).runs_for(60));
    let docs = [run(["a", "b"], 0), run(["c", "d"], 300)].concat();
    let mut cluster = Cluster::new(docs.into_iter().chain([queue("q", 4)]));
    assert_eq!((pods(cluster.at(300)), reserved(&cluster)), ("a. b. c+ d+".into(), json!("2")));
    assert_eq!(cluster.summary().total.finished, 2);
}

#[test]
fn a_prebuilt_workload_pays_for_one_lone_pod() {
    let sets = json!([{"name": "main", "count": 1, "template": template(1)}]);
    let lone = |name| labelled(pod(name, 1), "prebuilt-workload-name", "pre").runs_for(10);
    let workload = kueue("Workload", "pre", json!({"queueName": "q", "podSets": sets}));
    let mut cluster = Cluster::new([queue("q", 4), workload, lone("a"), lone("b"), lone("c")]);
    assert_eq!(pods(cluster.at(0)), "a+ b? c?");
    assert_eq!(pods(cluster.at(20)), "a. b? c?");
}

#[test]
fn a_stateful_set_that_shrinks_gives_quota_back_and_only_an_added_replica_waits() {
    let set = |replicas, at| stateful_set(replicas).stops_in(30).at(at);
    let mut cluster = Cluster::new([
        queue("q", 4),
        set(4, 0),
        set(0, 60),
        set(1, 70),
        job("waits", "q", 2).at(80).runs_for(210),
        set(3, 200),
    ]);
    assert_eq!(cluster.at(89).running(), ["s"]);
    assert_eq!((pods(cluster.at(90)), reserved(&cluster)), ("s-0+".into(), json!("3")));
    assert_eq!((pods(cluster.at(230)), reserved(&cluster)), ("s-0+ s-1+ s-2?".into(), json!("4")));
    assert_eq!((pods(cluster.at(300)), reserved(&cluster)), ("s-0+ s-1+ s-2+".into(), json!("3")));
}

#[test]
fn a_larger_replica_of_a_leader_worker_set_is_charged_in_full() {
    let set = |size| {
        let templates =
            json!({"size": size, "leaderTemplate": template(1), "workerTemplate": template(1)});
        queued(
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            "l",
            json!({"leaderWorkerTemplate": templates}),
        )
    };
    let mut cluster = Cluster::new([queue("q", 4), set(2), set(4).at(60)]);
    assert_eq!((pods(cluster.at(60)).matches('+').count(), reserved(&cluster)), (4, json!("4")));
}

#[test]
fn a_group_that_comes_back_in_another_shape_queues_afresh() {
    for (total, gpus, is_preempted) in [(2, 2, false), (3, 1, false), (2, 2, true)] {
        let old = ["a", "b"].map(|name| member(name, "2", 1).stops_in(30));
        let mut docs = match is_preempted {
            true => [&old[..], &[job("urgent", "q", 4).high().at(60).runs_for(10)]].concat(),
            false => old.map(|it| it.deleted_at(60)).into(),
        };
        docs.extend(
            ["c", "d", "e"][..total].iter().map(|it| member(it, &total.to_string(), gpus).at(70)),
        );
        let mut cluster = Cluster::new(docs.into_iter().chain([queue("q", 4).preempting()]));
        assert_eq!(pods(cluster.at(80)).matches('?').count(), total);
        assert_eq!(pods(cluster.at(100)), ["c+", "d+", "e+"][..total].join(" "));
        assert_eq!(reserved(&cluster), (total as i64 * gpus).to_string());
    }
}

#[test]
fn a_mark_that_a_cron_job_copied_pays_for_nothing() {
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "u", "controller": true});
    let copied = job("c", "q", 4).with(json!({"metadata": {"ownerReferences": [owner]}})).spec(
        json!({"template": {"metadata": {"annotations": {"kueue.x-k8s.io/workload": "job-old"}}}}),
    );
    let mut cluster =
        Cluster::new([queue("q", 4), job("first", "q", 4).runs_for(20), copied.at(10)]);
    assert_eq!(cluster.at(10).get("Job", "c")["spec"]["suspend"], true);
    assert_eq!(cluster.at(20).running(), ["c"]);
}

#[test]
fn what_needs_a_missing_part_of_kueue_says_so() {
    let checked = |is_active: &str| {
        let active = json!({"type": "Active", "status": is_active, "reason": "Set", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let check = kueue(
            "AdmissionCheck",
            "c",
            json!({"controllerName": "kueue.x-k8s.io/provisioning-request"}),
        );
        let strategy = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "c"}]}});
        Cluster::new([
            check.with(json!({"status": {"conditions": [active]}})),
            queue("q", 4).spec(strategy),
            job("j", "q", 1),
        ])
    };
    let remote = job("j", "q", 1).spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"}));
    for (mut cluster, kind, type_, feature) in [
        (checked("True"), "Workload", "Admitted", "ProvisioningRequest"),
        (checked("False"), "ClusterQueue", "Active", "ProvisioningRequest"),
        (Cluster::new([queue("q", 4), remote]), "Workload", "QuotaReserved", "MultiKueue"),
    ] {
        let object = &all(cluster.at(60), kind)[0];
        let message = condition(object, type_)["message"].as_str().unwrap_or_default();
        assert!(message.contains(feature) && cluster.running().is_empty(), "{message}");
    }
}

#[test]
fn a_time_limit_is_followed_on_a_waiting_stateful_set_and_refused_on_a_deployment() {
    let limited = |seconds| labelled(stateful_set(6), "max-exec-time-seconds", seconds);
    let mut cluster = Cluster::new([queue("q", 4), limited("60"), limited("6000").at(60)]);
    assert_eq!(cluster.at(60).get("Workload", "s")["spec"]["maximumExecutionTimeSeconds"], 6000);

    let deployment = (limited("60").with(json!({"kind": "Deployment"})))
        .annotated("kueue.x-k8s.io/admission-gated-by", "example.com/x");
    let loaded = quotum_input::load_text(&[("d.json", &deployment.0.to_string())], &[]);
    let said = loaded.diagnostics.render(false);
    assert_eq!(loaded.diagnostics.error_count(), 2, "{said}");
    assert!(said.contains("put it on the pod template"), "{said}");
}
