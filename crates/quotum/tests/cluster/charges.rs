//! A job is charged what its pods take, for as long as they take it.

use anyhow::{Result, ensure};
use quotum_cluster::wait_for;
use serde_json::{Value, json};

use crate::bootstrap::schemaless_crd;
use crate::fixture::PATIENCE;
use crate::objects::*;
use crate::team::*;

#[test]
fn quota_is_charged_in_full_until_the_pods_have_stopped() -> Result<()> {
    let multiplied = |input: &str, by: &str, output: &str| json!({"input": input, "strategy": "Replace", "multiplyBy": by, "outputs": {output: 1}});
    let transformations = [
        multiplied("nvidia.com/gpumem", GPU, "memory"),
        multiplied("example.com/cores", "example.com/cards", "cpu"),
    ];
    let resources = json!({"excludeResourcePrefixes": ["example.com/cards"], "transformations": transformations});
    let fixture = cluster_for_teams(json!({"resources": resources}))?;
    let crds = [("ray.io", "RayCluster"), ("kubeflow.org", "TFJob")];
    fixture.apply(
        &crds.map(|(group, kind)| schemaless_crd(group, "v1", kind, "Namespaced")).join("\n"),
    )?;
    let _replica = fixture.start_replica()?;
    play(
        &fixture,
        &[
            ("lost", a_lost_node_holds_quota_for_a_minute),
            ("silent", a_silent_kubelet_holds_quota_for_two_grace_periods),
            ("endless", a_grace_period_that_overflows_holds_quota_too),
            ("multiplied", each_container_is_transformed_before_the_sum),
            ("counted", pods_are_counted_as_their_controller_counts_them),
            ("defaults", the_charge_is_what_kubernetes_counts),
            ("preempted", |team| {
                holds_until_stopped(team, |_, next| {
                    Ok(merged(
                        next,
                        json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}),
                    ))
                })
            }),
            ("deactivated", |team| {
                holds_until_stopped(team, |team, next| deactivate(team).map(|()| next))
            }),
            ("deleted", |team| {
                holds_until_stopped(team, |team, next| {
                    team.tenant(&["delete", "job", "first"], "").map(|_| next)
                })
            }),
            ("orphaned", an_orphan_is_charged_and_can_be_preempted),
            ("indexed", a_failed_index_leaves_the_job_ready),
        ],
    )
}

fn deactivate(team: &Team) -> Result<()> {
    let workload = team.items("workloads")?.remove(0);
    let patch = r#"{"spec": {"active": false}}"#;
    team.admin(&["patch", "workload", name(&workload), "--type=merge", "-p", patch], "").map(drop)
}

/// Starts a job of one pod that has all of the team's GPUs.
fn run_first(team: &Team, node: &str, grace_seconds: u64) -> Result<Value> {
    let spec = json!({"template": {"spec": {"terminationGracePeriodSeconds": grace_seconds}}});
    team.submit(&merged(job("first", "default", 8), json!({"spec": spec})))?;
    let pod = team.expect_pods(1, 0)?.remove(0);
    team.start_on(node, &pod).map(|()| pod)
}

fn has_next_started(team: &Team) -> Result<bool> {
    Ok(team.get("job/next")?["spec"]["suspend"] == false)
}

fn expect_next_to_wait_for(team: &Team, pod: &Value) -> Result<()> {
    team.wait_for("the pod to be deleted", "pods", |all| all.iter().any(is_terminating))?;
    team.let_admission_decide()?;
    ensure!(!has_next_started(team)?, "the next job runs beside a pod that is still stopping");
    team.confirm_end(pod)?;
    wait_for("the next job", PATIENCE, || has_next_started(team))
}

/// `end` ends the first job, or makes the next one do so.
fn holds_until_stopped(team: &Team, end: fn(&Team, Value) -> Result<Value>) -> Result<()> {
    let pod = run_first(team, NODE, 3600)?;
    team.submit(&end(team, job("next", "default", 8))?)?;
    expect_next_to_wait_for(team, &pod)
}

fn an_orphan_is_charged_and_can_be_preempted(team: &Team) -> Result<()> {
    let pod = run_first(team, NODE, 3600)?;
    team.tenant(&["delete", "job", "first", "--cascade=orphan"], "")?;
    team.submit(&job("next", "default", 8))?;
    team.let_admission_decide()?;
    ensure!(!has_next_started(team)? && !is_terminating(&team.expect_pods(1, 0)?[0]));
    team.edit(
        "job/next",
        json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}),
    )?;
    expect_next_to_wait_for(team, &pod)
}

fn a_lost_node_holds_quota_for_a_minute(team: &Team) -> Result<()> {
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    team.admin(&["create", "-f-"], &object("v1", "Node", "lost", status).to_string())?;
    run_first(team, "lost", 3600)?;
    deactivate(team)?;
    team.submit(&job("next", "default", 8))?;
    wait_for("the next job", PATIENCE * 2, || has_next_started(team))
}

fn a_silent_kubelet_holds_quota_for_two_grace_periods(team: &Team) -> Result<()> {
    run_first(team, NODE, 3)?;
    deactivate(team)?;
    team.submit(&job("next", "default", 8))?;
    ensure!(team.expect_pods(2, 0)?.iter().any(is_terminating));
    Ok(())
}

/// The API server adds the grace period as nanoseconds, so the pod is due to be deleted in the 18th century.
fn a_grace_period_that_overflows_holds_quota_too(team: &Team) -> Result<()> {
    let pod = run_first(team, NODE, 9_223_372_037)?;
    team.tenant(&["delete", "job", "first"], "")?;
    team.submit(&job("next", "default", 8))?;
    expect_next_to_wait_for(team, &pod)
}

/// A ResourceQuota shows Kubernetes' own sum of each pod, after its own defaults.
fn the_charge_is_what_kubernetes_counts(team: &Team) -> Result<()> {
    let range = json!({"type": "Container", "default": {"cpu": "500m", "memory": "1Gi", GPU: 0}, "defaultRequest": {"cpu": "100m", "memory": "256Mi"}});
    let hard = json!({"requests.cpu": 99, "requests.memory": "1Ti", format!("requests.{GPU}"): 99});
    let range = object("v1", "LimitRange", "defaults", json!({"spec": {"limits": [range]}}));
    let quota = object("v1", "ResourceQuota", "sums", json!({"spec": {"hard": hard}}));
    team.admin(&["create", "-f-"], &format!("{range}\n{quota}"))?;
    let container = |name: &str, resources: Value| json!({"name": name, "image": "none", "resources": resources});
    let limits = json!({"limits": {"cpu": 2, "memory": "4Gi", GPU: 2}});
    let sidecar = merged(
        container("sidecar", json!({"limits": {"cpu": 1}})),
        json!({"restartPolicy": "Always"}),
    );
    let specs = [
        json!({"containers": [container("a", limits.clone()), container("b", json!({}))]}),
        json!({"containers": [container("a", json!({}))], "initContainers": [sidecar, container("b", limits)]}),
        json!({"containers": [container("a", json!({"requests": {"cpu": "300m"}}))], "resources": {"limits": {"cpu": 3, "memory": "2Gi"}}}),
    ];
    for spec in specs {
        team.submit(&merged(
            job("one", "default", 0),
            json!({"spec": {"template": {"spec": spec}}}),
        ))?;
        team.expect_pods(1, 0)?;
        let workload = team.items("workloads")?.remove(0);
        let mut charge =
            workload["status"]["admission"]["podSetAssignments"][0]["resourceUsage"].clone();
        charge[GPU] = charge.get(GPU).cloned().unwrap_or(json!("0"));
        wait_for(&format!("Kubernetes to count {charge}"), PATIENCE, || {
            let used = team.get("resourcequota/sums")?["status"]["used"].take();
            Ok(["cpu", "memory", GPU].iter().all(|it| used[format!("requests.{it}")] == charge[it]))
        })?;
        team.tenant(&["delete", "job", "one"], "")?;
        team.wait_for("all to go", "pods,workloads", <[_]>::is_empty)?;
    }
    Ok(())
}

fn each_container_is_transformed_before_the_sum(team: &Team) -> Result<()> {
    let limits =
        json!({GPU: 1, "nvidia.com/gpumem": 1000, "example.com/cards": 3, "example.com/cores": 1});
    let containers =
        ["a", "b"].map(|it| json!({"name": it, "image": "none", "resources": {"limits": limits}}));
    team.submit(&merged(
        job("pair", "default", 0),
        json!({"spec": {"template": {"spec": {"containers": containers}}}}),
    ))?;
    team.expect_charge(&[(GPU, "2"), ("memory", "2k"), ("cpu", "6")])
}

fn pods_are_counted_as_their_controller_counts_them(team: &Team) -> Result<()> {
    let group =
        json!({"groupName": "w", "minReplicas": 3, "maxReplicas": 3, "template": template(1)});
    let ray = json!({"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": [group]});
    let tensorflow =
        json!({"tfReplicaSpecs": {"worker": {"replicas": 4, "template": template(1)}}});
    for (api_version, kind, spec, total) in
        [("ray.io/v1", "RayCluster", ray, "3"), ("kubeflow.org/v1", "TFJob", tensorflow, "7")]
    {
        team.admin(
            &["create", "-f-"],
            &object(api_version, kind, "j", json!({"spec": spec})).to_string(),
        )?;
        team.expect_charge(&[(GPU, total)])?;
    }
    Ok(())
}

fn a_failed_index_leaves_the_job_ready(team: &Team) -> Result<()> {
    let spec = json!({"completionMode": "Indexed", "parallelism": 2, "completions": 2, "backoffLimitPerIndex": 0});
    team.submit(&merged(job("sweep", "default", 4), json!({"spec": spec})))?;
    let pods = team.expect_pods(2, 0)?;
    team.set_status(&pods[0], json!({"phase": "Failed"}))?;
    team.start_on(NODE, &pods[1])?;
    team.wait_for("its Workload to be ready", "workloads", |all| is_true(&all[0], "PodsReady"))?;
    team.expect_charge(&[(GPU, "4")])
}
