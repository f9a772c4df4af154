//! Taking the head of a queue, and planning for it.

use super::{PendingWorkload, Round, Verdict};
use crate::assign::Assignment;
use crate::cache::HeadState;
use crate::pending_queue::QueueKey;
use crate::{Admission, QueueId, Shape};

/// The first workload of a queue in one cycle, and what it could do if it were the only head.
pub(crate) struct Head {
    pub key: QueueKey,
    pub shape: Shape,
    pub head_state: HeadState,
    pub assignment: Assignment,
    pub verdict: Verdict,
}

impl Head {
    pub fn queue(&self) -> QueueId {
        self.assignment.admission.queue
    }
}

pub(super) fn nominate(round: &mut Round, id: QueueId) -> Option<Head> {
    let head_state = round.cache.queues[id.index()].head_state.take();
    let queue = &round.cache.queues[id.index()];
    if !queue.spec.active {
        return None;
    }
    let preemptor = head_state.as_ref().filter(|it| it.goes_first);
    let (key, shape) = match preemptor.and_then(|it| round.cache.pending(it.workload)) {
        Some((_, key, shape)) => (key, shape),
        None => queue.pending.head()?,
    };
    let shape = shape.clone();
    let head_state =
        head_state.filter(|it| it.workload == key.id).unwrap_or_else(|| HeadState::new(key.id));

    let pending =
        PendingWorkload { queue: id, key, shape: &shape, last_tried: &head_state.last_tried };
    let (mut assignment, mut verdict) = round.planner().plan(pending);
    // A preemptor chooses afresh as in Kueue, but never passes over the room that it cleared
    // only to go on waiting.
    if !verdict.can_start()
        && let Some(cleared) = &head_state.cleared
        && round.cache.capacity.fits(cleared, None)
    {
        (assignment.admission, verdict) = (Admission::clone(cleared), Verdict::Fits);
    }

    Some(Head { key, shape, head_state, assignment, verdict })
}
