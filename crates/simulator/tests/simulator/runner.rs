//! Clusters that share a clock, and clones of a cluster, fare as each would alone.

use jiff::SignedDuration;
use quotum_answers::{UsageQuestion, summary, usage};
use quotum_simulator::{Progress, Runner, SimulatedCluster};
use quotum_views::Dimension;
use serde_json::{Value, json};

use crate::rows::generate::Case;

const MIDWAY: SignedDuration = SignedDuration::from_secs(300);
const END: SignedDuration = SignedDuration::from_secs(1500);

fn results(cluster: &mut SimulatedCluster) -> Value {
    let question = UsageQuestion { by: Dimension::USUAL.into(), ..UsageQuestion::default() };
    let usage = usage(cluster, &question).view;
    json!({"summary": summary(cluster), "usage": usage, "objects": cluster.objects()})
}

#[test]
fn two_clusters_under_one_clock_fare_as_each_does_alone() {
    for (seed, until) in [(0, Some(END)), (2, None)] {
        let mut alone = vec![Case::random(seed).as_rows(), Case::random(seed + 1).as_jobs()];
        let mut runner = Runner::new(alone.clone());
        runner.run(until).unwrap();
        for (alone, together) in alone.iter_mut().zip(runner.clusters()) {
            alone.run(until).unwrap();
            assert!(summary(alone).total.started > 0, "seed {seed} starts nothing");
            assert_eq!(results(alone), results(together), "seed {seed}");
        }
        assert_eq!(Some(runner.now()), alone.iter().map(|it| it.clock().now).max());
    }
}

#[test]
fn a_clone_that_is_finished_on_another_thread_agrees_with_the_original() {
    for seed in 4..7 {
        let case = Case::random(seed);
        for mut original in [case.as_rows(), case.as_jobs()] {
            original.run(Some(MIDWAY)).unwrap();
            let (mut clone, midway) = (original.clone(), summary(&mut original).total);
            let thread = std::thread::spawn(move || {
                clone.run(Some(END)).unwrap();
                results(&mut clone)
            });
            let of_clone = thread.join().unwrap();
            assert_eq!(summary(&mut original).total, midway, "the clone has moved the original");

            original.run(Some(END)).unwrap();
            assert_ne!(summary(&mut original).total, midway, "seed {seed} was over too soon");
            assert_eq!(results(&mut original), of_clone, "seed {seed}");
        }
    }
}

#[test]
fn progress_counts_jobs_as_they_arrive_and_end_and_tells_one_run_from_the_next() {
    let queue = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: f}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: q}
spec:
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: f, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]";
    // All arrive at once, and one ends in each second.
    let trace = "queue,submit,duration,gpus\n".to_owned() + &"q,0,1,1\n".repeat(10_000);
    let scenario = quotum_input::load_text(&[("q.yaml", queue)], &[("t.csv", &trace)]).scenario;
    let (progress, mut first) = (Progress::of_this_thread(), SimulatedCluster::new(scenario, None));
    let mut second = first.clone();

    first.run(Some(SignedDuration::from_secs(5200))).unwrap();
    assert_eq!((progress.run(), progress.percent()), (1, 75));
    second.run(Some(SignedDuration::from_secs(300))).unwrap();
    assert_eq!((progress.run(), progress.percent()), (2, 50));
}
