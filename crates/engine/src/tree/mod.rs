//! What the scheduler keeps for each cohort tree between rounds. Trees share no quota, so each is
//! scheduled alone, and only when something in it has changed.

mod all;
mod deferred;
mod eviction_graph;
mod history;
mod overrides;
mod rechecks;

use smallvec::SmallVec;

use crate::cache::{Lookahead, Queue};
use crate::pending_queue::QueueKey;
use crate::{QueueId, Second};
pub(crate) use all::CohortTrees;
pub(crate) use deferred::{DeferredStart, DeferredStarts, Preemptor, Unfinished};
pub(crate) use history::{History, Spared};
use overrides::NominalOverrides;
pub(crate) use rechecks::{Recheck, Rechecks};

#[derive(Clone, Default)]
pub(crate) struct CohortTree {
    /// The queues that have had pending workloads since they were last looked at.
    backlog: Vec<QueueId>,
    /// The queues of the backlog that may have a head. The others have nothing ready until a retry.
    ready: Vec<QueueId>,
    /// The tree needs a round, or is in one.
    is_due: bool,
    /// Room may have appeared, so inadmissible workloads get another try after the next cycle.
    retry_due: bool,
    /// Some queue has skipped a class since the last retry that [may lapse](Lookahead::may_lapse).
    pub may_lapse: bool,
    /// The time for which the timer of the tree's timeline was last set.
    pub wake_at: Option<Second>,
    pub rechecks: Rechecks,
    pub history: History,
    pub overrides: NominalOverrides,
    pub deferred: DeferredStarts,
}

impl CohortTree {
    pub fn backlog(&self) -> &[QueueId] {
        &self.backlog
    }

    pub fn ready(&self) -> &[QueueId] {
        &self.ready
    }

    /// Lists a queue in which a workload may have become ready.
    pub fn note_ready(&mut self, id: QueueId, queues: &mut [Queue]) {
        let queue = &mut queues[id.index()];
        if !std::mem::replace(&mut queue.is_in_backlog, true) {
            self.backlog.push(id);
        }
        if !std::mem::replace(&mut queue.is_listed_as_ready, true) {
            self.ready.push(id);
        }
    }

    /// Makes every workload ready, and returns whether any was not.
    pub fn retry(&mut self, queues: &mut [Queue]) -> bool {
        let mut any = false;
        for id in &self.backlog {
            let queue = &mut queues[id.index()];
            any |= queue.pending.retry();
            queue.lookahead = Lookahead::default();
            if !std::mem::replace(&mut queue.is_listed_as_ready, true) {
                self.ready.push(*id);
            }
        }
        (self.rechecks, self.may_lapse) = (Rechecks::default(), false);
        any
    }

    /// Drops the queues that have no head from the ready ones, and those in which nothing is pending from the backlog.
    pub fn prune(&mut self, queues: &mut [Queue]) {
        let mut emptied = SmallVec::<[QueueId; 4]>::new();
        self.ready.retain(|id| {
            let queue = &mut queues[id.index()];
            queue.is_listed_as_ready = queue.head_state.is_some() || queue.pending.has_ready();
            if !queue.is_listed_as_ready && queue.pending.len() == 0 {
                queue.is_in_backlog = false;
                emptied.push(*id);
            }
            queue.is_listed_as_ready
        });
        match emptied[..] {
            [] => {}
            [only] => self.backlog.retain(|it| *it != only),
            _ => self.backlog.retain(|it| queues[it.index()].is_in_backlog),
        }
    }

    /// Has the inadmissible workloads tried again. Outside a round, ask [`CohortTrees`].
    pub fn request_retry(&mut self) {
        debug_assert!(self.is_due, "a retry needs a round");
        self.retry_due = true;
    }

    pub fn is_retry_due(&self) -> bool {
        self.retry_due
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
