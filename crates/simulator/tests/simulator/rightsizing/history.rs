//! What outlasts a restart.

use super::*;

fn peaked() -> Cluster {
    Cluster::new([
        enabled(quota(10)),
        enabled(quota(30)).at(4 * HOUR),
        enabled(quota(10)).at(5 * HOUR),
        descriptor(),
    ])
}

#[test]
fn the_history_and_the_announcement_outlast_a_short_gap() {
    let mut cluster = restarted(&mut peaked(), 11, "11:05", |_| {});
    assert_eq!(hard(cluster.at(55 * 60 - 1)), "100");
    assert_eq!(hard(cluster.at(55 * 60)), "60");
}

#[test]
fn a_cut_waits_until_nearly_all_of_its_grace_period_has_been_observed() {
    let mut cluster = restarted(&mut peaked(), 11, "11:20", |_| {});
    assert_eq!(status(cluster.at(0))["scheduledRightsizeDate"], "2026-01-01T12:14:00Z");
    assert_eq!(hard(cluster.at(54 * 60 - 1)), "100");
    assert_eq!(hard(cluster.at(54 * 60)), "60");
}

#[test]
fn a_long_gap_is_not_zero_use_and_postpones_the_cut() {
    let mut cluster = restarted(&mut peaked(), 11, "13:00", |_| {});
    assert_eq!(reasons(cluster.at(0)), "Observing Postponed NeverRightsized");
    assert_eq!(status(&cluster)["avgUsedQuota"][CPU], "12500m");
    assert_eq!(hard(cluster.at(9 * HOUR)), "100");
    assert_eq!(hard(cluster.at(10 * HOUR)), "60");
}

#[test]
fn a_damaged_history_is_reported_and_counts_as_a_gap() {
    let replaced = |old: &'static str, new: &'static str| {
        move |it: &mut Value| {
            it["data"]["record.2"] =
                it["data"]["record.2"].as_str().unwrap_or_default().replace(old, new).into();
        }
    };
    let damages: [&dyn Fn(&mut Value); 5] = [
        &|it| it["data"]["format"] = "two".into(),
        &|it| it["data"] = json!({}),
        &replaced("}", ""),
        &replaced("[0,", "[-5,"),
        &replaced("[0,", "[9223372036854775807,"),
    ];
    for damage in damages {
        let mut cluster = restarted(&mut peaked(), 11, "11:00", damage);
        assert_eq!(reasons(cluster.at(9 * HOUR)), "HistoryDamaged NotNeeded NeverRightsized");
        assert_eq!(hard(cluster.at(12 * HOUR - 1)), "100");
        assert_eq!(hard(cluster.at(12 * HOUR)), "20");
    }
}

#[test]
fn a_history_outlasts_its_descriptor_and_goes_with_its_quota() {
    let mut cluster = Cluster::new([
        quota(30).at(0),
        quota(10).at(HOUR).deleted_at(5 * HOUR),
        descriptor().deleted_at(2 * HOUR),
        descriptor().at(3 * HOUR),
    ]);
    assert_eq!(status(cluster.at(4 * HOUR))["maxUsedQuota"][CPU], "30");
    assert_eq!(histories(&cluster)[0]["metadata"]["namespace"], "kueue-system");
    assert!(histories(cluster.at(5 * HOUR)).is_empty());
}

#[test]
fn a_restless_history_stays_small_and_reads_back_the_same() {
    let changes = (0..2000).map(|step| quota((step * 7919 % 97) as u32).at(step * 18));
    let mut cluster = Cluster::new(changes.chain([descriptor()]));
    let mut second = restarted(&mut cluster, 10, "10:00", |_| {});
    assert_eq!(status(second.at(0)), status(&cluster));
    assert!(histories(&cluster)[0].to_string().len() < 16 * 1024);
}

#[test]
fn other_config_maps_are_passed_over() {
    let other = object("v1", "ConfigMap", "settings", json!({"data": {"a": 1}}));
    assert!(histories(Cluster::new([other]).at(0)).is_empty());
}
