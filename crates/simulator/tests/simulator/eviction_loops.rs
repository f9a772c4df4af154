//! Jobs that never get nodes, and keep evicting one that does.

use serde_json::json;

use crate::cluster::*;
use crate::racks::*;

/// Two jobs need two nodes, and there is one. The third needs an hour, and is left less between their turns.
fn in_a_loop(more: impl IntoIterator<Item = Doc>) -> Cluster {
    let rows = "queue,submit,duration,gpus,pods,priority\nq,0,60,16,2,3\nq,60,60,16,2,2\n";
    let docs = [
        node("a", "r", 8),
        queue("q", 16).preempting(),
        job("victim", "q", 8).runs_for(3600).at(4800),
    ];
    Cluster::with_trace(docs.into_iter().chain(more), &[("jobs.csv", rows)])
}

#[test]
fn a_run_ends_and_says_so_when_its_jobs_evict_each_other_for_ever() {
    let mut cluster = in_a_loop([]);
    assert_eq!(cluster.summary().total.finished, 0);
    assert!(cluster.evictions("victim") > 100);
    assert!(cluster.caveats().contains("keep evicting each other"));
}

#[test]
fn a_long_job_beside_a_loop_still_finishes() {
    let long = job("long", "other", 0).requests(json!({})).runs_for(30 * 86_400);
    let mut cluster = in_a_loop([queue("other", 0), long]);
    assert_eq!(cluster.summary().total.finished, 1);
    assert!(cluster.caveats().contains("keep evicting each other"));
}

#[test]
fn a_loop_that_input_or_a_limit_will_end_is_played_out() {
    let limited = json!({"waitForPodsReady": {"timeout": "30m", "requeuingStrategy": {"backoffLimitCount": 300}}});
    for (end, finished) in [(node("b", "r", 8).at(30 * 86_400), 3), (configuration(limited), 1)] {
        let mut cluster = in_a_loop([end]);
        assert_eq!(cluster.summary().total.finished, finished);
        assert_eq!(cluster.caveats(), "");
    }
}

#[test]
fn a_victim_that_keeps_checkpoints_is_played_to_its_end() {
    let victim = job("victim", "q", 8).runs_for(20 * 86_400).checkpoint_every(60).at(4800);
    let mut cluster = in_a_loop([victim]);
    assert_eq!(cluster.summary().total.finished, 1);
    assert!(cluster.evictions("victim") > 300);
}

#[test]
fn checkpoints_of_a_victim_without_an_end_do_not_keep_a_run_going() {
    let mut cluster = in_a_loop([job("victim", "q", 8).checkpoint_every(60).at(4800)]);
    assert_eq!(cluster.summary().total.finished, 0);
    assert!(cluster.caveats().contains("keep evicting each other"));
}
