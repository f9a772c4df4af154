//! Budgets of GPU-hours, with starts that are worked out by hand. Runs begin at midnight on Thursday, 1 January.

use fastrand::Rng;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use quotum_answers::UsageQuestion;
use quotum_ledger::{Spent, Totals, names};
use quotum_views::Dimension;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::policies::{full, limited, policy, starts};
use crate::seeds::seeds;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

pub fn budget(doc: Doc, gpu_hours: &str, over_budget: &str) -> Doc {
    policy(policy(doc, "gpu-hours", gpu_hours), "over-budget", over_budget)
}

pub fn holding(gpu_hours: &str) -> Doc {
    budget(queue("q", 8), gpu_hours, "hold")
}

fn cohort(name: &str) -> Doc {
    kueue("Cohort", name, json!({}))
}

/// A job without a time limit.
pub fn lasting(name: &str, queue: &str, gpus: i64, seconds: i64) -> Doc {
    job(name, queue, gpus).runs_for(seconds)
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(1_767_225_600 + second).expect("a time")
}

/// The ledger's head, with the GPU-hours of queues in the cohort `all` up to a second of the run.
fn head(until: i64, hours: &[(&str, i64)]) -> Doc {
    let spent = hours.iter().map(|&(queue, hours)| {
        let [queue, cohort, flavor, model] = [queue, "all", "h100", ""].map(String::from);
        Spent {
            queue,
            cohort,
            flavor,
            model,
            time: [(hours * HOUR * 1000).into(); 4],
            ..Spent::default()
        }
    });
    let totals = Totals {
        since: time(-DAY),
        until: time(until),
        spent: spent.collect(),
        ..Totals::default()
    };
    let rest = json!({
        "metadata": {"namespace": "kueue-system", "labels": {names::LABEL: "head"}},
        "data": {names::FORMAT_KEY: "1"},
        "binaryData": {names::TOTALS_KEY: ByteString(totals.pack())},
    });
    object("v1", "ConfigMap", names::HEAD, rest)
}

#[test]
fn a_spent_budget_stops_no_job_and_holds_the_next_until_the_period_turns() {
    let jobs = [lasting("first", "q", 4, 3 * HOUR), lasting("early", "q", 1, 60).at(2 * HOUR - 1)];
    let late = lasting("late", "q", 1, 60).at(2 * HOUR);
    let mut cluster = Cluster::new([holding("8/day"), late].into_iter().chain(jobs));
    assert_eq!(cluster.at(2 * HOUR + 600).running(), ["first"]);
    assert_eq!(reason(&cluster, "late", "QuotaReserved"), "OverBudget");
    assert_eq!(
        cluster.pending_message("late"),
        "The workload is held: the budget of ClusterQueue q, 8 GPU-hours a day, is spent until 2026-01-02T00:00:00Z"
    );
    assert_eq!(starts(&mut cluster), "first@0 early@7199 late@86400");
}

#[test]
fn periods_turn_in_the_configured_time_zone() {
    for (gpu_hours, zone, turn) in [
        ("1/day", "Europe/Berlin", 23 * HOUR),
        ("1/week", "UTC", 4 * DAY),
        ("1/month", "America/New_York", 5 * HOUR),
        ("1/quarter", "Europe/Berlin", 90 * DAY - 2 * HOUR),
    ] {
        let mut cluster = Cluster::new([
            configuration(json!({"quotum": {"timeZone": zone}})),
            holding(gpu_hours),
            lasting("first", "q", 1, HOUR),
            lasting("late", "q", 1, 60).at(HOUR),
        ]);
        assert_eq!(starts(&mut cluster), format!("first@0 late@{turn}"), "{gpu_hours}");
    }
}

#[test]
fn a_budget_holds_nothing_by_default_or_if_any_of_it_cannot_be_read() {
    let inheriting = policy(cohort("all"), "over-budget", "hold");
    for docs in [
        vec![policy(queue("q", 8), "gpu-hours", "1/day")],
        vec![holding("1/fortnight")],
        vec![policy(holding("1/day"), "gpu-hour-weights", "h100")],
        vec![inheriting, budget(queue("q", 8), "1/day", "hlod")],
    ] {
        let jobs = [lasting("first", "q", 8, HOUR), lasting("late", "q", 1, 60).at(HOUR)];
        assert_eq!(starts(&mut Cluster::new(docs.into_iter().chain(jobs))), "first@0 late@3600");
    }
}

#[test]
fn held_jobs_start_when_the_budget_is_raised_or_removed() {
    let removed =
        holding("1/day").with(json!({"metadata": {"annotations": {"quotum.dev/gpu-hours": null}}}));
    for change in [holding("9/day"), budget(queue("q", 8), "1/day", "warn"), removed] {
        let jobs = [lasting("first", "q", 8, HOUR), lasting("late", "q", 1, 60).at(HOUR)];
        let docs = [holding("1/day"), holding("8/day").at(2 * HOUR), change.at(3 * HOUR)];
        assert_eq!(starts(&mut Cluster::new(docs.into_iter().chain(jobs))), "first@0 late@10800");
    }
}

#[test]
fn a_job_without_gpus_is_not_held_even_behind_one_that_is() {
    let both = holding("0/day").quota(&[(GPU, json!(8)), ("cpu", json!(8))]);
    let mut cluster = Cluster::new([
        both.spec(json!({"queueingStrategy": "StrictFIFO"})),
        lasting("gpu", "q", 1, 60),
        lasting("cpu", "q", 0, 60).requests(json!({"cpu": 1})).at(1),
    ]);
    assert_eq!(starts(&mut cluster), "gpu@-1 cpu@1");
    assert_eq!(cluster.summary().duration_seconds, 61.0);
}

#[test]
fn the_time_limits_of_jobs_that_come_together_add_up() {
    let jobs = ["a", "b", "c", "d"].map(|it| full(it, "q", 2, 2 * HOUR));
    let small = full("small", "q", 1, 2 * HOUR);
    let mut cluster = Cluster::new([holding("10/day")].into_iter().chain(jobs).chain([small]));
    assert!(cluster.at(1).pending_message("c").contains("its time limit would overspend"));
    assert_eq!(starts(&mut cluster), "a@0 b@0 small@0 c@86400 d@86400");
}

#[test]
fn a_job_that_is_held_for_its_limit_says_so_only_until_the_budget_is_spent() {
    let jobs = [job("first", "q", 4), full("next", "q", 4, 2 * HOUR).at(HOUR)];
    let mut cluster = Cluster::new([holding("10/day")].into_iter().chain(jobs));
    assert!(cluster.at(2 * HOUR).pending_message("next").contains("time limit would overspend"));
    assert!(cluster.at(3 * HOUR).pending_message("next").contains("is spent until"));
}

#[test]
fn a_job_that_ends_early_leaves_the_rest_of_its_limit_to_others() {
    let early = limited(lasting("early", "q", 4, HOUR), 2 * HOUR);
    let docs = [holding("10/day"), early, full("next", "q", 3, 2 * HOUR).at(1)];
    assert_eq!(starts(&mut Cluster::new(docs)), "early@0 next@3600");
}

#[test]
fn a_limit_counts_in_each_period_that_it_reaches() {
    // Of 16 GPU-hours, the first takes 8 of each day. That leaves 2 of each for the others.
    let docs = [
        holding("10/day").quota(&[(GPU, json!(16))]),
        full("both", "q", 8, 2 * HOUR).at(23 * HOUR),
        full("long", "q", 1, 4 * HOUR).at(23 * HOUR),
        full("short", "q", 1, 3 * HOUR).at(23 * HOUR),
    ];
    assert_eq!(starts(&mut Cluster::new(docs)), "both@82800 short@82800 long@172800");
    let week = full("week", "q", 1, 7 * DAY);
    assert_eq!(starts(&mut Cluster::new([holding("24/day"), week])), "week@0");
}

#[test]
fn a_queued_job_is_held_once_its_limit_would_overspend_the_next_period() {
    let strict = holding("10/day").spec(json!({"queueingStrategy": "StrictFIFO"}));
    // From 22:00 on, `head` would take more than 10 GPU-hours of the next day.
    let mut cluster = Cluster::new([
        strict,
        queue("other", 0),
        job("endless", "other", 7),
        full("head", "q", 2, 7 * HOUR).at(20 * HOUR),
        lasting("small", "q", 1, 60).at(21 * HOUR),
    ]);
    assert_eq!(cluster.at(22 * HOUR).running(), ["endless"]);
    assert_eq!(cluster.at(22 * HOUR + 1).running(), ["endless", "small"]);

    // The start of `long` leaves 4 GPU-hours of the next day, of which `large` would take 7.
    let mut cluster = Cluster::new([
        holding("20/day"),
        queue("other", 0),
        job("endless", "other", 2),
        full("large", "q", 7, 2 * HOUR).at(23 * HOUR),
        full("long", "q", 1, 17 * HOUR).at(23 * HOUR + 1),
    ]);
    assert_eq!(reason(cluster.at(23 * HOUR), "large", "QuotaReserved"), "Pending");
    assert_eq!(reason(cluster.at(23 * HOUR + 1), "large", "QuotaReserved"), "OverBudget");
}

#[test]
fn a_run_ends_if_a_held_job_can_never_start() {
    let summary = Cluster::new([holding("10/day"), full("large", "q", 8, 2 * HOUR)]).summary();
    assert_eq!((summary.duration_seconds, &*summary.never_started[0].reason), (0.0, "NeverFits"));

    // Each day this one is queued, finds no room, and is held again.
    let docs = [holding("8/day"), job("endless", "q", 8), lasting("late", "q", 1, 60).at(2 * HOUR)];
    let summary = Cluster::new(docs).summary();
    assert!(
        summary.total.started == 1 && summary.duration_seconds <= 3.0 * DAY as f64,
        "{summary:?}"
    );
}

#[test]
fn every_budget_on_the_path_to_the_root_applies_to_the_sum_beneath_it() {
    let mut cluster = Cluster::new([
        budget(cohort("root"), "12/week", "hold"),
        cohort("all").spec(json!({"parentName": "root"})),
        policy(queue("a", 4), "gpu-hours", "4/day"),
        budget(queue("b", 4), "100/day", "warn"),
        queue("apart", 4).spec(json!({"cohortName": "other"})),
        lasting("a1", "a", 4, HOUR),
        lasting("a2", "a", 4, HOUR),
        lasting("b1", "b", 4, HOUR),
        lasting("b2", "b", 4, 60).at(2 * DAY),
        lasting("free", "apart", 4, 3 * DAY),
    ]);
    assert_eq!(starts(&mut cluster), "a1@0 b1@0 free@0 a2@86400 b2@345600");
}

#[test]
fn an_hour_counts_by_the_weight_of_its_model() {
    let flavor = |name| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": 4}]});
    let groups = json!([{"coveredResources": [GPU], "flavors": [flavor("big"), flavor("small")]}]);
    let of_model = |model: &str| json!({"nodeLabels": {"nvidia.com/gpu.product": model}});
    let on_t4 = |job: Doc| job.pod(json!({"nodeSelector": {"nvidia.com/gpu.product": "Tesla-T4"}}));
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "big", of_model("NVIDIA-H100-80GB-HBM3")),
        kueue("ResourceFlavor", "small", of_model("Tesla-T4")),
        policy(holding("10/day"), "gpu-hour-weights", "h100=2,t4=0.25")
            .spec(json!({"resourceGroups": groups})),
        full("first", "q", 4, HOUR),
        // It would fit as 1 GPU-hour of T4s, but it is given H100s.
        full("dear", "q", 4, HOUR).at(HOUR),
        on_t4(full("cheap", "q", 4, 2 * HOUR)).at(HOUR),
    ]);
    assert_eq!(starts(&mut cluster), "first@0 cheap@3600 dear@86400");
}

#[test]
fn nobody_is_evicted_for_a_job_that_is_then_held() {
    let mut cluster = Cluster::new([
        holding("10/day").reclaiming(),
        queue("borrower", 0),
        lasting("one", "borrower", 4, 2 * DAY).stops_in(30),
        lasting("two", "borrower", 4, DAY).stops_in(30),
        full("a", "q", 4, 2 * HOUR).at(10),
        full("b", "q", 4, 2 * HOUR).at(10),
        // This would fit beside what is spent, but not beside the preemptor.
        full("c", "q", 3, HOUR).at(20),
    ]);
    assert_eq!(cluster.at(100).running(), ["a", "one"]);
    assert_eq!([cluster.evictions("one"), cluster.evictions("two")], [0, 1]);
}

#[test]
fn a_held_job_gets_no_reserved_start_that_would_keep_others_out() {
    let mut cluster = Cluster::new([
        policy(holding("0/day"), "reserve-after", "10s"),
        queue("other", 0),
        full("first", "other", 4, 100),
        full("large", "q", 8, 50),
        lasting("long", "other", 4, 500).at(20),
    ]);
    assert_eq!(starts(&mut cluster), "large@-1 first@0 long@20");
}

/// A queue that has spent its budget after an hour, and one with no quota and no preemption policy.
fn yielding(more: impl IntoIterator<Item = Doc>) -> Cluster {
    let spent = budget(queue("q", 8), "8/day", "yield").reclaiming().preempting();
    Cluster::new([spent, queue("other", 0)].into_iter().chain(more))
}

#[test]
fn a_job_that_yields_is_preempted_by_any_job_within_budget() {
    let mut cluster =
        yielding([lasting("own", "q", 8, 2 * HOUR), lasting("guest", "other", 2, 60).at(10)]);
    assert_eq!(cluster.at(HOUR - 1).running(), ["own"]);
    assert_eq!(cluster.at(HOUR).running(), ["guest"]);
    assert_eq!(reason(&cluster, "own", "Preempted"), "OverBudget");
    assert_eq!(cluster.at(HOUR + 60).running(), ["own"]);

    let mut endless = yielding([job("own", "q", 8), lasting("guest", "other", 2, 60).at(10)]);
    assert_eq!(starts(&mut endless), "own@0x guest@3600");
}

#[test]
fn jobs_that_yield_go_behind_all_others_and_preempt_nobody_until_the_period_turns() {
    let mut cluster = yielding([
        lasting("first", "q", 8, HOUR).high(),
        lasting("own", "q", 4, 60).high().at(1),
        lasting("g1", "other", 4, 2 * DAY).at(2),
        lasting("g2", "other", 4, 2 * DAY).at(3),
    ]);
    assert_eq!(starts(&mut cluster), "first@0 g1@3600 g2@3600x own@86400");
}

#[test]
fn a_run_ends_if_endless_jobs_only_take_turns() {
    let jobs = [job("own", "q", 8), job("guest", "other", 8)].map(|it| it.checkpoint_every(60));
    let summary = yielding(jobs).summary();
    assert!(
        summary.total.started == 2 && summary.duration_seconds < 10.0 * DAY as f64,
        "{summary:?}"
    );
}

#[test]
fn jobs_that_only_their_maximum_execution_time_ends_all_get_their_day() {
    let label = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "3600"}}});
    let jobs = (0..6).map(|it| job(&format!("j{it}"), "q", 8).with(label.clone()));
    assert_eq!(Cluster::new(jobs.chain([holding("8/day")])).summary().total.started, 6);
}

#[test]
fn jobs_that_yield_go_before_the_victims_of_a_policy_and_with_them() {
    for (gpus, evictions) in [(4, [1, 0]), (8, [1, 1])] {
        for sharing in [configuration(json!({})), fair_sharing()] {
            let mut cluster = Cluster::new([
                sharing,
                budget(queue("q", 0), "0/day", "yield"),
                queue("owner", 8).preempting(),
                job("yields", "q", 4).high(),
                job("low", "owner", 4).at(1),
                job("urgent", "owner", gpus).high().at(2),
            ]);
            assert!(cluster.at(3).running().contains(&"urgent".into()));
            assert_eq!(["yields", "low"].map(|it| cluster.evictions(it)), evictions);
        }
    }
}

#[test]
fn a_budget_that_is_set_later_counts_what_was_spent_before() {
    let jobs = [
        lasting("first", "q", 8, HOUR).deleted_at(HOUR + 1),
        lasting("late", "q", 1, 60).at(3 * HOUR),
    ];
    let docs = [queue("q", 8), holding("8/day").at(2 * HOUR)];
    assert_eq!(starts(&mut Cluster::new(docs.into_iter().chain(jobs))), "first@0 late@86400");
}

#[test]
fn what_is_spent_is_the_ledgers_totals_and_what_was_held_since() {
    // At 2h the job has used 8 GPU-hours. The ledger has those of the first hour as 90.
    let docs = [
        holding("98/day"),
        lasting("first", "q", 4, DAY),
        head(HOUR, &[("q", 90), ("gone", 50)]).at(HOUR + 60),
    ];
    let jobs =
        [lasting("early", "q", 1, 1).at(3 * HOUR - 2), lasting("late", "q", 1, 60).at(3 * HOUR)];
    assert_eq!(
        starts(&mut Cluster::new(docs.into_iter().chain(jobs))),
        "first@0 early@10798 late@86400"
    );

    let docs = [budget(cohort("all"), "50/day", "hold"), queue("q", 8), head(0, &[("gone", 50)])];
    let late = lasting("late", "q", 1, 60);
    assert_eq!(starts(&mut Cluster::new(docs.into_iter().chain([late]))), "late@86400");
}

#[test]
fn a_restart_counts_the_hours_of_a_deleted_job_from_the_ledger() {
    let gone = lasting("gone", "q", 8, DAY).deleted_at(HOUR);
    let mut cluster =
        Cluster::new([holding("8/day"), gone, lasting("late", "q", 1, 60).at(2 * HOUR)]);
    let mut restarted = cluster.at(2 * HOUR).resume([]);
    assert_eq!(restarted.at(22 * HOUR - 1).running(), [""; 0]);
    assert_eq!(
        (restarted.at(22 * HOUR).running(), restarted.caveats()),
        (vec!["late".into()], String::new())
    );
}

#[test]
fn a_restart_without_a_ledger_counts_the_runs_that_workloads_show() {
    let jobs = [
        lasting("done", "q", 4, HOUR),
        lasting("runs", "q", 2, DAY),
        lasting("late", "q", 1, 60).at(2 * HOUR),
    ];
    let mut cluster = Cluster::new([holding("8/day")].into_iter().chain(jobs));
    let mut objects = cluster.at(2 * HOUR).objects();
    objects.retain(|it| it["kind"] != "ConfigMap");
    let mut restarted = Cluster::load(objects, &[]);
    assert_eq!(restarted.at(22 * HOUR - 1).running(), ["runs"]);
    assert!(restarted.caveats().contains("The ledger's totals were not found"));
    assert_eq!(restarted.at(22 * HOUR).running(), ["late"]);
}

#[test]
fn each_threshold_is_announced_once_in_a_period() {
    let mut cluster =
        Cluster::new([budget(cohort("all"), "10/day", "warn"), queue("q", 8), job("j", "q", 1)]);
    let mut announced = |second| {
        let cohort = cluster.at(second).get("Cohort", "all");
        let note = cohort["metadata"]["annotations"]["quotum.dev/last-budget-event"].as_str()?;
        let note: Value = serde_json::from_str(note).ok()?;
        Some(format!("{} {}", &note["since"].as_str()?[..10], note["percent"]))
    };
    assert_eq!(announced(8 * HOUR - 1), None);
    for (second, note) in [
        (8 * HOUR, "2026-01-01 80"),
        (10 * HOUR, "2026-01-01 100"),
        (DAY + HOUR, "2026-01-01 100"),
        (DAY + 8 * HOUR, "2026-01-02 80"),
    ] {
        assert_eq!(announced(second).as_deref(), Some(note));
    }
}

#[test]
fn random_jobs_with_time_limits_all_finish_and_overspend_on_no_day() {
    for seed in seeds("BUDGET_SEEDS", 0..30) {
        let mut rng = Rng::with_seed(seed);
        let mut docs = vec![budget(cohort("all"), "60/day", "hold")];
        docs.extend(rng.bool().then(fair_sharing));
        for name in ["a", "b", "c"] {
            let doc =
                if rng.bool() { queue(name, 4).reclaiming().preempting() } else { queue(name, 4) };
            let doc = policy(doc, "reserve-after", ["never", "2h"][rng.usize(..2)]);
            docs.push(if name == "a" { policy(doc, "gpu-hours", "30/day") } else { doc });
        }
        for index in 0..40 {
            let (queue, limit) = (["a", "b", "c"][rng.usize(..3)], 600 * rng.i64(1..30));
            let doc = limited(job(&format!("j{index}"), queue, rng.i64(1..=6)), limit);
            let doc = doc.runs_for(rng.i64(1..=limit)).at(4 * HOUR * rng.i64(0..12) + 3 * HOUR);
            docs.push(if rng.bool() { doc.high() } else { doc });
        }
        let mut cluster = Cluster::new(docs);
        let summary = cluster.summary();
        assert_eq!(summary.total.finished, 40, "seed {seed}");
        let days = (0..=summary.duration_seconds as i64 / DAY).map(|day| {
            let [from, to] = [day, day + 1].map(|it| Some(time(it * DAY)));
            let by = vec![Dimension::Queue];
            let usage =
                cluster.usage_of(&UsageQuestion { from, to, by, ..UsageQuestion::default() });
            let of_a = usage.rows.iter().find(|it| it.queue.as_deref() == Some("a"));
            assert!(of_a.is_none_or(|it| it.hours.gpu_hours <= 30.0), "seed {seed}, day {day}");
            usage.total.gpu_hours
        });
        let most = days.fold(0.0, f64::max);
        assert!((30.0..=60.0).contains(&most), "seed {seed}: {most}");
    }
}

pub fn start_of(name: &str, docs: impl IntoIterator<Item = Doc>) -> Option<f64> {
    let mut cluster = Cluster::new(docs);
    cluster.summary();
    cluster.job_rows().into_iter().find(|it| it.name.ends_with(name))?.start
}

#[test]
fn the_hours_of_a_cohort_that_moves_stay_with_its_old_parent() {
    let under = |parent: &str| cohort("all").spec(json!({"parentName": parent}));
    let docs = [
        budget(cohort("old"), "8/day", "hold"),
        budget(cohort("new"), "8/day", "hold"),
        under("old"),
        under("new").at(2 * HOUR),
        queue("q", 8),
        queue("stays", 8).spec(json!({"cohortName": "old"})),
        lasting("first", "q", 8, HOUR),
        lasting("moved", "q", 1, 60).at(3 * HOUR),
        lasting("left", "stays", 1, 60).at(3 * HOUR),
    ];
    assert_eq!(starts(&mut Cluster::new(docs)), "first@0 moved@10800 left@86400");
}

#[test]
fn a_job_that_was_offered_a_costly_flavor_starts_when_a_free_one_has_room() {
    let flavor =
        |name, gpus| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
    let groups =
        json!([{"coveredResources": [GPU], "flavors": [flavor("t4", 4), flavor("h100", 8)]}]);
    let docs = [
        kueue("ResourceFlavor", "t4", json!({})),
        policy(holding("10/day"), "gpu-hour-weights", "h100=2,t4=0")
            .spec(json!({"resourceGroups": groups})),
        lasting("costly", "q", 8, HOUR),
        lasting("free", "q", 4, 3 * HOUR),
        lasting("late", "q", 1, HOUR).at(2 * HOUR),
    ];
    assert_eq!(start_of("late", docs), Some(3.0 * HOUR as f64));
}
