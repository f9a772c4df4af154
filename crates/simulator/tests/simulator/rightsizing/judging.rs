//! The figures, the policy and the proposal.

use super::*;

#[test]
fn a_peak_of_a_second_counts_and_the_rest_is_weighted_by_time() {
    let changes = [(10, 0), (90, HOUR), (10, HOUR + 1), (40, 2 * HOUR), (10, 3 * HOUR)];
    let mut cluster = Cluster::new(
        changes.map(|(used, at)| quota(used).at(at)).into_iter().chain([descriptor()]),
    );
    let status = status(cluster.at(10 * HOUR));
    let figures =
        ["maxUsedQuota", "p95UsedQuota", "avgUsedQuota", "actualQuota"].map(|it| &status[it][CPU]);
    assert_eq!(figures, ["90", "40", "13002m", "100"]);
    assert_eq!(status["policyState"], "InPolicy");
    assert_eq!(status["observationWindowStart"], "2026-01-01T00:00:00Z");
    assert_eq!(status["observationWindowEnd"], "2026-01-01T10:00:00Z");
    assert_eq!(self::status(cluster.at(11 * HOUR + 1))["proposedQuota"][CPU], "80");
}

#[test]
fn the_defaults_are_thirty_days_and_seven_and_the_configuration_changes_them() {
    let plain = || enabled(quota(10).with(json!({"metadata": {"annotations": null}})));
    let mut cluster = Cluster::new([plain(), descriptor()]);
    assert!(status(cluster.at(720 * HOUR - 1))["policyState"].is_null());
    let judged = status(cluster.at(720 * HOUR));
    assert_eq!(
        [&judged["observationWindowLength"], &judged["gracePeriodLength"]],
        ["720h", "168h"]
    );
    assert_eq!(judged["scheduledRightsizeDate"], "2026-02-07T00:00:00Z");

    let settings = json!({"observationWindow": "1h", "gracePeriod": "1h", "floor": {"cpu": 25}});
    let mut cluster = Cluster::new([
        plain(),
        descriptor(),
        configuration(json!({"quotum": {"rightsizing": settings}})),
    ]);
    assert_eq!(hard(cluster.at(2 * HOUR)), "25");
}

#[test]
fn proposals_round_up_and_stay_between_the_floor_and_the_quota() {
    let lines = [
        ("requests.cpu", "5", "3", "4300m"),
        ("limits.cpu", "10", "5", "6300m"),
        ("requests.memory", "12Gi", "3Gi", "6Gi"),
        ("limits.memory", "12Gi", "11Gi", "12Gi"),
        ("requests.nvidia.com/gpu", "16", "3", "4"),
        ("requests.storage", "1Ti", "0", "100Gi"),
        ("requests.ephemeral-storage", "1Ti", "0", "1Ti"),
        ("pods", "50", "1", "50"),
    ];
    let column =
        |at: usize| lines.iter().map(|it| (it.0, [it.1, it.2, it.3][at])).collect::<Value>();
    let targets = json!({
        "requestsTargetPercent": {"cpu": 70, "storage": 50, "ephemeral-storage": 0},
        "limitsTargetPercent": {"cpu": 80, "memory": 50, "nvidia.com/gpu": 90, "ephemeral-storage": 50},
    });
    let floored =
        quota_of(column(0), column(1)).annotated("quotum.dev/rightsizing-floor", "storage=100Gi");
    let mut cluster = Cluster::new([floored, descriptor_with(targets)]);
    assert_eq!(status(cluster.at(10 * HOUR))["proposedQuota"], column(2));
}

#[test]
fn a_peak_at_its_target_is_in_policy() {
    for (used, state) in [(50, "InPolicy"), (49, "OutOfPolicy")] {
        assert_eq!(
            status(Cluster::new([quota(used), descriptor()]).at(10 * HOUR))["policyState"],
            state
        );
    }
}

#[test]
fn each_strategy_has_its_own_first_cut() {
    for (type_, member, first_cut) in [
        ("Constant", json!({"constant": {"constantAllocated": true}}), Some(12)),
        ("Constant", json!({"constant": {"constantAllocated": false}}), None),
        ("Periodic", json!({"periodic": {"interval": "1h"}}), Some(12)),
        ("Periodic", json!({"periodic": {"interval": "20h"}}), Some(22)),
        ("Delayed", json!({"delayed": {"expectedUsageDate": "2026-01-01T15:00:00Z"}}), Some(27)),
        ("DisasterRecovery", json!({"disasterRecovery": {"alwaysAllocated": true}}), Some(12)),
        ("DisasterRecovery", json!({"disasterRecovery": {"alwaysAllocated": false}}), None),
    ] {
        let mut cluster =
            Cluster::new([enabled(quota(10)), with_strategy(descriptor(), type_, member)]);
        assert_eq!(
            (0..30).find(|hour| hard(cluster.at(hour * HOUR)) != "100"),
            first_cut,
            "{type_}"
        );
        if first_cut.is_none() {
            let expected =
                if type_ == "Constant" { "BelowTarget ReportedOnly" } else { "Exempt NotNeeded" };
            assert!(reasons(&cluster).starts_with(expected), "{}", reasons(&cluster));
        }
    }
}

#[test]
fn quotas_of_two_priority_classes_are_judged_apart() {
    let pair = |class: &str, used| {
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
        let named = json!({"metadata": {"name": class}});
        let by_reference = json!({"metadata": {"name": format!("for-{class}")}, "spec": {"resourceQuotaRef": {"name": class}}});
        [
            quota(used).with(named).spec(json!({"scopeSelector": {"matchExpressions": [scope]}})),
            descriptor().with(by_reference),
        ]
    };
    let mut cluster = Cluster::new([pair("batch", 10), pair("serving", 90)].concat());
    cluster.at(10 * HOUR);
    let message = |name| {
        condition(&cluster.get("ResourceQuotaDescriptor", name), "OutOfPolicy")["message"].clone()
    };
    assert_eq!(
        message("for-batch"),
        "Priority class batch: requests.cpu peaked at 10, below 50% of 100"
    );
    assert_eq!(message("for-serving"), "Priority class serving: Peak use meets every target");
}

#[test]
fn a_faulty_descriptor_says_why_and_changes_nothing() {
    let to = |name: &str| descriptor().spec(json!({"resourceQuotaRef": {"name": name}}));
    let second = to("r").with(json!({"metadata": {"name": "second"}}));
    let unusable =
        |key: &str, value| enabled(quota(10)).annotated(&format!("quotum.dev/{key}"), value).at(1);
    for (docs, reason) in [
        (vec![to("other")], "QuotaNotFound"),
        (vec![descriptor(), second], "DuplicateDescriptor"),
        (
            vec![with_strategy(
                descriptor(),
                "Delayed",
                json!({"constant": {"constantAllocated": true}}),
            )],
            "InvalidStrategy",
        ),
        (
            vec![
                descriptor().spec(json!({"allocationStrategy": {"periodic": {"interval": "1h"}}})),
            ],
            "InvalidStrategy",
        ),
        (vec![descriptor().annotated("quotum.dev/quota-kind", "Cohort")], "InvalidQuotaKind"),
        (vec![descriptor().annotated("quotum.dev/quota-kind", "ClusterQueue")], "WrongNamespace"),
        (vec![descriptor(), unusable("observation-window", "soon")], "InvalidSettings"),
        (vec![descriptor(), unusable("rightsizing-floor", "cpu")], "InvalidSettings"),
    ] {
        let mut cluster = Cluster::new(docs.into_iter().chain([enabled(quota(10))]));
        assert_eq!(hard(cluster.at(24 * HOUR)), "100", "{reason}");
        assert_eq!(reasons(&cluster), [reason; 3].join(" "));
    }
}

#[test]
fn a_run_without_an_end_is_not_kept_going_by_judgements() {
    let summary = Cluster::new([quota(10), descriptor(), quota(20).at(HOUR)]).summary();
    assert_eq!(summary.end, "2026-01-01T01:00:00Z");
}
