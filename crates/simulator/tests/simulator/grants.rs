//! Quota with dates.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::cluster::*;
use crate::policies::{evictable, full, policy, starts};

/// A grant from the ClusterQueue `lender`, between two seconds of the run.
pub fn grant(name: &str, to: &str, gpus: i64, (start, end): (i64, i64)) -> Doc {
    let first: Timestamp = "2026-01-01T00:00:00Z".parse().expect("a time");
    let [start, end] = [start, end].map(|it| (first + SignedDuration::from_secs(it)).to_string());
    let spec = json!({
        "clusterQueue": to, "from": {"kind": "ClusterQueue", "name": "lender"},
        "start": start, "end": end, "leadTime": "50s",
        "resources": [{"flavor": "h100", "name": GPU, "quantity": gpus}],
    });
    object("quotum.dev/v1alpha1", "QuotaGrant", name, json!({"spec": spec}))
}

fn alone(queue: Doc) -> Doc {
    queue.spec(json!({"cohortName": null}))
}

/// All 8 GPUs of `lender` go to `team` from 100 to 200. Neither can borrow.
fn granted(more: impl IntoIterator<Item = Doc>) -> Cluster {
    let docs =
        [alone(queue("lender", 8)), alone(queue("team", 0)), grant("g", "team", 8, (100, 200))];
    Cluster::new(docs.into_iter().chain(more))
}

fn phase(cluster: &Cluster, grant: &str) -> String {
    cluster.get("QuotaGrant", grant)["status"]["phase"].as_str().unwrap_or_default().into()
}

#[test]
fn the_gpus_are_free_at_the_start() {
    let mut cluster = granted([
        job("early", "lender", 2).runs_for(150),
        full("too-long", "lender", 2, 100).at(1),
        full("short", "lender", 2, 40).at(60),
        job("unlimited", "lender", 1).runs_for(10).at(60),
        evictable(job("spare", "lender", 2)).runs_for(150).at(60),
        full("paper", "team", 8, 100).at(70),
    ]);
    assert_eq!(
        starts(&mut cluster),
        "early@0x short@60 spare@60x paper@100 too-long@200 unlimited@200"
    );
}

#[test]
fn the_quota_goes_back_at_the_end() {
    let mut cluster = granted([
        full("too-long", "team", 4, 100).at(150),
        job("unlimited", "team", 4).at(150),
        full("next", "lender", 8, 10).at(160),
    ]);
    assert_eq!(starts(&mut cluster), "too-long@-1 unlimited@150x next@200");
}

#[test]
fn the_phase_follows_the_clock_and_no_queue_is_edited() {
    let mut cluster = granted([]);
    let before = cluster.at(0).get("ClusterQueue", "lender")["spec"].take();
    for (second, expected) in [(99, "Scheduled"), (100, "Active"), (199, "Active"), (200, "Ended")]
    {
        assert_eq!(phase(cluster.at(second), "g"), expected);
        assert_eq!(cluster.get("ClusterQueue", "lender")["spec"], before);
    }
}

#[test]
fn a_job_runs_on_through_two_grants_that_meet() {
    let mut cluster = granted([grant("h", "team", 8, (200, 300)), full("paper", "team", 8, 200)]);
    assert_eq!(starts(&mut cluster), "paper@100");
}

#[test]
fn deleting_an_active_grant_ends_it() {
    let queues = [alone(queue("lender", 8)), alone(queue("team", 0))];
    let rest = [
        grant("g", "team", 8, (100, 900)).deleted_at(150),
        job("paper", "team", 8),
        full("next", "lender", 8, 10).at(120),
    ];
    assert_eq!(starts(&mut Cluster::new([&queues[..], &rest].concat())), "paper@100x next@150");
}

#[test]
fn a_grant_that_overlaps_is_rejected_until_there_is_room() {
    let mut cluster = Cluster::new([
        queue("lender", 8),
        queue("a", 0),
        queue("b", 0),
        grant("older", "a", 6, (100, 200)).deleted_at(50),
        grant("overlaps", "b", 3, (199, 300)).at(1),
        grant("fits", "b", 2, (150, 300)).at(2),
    ]);
    let phases = |cluster: &Cluster| ["overlaps", "fits"].map(|it| phase(cluster, it));
    assert_eq!(phases(cluster.at(10)), ["Rejected", "Scheduled"]);
    let rejected = cluster.get("QuotaGrant", "overlaps");
    assert_eq!(condition(&rejected, "Accepted")["reason"], "InsufficientQuota");
    assert_eq!(phases(cluster.resume([]).at(1)), ["Rejected", "Scheduled"]);
    assert_eq!(phases(cluster.at(50)), ["Scheduled", "Scheduled"]);
}

#[test]
fn a_cohort_gives_the_quota_of_its_queues_and_minimum_run_times_do_not_hold() {
    let mut cluster = Cluster::new([
        policy(kueue("Cohort", "all", json!({})), "min-run-time", "1h"),
        queue("a", 4),
        queue("b", 4),
        queue("team", 0),
        grant("g", "team", 4, (100, 200)).spec(json!({"from": {"kind": "Cohort", "name": "all"}})),
        job("a1", "a", 2),
        job("b1", "b", 2),
        job("a2", "a", 2).at(1),
        job("b2", "b", 2).at(1),
        job("paper", "team", 4).at(110).runs_for(10),
    ]);
    assert_eq!(cluster.at(100).running(), ["a1", "b1"]);
    assert_eq!(cluster.at(110).running(), ["a1", "b1", "paper"]);
    assert_eq!(cluster.at(200).running(), ["a1", "a2", "b1", "b2"]);
}

#[test]
fn a_new_controller_evicts_for_a_grant_that_has_begun_meanwhile() {
    let mut cluster = granted([job("early", "lender", 8), job("paper", "team", 8)]);
    let taken = json!({"annotations": {"quotum.dev/snapshot-taken-at": "2026-01-01T00:02:00Z"}});
    let items = cluster.at(90).objects();
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": taken, "items": items});
    assert_eq!(Cluster::load(vec![list], &[]).at(60).running(), ["paper"]);
}

#[test]
fn a_recipient_whose_own_quota_is_in_use_gets_the_whole_grant() {
    let mut cluster = Cluster::new([
        queue("lender", 8),
        queue("team", 8),
        grant("g", "team", 8, (100, 200)),
        job("own", "team", 8),
        job("early", "lender", 8),
        full("paper", "team", 8, 50).at(100),
    ]);
    assert_eq!(starts(&mut cluster), "early@0x own@0 paper@100");
}

#[test]
fn reserved_starts_keep_their_order_when_a_grant_starts() {
    let pool = policy(kueue("Cohort", "all", json!({})), "reserve-after", "10s")
        .quota(&[(GPU, json!(16))]);
    let mut cluster = Cluster::new([
        pool,
        queue("a", 0),
        queue("b", 0),
        queue("team", 0),
        grant("g", "team", 8, (120, 180)).spec(json!({"from": {"kind": "Cohort", "name": "all"}})),
        full("large", "a", 16, 100).at(50),
        evictable(full("spare", "b", 8, 500)).at(80),
        full("small", "b", 1, 200).at(90),
    ]);
    assert_eq!(starts(&mut cluster), "spare@80x large@180 small@280");
}
