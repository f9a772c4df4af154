use super::*;

fn nodes(names: &str) -> impl Iterator<Item = Doc> {
    names.split(' ').map(|name| node(name, "a"))
}

#[test]
fn racks_and_bound_nodes_carry_upstreams_metadata() {
    let uid = |uid| json!({"metadata": {"uid": uid}});
    let inventory = inventory("inventory-a", &[group("compute", 3)]).with(uid("inventory-uid-a"));
    let docs = [profile(1).with(uid("p")), inventory, node("x", "compute"), node("y", "compute")];
    let mut cluster = Cluster::new(docs.into_iter().chain([node("z", "compute").with(uid("n"))]));
    let rack = all(cluster.at(0), "SGPURack").remove(2);
    let (meta, spec) = (&rack["metadata"], &rack["spec"]);
    assert_eq!(meta["name"], "inventory-a-compute-2-152f2cf61b78");
    assert_eq!(meta["finalizers"], json!(["mokka.nvidia.com/rack-cleanup"]));
    assert_eq!(meta["annotations"], json!({"mokka.nvidia.com/inventory-uid": "inventory-uid-a"}));
    assert_eq!(meta["labels"]["mokka.nvidia.com/rack-index"], "2");
    assert_eq!(meta["ownerReferences"][0]["controller"], true);
    assert_eq!(spec["nodes"][0]["gpus"][0]["serial"], "01184543437958700640");
    assert_eq!((&rack["status"]["assignedNodes"], complaints(&rack).len()), (&json!(1), 0));

    let node = &cluster.get("Node", "z")["metadata"];
    assert_eq!(node["labels"][ASSIGNED], "true");
    assert_eq!(node["labels"][CLIQUE], "2c79cf0a-9456-5f4d-aef6-c9dba304466a.0");
    let expected = format!(
        r#"{{"v":1,"inventory":{{"name":"inventory-a","uid":"inventory-uid-a"}},"rack":{{"name":{},"uid":{}}},"profile":{{"name":"pair","uid":"p","revision":{}}},"rackGroup":"compute","rackIndex":2,"nodeIndex":0,"nodeUID":"n"}}"#,
        meta["name"], meta["uid"], spec["profileRef"]["revision"]
    );
    assert_eq!(node["annotations"][ASSIGNMENT], expected);
}

#[test]
fn the_oldest_node_gets_the_lowest_slot_and_holes_are_not_compacted() {
    let ineligible = labelled(node("off", "a"), json!({ELIGIBLE: "false"}));
    let mut cluster = Cluster::new([
        node("z", "a").deleted_at(20),
        node("y", "a").at(1),
        node("x", "a").at(1).deleted_at(30),
        node("w", "a").at(2),
        node("v", "a").at(3),
        node("elsewhere", "b"),
        ineligible,
        profile(2),
        lab(2).at(10),
    ]);
    assert_eq!(slots(cluster.at(10)), "z x | y w");
    let status = &cluster.get("SGPUInventory", "lab")["status"];
    assert_eq!(status["capacity"], json!({"racks": 2, "nodes": 4, "gpus": 8}));
    assert_eq!(
        status["usage"],
        json!({"requestedNodes": 5, "allocatedNodes": 4, "availableNodes": 0, "pendingNodes": 1})
    );
    assert_eq!(of_lab(&cluster), ["PendingNodes"]);
    assert_eq!(slots(cluster.at(20)), "v x | y w");
    assert_eq!(slots(cluster.at(30)), "v - | y w");
    assert_eq!(of_lab(&cluster), [""; 0]);
}

#[test]
fn a_restart_rewrites_nothing() {
    let mut cluster = Cluster::new(
        [profile(2), lab(2), node("a", "a").deleted_at(1)].into_iter().chain(nodes("b c")),
    );
    cluster.at(1);
    let mut restarted = cluster.restart([]);
    assert_eq!(slots(restarted.at(5)), "- b | c -");
    for kind in ["SGPUInventory", "SGPURack", "Node"] {
        let unversioned = |it| changed(it, json!({"metadata": {"resourceVersion": null}}));
        let objects = |cluster| all(cluster, kind).into_iter().map(unversioned).collect::<Vec<_>>();
        assert_eq!(objects(&restarted), objects(&cluster));
    }
}

#[test]
fn a_node_of_the_same_name_is_a_newcomer() {
    let mut cluster = Cluster::new([
        profile(1),
        lab(1),
        node("a", "a").deleted_at(5),
        node("b", "a").at(1),
        node("a", "a").at(5),
    ]);
    assert_eq!((slots(cluster.at(4)), slots(cluster.at(5))), ("a".into(), "b".into()));
}

#[test]
fn a_node_that_matches_two_groups_stays_where_it_is() {
    let greedy = inventory("other", &[changed(group("any", 1), json!({"placement": null}))]);
    let mut cluster = Cluster::new([
        profile(2),
        lab(1),
        node("old", "a"),
        greedy.at(1).deleted_at(9),
        node("new", "a").at(2),
    ]);
    assert_eq!(slots(cluster.at(2)), "old - | - -");
    assert_eq!(of_lab(&cluster), ["PlacementConflicts"]);
    assert_eq!(cluster.get("SGPUInventory", "lab")["status"]["usage"]["pendingNodes"], 0);
    assert_eq!(slots(cluster.at(9)), "old new");
}

#[test]
fn a_node_that_stops_matching_is_cleaned_and_competes_again() {
    let both = inventory("lab", &[group("a", 1), group("b", 1)]);
    let mut cluster = Cluster::new([
        profile(1),
        both,
        node("n", "a"),
        node("n", "b").at(1),
        node("n", "c").at(2),
    ]);
    assert_eq!(slots(cluster.at(0)), "n | -");
    assert_eq!(slots(cluster.at(1)), "- | n");
    assert_eq!(gpus(&cluster.get("Node", "n")), ["2", "2"]);
    let node = cluster.at(2).get("Node", "n");
    assert_eq!(
        node["metadata"]["labels"],
        json!({ELIGIBLE: "true", "pool": "c", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "n"})
    );
    assert_eq!((gpus(&node), &node["metadata"]["annotations"]), (["none"; 2], &Value::Null));
}

#[test]
fn shrinking_takes_the_highest_indexes_occupied_or_not() {
    let changes =
        [profile(3), lab(2), node("a", "a").deleted_at(1), profile(2).at(2), lab(1).at(3)];
    let mut cluster = Cluster::new(changes.into_iter().chain(nodes("b c d")));
    assert_eq!(slots(cluster.at(1)), "- b c | d - -");
    assert_eq!(slots(cluster.at(2)), "c b | d -");
    assert_eq!(slots(cluster.at(3)), "c b");
    assert_eq!(gpus(&cluster.get("Node", "d")), ["none"; 2]);
}

#[test]
fn a_profile_edit_renders_in_place() {
    let renamed =
        profile(1).spec(json!({"node": {"gpus": {"model": {"productName": "Next GPU"}}}}));
    let mut cluster = Cluster::new([profile(1), lab(1), node("n", "a"), renamed.at(1)]);
    let before = all(cluster.at(0), "SGPURack").remove(0);
    let after = all(cluster.at(1), "SGPURack").remove(0);
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]["nodes"]),
        (&before["metadata"]["uid"], &before["spec"]["nodes"])
    );
    let (revision, node) = (&after["spec"]["profileRef"]["revision"], cluster.get("Node", "n"));
    assert_ne!(*revision, before["spec"]["profileRef"]["revision"]);
    assert!(
        node["metadata"]["annotations"][ASSIGNMENT]
            .as_str()
            .unwrap()
            .contains(&revision.to_string())
    );
    assert_eq!(node["metadata"]["labels"]["nvidia.com/gpu.product"], "Next-GPU");
}

#[test]
fn a_deleted_inventory_takes_its_racks_and_leaves_its_nodes_clean() {
    let mut cluster = Cluster::new([profile(1), lab(2).deleted_at(1), node("n", "a")]);
    let finalizers = &cluster.at(0).get("SGPUInventory", "lab")["metadata"]["finalizers"];
    assert_eq!(*finalizers, json!(["mokka.nvidia.com/inventory-cleanup"]));
    assert_eq!((slots(cluster.at(1)), all(&cluster, "SGPUInventory").len()), (String::new(), 0));
    assert_eq!(cluster.get("Node", "n")["metadata"]["labels"].as_object().unwrap().len(), 4);
}

#[test]
fn a_rack_that_is_deleted_or_edited_by_hand_is_made_again() {
    let mut cluster = Cluster::new([profile(1), lab(3)].into_iter().chain(nodes("a b c")));
    let before = all(cluster.at(0), "SGPURack");
    let mut cluster = tampered(&cluster, "SGPURack", |racks| {
        racks[0] = Doc(racks[0].take()).deleted_at(1).0;
        racks[1]["spec"]["nodes"][0]["gpus"][0]["serial"] = "1".into();
        racks.pop();
    });
    let after = all(cluster.at(1), "SGPURack");
    for ((before, after), is_new) in before.iter().zip(&after).zip([true, false, true]) {
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(after["metadata"]["uid"] != before["metadata"]["uid"], is_new);
    }
    assert_eq!((after.len(), of_lab(&cluster).len()), (3, 0));
}

#[test]
fn random_churn_settles_with_every_node_showing_its_own_slot_or_none() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut docs = vec![profile(2), lab(1)];
        for second in 1..40 {
            let (name, pool) = (format!("n{}", rng.u8(..8)), ["a", "a", "b", "c"][rng.usize(..4)]);
            let groups = [group("a", rng.i32(1..4)), group("b", rng.i32(1..3))];
            let doc = match rng.u8(..8) {
                0 => profile(rng.i32(1..4)),
                1 => inventory("lab", &groups[..rng.usize(1..3)]),
                2 => node(&name, pool).deleted_at(second + rng.i64(1..5)),
                _ => node(&name, pool),
            };
            docs.push(doc.at(second));
        }
        let mut cluster = Cluster::new(docs);
        for second in 0..45 {
            let slots = slots(cluster.at(second));
            for node in all(&cluster, "Node") {
                let times = slots.matches(node["metadata"]["name"].as_str().unwrap()).count();
                let shown = (gpus(&node)[1] == "2", node["metadata"]["labels"][ASSIGNED] == "true");
                assert!(times <= 1 && shown == (times == 1, times == 1), "seed {seed}: {node}");
            }
            assert!(of_lab(&cluster).iter().all(|it| it == "PendingNodes"), "seed {seed}");
            for group in
                cluster.get("SGPUInventory", "lab")["status"]["rackGroups"].as_array().unwrap()
            {
                let usage = &group["usage"];
                assert!(usage["availableNodes"] == 0 || usage["pendingNodes"] == 0, "seed {seed}");
            }
        }
    }
}
