//! Announcements, and what comes of them.

use super::*;

fn hoarder(later: impl IntoIterator<Item = Doc>) -> Cluster {
    Cluster::new([enabled(quota(10)), descriptor()].into_iter().chain(later))
}

#[test]
fn a_cut_is_announced_and_made_after_the_grace_period() {
    let mut cluster = hoarder([]);
    assert_eq!(reasons(cluster.at(10 * HOUR)), "BelowTarget Scheduled NeverRightsized");
    assert_eq!(hard(cluster.at(12 * HOUR - 1)), "100");
    assert_eq!(hard(cluster.at(12 * HOUR)), "20");
    assert_eq!(cluster.get("ResourceQuota", "r")["status"]["hard"][CPU], "20");
    assert_eq!(reasons(&cluster), "TargetsMet NotNeeded Rightsized");
    let status = status(&cluster);
    assert_eq!(
        [&status["preRightsizeQuota"][CPU], &status["lastRightsizeTime"]],
        ["100", "2026-01-01T12:00:00Z"]
    );
    assert!(
        status["scheduledRightsizeDate"].is_null() && status["quotaRightsizingEnabled"] == true
    );
}

#[test]
fn only_the_quota_itself_can_allow_a_cut() {
    let forged = json!({"status": {"quotaRightsizingEnabled": true, "scheduledRightsizeDate": "2025-01-01T00:00:00Z", "proposedQuota": {CPU: "1"}}});
    let mut cluster = Cluster::new([quota(10), enabled(descriptor()).with(forged.clone())]);
    assert_eq!(hard(cluster.at(24 * HOUR)), "100");
    assert_eq!(reasons(&cluster), "BelowTarget NotEnabled NeverRightsized");
    assert_eq!(
        hard(Cluster::new([enabled(quota(10)), descriptor().with(forged)]).at(11 * HOUR)),
        "100"
    );
}

#[test]
fn recovery_an_edit_or_a_withdrawal_cancels_the_cut() {
    for (change, left, said) in [
        (enabled(quota(50)), "100", "TargetsMet NotNeeded"),
        (enabled(quota(10)).spec(json!({"hard": {CPU: "90"}})), "90", "BelowTarget Overruled"),
        (quota(10), "100", "BelowTarget NotEnabled"),
        (descriptor_with(json!({})), "100", "NoTargets NotNeeded"),
    ] {
        let mut cluster = hoarder([change.at(11 * HOUR)]);
        assert!(status(cluster.at(11 * HOUR))["scheduledRightsizeDate"].is_null(), "{said}");
        assert_eq!(hard(cluster.at(20 * HOUR)), left);
        assert_eq!(reasons(&cluster), format!("{said} NeverRightsized"));
    }
}

#[test]
fn a_cut_follows_use_up_and_never_goes_deeper_than_announced() {
    assert_eq!(hard(hoarder([enabled(quota(30)).at(12 * HOUR - 1)]).at(12 * HOUR)), "60");
    let mut falling = Cluster::new([enabled(quota(30)), enabled(quota(5)).at(HOUR), descriptor()]);
    assert_eq!(hard(falling.at(12 * HOUR)), "60");
    assert_eq!(hard(falling.at(14 * HOUR - 1)), "60");
    assert_eq!(hard(falling.at(14 * HOUR)), "10");
    assert_eq!(status(&falling)["preRightsizeQuota"][CPU], "100");
}

#[test]
fn a_quota_that_was_put_back_is_left_alone_for_a_window() {
    let mut cluster = hoarder([enabled(quota(10)).at(13 * HOUR)]);
    assert_eq!(reasons(cluster.at(13 * HOUR)), "BelowTarget Overruled Reverted");
    assert_eq!(hard(cluster.at(25 * HOUR - 1)), "100");
    assert_eq!(hard(cluster.at(25 * HOUR)), "20");
}

#[test]
fn rounding_does_not_keep_a_cut_quota_out_of_policy() {
    let mut cluster = Cluster::new([
        enabled(quota(3)),
        descriptor_with(json!({"limitsTargetPercent": {"cpu": 70}})),
    ]);
    assert_eq!(hard(cluster.at(24 * HOUR)), "4300m");
    assert_eq!(status(&cluster)["policyState"], "InPolicy");
}

#[test]
fn a_descriptor_that_turns_to_another_quota_brings_no_past_with_it() {
    let small =
        quota_of(json!({CPU: "1"}), json!({CPU: "1"})).with(json!({"metadata": {"name": "small"}}));
    let mut cluster = hoarder([
        small,
        descriptor().spec(json!({"resourceQuotaRef": {"name": "small"}})).at(13 * HOUR),
    ]);
    assert!(status(cluster.at(13 * HOUR))["preRightsizeQuota"].is_null());
}

#[test]
fn a_floor_is_honoured_under_either_name_and_a_mistyped_setting_stops_the_cut() {
    for (setting, value, left, reason) in [
        ("rightsizing-floor", "requests.pods=50", "50", "AtFloor"),
        ("rightsizing-floor", "pods=7.5", "8", "AtFloor"),
        ("rightsizing-floor", "pod=50", "100", "InvalidSettings"),
        ("rightsizing-floor", "pods=-4", "100", "InvalidSettings"),
        ("follows-hardware", "True", "100", "InvalidSettings"),
    ] {
        let quota = enabled(quota_of(json!({"pods": "100"}), json!({"pods": "1"})));
        let descriptor = descriptor_with(json!({"requestsTargetPercent": {"pods": 50}}));
        let mut cluster =
            Cluster::new([quota.annotated(&format!("quotum.dev/{setting}"), value), descriptor]);
        assert_eq!(cluster.at(13 * HOUR).get("ResourceQuota", "r")["spec"]["hard"]["pods"], left);
        assert!(reasons(&cluster).contains(reason), "{value}: {}", reasons(&cluster));
    }
}

#[test]
fn a_longer_grace_period_postpones_the_cut() {
    let longer = enabled(quota(10)).annotated("quotum.dev/grace-period", "5h").at(11 * HOUR);
    let mut cluster = Cluster::new([enabled(quota(10)), descriptor(), longer]);
    assert_eq!(hard(cluster.at(15 * HOUR - 1)), "100");
    assert_eq!(hard(cluster.at(15 * HOUR + 5)), "20");
}
