//! GPU-hours.

use quotum_answers::{Prices, UsageQuestion};
use quotum_views::Dimension;
use serde_json::json;

use crate::cluster::*;

pub const HOUR: i64 = 3600;

/// For each row: its names, then its jobs and its hours owned, borrowed and lost.
pub fn rows(cluster: &Cluster, question: UsageQuestion) -> Vec<String> {
    let usage = cluster.usage_of(&question);
    let rows = usage.rows.iter().map(|row| {
        let names: Vec<_> = usage.by.iter().filter_map(|it| row.name(it)).collect();
        let it = &row.hours;
        format!(
            "{}: {} {} {} {}",
            names.join(" "),
            it.jobs,
            it.owned_gpu_hours,
            it.borrowed_gpu_hours,
            it.lost_gpu_hours
        )
    });
    rows.collect()
}

pub fn by(dimensions: &[Dimension]) -> UsageQuestion {
    UsageQuestion { by: dimensions.into(), ..UsageQuestion::default() }
}

pub fn queues() -> Vec<Doc> {
    vec![queue("a", 2), queue("b", 6).reclaiming()]
}

/// `a` borrows, loses an hour when `b` takes its quota back, and runs again.
pub fn contested() -> Cluster {
    let jobs =
        [job("wide", "a", 8).runs_for(2 * HOUR), job("owner", "b", 6).at(HOUR).runs_for(HOUR)];
    Cluster::new(queues().into_iter().chain(jobs))
}

#[test]
fn each_hour_is_owned_borrowed_or_lost_alike_for_jobs_and_rows() {
    let expected = ["all a default h100: 1 4 12 8", "all b default h100: 1 6 0 0"];
    assert_eq!(rows(contested().at(9 * HOUR), by(&Dimension::USUAL)), expected);
    let trace = "queue,submit,duration,gpus\ndefault/a,0,2h,8\ndefault/b,1h,1h,6\n";
    assert_eq!(
        rows(
            Cluster::with_trace(queues(), &[("jobs.csv", trace)]).at(9 * HOUR),
            by(&Dimension::USUAL)
        ),
        expected
    );
}

#[test]
fn a_snapshot_gives_the_same_hours_from_its_workloads_alone() {
    for hour in [3, 9] {
        let mut cluster = contested();
        let expected = rows(cluster.at(hour * HOUR), by(&[Dimension::Queue]));
        assert_eq!(rows(cluster.without_ledger().at(0), by(&[Dimension::Queue])), expected);
    }
}

#[test]
fn a_period_cuts_runs_short_and_prices_go_by_model() {
    let question = |prices: &[(Option<&str>, f64)]| UsageQuestion {
        from: "2026-01-01T00:30:00Z".parse().ok(),
        to: "2026-01-01T03:00:00Z".parse().ok(),
        prices: Prices {
            general: prices.iter().map(|(model, price)| (model.map(Into::into), *price)).collect(),
            ..Prices::default()
        },
        ..by(&[Dimension::Cohort])
    };
    let mut cluster = contested().bounded_by(&question(&[]));
    assert_eq!(rows(cluster.at(9 * HOUR), question(&[])), ["all: 2 8 6 4"]);
    let cost = |prices| cluster.usage_of(&question(prices)).total.cost;
    assert_eq!(cost(&[(Some("H100"), 2.0), (None, 1.0)]), Some(36.0));
    assert_eq!(cost(&[(Some("a100"), 2.0)]), None);
}

#[test]
fn namespaces_share_what_their_queue_borrows_as_its_quota_changes() {
    let elsewhere = json!({"metadata": {"namespace": "lab"}});
    let mut cluster = Cluster::new([
        queue("a", 2),
        queue("b", 6),
        kueue("LocalQueue", "a", json!({"clusterQueue": "a"})).with(elsewhere.clone()),
        job("one", "a", 1),
        job("three", "a", 3).with(elsewhere).deleted_at(2 * HOUR),
        queue("a", 4).at(HOUR),
    ]);
    assert_eq!(
        rows(cluster.at(3 * HOUR), by(&[Dimension::Namespace])),
        ["default: 1 2.5 0.5 0", "lab: 1 4.5 1.5 0"]
    );
}

#[test]
fn a_job_that_was_stopped_and_has_not_run_again_keeps_its_hours_in_a_snapshot() {
    let limit = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "7200"}}});
    let drained = queue("a", 2).spec(json!({"stopPolicy": "HoldAndDrain"})).at(2 * HOUR);
    for (how, docs) in [
        ("time limit", vec![job("j", "a", 8).with(limit)]),
        ("drained", vec![job("j", "a", 8), drained]),
        ("preempted", vec![job("j", "a", 8), job("owner", "b", 6).at(2 * HOUR)]),
    ] {
        let from_one =
            || UsageQuestion { from: "2026-01-01T01:00:00Z".parse().ok(), ..by(&Dimension::USUAL) };
        let mut cluster = Cluster::new(queues().into_iter().chain(docs)).bounded_by(&from_one());
        let mut snapshot = cluster.at(5 * HOUR).without_ledger().bounded_by(&from_one());
        snapshot.at(0);
        for cluster in [&cluster, &snapshot] {
            assert_eq!(
                rows(cluster, by(&Dimension::USUAL))[0],
                "all a default h100: 1 0 0 16",
                "{how}"
            );
            assert_eq!(rows(cluster, from_one())[0], "all a default h100: 1 0 0 8", "{how}");
        }
        assert!(!cluster.unknown_of_usage().contains("Workloads"), "{how}");
        assert!(snapshot.unknown_of_usage().contains("runs of 1 job are counted as lost"), "{how}");
    }
}

#[test]
fn a_snapshot_says_what_its_workloads_do_not_record() {
    let flavor = |name| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": 8}]});
    let groups = json!([{"coveredResources": [GPU], "flavors": [flavor("h100"), flavor("a100")]}]);
    let two = queue("a", 0).spec(json!({"resourceGroups": groups}));
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "a100", json!({})),
        two.clone(),
        two.spec(json!({"stopPolicy": "HoldAndDrain"})).at(HOUR),
        queue("gone", 1).deleted_at(2 * HOUR),
        job("drained", "a", 4),
        job("erased", "a", 2),
        job("done", "gone", 2).runs_for(HOUR),
    ]);
    let mut objects = cluster.at(3 * HOUR).objects();
    for it in
        objects.iter_mut().filter(|it| it["metadata"]["ownerReferences"][0]["name"] == "erased")
    {
        json_patch::merge(it, &json!({"status": {"accumulatedPastExecutionTimeSeconds": null}}));
    }
    objects.retain(|it| it["kind"] != "ConfigMap");
    let mut snapshot = Cluster::load(objects, &[]);
    let question = || by(&[Dimension::Queue, Dimension::Model]);
    assert_eq!(rows(snapshot.at(0), question()), ["a: 1 0 0 4", "gone h100: 1 2 0 0"]);
    let prices =
        Prices { general: vec![(Some("h100".into()), 2.0), (None, 1.0)], ..Prices::default() };
    assert_eq!(snapshot.usage_of(&UsageQuestion { prices, ..question() }).total.cost, None);
    let said = snapshot.unknown_of_usage();
    for part in
        ["deleted", "1 job are not counted", "1 job have no model", "1 job all count as owned"]
    {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn a_workload_with_no_job_loses_its_hours_and_its_quota_when_it_is_deactivated() {
    let set = json!({"name": "main", "count": 1, "template": {"spec": pod_spec(json!({GPU: 2}))}});
    let workload =
        kueue("Workload", "w", json!({"queueName": "a", "podSets": [set]})).stops_in(600);
    let inactive = workload.clone().spec(json!({"active": false})).at(HOUR);
    let mut cluster = Cluster::new([queue("a", 2), workload, inactive]);
    assert_eq!(rows(cluster.at(2 * HOUR), by(&[Dimension::Queue])), ["a: 1 0 0 2"]);
}
