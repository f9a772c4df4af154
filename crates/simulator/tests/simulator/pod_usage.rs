//! Pods and jobs that differ from what their Workload pays for.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::gpu_quota::{asking, node, plain_pod};
use crate::kinds::template;
use crate::pods::{all, pods};

fn parent(doc: Doc) -> Doc {
    doc.with(json!({"metadata": {"uid": "parent"}}))
}

fn owned(doc: Doc) -> Doc {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "parent", "controller": true});
    doc.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn cpu_queue(cores: i64) -> Doc {
    queue("q", 0).quota(&[("cpu", json!(cores))])
}

/// A job of one core, whose pod turns out to take three.
fn with_sidecar() -> [Doc; 2] {
    let pod = object("v1", "Pod", "p", json!({"spec": pod_spec(json!({"cpu": 3}))}));
    [parent(job("j", "q", 0).requests(json!({"cpu": 1}))), owned(pod).at(1)]
}

fn reserved(cluster: &Cluster) -> Value {
    cluster.get("ClusterQueue", "q")["status"]["flavorsReservation"][0]["resources"][0]["total"]
        .clone()
}

#[test]
fn a_pod_that_is_larger_than_its_template_is_charged_and_a_restart_remembers() {
    let mut cluster = Cluster::new(with_sidecar().into_iter().chain([cpu_queue(4)]));
    assert_eq!(reserved(cluster.at(0)), "1");
    assert_eq!((reserved(cluster.at(1)), cluster.evictions("j")), (json!("3"), 0));
    assert_eq!(reserved(cluster.restart([]).at(0)), "3");
}

#[test]
fn a_job_whose_pods_outgrow_its_queue_waits_at_their_size() {
    let mut cluster =
        Cluster::new(with_sidecar().into_iter().chain([cpu_queue(2), cpu_queue(3).at(60)]));
    assert_eq!(
        (cluster.at(59).running().len(), pods(&cluster), cluster.evictions("j")),
        (0, "".into(), 1)
    );
    assert_eq!((cluster.at(60).running(), reserved(&cluster)), (vec!["j".into()], json!("3")));
}

#[test]
fn a_second_workload_of_a_job_is_deleted() {
    let sets = json!([{"name": "main", "count": 3, "template": template(1)}]);
    let twin = owned(kueue("Workload", "twin", json!({"queueName": "q", "podSets": sets})));
    let mut cluster = Cluster::new([queue("q", 8), parent(job("j", "q", 1)), twin.at(5)]);
    assert_eq!((all(cluster.at(6), "Workload").len(), reserved(&cluster)), (1, json!("1")));
    assert_eq!(cluster.evictions("j"), 0);
}

#[test]
fn a_child_is_suspended_while_its_parent_has_no_workload() {
    let absent =
        json!({"metadata": {"labels": {"kueue.x-k8s.io/prebuilt-workload-name": "absent"}}});
    let child = owned(job("child", "q", 1).with(json!({"metadata": {"labels": null}})));
    let mut cluster =
        Cluster::new([queue("q", 8), parent(job("j", "q", 1).with(absent)), child.at(1)]);
    assert!(all(cluster.at(1), "Job").iter().all(|it| it["spec"]["suspend"] == true));
}

#[test]
fn a_pod_of_a_queued_job_is_not_queued_again() {
    let own = owned(crate::pods::pod("p", 1));
    let mut cluster = Cluster::new([queue("q", 8), parent(job("j", "q", 1)), own.at(1)]);
    assert_eq!(all(cluster.at(1), "Workload").len(), 1);
    assert!(all(&cluster, "Pod")[0]["spec"]["schedulingGates"].is_null());
}

fn profile_of(tflops: i64) -> Doc {
    let spec = json!({"resources": {"requests": {"tflops": tflops}}});
    object("tensor-fusion.ai/v1", "WorkloadProfile", "p", json!({"spec": spec}))
}

fn tflops_queue(tflops: i64) -> Doc {
    queue("q", 0).quota(&[("tensor-fusion.ai/tflops", json!(tflops))])
}

fn job_asking(annotations: &str) -> Doc {
    parent(job("j", "q", 0).spec(json!({"template": asking(annotations)})))
}

fn pod_asking(annotations: &str) -> Doc {
    owned(plain_pod("p", json!({})).with(asking(annotations)))
}

#[test]
fn a_profile_that_is_raised_after_the_admission_is_charged_to_the_queue() {
    let mut cluster = Cluster::new([
        tflops_queue(100),
        profile_of(10),
        job_asking("workload-profile=p"),
        profile_of(90).at(1),
        pod_asking("workload-profile=p").at(2),
    ]);
    assert_eq!([1, 2].map(|at| reserved(cluster.at(at))), ["10", "90"]);
}

#[test]
fn a_started_pod_keeps_its_charge_when_its_profile_is_raised_or_deleted() {
    let mut cluster = Cluster::new([
        tflops_queue(100),
        profile_of(10),
        job_asking("workload-profile=p"),
        // A start adds the flavor's model to the node selector.
        pod_asking("workload-profile=p")
            .spec(json!({"nodeSelector": {"nvidia.com/gpu.product": "Tesla-T4"}}))
            .at(1),
        profile_of(9000).at(2).deleted_at(3),
    ]);
    for at in [1, 2, 3] {
        let mut restarted = cluster.at(at).restart([]);
        for it in [&cluster, restarted.at(9)] {
            assert_eq!((reserved(it), it.evictions("j")), (json!("10"), 0), "at {at}");
        }
    }
}

#[test]
fn a_pod_whose_profile_is_missing_costs_whole_gpus_and_then_its_profile() {
    let pod = pod_asking("workload-profile=p gpu-model=T4 gpu-count=2").at(1);
    let docs = |quota| [tflops_queue(quota), job_asking("tflops-request=10"), pod.clone()];
    assert_eq!(Cluster::new(docs(129)).at(1).evictions("j"), 1);
    let mut cluster = Cluster::new(docs(130).into_iter().chain([profile_of(66).at(2)]));
    assert_eq!((reserved(cluster.at(1)), cluster.evictions("j")), (json!("130"), 0));
    assert_eq!(cluster.at(2).evictions("j"), 1);
}

#[test]
fn a_pod_that_names_a_small_model_is_charged_for_that_of_its_node() {
    let half = "compute-percent-request=50 gpu-model=T4";
    let pod = pod_asking(half).spec(json!({"nodeName": "n"})).at(1);
    let mut cluster =
        Cluster::new([tflops_queue(999), node("n", "NVIDIA-A100-80GB"), job_asking(half), pod]);
    assert_eq!([0, 1].map(|at| reserved(cluster.at(at))), ["32500m", "156"]);
}

#[test]
fn a_partition_that_does_not_show_its_size_costs_a_queue_a_whole_gpu() {
    for id in ["19", "0g.0gb"] {
        let job = job_asking(&format!("tflops-request=1 isolation=partitioned partition-id={id}"));
        let mut cluster = Cluster::new([tflops_queue(999), node("n", "Tesla-T4"), job]);
        assert_eq!(reserved(cluster.at(0)), "65", "{id}");
    }
}

#[test]
fn a_job_starts_again_at_its_own_size_after_one_of_its_pods_was_raised_too_far() {
    let mut cluster = Cluster::new([
        tflops_queue(100),
        job_asking("tflops-request=10").spec(json!({"parallelism": 4, "completions": 4})),
        pod_asking("tflops-request=10").at(1),
        pod_asking("tflops-request=30").at(2),
    ]);
    assert_eq!((cluster.at(60).evictions("j"), cluster.running()), (1, vec!["j".into()]));
    assert_eq!(reserved(&cluster), "40");
}

fn keeps_its_pod(queue: Doc, pod: Doc) -> bool {
    let job = parent(job("j", "q", 0).requests(json!({"cpu": 1})));
    let mut cluster = Cluster::new([queue, job, pod.at(1)]);
    assert_eq!(cluster.at(9).evictions("j"), 0);
    !all(&cluster, "Pod").is_empty()
}

#[test]
fn a_pod_gains_no_accelerator_under_any_name_but_may_gain_a_network_device() {
    for (resource, is_kept) in [
        ("nvidia.com/h100", false),
        ("amd.com/cpx_nps4", false),
        ("deviceclass.resource.kubernetes.io/any.example.com", false),
        ("volcano.sh/vgpu-number", false),
        ("tencent.com/vcuda-core", false),
        ("example.com/processor", false),
        ("intel.com/sriov-gpudevice", false),
        ("kubernetes.io/gpu-core", false),
        ("nice.com/npu", false),
        ("rdma/hca", true),
        ("nvidia.com/hostdev", true),
        ("nvidia.com/mlnxnics", true),
        ("intel.com/intel_sriov_netdevice", true),
        ("networking.gke.io.networks/blue.IP", true),
        ("openshift.io/blue", true),
        ("hugepages-2Mi", true),
        ("vpc.amazonaws.com/pod-eni", true),
    ] {
        let pod = owned(plain_pod("p", json!({"cpu": 1, resource: 1})));
        assert_eq!(keeps_its_pod(cpu_queue(4), pod), is_kept, "{resource}");
    }
}

fn with_device(resource: &str) -> [Doc; 3] {
    let pod = owned(plain_pod("p", json!({"cpu": 1, resource: 1})));
    [cpu_queue(4), parent(job("j", "q", 0).requests(json!({"cpu": 1}))), pod.at(1)]
}

fn excluding(prefix: &str) -> Doc {
    configuration(json!({"resources": {"excludeResourcePrefixes": [prefix]}}))
}

#[test]
fn a_pod_may_gain_a_device_that_is_excluded() {
    let docs = with_device("example.com/fuse").into_iter().chain([excluding("example.com/")]);
    assert_eq!(all(Cluster::new(docs).at(9), "Pod").len(), 1);
}

#[test]
fn a_takeover_stops_a_pod_for_a_gpu_that_it_gained_and_for_no_other_device() {
    for (resource, kept) in [("example.com/fuse", 1), ("example.com/gpu", 0)] {
        let docs = with_device(resource).into_iter().chain([excluding("example.com/")]);
        let mut objects = Cluster::new(docs).at(9).objects();
        objects.retain(|it| it["kind"] != "Configuration");
        assert_eq!(all(Cluster::load(objects, &[]).at(9), "Pod").len(), kept, "{resource}");
    }
}

#[test]
fn a_transformation_neither_hides_an_accelerator_nor_makes_one_of_cpu() {
    let credits = |input: &str| {
        let rule =
            json!({"input": input, "strategy": "Replace", "outputs": {"example.com/credits": 1}});
        let queue = queue("q", 0).quota(&[("example.com/credits", json!(9)), ("cpu", json!(9))]);
        [configuration(json!({"resources": {"transformations": [rule]}})), queue]
    };
    let mut cluster = Cluster::new(credits("cpu").into_iter().chain(with_sidecar()));
    assert_eq!(all(cluster.at(9), "Pod").len(), 1);
    let flavor = &cluster.get("ClusterQueue", "q")["status"]["flavorsReservation"][0];
    let totals = [0, 1].map(|it| flavor["resources"][it]["total"].clone());
    assert_eq!(totals, ["0", "3"]);
    let [_, job, pod] = with_device("nvidia.com/mig-1g.5gb");
    let mut cluster = Cluster::new(credits("nvidia.com/mig-1g.5gb").into_iter().chain([job, pod]));
    assert!(all(cluster.at(9), "Pod").is_empty());
}

#[test]
fn a_pod_gains_no_part_of_a_gpu_that_its_queue_would_have_chosen_a_flavor_for() {
    let counting =
        cpu_queue(0).quota(&[("cpu", json!(4)), ("tensor-fusion.ai/tflops", json!(100))]);
    assert!(!keeps_its_pod(counting, pod_asking("tflops-request=1")));
    assert!(keeps_its_pod(cpu_queue(4), pod_asking("tflops-request=1")));
}
