//! Every kind of job, beside the real controllers of the kinds that Kubernetes has.

use anyhow::{Context, Result};
use quotum_api::Kind;
use quotum_api::jobs::{self, JobKind, set_field};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::*;
use crate::team::QUEUE;
use crate::webhooks::kueue;

fn queued(kind: Kind, name: &str, spec: Value) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": name, "labels": {QUEUE: "main"}}, "spec": spec})
}

fn urgent(cluster: &Cluster) -> Result<()> {
    let mut urgent = job("urgent", "main", 2);
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!("high");
    cluster.apply(&urgent.to_string()).map(drop)
}

/// Waits until this many pods are released and this many are gated, leaving out the pods of Jobs.
fn expect_pods(cluster: &Cluster, released: usize, gated: usize) -> Result<Vec<Value>> {
    let mut pods = Vec::new();
    wait_for(&format!("{released} released and {gated} gated pods"), PATIENCE, || {
        pods = items(cluster, &["pods", "-l!batch.kubernetes.io/job-name"])?;
        let free = pods.iter().filter(|it| {
            it["spec"]["nodeSelector"]["pool"] == "h100" && it["spec"]["schedulingGates"].is_null()
        });
        let held = pods
            .iter()
            .filter(|it| it["spec"]["schedulingGates"][0]["name"] == "kueue.x-k8s.io/admission");
        Ok((free.count(), held.count(), pods.len()) == (released, gated, released + gated))
    })?;
    Ok(pods)
}

fn expect_nothing_left(cluster: &Cluster) -> Result<()> {
    wait_for("everything to go", PATIENCE, || {
        Ok(items(cluster, &["pods,workloads,jobs"])?.is_empty())
    })
}

#[test]
fn pods_and_servers_are_queued_preempted_readmitted_and_deleted() -> Result<()> {
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: false }, json!({}))?;
    let _replica = fixture.start_replica()?;
    fixture.apply(&queue("main", 2, json!({"nodeLabels": {"pool": "h100"}})))?;

    let mut served = template(1);
    (served["metadata"], served["spec"]["restartPolicy"]) =
        (json!({"labels": {"app": "a"}}), json!("Always"));
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": "a"}}, "template": served});
    let server =
        |kind| Kind::of("apps/v1", kind).map(|it| queued(it, "a", spec.clone()).to_string());
    let mut set = spec.clone();
    set["podManagementPolicy"] = json!("Parallel");
    let pod = |name, gpus| queued(Kind::Pod, name, template(gpus)["spec"].take());
    let member = |name| {
        let mut pod = pod(name, 1);
        pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = json!("group");
        pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": "2"});
        pod
    };
    // With how many pods it has, and whether a controller makes them again.
    for (manifest, pods, is_served) in [
        (pod("lone", 2).to_string(), 1, false),
        (format!("{}\n{}", member("a"), member("b")), 2, false),
        (server("Deployment").context("a kind")?, 2, true),
        (
            queued(Kind::of("apps/v1", "StatefulSet").context("a kind")?, "a", set).to_string(),
            2,
            true,
        ),
    ] {
        fixture.apply(&manifest)?;
        expect_pods(&fixture, pods, 0)?;
        urgent(&fixture)?;
        expect_started(&fixture, &["urgent"])?;
        if !is_served {
            expect_pods(&fixture, 0, 0)?;
            fixture.apply(&manifest)?;
        }
        expect_pods(&fixture, 0, pods)?;
        fixture.kubectl(&["delete", "job", "urgent"])?;
        let running = expect_pods(&fixture, pods, 0)?;
        if !is_served {
            running.iter().try_for_each(|pod| set_phase(&fixture, pod, "Succeeded"))?;
            wait_for("the Workload to finish", PATIENCE, || {
                let mut ended = items(&fixture, &["workloads"])?
                    .into_iter()
                    .flat_map(|it| it["status"]["conditions"].as_array().cloned())
                    .flatten();
                Ok(ended.any(|it| it["type"] == "Finished" && it["reason"] == "Succeeded"))
            })?;
        }
        fixture.admin().run_with_input(&["delete", "-f-"], &manifest)?;
        expect_nothing_left(&fixture)?;
    }
    an_evicted_lone_pod_is_not_requeued(&fixture)?;
    the_default_queue_takes_a_job_that_names_none(&fixture)?;
    a_check_is_retried_passed_and_failed(&fixture)
}

fn an_evicted_lone_pod_is_not_requeued(cluster: &Cluster) -> Result<()> {
    // The finalizer keeps the pod, and so its Workload, for the test to see.
    let mut lone = queued(Kind::Pod, "kept", template(2)["spec"].take());
    lone["metadata"]["finalizers"] = json!(["example.com/keep"]);
    cluster.apply(&lone.to_string())?;
    expect_pods(cluster, 1, 0)?;
    urgent(cluster)?;
    expect_started(cluster, &["urgent"])?;
    wait_for("Requeued to be false", PATIENCE, || {
        let workload = workload_of(cluster, "kept")?;
        let mut conditions = workload["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions.any(|it| {
            [&it["type"], &it["status"], &it["reason"]] == ["Requeued", "False", "Preempted"]
        }))
    })?;
    assert!(workload_of(cluster, "kept")?["status"]["admission"].is_null());
    cluster.kubectl(&["patch", "pod", "kept", "-p", r#"{"metadata": {"finalizers": null}}"#])?;
    cluster.kubectl(&["delete", "job", "urgent"])?;
    expect_nothing_left(cluster)
}

fn the_default_queue_takes_a_job_that_names_none(cluster: &Cluster) -> Result<()> {
    cluster.apply(&kueue("v1beta2", "LocalQueue", "default", json!({"clusterQueue": "main"})))?;
    let mut plain = job("plain", "", 1);
    plain["metadata"]["labels"] = Value::Null;
    wait_for("the webhook to know of the queue", PATIENCE, || {
        let trial = cluster
            .admin()
            .run_with_input(&["create", "--dry-run=server", "-ojson", "-f-"], &plain.to_string())?;
        Ok(serde_json::from_str::<Value>(&trial)?["metadata"]["labels"][QUEUE] == "default")
    })?;
    cluster.apply(&plain.to_string())?;
    wait_for("its pod", PATIENCE, || Ok(pods_of(cluster, "plain")?.len() == 1))?;
    assert!(
        pods_of(cluster, "plain")?[0]["spec"]["schedulingGates"].is_null(),
        "its Job has paid for it"
    );
    cluster.kubectl(&["delete", "job", "plain"])?;
    expect_nothing_left(cluster)
}

fn a_check_is_retried_passed_and_failed(cluster: &Cluster) -> Result<()> {
    let set_status = |kind, name: &str, status: Value| {
        let patch = json!({"status": status}).to_string();
        cluster.kubectl(&[
            "patch",
            kind,
            name,
            "--subresource=status",
            "--type=merge",
            "-p",
            &patch,
        ])
    };
    let now = || format!("{:.0}", jiff::Timestamp::now());
    cluster.apply(&kueue(
        "v1beta2",
        "AdmissionCheck",
        "budget",
        json!({"controllerName": "example.com/budget"}),
    ))?;
    let active = json!({"type": "Active", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": now()});
    set_status("admissioncheck", "budget", json!({"conditions": [active]}))?;
    let strategy =
        json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}});
    cluster.kubectl(&[
        "patch",
        "clusterqueue",
        "main",
        "--type=merge",
        "-p",
        &strategy.to_string(),
    ])?;
    cluster.apply(&job("checked", "main", 1).to_string())?;

    let answer = |waits_for: Value, mut state: Value| -> Result<()> {
        wait_for("the check to be asked", PATIENCE, || {
            let workload = workload_of(cluster, "checked")?;
            Ok(is_true(&workload, "QuotaReserved")
                && !is_true(&workload, "Evicted")
                && workload["status"]["admissionChecks"][0]["retryCount"] == waits_for)
        })?;
        json_patch::merge(
            &mut state,
            &json!({"name": "budget", "message": "said so", "lastTransitionTime": now(), "retryCount": waits_for}),
        );
        let workload = workload_of(cluster, "checked")?;
        set_status(
            "workload",
            workload["metadata"]["name"].as_str().context("a name")?,
            json!({"admissionChecks": [state]}),
        )
        .map(drop)
    };
    answer(Value::Null, json!({"state": "Retry", "requeueAfterSeconds": 3}))?;
    expect_event(cluster, "EvictedDueToAdmissionCheck", "said so")?;
    let updates = json!([{"name": "main", "nodeSelector": {"zone": "cheap"}}]);
    answer(json!(1), json!({"state": "Ready", "podSetUpdates": updates}))?;
    expect_started(cluster, &["checked"])?;
    assert_eq!(
        cluster.get_json(&["job", "checked"])?["spec"]["template"]["spec"]["nodeSelector"]["zone"],
        "cheap"
    );
    answer(json!(1), json!({"state": "Rejected"}))?;
    expect_event(cluster, "EvictedDueToDeactivatedDueToAdmissionCheck", "said so")?;
    expect_started(cluster, &[])?;
    assert_eq!(workload_of(cluster, "checked")?["spec"]["active"], false);
    Ok(())
}

fn schemaless_crd(kind: Kind) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": kind.version(), "served": true, "storage": true, "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(), kind.group())},
        "spec": {"group": kind.group(), "scope": "Namespaced", "names": {"kind": kind.name(), "plural": kind.plural()}, "versions": [version]},
    })
}

/// The smallest object that has a pod set of the kind's first rule, with a field that quotum does not know.
fn smallest(described: &'static JobKind) -> Value {
    let (mut object, rule) =
        (queued(Kind::Custom(described), "j", json!({})), &described.pod_sets[0]);
    let mut pod = template(2);
    pod["spec"]["fromTheFuture"] = json!(true);
    set_field(&mut object, &format!("{}.{}", rule.at, rule.template), pod);
    (object["spec"]["shutdownAfterJobFinishes"], object["spec"]["submissionMode"]) =
        (json!(true), json!("HTTPMode"));
    object
}

#[test]
fn each_described_kind_is_started_stopped_and_finished() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let _replica = fixture.start_replica()?;
    fixture.apply(&queue("main", 2, json!({"nodeLabels": {"pool": "h100"}})))?;
    let kinds = jobs::built_in().iter().filter(|it| it.serving.is_none() && !it.is_unsupported());
    fixture.apply(
        &kinds
            .clone()
            .map(|it| format!("{}\n", schemaless_crd(Kind::Custom(it))))
            .collect::<String>(),
    )?;
    for described in kinds {
        let resource = format!("{}.{}", described.plural, Kind::Custom(described).group());
        let expect = |is_suspended: bool| {
            wait_for(&format!("{resource} to have suspend {is_suspended}"), PATIENCE, || {
                let object = fixture.get_json(&[&resource, "j"])?;
                let text = object["spec"].to_string();
                Ok(object.pointer(&described.suspend_pointer()) == Some(&json!(is_suspended))
                    && text.contains("h100") != is_suspended
                    && text.contains("fromTheFuture"))
            })
        };
        wait_for("the CRD to be served", PATIENCE, || {
            fixture.apply(&smallest(described).to_string()).map(|_| true)
        })?;
        expect(false)?;
        urgent(&fixture)?;
        expect(true)?;
        expect_started(&fixture, &["urgent"])?;
        fixture.kubectl(&["delete", "job", "urgent"])?;
        expect(false)?;

        let mut ended = json!({});
        described.finished.satisfy(&mut ended);
        if ended["status"].is_object() {
            fixture.kubectl(&[
                "patch",
                &resource,
                "j",
                "--type=merge",
                "-p",
                &ended.to_string(),
            ])?;
            wait_for("its Workload to finish", PATIENCE, || {
                Ok(is_true(&workload_of(&fixture, "j")?, "Finished"))
            })?;
        }
        fixture.kubectl(&["delete", &resource, "j"])?;
        // No garbage collector runs here.
        fixture.kubectl(&["delete", "workloads", "--all"])?;
    }
    Ok(())
}
