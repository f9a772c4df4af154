//! What a new leader takes up of the last one's preemptions, and from where.

use serde_json::{Value, json};

use crate::cluster::*;

const ANNOTATION: &str = "quotum.dev/preemption";

fn stored(workload: &Value) -> Value {
    let text = workload["metadata"]["annotations"][ANNOTATION].as_str();
    text.map_or(Value::Null, |it| serde_json::from_str(it).expect("JSON"))
}

/// A new leader, after each Workload has been edited.
fn restart_with(
    cluster: &Cluster,
    edit: impl Fn(&mut Value),
    more: impl IntoIterator<Item = Doc>,
) -> Cluster {
    let mut objects = cluster.objects();
    objects.iter_mut().filter(|it| it["kind"] == "Workload").for_each(edit);
    Cluster::load(objects.into_iter().chain(more.into_iter().map(|it| it.0)).collect(), &[])
}

fn drop_annotation(workload: &mut Value) {
    json_patch::merge(workload, &json!({"metadata": {"annotations": {ANNOTATION: null}}}));
}

fn drop_messages(workload: &mut Value) {
    let conditions = workload.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    conditions.into_iter().flatten().for_each(|it| it["message"] = "".into());
}

/// `mine` has evicted `guest`, which is still stopping. A more urgent bystander wants the room too.
fn while_a_victim_stops() -> Cluster {
    let mut cluster = Cluster::new([
        queue("owner", 2).reclaiming(),
        queue("other", 0),
        queue("borrower", 0),
        job("guest", "borrower", 2).stops_in(30),
        job("bystander", "other", 2).high().at(5),
        job("mine", "owner", 2).at(10),
    ]);
    cluster.at(20);
    cluster
}

#[test]
fn a_victim_names_its_preemptor_and_the_preemptor_says_that_it_waits() {
    let cluster = while_a_victim_stops();
    let preemptor = cluster.get("Workload", "mine");
    let by = json!({"uid": preemptor["metadata"]["uid"], "clusterQueue": "owner"});
    assert_eq!(
        stored(&cluster.get("Workload", "guest")),
        json!({"version": 1, "evictions": 1, "preemptedBy": by})
    );
    assert_eq!(stored(&preemptor), json!({"version": 1, "evictions": 0, "waitsFor": "Victims"}));
    assert_eq!(stored(&cluster.get("Workload", "bystander")), Value::Null);
}

#[test]
fn the_preemptor_gets_its_room_from_the_annotation_or_else_from_kueues_message() {
    let winner = |edit: fn(&mut Value)| {
        // Without its quota, it could not take the room back from the bystander.
        let edits = [queue("owner", 0), queue("borrower", 2)];
        restart_with(&while_a_victim_stops(), edit, edits).at(60).running()
    };
    assert_eq!(winner(drop_messages), ["mine"]);
    assert_eq!(winner(drop_annotation), ["mine"]);
    assert_ne!(
        winner(|it| [drop_messages, drop_annotation].iter().for_each(|edit| edit(it))),
        ["mine"]
    );
}

/// Who runs after a restart at which `high` may evict `low`, and has been edited so.
fn after_edit_of_waiting_workload(edit: impl Fn(&mut Value)) -> (Vec<String>, Value) {
    let jobs = [job("low", "a", 4).runs_for(100), job("high", "a", 4).high().at(1)];
    let mut before = Cluster::new(jobs.into_iter().chain([queue("a", 4)]));
    let mut objects = before.at(10).objects();
    for object in &mut objects {
        if object["kind"] == "ClusterQueue" {
            object["spec"]["preemption"]["withinClusterQueue"] = "LowerPriority".into();
        } else if object["kind"] == "Workload" && !is_running(object) {
            edit(object);
        }
    }
    let mut after = Cluster::load(objects, &[]);
    (after.at(1).running(), stored(&after.get("Workload", "high")))
}

fn annotate(workload: &mut Value, record: &Value) {
    workload["metadata"]["annotations"][ANNOTATION] = record.to_string().into();
}

#[test]
fn a_ban_is_restored_only_from_an_annotation_that_is_current() {
    let running = |record: Value| after_edit_of_waiting_workload(|it| annotate(it, &record)).0;
    assert_eq!(
        running(json!({"version": 1, "evictions": 0, "waitsFor": "EndOfPreemptionBan"})),
        ["low"]
    );
    assert_eq!(
        running(json!({"version": 1, "evictions": 3, "waitsFor": "EndOfPreemptionBan"})),
        ["high"]
    );
    assert_eq!(running(json!({"version": 1, "evictions": 0})), ["high"]);
    assert_eq!(running(json!("not a record")), ["high"]);
}

#[test]
fn a_ban_that_the_last_release_wrote_in_a_message_is_restored_and_then_annotated() {
    let (running, stored) = after_edit_of_waiting_workload(|it| {
        let message = &mut it["status"]["conditions"][0]["message"];
        *message =
            format!("{}. Preempting would repeat a loop of evictions", message.as_str().unwrap())
                .into();
    });
    assert_eq!((running, &stored["waitsFor"]), (vec!["low".into()], &json!("EndOfPreemptionBan")));
}

#[test]
fn an_annotation_of_a_later_release_is_left_as_it_is() {
    let newer = json!({"version": 2, "anything": true});
    let mut before = Cluster::new([queue("q", 1).preempting(), job("low", "q", 1)]);
    let mut after =
        restart_with(before.at(10), |it| annotate(it, &newer), [job("high", "q", 1).high().at(1)]);
    assert_eq!(after.at(5).running(), ["high"]);
    assert_eq!(stored(&after.get("Workload", "low")), newer);
}

#[test]
fn each_preemptor_gets_the_room_of_its_own_victim_with_or_without_a_restart() {
    for (stops_in, first) in [([100, 1000], "early"), ([1000, 100], "late")] {
        let mut cluster = Cluster::new([
            queue("a", 4).preempting(),
            queue("b", 4).preempting(),
            job("in-a", "a", 4).stops_in(stops_in[0]),
            job("in-b", "b", 4).stops_in(stops_in[1]),
            job("early", "a", 4).high().at(10),
            job("late", "b", 4).high().at(20),
        ]);
        let mut restarted = cluster.at(30).restart([]);
        assert_eq!(cluster.at(200).running(), [first]);
        assert_eq!(restarted.at(170).running(), [first]);
    }
}

#[test]
fn a_ban_is_restored_beside_a_reserved_start() {
    let running = |banned| {
        let record =
            json!({"version": 1, "evictions": 0, "waitsFor": "ReservedStart", "banned": banned});
        after_edit_of_waiting_workload(|it| annotate(it, &record)).0
    };
    assert_eq!([running(true), running(false)], [["low"], ["high"]]);
}
