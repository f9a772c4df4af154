//! Reserved starts through a restart that comes while victims are stopping.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use crate::cluster::*;
use crate::policies::{evictable, full, limited, policy};
use crate::racks::{HOST, IN_RACK, gang, levels, node};

#[test]
fn a_job_that_waits_for_its_victim_keeps_its_start() {
    let mut cluster = Cluster::new([
        policy(queue("q", 8), "reserve-after", "10s"),
        full("first", "q", 4, 100),
        full("large", "q", 8, 50).at(1),
        full("next", "q", 6, 50).at(2),
        evictable(job("slow", "q", 4)).at(20).stops_in(30),
    ]);
    for second in [100, 110, 129] {
        let mut resumed = cluster.at(second).resume([]);
        assert_eq!(resumed.at(130 - second).running(), ["large"], "from {second}");
        assert_eq!(resumed.at(180 - second).running(), ["next"], "from {second}");
    }
}

/// Queues of one cohort, and jobs that have all arrived after 40 seconds. Odd seeds have a topology.
fn random_cluster(seed: u64) -> Cluster {
    let mut rng = Rng::with_seed(seed);
    let names = &["a", "b", "c"][..rng.usize(1..=3)];
    let mut docs = Vec::new();
    for name in names {
        let doc = queue(name, 12 / names.len() as i64);
        let doc = if rng.bool() { doc.reclaiming() } else { doc };
        let doc = if rng.bool() { doc.preempting() } else { doc };
        let doc = policy(doc, "min-run-time", ["0s", "0s", "40s"][rng.usize(..3)]);
        docs.push(policy(doc, "reserve-after", "10s"));
    }
    if seed % 2 == 1 {
        docs.extend(levels(&["rack", HOST]));
        docs.extend([node("n1", "r1", 4), node("n2", "r1", 4), node("n3", "r2", 4)]);
    }
    for index in 0..12 {
        let (name, gpus, seconds) = (format!("j{index}"), rng.i64(1..=8), 10 * rng.i64(2..12));
        let queue = json!({"kueue.x-k8s.io/queue-name": names[rng.usize(..names.len())]});
        let doc = gang(&name, gpus, &[IN_RACK][..seed as usize % 2]);
        let doc = doc.with(json!({"metadata": {"labels": queue}})).runs_for(seconds);
        let doc = match rng.u8(..6) {
            0 | 1 => evictable(doc),
            2 => limited(doc, seconds).high(),
            _ => limited(doc, seconds),
        };
        docs.push(doc.at(3 * index).stops_in(rng.i64(5..30)));
    }
    Cluster::new(docs)
}

#[test]
fn the_next_reserved_start_is_made_at_the_same_time_after_a_restart() {
    let (mut compared, mut differing) = (0, Vec::new());
    let n: u64 = std::env::var("N").map_or(40, |it| it.parse().unwrap());
    let from: u64 = std::env::var("F").map_or(0, |it| it.parse().unwrap());
    for seed in from..n {
        let mut cluster = random_cluster(seed);
        let Some(moment) = (40..400).step_by(4).find(|at| cluster.at(*at).has_stopping_victim())
        else {
            continue;
        };
        let mut waiting: BTreeSet<_> = cluster.reserved_starts().into_iter().collect();
        let mut resumed = cluster.resume([]);
        if std::env::var("V").is_ok() { std::fs::write("/tmp/c/dump.json", json!({"apiVersion":"v1","kind":"List","items":cluster.objects()}).to_string()).unwrap(); println!("{moment} {:?}\n{:?}", cluster.reserved_starts(), resumed.at(0).reserved_starts()); }
        for later in 0..40 {
            let (expected, found) = (cluster.at(moment + later).running(), resumed.at(later).running());
            if std::env::var("V").is_ok() { println!("{later} {expected:?} {found:?}"); }
            let late = expected.iter().filter(|it| waiting.remove(*it)).find(|it| !found.contains(it));
            if let Some(late) = late {
                differing.push((seed, moment + later, late.clone()));
                break;
            }
        }
        compared += 1;
    }
    assert_eq!(differing, [], "{} of {compared}", differing.len());
    assert!(compared > 20, "only {compared} restarts were compared");
}
