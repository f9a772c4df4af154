//! The ledger that a simulation keeps, and that dumps carry.

use quotum_answers::{Prices, UsageQuestion};
use quotum_views::{Dimension, GapCause};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::usage::{HOUR, by, contested, queues, rows};

const DAY: i64 = 24 * HOUR;

fn configured(own: Value) -> Doc {
    Doc(
        json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "quotum": own}),
    )
}

fn between(from: &str, to: &str, dimensions: &[Dimension]) -> UsageQuestion {
    UsageQuestion { from: from.parse().ok(), to: to.parse().ok(), ..by(dimensions) }
}

/// A dump after an edit of its objects, at its own time.
fn reloaded(cluster: &Cluster, edit: impl FnOnce(&mut Vec<Value>)) -> Cluster {
    let mut dump = cluster.dump();
    edit(dump["items"].as_array_mut().expect("a list"));
    let mut cluster = Cluster::load(vec![dump], &[]);
    cluster.at(0);
    cluster
}

#[test]
fn a_deleted_job_and_a_deleted_queue_keep_their_hours_in_a_dump() {
    let mut cluster = Cluster::new([
        queue("a", 2).deleted_at(2 * DAY),
        queue("b", 6),
        job("gone", "a", 8).deleted_at(30 * HOUR),
    ]);
    let dump = reloaded(cluster.at(3 * DAY), |_| {});
    assert_eq!(rows(&dump, by(&Dimension::USUAL)), ["all a default h100: 1 60 180 0"]);
    assert_eq!(dump.unknown_of_usage(), "");
}

#[test]
fn a_run_that_goes_on_from_a_dump_has_the_ledger_of_one_that_was_never_stopped() {
    let jobs = [job("wide", "a", 8).runs_for(3 * DAY), job("short", "b", 0).runs_for(HOUR)];
    let owner = |at| job("owner", "b", 6).at(at).runs_for(DAY);
    let question = || by(&[Dimension::Day, Dimension::Queue]);
    let mut whole =
        Cluster::new(queues().into_iter().chain(jobs.clone()).chain([owner(50 * HOUR)]));
    let expected = rows(whole.at(8 * DAY), question());
    assert_eq!(
        expected[..3],
        ["2026-01-01 a: 1 0 0 192", "2026-01-02 a: 1 0 0 192", "2026-01-03 a: 1 0 0 16"]
    );
    for stop in [HOUR, DAY, 30 * HOUR] {
        let mut first = Cluster::new(queues().into_iter().chain(jobs.clone()));
        let mut second = first.at(stop).resume([owner(50 * HOUR - stop)]);
        let last = reloaded(second.at(8 * DAY - stop), |_| {});
        assert_eq!(rows(&last, question()), expected, "stopped at {stop}");
        assert_eq!(rows(&last, by(&[Dimension::Queue])), ["a: 1 144 432 400", "b: 1 144 0 0"]);
    }
}

#[test]
fn days_turn_in_the_configured_zone_and_a_job_counts_once_in_each_row() {
    let docs = [
        configured(json!({"timeZone": "Asia/Kolkata"})),
        queue("a", 2),
        job("j", "a", 2).runs_for(DAY),
    ];
    let mut cluster = Cluster::new(docs);
    assert_eq!(
        rows(cluster.at(3 * DAY), by(&[Dimension::Day])),
        ["2026-01-01: 1 37 0 0", "2026-01-02: 1 11 0 0"]
    );
    assert_eq!(rows(&cluster, by(&[Dimension::Month])), ["2026-01: 1 48 0 0"]);
    assert_eq!(cluster.usage_of(&by(&[Dimension::Day])).total.jobs, 1);
}

#[test]
fn a_job_that_waits_for_days_between_two_runs_counts_in_each_period_that_it_ran_in() {
    let jobs =
        [job("wide", "a", 8).runs_for(2 * HOUR), job("owner", "b", 6).at(HOUR).runs_for(3 * DAY)];
    let mut cluster = Cluster::new(queues().into_iter().chain(jobs));
    let dump = reloaded(cluster.at(6 * DAY), |_| {});
    let of_a = |from| rows(&dump, between(from, "", &[Dimension::Queue]))[0].clone();
    assert_eq!([of_a(""), of_a("2026-01-03T00:00:00Z")], ["a: 1 4 12 8", "a: 1 4 12 0"]);
}

#[test]
fn bounds_within_a_stored_day_move_back_so_that_no_hour_is_billed_twice() {
    let mut cluster = Cluster::new([queue("a", 2), job("j", "a", 1).runs_for(3 * DAY)]);
    let dump = reloaded(cluster.at(4 * DAY), |_| {});
    let noon = "2026-01-02T12:00:00Z";
    let [first, second] =
        [between("", noon, &[]), between(noon, "", &[])].map(|it| dump.usage_of(&it));
    assert_eq!((first.total.gpu_hours, second.total.gpu_hours), (24.0, 48.0));
    assert_eq!((&*first.to, &*second.from), ("2026-01-02T00:00:00Z", "2026-01-02T00:00:00Z"));
}

#[test]
fn owned_borrowed_and_lost_hours_have_their_own_prices() {
    let mut cluster = contested();
    cluster.at(9 * HOUR);
    let cost = |prices| cluster.usage_of(&UsageQuestion { prices, ..by(&[]) }).total.cost;
    let (general, borrowed, lost) =
        (vec![(None, 2.0)], vec![(Some("h100".into()), 1.0)], vec![(None, 0.0)]);
    assert_eq!(cost(Prices { general: general.clone(), ..Prices::default() }), Some(60.0));
    assert_eq!(
        cost(Prices { general, borrowed: borrowed.clone(), lost, ..Prices::default() }),
        Some(32.0)
    );
    assert_eq!(cost(Prices { borrowed, ..Prices::default() }), None);
}

#[test]
fn hours_go_by_user_and_by_the_label_of_the_namespace_before_that_of_the_job() {
    let meta = |user, centre| json!({"metadata": {"annotations": {"quotum.dev/created-by": user}, "labels": {"centre": centre, "project": "x"}}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"centre": "4711"}}});
    let docs = [
        configured(json!({"ledger": {"labels": ["centre", "project"]}})),
        Doc(namespace),
        queue("a", 8),
        job("j", "a", 2).with(meta("ana", "other")).runs_for(HOUR),
    ];
    let mut cluster = Cluster::with_trace(
        docs,
        &[("jobs.csv", "queue,submit,duration,gpus,user\ndefault/a,0,1h,3,bo\n")],
    );
    let labels = ["centre", "project"].map(|it| Dimension::Label(it.into()));
    let question = by(&[[Dimension::User].as_slice(), &labels].concat());
    assert_eq!(rows(cluster.at(2 * HOUR), question), ["ana 4711 x: 1 2 0 0", "bo 4711: 1 3 0 0"]);
}

#[test]
fn a_queue_that_changes_its_cohort_is_billed_to_each_for_its_time() {
    let moved = queue("a", 2).spec(json!({"cohortName": "other"})).at(HOUR);
    let mut cluster = Cluster::new([queue("a", 2), moved, job("j", "a", 2).runs_for(3 * HOUR)]);
    assert_eq!(
        rows(cluster.at(4 * HOUR), by(&[Dimension::Cohort])),
        ["all: 1 2 0 0", "other: 1 4 0 0"]
    );
    assert_eq!(cluster.usage_of(&by(&[Dimension::Cohort])).total.jobs, 1);
}

#[test]
fn a_page_that_is_damaged_missing_or_newer_is_a_gap_and_is_carried_on_unchanged() {
    let mut cluster = Cluster::new([queue("a", 2), job("j", "a", 1).runs_for(3 * DAY)]);
    cluster.at(4 * DAY);
    let is_second = |it: &Value| it["data"]["from"] == "2026-01-02T00:00:00Z";
    for (patch, said) in [
        (json!({"binaryData": {"page.json.gz": "AAAA"}}), "is damaged"),
        (json!({"data": {"format": "2"}}), "needs a newer quotum"),
        (json!({"metadata": {"labels": null}}), "missing"),
    ] {
        let mut dump = reloaded(&cluster, |all| {
            all.iter_mut().filter(|it| is_second(it)).for_each(|it| json_patch::merge(it, &patch));
        });
        let before = dump.objects().into_iter().find(is_second);
        let usage = dump.at(DAY).usage_of(&by(&[Dimension::Queue]));
        let gaps: Vec<_> =
            usage.gaps.iter().map(|it| (&it.from[..10], &it.to[..10], it.cause)).collect();
        assert_eq!(gaps, [("2026-01-02", "2026-01-03", GapCause::Unreadable)]);
        assert_eq!((usage.total.gpu_hours, usage.rows[0].gap_seconds), (48.0, 86_400.0));
        assert!(dump.unknown_of_usage().contains(said), "{}", dump.unknown_of_usage());
        assert_eq!(dump.objects().into_iter().find(is_second), before);
    }
}

#[test]
fn the_time_before_a_ledger_began_comes_from_the_workloads_and_says_so() {
    let mut old = Cluster::new([
        queue("a", 4),
        job("done", "a", 1).runs_for(HOUR),
        job("long", "a", 2).runs_for(5 * HOUR),
    ]);
    let late = configured(json!({}));
    let mut young =
        Cluster::new([late, queue("a", 4).at(0), job("other", "a", 1).at(2 * HOUR).runs_for(HOUR)]);
    let ledger: Vec<_> =
        young.at(6 * HOUR).objects().into_iter().filter(|it| it["kind"] == "ConfigMap").collect();
    // The Workloads are a day older than the ledger.
    let text = old.at(30 * HOUR).without_ledger().at(0).dump().to_string();
    let text = text.replace("2026-01-01", "2025-12-31").replace("2026-01-02", "2026-01-01");
    let mut dump: Value = serde_json::from_str(&text).expect("it is still JSON");
    let items = dump["items"].as_array_mut().expect("a list");
    items.retain(|it| it["kind"] != "ConfigMap");
    items.extend(ledger);
    let mut both = Cluster::load(vec![dump], &[]);
    assert_eq!(
        rows(both.at(0), by(&[Dimension::Day])),
        ["2025-12-31: 2 11 0 0", "2026-01-01: 1 1 0 0"]
    );
    assert!(
        both.unknown_of_usage()
            .starts_with("The ledger begins at 2026-01-01T00:00:00Z. The hours before")
    );
    assert_eq!(both.usage_of(&by(&[])).gaps[0].cause, GapCause::BeforeLedger);
}

#[test]
fn a_dump_keeps_thirteen_whole_months() {
    let mut cluster = Cluster::new([queue("a", 1), job("j", "a", 1)]);
    let usage = reloaded(cluster.at(500 * DAY), |all| all.retain(|it| it["kind"] == "ConfigMap"))
        .usage_of(&by(&[Dimension::Month]));
    assert_eq!((&*usage.from, &*usage.to), ("2026-04-01T00:00:00Z", "2027-05-16T00:00:00Z"));
    assert_eq!((usage.rows.len(), usage.total.jobs, usage.gaps.len()), (14, 1, 0));
}

#[test]
fn used_unqueued_and_idle_hours_add_up_to_the_nodes() {
    let status = json!({"allocatable": {GPU: 8, "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]});
    let labels = json!({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}, "status": status});
    let meta = json!({"name": "part", "labels": {"tensor-fusion.ai/enabled": "true"}, "annotations": {"tensor-fusion.ai/compute-percent-request": "25", "tensor-fusion.ai/vram-request": "1Gi"}});
    let mut spec = pod_spec(json!({}));
    spec["nodeName"] = json!("n");
    let part = Doc(json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}))
        .deleted_at(2 * HOUR);
    let mut cluster =
        Cluster::new([Doc(node), queue("a", 8), part, job("j", "a", 3).runs_for(HOUR)]);
    let hardware = cluster.at(4 * HOUR).usage_of(&by(&[])).hardware.expect("there is a Node");
    let hours = [
        hardware.gpu_hours,
        hardware.used_gpu_hours,
        hardware.unqueued_gpu_hours,
        hardware.idle_gpu_hours,
    ];
    assert_eq!(hours, [32.0, 3.0, 0.5, 28.5]);
}

#[test]
fn a_job_that_runs_again_on_another_model_counts_once_unless_the_rows_go_by_model() {
    let flavor =
        |name, gpus| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
    let groups = |gpus| json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor("h100", gpus), flavor("a100", 2)]}]});
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "a100", json!({})),
        queue("a", 0).spec(groups(2)),
        queue("a", 0).spec(groups(0)).spec(json!({"stopPolicy": "HoldAndDrain"})).at(HOUR),
        queue("a", 0).spec(groups(0)).at(2 * HOUR),
        job("j", "a", 2).runs_for(DAY),
    ]);
    let dump = reloaded(cluster.at(3 * DAY), |_| {});
    assert_eq!(rows(&dump, by(&[Dimension::Cohort])), ["all: 1 48 0 2"]);
    assert_eq!(rows(&dump, by(&[Dimension::Model])), ["a100: 1 48 0 0", "h100: 1 0 0 2"]);
}

#[test]
fn a_new_time_zone_moves_no_day_to_another_month() {
    let zone = |name| configured(json!({"timeZone": name}));
    let mut berlin = Cluster::new([zone("Europe/Berlin"), queue("a", 1), job("j", "a", 1)]);
    let mut new_york = berlin.at(70 * DAY).resume([zone("America/New_York")]);
    let months = rows(new_york.at(DAY), by(&[Dimension::Month]));
    assert_eq!(months[..2], ["2026-01: 1 743 0 0", "2026-02: 1 672 0 0"]);
    let february = between("2026-02-01T05:00:00Z", "2026-03-01T05:00:00Z", &[Dimension::Month]);
    assert_eq!(rows(&new_york, february), ["2026-02: 1 672 0 0"]);
    assert!(new_york.unknown_of_usage().contains("turned in another time zone"));
}

#[test]
fn a_job_whose_first_page_is_missing_still_counts() {
    let mut cluster = Cluster::new([queue("a", 1), job("j", "a", 1).runs_for(2 * DAY)]);
    let dump = reloaded(cluster.at(3 * DAY), |all| {
        all.retain(|it| it["data"]["from"] != "2026-01-01T00:00:00Z");
    });
    assert_eq!(rows(&dump, by(&[Dimension::Queue])), ["a: 1 24 0 0"]);
}
