//! Bad input says why, and harms nothing.

use super::*;

fn message(cluster: &Cluster, inventory: &str, type_: &str) -> Value {
    condition(&cluster.get("SGPUInventory", inventory), type_)["message"].clone()
}

#[test]
fn an_invalid_inventory_keeps_its_racks_and_bindings() {
    let own_label = json!({"placement": {"nodeSelector": {"matchLabels": {ASSIGNED: "true"}}}});
    for (group, why) in [
        (changed(group("a", 1), own_label), "which binding sets"),
        (group("Not_a_label", 1), "is not a valid name"),
    ] {
        let broken = inventory("lab", &[group]).at(1);
        let mut cluster = Cluster::new([
            profile(1),
            lab(2),
            node("n", "a"),
            broken,
            node("late", "a").at(2),
            lab(2).at(3),
        ]);
        assert_eq!(slots(cluster.at(2)), "n | -");
        assert_eq!(of_lab(&cluster), ["InvalidInventory"; 2]);
        assert!(message(&cluster, "lab", "Accepted").as_str().unwrap().contains(why));
        assert_eq!(gpus(&cluster.get("Node", "n")), ["2", "2"]);
        assert_eq!(slots(cluster.at(3)), "n | late");
    }
}

#[test]
fn a_group_without_its_profile_stands_still_while_others_carry_on() {
    let other = changed(group("b", 1), json!({"profileRef": {"name": "builtin-t4"}}));
    let invalid = profile(2).spec(json!({"node": {"gpus": {"count": 3}}})).at(1).deleted_at(3);
    let mut cluster = Cluster::new([
        profile(2),
        inventory("lab", &[group("a", 1), other]),
        node("n", "a"),
        invalid,
        node("late", "a").at(2),
        node("t4", "b").at(2),
    ]);
    for (second, reason) in [(2, "InvalidProfile"), (3, "ProfileNotFound")] {
        assert_eq!(slots(cluster.at(second)), "n - | t4 - - -");
        assert_eq!(of_lab(&cluster), [reason, "ReferencesUnresolved"]);
        assert_eq!(cluster.get("SGPUInventory", "lab")["status"]["capacity"]["gpus"], 16);
    }
    let lab = cluster.get("SGPUInventory", "lab");
    let since = |type_| &condition(&lab, type_)["lastTransitionTime"];
    assert_eq!(
        [since("ResolvedRefs"), since("Programmed")],
        ["2026-01-01T00:00:03Z", "2026-01-01T00:00:01Z"]
    );
}

#[test]
fn an_inventory_past_the_limits_is_skipped_and_a_younger_one_still_fits() {
    let many = |count| (0..count).map(|index| group(&format!("g{index}"), 1)).collect::<Vec<_>>();
    let mut cluster = Cluster::new([
        profile(2),
        inventory("huge", &[group("a", 100_000)]),
        inventory("wide", &many(63)).at(1),
        inventory("wider", &many(2)).at(2),
        lab(1).at(3),
        node("n", "a"),
    ]);
    assert_eq!((all(cluster.at(3), "SGPURack").len(), of_lab(&cluster).len()), (64, 0));
    assert_eq!(complaints(&cluster.get("SGPUInventory", "huge")), ["CapacityExceeded"; 2]);
    assert_eq!(
        message(&cluster, "huge", "Accepted"),
        "it has 200000 nodes, older inventories have 0, and all may have 100000"
    );
    assert_eq!(
        message(&cluster, "wider", "Accepted"),
        "it has 2 rack groups, older inventories have 63, and all may have 64"
    );
}

#[test]
fn a_rack_of_another_owner_is_never_adopted() {
    let mut cluster = Cluster::new([profile(1), lab(2)]);
    cluster.at(0);
    for owners in [
        Value::Null,
        json!([{"apiVersion": MOKKA, "kind": "SGPUInventory", "name": "x", "uid": "x", "controller": true}]),
    ] {
        let mut cluster = tampered(&cluster, "SGPURack", |racks| {
            racks[0]["metadata"]["ownerReferences"] = owners;
            racks.push(node("n", "a").0);
        });
        assert_eq!(slots(cluster.at(0)), "- | n");
        assert_eq!(of_lab(&cluster), ["RackOwnershipConflict"]);
    }
}

#[test]
fn a_node_in_two_slots_is_reported_and_neither_is_cleared() {
    let mut cluster = Cluster::new([profile(1), lab(2), node("n", "a")]);
    let mut cluster = tampered(cluster.at(0), "SGPURack", |racks| {
        racks[1]["spec"]["nodes"][0]["nodeRef"] = racks[0]["spec"]["nodes"][0]["nodeRef"].clone();
    });
    assert_eq!(slots(cluster.at(0)), "n | n");
    assert_eq!(of_lab(&cluster), ["ProjectionIncomplete", "PlacementConflicts"]);
    assert!(all(&cluster, "SGPURack").iter().all(|rack| complaints(rack) == ["DuplicateBindings"]));
}

#[test]
fn another_value_under_one_of_the_keys_is_kept_and_reported() {
    let taken = labelled(node("n", "a"), json!({CLIQUE: "theirs.0"}));
    let mut cluster = Cluster::new([profile(1), lab(1), taken, node("n", "a").at(1)]);
    let node = cluster.at(0).get("Node", "n");
    assert_eq!(
        (&node["metadata"]["labels"][CLIQUE], gpus(&node)),
        (&json!("theirs.0"), ["none"; 2])
    );
    assert_eq!(of_lab(&cluster), ["NodeMetadataConflict"]);
    assert_eq!(complaints(&all(&cluster, "SGPURack")[0]), ["NodeMetadataConflict"]);
    assert_eq!(of_lab(cluster.at(1)), [""; 0]);
}

#[test]
fn release_leaves_the_keys_if_the_annotation_is_no_longer_ours() {
    let leaving = node("n", "b").annotated(ASSIGNMENT, "theirs").at(1);
    let mut cluster = Cluster::new([profile(1), lab(1), node("n", "a"), leaving]);
    assert_eq!(slots(cluster.at(1)), "-");
    let node = cluster.get("Node", "n");
    assert_eq!(node["metadata"]["annotations"][ASSIGNMENT], "theirs");
    assert_eq!((&node["metadata"]["labels"][ASSIGNED], gpus(&node)), (&json!("true"), ["none"; 2]));
}

#[test]
fn a_binding_to_a_lost_node_is_reported_while_it_cannot_be_released() {
    let mut cluster =
        Cluster::new([profile(1).deleted_at(1), lab(1), node("n", "a").deleted_at(2)]);
    assert_eq!(complaints(&all(cluster.at(2), "SGPURack")[0]), ["InvalidBindings"]);
}
