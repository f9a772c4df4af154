//! Lenders, and the borrowers that depend on them. Only lenders have opted in.

use super::*;

fn lender(name: &str, gpus: i64) -> [Doc; 2] {
    [enabled(short(queue(name, gpus))), for_queue().with(json!({"metadata": {"name": name}}))]
}

/// Gives a queue or a cohort its GPU quota. `quota` has the `nominalQuota` and any limits.
fn limited(doc: Doc, mut quota: Value) -> Doc {
    quota["name"] = GPU.into();
    let flavors = json!([{"name": "h100", "resources": [quota]}]);
    doc.spec(json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}))
}

fn under(doc: Doc, cohort: &str) -> Doc {
    doc.spec(json!({"cohortName": cohort}))
}

/// One job that has ended by the time of the cut, and one like it that comes afterwards.
fn twice(queue: &str, gpus: i64) -> [Doc; 2] {
    [job("first", queue, gpus).at(3 * HOUR).runs_for(HOUR), job("next", queue, gpus).at(13 * HOUR)]
}

fn cluster(parts: &[&[Doc]]) -> Cluster {
    Cluster::new(parts.concat())
}

#[test]
fn what_a_borrower_uses_stays_in_the_lenders_quota() {
    let own = [queue("b", 0), job("own", "r", 4)];
    let mut cluster = cluster(&[&lender("r", 64), &own, &twice("b", 56)]);
    assert_eq!(nominal(cluster.at(13 * HOUR), "r"), "h100=64");
    assert_eq!(status(&cluster)["maxUsedQuota"]["requests.nvidia.com/gpu"], "60");
    assert_eq!(cluster.running(), ["next", "own"]);
}

#[test]
fn a_cut_takes_only_what_nobody_used_and_says_that_lending_counts() {
    let own = [queue("b", 8), job("own", "r", 4)];
    let mut cluster = cluster(&[&lender("r", 64), &own, &twice("b", 28)]);
    let descriptor = cluster.at(10 * HOUR).get("ResourceQuotaDescriptor", "r");
    assert_eq!(
        ["OutOfPolicy", "RightsizeScheduled"].map(|it| &condition(&descriptor, it)["message"]),
        [
            "requests.nvidia.com/gpu peaked at 24, below 80% of 64, counting what it lent to Cohort all as use",
            "At 2026-01-01T12:00:00Z the quota will be cut: requests.nvidia.com/gpu from 64 to 30. What it lent to Cohort all counts as use, and stays in the quota",
        ]
    );
    assert_eq!(nominal(cluster.at(13 * HOUR), "r"), "h100=30");
    assert_eq!(cluster.running(), ["next", "own"]);
}

#[test]
fn lenders_that_are_cut_at_once_or_in_turn_keep_enough_between_them() {
    for grace_period in ["2h", "30m"] {
        let [second, descriptor] = lender("s", 64);
        let second = second.annotated("quotum.dev/grace-period", grace_period);
        let others = [second, descriptor, queue("b", 0)];
        let mut cluster = cluster(&[&lender("r", 64), &others, &twice("b", 56)]);
        cluster.at(13 * HOUR);
        assert_eq!(["r", "s"].map(|it| nominal(&cluster, it)), ["h100=35"; 2]);
        assert_eq!(cluster.running(), ["next"]);
    }
}

#[test]
fn lenders_keep_the_cohorts_peak_when_another_that_shared_it_has_shrunk() {
    let others = [queue("gone", 64), queue("gone", 0).at(5 * HOUR), queue("b", 0)];
    let mut cluster = cluster(&[&lender("r", 64), &lender("s", 64), &others, &twice("b", 96)]);
    cluster.at(13 * HOUR);
    assert_eq!(["r", "s"].map(|it| nominal(&cluster, it)), ["h100=40", "h100=56"]);
    assert_eq!(cluster.running(), ["next"]);
}

#[test]
fn loans_follow_nested_cohorts_and_their_limits() {
    let cohort = |name, quota| limited(kueue("Cohort", name, json!({"parentName": "all"})), quota);
    let [near, descriptor] = lender("r", 64);
    let tree = [
        // Of the 40 that are borrowed, 8 are the cohort's own and at most 8 come from `west`.
        cohort("east", json!({"nominalQuota": 8})),
        cohort("west", json!({"nominalQuota": 0, "lendingLimit": 8})),
        under(near, "west"),
        descriptor,
        under(queue("b", 0), "east"),
    ];
    let mut cluster = cluster(&[&tree, &lender("s", 56), &twice("b", 40)]);
    cluster.at(13 * HOUR);
    assert_eq!(["r", "s"].map(|it| nominal(&cluster, it)), ["h100=5", "h100=35"]);
    assert_eq!(cluster.running(), ["next"]);
}

#[test]
fn a_waiting_job_holds_back_the_cut_if_it_could_borrow_more() {
    for (lending_limit, borrowing_limit, left) in [
        (json!(null), json!(null), "h100=64"),
        (json!(null), json!(0), "h100=13"),
        (json!(0), json!(null), "h100=13"),
    ] {
        let [own, descriptor] = lender("r", 64);
        let mut cluster = Cluster::new([
            limited(own, json!({"nominalQuota": 64, "lendingLimit": lending_limit})),
            descriptor,
            limited(queue("b", 0), json!({"nominalQuota": 0, "borrowingLimit": borrowing_limit})),
            job("own", "r", 10),
            job("large", "b", 56).at(1),
        ]);
        assert_eq!(nominal(cluster.at(13 * HOUR), "r"), left, "{lending_limit} {borrowing_limit}");
    }
}

#[test]
fn a_job_that_arrives_just_before_the_cut_is_not_left_without_quota() {
    let jobs = [
        queue("b", 0),
        job("own", "r", 10).runs_for(13 * HOUR),
        job("large", "b", 56).at(12 * HOUR - 1),
    ];
    let mut cluster = cluster(&[&lender("r", 64), &jobs]);
    assert_eq!(cluster.at(13 * HOUR).running(), ["large"]);
}

/// Whatever ran together before the cuts runs together after them.
#[test]
fn in_random_trees_the_cuts_leave_room_for_all_that_ran() {
    let mut cuts = 0;
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut quota = |most| {
            let nominal = rng.i64(0..=most);
            let lending = rng.bool().then(|| rng.i64(0..=nominal));
            let borrowing = (rng.u8(..4) == 0).then(|| rng.i64(0..40));
            json!({"nominalQuota": nominal, "lendingLimit": lending, "borrowingLimit": borrowing})
        };
        let mut docs = Vec::new();
        for (name, parent) in [("east", "all"), ("west", "all"), ("far", "west")] {
            docs.push(limited(kueue("Cohort", name, json!({"parentName": parent})), quota(12)));
        }
        let names = ["a", "b", "c", "d", "e", "f"];
        for (name, cohort) in names.iter().zip(["all", "east", "east", "west", "far", "far"]) {
            let [queue, descriptor] = lender(name, 0);
            let full = json!({"targetAllocationsPolicy": {"requestsTargetPercent": {GPU: 100}}});
            docs.extend([under(limited(queue, quota(64)), cohort), descriptor.spec(full)]);
        }
        let sizes = names.map(|name| (name, rng.i64(1..40)));
        let jobs = |at| sizes.map(|(name, gpus)| job(&format!("{name}-{at}"), name, gpus).at(at));
        let mut trial = Cluster::new(docs.iter().cloned().chain(jobs(0)));
        let fitting = trial.at(0).running();
        let fits = |it: &Doc| {
            fitting
                .iter()
                .any(|name| it.0["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == name[..1])
        };
        docs.extend(jobs(3 * HOUR).into_iter().filter(fits).map(|it| it.runs_for(HOUR)));
        docs.extend(jobs(13 * HOUR).into_iter().filter(fits));
        let mut cluster = Cluster::new(docs);
        assert_eq!(cluster.at(13 * HOUR).running().len(), fitting.len(), "seed {seed}");
        cuts += names.iter().filter(|it| nominal(&cluster, it) != nominal(&trial, it)).count();
    }
    assert!(cuts > 40, "{cuts}");
}

#[test]
fn quota_that_others_never_lend_does_not_stand_in_for_a_lenders() {
    let closed = |name| limited(queue(name, 64), json!({"nominalQuota": 64, "lendingLimit": 0}));
    for change in [queue("gone", 0), closed("gone")] {
        let others = [queue("gone", 64), change.at(5 * HOUR), closed("private"), queue("b", 0)];
        let mut cluster = cluster(&[&lender("r", 64), &others, &twice("b", 56)]);
        assert_eq!(nominal(cluster.at(13 * HOUR), "r"), "h100=56");
        assert_eq!(cluster.running(), ["next"]);
    }
}

#[test]
fn a_lender_keeps_the_cohorts_peak_even_if_it_lent_nothing_of_it() {
    let others = [queue("b", 64), queue("b", 0).at(5 * HOUR)];
    let mut cluster = cluster(&[&lender("r", 64), &others, &twice("b", 56)]);
    assert_eq!(nominal(cluster.at(13 * HOUR), "r"), "h100=56");
    assert_eq!(cluster.running(), ["next"]);
}

#[test]
fn a_queue_that_a_grant_counts_on_is_cut_only_after_it() {
    let from = json!({"from": {"name": "r"}});
    let grant = crate::grants::grant("g", "b", 60, (20 * HOUR, 21 * HOUR)).spec(from);
    let mut cluster = cluster(&[&lender("r", 64), &[queue("b", 0), job("own", "r", 4), grant]]);
    assert_eq!(nominal(cluster.at(19 * HOUR), "r"), "h100=64");
    assert!(reasons(&cluster).contains("HasGrant"), "{}", reasons(&cluster));
    assert_eq!(nominal(cluster.at(40 * HOUR), "r"), "h100=5");
}
