//! Reserved starts through a restart that comes while victims are stopping, or with edits of the nodes.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use crate::cluster::*;
use crate::policies::{evictable, full, limited, policy};
use crate::racks::{HOST, IN_RACK, gang, levels, node, placed, racks, tainted};
use crate::seeds::seeds;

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

/// A restart tries every job again, so an older job may get the room of one that is evictable.
fn is_evictable(cluster: &Cluster, job: &str) -> bool {
    cluster.get("Job", job)["metadata"]["annotations"]["quotum.dev/evictable"] == "true"
}

#[test]
fn a_restart_while_victims_stop_delays_no_promised_start() {
    let mut compared = 0;
    for seed in seeds("RESTART_SEEDS", (0..100).chain([1794])) {
        let mut cluster = random_cluster(seed);
        let Some(moment) = (40..400).step_by(4).find(|at| cluster.at(*at).has_stopping_victim())
        else {
            continue;
        };
        let (mut resumed, mut waiting) = (cluster.resume([]), cluster.promised());
        waiting.retain(|(job, _)| !is_evictable(&cluster, job));
        let (mut due, mut started) = (Vec::new(), BTreeSet::new());
        // Slow victims and owners make a start late without a restart too.
        for later in 0.. {
            let running = cluster.at(moment + later).running();
            let begun = waiting.extract_if(.., |(job, _)| later < 40 && running.contains(job));
            due.extend(begun.inspect(|_| compared += 1));
            started.extend(resumed.at(later).running());
            due.retain(|(job, _)| !started.contains(job));
            let late = due.iter().find(|(_, promised)| *promised <= later);
            assert_eq!(late, None, "seed {seed}, {later} s after a restart at {moment} s");
            if later >= 40 && due.is_empty() {
                break;
            }
        }
    }
    assert!(compared > 20, "only {compared} starts were compared");
}

#[test]
fn the_nodes_of_a_reserved_start_are_chosen_again_if_they_were_edited_while_nobody_led() {
    let timed = |doc, seconds| limited(doc, seconds).runs_for(seconds);
    let docs = [
        policy(queue("q", 100), "reserve-after", "10s"),
        timed(gang("first", 8, &[IN_RACK]), 100),
        timed(gang("second", 8, &[IN_RACK]), 200),
        timed(gang("large", 8, &[IN_RACK]), 50).at(1),
    ];
    let mut cluster = racks(&[("n1", "r1", 4), ("n2", "r1", 4), ("n3", "r2", 8)], docs);
    assert_eq!(placed(cluster.at(30), "first"), "n1:4 n2:4");
    let untolerated = json!({"nodeTaints": [{"key": "repair", "effect": "NoSchedule"}]});
    let [_, flavor] = levels(&["rack", HOST]);
    for (edit, expected) in [
        (node("n2", "r1", 4), [("n1:4 n2:4", 70)].as_slice()),
        (tainted(node("n2", "r1", 4), "NoSchedule"), &[("", 169), ("n3:8", 170)]),
        (node("n2", "r3", 4), &[("", 169), ("n3:8", 170)]),
        (flavor.spec(untolerated), &[("", 70), ("", 170)]),
    ] {
        let mut restarted = cluster.restart([edit]);
        for (nodes, second) in expected {
            assert_eq!(placed(restarted.at(*second), "large"), *nodes, "at {second}");
        }
    }
}
