//! Changing how long jobs take, for a question about what comes next.

use std::collections::BTreeMap;

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, FINISHED};
use quotum_control::Control;
use quotum_reconcile::{Key, Name};
use quotum_usage::Millis;
use serde_json::Value;

use super::{Context, Owners, Phase, workload_of};
use crate::statuses::true_condition;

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

impl Owners {
    /// The jobs that run, each with a number that changes if it starts again.
    pub fn running(&self, control: &Control) -> impl Iterator<Item = (Name, u64)> {
        let tasks =
            self.tasks.iter().filter(|(_, it)| it.phase == Phase::Running && it.run.is_some());
        let name = |key: &Key| {
            if self.tasks[key].is_of_pods {
                control.workloads().job_name(&key.name)
            } else {
                key.name.clone()
            }
        };
        let pods = self.pods.gpu_pods.running().map(|it| (it.name.clone(), 0));
        tasks.map(move |(key, task)| (name(key), task.start.1)).chain(pods)
    }

    /// Absent for what is not played as one job. With whether it has finished.
    pub fn is_running(&self, key: &Key) -> Option<(bool, bool)> {
        self.tasks.get(key).map(|it| (it.phase == Phase::Running, it.phase == Phase::Finished))
    }

    /// From now on nothing takes time to stop.
    pub fn stop_at_once(&mut self, context: &Context) {
        self.pods.stop_at_once(context);
        self.tasks.values_mut().for_each(|it| it.timing.stops_in = Millis::ZERO);
        let stopping = self.tasks.iter().filter(|(_, it)| it.phase == Phase::Stopping);
        for key in stopping.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.enter(&key, Phase::Stopping, Some(context.clock.now));
        }
    }

    /// Gives each job that does not say how long it runs the best guess there is. Returns how many
    /// of those that are running get none.
    pub fn assume_run_times(&mut self, context: &mut Context) -> usize {
        let history = history(context);
        let open = self
            .tasks
            .iter()
            .filter(|(_, it)| it.timing.runs_for.is_none() && it.phase != Phase::Finished);
        let mut unknown = 0;
        for key in open.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let task = &self.tasks[&key];
            let (is_running, since) = (task.phase == Phase::Running, task.start.0);
            let pods: Vec<_> = context
                .control
                .gated_pods_of(&key.name)
                .filter(|_| task.is_of_pods)
                .map(|it| it.key(Kind::Pod))
                .collect();
            if pods.iter().any(|it| self.pods.has_run_time(it)) {
                continue;
            }
            let elapsed = if is_running { context.clock.now - since } else { Millis::ZERO };
            let guess = guess(&key, elapsed, &history, context).filter(|(length, _)| {
                pods.iter().all(|pod| self.pods.assume_run_time(pod, *length, context))
            });
            let (Some((length, assumption)), Some(task)) = (guess, self.tasks.get_mut(&key)) else {
                unknown += usize::from(is_running);
                continue;
            };
            task.assumption = assumption;
            task.timing.runs_for = pods.is_empty().then_some(length);
            if is_running && pods.is_empty() {
                self.enter(&key, Phase::Running, Some(context.clock.now.max(since + length)));
            }
        }
        unknown
    }

    /// The least certain among the jobs that have finished.
    pub fn weakest_assumption(&self) -> Assumption {
        let finished = self.tasks.values().filter(|it| it.phase == Phase::Finished);
        finished.map(|it| it.assumption).max().unwrap_or_default()
    }
}

fn cluster_queue<'a>(name: &Name, workload: &Value, control: &'a Control) -> Option<&'a str> {
    control
        .catalog()
        .quotas()
        .cluster_queue_of(&name.sibling(workload["spec"]["queueName"].as_str()?))
}

/// The sorted run times of each ClusterQueue's finished Workloads.
fn history(context: &Context) -> BTreeMap<String, Vec<Millis>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (key, workload) in context.store.of_kind(Kind::Workload) {
        let time =
            |type_| context.clock.read(&true_condition(workload, type_)?["lastTransitionTime"]);
        if let (Some(end), Some(start), Some(queue)) =
            (time(FINISHED), time(ADMITTED), cluster_queue(&key.name, workload, context.control))
        {
            all.entry(queue.to_owned()).or_default().push(end - start);
        }
    }
    all.values_mut().for_each(|it| it.sort_unstable());
    all
}

/// Its limit, or else the median of the queue's runs that lasted longer than it has so far.
fn guess(
    key: &Key,
    elapsed: Millis,
    history: &BTreeMap<String, Vec<Millis>>,
    context: &Context,
) -> Option<(Millis, Assumption)> {
    let name = workload_of(key, context.control)?;
    let (job, workload) = (context.store.get(key)?, context.store.get(&name.key(Kind::Workload))?);
    let limits = [
        &workload["spec"]["maximumExecutionTimeSeconds"],
        &workload["spec"]["podSets"][0]["template"]["spec"]["activeDeadlineSeconds"],
        &job["spec"]["activeDeadlineSeconds"],
    ];
    let limit = limits.into_iter().filter_map(Value::as_i64).min();
    limit
        .map(|it| (Millis::from_seconds(it.clamp(0, i32::MAX.into())), Assumption::ExecutionLimits))
        .or_else(|| {
            let runs = history.get(cluster_queue(name, workload, context.control)?)?;
            let longer = &runs[runs.partition_point(|it| *it <= elapsed)..];
            Some((*longer.get(longer.len() / 2)?, Assumption::QueueHistory))
        })
}
