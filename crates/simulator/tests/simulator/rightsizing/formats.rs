//! Histories that an earlier or a later quotum wrote.

use super::*;

const KEY: &str = "requests.nvidia.com/gpu";
const START: i64 = 1_767_225_600_000;

/// A queue of 64 that uses 8, with its objects at 11:00.
fn objects(more: impl IntoIterator<Item = Doc>) -> Vec<Value> {
    let docs = [enabled(short(queue("r", 64))), for_queue(), job("steady", "r", 8)];
    Cluster::new(docs.into_iter().chain(more)).at(11 * HOUR).objects()
}

/// Merges this into the data of the history, as a controller's write does.
fn store(objects: &mut [Value], data: impl Fn(&Value) -> Value) {
    let queue =
        objects.iter().find(|it| it["kind"] == "ClusterQueue" && it["metadata"]["name"] == "r");
    let data = data(&queue.expect("the queue")["metadata"]["uid"]);
    let history = objects.iter_mut().find(|it| it["kind"] == "ConfigMap").expect("a history");
    json_patch::merge(&mut history["data"], &data);
}

/// A record in format 1. The quota was cut from 128 once, peaked at 24, and is to be cut to 30 at noon.
fn format_1(uid: &Value) -> Value {
    let hours = |count: i64| count * HOUR * 1000;
    let record = json!({
        "quotaUid": uid, "began": "2026-01-01T00:00:00Z",
        "quota": {KEY: "64"}, "highest": {KEY: "128"}, "beforeCuts": {KEY: "128"},
        "lastCut": "2026-01-01T00:00:00Z", "overruled": null, "lastWaited": null, "damaged": null,
        "announced": {"at": "2026-01-01T10:00:00Z", "due": "2026-01-01T12:00:00Z", "amounts": {KEY: "30"}},
        "use": {KEY: [[START, hours(4), 8000], [0, hours(1), 24000], [0, hours(6), 8000]]},
    });
    json!({"format": "1", "record": record.to_string(), "record.2": null})
}

#[test]
fn format_1_opens_whole_and_its_cut_is_made_on_time() {
    let mut objects = objects([]);
    store(&mut objects, format_1);
    let mut cluster = found_at("11:00", objects);
    let shown = status(cluster.at(0));
    let figures = ["maxUsedQuota", "avgUsedQuota", "preRightsizeQuota"].map(|it| &shown[it][KEY]);
    assert_eq!(figures, ["24", "9600m", "128"]);
    let data = &histories(&cluster)[0]["data"];
    assert!(data["format"] == "2" && data["record"].is_null(), "{data}");
    assert!(data["record.2"].as_str().is_some_and(|it| it.contains("gpu@h100")), "{data}");
    assert_eq!(nominal(cluster.at(HOUR - 1), "r"), "h100=64");
    assert_eq!(nominal(cluster.at(HOUR), "r"), "h100=30");
}

#[test]
fn format_1_knows_no_loans_so_a_lenders_cut_waits_for_a_window() {
    let mut objects = objects([queue("b", 0)]);
    store(&mut objects, format_1);
    let mut cluster = found_at("11:00", objects);
    assert_eq!(reasons(cluster.at(9 * HOUR)), "Observing Postponed Rightsized");
    assert_eq!(nominal(&cluster, "r"), "h100=64");
    assert_eq!(nominal(cluster.at(10 * HOUR), "r"), "h100=30");
}

#[test]
fn what_was_stored_before_a_rollback_is_joined_to_what_was_stored_during_it() {
    let mut objects = objects([job("peak", "r", 16).at(4 * HOUR).runs_for(HOUR)]);
    // A quotum that reads only format 1 began afresh at 11:00, and saw a use of 12 for an hour.
    store(&mut objects, |uid| {
        let record = json!({
            "quotaUid": uid, "began": "2026-01-01T11:00:00Z", "damaged": "2026-01-01T11:00:00Z",
            "quota": {KEY: "64"}, "highest": {KEY: "64"}, "beforeCuts": {},
            "use": {KEY: [[START + 11 * HOUR * 1000, HOUR * 1000, 12000]]},
        });
        json!({"format": "1", "record": record.to_string()})
    });
    let mut cluster = found_at("12:00", objects);
    assert_eq!(reasons(cluster.at(0)), "BelowTarget Scheduled NeverRightsized");
    assert_eq!(
        ["maxUsedQuota", "avgUsedQuota"].map(|it| status(&cluster)[it][KEY].take()),
        ["24", "10"]
    );
}

#[test]
fn a_newer_format_is_left_untouched_and_its_quota_is_not_cut() {
    let mut objects = objects([]);
    store(&mut objects, |_| json!({"format": "3", "record.3": "of another shape"}));
    let queue = objects.iter_mut().find(|it| it["kind"] == "ClusterQueue").expect("the queue");
    queue["metadata"]["annotations"]["quotum.dev/delete-at"] = "31h".into();
    objects.retain(|it| it["kind"] != "Job" && it["kind"] != "Workload");
    let stored = objects.iter().find(|it| it["kind"] == "ConfigMap").expect("a history").clone();
    let mut cluster = found_at("11:00", objects);
    assert_eq!(reasons(cluster.at(30 * HOUR)), ["HistoryTooNew"; 3].join(" "));
    assert_eq!(nominal(&cluster, "r"), "h100=64");
    assert!(cluster.at(34 * HOUR).get("ClusterQueue", "r").is_null());
    assert_eq!(histories(&cluster)[0]["data"], stored["data"]);
}
