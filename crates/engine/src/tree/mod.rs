//! What the scheduler keeps for each cohort tree between rounds. Trees share no quota, so each is
//! scheduled alone, and only when something in it has changed.

mod all;
mod deferred;
mod eviction_graph;
mod history;
mod overrides;
mod rechecks;

use crate::QueueId;
use crate::cache::Queue;
use crate::pending_queue::QueueKey;
pub(crate) use all::CohortTrees;
pub(crate) use deferred::{DeferredStart, DeferredStarts, Preemptor, Unfinished};
pub(crate) use history::History;
use overrides::NominalOverrides;
pub(crate) use rechecks::{Recheck, Rechecks};

#[derive(Clone, Default)]
pub(crate) struct CohortTree {
    /// The queues that have had pending workloads since they were last looked at.
    backlog: Vec<QueueId>,
    /// The tree needs a round, or is in one.
    is_due: bool,
    /// Room may have appeared, so inadmissible workloads get another try after the next cycle.
    retry_due: bool,
    pub rechecks: Rechecks,
    pub history: History,
    pub overrides: NominalOverrides,
    pub deferred: DeferredStarts,
}

impl CohortTree {
    pub fn backlog(&self) -> &[QueueId] {
        &self.backlog
    }

    pub fn add_to_backlog(&mut self, id: QueueId, queues: &mut [Queue]) {
        if !std::mem::replace(&mut queues[id.index()].listed, true) {
            self.backlog.push(id);
        }
    }

    /// Shows each queue of the backlog to `visit`, and drops those in which nothing is pending.
    pub fn prune_backlog(&mut self, queues: &mut [Queue], mut visit: impl FnMut(&mut Queue)) {
        self.backlog.retain(|id| {
            let queue = &mut queues[id.index()];
            visit(queue);
            queue.listed = queue.pending.len() > 0;
            queue.listed
        });
    }

    /// Has the inadmissible workloads tried again. Outside a round, ask [`CohortTrees`].
    pub fn request_retry(&mut self) {
        debug_assert!(self.is_due, "a retry needs a round");
        self.retry_due = true;
    }

    /// Whether a retry has been requested since the last call.
    pub fn take_retry(&mut self) -> bool {
        std::mem::take(&mut self.retry_due)
    }

    /// Makes the checks due that wait for any workload to start.
    pub fn note_start(&mut self, key: QueueKey) {
        self.rechecks.note_start(key);
        self.overrides.note_start();
    }
}
