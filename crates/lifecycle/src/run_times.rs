//! What the engine is told of a workload's run time, and of its priority under its queue's policies.

use std::num::NonZeroU32;

use quotum_api::ResourceClass;
use quotum_engine::{PodSet, QueueId, RunTime, Shape, State, TimeLimit, Workload, WorkloadId};

use crate::past_runs::{PastRuns, Similar};
use crate::rules::Rules;
use crate::{Capacity, Queues, Spec};

/// What a job says of its own runs, apart from its maximum execution time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunSpec {
    /// The limit on each run, which the job's own controller enforces.
    pub deadline_seconds: Option<NonZeroU32>,
    pub checkpoint_seconds: Option<NonZeroU32>,
    /// A number that stands for the job's user, where that is known.
    pub user: Option<u32>,
    pub is_evictable: bool,
    pub is_server: bool,
}

impl RunSpec {
    /// The form in which a spec keeps it. Most jobs say nothing, and then it takes no memory.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// Works out all that the engine keeps of a workload beside its state.
pub(crate) struct Ranking<'a> {
    pub rules: &'a Rules<'a>,
    pub capacity: &'a Capacity,
    pub past_runs: &'a PastRuns,
}

impl Ranking<'_> {
    /// The priority and the run time of a workload in this state. `old` is what the engine has.
    #[inline]
    pub fn of(&self, state: &State, old: Option<&Workload>) -> (i32, RunTime) {
        let Rules { spec, status, queues, .. } = self.rules;
        let queue = match state {
            State::Reserved(held) => Some(held.admission.queue),
            _ => queues.fed_by(spec.local_queue),
        };
        let (policy, run) = (queue.and_then(|it| queues.cluster(it)), spec.run());
        let priority = spec.priority.min(policy.and_then(|it| it.max_priority).unwrap_or(i32::MAX));
        let to_admission = status.phase.admitted_at().zip(status.phase.reserved_at());
        let mut run_time = RunTime {
            limit: match time_limit(spec, status.past_execution_seconds) {
                Some(seconds) => TimeLimit::Seconds(seconds),
                None if run.is_server => TimeLimit::Endless,
                None => TimeLimit::Absent,
            },
            seconds_to_admission: to_admission
                .map_or(0, |(to, from)| (to.0 - from.0).try_into().unwrap_or(0)),
            is_evictable: run.is_evictable,
            checkpoint_seconds: run.checkpoint_seconds,
            ..RunTime::UNKNOWN
        };
        let (Some(queue), Some(policy)) = (queue, policy) else { return (priority, run_time) };
        if policy.is_shortest_first || self.capacity.queue_spec(queue).policies.prefers_least_loss {
            run_time.milli_gpus = milli_gpus(&spec.shape, queue, self.capacity);
        }
        if policy.is_shortest_first {
            // A workload keeps its place while it waits, whatever finishes meanwhile.
            let is_same = |it: &&RunTime| {
                it.expected_seconds > 0
                    && (it.limit, it.milli_gpus) == (run_time.limit, run_time.milli_gpus)
            };
            run_time.expected_seconds = old.map(Workload::run_time).filter(is_same).map_or_else(
                || {
                    self.past_runs
                        .expected_seconds(similar(spec, run_time.milli_gpus), run_time.limit)
                },
                |it| it.expected_seconds,
            );
        }
        (priority, run_time)
    }

    /// The engine's workload with its run time expected from all past runs. Absent if it has no expected run time.
    pub fn with_new_estimate(&self, id: WorkloadId) -> Option<Workload> {
        let old = self.capacity.workload(id).filter(|it| it.run_time().expected_seconds > 0)?;
        let (_, run_time) = self.of(&old.state, None);
        Some(Workload { run_time: boxed(run_time), ..old.clone() })
    }
}

/// The form in which the engine keeps a run time.
pub(crate) fn boxed(run_time: RunTime) -> Option<Box<RunTime>> {
    (run_time != RunTime::UNKNOWN).then(|| Box::new(run_time))
}

/// The longest that a workload's next run can last, after earlier ones that lasted `past_seconds`.
fn time_limit(spec: &Spec, past_seconds: i32) -> Option<u32> {
    let left = spec
        .max_execution_seconds
        .map(|it| it.saturating_sub(past_seconds).try_into().unwrap_or(0));
    left.into_iter().chain(spec.run().deadline_seconds.map(NonZeroU32::get)).min()
}

/// The jobs among whose past runs a job's own counts. Absent if its LocalQueue feeds no ClusterQueue.
pub(crate) fn similar_in_queue(
    spec: &Spec,
    queues: &Queues,
    capacity: &Capacity,
) -> Option<Similar> {
    let queue = queues.fed_by(spec.local_queue)?;
    Some(similar(spec, milli_gpus(&spec.shape, queue, capacity)))
}

fn similar(spec: &Spec, milli_gpus: u32) -> Similar {
    Similar {
        local_queue: spec.local_queue,
        user: spec.run().user,
        milli_gpus,
        limit: time_limit(spec, 0),
    }
}

/// The size by which a queue compares workloads. In a queue of TFLOPS, one of those counts as a thousandth of a GPU.
fn milli_gpus(shape: &Shape, queue: QueueId, capacity: &Capacity) -> u32 {
    let class_of = |resource| capacity.resource_type(resource).class;
    let mut covered = capacity.queue_spec(queue).groups.iter().flat_map(|it| &it.resources);
    let (counted, unit) = match covered.any(|it| class_of(*it) == ResourceClass::Tflops) {
        true => (ResourceClass::Tflops, 1000),
        false => (ResourceClass::Gpu, 1),
    };
    let of_set = |set: &PodSet| {
        let each = set.variants.first().map_or(&set.per_pod, |it| &it.per_pod).iter();
        let each = each.filter(|(it, _)| class_of(*it) == counted).map(|(_, it)| i128::from(*it));
        each.sum::<i128>() * i128::from(set.count)
    };
    (shape.pod_sets().iter().map(of_set).sum::<i128>() / unit).try_into().unwrap_or(u32::MAX)
}
