//! GPUResourceQuota on a real API server, under the shipped permissions.

use std::thread;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::bootstrap::schemaless_crd;
use crate::fixture::{Fixture, PATIENCE, Replica};
use crate::install::manifests;
use crate::objects::*;

fn quota(spec: Value) -> String {
    json!({"apiVersion": "tensor-fusion.ai/v1", "kind": "GPUResourceQuota", "metadata": {"name": "gpus"}, "spec": spec}).to_string()
}

fn pod(name: &str, tflops: &str) -> Value {
    let annotations = json!({"tensor-fusion.ai/tflops-request": tflops});
    let metadata = json!({"name": name, "labels": {"tensor-fusion.ai/enabled": "true"}, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template(0)["spec"]})
}

fn create(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<String> {
    let documents: String = objects.into_iter().map(|it| it.to_string()).collect();
    cluster.admin().run_with_input(&["create", "--validate=false", "-f-"], &documents)
}

fn released(cluster: &Cluster) -> Result<usize> {
    Ok(items(cluster, &["pods"])?
        .iter()
        .filter(|it| it["spec"]["schedulingGates"].is_null())
        .count())
}

fn expect_workers(cluster: &Cluster, workers: usize) -> Result<()> {
    wait_for(&format!("{workers} workers"), PATIENCE, || {
        let status = cluster.get_json(&["gpuresourcequota", "gpus"])?["status"].take();
        Ok(status["used"]["workers"] == workers && released(cluster)? == workers)
    })
}

fn enforce(cluster: &Cluster, spec: Value) -> Result<()> {
    cluster.apply(&quota(spec))?;
    wait_for("the webhook to see the namespace", PATIENCE, || {
        let trial = ["create", "--dry-run=server", "-ojson", "-f-"];
        Ok(cluster
            .admin()
            .run_with_input(&trial, &pod("trial", "1").to_string())?
            .contains("quotum.dev/gpu-quota"))
    })
}

#[test]
fn a_burst_of_pods_never_overshoots_even_if_the_controller_is_killed() -> Result<()> {
    let fixture =
        Fixture::install(Options::default(), json!({"leaderElection": {"leaderElect": false}}))?;
    let mut replica = fixture.start_replica()?;
    let cluster = &fixture.cluster;
    _ = cluster.kubectl(&["create", "serviceaccount", "default"]);
    let room = |tflops| json!({"total": {"requests": {"tflops": tflops}}, "single": {"maxRequests": {"tflops": 40}}});
    enforce(cluster, room(500))?;
    assert!(
        refusal(create(cluster, [pod("large", "41")]))
            .contains("single.max.tflops.request: the pod asks for 41")
    );
    assert!(
        refusal(create(cluster, [pod("bad", "many")])).contains("tensor-fusion.ai/tflops-request")
    );

    thread::scope(|threads| {
        let batch = |batch| {
            threads.spawn(move || {
                create(cluster, (0..25).map(|it| pod(&format!("p{batch}-{it}"), "10")))
            })
        };
        (0..8)
            .map(batch)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|it| it.join().expect("no panic").map(drop))
    })?;
    expect_workers(cluster, 50)?;
    expect_event(
        cluster,
        "GPUQuotaOrCapacityNotEnough",
        "total.max.tflops.request: the pod asks for 10, with 500 in use",
    )?;
    expect_event(cluster, "AlertThresholdReached", "requests.tflops")?;
    let table = cluster.kubectl(&["get", "gpuresourcequota", "--no-headers"])?;
    assert_eq!(
        table.split_whitespace().take(5).collect::<Vec<_>>(),
        ["gpus", "500", "0", "50", "95"]
    );

    // Room for 100 more, and a crash among their releases.
    cluster.apply(&quota(room(1500)))?;
    replica.process.kill();
    let gated =
        items(cluster, &["pods"])?.into_iter().rfind(|it| !it["spec"]["schedulingGates"].is_null());
    let gated =
        gated.and_then(|it| Some(it["metadata"]["name"].as_str()?.to_owned())).unwrap_or_default();
    assert!(refusal(create(cluster, [pod("during", "1")])).contains("failed calling webhook"));
    cluster.kubectl(&["label", "pod", &gated, "harmless=edit"])?;
    cluster.kubectl(&["run", "no-gpu", "--image=none", "--dry-run=server"])?;
    let _replica = fixture.start_replica()?;
    expect_workers(cluster, 150)?;

    let gated =
        items(cluster, &["pods"])?.into_iter().find(|it| !it["spec"]["schedulingGates"].is_null());
    let gated =
        gated.and_then(|it| Some(it["metadata"]["name"].as_str()?.to_owned())).unwrap_or_default();
    let ungate =
        ["patch", "pod", &gated, "--type=merge", r#"-p={"spec": {"schedulingGates": null}}"#];
    assert!(refusal(cluster.kubectl(&ungate)).contains("removed by quotum only"));
    cluster.kubectl(&["delete", "gpuresourcequota", "gpus"])?;
    wait_for("every pod's release", PATIENCE, || Ok(released(cluster)? == 200))
}

#[test]
fn pods_that_name_their_node_share_the_room_across_replicas() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let _replicas = [fixture.start_replica()?, fixture.start_replica()?];
    let cluster = &fixture.cluster;
    _ = cluster.kubectl(&["create", "serviceaccount", "default"]);
    enforce(cluster, json!({"total": {"requests": {"tflops": 55}}}))?;
    let bound = |index| {
        let mut pod = pod(&format!("p{index}"), "10");
        pod["spec"]["nodeName"] = json!("somewhere");
        pod
    };
    let answers = thread::scope(|threads| {
        let all: Vec<_> = (0..12)
            .map(|it| threads.spawn(move || refusal(create(cluster, [bound(it)]))))
            .collect();
        all.into_iter().map(|it| it.join().expect("no panic")).collect::<Vec<_>>()
    });
    assert_eq!(
        answers.iter().filter(|it| it.contains("total.max.tflops.request")).count(),
        7,
        "{answers:?}"
    );
    expect_workers(cluster, 5)?;

    let name = cluster.kubectl(&["get", "pods", "-ojsonpath={.items[0].metadata.name}"])?;
    let resize = |tflops| {
        let both = ["request", "limit"].map(|it| format!("tensor-fusion.ai/tflops-{it}={tflops}"));
        cluster.kubectl(&["annotate", "--overwrite", "pod", &name, &both[0], &both[1]])
    };
    assert!(refusal(resize(16)).contains("the pod asks for 6, with 50 in use"));
    resize(15).map(drop)
}

#[test]
fn a_queued_job_waits_for_both_kinds_of_namespace_quota_and_is_charged_once() -> Result<()> {
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: false }, json!({}))?;
    let _replica = fixture.start_replica()?;
    fixture.apply(&queue(
        "main",
        16,
        json!({"nodeLabels": {"nvidia.com/gpu.product": "Tesla-T4"}}),
    ))?;
    enforce(&fixture, json!({"total": {"requests": {"tflops": 260}}}))?;
    // A pod that names its node has no gate, and spends its job's reservation through a claim.
    let product = json!({"metadata": {"labels": {"nvidia.com/gpu.product": "Tesla-T4"}}});
    fixture.apply(&object("v1", "Node", "n", product).to_string())?;
    let on_node = json!({"spec": {"template": {"spec": {"nodeName": "n"}}}});
    fixture.apply(&merged(job("pinned", "main", 4), on_node).to_string())?;
    expect_workers(&fixture, 1)?;
    fixture.kubectl(&["delete", "job", "pinned"])?;
    wait_for("its pod to go", PATIENCE, || {
        fixture.kubectl(&["delete", "pods", "--all", "--force"])?;
        Ok(items(&fixture, &["pods,workloads"])?.is_empty())
    })?;
    fixture.apply(&job("first", "main", 3).to_string())?;
    expect_workers(&fixture, 1)?;
    fixture.apply(&job("second", "main", 2).to_string())?;
    expect_event(
        &fixture,
        "Pending",
        "requests.tflops in GPUResourceQuota default/gpus, 130 needed with 195 of 260 in use",
    )?;

    fixture.kubectl(&["create", "quota", "core", "--hard=requests.nvidia.com/gpu=4"])?;
    wait_for("the quota controller", PATIENCE, || {
        Ok(!fixture.get_json(&["quota", "core"])?["status"]["used"].is_null())
    })?;
    fixture.kubectl(&["delete", "gpuresourcequota", "gpus"])?;
    fixture.apply(&job("third", "main", 1).to_string())?;
    expect_started(&fixture, &["first", "third"])?;
    fixture.kubectl(&["delete", "job", "first"])?;
    expect_started(&fixture, &["second", "third"])
}

#[test]
fn with_only_its_crd_and_no_webhook_a_quota_counts_and_says_so() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    let mut crds: Value = serde_json::from_str(&manifests(&["--crds", "-ojson"])?)?;
    crds["items"]
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.retain(|it| it["spec"]["group"] == "tensor-fusion.ai"));
    cluster.apply(&crds.to_string())?;
    _ = cluster.kubectl(&["create", "serviceaccount", "default"]);
    let _replica = Replica::spawn(
        cluster.folder(),
        cluster.kubeconfig(),
        &json!({"leaderElection": {"leaderElect": false}}),
    )?;
    wait_for("the kind", PATIENCE, || {
        cluster.apply(&quota(json!({"total": {"maxWorkers": 1}}))).map(|_| true)
    })?;
    create(&cluster, [pod("a", "1"), pod("b", "1")])?;
    expect_workers(&cluster, 2)?;
    assert_eq!(
        cluster.get_json(&["gpuresourcequota", "gpus"])?["status"]["conditions"][1]["reason"],
        "NoWebhook"
    );
    Ok(())
}

#[test]
fn devices_and_profiles_cost_their_true_size_and_a_foreign_status_is_left_alone() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    fixture.apply(&schemaless_crd("tensor-fusion.ai", "v1", "WorkloadProfile", "Namespaced"))?;
    let _replica = fixture.start_replica()?;
    _ = fixture.kubectl(&["create", "serviceaccount", "default"]);
    let labels = json!({"node.kubernetes.io/instance-type": "p4de.24xlarge"});
    let node = object("v1", "Node", "a100", json!({"metadata": {"labels": labels}}));
    let resources = json!({"requests": {"tflops": "20", "vram": "5Gi"}});
    let profile = json!({"spec": {"gpuCount": 4, "resources": resources}});
    create(&fixture, [node, object("tensor-fusion.ai/v1", "WorkloadProfile", "four", profile)])?;
    let single = json!({"defaultRequests": {"tflops": 1, "vram": "1Gi"}});
    enforce(&fixture, json!({"total": {"requests": {"tflops": 700}}, "single": single}))?;

    let holding = |limits: Value| json!({"spec": {"containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}]}});
    let noted = |notes: Value| json!({"metadata": {"annotations": notes}});
    let plain = |limits| {
        merged(merged(pod("p", "1m"), holding(limits)), json!({"metadata": {"labels": null}}))
    };
    let by_profile = json!({"tensor-fusion.ai/workload-profile": "four", "tensor-fusion.ai/tflops-request": null});
    let labels = json!({"tensor-fusion.ai/enabled": null, "tensor-fusion.ai/component": "worker"});
    let worker = json!({"metadata": {"labels": labels}});
    let too_large =
        merged(merged(pod("p", "701"), worker.clone()), json!({"spec": {"nodeName": "a100"}}));
    let refusal = refusal(create(&fixture, [too_large]));
    assert!(refusal.contains("total.max.tflops.request"), "{refusal}");
    for (pod, tflops, vram) in [
        (merged(pod("p", "1m"), holding(json!({GPU: 2}))), "624", "160Gi"),
        (plain(json!({"nvidia.com/mig-7g.80gb": 2})), "624", "160Gi"),
        (plain(json!({"nvidia.com/gpu.shared": 1})), "312", "80Gi"),
        (
            merged(pod("p", "1"), noted(json!({"tensor-fusion.ai/isolation": "shared"}))),
            "312",
            "80Gi",
        ),
        (merged(pod("p", ""), noted(by_profile)), "80", "20Gi"),
        (merged(pod("p", "30"), worker.clone()), "30", "0"),
    ] {
        create(&fixture, [pod.clone()])?;
        expect_workers(&fixture, 1)?;
        let used = fixture.get_json(&["gpuresourcequota", "gpus"])?["status"]["used"].take();
        assert_eq!(used["requests"], json!({"tflops": tflops, "vram": vram}), "{pod}");
        let notes = fixture.get_json(&["pod", "p"])?["metadata"]["annotations"].take();
        let notes = merged(notes, json!({quotum_api::annotations::CREATED_BY: null}));
        let has_profile = notes.get("tensor-fusion.ai/workload-profile").is_some();
        assert!(!has_profile || notes == pod["metadata"]["annotations"], "{notes}");
        fixture.kubectl(&["delete", "pod", "p"])?;
        expect_workers(&fixture, 0)?;
    }

    let foreign = r#"{"status": {"used": {"workers": 7}}}"#;
    let as_tensor_fusion =
        ["--subresource=status", "--field-manager=manager", "--type=merge", "-p", foreign];
    fixture.kubectl(&[&["patch", "gpuresourcequota", "gpus"], &as_tensor_fusion[..]].concat())?;
    create(&fixture, [pod("fits", "400"), pod("waits", "400")])?;
    expect_event(&fixture, "GPUQuotaOrCapacityNotEnough", "with 400 in use")?;
    // A status is written a second after its change.
    thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(fixture.get_json(&["gpuresourcequota", "gpus"])?["status"]["used"]["workers"], 7);
    Ok(())
}
