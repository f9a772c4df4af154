//! A job within its queue's nominal quota starts, if its queue may reclaim.

use serde_json::json;

use crate::cluster::*;

fn under_both_policies(check: impl Fn(&dyn Fn(Vec<Doc>) -> Cluster)) {
    check(&|docs| Cluster::new(docs));
    check(&|docs| Cluster::new(docs.into_iter().chain([fair_sharing()])));
}

fn beside_a_stuck_head(rest: impl IntoIterator<Item = Doc>) -> Vec<Doc> {
    let all = [
        queue("owner", 8).reclaiming(),
        queue("borrower", 0),
        queue("other", 8).spec(json!({"queueingStrategy": "StrictFIFO"})),
        job("first", "borrower", 8),
        job("second", "borrower", 8).at(1),
        job("stuck", "other", 1).at(10),
    ];
    all.into_iter().chain(rest).collect()
}

#[test]
fn another_queues_stuck_head_does_not_block_it() {
    under_both_policies(|new| {
        let mut cluster = new(beside_a_stuck_head([job("mine", "owner", 8).at(20)]));
        assert_eq!(cluster.at(20).running(), ["first", "mine"]);
    });
}

#[test]
fn nor_does_a_borrower_of_its_own_queue_that_the_stuck_head_keeps_out() {
    let mut cluster = Cluster::new([
        queue("owner", 2).reclaiming(),
        queue("borrower", 0),
        queue("other", 8).spec(json!({"queueingStrategy": "StrictFIFO"})),
        job("guest", "borrower", 6),
        job("stuck", "other", 8).at(10),
        job("large", "owner", 4).at(20),
        job("mine", "owner", 2).at(30),
    ]);
    assert_eq!(cluster.at(29).running(), ["guest"]);
    assert_eq!(cluster.at(30).running(), ["guest", "mine"]);
}

#[test]
fn a_borrower_is_told_whose_head_holds_the_room() {
    let mut cluster = Cluster::new([
        queue("borrower", 0),
        queue("other", 8).spec(json!({"queueingStrategy": "StrictFIFO"})),
        job("guest", "borrower", 6),
        job("stuck", "other", 8).at(10),
        job("late", "borrower", 1).at(20),
    ]);
    let said = cluster.at(60).pending_message("late");
    assert!(said.ends_with("held for the first workload of ClusterQueue other"), "{said}");
}

#[test]
fn a_borrower_that_is_on_hold_or_inactive_gives_back() {
    let missing_check =
        json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "later"}]}});
    for change in [json!({"stopPolicy": "Hold"}), missing_check] {
        under_both_policies(|new| {
            let mut cluster = new(vec![
                queue("owner", 8).reclaiming(),
                queue("borrower", 1),
                job("own", "borrower", 1),
                job("guest", "borrower", 8).at(1),
                queue("borrower", 1).spec(change.clone()).at(5),
                job("mine", "owner", 8).at(20),
            ]);
            assert_eq!(cluster.at(20).running(), ["mine", "own"], "{change}");
        });
    }
}

fn in_two_flavors(doc: Doc, reserved: i64, spot: i64) -> Doc {
    let flavors = [("h100", reserved), ("spot", spot)]
        .map(|(name, it)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": it}]}));
    doc.spec(json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}))
}

/// Kueue's report 9466.
#[test]
fn a_cohort_takes_back_its_own_flavor_whatever_it_borrows_of_another() {
    let on = |kind, job: Doc| job.pod(json!({"nodeSelector": {"kind": kind}}));
    let flavor = |name, kind| kueue("ResourceFlavor", name, json!({"nodeLabels": {"kind": kind}}));
    let mut cluster = Cluster::new([
        fair_sharing(),
        flavor("h100", "reserved"),
        flavor("spot", "spot"),
        in_two_flavors(kueue("Cohort", "vision", json!({"parentName": "all"})), 4, 0),
        in_two_flavors(queue("a", 0), 0, 0).spec(json!({"cohortName": "vision"})).reclaiming(),
        in_two_flavors(queue("b", 0), 0, 8).reclaiming(),
        on("reserved", job("own", "a", 2)),
        on("spot", job("cheap", "a", 7)).at(1),
        on("reserved", job("guest", "b", 2)).at(2),
        on("reserved", job("wants-own", "a", 2)).at(10),
    ]);
    assert_eq!(cluster.at(10).running(), ["cheap", "own", "wants-own"]);
}

/// Kueue's report 14122.
#[test]
fn shares_are_compared_again_once_the_preemptors_own_victims_have_lowered_its_own() {
    let strategies = json!({"preemptionStrategies": ["LessThanOrEqualToFinalShare"]});
    let settings = [
        configuration(json!({"fairSharing": strategies})),
        kueue("Cohort", "all", json!({})).quota(&[(GPU, json!(15))]),
        queue("west", 0).reclaiming().preempting().spec(json!({"fairSharing": {"weight": 2}})),
        queue("east", 0),
        job("big", "west", 10).high().at(10),
    ];
    let small = |queue, count| (0..count).map(move |it| job(&format!("{queue}{it}"), queue, 1));
    let mut cluster = Cluster::new(small("west", 3).chain(small("east", 7)).chain(settings));
    assert_eq!(cluster.at(10).running(), ["big", "east0", "east1", "east2", "east3", "east4"]);
}
