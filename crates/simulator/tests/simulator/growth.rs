//! How the engine's work in a simulation grows with the cluster. It is counted in steps, so no time is taken.

use quotum_engine::steps_taken;
use serde_json::json;

use crate::cluster::*;
use crate::racks::*;

/// Ten times the size may take this many times the steps. Quadratic growth gives about 100.
const MAX_GROWTH: u64 = 20;

fn assert_growth(steps: impl Fn(i64) -> u64) {
    let (small, large) = (steps(30), steps(300));
    assert!(large <= MAX_GROWTH * small, "ten times the size takes {large} steps, against {small}");
}

fn nodes(count: i64) -> impl Iterator<Item = Doc> {
    (0..count).map(|it| node(&format!("n{it}"), &format!("r{}", it / 10), 8))
}

/// Rows of two GPUs that arrive at once, and run for different times.
fn trace(rows: i64) -> String {
    let rows = (0..rows).map(|it| format!("q,0,{},2\n", 1000 + it));
    rows.fold("queue,submit,duration,gpus\n".into(), |all, row| all + &row)
}

/// The steps that it takes to play the changes after the first instant, and how many runs they interrupt.
fn play(docs: impl IntoIterator<Item = Doc>, rows: i64, until: i64) -> (u64, u64) {
    let mut cluster = Cluster::with_trace(docs, &[("jobs.csv", &trace(rows))]);
    cluster.at(0);
    let before = steps_taken();
    cluster.at(until);
    (steps_taken() - before, cluster.summary().total.interruptions)
}

#[test]
fn jobs_that_wait_for_nodes_are_not_all_tried_at_each_event() {
    assert_growth(|count| {
        let docs = nodes(count).chain([queue("q", 16 * count)]);
        let (steps, interruptions) = play(docs, 8 * count, 100_000);
        assert_eq!(interruptions, 0);
        steps
    });
}

#[test]
fn a_node_that_loses_gpus_costs_the_same_in_a_larger_cluster() {
    for has_topology in [false, true] {
        assert_growth(|count| {
            let smaller = json!({"status": {"allocatable": {GPU: 6}}});
            let failures = nodes(count).zip(1..).map(|(it, at)| it.with(smaller.clone()).at(at));
            let topology = levels(&["rack", HOST]).into_iter().filter(|_| has_topology);
            let docs = topology.chain(nodes(count)).chain([queue("q", 8 * count)]).chain(failures);
            let (steps, interruptions) = play(docs, 4 * count, count + 5);
            assert_eq!(interruptions, count as u64, "each node loses one job of its four");
            steps
        });
    }
}
