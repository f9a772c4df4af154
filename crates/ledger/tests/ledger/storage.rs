//! The ConfigMaps: damage, newer formats, size and expiry.

use serde_json::{Value, json};

use crate::cluster::*;

const HEAD: &str = "quotum-ledger";
const FIRST_PAGE: &str = "quotum-ledger-20260301-000000000-1";

fn running_for(seconds: i64) -> Cluster {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(pod("p", json!({GPU: 1}), 0)).at(seconds);
    cluster
}

fn damage(key: &str) -> Value {
    json!({"binaryData": {key: "AAAA"}})
}

fn names_with(cluster: &Cluster, part: &str) -> Vec<String> {
    let names = cluster.objects.keys().map(|it| it.name.name.to_string());
    names.filter(|it| it.contains(part)).collect()
}

#[test]
fn a_damaged_head_is_kept_and_its_day_is_a_gap() {
    let mut cluster = running_for(30 * HOUR);
    cluster
        .kill()
        .edit(HEAD, damage("state.json.gz"))
        .start()
        .at(31 * HOUR)
        .delete("p")
        .at(32 * HOUR);
    let [copy] = &names_with(&cluster, "damaged")[..] else { panic!("there is not one copy") };
    let records = cluster.records();
    let span = records.span().unwrap();
    assert_eq!(records.rows_in(&span).map(|it| it.jobs_from(span.start, &[])).sum::<u64>(), 1);
    assert_eq!(cluster.get(copy)["binaryData"]["state.json.gz"], "AAAA");
    assert_eq!(
        (cluster.hours(), cluster.gaps()),
        (vec![": 31 0 0".into()], vec![(DAY - 60, 30 * HOUR)])
    );
    assert_eq!(
        (&cluster.warnings[..], cluster.gauge("quotum_ledger_damaged_objects")),
        (&["DamagedLedger".to_owned()][..], 1.0)
    );
}

#[test]
fn a_head_that_is_damaged_or_deleted_under_a_running_reconciler_loses_nothing() {
    let mut cluster = running_for(HOUR);
    cluster
        .edit(HEAD, damage("state.json.gz"))
        .at(2 * HOUR)
        .delete(HEAD)
        .at(3 * HOUR)
        .delete("p")
        .at(4 * HOUR);
    assert_eq!((cluster.hours(), cluster.gaps()), (vec![": 3 0 0".into()], vec![]));
    assert_eq!(names_with(&cluster, "damaged").len(), 1);
}

#[test]
fn a_head_from_an_old_backup_repeats_no_day() {
    let mut cluster = running_for(HOUR);
    let backup = cluster.get(HEAD);
    cluster.at(50 * HOUR).kill().put(backup).start().at(51 * HOUR).delete("p").at(52 * HOUR);
    assert_eq!(
        (cluster.hours(), cluster.gaps()),
        (vec![": 51 0 0".into()], vec![(2 * DAY - 60, 50 * HOUR)])
    );
}

#[test]
fn a_newer_head_stops_every_write_until_it_is_gone() {
    let mut cluster = running_for(30 * HOUR);
    cluster.edit(HEAD, json!({"data": {"format": "2"}}));
    let before = cluster.config_maps();
    cluster.at(3 * DAY).kill().start().at(4 * DAY);
    assert_eq!((cluster.config_maps(), cluster.gauge("quotum_ledger_newer_format")), (before, 1.0));
    cluster.edit(HEAD, json!({"data": {"format": "1"}})).at(5 * DAY).delete("p").at(6 * DAY);
    assert_eq!(cluster.hours(), [": 120 0 0"]);
}

#[test]
fn pages_expire_after_thirteen_whole_months_unless_they_cannot_be_read() {
    let mut cluster = running_for(2 * DAY);
    cluster.edit(FIRST_PAGE, damage("page.json.gz"));
    assert_eq!(cluster.gaps(), [(0, DAY)]);
    // The pages of March 2026 are kept through April 2027.
    assert_eq!(names_with(cluster.at(425 * DAY + HOUR), "ledger-202603").len(), 31);
    assert_eq!(names_with(cluster.at(426 * DAY + HOUR), "ledger-202603"), [FIRST_PAGE]);
    assert_eq!((names_with(&cluster, "ledger-202604").len(), cluster.gaps()), (30, vec![]));
}

#[test]
fn a_clock_that_jumps_ahead_deletes_no_page() {
    let mut cluster = running_for(2 * DAY);
    cluster.kill().at(600 * DAY).start().at(600 * DAY + HOUR);
    assert!(!cluster.get(FIRST_PAGE).is_null());
}

#[test]
fn a_day_too_large_for_one_config_map_is_whole_after_a_crash_at_any_write() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut full = Cluster::new(json!({}));
    full.kill();
    for number in 0..3000 {
        let user: String = std::iter::repeat_with(|| rng.alphanumeric()).take(300).collect();
        let creator = json!({"metadata": {"annotations": {"quotum.dev/created-by": user}}});
        full.put(with(pod(&format!("p{number}"), json!({GPU: 1}), DAY - 36), creator));
    }
    for writes in [1, 2, 3] {
        let mut cluster = Cluster::new(json!({}));
        cluster.kill().at(DAY - 10).objects = full.objects.clone();
        cluster.start().kill().at(DAY + 10).writes_left = writes;
        cluster.start().kill().at(DAY + 36).writes_left = usize::MAX;
        assert_eq!(cluster.start().hours(), [": 60 0 0"], "after {writes} writes");
        let head = cluster.get(HEAD);
        let continued: Vec<_> =
            head["data"]["continuedIn"].as_str().unwrap().split(' ').map(String::from).collect();
        let stored = names_with(&cluster, "-state-");
        assert!(
            stored.len() == continued.len() && stored.iter().all(|it| continued.contains(it)),
            "{stored:?}"
        );
        assert_eq!(names_with(&cluster, "ledger-20260301").len(), 2);
    }
}
