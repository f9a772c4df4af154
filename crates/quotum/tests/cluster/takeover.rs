//! Starting on a cluster that Kueue ran.
//! `tests/e2e/reference/takeover.py` does the same against Kueue itself.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::install::manifests;

const LEFT_BY_KUEUE: &str = include_str!("data/left-by-kueue.yaml");
const TEAM: &str = "--namespace=from-kueue";
const AS_KUEUE: [&str; 5] =
    ["apply", "--server-side", "--subresource=status", "--field-manager=kueue-admission", "-f-"];

/// A cluster whose CRDs list `v1beta1`, as Kueue's do. Without a conversion webhook, that version has the same fields.
pub fn cluster_before_the_takeover() -> Result<Cluster> {
    let cluster = Cluster::start(Options::default())?;
    let mut crds: Value = serde_json::from_str(&manifests(&["--crds", "--output=json"])?)?;
    for crd in crds["items"].as_array_mut().context("a list")? {
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        let stored = versions.find(|it| it["storage"] == true).context("a stored version")?;
        let mut older = stored.clone();
        json_patch::merge(&mut older, &json!({"name": "v1beta1", "storage": false}));
        let patch = json!({"spec": {"versions": [stored, older], "conversion": null}});
        json_patch::merge(crd, &patch);
    }
    cluster.apply(&crds.to_string())?;
    cluster.kubectl(&["create", "namespace", "from-kueue"])?;
    let kinds = "resourceflavors,workloadpriorityclasses,clusterqueues,localqueues,workloads";
    wait_for("the kinds", PATIENCE, || cluster.kubectl(&["get", kinds]).map(|_| true))?;
    Ok(cluster)
}

/// Creates the objects, and gives them their statuses as Kueue does. UIDs are made anew, so each
/// that a later object mentions is replaced.
pub fn restore(cluster: &Cluster, workload_version: &str) -> Result<()> {
    let mut uids: Vec<(String, String)> = Vec::new();
    let renew = |text: String, uids: &[(String, String)]| {
        uids.iter().fold(text, |text, (old, new)| text.replace(old, new))
    };
    let mut statuses = String::new();
    for mut object in serde_saphyr::from_str::<Vec<Value>>(LEFT_BY_KUEUE)? {
        if object["kind"] == "Workload" {
            object["apiVersion"] = format!("kueue.x-k8s.io/{workload_version}").into();
        }
        // Creation times have whole seconds, and this one's decides its place in line.
        if job_name(&object) == "newer" {
            thread::sleep(Duration::from_secs(1));
        }
        let old_uid = object["metadata"]["uid"].take();
        let create = ["create", "--validate=false", "--output=jsonpath={.metadata.uid}", "-f-"];
        let uid = cluster.admin().run_with_input(&create, &renew(object.to_string(), &uids))?;
        uids.push((old_uid.as_str().context("a UID")?.into(), uid));
        if object["status"].is_object() {
            statuses += &with_status(&object, &object["status"]).to_string();
        }
    }
    cluster.admin().run_with_input(&AS_KUEUE, &renew(statuses, &uids)).map(drop)
}

fn with_status(object: &Value, status: &Value) -> Value {
    let meta = &object["metadata"];
    json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"], "status": status,
        "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
    })
}

/// An object's name. A Workload goes by its Job's name.
fn job_name(object: &Value) -> &str {
    let meta = &object["metadata"];
    meta["ownerReferences"][0]["name"].as_str().or(meta["name"].as_str()).unwrap_or_default()
}

fn all(cluster: &Cluster, kind: &str) -> Result<BTreeMap<String, Value>> {
    let list = cluster.get_json(&[kind, TEAM])?;
    let items = list["items"].as_array().context("a list")?;
    Ok(items.iter().map(|it| (job_name(it).to_owned(), it.clone())).collect())
}

fn workload_of(cluster: &Cluster, job: &str) -> Result<Value> {
    all(cluster, "workloads")?.remove(job).context("a Workload")
}

/// Whether an apply that leaves out a Workload's admission would clear it, as Kueue expects.
fn kueue_can_release(cluster: &Cluster, job: &str) -> Result<bool> {
    let workload = workload_of(cluster, job)?;
    assert!(workload["status"]["admission"].is_object(), "{workload}");
    let release = with_status(&workload, &json!({"accumulatedPastExecutionTimeSeconds": 1}));
    let trial = [&AS_KUEUE[..], &["--dry-run=server", "--output=json"]].concat();
    let released: Value =
        serde_json::from_str(&cluster.admin().run_with_input(&trial, &release.to_string())?)?;
    Ok(released["status"]["admission"].is_null())
}

/// The Jobs and Workloads of these names, whole.
fn objects_of(cluster: &Cluster, names: &[&str]) -> Result<Vec<Value>> {
    let objects = all(cluster, "jobs")?.into_iter().chain(all(cluster, "workloads")?);
    Ok(objects.filter(|(name, _)| names.contains(&name.as_str())).map(|(_, it)| it).collect())
}

/// Waits until exactly these Jobs of the queue `main` run, apart from those that the test leaves alone.
fn wait_until_running(cluster: &Cluster, expected: &[&str]) -> Result<()> {
    wait_for(&format!("{expected:?} to run"), PATIENCE, || {
        let mut jobs = all(cluster, "jobs")?;
        jobs.retain(|name, job| {
            !["steady", "shrunk", "slow"].contains(&name.as_str())
                && job["spec"]["suspend"] == false
                && job["status"]["completionTime"].is_null()
        });
        anyhow::ensure!(jobs.keys().eq(expected), "running: {:?}", jobs.keys());
        Ok(true)
    })
}

/// Writes a Job's status. There is no Job controller, so that a victim stops only when the test says so.
fn set_job_status(cluster: &Cluster, job: &str, status: &Value) -> Result<()> {
    let patch = format!("--patch={}", json!({"status": status}));
    cluster.kubectl(&[
        "patch",
        "job",
        job,
        TEAM,
        "--subresource=status",
        "--type=merge",
        &patch,
    ])?;
    Ok(())
}

fn stop_pods(cluster: &Cluster, job: &str) -> Result<()> {
    set_job_status(cluster, job, &json!({"active": 0, "ready": 0}))
}

fn delete(cluster: &Cluster, job: &str) -> Result<()> {
    cluster.kubectl(&["delete", "job", job, TEAM]).map(drop)
}

#[test]
fn running_jobs_are_not_touched_and_waiting_ones_go_on() -> Result<()> {
    let cluster = cluster_before_the_takeover()?;
    restore(&cluster, "v1beta2")?;
    let untouched = ["done", "steady", "shrunk"];
    let before = objects_of(&cluster, &untouched)?;
    let others_before = objects_of(&cluster, &["ending", "prey"])?;
    let cluster = Fixture::install_on(cluster, json!({}), &[])?;
    let replica = cluster.start_replica()?;
    replica.wait_for_log("admitting", 1)?;

    // The room is the preemptor's, once its victim's pods are gone.
    let admitted = || cluster.get_json(&["clusterqueue", "from-kueue-main"]);
    assert_eq!(admitted()?["status"]["admittedWorkloads"], 5);
    wait_until_running(&cluster, &["ending", "prey"])?;
    stop_pods(&cluster, "victim")?;
    wait_until_running(&cluster, &["ending", "prey", "urgent"])?;
    assert_eq!(objects_of(&cluster, &["ending", "prey"])?, others_before);

    let label = "kueue.x-k8s.io/priority-class=high";
    cluster.kubectl(&["label", "--overwrite", "job", "victim", TEAM, label])?;
    wait_until_running(&cluster, &["ending", "urgent"])?;
    let prey = workload_of(&cluster, "prey")?;
    assert!(prey["metadata"]["annotations"]["quotum.dev/preemption"].is_string(), "{prey}");
    stop_pods(&cluster, "prey")?;
    wait_until_running(&cluster, &["ending", "urgent", "victim"])?;

    for (leaving, expected) in [
        ("ending", ["prey", "urgent", "victim"]),
        ("urgent", ["older", "prey", "victim"]),
        ("victim", ["newer", "older", "prey"]),
    ] {
        delete(&cluster, leaving)?;
        wait_until_running(&cluster, &expected)?;
    }
    assert_eq!(objects_of(&cluster, &untouched)?, before);
    Ok(())
}

#[test]
fn workloads_written_as_v1beta1_are_admitted_and_keep_their_fields_owners() -> Result<()> {
    let cluster = cluster_before_the_takeover()?;
    restore(&cluster, "v1beta1")?;
    let cluster = Fixture::install_on(cluster, json!({}), &[])?;
    let _replica = cluster.start_replica()?;
    stop_pods(&cluster, "victim")?;
    wait_until_running(&cluster, &["ending", "prey", "urgent"])?;

    assert_eq!(workload_of(&cluster, "urgent")?["status"]["resourceRequests"], Value::Null);
    assert!(kueue_can_release(&cluster, "urgent")?);
    Ok(())
}

#[test]
fn no_first_write_to_a_v1beta1_workload_drops_its_managed_fields() -> Result<()> {
    let cluster = cluster_before_the_takeover()?;
    restore(&cluster, "v1beta1")?;
    let untouched = objects_of(&cluster, &["done", "shrunk"])?;
    let cluster = Fixture::install_on(cluster, json!({}), &[])?;
    let _replica = cluster.start_replica()?;
    stop_pods(&cluster, "victim")?;
    wait_until_running(&cluster, &["ending", "prey", "urgent"])?;

    let relabel = |job, class| {
        let label = format!("kueue.x-k8s.io/priority-class={class}");
        cluster.kubectl(&["label", "--overwrite", "job", job, TEAM, &label])
    };
    let expect_write = |job, field| -> Result<()> {
        wait_for(&format!("{field} of {job} to be written"), PATIENCE, || {
            Ok(workload_of(&cluster, job)?.pointer(field).is_some_and(|it| it != "high"))
        })?;
        assert!(kueue_can_release(&cluster, job)?, "{job}");
        Ok(())
    };
    relabel("steady", "highest")?;
    expect_write("steady", "/spec/priorityClassRef/name")?;
    relabel("victim", "high")?;
    expect_write("prey", "/metadata/annotations/quotum.dev~1preemption")?;
    set_job_status(&cluster, "ending", &json!({"active": 1, "ready": 1, "succeeded": 1}))?;
    expect_write("ending", "/status/reclaimablePods")?;
    assert_eq!(objects_of(&cluster, &["done", "shrunk"])?, untouched);
    Ok(())
}

#[test]
fn managed_fields_stay_at_v1beta1_while_it_is_served() -> Result<()> {
    let cluster = cluster_before_the_takeover()?;
    restore(&cluster, "v1beta1")?;
    let cluster = Fixture::install_on(cluster, json!({}), &["--serve-v1beta1-workloads"])?;
    let _replica = cluster.start_replica()?;
    stop_pods(&cluster, "victim")?;
    wait_until_running(&cluster, &["ending", "prey", "urgent"])?;

    let versions = "--output=jsonpath={.metadata.managedFields[*].apiVersion}";
    let versions = cluster.kubectl(&["get", "workload", "job-urgent-0a400", TEAM, versions])?;
    assert!(versions.contains("v1beta1"), "{versions}");
    Ok(())
}
