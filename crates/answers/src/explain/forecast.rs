//! When a waiting job will start, if nothing new arrives.

use std::collections::BTreeMap;

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, FINISHED};
use quotum_engine::Decision;
use quotum_reconcile::{Key, Name};
use quotum_simulator::{JobPhase, Millis, SimulatedCluster, true_condition};
use serde_json::Value;

use super::subject::Subject;
use crate::Error;
use crate::job_status::JobStatus;

pub struct Forecast {
    pub start: Start,
    /// The least certain guess among the run times of the jobs that finish before the start.
    pub assumption: Assumption,
    /// The running jobs for whose end there is no guess, and which are taken to run for ever.
    pub endless_jobs: usize,
    /// The jobs that are evicted to make room for this one.
    pub victims: Vec<String>,
}

pub enum Start {
    After(Millis),
    /// The job has not started when nothing more can happen, and then has this status.
    Never(JobStatus),
}

/// What a job's run time is taken from, from the most certain to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumption {
    #[default]
    DeclaredRunTimes,
    ExecutionLimits,
    QueueHistory,
}

impl Assumption {
    /// The name that an explanation's JSON has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::DeclaredRunTimes => "DeclaredRunTimes",
            Self::ExecutionLimits => "ExecutionLimits",
            Self::QueueHistory => "QueueHistory",
        }
    }
}

/// Runs a cluster until the job starts or never will. That uses the cluster up, so a caller with more questions passes
/// a clone.
pub fn forecast(cluster: &mut SimulatedCluster, subject: &Subject) -> Result<Forecast, Error> {
    let (now, id) = (cluster.clock().now, subject.id(cluster));
    cluster.drop_arrivals();
    cluster.stop_reporting();
    let stopping = id.map_or(Vec::new(), |it| cluster.control().capacity().victims_of(it));
    let mut victims: Vec<_> = stopping.into_iter().filter_map(|it| cluster.name_of(it)).collect();
    let (guesses, endless_jobs) = guess_run_times(cluster);

    let start = loop {
        let (true, Some(next)) = (subject.exists(cluster), cluster.next_event()) else {
            break Start::Never(subject.status(cluster));
        };
        let mut evicted = Vec::new();
        cluster.step_watching(next, |control| {
            for decision in control.decisions() {
                if let Decision::Evicted { victim, preemptor, .. } = decision
                    && Some(*preemptor) == id
                {
                    // The Workload of an evicted pod is gone by the end of the instant.
                    evicted.push((*victim, control.workloads().job_name_of(*victim)));
                }
            }
        })?;
        victims.extend(
            evicted
                .into_iter()
                .filter_map(|(id, job)| job.map(|it| it.to_string()).or(cluster.name_of(id))),
        );
        if subject.has_started(cluster) {
            break Start::After(next - now);
        }
    };
    victims.sort_unstable();
    victims.dedup();
    let used = guesses.iter().filter(|(job, _)| cluster.job_phase(job) == Some(JobPhase::Finished));
    let assumption = used.map(|(_, it)| *it).max().unwrap_or_default();
    Ok(Forecast { start, assumption, endless_jobs, victims })
}

/// Gives each job that does not say how long it runs the best guess there is. Returns what each
/// guess rests on, and how many running jobs get none.
fn guess_run_times(cluster: &mut SimulatedCluster) -> (Vec<(Key, Assumption)>, usize) {
    let history = history(cluster);
    let (mut guesses, mut endless) = (Vec::new(), 0);
    for job in cluster.open_ended_jobs() {
        let elapsed = job.running_for.unwrap_or_default();
        if let Some((length, assumption)) = guess(cluster, &job.key, elapsed, &history)
            && cluster.set_run_time(&job.key, length)
        {
            guesses.push((job.key, assumption));
        } else if job.running_for.is_some() {
            endless += 1;
        }
    }
    (guesses, endless)
}

/// Guesses a job's run time: its time limit, or else the median of its queue's runs that lasted longer than it has so
/// far.
fn guess(
    cluster: &SimulatedCluster,
    key: &Key,
    elapsed: Millis,
    history: &BTreeMap<String, Vec<Millis>>,
) -> Option<(Millis, Assumption)> {
    let name = match key.kind {
        Kind::Workload => &key.name,
        _ => cluster.control().workload_of(key)?,
    };
    let (job, workload) = (cluster.object(key)?, cluster.object(&name.key(Kind::Workload))?);
    let limits = [
        &workload["spec"]["maximumExecutionTimeSeconds"],
        &workload["spec"]["podSets"][0]["template"]["spec"]["activeDeadlineSeconds"],
        &job["spec"]["activeDeadlineSeconds"],
    ];
    if let Some(seconds) = limits.into_iter().filter_map(Value::as_i64).min() {
        let limit = Millis::from_seconds(seconds.clamp(0, i32::MAX.into()));
        return Some((limit, Assumption::ExecutionLimits));
    }
    let runs = history.get(cluster_queue(cluster, name, workload)?)?;
    let longer = &runs[runs.partition_point(|it| *it <= elapsed)..];
    Some((*longer.get(longer.len() / 2)?, Assumption::QueueHistory))
}

/// The sorted run times of each ClusterQueue's finished Workloads.
fn history(cluster: &SimulatedCluster) -> BTreeMap<String, Vec<Millis>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (key, workload) in cluster.objects_of(Kind::Workload) {
        let time =
            |type_| cluster.clock().read(&true_condition(workload, type_)?["lastTransitionTime"]);
        if let (Some(end), Some(start), Some(queue)) =
            (time(FINISHED), time(ADMITTED), cluster_queue(cluster, &key.name, workload))
        {
            all.entry(queue.to_owned()).or_default().push(end - start);
        }
    }
    all.values_mut().for_each(|it| it.sort_unstable());
    all
}

fn cluster_queue<'a>(
    cluster: &'a SimulatedCluster,
    name: &Name,
    workload: &Value,
) -> Option<&'a str> {
    let local_queue = name.sibling(workload["spec"]["queueName"].as_str()?);
    cluster.control().catalog().quotas().cluster_queue_of(&local_queue)
}
