use super::*;

fn with_nodes(inventory: Doc) -> Doc {
    inventory.annotated("quotum.dev/virtual-nodes", "true")
}

#[test]
fn every_slot_has_a_node_of_its_own_that_goes_with_it() {
    let mut cluster = Cluster::new([
        profile(2),
        with_nodes(lab(2)),
        node("real", "a"),
        with_nodes(lab(1)).at(1),
        profile(1).at(2),
        lab(1).at(3),
        with_nodes(lab(1)).at(4).deleted_at(5),
    ]);
    for (second, count) in [(0, 4), (1, 2), (2, 1), (3, 0), (4, 1), (5, 0)] {
        let made = all(cluster.at(second), "Node");
        let made: Vec<_> = made.iter().filter(|it| it["metadata"]["name"] != "real").collect();
        assert_eq!(made.len(), count, "at {second}");
        for node in &made {
            assert_eq!(
                (gpus(node), &node["metadata"]["labels"]["pool"]),
                (["2", "2"], &json!("a"))
            );
            assert!(
                node["metadata"]["annotations"][ASSIGNMENT].is_string()
                    && node["status"]["addresses"].is_null()
            );
        }
        let names: Vec<_> = made.iter().filter_map(|it| it["metadata"]["name"].as_str()).collect();
        let expected = if second == 3 { "real".into() } else { names.join(" ") };
        assert_eq!(slots(&cluster).replace(" |", ""), expected);
        assert!(second == 5 || of_lab(&cluster).is_empty());
    }
}

#[test]
fn a_node_that_is_deleted_comes_back_to_its_slot() {
    let mut cluster = Cluster::new([profile(2), with_nodes(lab(1))]);
    let before = slots(cluster.at(0));
    let mut cluster =
        tampered(&cluster, "Node", |nodes| nodes[0] = Doc(nodes[0].take()).deleted_at(1).0);
    assert_eq!((slots(cluster.at(1)), of_lab(&cluster).len()), (before, 0));
    assert_eq!(all(&cluster, "Node")[0]["metadata"]["creationTimestamp"], "2026-01-01T00:00:01Z");
}

#[test]
fn the_longest_names_still_give_valid_nodes_with_distinct_hosts() {
    let mut cluster =
        Cluster::new([profile(2), with_nodes(inventory(&"x".repeat(200), &[group("a", 2)]))]);
    let nodes = all(cluster.at(0), "Node");
    let hosts =
        nodes.iter().map(|it| it["metadata"]["labels"]["kubernetes.io/hostname"].to_string());
    assert_eq!(hosts.collect::<std::collections::BTreeSet<_>>().len(), 4);
    assert_eq!(all(cluster.restart([]).at(0), "Node").len(), 4);
}

#[test]
fn jobs_wait_for_room_on_them() {
    let mut cluster = Cluster::new([
        profile(1),
        with_nodes(lab(1)),
        policy("broken", json!({"gpuIndexes": [0]}), "Failed").deleted_at(100),
        queue("q", 99),
        job("j", "q", 2).runs_for(10),
    ]);
    let total = cluster.summary().total;
    assert_eq!((total.finished, total.mean_wait_seconds), (1, 100.0));
}

#[test]
fn a_job_that_requires_one_nvlink_domain_gets_one_rack() {
    let racks = changed(group("a", 2), json!({"profileRef": {"name": "builtin-gb300-nvl72"}}));
    let levels = json!([{"nodeLabel": CLIQUE}, {"nodeLabel": "kubernetes.io/hostname"}]);
    let template =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": CLIQUE}}});
    let mut cluster = Cluster::new([
        with_nodes(inventory("lab", &[racks])),
        policy(
            "broken",
            json!({"rackIndexes": [0], "nodeIndexes": [3], "gpuIndexes": [0]}),
            "Failed",
        ),
        kueue("Topology", "dc", json!({"levels": levels})),
        kueue("ResourceFlavor", "h100", json!({"topologyName": "dc", "nodeLabels": {"pool": "a"}})),
        queue("q", 144),
        job("j", "q", 4).spec(json!({"parallelism": 18, "completions": 18, "template": template})),
    ]);
    let hosts =
        domains(&cluster.at(0).get("Workload", "j")["status"]["admission"]["podSetAssignments"][0]);
    assert_eq!(hosts.len(), 18);
    assert!(hosts.iter().all(|(host, _)| host.starts_with("lab-a-1-")), "{hosts:?}");
}
