//! Agreement with decisions recorded from Kueue.

use std::fs;
use std::path::{Path, PathBuf};

use quotum_api::Kind;
use serde_json::{Map, Value, json};

use crate::cluster::{Cluster, domains, is_running};

const STEP_SECONDS: i64 = 10;

fn cases(family: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(family);
    let files = fs::read_dir(folder).expect("a family of cases").flatten().map(|it| it.path());
    let mut cases: Vec<_> = files.filter(|it| it.extension() == Some("yaml".as_ref())).collect();
    cases.sort();
    assert!(!cases.is_empty());
    cases
}

fn decided(objects: &[Value]) -> Map<String, Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entries = objects.iter().filter_map(|object| {
        let (meta, status) = (&object["metadata"], &object["status"]);
        if is_running(object) {
            let pod_set = &status["admission"]["podSetAssignments"][0];
            let mut assignment = json!({"count": pod_set["count"], "flavors": pod_set["flavors"]});
            for (domain, pods) in domains(pod_set) {
                assignment["domains"][domain] = pods.into();
            }
            return Some((text(&meta["ownerReferences"][0]["name"]), assignment));
        }
        let share = status["fairSharing"]["weightedShare"].as_i64().filter(|share| *share != 0)?;
        let name = format!("{}/{}", text(&object["kind"]), text(&meta["name"]));
        Some((name, json!({"weightedShare": share})))
    });
    entries.collect()
}

fn first_difference(case: &Path) -> Option<String> {
    let scenario = quotum_input::load(&[case.into()], &[]).scenario;
    // Kueue's shares go stale at the first edit of a quota.
    let edits = scenario.manifests.iter().filter(|it| it.kind != Kind::Job && !it.at.is_zero());
    let first_edit = edits.map(|it| it.at.as_secs()).min().unwrap_or(i64::MAX);
    let mut cluster = Cluster::of(scenario);
    let recording = fs::read_to_string(case.with_extension("jsonl")).expect("a recording");
    recording.lines().zip((0..).map(|step| step * STEP_SECONDS)).find_map(|(line, second)| {
        let mut kueue: Map<_, _> = serde_json::from_str(line).expect("a JSON object");
        let mut ours = decided(&cluster.at(second).objects());
        for state in [&mut kueue, &mut ours] {
            state.retain(|name, _| second < first_edit || !name.contains('/'));
        }
        let differs = |name: &&String| kueue.get(*name) != ours.get(*name);
        let name = kueue.keys().chain(ours.keys()).find(differs)?;
        let (case, kueue, ours) = (case.display(), json!(kueue.get(name)), json!(ours.get(name)));
        Some(format!("{case} at {second}s, {name}: Kueue {kueue}, here {ours}"))
    })
}

fn assert_agreement(family: &str) {
    let differences: Vec<_> = cases(family).iter().filter_map(|it| first_difference(it)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn quota() {
    assert_agreement("quota");
}

#[test]
fn hierarchy() {
    assert_agreement("hierarchy");
}

#[test]
fn preemption() {
    assert_agreement("preemption");
}

#[test]
fn fair() {
    assert_agreement("fair");
}

#[test]
fn topology() {
    assert_agreement("topology");
}

#[test]
fn loops_settle_with_no_more_evictions_than_steps() {
    for case in cases("loops") {
        let summary =
            Cluster::of(quotum_input::load(std::slice::from_ref(&case), &[]).scenario).summary();
        let steps = summary.duration_seconds as u64 / STEP_SECONDS as u64;
        assert!((1..=steps).contains(&summary.total.evictions), "{}: {summary}", case.display());
    }
}
