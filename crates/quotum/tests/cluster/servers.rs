//! A server's pods keep running through a takeover, an edit and a change of size.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::bootstrap::schemaless_crd;
use crate::objects::*;
use crate::team::*;

const PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
/// The name that Kueue gave the Workload of a StatefulSet `old`, before it put the UID in the hash.
const EARLIER_NAME: &str = "statefulset-old-0ee0e";

fn parallel_set(name: &str, replicas: u32, gpus: u32) -> Value {
    merged(
        server("StatefulSet", name, replicas, gpus),
        json!({"spec": {"podManagementPolicy": "Parallel"}}),
    )
}

fn uids(pods: &[Value]) -> Vec<&Value> {
    pods.iter().filter(|it| !is_terminating(it)).map(|it| &it["metadata"]["uid"]).collect()
}

#[test]
fn no_change_stops_the_pods_that_run() -> Result<()> {
    let fixture = cluster_for_teams(json!({}))?;
    fixture.apply(&schemaless_crd(
        "leaderworkerset.x-k8s.io",
        "v1",
        "LeaderWorkerSet",
        "Namespaced",
    ))?;
    fixture.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])?;
    let _replica = fixture.start_replica()?;
    play(
        &fixture,
        &[
            ("grown", an_added_replica_waits_alone),
            ("moved", replicas_run_and_are_charged_once_wherever_the_ordinals_start),
            ("replaced", a_server_can_be_replaced_by_its_manifest_and_its_pod_copied),
            ("remade", a_stateful_set_that_is_made_again_for_other_nodes_changes_its_flavor),
            ("taken", kueues_stateful_set_is_neither_stopped_nor_rolled),
            ("leaders", the_stateful_set_of_a_leader_worker_set_scales),
            ("draining", a_deleted_leader_worker_sets_pod_has_its_grace_period_and_its_quota),
        ],
    )
}

fn an_added_replica_waits_alone(team: &Team) -> Result<()> {
    team.submit(&parallel_set("s", 2, 2))?;
    let first = team.expect_pods(2, 0)?;
    first.iter().try_for_each(|it| team.start_on(NODE, it))?;
    team.submit(&job("other", "default", 4))?;
    team.expect_pods(3, 0)?;
    team.tenant(&["scale", "statefulset", "s", "--replicas=3"], "")?;
    team.expect_pods(3, 1)?;
    team.tenant(&["delete", "job", "other"], "")?;
    team.expect_charge(&[(GPU, "6")])?;
    ensure!(uids(&team.expect_pods(3, 0)?[..2]) == uids(&first));
    team.tenant(&["scale", "statefulset", "s", "--replicas=2"], "")?;
    team.expect_charge(&[(GPU, "4")])?;
    ensure!(uids(&team.expect_pods(2, 0)?) == uids(&first));
    Ok(())
}

fn replicas_run_and_are_charged_once_wherever_the_ordinals_start(team: &Team) -> Result<()> {
    let ordinals = |start: u32, replicas: u32| json!({"spec": {"ordinals": {"start": start}, "replicas": replicas}});
    team.submit(&merged(parallel_set("s", 2, 1), ordinals(2, 2)))?;
    let first = team.expect_pods(2, 0)?;
    for replicas in [3, 2] {
        team.edit("statefulset/s", ordinals(1, replicas))?;
        team.expect_charge(&[(GPU, &replicas.to_string())])?;
        ensure!(uids(&team.expect_pods(replicas as usize, 0)?)[1] == uids(&first)[0]);
    }
    Ok(())
}

fn a_server_can_be_replaced_by_its_manifest_and_its_pod_copied(team: &Team) -> Result<()> {
    let manifest = merged(server("Deployment", "d", 1, 1), json!({"metadata": {"labels": null}}));
    let stored = team.submit(&manifest)?;
    let running = team.expect_pods(1, 0)?.remove(0);
    team.start_on(NODE, &running)?;
    team.wait_for("it to be ready", "deployments", |all| all[0]["status"]["readyReplicas"] == 1)?;
    team.tenant(&["replace", "-f-"], &manifest.to_string())?;
    ensure!(team.get("deployment/d")?["spec"] == stored["spec"]);
    team.submit(&merged(
        pod("copy", 1),
        json!({"metadata": {"annotations": running["metadata"]["annotations"]}}),
    ))?;
    team.expect_pods(2, 0)?;
    team.expect_charge(&[(GPU, "2")])
}

fn a_stateful_set_that_is_made_again_for_other_nodes_changes_its_flavor(team: &Team) -> Result<()> {
    let pools = ["a", "b"];
    for pool in pools {
        let spec = json!({"spec": {"nodeLabels": {"pool": pool}}});
        team.cluster
            .apply(&object("kueue.x-k8s.io/v1beta2", "ResourceFlavor", pool, spec).to_string())?;
    }
    let flavors =
        pools.map(|it| json!({"name": it, "resources": [{"name": GPU, "nominalQuota": 8}]}));
    let groups =
        json!({"spec": {"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}});
    team.admin(
        &["patch", "clusterqueue", team.name, "--type=merge", "-p", &groups.to_string()],
        "",
    )?;
    let expect_pool = |pool: &str| {
        team.wait_for(&format!("two pods in pool {pool}"), "pods", |all| {
            let is_there =
                |it: &&Value| !is_gated(it) && it["spec"]["nodeSelector"]["pool"] == pool;
            all.iter().filter(is_there).count() == 2
        })
    };
    let asking = |pool: &str| {
        let selector = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": pool}}}}});
        merged(parallel_set("s", 2, 2), selector)
    };
    team.submit(&asking("a"))?;
    expect_pool("a")?;
    team.tenant(&["delete", "statefulset", "s", "--cascade=orphan"], "")?;
    team.submit(&asking("b"))?;
    team.tenant(&["delete", "pod", "s-1", "--ignore-not-found", "--wait=false"], "")?;
    expect_pool("b").map(drop)
}

/// Kueue puts one annotation on the template, and no label.
fn kueues_stateful_set_is_neither_stopped_nor_rolled(team: &Team) -> Result<()> {
    let sets = json!([{"name": "main", "count": 2, "template": template(4)}]);
    let workload = json!({"spec": {"queueName": "default", "podSets": sets}});
    team.admin(
        &["create", "-f-"],
        &object("kueue.x-k8s.io/v1beta2", "Workload", EARLIER_NAME, workload).to_string(),
    )?;
    team.expect_charge(&[(GPU, "8")])?;
    let marks =
        json!({"spec": {"template": {"metadata": {"annotations": {PARENT: "statefulset"}}}}});
    let set = team.submit(&merged(parallel_set("old", 2, 4), marks))?;
    let pods = team.expect_pods(2, 0)?;
    pods.iter().try_for_each(|it| team.start_on(NODE, it))?;
    team.tenant(&["annotate", "statefulset", "old", "note=edited"], "")?;
    team.let_admission_decide()?;
    let edited = team.get("statefulset/old")?;
    ensure!(edited["metadata"]["generation"] == 1 && edited["spec"] == set["spec"]);
    ensure!(edited["spec"]["template"]["metadata"]["labels"] == json!({"app": "old"}));
    ensure!(uids(&team.expect_pods(2, 0)?) == uids(&pods));
    team.wait_for("no other Workload", "workloads", |all| all.iter().map(name).eq([EARLIER_NAME]))
        .map(drop)
}

/// LeaderWorkerSet 0.10 copies its labels to the StatefulSets that it makes.
fn the_stateful_set_of_a_leader_worker_set_scales(team: &Team) -> Result<()> {
    let notes = json!({PARENT: "leaderworkerset.x-k8s.io/leaderworkerset"});
    let set = merged(
        parallel_set("l", 2, 1),
        json!({"spec": {"template": {"metadata": {"annotations": notes}}}}),
    );
    team.submit(&set)?;
    let template = merged(
        set["spec"]["template"].clone(),
        json!({"spec": {"containers": template(2)["spec"]["containers"]}}),
    );
    team.edit("statefulset/l", json!({"spec": {"replicas": 3, "template": template}}))?;
    team.let_admission_decide()?;
    // Only the LeaderWorkerSet has Workloads, and there is none here.
    team.expect_pods(0, 3)?;
    team.wait_for("no Workload", "workloads", <[_]>::is_empty).map(drop)
}

fn a_deleted_leader_worker_sets_pod_has_its_grace_period_and_its_quota(team: &Team) -> Result<()> {
    let slow = merged(template(2), json!({"spec": {"terminationGracePeriodSeconds": 600}}));
    let spec = json!({"replicas": 1, "leaderWorkerTemplate": {"size": 1, "workerTemplate": slow}});
    let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l", json!({"spec": spec}));
    team.admin(&["create", "-f-"], &set.to_string())?;
    let stored = team.get("leaderworkerset/l")?;
    let label = |key| format!("leaderworkerset.sigs.k8s.io/{key}");
    let labels = json!({label("name"): "l", label("group-index"): "0", label("worker-index"): "0"});
    let own =
        json!({"metadata": {"labels": labels, "ownerReferences": controller_reference(&stored)}});
    let template = stored["spec"]["leaderWorkerTemplate"]["workerTemplate"].clone();
    team.admin(&["create", "-f-"], &merged(object("v1", "Pod", "l-0", template), own).to_string())?;
    team.start_on(NODE, &team.expect_pods(1, 0)?[0])?;
    team.admin(&["delete", "leaderworkerset", "l"], "")?;
    team.wait_for("the pod to terminate", "pods", |all| all.iter().all(is_terminating))?;
    team.let_admission_decide()?;
    let grace = &team.get("pod/l-0")?["metadata"]["deletionGracePeriodSeconds"];
    ensure!(grace == 600, "{grace}");
    team.expect_charge(&[(GPU, "2")])?;
    team.confirm_end(&team.get("pod/l-0")?)?;
    team.expect_charge(&[(GPU, "0")])
}
