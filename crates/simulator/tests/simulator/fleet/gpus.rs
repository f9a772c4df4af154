//! What a bound Node advertises, and what policies do to it.

use super::*;

#[test]
fn a_bound_node_has_the_labels_of_feature_discovery_and_of_its_profile() {
    let attributes = json!({"a.io/fast": {"bool": true}, "a.io/math": {"strings": ["fp4"]}, "offset": {"int": -1}});
    let described = profile(1).spec(json!({
        "software": {"driverVersion": "580.65.06", "cudaVersion": "13.0"},
        "node": {
            "gpus": {"model": {"architecture": "Ada Lovelace"}, "capabilities": {"attributes": attributes}},
            "host": {"cpu": {"product": "Grace", "cores": 72}},
        },
    }));
    let mut cluster = Cluster::new([described, lab(1), node("n", "a"), profile(1).at(1)]);
    let node = cluster.at(0).get("Node", "n");
    for (key, value) in [
        ("nvidia.com/gpu.product", "Test-GPU"),
        ("nvidia.com/gpu.count", "2"),
        ("nvidia.com/gpu.memory", "1024"),
        ("nvidia.com/gpu.family", "ada-lovelace"),
        ("nvidia.com/cuda.driver-version.revision", "06"),
        ("nvidia.com/cuda.runtime.major", "13"),
        ("sgpu.quotum.dev/cpu.product", "Grace"),
        ("a.io.sgpu.quotum.dev/fast", "true"),
        ("a.io.sgpu.quotum.dev/math.fp4", "true"),
        ("capability.sgpu.quotum.dev/offset", "minus-1"),
    ] {
        assert_eq!(node["metadata"]["labels"][key], value, "{key}");
    }
    assert!(node["status"]["capacity"]["cpu"].is_null());
    assert!(
        cluster.at(1).get("Node", "n")["metadata"]["labels"]["a.io.sgpu.quotum.dev/fast"].is_null()
    );
}

#[test]
fn a_selector_does_not_see_the_labels_that_binding_brings() {
    let without_gpus = json!([{"key": "nvidia.com/gpu.present", "operator": "DoesNotExist"}]);
    let group = changed(
        group("a", 1),
        json!({"placement": {"nodeSelector": {"matchExpressions": without_gpus}}}),
    );
    let mut cluster = Cluster::new([profile(1), inventory("lab", &[group]), node("n", "a")]);
    assert_eq!((slots(cluster.at(0)), of_lab(&cluster).len()), ("n".into(), 0));
}

#[test]
fn real_gpus_are_never_touched() {
    let real = node("n", "a").with(json!({"status": {"capacity": {GPU: "8"}}}));
    let mut cluster = Cluster::new([
        profile(1),
        lab(1).deleted_at(2),
        real,
        policy("p", json!({}), "Failed").at(1),
    ]);
    for (second, assigned) in [(0, json!("true")), (1, json!("true")), (2, Value::Null)] {
        let node = cluster.at(second).get("Node", "n");
        assert_eq!((gpus(&node), &node["metadata"]["labels"][ASSIGNED]), (["8", "8"], &assigned));
        assert!(node["metadata"]["labels"]["nvidia.com/gpu.product"].is_null());
    }
}

#[test]
fn a_failed_gpu_leaves_allocatable_and_under_a_kubelet_capacity_too() {
    let kubelet = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.0"}}});
    let mut cluster = Cluster::new([
        profile(3),
        lab(1),
        node("a", "a"),
        node("b", "a").with(kubelet),
        node("c", "a"),
        policy("failed", json!({"nodeIndexes": [1, 0], "gpuIndexes": [1]}), "Failed")
            .at(1)
            .deleted_at(2),
        policy("degraded", json!({"nodeIndexes": [2]}), "Degraded").at(1),
    ]);
    let (before, during) = (all(cluster.at(0), "Node"), all(cluster.at(1), "Node"));
    assert_eq!([gpus(&during[0]), gpus(&during[1])], [["2", "1"], ["1", "1"]]);
    assert_eq!(during[2], before[2]);
    let status = &cluster.get("SGPURuntimePolicy", "failed")["status"];
    assert_eq!(
        [&status["nodeIndexesSummary"], &status["rackGroupsSummary"]],
        [&json!("0,1"), &Value::Null]
    );
    assert!(all(cluster.at(2), "Node").iter().all(|node| gpus(node) == ["2", "2"]));
}

#[test]
fn policies_are_judged_again_on_any_change_and_a_rejected_one_does_nothing() {
    let mut cluster = Cluster::new([
        profile(1),
        node("n", "a"),
        policy("first", json!({"rackIndexes": [0, 1]}), "Healthy"),
        policy("second", json!({"rackIndexes": [0]}), "Failed").at(1),
        lab(2).at(2),
        lab(1).at(3),
    ]);
    let verdicts = |cluster: &Cluster| {
        all(cluster, "SGPURuntimePolicy")
            .iter()
            .map(|it| complaints(it).concat())
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts(cluster.at(1)), ["TargetNotFound"; 2]);
    assert_eq!(verdicts(cluster.at(2)), ["", "Conflicted"]);
    assert_eq!(gpus(&cluster.get("Node", "n")), ["2", "2"]);
    assert_eq!(verdicts(cluster.at(3)), ["InvalidTarget", ""]);
    assert_eq!(gpus(&cluster.get("Node", "n")), ["2", "0"]);
}
