//! ClusterQueues and GPUResourceQuotas.

use super::*;

fn sixteen() -> Doc {
    enabled(short(queue("r", 16)))
}

fn flavors(cluster: &Cluster) -> Value {
    cluster.get("ClusterQueue", "r")["spec"]["resourceGroups"][0]["flavors"].take()
}

#[test]
fn each_flavor_of_a_queue_is_cut_with_its_lending_limit() {
    let flavor = |name, gpus, lent| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus, "lendingLimit": lent}]});
    let group = json!({"coveredResources": [GPU], "flavors": [flavor("h100", "16", "12"), flavor("a100", "8", "0")]});
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "a100", json!({})),
        sixteen().spec(json!({"resourceGroups": [group]})),
        for_queue(),
        job("brief", "r", 5).at(5 * HOUR).runs_for(1),
    ]);
    assert_eq!(
        flavors(cluster.at(12 * HOUR)),
        json!([flavor("h100", "7", "7"), flavor("a100", "0", "0")])
    );
    assert_eq!(status(&cluster)["preRightsizeQuota"]["lendingLimit.nvidia.com/gpu@h100"], "12");
}

#[test]
fn a_queue_whose_jobs_waited_or_that_follows_the_hardware_is_not_cut() {
    let lent = [
        queue("other", 0),
        job("borrower", "other", 8).runs_for(6 * HOUR),
        job("j", "r", 9).at(HOUR),
    ];
    let following = sixteen().annotated("quotum.dev/follows-hardware", "true");
    for (docs, said) in [
        ([&[sixteen()], &lent[..]].concat(), "JobsWaited NotNeeded"),
        (vec![following], "BelowTarget FollowsHardware"),
    ] {
        let mut cluster = Cluster::new(docs.into_iter().chain([for_queue()]));
        assert_eq!(flavors(cluster.at(15 * HOUR))[0]["resources"][0]["nominalQuota"], 16);
        assert!(reasons(&cluster).starts_with(said), "{}", reasons(&cluster));
    }
}

#[test]
fn the_rows_of_a_trace_count_as_use() {
    let trace = "queue,submit,duration,gpus\nr,5h,10,4\n";
    let mut cluster = Cluster::with_trace([sixteen(), for_queue()], &[("jobs.csv", trace)]);
    assert_eq!(flavors(cluster.at(12 * HOUR))[0]["resources"][0]["nominalQuota"], "5");
}

#[test]
fn a_gpu_quota_keeps_its_limits_at_or_above_its_requests() {
    let total = json!({"requests": {"tflops": "400", "vram": "100Gi"}, "limits": {"tflops": "800", "vram": "200Gi"}});
    let quota = enabled(short(object(
        "tensor-fusion.ai/v1",
        "GPUResourceQuota",
        "r",
        json!({"spec": {"total": total}}),
    )));
    let mut pod = object(
        "v1",
        "Pod",
        "p",
        json!({"metadata": {"labels": {"tensor-fusion.ai/enabled": "true"}}, "spec": pod_spec(json!({}))}),
    );
    for (key, amount) in [
        ("tflops-request", "50"),
        ("tflops-limit", "60"),
        ("vram-request", "10Gi"),
        ("vram-limit", "10Gi"),
    ] {
        pod = pod.annotated(&format!("tensor-fusion.ai/{key}"), amount);
    }
    let targets = json!({"requestsTargetPercent": {"tflops": 50}, "limitsTargetPercent": {"tflops": 100, "vram": 50}});
    let mut cluster = Cluster::new([
        quota,
        pod,
        descriptor_with(targets).annotated("quotum.dev/quota-kind", "GPUResourceQuota"),
    ]);
    let total = cluster.at(12 * HOUR).get("GPUResourceQuota", "r")["spec"]["total"].take();
    let expected = json!({"tflops": "100", "vram": "20Gi"});
    assert_eq!([&total["requests"], &total["limits"]], [&expected; 2]);
}

#[test]
fn a_namespace_quota_that_a_job_or_a_pod_waits_for_is_not_cut() {
    let key = "requests.nvidia.com/gpu";
    let core = enabled(quota_of(json!({key: "10"}), json!({key: "3"})));
    let for_core = descriptor_with(json!({"requestsTargetPercent": {GPU: 80}}));
    let jobs = [queue("main", 16), job("small", "main", 3), job("large", "main", 8).at(1)];
    let mut cluster = Cluster::new(jobs.into_iter().chain([core, for_core]));
    assert_eq!(reasons(cluster.at(15 * HOUR)), "JobsWaited NotNeeded NeverRightsized");

    let spec = json!({"spec": {"total": {"requests": {"tflops": "1000"}}}});
    let shares = enabled(short(object("tensor-fusion.ai/v1", "GPUResourceQuota", "r", spec)));
    let for_shares = descriptor_with(json!({"requestsTargetPercent": {"tflops": 80}}))
        .annotated("quotum.dev/quota-kind", "GPUResourceQuota");
    let pod = |name, tflops| {
        let labels = json!({"tensor-fusion.ai/enabled": "true"});
        object(
            "v1",
            "Pod",
            name,
            json!({"metadata": {"labels": labels}, "spec": pod_spec(json!({}))}),
        )
        .annotated("tensor-fusion.ai/tflops-request", tflops)
    };
    let mut cluster =
        Cluster::new([shares, for_shares, pod("small", "300"), pod("large", "800").at(1)]);
    assert_eq!(reasons(cluster.at(15 * HOUR)), "JobsWaited NotNeeded NeverRightsized");
}

#[test]
fn a_second_flavor_keeps_what_a_revert_restores() {
    let flavor =
        |name, gpus| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
    let group =
        json!({"coveredResources": [GPU], "flavors": [flavor("h100", "5"), flavor("a100", "8")]});
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "a100", json!({})),
        sixteen(),
        for_queue(),
        job("steady", "r", 4),
        sixteen().spec(json!({"resourceGroups": [group]})).at(13 * HOUR),
    ]);
    assert_eq!(
        status(cluster.at(14 * HOUR))["preRightsizeQuota"]["requests.nvidia.com/gpu@h100"],
        "16"
    );
}
