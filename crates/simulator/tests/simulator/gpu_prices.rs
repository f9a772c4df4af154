//! What a pod's GPUs cost in a GPUResourceQuota, by how it asks and by what its Node has.

use std::sync::Arc;

use quotum_api::tensor_fusion::{Ask, Claim, Measure, Rules};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::gpu_quota::*;

const TYPE: &str = "node.kubernetes.io/instance-type";
const PRODUCT: &str = "nvidia.com/gpu.product";

/// The requests that are charged, in a cluster whose one Node has these labels.
fn price(labels: Value, docs: impl IntoIterator<Item = Doc>) -> String {
    let node = node("n", "").with(json!({"metadata": {"labels": null}}));
    let setting = [tflops("9999"), node.with(json!({"metadata": {"labels": labels}}))];
    let used = used(Cluster::new(setting.into_iter().chain(docs)).at(0));
    used.split(' ').next().unwrap_or_default().into()
}

fn profile(spec: Value) -> Doc {
    object("tensor-fusion.ai/v1", "WorkloadProfile", "p", json!({"spec": spec}))
}

#[test]
fn one_device_is_what_its_node_offers() {
    let gke = |key: &str, value| json!({"cloud.google.com/gke-accelerator": "nvidia-a100-80gb", format!("cloud.google.com/{key}"): value});
    for (labels, expected) in [
        (json!({"eks.amazonaws.com/instance-gpu-name": "t4"}), "65/16Gi"),
        (json!({TYPE: "g4dn.xlarge"}), "65/16Gi"),
        (json!({TYPE: "p4de.24xlarge", "karpenter.k8s.aws/instance-gpu-name": "a100"}), "312/80Gi"),
        (
            json!({"karpenter.k8s.aws/instance-gpu-name": "a100", "karpenter.k8s.aws/instance-gpu-memory": "81920"}),
            "312/80Gi",
        ),
        (json!({TYPE: "a3-highgpu-8g"}), "989/80Gi"),
        (json!({TYPE: "Standard_NC40ads_H100_v5"}), "835/94Gi"),
        (json!({TYPE: "Standard_NC4as_T4_v3"}), "65/16Gi"),
        (json!({TYPE: "Standard_NV18ads_A10_v5"}), "62500m/12Gi"),
        (json!({PRODUCT: "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb"}), "44571m/10Gi"),
        (json!({PRODUCT: "NVIDIA-A30-MIG-2g.12gb"}), "82500m/12Gi"),
        (gke("gke-gpu-partition-size", "1g.10gb"), "44571m/10Gi"),
        (gke("gke-max-shared-clients-per-gpu", "4"), "78/20Gi"),
        (json!({PRODUCT: "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "8"}), "8125m/2Gi"),
    ] {
        let one = || plain_pod("a", json!({GPU: 1}));
        for pod in [
            one(),
            one().spec(json!({"nodeName": "n"})),
            one().spec(json!({"nodeSelector": labels})),
        ] {
            assert_eq!(price(labels.clone(), [pod]), expected, "{labels}");
        }
    }
}

#[test]
fn a_selector_costs_the_most_that_it_can_get() {
    let on = |key: &str, value: &str| {
        [plain_pod("a", json!({GPU: 1})).spec(json!({"nodeSelector": {key: value}}))]
    };
    let shared = json!({PRODUCT: "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "8"});
    assert_eq!(price(shared.clone(), on(PRODUCT, "Tesla-T4-SHARED")), "8125m/2Gi");
    assert_eq!(price(shared, on(PRODUCT, "Tesla-T4")), "65/16Gi");
    let short = on("karpenter.k8s.aws/instance-gpu-name", "a100");
    assert_eq!(price(json!({TYPE: "p4de.24xlarge"}), short), "312/80Gi");
}

#[test]
fn annotations_lower_the_price_only_of_devices_that_were_replaced() {
    let holding = |gpus, annotations| plain_pod("a", json!({GPU: gpus})).with(asking(annotations));
    let replaced = json!({"metadata": {"labels": {"tensor-fusion.ai/component": "worker"}}});
    let client = json!({"metadata": {"labels": {"tensor-fusion.ai/component": "client"}}});
    let unlabelled = json!({"metadata": {"labels": {"tensor-fusion.ai/enabled": null}}});
    for (pod, expected) in [
        (holding(8, "tflops-request=1m vram-request=1"), "2496/640Gi"),
        (holding(1, "tflops-request=1 gpu-model=T4"), "312/80Gi"),
        (holding(1, "tflops-request=10 gpu-count=2").with(replaced.clone()), "332/80Gi"),
        (plain_pod("a", json!({"nvidia.com/mig-3g.40gb": 2, GPU: 1})), "579428m/160Gi"),
        (pod("a", "tflops-request=1 gpu-count=8 isolation=shared"), "2496/640Gi"),
        (pod("a", "tflops-request=1 isolation=partitioned partition-id=2g.20gb"), "89142m/20Gi"),
        (pod("a", "isolation=partitioned partition-id=2g.20gb gpu-count=2"), "178284m/40Gi"),
        (pod("a", "tflops-request=300 isolation=partitioned partition-id=1g.1gb"), "300/1Gi"),
        (pod("a", "tflops-request=0 vram-request=0 tflops-limit=9 vram-limit=8Gi"), "9/8Gi"),
        (pod("a", "compute-percent-request=0 compute-percent-limit=50"), "156/0"),
        (
            pod("a", "dedicated-gpu=true gpu-model=T4")
                .spec(json!({"nodeSelector": {PRODUCT: "NVIDIA-A100-80GB"}})),
            "312/80Gi",
        ),
        (holding(8, "").with(replaced.clone()), "2808/720Gi"),
        (pod("a", "tflops-request=10").with(replaced.clone()).with(unlabelled), "10/0"),
        (holding(1, "tflops-request=10 gpu-count=2").with(client), "312/80Gi"),
        (pod("a", "dedicated-gpu=true gpu-model=RTX-A6000"), "154800m/48Gi"),
        (pod("a", "dedicated-gpu=true gpu-model=Unheard-Of"), "312/80Gi"),
        (pod("a", "tflops-request=0 compute-percent-request=50"), "156/0"),
        (pod("a", "tflops-request= vram-request=1Gi"), "0/1Gi"),
    ] {
        assert_eq!(
            price(json!({PRODUCT: "NVIDIA-A100-80GB"}), [pod.clone()]),
            expected,
            "{}",
            pod.0
        );
    }
}

#[test]
fn a_profile_gives_what_annotations_leave_out() {
    let four = profile(
        json!({"gpuCount": 4, "qos": "high", "resources": {"limits": {"tflops": "20", "vram": "5Gi"}}}),
    );
    let on_t4 = |docs: [Doc; 2]| price(json!({PRODUCT: "Tesla-T4"}), docs);
    assert_eq!(on_t4([four.clone(), pod("a", "workload-profile=p")]), "80/20Gi");
    assert_eq!(
        on_t4([four.clone(), pod("a", "workload-profile=p gpu-count=1 vram-request=1Gi")]),
        "20/1Gi"
    );
    let half = profile(json!({"gpuModel": "A10", "resources": {"requests": {"compute": "50"}}}));
    assert_eq!(on_t4([half, pod("a", "workload-profile=p")]), "62500m/0");

    let template = json!({"template": asking("workload-profile=p")});
    let queued = job("j", "q", 0).spec(template);
    let mut cluster = Cluster::new([
        tflops("200"),
        queue("q", 1),
        queued,
        pod("a", "workload-profile=p"),
        four.at(10),
    ]);
    assert_eq!(running_pods(cluster.at(9)), "");
    assert!(cluster.pending_message("j").contains("WorkloadProfile default/p does not exist"));
    assert_eq!(
        (used(cluster.at(10)), cluster.running()),
        ("160/40Gi 160/40Gi 2".into(), vec!["j".into()])
    );
}

#[test]
fn a_released_pod_keeps_its_price_whatever_becomes_of_its_profile_or_its_count() {
    let of = |amount| profile(json!({"resources": {"requests": {"tflops": amount}}}));
    let many = |count| pod("c", &format!("tflops-request=1 gpu-count={count}"));
    let mut cluster = Cluster::new([
        tflops("100"),
        of(90),
        pod("a", "workload-profile=p"),
        many(8),
        of(1).at(1).deleted_at(3),
        many(1).at(1),
        pod("b", "workload-profile=p").at(2),
    ]);
    assert_eq!(
        [0, 1, 2, 3].map(|at| used(cluster.at(at))[..2].to_owned()),
        ["98", "98", "99", "99"]
    );
}

#[test]
fn a_pod_cannot_drop_a_limit_that_its_quota_caps() {
    let mut cluster = Cluster::new([
        gpu_quota("gpus", json!({"single": {"maxLimits": {"tflops": 50}}})),
        pod("a", "tflops-request=20 tflops-limit=20 vram-request=1Gi"),
        pod("a", "tflops-request=0 tflops-limit=0 vram-request=1Gi").at(1),
    ]);
    assert_eq!(used(cluster.at(1)), "20/1Gi 20/1Gi 1");
}

#[test]
fn a_partition_of_unknown_size_is_taken_only_from_the_scheduler() {
    let partitioned = |name, id| pod(name, &format!("tflops-request=5 isolation=partitioned {id}"));
    let docs = [
        tflops("9"),
        partitioned("a", ""),
        partitioned("a", "partition-id=19 gpu-ids=GPU-1").at(1),
        partitioned("b", "partition-id=19"),
        partitioned("c", "partition-id=0g.0gb"),
    ];
    let mut cluster = Cluster::new(docs);
    assert_eq!(used(cluster.at(1)), "5/0 5/0 1");
    assert_eq!(
        cluster.get("Pod", "a")["metadata"]["annotations"]["tensor-fusion.ai/partition-id"],
        "19"
    );
    let refused = &cluster.summary().never_started[0];
    assert!(refused.message.contains("does not show its size"));
    assert_eq!(refused.jobs, 2);
}

#[test]
fn a_pod_that_cannot_be_read_costs_all_the_gpus_of_its_profile() {
    let mut rules = Rules::new(&[]);
    let eight = serde_json::from_value(json!({"gpuCount": 8})).unwrap();
    rules.profiles = Arc::new([(("default".into(), "p".into()), eight)].into());
    let meta = asking("workload-profile=p tflops-request=1 compute-percent-limit=101");
    let meta = serde_json::from_value(meta["metadata"].clone()).unwrap();
    let ask = rules.completed("default", Ask::at_worst(&meta, None).unwrap());
    assert_eq!(ask.charge(&rules.gpu("T4"))[Measure::TflopsRequest], 520_000);
}

#[test]
fn a_claim_of_the_first_release_is_still_read() {
    let claim = r#"{"pod":"a","ask":{"count":2,"portions":[{"amount":5000},null,{"amount":5000},null],"models":[]},"node":"n","at":1,"verdict":"granted"}"#;
    let claim: Claim = serde_json::from_str(claim).unwrap();
    let charge = claim.ask.charge(&Default::default());
    assert_eq!(charge[Measure::TflopsRequest], 10_000);
}
