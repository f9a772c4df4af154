//! Time limits, and what a checkpoint keeps.

use quotum_answers::UsageQuestion;
use quotum_views::JobFate::{self, Finished, TimedOut};
use serde_json::json;

use crate::cluster::*;
use crate::racks::node;

const HOUR: i64 = 3600;

/// What became of the job `low`, in hours.
#[derive(Debug, PartialEq)]
struct Fared {
    state: JobFate,
    end: f64,
    run_time: f64,
    delay: f64,
    /// The kept and the lost GPU-hours of all jobs.
    gpu_hours: (f64, f64),
}

fn fared(cluster: &mut Cluster) -> Fared {
    let total = cluster.summary().total;
    let billed = cluster.usage_of(&UsageQuestion::default()).total;
    let gpu_hours = (total.gpu_hours, total.lost_gpu_hours);
    assert_eq!((billed.owned_gpu_hours, billed.lost_gpu_hours), gpu_hours);
    let low = cluster.job_rows().into_iter().find(|it| it.name == "default/low").expect("a job");
    let [end, run_time, delay] =
        [low.end, Some(low.run_time), low.delay].map(|it| it.unwrap_or(-1.0) / 3600.0);
    Fared { state: low.state, end, run_time, delay, gpu_hours }
}

/// Plays a job of 2 GPUs as a row and as a Job. Its times are in hours, and 0 is none.
fn both_ways(docs: &[Doc], duration: i64, limit: i64, every: i64) -> Fared {
    let csv = format!(
        "name,queue,submit,duration,gpus,time_limit,checkpoint_every\ndefault/low,default/q,0,{duration}h,2,{limit}h,{every}h\n"
    );
    let mut low = job("low", "q", 2).runs_for(duration * HOUR);
    if limit > 0 {
        low = low.spec(json!({"activeDeadlineSeconds": limit * HOUR}));
    }
    if every > 0 {
        low = low.checkpoint_every(every * HOUR);
    }
    let mut as_row = Cluster::with_trace(docs.to_vec(), &[("jobs.csv", &csv)]);
    let mut as_job = Cluster::new(docs.iter().cloned().chain([low]));
    let of_row = fared(&mut as_row);
    assert_eq!(of_row, fared(&mut as_job));
    assert_eq!(as_row.summary().total, as_job.summary().total);
    assert_eq!(as_row.caveats().contains("time_limit in 1 row"), (1..duration).contains(&limit));
    of_row
}

/// A queue that another job takes from hour 5 to hour 6.
fn preempted() -> Vec<Doc> {
    vec![queue("q", 2).preempting(), job("high", "q", 2).high().at(5 * HOUR).runs_for(HOUR)]
}

#[test]
fn a_run_ends_at_its_limit_and_its_hours_count() {
    let cut = Fared { state: TimedOut, end: 3.0, run_time: 3.0, delay: 0.0, gpu_hours: (6.0, 0.0) };
    assert_eq!(both_ways(&[queue("q", 2)], 10, 3, 0), cut);
    assert_eq!(both_ways(&[queue("q", 2)], 3, 3, 0), Fared { state: Finished, ..cut });
}

#[test]
fn an_eviction_loses_only_the_time_since_the_last_checkpoint() {
    // It keeps 4 of 5 hours, and runs the other 6 from hour 6.
    let kept =
        Fared { state: Finished, end: 12.0, run_time: 10.0, delay: 2.0, gpu_hours: (22.0, 2.0) };
    assert_eq!(both_ways(&preempted(), 10, 0, 2), kept);
    let all_kept = Fared { end: 11.0, delay: 1.0, gpu_hours: (22.0, 0.0), ..kept };
    assert_eq!(both_ways(&preempted(), 10, 0, 5), all_kept);
    let none_kept = Fared { end: 16.0, delay: 6.0, gpu_hours: (22.0, 10.0), ..all_kept };
    assert_eq!(both_ways(&preempted(), 10, 0, 6), none_kept);
}

#[test]
fn the_limit_is_for_each_run() {
    assert_eq!(both_ways(&preempted(), 10, 6, 2).state, Finished);
    let cut =
        Fared { state: TimedOut, end: 12.0, run_time: 10.0, delay: 2.0, gpu_hours: (22.0, 2.0) };
    assert_eq!(both_ways(&preempted(), 11, 6, 2), cut);
}

#[test]
fn a_lost_node_loses_only_the_time_since_the_last_checkpoint() {
    let docs = [queue("q", 2), node("a", "r", 2).deleted_at(5 * HOUR), node("b", "r", 2).at(HOUR)];
    let kept =
        Fared { state: Finished, end: 11.0, run_time: 10.0, delay: 1.0, gpu_hours: (20.0, 2.0) };
    assert_eq!(both_ways(&docs, 10, 0, 2), kept);
}

#[test]
fn the_time_that_a_victim_takes_to_stop_is_lost() {
    let low = job("low", "q", 2).runs_for(10 * HOUR).checkpoint_every(2 * HOUR).stops_in(2 * HOUR);
    let mut cluster = Cluster::new(preempted().into_iter().chain([low]));
    let kept =
        Fared { state: Finished, end: 14.0, run_time: 10.0, delay: 4.0, gpu_hours: (22.0, 6.0) };
    assert_eq!(fared(&mut cluster), kept);
    assert_eq!(cluster.summary().total.max_victim_run_seconds, Some(3600.0));
}

#[test]
fn a_job_at_its_maximum_execution_time_counts_its_run_once() {
    let limit = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "100"}}});
    let mut cluster =
        Cluster::new([queue("q", 2), job("low", "q", 2).with(limit).checkpoint_every(30)]);
    cluster.summary();
    let low = &cluster.job_rows()[0];
    assert_eq!((low.state, low.run_time, low.delay), (TimedOut, 100.0, Some(0.0)));
}

#[test]
fn a_dump_keeps_the_checkpoints() {
    let low = job("low", "q", 2).runs_for(10 * HOUR).checkpoint_every(2 * HOUR);
    let mut cluster = Cluster::new(preempted().into_iter().chain([low]));
    assert_eq!(cluster.at(7 * HOUR).resume([]).summary().duration_seconds, 5.0 * 3600.0);
}

#[test]
fn a_plain_pod_is_said_to_keep_no_checkpoint() {
    let labels = json!({"kueue.x-k8s.io/queue-name": "q"});
    let rest = json!({"metadata": {"labels": labels}, "spec": pod_spec(json!({GPU: 2}))});
    let pod = object("v1", "Pod", "p", rest).runs_for(60).checkpoint_every(10);
    let mut cluster = Cluster::new([queue("q", 2), pod]);
    cluster.summary();
    assert!(cluster.caveats().contains("checkpoint-every on 1 object saves no work"));
}
