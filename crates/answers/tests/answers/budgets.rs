//! The answers on clusters with budgets.

use k8s_openapi::ByteString;
use quotum_answers::When;
use quotum_ledger::{Spent, Totals, names};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::JobState;
use serde_json::{Value, json};

use crate::policies::{limited, policy};
use crate::scenario::*;

const HOUR: i64 = 3600;

fn budget(gpu_hours: &str, over_budget: &str) -> Value {
    let queue = policy(queue("a", json!({"nominalQuota": 8})), "gpu-hours", gpu_hours);
    policy(queue, "over-budget", over_budget)
}

/// A job that uses 4 GPU-hours in each of ten hours, and one that comes after three.
fn two_jobs(queue: Value) -> Vec<Value> {
    vec![
        queue,
        timed(job("first", "a", 1, 4), "runs-for", 10 * HOUR),
        timed(job("late", "a", 1, 4), "at", 3 * HOUR),
    ]
}

#[test]
fn status_shows_what_is_spent_and_when_it_runs_out() {
    let objects = two_jobs(policy(budget("100/month", "hold"), "gpu-hour-weights", "h100=2"));
    let status = quotum_answers::status(&simulated(&objects, 2 * HOUR), None);
    let expected = json!([{
        "kind": "ClusterQueue", "name": "a", "gpuHours": 100.0, "period": "month", "overBudget": "hold",
        "weights": {"h100": 2.0}, "periodStart": "2026-01-01T00:00:00Z", "periodEnd": "2026-02-01T00:00:00Z",
        "spentGpuHours": 16.0, "committedGpuHours": 0.0, "rate": 8.0, "isSpent": false,
        "runsOutAt": "2026-01-01T12:30:00Z", "heldJobs": 0, "unknown": [],
    }]);
    assert_eq!(json!(status)["budgets"], expected);
    let row = status.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        row.contains("ClusterQueue a 100/month hold 2026-01-01T12:30:00Z 2026-02-01T00:00:00Z 16"),
        "{status}"
    );
    assert_eq!(
        quotum_answers::status(&simulated(&objects, 0), Some("elsewhere")).outlook.budgets,
        []
    );
}

#[test]
fn explain_names_the_budget_the_date_and_the_raise_that_starts_the_job() {
    let answer = explained(&two_jobs(budget("10/day", "hold")), 4 * HOUR, "late");
    assert_eq!(
        answer.reasons[0],
        "the budget of ClusterQueue a, 10 GPU-hours a day, is spent until 2026-01-02T00:00:00Z"
    );
    assert_eq!(answer.starts_at.as_deref(), Some("2026-01-02T00:00:00Z"));
    assert_eq!(answer.budget.map(|it| (it.spent_gpu_hours, it.held_jobs)), Some((16.0, 1)));
    assert_eq!(
        answer.changes[0].description,
        "raise quotum.dev/gpu-hours of ClusterQueue a from 10/day to 17/day"
    );
}

#[test]
fn explain_tells_a_limit_that_must_wait_from_one_that_never_fits() {
    let objects = [
        budget("10/day", "hold"),
        limited(job("first", "a", 1, 4), 2 * HOUR),
        timed(limited(job("next", "a", 1, 2), 2 * HOUR), "at", 1),
        timed(limited(job("large", "a", 1, 2), 6 * HOUR), "at", 1),
    ];
    let next = explained(&objects, HOUR, "next");
    assert!(
        next.reasons[0].starts_with("its time limit would overspend the budget of ClusterQueue a")
    );
    assert!(next.reasons[1].contains("running jobs may use 4"), "{:?}", next.reasons);
    assert_eq!(next.starts_at.as_deref(), Some("2026-01-02T00:00:00Z"));
    let large = explained(&objects, HOUR, "large");
    assert_eq!(large.state, JobState::NeverFits);
    assert_eq!(large.changes[0].edits[0].to.as_deref(), Some("24/day"));
}

#[test]
fn explain_says_that_a_job_yields() {
    let guest = timed(job("guest", "b", 1, 8), "at", 3 * HOUR);
    let objects =
        [two_jobs(budget("10/day", "yield")), vec![queue("b", json!({"nominalQuota": 0})), guest]];
    let answer = explained(&objects.concat(), 4 * HOUR, "late");
    let says = "is spent, so until 2026-01-02T00:00:00Z it gets only GPUs that nobody else wants";
    assert!(answer.reasons.iter().any(|it| it.contains(says)), "{:?}", answer.reasons);
    assert_eq!(answer.starts_at.as_deref(), Some("2026-01-02T00:00:00Z"));
    assert!(answer.changes.iter().any(|it| it.edits[0].field == "quotum.dev/gpu-hours"));
}

#[test]
fn plan_shows_a_change_of_a_budget_and_the_jobs_that_it_starts_or_evicts() {
    let plan = |objects: &[Value], change| {
        quotum_answers::plan(load(objects, &[change]), at(4 * HOUR)).expect("a plan").view
    };
    let raised = plan(&two_jobs(budget("10/day", "hold")), budget("20/day", "hold"));
    assert_eq!(raised.starts, ["default/late"]);
    let text = raised.to_string();
    assert!(
        ["quotum.dev/gpu-hours", "10/day", "20/day"].iter().all(|it| text.contains(it)),
        "{text}"
    );

    // The budget is new, and what was used before it counts.
    let mut objects = two_jobs(queue("a", json!({"nominalQuota": 8})));
    objects.extend([
        queue("b", json!({"nominalQuota": 0})),
        timed(job("guest", "b", 1, 4), "at", 3 * HOUR + 1),
    ]);
    let set = plan(&objects, budget("20/day", "yield"));
    assert_eq!(
        (set.starts, set.evicts),
        (vec!["default/guest".into()], vec!["default/late".into()])
    );
}

/// A snapshot of [`two_jobs`] after four hours, in which `late` is held.
fn snapshot(head: Option<Value>) -> SimulatedCluster {
    let dump = simulated(&two_jobs(budget("10/day", "hold")), 4 * HOUR).objects();
    let loaded = read(&[dump].into_iter().chain(head).collect::<Vec<_>>());
    assert_eq!(loaded.diagnostics.error_count(), 0, "{}", loaded.diagnostics.render(false));
    When::default().reach(loaded.scenario).expect("it settles")
}

fn head(format: &str, since: &str, until: &str, gap: i64) -> Option<Value> {
    let [since, until] = [since, until].map(|it| format!("{it}:00:00Z").parse().expect("a time"));
    let spent =
        Spent { queue: "a".into(), time: [(100 * HOUR * 1000).into(); 4], ..Spent::default() };
    let totals = Totals { since, until, starts: None, gap_seconds: [gap; 4], spent: vec![spent] };
    Some(json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": names::HEAD, "namespace": "kueue-system", "labels": {names::LABEL: "head"}},
        "data": {names::FORMAT_KEY: format}, "binaryData": {names::TOTALS_KEY: ByteString(totals.pack())},
    }))
}

#[test]
fn a_snapshot_counts_from_the_ledger_and_says_what_that_lacks() {
    let (old, now) = ("2025-12-01T00", "2026-01-01T04");
    for (head, spent, unknown) in [
        (head("1", old, now, 0), 100.0, None),
        (head("1", old, now, 90), 100.0, Some("gaps of 1m30s this day")),
        (head("1", "2026-01-01T01", now, 0), 104.0, Some("began at 2026-01-01T01:00:00Z")),
        (head("1", old, "2026-01-01T02", 0), 108.0, Some("totals end at 2026-01-01T02:00:00Z")),
        (head("2", old, now, 0), 16.0, Some("needs a newer quotum")),
        (head("", old, now, 0), 16.0, Some("is damaged")),
        (None, 16.0, Some("were not found")),
    ] {
        let cluster = snapshot(head);
        let status = quotum_answers::status(&cluster, None);
        let budget = &status.outlook.budgets[0];
        assert_eq!(
            (budget.spent_gpu_hours, budget.unknown.len()),
            (spent, unknown.iter().count()),
            "{status}"
        );
        for text in [status.to_string(), quotum_answers::caveats(&cluster).concat()] {
            assert!(unknown.is_none_or(|it| text.contains(it)), "{text}");
        }
        let answer =
            quotum_answers::explain(cluster, &Name::new("default", "late")).expect("an answer");
        assert_eq!(answer.starts_at.as_deref(), Some("2026-01-02T00:00:00Z"));
    }
}

#[test]
fn check_warns_of_settings_that_apply_to_nothing() {
    let findings = |objects: &[Value]| {
        json!(quotum_answers::check(read(&complete(objects))).expect("it settles")).to_string()
    };
    let plain = queue("a", json!({"nominalQuota": 8}));
    assert!(
        findings(&[policy(plain.clone(), "over-budget", "hold")])
            .contains("over-budget has no effect")
    );
    let weighted = findings(&[policy(budget("1/day", "hold"), "gpu-hour-weights", "h100=2,h10=3")]);
    assert!(
        weighted.contains("a weight for `h10`") && !weighted.contains("for `h100`"),
        "{weighted}"
    );
    let above = policy(kueue("Cohort", "all", json!({})), "over-budget", "hold");
    assert!(!findings(&[above, policy(plain, "gpu-hours", "1/day")]).contains("no effect"));
}

#[test]
fn the_hours_of_a_tiny_budget_are_not_rounded_away() {
    let objects = [
        budget("0.01/day", "hold"),
        timed(job("first", "a", 1, 4), "runs-for", 11),
        timed(job("late", "a", 1, 4), "at", 20),
    ];
    let status = quotum_answers::status(&simulated(&objects, 30), None).to_string();
    assert!(status.contains(" 0.012 "), "{status}");
    let reasons = explained(&objects, 30, "late").reasons;
    assert!(reasons[1].starts_with("0.012 GPU-hours have been used"), "{reasons:?}");
}

#[test]
fn explain_does_not_say_that_a_job_never_fits_if_it_would_start() {
    const DAY: i64 = 24 * HOUR;
    // It takes 8 GPU-hours of each of two days, once the first has left the rest of its limit.
    let late = timed(limited(job("late", "a", 1, 8), 2 * HOUR), "at", 23 * HOUR);
    let first = timed(limited(job("first", "a", 1, 4), HOUR), "at", 23 * HOUR - 1);
    let objects = [budget("10/day", "hold"), timed(first, "runs-for", 60), late];
    let answer = explained(&objects, 23 * HOUR, "late");
    assert!(answer.reasons[0].ends_with("begins again at 2026-01-02T00:00:00Z"), "{answer}");
    assert_eq!(answer.starts_at.as_deref(), Some("2026-01-01T23:00:59Z"));

    // Only February has fewer than 700 hours. The rest of the limit then falls in March.
    let long = timed(limited(job("long", "a", 1, 1), 31 * DAY), "at", 334 * DAY);
    let answer = explained(&[budget("700/month", "hold"), long], 335 * DAY, "long");
    assert!(answer.reasons[0].ends_with("begins again at 2027-01-01T00:00:00Z"), "{answer}");
    assert_eq!(answer.starts_at.as_deref(), Some("2027-02-01T00:00:00Z"));
}

#[test]
fn nested_budgets_hold_the_same_jobs_for_the_same_reason_after_a_dump_is_loaded() {
    // The queue's budget is spent when `late` comes, and the Cohort's two hours after that.
    let above = policy(kueue("Cohort", "all", json!({})), "gpu-hours", "20/month");
    let mut objects = two_jobs(budget("10/day", "hold"));
    objects.push(policy(above, "over-budget", "hold"));
    let first = simulated(&objects, 6 * HOUR);
    let loaded = When::default().reach(read(&[first.objects()]).scenario).expect("it settles");
    for cluster in [first, loaded] {
        let budgets = quotum_answers::status(&cluster, None).outlook.budgets;
        assert_eq!(budgets.iter().map(|it| it.held_jobs).collect::<Vec<_>>(), [1, 1]);
        let answer =
            quotum_answers::explain(cluster, &Name::new("default", "late")).expect("an answer");
        assert!(answer.reasons[0].starts_with("the budget of Cohort all"), "{answer}");
    }
}
