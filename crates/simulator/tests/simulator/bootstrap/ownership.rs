//! Whose an object is.

use super::*;

/// A new controller, after a person has changed an object.
fn after_edit(cluster: &Cluster, [kind, name]: [&str; 2], patch: Value, more: Vec<Doc>) -> Cluster {
    let edit = |it: Value| match it["kind"] == kind && it["metadata"]["name"] == name {
        true => Doc(it).with(patch.clone()),
        false => Doc(it),
    };
    bare(cluster.objects().into_iter().map(edit).chain(more))
}

fn marks(cluster: &Cluster) -> Value {
    cluster.get("ClusterQueue", "default")["metadata"]["annotations"].take()
}

#[test]
fn an_edited_queue_is_its_editors_until_it_is_deleted() {
    let mut cluster = bare([managed(), ml(), node("a", 8)]);
    let (queue, strategy) =
        (["ClusterQueue", "default"], |it| json!({"spec": {"queueingStrategy": it}}));
    let mut cluster =
        after_edit(cluster.at(0), queue, strategy("StrictFIFO"), vec![node("b", 8).at(10)]);
    assert_eq!(gpus(cluster.at(100)), "8");
    assert_eq!(marks(&cluster), json!({"opendatahub.io/managed": "false"}));
    let theirs =
        "False EditedByHand Edited or made by a person, and left alone: ClusterQueue default.";
    assert_said(&cluster, "DefaultsFollowed", theirs);
    assert_said(&cluster, "Ready", "True");

    let mut undone = after_edit(&cluster, queue, strategy("BestEffortFIFO"), Vec::new());
    assert_eq!(gpus(undone.at(100)), "8");
    let deletion = json!({"metadata": {"annotations": {"quotum.dev/delete-at": "1s"}}});
    let mut deleted = after_edit(&undone, queue, deletion, Vec::new());
    assert_eq!(gpus(deleted.at(1)), "16");
    assert_said(&deleted, "DefaultsFollowed", "True");
}

#[test]
fn a_label_is_no_edit_and_the_annotation_is() {
    let mut cluster = bare([managed(), node("a", 8)]);
    for (metadata, expected) in [
        (json!({"labels": {"owner": "platform"}}), "16"),
        (json!({"annotations": {"opendatahub.io/managed": "false"}}), "8"),
    ] {
        let (patch, more) = (json!({"metadata": metadata}), vec![node("b", 8)]);
        assert_eq!(
            gpus(after_edit(cluster.at(0), ["ClusterQueue", "default"], patch, more).at(0)),
            expected
        );
    }
}

#[test]
fn objects_that_were_there_first_are_left_alone() {
    let flavor = kueue("ResourceFlavor", "nvidia-gpu-flavor", json!({"nodeLabels": {"pool": "a"}}));
    let local = within("ml", kueue("LocalQueue", "default", json!({"clusterQueue": "own"})));
    let mut cluster = bare([
        managed(),
        ml(),
        node("a", 8),
        flavor.clone(),
        kueue("ClusterQueue", "own", json!({})),
        local,
        namespace("ml", json!({})).at(10),
    ]);
    assert_eq!(cluster.at(10).get("ResourceFlavor", "nvidia-gpu-flavor")["spec"], flavor.0["spec"]);
    assert_eq!(cluster.get("LocalQueue", "default")["spec"]["clusterQueue"], "own");
    assert_eq!(gpus(&cluster), "8");
}

#[test]
fn a_renamed_queue_stays_while_a_persons_queue_leads_to_it() {
    let mut cluster = bare([
        managed(),
        node("a", 8),
        kueue("LocalQueue", "mine", json!({"clusterQueue": "default"})).deleted_at(20),
        managed().spec(json!({"defaultClusterQueueName": "gpus"})).at(10),
    ]);
    assert_eq!(names(cluster.at(10), "ClusterQueue"), ["default", "gpus"]);
    assert!(marks(&cluster)[FOLLOWS].is_null());
    assert_said(&cluster, "DefaultsFollowed", "False StillInUse");
    assert_eq!(names(cluster.at(20), "ClusterQueue"), ["gpus"]);
}

#[test]
fn an_edit_of_the_operators_configuration_lasts() {
    let docs =
        [component("Unmanaged"), operator(), config_map("fairSharing: {enable: true}").at(5)];
    let edit = json!({"metadata": {"generation": 3}, "spec": {"logLevel": "Debug"}});
    let later = vec![config_map("fairSharing: {enable: false}").at(10)];
    let mut cluster = after_edit(bare(docs).at(5), ["Kueue", "cluster"], edit, later);
    assert_eq!(operator_config(cluster.at(10))["preemption"]["preemptionPolicy"], "FairSharing");
    assert_said(&cluster, "DefaultsFollowed", "False EditedByHand");
}

#[test]
fn rightsizing_leaves_alone_what_follows_the_hardware() {
    let version = "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1";
    let spec = json!({
        "targetAllocationsPolicy": {"requestsTargetPercent": {GPU: 80}},
        "allocationStrategy": {"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}},
    });
    let descriptor = object(version, "ResourceQuotaDescriptor", "default", json!({"spec": spec}));
    let descriptor =
        within("kueue-system", descriptor.annotated("quotum.dev/quota-kind", "ClusterQueue"));
    let opted_in = json!({"metadata": {"annotations": {
        "quotum.dev/rightsizing": "enabled",
        "quotum.dev/observation-window": "10h",
        "quotum.dev/grace-period": "2h",
    }}});
    let mut cluster = bare([managed(), node("a", 8)]);
    let mut cluster =
        after_edit(cluster.at(0), ["ClusterQueue", "default"], opted_in, vec![descriptor]);
    assert_eq!(gpus(cluster.at(24 * 3600)), "8");
    let descriptor = cluster.get("ResourceQuotaDescriptor", "default");
    assert_eq!(condition(&descriptor, "RightsizeScheduled")["reason"], "FollowsHardware");
}
