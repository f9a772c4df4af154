//! Whom a pod's GPU time is charged to, and as what.

use quotum_ledger::Totals;
use serde_json::{Value, json};

use crate::cluster::*;

fn created_by(user: &str) -> Value {
    json!({"metadata": {"annotations": {"quotum.dev/created-by": user}}})
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

#[test]
fn hours_are_divided_by_the_quota_of_their_time_and_outlast_the_job_and_its_queue() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 8, 0));
    cluster
        .at(HOUR)
        .put(queue(6))
        .at(2 * HOUR)
        .delete("p")
        .delete("job-j")
        .delete("q")
        .at(3 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| format!("{} {} {}", it.cohort, it.queue, it.flavor)),
        ["all q h100: 8 8 0"]
    );
    assert_eq!(cluster.gaps(), []);
    assert_eq!(cluster.gauge("quotum_gpu_seconds_total"), 16.0 * 3600.0);
}

#[test]
fn hours_stay_under_the_cohorts_of_their_time() {
    let cohort =
        |name, parent| object(KUEUE, "Cohort", name, json!({"spec": {"parentName": parent}}));
    let mut cluster = Cluster::new(json!({}));
    cluster.put(cohort("all", "old")).put(cohort("old", "root")).put(cohort("new", "all"));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 2, 0));
    cluster.at(HOUR).put(cohort("all", "new")).at(3 * HOUR).delete("p").at(DAY + HOUR);
    assert_eq!(
        cluster.hours_by(|it| format!("{} < {}", it.cohort, it.ancestors)),
        ["all < new: 4 0 0", "all < old root: 2 0 0"]
    );
    let head = serde_json::from_value(cluster.get("quotum-ledger")).expect("a head");
    let spent = Totals::read(&head).expect("totals").spent;
    assert_eq!(Vec::from_iter(spent.iter().map(|it| &it.ancestors)), ["new", "old root"]);
}

#[test]
fn an_active_grant_moves_what_is_owned() {
    let resource = json!({"flavor": "h100", "name": GPU, "quantity": 4});
    let spec = json!({"clusterQueue": "q", "start": time(HOUR), "end": time(2 * HOUR), "resources": [resource]});
    let status = json!({"phase": "Scheduled", "transfers": [{"to": {"kind": "ClusterQueue", "name": "q"}, "resource": resource}]});
    let mut cluster = Cluster::new(json!({}));
    cluster.put(object(
        "quotum.dev/v1alpha1",
        "QuotaGrant",
        "g",
        json!({"spec": spec, "status": status}),
    ));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 8, 0));
    cluster.at(HOUR).edit("g", json!({"status": {"phase": "Active"}}));
    cluster
        .at(2 * HOUR)
        .edit("g", json!({"status": {"phase": "Ended"}}))
        .at(3 * HOUR)
        .delete("p")
        .at(4 * HOUR);
    assert_eq!(cluster.hours(), ["q: 10 14 0"]);
}

#[test]
fn an_eviction_loses_the_run_in_earlier_days_and_until_its_pods_stop_but_not_the_next_run() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "first", 4, 0)).at(30 * HOUR);
    let borrowed = cluster.gauge("quotum_borrowed_gpu_seconds_total");
    cluster.kill().start().put(evicted("j", 30 * HOUR)).at(31 * HOUR).delete("first");
    cluster.put(workload("j", 31 * HOUR, 1)).put(job_pod("j", "second", 4, 31 * HOUR));
    cluster.at(32 * HOUR).delete("second").at(33 * HOUR);
    assert_eq!(cluster.hours(), ["q: 2 2 124"]);
    assert!(borrowed > 0.0 && cluster.gauge("quotum_lost_gpu_seconds_total") == 124.0 * 3600.0);
    let totals = Totals::read(&cluster.config_maps()[0]).expect("the head has totals");
    assert_eq!(totals.spent[0].time.map(|it| it.hours()), [32.0, 32.0, 128.0, 128.0]);
}

#[test]
fn an_eviction_keeps_the_time_up_to_the_last_checkpoint() {
    let every = json!({"metadata": {"annotations": {"quotum.dev/checkpoint-every": "2h"}}});
    let mut cluster = Cluster::new(json!({}));
    cluster.put(with(workload("j", 0, 0), every.clone())).put(job_pod("j", "p", 4, 0));
    cluster
        .at(4 * HOUR)
        .put(queue(4))
        .at(5 * HOUR)
        .put(with(evicted("j", 5 * HOUR), every))
        .delete("p");
    assert_eq!(cluster.at(6 * HOUR).hours(), ["q: 8 8 4"]);
}

#[test]
fn an_eviction_reaches_back_31_days() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(workload("j", 0, 0)).put(job_pod("j", "p", 1, 0));
    cluster.at(40 * DAY + HOUR).put(evicted("j", 40 * DAY + HOUR)).delete("p").at(41 * DAY);
    assert_eq!(cluster.hours(), ["q: 216 0 745"]);
}

#[test]
fn parts_of_gpus_slices_and_other_vendors_count_and_pods_without_a_node_do_not() {
    let asks = json!({"tensor-fusion.ai/tflops-request": "247.25", "tensor-fusion.ai/vram-request": "1Gi"});
    let part =
        json!({"metadata": {"labels": {"tensor-fusion.ai/enabled": "true"}, "annotations": asks}});
    let pending =
        json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": null}});
    let mut cluster = Cluster::new(json!({}));
    cluster.put(node("n", json!({GPU: 7, "nvidia.com/mig-1g.10gb": 7})));
    for (name, pod) in [
        ("part", with(pod("part", json!({}), 0), part)),
        ("slice", pod("slice", json!({"nvidia.com/mig-1g.10gb": 1}), 0)),
        ("vendor", pod("vendor", json!({"intel.com/gpu": 2}), 0)),
        ("cpu", pod("cpu", json!({"cpu": 2}), 0)),
        ("pending", with(pod("pending", json!({GPU: 1}), 0), pending)),
    ] {
        cluster.put(with(pod, created_by(name)));
    }
    cluster.at(7 * HOUR).delete("part").delete("slice").delete("vendor").at(8 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| format!("{}{}", it.queue, it.user)),
        ["part: 1.75 0 0", "slice: 1 0 0", "vendor: 14 0 0"]
    );
    assert_eq!((cluster.gauge("quotum_hardware_gpus") * 1000.0).round(), 8000.0);
}

#[test]
fn the_user_is_the_creator_of_the_nearest_owner_that_has_one_and_stays_so() {
    let mut cluster = Cluster::new(json!({}));
    let spec = json!({"spec": {"template": {}}});
    cluster.put(with(object("batch/v1", "CronJob", "nightly", json!({})), created_by("ana")));
    cluster.put(with(
        object("batch/v1", "Job", "run", spec),
        owned_by("batch/v1", "CronJob", "nightly"),
    ));
    cluster.put(with(object("apps/v1", "Deployment", "web", json!({})), created_by("bo")));
    let of_job = |name| with(pod(name, json!({GPU: 1}), 0), owned_by("batch/v1", "Job", "run"));
    let of_deployment =
        with(pod("b", json!({GPU: 2}), 0), owned_by("apps/v1", "ReplicaSet", "web-abc"));
    cluster.put(of_job("a")).put(with(of_job("c"), created_by("cy")));
    cluster.put(with(of_deployment, labelled(json!({"pod-template-hash": "abc"}))));
    cluster.at(HOUR).delete("nightly").edit("b", owned_by("batch/v1", "Job", "run"));
    cluster.at(2 * HOUR).delete("a").delete("b").delete("c").at(3 * HOUR);
    assert_eq!(
        cluster.hours_by(|it| it.user.to_string()),
        ["ana: 2 0 0", "bo: 4 0 0", "cy: 2 0 0"]
    );
}

#[test]
fn a_creator_that_no_webhook_vouches_for_is_not_recorded() {
    let mut cluster = Cluster::new(json!({}));
    cluster.trusts_creators = false;
    cluster.kill().start().put(with(pod("p", json!({GPU: 1}), 0), created_by("ana")));
    assert_eq!(
        cluster.at(HOUR).delete("p").at(2 * HOUR).hours_by(|it| it.user.to_string()),
        [": 1 0 0"]
    );
}

#[test]
fn a_namespaces_label_counts_before_a_tenants_from_when_it_is_set() {
    let mut cluster = Cluster::new(json!({"ledger": {"labels": ["centre"]}}));
    cluster.put(with(pod("p", json!({GPU: 1}), 0), labelled(json!({"centre": "theirs"}))));
    cluster.at(HOUR).edit("p", labelled(json!({"centre": "nobody"})));
    cluster.at(2 * HOUR - 1).put(object(
        "v1",
        "Namespace",
        "team",
        labelled(json!({"centre": "4711"})),
    ));
    cluster.at(2 * HOUR + 60).at(5 * HOUR).delete("p").at(6 * HOUR);
    // A running pod takes up the label with the next head, which is a minute later.
    assert_eq!(
        cluster.hours_by(|it| it.labels["centre"].to_string()),
        ["4711: 2.984 0 0", "theirs: 2.016 0 0"]
    );
}

#[test]
fn a_tenant_cannot_make_rows_without_limit() {
    let mut cluster = Cluster::new(json!({"ledger": {"labels": ["project"]}}));
    for number in 0..250 {
        let name = format!("p{number}");
        cluster.put(with(pod(&name, json!({GPU: 1}), 0), labelled(json!({"project": name}))));
    }
    let hours = cluster.at(HOUR).kill().hours_by(|it| it.labels["project"].to_string());
    assert!(hours.len() == 201 && hours[0].starts_with("(other): "), "{hours:?}");
}

#[test]
fn a_pod_that_is_seen_before_its_admission_is_charged_to_the_queue_from_its_start() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(job_pod("j", "p", 2, 0)).at(30).put(workload("j", 0, 0));
    assert_eq!(cluster.at(40).at(HOUR).delete("p").at(2 * HOUR).hours(), ["q: 2 0 0"]);
}

#[test]
fn a_pod_whose_kubelet_is_gone_counts_until_its_quota_is_freed() {
    let deleting = json!({"metadata": {"deletionTimestamp": time(HOUR - 30), "deletionGracePeriodSeconds": 30}});
    let mut cluster = Cluster::new(json!({}));
    cluster.put(pod("p", json!({GPU: 1}), 0)).at(HOUR - 60).edit("p", deleting);
    assert_eq!(cluster.at(DAY).hours(), [": 1 0 0"]);
}
