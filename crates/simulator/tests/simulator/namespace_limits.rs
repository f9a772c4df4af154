//! A namespace's quota and a queue's as one decision, and queues that hold fractions of GPUs.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::gpu_quota::*;

const TFLOPS: &str = "tensor-fusion.ai/tflops";

fn resource_quota(hard: Value) -> Doc {
    object("v1", "ResourceQuota", "core", json!({"spec": {"hard": hard}}))
}

fn four_gpus() -> [Doc; 2] {
    let model = json!({"nodeLabels": {"nvidia.com/gpu.product": "Tesla-T4"}});
    [resource_quota(json!({"requests.nvidia.com/gpu": 4})), tflops("260")].map(|quota| {
        Doc(json!({"apiVersion": "v1", "kind": "List", "items": [quota.0, kueue("ResourceFlavor", "h100", model.clone()).0]}))
    })
}

fn elsewhere(doc: Doc) -> Doc {
    doc.with(json!({"metadata": {"namespace": "other"}}))
}

fn fractional_job(name: &str, queue: &str, annotations: &str) -> Doc {
    job(name, queue, 0).requests(json!({})).spec(json!({"template": asking(annotations)}))
}

#[test]
fn a_job_whose_namespace_is_full_holds_no_quota_and_evicts_nobody() {
    for quota in four_gpus() {
        let mut cluster = Cluster::new([
            quota,
            queue("main", 8).preempting(),
            elsewhere(kueue("LocalQueue", "main", json!({"clusterQueue": "main"}))),
            job("first", "main", 4).high().runs_for(10),
            job("second", "main", 4).high().at(1),
            elsewhere(job("bystander", "main", 4)).at(2),
        ]);
        assert_eq!(cluster.at(1).running(), ["first"]);
        assert!(cluster.pending_message("second").contains("insufficient namespace quota"));
        assert_eq!(cluster.at(2).running(), ["bystander", "first"]);
        assert_eq!(cluster.restart([]).at(1).running(), ["bystander", "first"]);
        assert_eq!(cluster.at(10).running(), ["bystander", "second"]);
        assert_eq!(cluster.evictions("bystander"), 0);
    }
}

#[test]
fn a_victim_in_the_same_namespace_makes_room_under_both() {
    for quota in four_gpus() {
        let jobs =
            [job("low", "main", 4), job("high", "main", 4).high().at(1), job("huge", "wide", 5)];
        let mut cluster = Cluster::new(jobs.into_iter().chain([
            quota,
            queue("main", 4).preempting().spec(json!({"cohortName": null})),
            queue("wide", 8),
        ]));
        assert_eq!(cluster.at(1).running(), ["high"]);
        let reasons = cluster.summary().never_started;
        assert_eq!((&*reasons[0].reason, &*reasons[0].examples[0]), ("NeverFits", "default/huge"));
    }
}

#[test]
fn a_job_that_waits_for_its_namespace_preempts_once_its_queue_is_full_too() {
    for quota in four_gpus() {
        let jobs = [
            job("low", "main", 3),
            job("high", "main", 2).high().at(1),
            elsewhere(job("small", "main", 1)).at(2),
        ];
        let mut cluster = Cluster::new(jobs.into_iter().chain([
            quota,
            queue("main", 5).preempting(),
            elsewhere(kueue("LocalQueue", "main", json!({"clusterQueue": "main"}))),
        ]));
        assert_eq!(cluster.at(1).running(), ["low"]);
        assert_eq!(cluster.at(2).running(), ["high", "small"]);
    }
}

#[test]
fn room_that_is_freed_in_one_cohort_wakes_another_and_pods_count_too() {
    for quota in four_gpus() {
        let mut cluster = Cluster::new([
            quota,
            queue("a", 8),
            queue("b", 8).spec(json!({"cohortName": null})),
            plain_pod("notebook", json!({GPU: 2})).runs_for(10),
            job("in-a", "a", 3).at(1).runs_for(10),
            job("in-b", "b", 3).at(11),
        ]);
        assert!(cluster.at(9).running().is_empty());
        assert_eq!([10, 19, 20].map(|at| cluster.at(at).running()), [["in-a"], ["in-a"], ["in-b"]]);
    }
}

#[test]
fn a_resource_quota_binds_by_its_status_and_only_within_its_scopes() {
    let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["gold"]}]});
    let quota = |used| {
        resource_quota(json!({"pods": 3}))
            .spec(json!({"scopeSelector": scope}))
            .with(json!({"status": {"used": {"pods": used}}}))
    };
    let mut cluster = Cluster::new([
        quota(3),
        quota(2).at(5),
        object("scheduling.k8s.io/v1", "PriorityClass", "gold", json!({"value": 1})),
        queue("main", 8),
        job("gold", "main", 1).pod(json!({"priorityClassName": "gold"})),
        job("plain", "main", 1),
    ]);
    assert_eq!(cluster.at(0).running(), ["plain"]);
    assert_eq!(cluster.at(5).running(), ["gold", "plain"]);
}

#[test]
fn a_queued_pod_is_charged_once_and_a_reservation_is_kept_from_other_pods() {
    let queued = pod("queued", "tflops-request=6")
        .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "main"}}}));
    let job = fractional_job("job", "main", "tflops-request=4").runs_for(5);
    let mut cluster = Cluster::new([
        tflops("10"),
        queue("main", 8),
        queued,
        job,
        pod("loose", "tflops-request=1").at(1),
    ]);
    assert_eq!(
        (used(cluster.at(1)), running_pods(&cluster)),
        ("10/0 10/0 2".into(), "queued".into())
    );
    assert_eq!(
        (used(cluster.at(5)), running_pods(&cluster)),
        ("7/0 7/0 2".into(), "loose queued".into())
    );
}

#[test]
fn a_job_takes_the_flavor_whose_model_its_namespace_can_afford() {
    let flavor = |name, model| {
        kueue("ResourceFlavor", name, json!({"nodeLabels": {"nvidia.com/gpu.product": model}}))
    };
    let flavors = ["big", "small"]
        .map(|it| json!({"name": it, "resources": [{"name": GPU, "nominalQuota": 8}]}));
    let queue = queue("main", 0)
        .spec(json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}));
    let single = gpu_quota("gpus", json!({"single": {"maxRequests": {"tflops": 100}}}));
    for quota in [tflops("200"), single] {
        let mut cluster = Cluster::new([
            flavor("big", "H100"),
            flavor("small", "T4"),
            queue.clone(),
            quota,
            job("train", "main", 2),
        ]);
        assert_eq!(used(cluster.at(0)), "130/32Gi 130/32Gi 1");
    }
}

#[test]
fn fractions_borrow_and_are_reclaimed_through_the_tree() {
    let model =
        kueue("ResourceFlavor", "h100", json!({"nodeLabels": {"nvidia.com/gpu.product": "H100"}}));
    let half = |name| queue(name, 0).quota(&[(TFLOPS, json!("494500m"))]).reclaiming();
    let mut cluster = Cluster::new([
        model,
        half("a"),
        half("b"),
        job("whole", "a", 1).runs_for(3600),
        fractional_job("quarter", "b", "compute-percent-request=25 vram-request=20Gi")
            .at(10)
            .runs_for(3600),
    ]);
    assert_eq!(cluster.at(0).usage("whole"), json!({TFLOPS: "989"}));
    assert_eq!(cluster.at(10).running(), ["quarter"]);
    assert_eq!(cluster.usage("quarter"), json!({TFLOPS: "247250m"}));
    assert_eq!(cluster.summary().total.gpu_hours, 1.25);
}

#[test]
fn rows_of_a_trace_share_gpus_and_keep_to_their_namespace() {
    let trace = "queue,submit,duration,gpus\ndefault/main,0,1h,0.5\ndefault/main,0,1h,0.25\ndefault/main,0,1h,0.25\ndefault/main,0,1h,0.001";
    let model =
        kueue("ResourceFlavor", "h100", json!({"nodeLabels": {"nvidia.com/gpu.product": "T4"}}));
    let in_tflops = queue("main", 0).quota(&[(TFLOPS, json!(65))]);
    for docs in [vec![queue("main", 1)], vec![in_tflops], vec![queue("main", 8), tflops("65")]] {
        let total =
            Cluster::with_trace(docs.into_iter().chain([model.clone()]), &[("jobs.csv", trace)])
                .summary()
                .total;
        assert_eq!((total.finished, total.mean_wait_seconds), (4, 900.0));
        assert!((total.gpu_hours - 1.001).abs() < 1e-9, "{}", total.gpu_hours);
    }
}

#[test]
fn a_job_that_a_snapshot_finds_running_on_tflops_has_gpu_hours() {
    let model =
        kueue("ResourceFlavor", "h100", json!({"nodeLabels": {"nvidia.com/gpu.product": "H100"}}));
    let in_tflops = queue("a", 0).quota(&[(TFLOPS, json!(989))]);
    let mut cluster = Cluster::new([model, in_tflops, job("j", "a", 1).runs_for(3600)]);
    assert_eq!(cluster.at(1800).resume([]).summary().total.gpu_hours, 0.5);
}
