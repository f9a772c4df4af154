//! The nodes for quota that a grant has moved.

use serde_json::json;

use crate::cluster::*;
use crate::grants::grant;
use crate::policies::policy;
use crate::racks::{IN_RACK, gang, placed, racks};

/// Two racks of 8 GPUs, with the job `old` in one and `new` in the other. `team` has 8 more GPUs from 100 to 900.
fn spread_over_racks(lender: Doc, own_gpus: i64, more: impl IntoIterator<Item = Doc>) -> Cluster {
    beside(in_one_rack("old", "lender", 4), lender, own_gpus, more)
}

fn beside(old: Doc, lender: Doc, own_gpus: i64, more: impl IntoIterator<Item = Doc>) -> Cluster {
    let of_lender = |name| in_one_rack(name, "lender", 4);
    let docs = [
        lender,
        queue("team", own_gpus),
        grant("g", "team", 8, (100, 900)),
        old.runs_for(1000),
        of_lender("brief").runs_for(20).at(1),
        of_lender("new").runs_for(1000).at(2),
    ];
    racks(&[("n1", "r1", 8), ("n2", "r2", 8)], docs.into_iter().chain(more))
}

fn in_one_rack(name: &str, queue: &str, gpus: i64) -> Doc {
    let labels = json!({"kueue.x-k8s.io/queue-name": queue});
    gang(name, gpus, &[IN_RACK]).with(json!({"metadata": {"labels": labels}}))
}

fn whole_rack(name: &str) -> Doc {
    in_one_rack(name, "team", 8).runs_for(50).at(60)
}

#[test]
fn the_source_gives_up_nodes_for_a_job_that_needs_the_grant() {
    for is_fair in [false, true] {
        let more = [whole_rack("paper")].into_iter().chain(is_fair.then(fair_sharing));
        let mut cluster = spread_over_racks(queue("lender", 16), 0, more);
        assert_eq!(placed(cluster.at(101), "paper"), "n2:8");
        assert_eq!(placed(&cluster, "new"), "n1:4");
        assert_eq!(cluster.running(), ["new", "old", "paper"]);
    }
}

#[test]
fn nobody_gives_up_nodes_for_a_job_that_fits_the_queues_own_quota() {
    let mut cluster = spread_over_racks(queue("lender", 16), 8, [whole_rack("paper")]);
    assert_eq!(cluster.at(800).running(), ["new", "old"]);
    assert_eq!(placed(&cluster, "new"), "n2:4");
}

#[test]
fn nodes_are_given_up_only_after_the_minimum_run_time() {
    let lender = policy(queue("lender", 16), "min-run-time", "300s");
    let mut cluster = spread_over_racks(lender, 0, [whole_rack("paper")]);
    assert_eq!(cluster.at(299).running(), ["new", "old"]);
    assert_eq!(placed(cluster.at(300), "paper"), "n1:8");
}

#[test]
fn the_source_starts_nothing_new_on_nodes_that_wait_for_a_minimum_run_time() {
    // The source keeps 4 GPUs of its quota free.
    let lender = policy(queue("lender", 20), "min-run-time", "300s");
    let late =
        [200, 210].map(|at| in_one_rack(&format!("late{at}"), "lender", 2).runs_for(1000).at(at));
    let mut cluster = spread_over_racks(lender, 0, late.into_iter().chain([whole_rack("paper")]));
    assert_eq!(placed(cluster.at(250), "late200"), "n2:2");
    assert_eq!(placed(cluster.at(300), "paper"), "n1:8");
}

#[test]
fn no_preemption_is_promised_for_after_the_grant() {
    let lender = policy(queue("lender", 16), "min-run-time", "950s");
    let message =
        spread_over_racks(lender, 0, [whole_rack("paper")]).at(200).pending_message("paper");
    assert!(message.contains("topology") && !message.contains("can preempt"), "{message}");
}

#[test]
fn the_job_that_loses_least_gives_up_its_nodes() {
    let lender = policy(queue("lender", 16), "victim-order", "least-loss");
    let saves = policy(in_one_rack("old", "lender", 4), "checkpoint-every", "10s");
    let mut cluster = beside(saves, lender, 0, [whole_rack("paper")]);
    assert_eq!(placed(cluster.at(101), "paper"), "n1:8");
}

#[test]
fn a_borrower_gives_up_its_nodes_before_the_source() {
    let more = [queue("guest", 0), whole_rack("paper")];
    let mut cluster = beside(in_one_rack("old", "guest", 4), queue("lender", 16), 0, more);
    assert_eq!(placed(cluster.at(101), "paper"), "n1:8");
}
