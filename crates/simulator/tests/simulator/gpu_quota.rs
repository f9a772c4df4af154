//! GPUResourceQuota for pods in no queue. The numbers are those of TensorFusion's known faults.

use serde_json::{Value, json};

use crate::cluster::*;

pub fn gpu_quota(name: &str, spec: Value) -> Doc {
    object("tensor-fusion.ai/v1", "GPUResourceQuota", name, json!({"spec": spec}))
}

pub fn tflops(amount: &str) -> Doc {
    gpu_quota("gpus", json!({"total": {"requests": {"tflops": amount}}}))
}

/// The metadata of a pod that asks by these annotations, each written as `name=value`.
pub fn asking(annotations: &str) -> Value {
    let pairs = annotations.split_whitespace().filter_map(|it| it.split_once('='));
    let annotations: serde_json::Map<_, _> =
        pairs.map(|(key, it)| (format!("tensor-fusion.ai/{key}"), json!(it))).collect();
    json!({"metadata": {"labels": {"tensor-fusion.ai/enabled": "true"}, "annotations": annotations}})
}

pub fn plain_pod(name: &str, requests: Value) -> Doc {
    object("v1", "Pod", name, json!({"spec": pod_spec(requests)}))
}

pub fn pod(name: &str, annotations: &str) -> Doc {
    plain_pod(name, json!({})).with(asking(annotations))
}

pub fn node(name: &str, model: &str) -> Doc {
    let labels = json!({"nvidia.com/gpu.product": model});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "status": {"allocatable": {GPU: 8}}}),
    )
}

pub fn running_pods(cluster: &Cluster) -> String {
    let pods = cluster.objects().into_iter().filter(|it| it["status"]["phase"] == "Running");
    let mut names: Vec<_> =
        pods.filter_map(|it| Some(it["metadata"]["name"].as_str()?.to_owned())).collect();
    names.sort();
    names.join(" ")
}

/// The GPU quota's used requests, limits and workers.
pub fn used(cluster: &Cluster) -> String {
    let used = &cluster.get("GPUResourceQuota", "gpus")["status"]["used"];
    let [requests, limits] =
        ["requests", "limits"].map(|it| format!("{}/{}", used[it]["tflops"], used[it]["vram"]));
    format!("{requests} {limits} {}", used["workers"]).replace('"', "")
}

fn ready(cluster: &Cluster) -> Value {
    condition(&cluster.get("GPUResourceQuota", "gpus"), "Ready").clone()
}

fn why_unstarted(cluster: &mut Cluster) -> Vec<String> {
    cluster.summary().never_started.into_iter().map(|it| it.message).collect()
}

#[test]
fn fault_1_fractions_are_never_rounded() {
    let mut eight_halves = Cluster::new([tflops("4"), pod("a", "tflops-request=500m gpu-count=8")]);
    assert_eq!(used(eight_halves.at(0)), "4/0 4/0 1");
    let mut cluster = Cluster::new([
        tflops("1500m"),
        pod("a", "tflops-request=2"),
        pod("b", "tflops-request=1500m"),
    ]);
    assert_eq!(running_pods(cluster.at(0)), "b");
}

#[test]
fn fault_2_every_quota_binds_whatever_their_order_and_across_a_restart() {
    let vram = |name, amount| gpu_quota(name, json!({"total": {"requests": {"vram": amount}}}));
    for (small_at, large_at) in [(0, 1), (1, 0)] {
        let mut cluster = Cluster::new([
            vram("small", "1000Mi").at(small_at),
            vram("large", "5000Mi").at(large_at).deleted_at(3),
            pod("a", "vram-request=3000Mi").at(2),
        ]);
        assert_eq!(running_pods(cluster.at(2)), "");
        assert_eq!(running_pods(cluster.at(4)), "");
        assert_eq!(running_pods(cluster.restart([]).at(1)), "");
        assert_eq!(running_pods(cluster.resume([vram("small", "3000Mi").at(1)]).at(1)), "a");
    }
}

#[test]
fn fault_3_a_quota_counts_the_pods_that_came_before_it() {
    let mut cluster = Cluster::new([
        pod("a", "tflops-request=8").runs_for(10),
        tflops("5").at(5),
        pod("b", "tflops-request=1").at(6).runs_for(1),
    ]);
    assert_eq!((used(cluster.at(6)), running_pods(&cluster)), ("8/0 8/0 1".into(), "a".into()));
    assert_eq!(running_pods(cluster.at(10)), "b");
    assert_eq!(used(cluster.at(11)), "0/0 0/0 0");
}

#[test]
fn fault_4_percentages_and_whole_gpus_are_charged_by_model() {
    let on_t4 = json!({"nodeSelector": {"nvidia.com/gpu.product": "Tesla-T4"}});
    let cases = [
        (pod("a", "compute-percent-request=50").spec(on_t4.clone()), "32500m/0 32500m/0 1"),
        (pod("a", "compute-percent-request=50 gpu-model=A10"), "62500m/0 62500m/0 1"),
        (pod("a", "dedicated-gpu=true gpu-model=L4 gpu-indices=0,3"), "242/48Gi 242/48Gi 1"),
        (plain_pod("a", json!({GPU: 2})).spec(on_t4), "130/32Gi 130/32Gi 1"),
        (plain_pod("a", json!({GPU: 1})).spec(json!({"nodeName": "small"})), "65/16Gi 65/16Gi 1"),
        (plain_pod("a", json!({"amd.com/gpu": 1})), "989/80Gi 989/80Gi 1"),
        (plain_pod("a", json!({"cpu": 1})), "0/0 0/0 0"),
    ];
    for (pod, expected) in cases {
        let mut cluster = Cluster::new([
            pod,
            tflops("1000"),
            node("small", "Tesla-T4"),
            node("large", "NVIDIA-H100-80GB-HBM3"),
        ]);
        assert_eq!(used(cluster.at(0)), expected);
    }
}

#[test]
fn an_unknown_model_is_reported_and_the_configuration_can_add_it() {
    let docs = [
        tflops("1000"),
        node("n", "Tesla-T4"),
        pod("a", "compute-percent-request=100 gpu-model=G2"),
    ];
    let mut cluster = Cluster::new(docs.clone());
    assert_eq!(used(cluster.at(0)), "65/0 65/0 1");
    assert!(
        condition(&cluster.get("GPUResourceQuota", "gpus"), "ModelsKnown")["message"]
            .to_string()
            .contains("G2")
    );
    let models = configuration(
        json!({"quotum": {"gpuModels": [{"name": "G2", "tflops": "12.5", "vram": "8Gi"}]}}),
    );
    assert_eq!(used(Cluster::new(docs.into_iter().chain([models])).at(0)), "12500m/0 12500m/0 1");
}

#[test]
fn fault_5_no_limit_is_not_free_and_a_malformed_amount_is_refused() {
    let quota = gpu_quota(
        "gpus",
        json!({"total": {"limits": {"tflops": 15}}, "single": {"maxLimits": {"tflops": 12, "vram": "4Gi"}}}),
    );
    let pods = [
        pod("a", "tflops-request=10"),
        pod("b", "tflops-request=10"),
        pod("c", "tflops-request=13"),
        pod("d", ""),
    ];
    let mut cluster = Cluster::new(pods.into_iter().chain([quota, node("n", "Tesla-T4")]));
    assert_eq!(used(cluster.at(0)), "10/0 10/4Gi 1");
    assert_eq!(
        why_unstarted(&mut cluster),
        [
            "the webhook refuses it: single.max.tflops.limit: the pod asks for 13 of each GPU, and GPUResourceQuota default/gpus allows 12",
            "the webhook refuses it: single.max.tflops.limit: the pod asks for 65 of each GPU, and GPUResourceQuota default/gpus allows 12",
            "total.max.tflops.limit: the pod asks for 10, with 10 in use, and GPUResourceQuota default/gpus allows 15",
        ]
    );
    for bad in [
        "tflops-request=ten",
        "vram-limit=-1",
        "gpu-count=129",
        "gpu-count=0",
        "compute-percent-limit=101",
        "gpu-indices=a",
    ] {
        let loaded = quotum_input::load_text(&[("pod.json", &pod("a", bad).0.to_string())], &[]);
        let (name, errors) = (bad.split('=').next().unwrap(), loaded.diagnostics.render(false));
        assert!(loaded.diagnostics.error_count() == 1 && errors.contains(name), "{errors}");
    }
}

#[test]
fn fault_6_defaults_give_way_to_what_a_pod_says_and_are_written_back() {
    let single = json!({"defaultRequests": {"tflops": 10, "vram": "1Gi"}, "defaultLimits": {"tflops": 20, "vram": "2Gi"}});
    for (own, written) in [
        ("", "tflops-request=10 tflops-limit=20"),
        ("tflops-limit=5", "tflops-request=5 tflops-limit=5"),
        ("tflops-request=30", "tflops-request=30 tflops-limit=30"),
        ("compute-percent-request=12.5", "compute-percent-request=12.5 compute-percent-limit=12.5"),
    ] {
        let mut cluster =
            Cluster::new([gpu_quota("gpus", json!({"single": single})), pod("a", own)]);
        let expected = asking(&format!("{written} vram-request=1Gi vram-limit=2Gi gpu-count=1"));
        assert_eq!(
            cluster.at(0).get("Pod", "a")["metadata"]["annotations"],
            expected["metadata"]["annotations"]
        );
        assert_eq!(running_pods(&cluster), "a");
    }
}

#[test]
fn fault_7_an_invalid_quota_says_so_and_keeps_its_last_valid_limits() {
    let crossed = tflops("100").spec(json!({"total": {"limits": {"tflops": 50}}}));
    let mut cluster =
        Cluster::new([tflops("10"), crossed.at(1), pod("a", "tflops-request=20").at(2)]);
    assert_eq!(
        (running_pods(cluster.at(2)), &ready(&cluster)["reason"]),
        (String::new(), &json!("InvalidSpec"))
    );
    assert_eq!(running_pods(cluster.restart([]).at(1)), "");
    let mut never_valid = Cluster::new([tflops("-1"), pod("a", "tflops-request=1")]);
    assert_eq!(
        (running_pods(never_valid.at(0)), &ready(&never_valid)["reason"]),
        (String::new(), &json!("InvalidSpec"))
    );
}

#[test]
fn fault_8_the_status_follows_the_spec_and_returns_to_zero() {
    let quota = |workers| {
        tflops("8").spec(json!({"total": {"maxWorkers": workers, "limits": {"vram": 0}}}))
    };
    let pods = ["a", "b"].map(|it| pod(it, "tflops-request=2500m").at(1).runs_for(9));
    let mut cluster = Cluster::new(pods.into_iter().chain([quota(3), quota(1).at(5)]));
    let available = |cluster: &Cluster| {
        let all = &cluster.get("GPUResourceQuota", "gpus")["status"]["availablePercent"];
        ["requests.tflops", "requests.vram", "limits.vram", "workers"]
            .map(|it| all[it].as_str().unwrap().to_owned())
    };
    assert_eq!(available(cluster.at(0)), ["100.00", "100", "0.00", "100.00"]);
    assert_eq!(available(cluster.at(1)), ["37.50", "100", "0.00", "33.33"]);
    assert_eq!(available(cluster.at(5)), ["37.50", "100", "0.00", "0.00"]);
    assert_eq!(running_pods(&cluster), "a b");
    assert_eq!(used(cluster.at(10)), "0/0 0/0 0");
}

#[test]
fn fault_9_the_alert_names_what_is_above_the_threshold() {
    let quota = tflops("100")
        .spec(json!({"total": {"alertThresholdPercent": 90, "limits": {"vram": "9Gi"}}}));
    let mut cluster =
        Cluster::new([quota, pod("a", "tflops-request=90"), pod("b", "tflops-request=1m").at(1)]);
    assert_eq!(ready(cluster.at(0))["reason"], "CapacitySufficient");
    assert_eq!(ready(cluster.at(1))["message"], "More than 90% is in use of requests.tflops");
}

#[test]
fn a_quota_worth_one_gpu_holds_two_halves_and_is_returned_in_full() {
    let mut cluster = Cluster::new([
        tflops("65"),
        node("n", "Tesla-T4"),
        pod("large", "compute-percent-request=60 gpu-count=2"),
        pod("halves", "compute-percent-request=50 gpu-count=2").deleted_at(1),
        pod("first", "compute-percent-request=100").at(2).deleted_at(3),
        pod("second", "compute-percent-request=100").at(4),
    ]);
    assert_eq!(running_pods(cluster.at(0)), "halves");
    assert_eq!(running_pods(cluster.at(2)), "first");
    assert_eq!(used(cluster.at(3)), "0/0 0/0 0");
    assert_eq!(running_pods(cluster.at(4)), "second");
}

#[test]
fn pods_are_released_by_priority_then_age_and_all_when_the_quota_goes() {
    let waiter = |name, at, priority| {
        pod(name, "tflops-request=10").at(at).runs_for(10).spec(json!({"priority": priority}))
    };
    let pods = [
        waiter("a", 0, 0),
        waiter("old", 1, 0),
        waiter("new", 2, 0),
        waiter("newest", 3, 0),
        waiter("high", 4, 5),
    ];
    let mut cluster = Cluster::new(pods.into_iter().chain([tflops("10").deleted_at(25)]));
    assert_eq!(
        [0, 10, 20, 25].map(|at| running_pods(cluster.at(at))),
        ["a", "high", "old", "new newest old"]
    );
    assert!(
        cluster.get("Namespace", "default")["metadata"]["labels"]["quotum.dev/has-gpu-quota"]
            .is_null()
    );
    assert_eq!(cluster.summary().total.finished, 5);
}

#[test]
fn a_pod_that_names_its_node_or_grows_is_refused_without_room() {
    let bound = |name, amount| {
        pod(name, &format!("tflops-request={amount} tflops-limit=50"))
            .spec(json!({"nodeName": "n"}))
    };
    let mut cluster = Cluster::new([
        tflops("10"),
        bound("a", 6),
        bound("b", 6),
        bound("a", 11).at(1),
        bound("a", 10).at(2),
    ]);
    assert_eq!(
        [0, 1, 2].map(|at| used(cluster.at(at))),
        ["6/0 50/0 1", "6/0 50/0 1", "10/0 50/0 1"]
    );
    assert!(
        why_unstarted(&mut cluster)[0]
            .starts_with("the webhook refuses it: total.max.tflops.request")
    );
}

#[test]
fn the_pods_of_unqueued_deployments_and_jobs_are_charged() {
    let template = Doc(json!({"spec": pod_spec(json!({}))})).with(asking("tflops-request=10")).0;
    let job = object(
        "batch/v1",
        "Job",
        "batch",
        json!({"spec": {"parallelism": 2, "template": template}}),
    );
    let server = object(
        "apps/v1",
        "Deployment",
        "serve",
        json!({"spec": {"replicas": 3, "template": template}}),
    );
    let mut cluster = Cluster::new([tflops("30"), job.runs_for(10), server.at(1)]);
    assert_eq!(running_pods(cluster.at(1)), "batch-0 batch-1 serve-0");
    assert_eq!(running_pods(cluster.at(10)), "serve-0 serve-1 serve-2");
    assert_eq!(condition(&cluster.get("Job", "batch"), "Complete")["status"], "True");
}
