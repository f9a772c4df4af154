//! Quota with dates.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::policies::{evictable, full, policy, starts};

fn time(second: i64) -> String {
    let first: Timestamp = "2026-01-01T00:00:00Z".parse().expect("a time");
    (first + SignedDuration::from_secs(second)).to_string()
}

/// A grant from the ClusterQueue `lender`, between two seconds of the run.
pub fn grant(name: &str, to: &str, gpus: i64, (start, end): (i64, i64)) -> Doc {
    let [start, end] = [start, end].map(time);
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
    assert_eq!(found_at(cluster.at(90), 120, |it| it).at(60).running(), ["paper"]);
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

/// A cluster as a new controller finds it at a second of the run, after an `edit` of its objects while none ran.
fn found_at(cluster: &Cluster, second: i64, edit: impl Fn(Doc) -> Doc) -> Cluster {
    let taken = json!({"annotations": {"quotum.dev/snapshot-taken-at": time(second)}});
    let items: Vec<_> = cluster.objects().into_iter().map(|it| edit(Doc(it)).0).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": taken, "items": items});
    Cluster::load(vec![list], &[])
}

fn patch_of(kind: &str, name: &str, patch: Value) -> impl Fn(Doc) -> Doc {
    move |doc| match doc.0["kind"] == kind && doc.0["metadata"]["name"] == name {
        true => doc.with(patch.clone()),
        false => doc,
    }
}

fn deletion_at(second: i64) -> impl Fn(Doc) -> Doc {
    patch_of("QuotaGrant", "g", json!({"metadata": {"deletionTimestamp": time(second)}}))
}

fn pending_gpus(cluster: &Cluster) -> Value {
    cluster.get("QuotaGrant", "g")["status"]["pendingTransfers"][0]["resource"]["quantity"].clone()
}

/// Two victims of `lender` stop 10 and 30 seconds after the start, and two jobs of `team` wait for their GPUs.
fn slow_victims() -> Cluster {
    granted([
        job("quick", "lender", 4).stops_in(10),
        job("slow", "lender", 4).stops_in(30),
        job("first", "team", 4).at(1).stops_in(20),
        job("second", "team", 4).at(2).stops_in(40),
    ])
}

#[test]
fn another_tree_gets_the_quota_as_the_victims_stop() {
    let mut cluster = slow_victims();
    assert_eq!(pending_gpus(cluster.at(109)), "8");
    let message = cluster.pending_message("first");
    assert!(message.contains("evicted for QuotaGrant g have stopped"), "{message}");
    assert_eq!(pending_gpus(cluster.at(110)), "4");
    assert_eq!(pending_gpus(cluster.at(130)), Value::Null);
    assert_eq!(starts(&mut cluster), "quick@0x slow@0x first@110x second@130x");
}

#[test]
fn the_source_gets_its_quota_back_as_the_recipients_jobs_stop() {
    let mut cluster = slow_victims();
    for (second, expected) in [(219, 0), (220, 1), (239, 1), (240, 2)] {
        let reserving = &cluster.at(second).get("ClusterQueue", "lender")["status"];
        assert_eq!(reserving["reservingWorkloads"].as_i64().unwrap_or(0), expected, "at {second}");
    }
}

#[test]
fn a_new_controller_goes_on_withholding_what_a_victim_still_uses() {
    for (second, queue) in [(115, "team"), (225, "lender")] {
        let mut cluster = slow_victims();
        let mut restarted = found_at(cluster.at(second), second, |it| it);
        let holders =
            |it: &Cluster| it.get("ClusterQueue", queue)["status"]["reservingWorkloads"].take();
        assert_eq!(holders(restarted.at(1)), 1, "at {second}");
        assert_eq!(pending_gpus(&restarted), "4");
        assert_eq!(holders(restarted.at(45)), 2, "at {second}");
    }
}

#[test]
fn quota_that_goes_back_and_on_to_a_third_tree_waits_for_the_first_recipient() {
    let mut cluster = granted([
        alone(queue("third", 0)),
        grant("h", "third", 8, (200, 300)),
        job("paper", "team", 8).stops_in(20),
        full("next", "third", 8, 10),
    ]);
    assert_eq!(starts(&mut cluster), "paper@100x next@220");
}

#[test]
fn nobody_is_evicted_for_quota_that_is_withheld() {
    let mut cluster = Cluster::new([
        alone(queue("lender", 16)),
        alone(queue("team", 0)),
        alone(queue("third", 0)),
        grant("g", "team", 8, (100, 200)),
        grant("h", "third", 8, (205, 300)),
        job("own", "lender", 8).runs_for(500),
        job("paper", "team", 8).stops_in(20),
        full("next", "third", 8, 10),
    ]);
    assert_eq!(starts(&mut cluster), "own@0 paper@100x next@220");
}

#[test]
fn a_victim_that_outlasts_the_grant_keeps_only_its_own_gpus_from_both_sides() {
    let mut cluster = Cluster::new([
        alone(queue("lender", 8)),
        policy(alone(queue("team", 0)), "reserve-after", "10s"),
        grant("g", "team", 8, (100, 200)),
        job("stuck", "lender", 2).runs_for(2_000_000).stops_in(1_000_000),
        full("whole", "team", 8, 50),
        full("rest", "lender", 6, 10).at(150),
    ]);
    assert_eq!(pending_gpus(cluster.at(199)), "2");
    assert_eq!(starts(&mut cluster), "whole@-1 stuck@0x rest@200");
}

#[test]
fn the_recipient_waits_only_for_the_victims_when_the_givers_quota_is_lowered() {
    let mut cluster = Cluster::new([
        alone(queue("lender", 16)),
        alone(queue("team", 0)),
        grant("g", "team", 8, (100, 900)),
        job("kept", "lender", 8).runs_for(2000),
        job("quick", "lender", 4).at(1).stops_in(10),
        job("slow", "lender", 4).at(2).stops_in(30),
        job("first", "team", 4).at(3).runs_for(100),
        job("second", "team", 4).at(4).runs_for(100),
        alone(queue("lender", 10)).at(105),
    ]);
    assert_eq!(pending_gpus(cluster.at(109)), "8");
    assert_eq!(pending_gpus(cluster.at(110)), "4");
    let mut restarted = found_at(cluster.at(115), 115, |it| it);
    assert_eq!(pending_gpus(restarted.at(1)), "4");
    assert_eq!(restarted.at(45).running(), ["first", "kept", "second"]);
    assert_eq!(pending_gpus(cluster.at(130)), Value::Null);
    assert_eq!(starts(&mut cluster), "kept@0 quick@1x slow@2x first@110 second@130");
}

#[test]
fn a_grant_that_is_deleted_stays_until_its_quota_is_back() {
    let mut cluster = Cluster::new([
        alone(queue("lender", 8)),
        alone(queue("team", 0)),
        grant("g", "team", 8, (100, 900)).deleted_at(150),
        job("paper", "team", 8).stops_in(20),
        full("next", "lender", 8, 10).at(120),
    ]);
    assert_eq!(phase(cluster.at(169), "g"), "Ended");
    assert_eq!(cluster.at(170).get("QuotaGrant", "g"), Value::Null);
    assert_eq!(starts(&mut cluster), "paper@100x next@170");
}

#[test]
fn only_a_grant_that_has_yet_to_end_has_the_finalizer() {
    let mut cluster = granted([]);
    let finalizers = |it: &Cluster| it.get("QuotaGrant", "g")["metadata"]["finalizers"].take();
    assert_eq!(finalizers(cluster.at(0)), json!(["quotum.dev/return-quota"]));
    assert_eq!(finalizers(cluster.at(200)), Value::Null);
}

#[test]
fn a_new_controller_takes_back_the_quota_of_a_grant_that_was_deleted_or_edited_meanwhile() {
    let jobs = [
        alone(queue("other", 0)),
        job("paper", "team", 8).stops_in(20),
        full("next", "lender", 8, 10).at(110),
    ];
    let mut cluster = granted(jobs);
    let mut deleted = found_at(cluster.at(120), 130, deletion_at(125));
    assert_eq!(deleted.at(19).get("Workload", "next")["status"]["admission"], Value::Null);
    assert_eq!(deleted.at(20).running(), ["next"]);
    assert_eq!(deleted.get("QuotaGrant", "g"), Value::Null);

    let for_other = patch_of("QuotaGrant", "g", json!({"spec": {"clusterQueue": "other"}}));
    let mut edited = found_at(&cluster, 130, for_other);
    assert_eq!(pending_gpus(edited.at(19)), "8");
    assert_eq!(edited.at(20).evictions("paper"), 1);
}

#[test]
fn a_lowered_quota_evicts_nobody_beside_a_grant_that_moves_nothing() {
    let lowered = alone(queue("team", 0)).0["spec"].take();
    let lower = patch_of("ClusterQueue", "team", json!({"spec": lowered}));
    // The grant is deleted before its start, and after its end.
    for second in [50, 250] {
        let mut cluster = Cluster::new([
            alone(queue("lender", 8)),
            alone(queue("team", 4)),
            grant("g", "team", 8, (100, 200)),
            job("own", "team", 4),
            job("next", "lender", 8).at(210),
        ]);
        let mut found = found_at(cluster.at(second), 260, |it| deletion_at(second)(lower(it)));
        assert!(found.at(60).running().contains(&"own".into()), "at {second}");
        assert_eq!(found.evictions("own"), 0);
        assert_eq!(found.get("QuotaGrant", "g"), Value::Null);
    }
}

/// Four queues of 4 GPUs in three trees, with grants between them and jobs that are slow to stop.
fn random_trees(seed: u64) -> Cluster {
    let (mut rng, queues) = (fastrand::Rng::with_seed(seed), ["a", "b", "c", "d"]);
    let mut docs =
        vec![queue("a", 4).reclaiming(), queue("b", 4), alone(queue("c", 4)), alone(queue("d", 4))];
    if rng.bool() {
        docs = docs.into_iter().map(|it| policy(it, "reserve-after", "5s")).collect();
    }
    for index in 0..5 {
        let (to, start) = (rng.usize(..4), 10 * rng.i64(1..6));
        let from = match rng.u8(..4) {
            0 => json!({"kind": "Cohort", "name": "all"}),
            _ => json!({"name": queues[(to + rng.usize(1..4)) % 4]}),
        };
        let period = (start, start + 10 * rng.i64(1..4));
        let grant = grant(&format!("g{index}"), queues[to], rng.i64(1..=4), period)
            .spec(json!({"from": from, "leadTime": "0s"}));
        docs.push(if rng.u8(..4) == 0 { grant.deleted_at(start + 5) } else { grant });
    }
    for index in 0..20 {
        let job = job(&format!("j{index}"), queues[index % 4], rng.i64(1..=3));
        docs.push(job.at(5 * rng.i64(0..5)).stops_in(5 * rng.i64(0..6)));
    }
    Cluster::new(docs)
}

#[test]
fn a_source_keeps_the_rest_of_its_quota_against_reserved_starts_that_exceed_the_grant() {
    let waiting = ["w1", "w2", "w3"].map(|it| job(it, "team", 2).at(2));
    let docs = [
        queue("lender", 3),
        policy(queue("team", 3), "reserve-after", "0s"),
        grant("g", "team", 1, (0, 1000)),
        job("endless", "team", 2),
        job("large", "team", 5).at(1),
        full("own", "lender", 2, 50).at(10),
    ];
    assert_eq!(Cluster::new(docs.into_iter().chain(waiting)).at(10).running(), ["endless", "own"]);
}

#[test]
fn trees_that_exchange_quota_never_hold_more_than_they_have_together() {
    let mut withheld = 0;
    for seed in 0..12 {
        let (mut cluster, mut restarted_at) = (random_trees(seed), 0);
        for second in (5..=130).step_by(5) {
            let objects = cluster.at(second - restarted_at).objects();
            let number = |it: &Value| it.as_str().map_or(0, |it| it.parse().expect("a number"));
            let totals = objects.iter().filter(|it| it["kind"] == "ClusterQueue");
            let totals =
                totals.map(|it| &it["status"]["flavorsReservation"][0]["resources"][0]["total"]);
            let held: i64 = totals.map(number).sum();
            assert!(held <= 16, "seed {seed}: {held} GPUs are held at {second}");
            let pending =
                objects.iter().filter(|it| it["status"]["pendingTransfers"].is_array()).count();
            assert!(pending == 0 || second < 130, "seed {seed}: quota is withheld for good");
            withheld += pending;
            if second == 25 + 5 * seed as i64 % 50 {
                (cluster, restarted_at) = (found_at(&cluster, second, |it| it), second);
            }
        }
    }
    assert!(withheld > 0);
}
