//! Nothing that a tenant writes lets pods run on quota that was reserved for less.

use anyhow::{Context, Result, ensure};
use quotum_cluster::wait_for;
use serde_json::{Value, json};

use crate::fixture::PATIENCE;
use crate::objects::*;
use crate::team::*;

const WORKLOAD: &str = "kueue.x-k8s.io/workload";

#[test]
fn no_edit_of_a_tenants_gets_more_than_is_charged() -> Result<()> {
    let fixture = cluster_for_teams(json!({}))?;
    let _replica = fixture.start_replica()?;
    play(
        &fixture,
        &[
            ("stopping", the_mark_of_a_stopping_job_excuses_no_growth),
            ("child", a_job_that_claims_an_owner_is_suspended),
            ("owner", a_pod_that_claims_an_owner_is_refused),
            ("reowned", |team| an_untied_pod_is_stopped(team, "pod/first", missing_owner())),
            ("detached", |team| an_untied_pod_is_stopped(team, "job/child", missing_owner())),
            ("relabelled", |team| {
                an_untied_pod_is_stopped(
                    team,
                    "pod/first",
                    json!({"labels": {"kueue.x-k8s.io/managed": "true"}}),
                )
            }),
            ("named", a_pod_that_names_a_workload_waits),
            ("grouped", a_lone_pod_does_not_take_the_room_of_a_groups_pod),
            ("nested", a_pod_that_the_webhook_cannot_read_is_refused),
            ("burst", pods_that_come_at_once_are_stopped_afterwards),
            ("policy", the_manuals_policy_limits_priority_and_grace),
            ("resize", a_queued_pod_keeps_its_size),
            ("placed", a_jobs_pod_keeps_the_gpus_that_it_asked_for),
            ("completions", a_job_gives_back_only_what_it_will_not_use),
        ],
    )
}

fn parallel(name: &str, pods: u32, gpus: u32) -> Value {
    merged(job(name, "default", gpus), json!({"spec": {"parallelism": pods}}))
}

fn the_mark_of_a_stopping_job_excuses_no_growth(team: &Team) -> Result<()> {
    team.submit(&parallel("a", 1, 1))?;
    team.expect_pods(1, 0)?;
    let notes = json!({"kueue.x-k8s.io/stopping": "true"});
    team.edit("job/a", json!({"metadata": {"annotations": notes}, "spec": {"parallelism": 20}}))?;
    team.wait_for("it to queue at its new size", "workloads", |all| {
        all.iter().any(|it| it["spec"]["podSets"][0]["count"] == 20)
    })?;
    team.expect_pods(0, 0).map(drop)
}

fn a_job_that_claims_an_owner_is_suspended(team: &Team) -> Result<()> {
    let owner = controller_reference(&team.submit(&parallel("a", 1, 1))?);
    team.expect_pods(1, 0)?;
    let child = json!({"metadata": {"labels": null, "ownerReferences": owner}});
    team.submit(&merged(parallel("b", 4, 8), child))?;
    team.expect_event("Suspended", "more pods or GPUs than its parent's Workload pays for")?;
    ensure!(name(&team.expect_pods(1, 0)?[0]).starts_with("a-"));
    Ok(())
}

fn a_pod_that_claims_an_owner_is_refused(team: &Team) -> Result<()> {
    let owner = controller_reference(&team.submit(&parallel("a", 1, 1))?);
    team.expect_pods(1, 0)?;
    for (gpus, why) in [(8, "it takes 8 of nvidia.com/gpu"), (1, "has quota for 1")] {
        let claim = merged(pod("b", gpus), json!({"metadata": {"ownerReferences": owner}}));
        let refusal = refusal(team.submit(&claim).map(|it| it.to_string()));
        ensure!(refusal.contains(why), "{refusal}");
    }
    Ok(())
}

/// An owner reference that no garbage collector can look up.
fn missing_owner() -> Value {
    let nobody = object("batch/v2", "Job", "none", json!({"metadata": {"uid": "1"}}));
    json!({"ownerReferences": controller_reference(&nobody)})
}

/// The Jobs make no pods themselves, so theirs has no annotation that ties it to the Workload.
fn an_untied_pod_is_stopped(team: &Team, edited: &str, metadata: Value) -> Result<()> {
    let idle =
        |name| merged(parallel(name, 1, 8), json!({"spec": {"managedBy": "example.com/me"}}));
    let under = |owner, object| {
        merged(
            object,
            json!({"metadata": {"labels": null, "ownerReferences": controller_reference(owner)}}),
        )
    };
    let parent = team.submit(&idle("parent"))?;
    team.expect_charge(&[(GPU, "8")])?;
    let child = team.submit(&under(&parent, idle("child")))?;
    team.start_on(NODE, &team.submit(&under(&child, pod("first", 8)))?)?;
    team.edit(edited, json!({"metadata": metadata}))?;
    team.wait_for("the pod to be deleted", "pods", |all| all.iter().any(is_terminating))?;
    let first = team.get("pod/first")?;
    let second = team.submit(&under(&parent, pod("second", 8)));
    // The webhook lets the second in only once the first is overdue.
    let [killed, created] = [
        &first["metadata"]["deletionTimestamp"],
        second.as_ref().map_or(&Value::Null, |it| &it["metadata"]["creationTimestamp"]),
    ]
    .map(Value::as_str);
    ensure!(
        created.is_none() || created >= killed,
        "the second came at {created:?}, before {killed:?}"
    );
    Ok(())
}

fn a_pod_that_names_a_workload_waits(team: &Team) -> Result<()> {
    team.submit(&server("StatefulSet", "s", 2, 4))?;
    team.expect_pods(1, 0)?;
    let workload = team.items("workloads")?.remove(0);
    let claims = [
        json!({"annotations": {WORKLOAD: name(&workload)}}),
        json!({"annotations": {WORKLOAD: name(&workload), "kueue.x-k8s.io/pod-suspending-parent": "statefulset"}}),
        json!({"labels": {"kueue.x-k8s.io/prebuilt-workload-name": name(&workload)}}),
    ];
    for (index, claim) in claims.into_iter().enumerate() {
        team.submit(&merged(pod(&format!("p{index}"), 8), json!({"metadata": claim})))?;
    }
    team.let_admission_decide()?;
    team.expect_pods(1, 3).map(drop)
}

fn a_lone_pod_does_not_take_the_room_of_a_groups_pod(team: &Team) -> Result<()> {
    let labelled = |name, label: &str| {
        merged(
            pod(name, 8),
            json!({"metadata": {"labels": {format!("kueue.x-k8s.io/{label}"): "g"}}}),
        )
    };
    team.submit(&labelled("lone", "prebuilt-workload-name"))?;
    let unusable = json!({"metadata": {"labels": {"kueue.x-k8s.io/pod-group-name": "My_Group"}}});
    let refusal =
        refusal(team.tenant(&["create", "-f-"], &merged(pod("p", 1), unusable).to_string()));
    ensure!(refusal.contains("`My_Group` is not a valid name"), "{refusal}");
    let size = json!({"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-total-count": "1"}}});
    team.submit(&merged(labelled("member", "pod-group-name"), size))?;
    team.start_on(NODE, &team.expect_pods(1, 1)?[0])?;
    team.tenant(&["delete", "pod", "member", "--grace-period=300", "--wait=false"], "")?;
    team.let_admission_decide()?;
    ensure!(is_gated(&team.get("pod/lone")?));
    Ok(())
}

fn a_pod_that_the_webhook_cannot_read_is_refused(team: &Team) -> Result<()> {
    let fields = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let entry = json!({"manager": "me", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    let deep = merged(pod("deep", 8), json!({"metadata": {"managedFields": [entry]}}));
    let refusal = refusal(team.tenant(&["create", "-f-"], &deep.to_string()));
    ensure!(refusal.contains("it cannot be read"), "{refusal}");
    Ok(())
}

/// The webhook can find room for each, since none of the others exists yet.
fn pods_that_come_at_once_are_stopped_afterwards(team: &Team) -> Result<()> {
    team.submit(&parallel("a", 1, 8))?;
    let first = team.expect_pods(1, 0)?.remove(0);
    let own = json!({"annotations": first["metadata"]["annotations"], "ownerReferences": first["metadata"]["ownerReferences"]});
    // No webhook sees quotum's own requests, so this one stands for such a pod.
    let role = [
        "create",
        "rolebinding",
        "burst",
        "--clusterrole=edit",
        "--serviceaccount=kueue-system:quotum",
    ];
    team.admin(&role, "")?;
    let twin = merged(pod("twin", 8), json!({"metadata": own})).to_string();
    team.admin(&["create", "--as=system:serviceaccount:kueue-system:quotum", "-f-"], &twin)?;
    team.expect_event("ExcessPodDeleted", "has quota for 1")?;
    ensure!(name(&team.expect_pods(1, 0)?[0]) == name(&first));
    Ok(())
}

fn the_manuals_policy_limits_priority_and_grace(team: &Team) -> Result<()> {
    let manual = include_str!("../../../../docs/trust.md");
    let policy = manual.split("```").find_map(|it| it.strip_prefix("yaml")).context("a policy")?;
    team.admin(&["create", "-f-"], policy)?;
    let urgent = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "urgent"}}});
    let slow = json!({"spec": {"terminationGracePeriodSeconds": 301}});
    for (object, why) in [
        (merged(parallel("a", 1, 1), urgent), "is for production"),
        (merged(pod("b", 1), slow), "300 seconds"),
    ] {
        wait_for(why, PATIENCE, || {
            let trial = team.tenant(&["create", "--dry-run=server", "-f-"], &object.to_string());
            Ok(refusal(trial).contains(why))
        })?;
    }
    team.submit(&parallel("a", 1, 1))?;
    let pod = team.expect_pods(1, 0)?.remove(0);
    team.start_on(NODE, &pod)?;
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", team.name, name(&pod));
    let options = json!({"deleteOptions": {"gracePeriodSeconds": 301}});
    let eviction = object("policy/v1", "Eviction", name(&pod), options).to_string();
    let delete = |grace| team.tenant(&["delete", "pod", name(&pod), "--wait=false", grace], "");
    for tried in
        [delete("--grace-period=301"), team.tenant(&["create", "--raw", &path, "-f-"], &eviction)]
    {
        let refusal = refusal(tried);
        ensure!(refusal.contains("300 seconds"), "{refusal}");
    }
    delete("--grace-period=300").map(drop)
}

fn a_queued_pod_keeps_its_size(team: &Team) -> Result<()> {
    let cpu = |amount| json!({"spec": {"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": amount}}}]}});
    for (name, amount) in [("started", "100m"), ("gated", "9")] {
        team.submit(&merged(pod(name, 0), cpu(amount)))?;
    }
    team.expect_pods(1, 1)?;
    for (name, amount, why) in
        [("started", "64", "cannot grow"), ("gated", "64", "waits"), ("gated", "8", "waits")]
    {
        let resize = ["patch", "pod", name, "--subresource=resize", "-p", &cpu(amount).to_string()];
        let refusal = refusal(team.admin(&resize, ""));
        ensure!(refusal.contains(why), "{refusal}");
    }
    for (pod, key, why) in
        [("pod/started", "gpu-model", "has started"), ("pod/gated", "tflops-request", "waits")]
    {
        let edit = json!({"metadata": {"annotations": {format!("tensor-fusion.ai/{key}"): "1"}}});
        let refusal = refusal(team.edit(pod, edit));
        ensure!(refusal.contains(why), "{refusal}");
    }
    let refusal = refusal(team.edit("pod/gated", json!({"spec": {"schedulingGates": null}})));
    ensure!(refusal.contains("removed by admission only"), "{refusal}");
    Ok(())
}

fn a_jobs_pod_keeps_the_gpus_that_it_asked_for(team: &Team) -> Result<()> {
    team.submit(&parallel("j", 1, 0))?;
    let pod = format!("pod/{}", name(&team.expect_pods(1, 0)?[0]));
    let edit = |map: &str, key: &str| {
        team.edit(&pod, json!({"metadata": {map: {format!("tensor-fusion.ai/{key}"): "8"}}}))
    };
    for (map, key) in [("annotations", "gpu-count"), ("labels", "component"), ("labels", "enabled")]
    {
        let refusal = refusal(edit(map, key));
        ensure!(refusal.contains("once the pod has started"), "{key}: {refusal}");
    }
    edit("annotations", "gpu-ids").map(drop)
}

fn a_job_gives_back_only_what_it_will_not_use(team: &Team) -> Result<()> {
    team.submit(&merged(parallel("a", 100, 1), json!({"spec": {"completions": 8}})))?;
    let pods = team.expect_pods(8, 0)?;
    team.set_status(&pods[0], json!({"phase": "Succeeded"}))?;
    team.expect_charge(&[(GPU, "7")])
}

#[test]
fn a_fraction_that_is_raised_takes_no_more_than_the_quota_even_in_an_outage() -> Result<()> {
    const TFLOPS: &str = "tensor-fusion.ai/tflops";
    let fixture = cluster_for_teams(json!({}))?;
    let replica = fixture.start_replica()?;
    play(&fixture, &[])?;
    let team = Team::new(&fixture, "raised")?;
    let flavor = json!({"name": "gpu", "resources": [{"name": TFLOPS, "nominalQuota": 10}]});
    let groups =
        json!({"spec": {"resourceGroups": [{"coveredResources": [TFLOPS], "flavors": [flavor]}]}});
    team.admin(
        &["patch", "clusterqueue", team.name, "--type=merge", "-p", &groups.to_string()],
        "",
    )?;
    let asking =
        |tflops| json!({"metadata": {"annotations": {format!("{TFLOPS}-request"): tflops}}});
    let spec = json!({"terminationGracePeriodSeconds": 3600, "containers": [{"name": "main", "image": "none"}]});
    let template =
        json!({"metadata": {"labels": {"tensor-fusion.ai/enabled": "true"}}, "spec": spec});
    let template = json!({"spec": {"template": merged(template, asking("1"))}});
    team.submit(&merged(parallel("j", 2, 0), template))?;
    let pods = team.expect_pods(2, 0)?;
    pods.iter().try_for_each(|it| team.start_on(NODE, it))?;
    let raise = |pod| team.edit(&format!("pod/{}", name(pod)), asking("900"));
    let expect_graces = |expected: [i64; 2]| {
        team.wait_for(&format!("grace periods of {expected:?}"), "pods", |all| {
            // The job starts again once these two have stopped.
            let first = all.iter().filter(|it| pods.iter().any(|pod| name(pod) == name(it)));
            let graces = first.map(|it| it["metadata"]["deletionGracePeriodSeconds"].as_i64());
            graces.map(|it| it.map(|it| it.max(30))).eq(expected.map(Some))
        })
    };

    drop(replica);
    raise(&pods[0])?;
    let _replica = fixture.start_replica()?;
    expect_graces([30, 3600])?;
    team.expect_charge(&[(TFLOPS, "2")])?;
    raise(&pods[1])?;
    expect_graces([30, 30])?;
    team.expect_charge(&[(TFLOPS, "2")])
}
