//! Plays jobs that arrive and end at given times on an engine. Victims stop at once, and start again from the beginning.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use quotum_engine::{Decision, Engine, QueueId, Second, Shape, State, Workload, WorkloadId};

pub struct Job {
    pub queue: QueueId,
    pub priority: i32,
    pub shape: Shape,
    pub arrives_at: i64,
    pub runs_for: i64,
}

/// Plays jobs that are sorted by arrival until all have finished, and returns the number of evictions.
pub fn replay(engine: &mut Engine, jobs: &[Job]) -> usize {
    let pending = |job: &Job| Workload {
        priority: job.priority,
        queued_at: Second(job.arrives_at),
        run_time: None,
        state: State::Pending { queue: job.queue, shape: job.shape.clone() },
    };
    // Each live job, with when its present run ends.
    let mut live = HashMap::<WorkloadId, (&Job, Option<i64>)>::new();
    let (mut ends, mut decisions, mut evictions) = (BinaryHeap::new(), Vec::new(), 0);
    let mut arrivals = jobs.iter().peekable();
    loop {
        let next_end = ends.peek().map_or(i64::MAX, |Reverse((at, _))| *at);
        let now = if let Some(job) = arrivals.next_if(|it| it.arrives_at < next_end) {
            live.insert(engine.add(pending(job)), (job, None));
            job.arrives_at
        } else if let Some(Reverse((at, id))) = ends.pop() {
            if live.get(&id).is_some_and(|(_, end)| *end == Some(at)) {
                live.remove(&id);
                engine.remove(id);
            }
            at
        } else {
            assert!(live.is_empty(), "{} jobs never ran", live.len());
            return evictions;
        };
        while engine.decision_due() {
            engine.decide(Second(now), &mut decisions);
            for decision in decisions.drain(..) {
                match decision {
                    Decision::Reserved(id) => {
                        let (job, end) = live.get_mut(&id).expect("a job that starts is live");
                        ends.push(Reverse((*end.insert(now + job.runs_for), id)));
                    }
                    Decision::Evicted { victim, .. } => {
                        let (job, end) = live.get_mut(&victim).expect("a victim is live");
                        (*end, evictions) = (None, evictions + 1);
                        engine.update(victim, pending(job));
                    }
                    Decision::Tried(_) => {}
                }
            }
        }
    }
}
