//! Quota that follows the Nodes.

use super::*;

#[test]
fn a_labelled_namespace_runs_jobs_that_name_no_queue() {
    let amd = offering(node("b", 0), json!({"amd.com/gpu": "4"}));
    let mut cluster = bare([plain_job("train", 8), ml(), managed(), node("a", 8), amd]);
    assert_eq!(cluster.at(0).running(), ["train"]);
    let group = |flavor, quotas: &[(&str, &str)]| {
        let resources = quotas.iter().map(|it| json!({"name": it.0, "nominalQuota": it.1}));
        let flavors = json!([{"name": flavor, "resources": resources.collect::<Value>()}]);
        json!({"coveredResources": quotas.iter().map(|it| it.0).collect::<Value>(), "flavors": flavors})
    };
    let groups = [
        group("default-flavor", &[("cpu", "64"), ("memory", "256Gi")]),
        group("amd-gpu-flavor", &[("amd.com/gpu", "4")]),
        group("nvidia-gpu-flavor", &[(GPU, "8")]),
    ];
    let queue = cluster.get("ClusterQueue", "default");
    assert_eq!(queue["spec"]["resourceGroups"], json!(groups));
    assert_eq!(queue["spec"]["namespaceSelector"], json!({"matchLabels": {MANAGED: "true"}}));
    assert_eq!(queue["metadata"]["labels"]["platform.opendatahub.io/part-of"], "kueue");
    assert_eq!(cluster.get("Kueue", "default-kueue")["status"]["observedGeneration"], 1);
}

#[test]
fn the_rows_of_a_trace_may_name_the_default_queues() {
    let trace = "queue,submit,duration,gpus\ndefault,0,10,8\nml/default,0,10,16\n";
    let docs = [managed(), ml(), node("a", 8), node("b", 16).at(100)].map(|it| it.0);
    let summary = Cluster::load(docs.into(), &[("jobs.csv", trace)]).summary();
    assert_eq!((summary.total.finished, summary.duration_seconds), (2, 110.0));
}

#[test]
fn a_loss_counts_only_once_it_has_lasted() {
    let losses =
        [unready(node("b", 8)), cordoned(node("b", 8)), tainted(node("b", 8), "x"), node("b", 0)];
    for loss in losses {
        let mut cluster = bare([
            managed(),
            node("a", 8),
            node("b", 8),
            loss.clone().at(10),
            node("b", 8).at(69),
            loss.at(100),
            node("b", 8).at(200),
        ]);
        let queue = cluster.at(0).get("ClusterQueue", "default");
        assert_eq!(cluster.at(159).get("ClusterQueue", "default"), queue);
        assert_eq!([gpus(cluster.at(160)), gpus(cluster.at(200))], ["8", "16"]);
    }
}

#[test]
fn a_deleted_node_counts_for_as_long_as_is_asked() {
    let mut cluster =
        bare([with_option("shrink-after", "5m"), node("a", 8), node("b", 8).deleted_at(10)]);
    assert_eq!([gpus(cluster.at(309)), gpus(cluster.at(310))], ["16", "8"]);
}

#[test]
fn a_restart_during_a_blip_does_not_shrink_quota() {
    let mut cluster = bare([managed(), node("a", 8), node("b", 8), unready(node("b", 8)).at(10)]);
    let mut cluster = cluster.at(20).restart([]);
    assert_eq!([gpus(cluster.at(59)), gpus(cluster.at(60))], ["16", "8"]);
}

#[test]
fn shrinking_evicts_nobody_even_when_the_flavor_goes() {
    for component in
        [managed(), with_option("topology", "true"), with_option("teams", "ml=1,web=1")]
    {
        let gpu_node = || of_model("a", "H100", 8);
        let mut cluster = bare([
            component,
            ml(),
            node("cpu", 0),
            gpu_node(),
            plain_job("train", 6).runs_for(500),
            cordoned(gpu_node()).at(10),
            plain_job("later", 1).at(100).runs_for(10),
            gpu_node().at(200),
            plain_job("too-much", 4).at(200).runs_for(10),
        ]);
        assert_eq!(cluster.at(199).running(), ["train"]);
        assert_eq!(names(&cluster, "ResourceFlavor"), ["default-flavor"]);
        assert_eq!(cluster.at(205).running(), ["later", "train"]);
        let total = cluster.summary().total;
        assert_eq!((total.finished, total.evictions), (3, 0));
    }
}

#[test]
fn a_daemon_set_takes_from_the_nodes_that_it_runs_on() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "driver", "uid": "1", "controller": true});
    let pod =
        json!({"metadata": {"ownerReferences": [owner]}, "spec": pod_spec(json!({"cpu": 3}))});
    let mut cluster = bare([
        managed(),
        node("cpu", 0),
        of_model("gpu", "H100", 8),
        tainted(node("guarded", 8), GPU),
        daemon_set("logs", json!({"cpu": 1})).deleted_at(20),
        daemon_set("driver", json!({"cpu": 2})).pod(json!({"nodeSelector": {MODEL: "H100"}})),
        within("kube-system", object("v1", "Pod", "driver-1", pod))
            .spec(json!({"nodeName": "gpu"}))
            .at(10),
    ]);
    assert_eq!(
        [cpus(cluster.at(0)), cpus(cluster.at(10)), cpus(cluster.at(20))],
        ["92", "91", "93"]
    );
}

#[test]
fn no_nodes_and_no_gpus_are_said_and_stop_nothing() {
    let job = plain_job("count", 0).requests(json!({"cpu": 1}));
    let mut cluster = bare([managed(), ml(), job, node("cpu", 0).at(10)]);
    assert_said(cluster.at(0), "HardwareFound", "False NoNodes");
    assert_said(&cluster, "Ready", "True");
    assert_eq!(cpus(&cluster), "0");
    assert_said(cluster.at(10), "HardwareFound", "False NoGPUs");
    assert_eq!(cluster.running(), ["count"]);
}

#[test]
fn a_settled_cluster_is_not_written_to_after_a_restart() {
    let asks = with_option("topology", "true").annotated("quotum.dev/teams", "ml=2,web=1");
    let mut first =
        bare([asks, ml(), of_model("a", "H100", 8), daemon_set("logs", json!({"cpu": "1m"}))]);
    let contents = |cluster: &Cluster| {
        let mut all = cluster.objects();
        all.iter_mut().for_each(|it| it["metadata"]["resourceVersion"] = Value::Null);
        all.sort_by_key(Value::to_string);
        all
    };
    assert_eq!(contents(first.at(100).restart([]).at(100)), contents(&first));
}
