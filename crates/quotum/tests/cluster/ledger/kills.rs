//! The ledger against the test's own record of the pods, while the controller is killed at random.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jiff::Timestamp;
use quotum_cluster::{Cluster, Options, wait_for};
use quotum_ledger::{Millis, Records};
use serde_json::{Value, json};

use super::{ALWAYS, bind, held, prepare, read};
use crate::fixture::{Fixture, PATIENCE, Replica};
use crate::objects::*;
use crate::team::QUEUE;

const KILLS: usize = 5;
/// The label by which each Job gets rows of its own.
const JOB: &str = "example.com/job";
/// The Job that runs from before the first kill until after the last.
const STEADY: &str = "steady";
/// A Job that is deleted once it has been billed.
const DELETED: &str = "deleted";
/// How late the controller may hear of a deletion, or of a start that it has no time to record.
const LAG: Millis = Millis(1000);

/// The one pod of a Job.
struct Run {
    pod: String,
    gpus: i64,
    /// The time in which the pod surely held its GPUs, and that in which it may have.
    surely: Range<Millis>,
    perhaps: Range<Millis>,
    /// Whether the pod still shows when it started and ended, so that even a gap hides nothing of it.
    is_kept: bool,
}

#[derive(Default)]
struct Jobs {
    submitted: usize,
    running: BTreeMap<String, Run>,
    ended: BTreeMap<String, Run>,
}

fn now() -> Millis {
    Millis::of(Timestamp::now())
}

impl Jobs {
    /// Submits a Job. A queued one is refused in an outage, and then goes in without a queue.
    fn submit(&mut self, cluster: &Cluster, name: &str, gpus: u32, is_queued: bool) -> Result<()> {
        self.submitted += 1;
        let queued = merged(job(name, "main", gpus), json!({"metadata": {"labels": {JOB: name}}}));
        if is_queued && cluster.apply(&queued.to_string()).is_ok() {
            return Ok(());
        }
        let unqueued = merged(queued, json!({"metadata": {"labels": {QUEUE: null}}}));
        cluster.apply(&unqueued.to_string()).map(drop)
    }

    fn start_pods(&mut self, cluster: &Cluster) -> Result<()> {
        for pod in items(cluster, &["pods", "--field-selector=spec.nodeName="])? {
            let job = pod["metadata"]["labels"]["job-name"].as_str().context("a Job")?;
            let gpus = pod["spec"]["containers"][0]["resources"]["limits"][GPU].as_str();
            bind(cluster, &pod)?;
            let bound = now();
            let start =
                Millis::of(since(&cluster.get_json(&["pod", name(&pod)])?, "PodScheduled")?);
            let run = Run {
                pod: name(&pod).into(),
                gpus: gpus.context("GPUs")?.parse()?,
                surely: bound + LAG..Millis::MAX,
                perhaps: start..Millis::MAX,
                is_kept: false,
            };
            ensure!(self.running.insert(job.into(), run).is_none(), "{job} has a second pod");
        }
        Ok(())
    }

    /// Ends a Job: its pod succeeds, or the Job is deleted, or both.
    fn end(
        &mut self,
        cluster: &Cluster,
        job: &str,
        succeeds: bool,
        is_deleted: bool,
    ) -> Result<()> {
        let mut run = self.running.remove(job).context("a running Job")?;
        // A status has whole seconds.
        let end = Timestamp::from_second(Timestamp::now().as_second())?;
        if succeeds {
            let state = json!({"terminated": {"exitCode": 0, "finishedAt": end}});
            let container = json!({"name": "main", "image": "none", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            let patch = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}});
            cluster.kubectl(&[
                "patch",
                "pod",
                &run.pod,
                "--subresource=status",
                "-p",
                &patch.to_string(),
            ])?;
        }
        (run.surely.end, run.perhaps.end) = (Millis::of(end), Millis::of(end));
        run.is_kept = !is_deleted;
        if is_deleted {
            cluster.kubectl(&["delete", "job", job, "--wait=false"])?;
            cluster.kubectl(&["delete", "pod", &run.pod, "--force", "--ignore-not-found"])?;
            run.perhaps.end = now() + LAG;
        }
        self.ended.insert(job.into(), run);
        Ok(())
    }

    fn change_at_random(&mut self, cluster: &Cluster, rng: &mut Rng) -> Result<()> {
        let running: Vec<_> = self.running.keys().filter(|it| *it != STEADY).cloned().collect();
        if rng.usize(..12) >= running.len() {
            self.submit(cluster, &format!("job-{}", self.submitted), rng.u32(1..=4), rng.bool())?;
        } else {
            let (succeeds, is_deleted) =
                [(true, false), (true, true), (false, true)][rng.usize(..3)];
            self.end(cluster, &running[rng.usize(..running.len())], succeeds, is_deleted)?;
        }
        self.start_pods(cluster)
    }

    /// The GPU-milliseconds of each Job, which must be what its pod held, but for gaps.
    fn check(&self, records: &Records) -> Result<Vec<i64>> {
        let mut bill = Vec::new();
        for (job, run) in &self.ended {
            let billed = billed_to(records, job);
            let most = run.gpus * length([run.perhaps.clone()]);
            let observed = length([run.surely.clone()]) - length(records.gaps_in(&run.surely));
            let least = if run.is_kept { most } else { run.gpus * observed };
            let gaps = records.gaps_in(&ALWAYS);
            ensure!(
                (least..=most).contains(&billed),
                "{job} has {billed} GPU-ms and not {least} to {most}, in {:?} with the gaps {gaps:?}",
                run.perhaps
            );
            bill.push(billed);
        }
        ensure!(bill.iter().sum::<i64>() == held(records, |_| true), "time of no Job: {records:?}");
        ensure!(records.missing_in(&ALWAYS).is_empty(), "pages are missing");
        Ok(bill)
    }
}

fn billed_to(records: &Records, job: &str) -> i64 {
    held(records, |it| it.labels.get(JOB).is_some_and(|it| **it == *job))
}

fn length(times: impl IntoIterator<Item = Range<Millis>>) -> i64 {
    times.into_iter().map(|it| (it.end - it.start).0.max(0)).sum()
}

fn restart(cluster: &Fixture, mut replica: Replica, pause: Duration) -> Result<Replica> {
    replica.process.ensure_running()?;
    replica.process.kill();
    cluster.take_out_of_service(&replica);
    thread::sleep(pause);
    cluster.spawn_replica()
}

fn kill_at_random(cluster: &Fixture, mut replica: Replica, mut rng: Rng) -> Result<Replica> {
    for _ in 0..KILLS {
        thread::sleep(Duration::from_millis(rng.u64(1000..14_000)));
        replica = restart(cluster, replica, Duration::from_millis(rng.u64(..1500)))?;
    }
    Ok(replica)
}

fn wait_until_counted(cluster: &Cluster, time: Millis) -> Result<Records> {
    wait_for("a later head", PATIENCE, || {
        Ok(read(cluster)?.span().is_some_and(|it| it.end >= time))
    })?;
    read(cluster)
}

#[test]
fn no_time_is_counted_twice_or_lost_outside_a_gap() -> Result<()> {
    let seed = std::env::var("KILL_SEED").map_or(Ok(1), |it| it.parse())?;
    let mut rng = Rng::with_seed(seed);
    let election = json!({"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "500ms"});
    let settings: Value =
        json!({"leaderElection": election, "quotum": {"ledger": {"labels": [JOB]}}});
    let cluster =
        Fixture::install(Options { controller_manager: true, scheduler: false }, settings)?;
    let replica = cluster.start_replica()?;
    prepare(&cluster)?;
    cluster.apply(&queue("main", 64, json!({})))?;
    wait_until_counted(&cluster, Millis::MIN)?;
    // The start of a pod is rounded down, and must not come before the ledger's.
    thread::sleep(Duration::from_secs(1));
    let mut jobs = Jobs::default();
    jobs.submit(&cluster, STEADY, 8, true)?;
    jobs.submit(&cluster, DELETED, 2, true)?;
    wait_for("the first pods to be billed", PATIENCE, || {
        jobs.start_pods(&cluster)?;
        Ok(jobs.running.len() == 2 && billed_to(&read(&cluster)?, DELETED) > 2 * 2 * LAG.0)
    })?;
    let before_its_deletion = billed_to(&read(&cluster)?, DELETED);
    jobs.end(&cluster, DELETED, false, true)?;

    let replica = thread::scope(|threads| {
        let (cluster, kills) = (&cluster, rng.fork());
        let killer = threads.spawn(move || kill_at_random(cluster, replica, kills));
        while !killer.is_finished() {
            jobs.change_at_random(cluster, &mut rng)?;
            thread::sleep(Duration::from_millis(rng.u64(..600)));
        }
        killer.join().expect("no panic")
    })?;
    for job in jobs.running.keys().cloned().collect::<Vec<_>>() {
        jobs.end(&cluster, &job, true, false)?;
    }
    let mut bill = Vec::new();
    wait_for("the ledger to have every end", PATIENCE, || {
        bill = jobs.check(&read(&cluster)?)?;
        Ok(true)
    })?;

    cluster.kubectl(&["delete", "jobs", "--all", "--wait=false"])?;
    cluster.kubectl(&["delete", "pods", "--all", "--force"])?;
    let _replica = restart(&cluster, replica, Duration::ZERO)?;
    let records = wait_until_counted(&cluster, now())?;
    assert_eq!(jobs.check(&records)?, bill, "deleting the Jobs has changed the bill");
    let steady =
        held(&records, |it| [&*it.queue, &it.user, &it.labels[JOB]] == ["main", "admin", STEADY]);
    assert_eq!(steady, 8 * length([jobs.ended[STEADY].perhaps.clone()]));

    // The time of its deletion is rounded down, and can lie just before that head's.
    assert!(billed_to(&records, DELETED) >= before_its_deletion - 2 * LAG.0);
    let mut usage = Command::new(env!("CARGO_BIN_EXE_quotum"));
    let usage =
        usage.args(["usage", "-ojson", "--kubeconfig"]).arg(cluster.kubeconfig()).output()?;
    let usage: Value = serde_json::from_slice(&usage.stdout)?;
    let hours: f64 =
        ["gpuHours", "unqueuedGpuHours"].iter().filter_map(|it| usage[it].as_f64()).sum();
    assert!((hours - bill.iter().sum::<i64>() as f64 / 3.6e6).abs() < 1e-5, "{usage}");

    let most: i64 = jobs.ended.values().map(|it| it.gpus * length([it.perhaps.clone()])).sum();
    println!(
        "{} Jobs, {} of them exact. Billed {} of at most {most} GPU-ms, with {} ms of gaps in {} ms",
        bill.len(),
        jobs.ended.values().filter(|it| it.is_kept).count(),
        bill.iter().sum::<i64>(),
        length(records.gaps_in(&ALWAYS)),
        length(records.span()),
    );
    Ok(())
}
