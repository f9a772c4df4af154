//! Taking the head of a queue, and planning for it.

use super::backfill::{Start, other_members};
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
    pub assignment: Box<Assignment>,
    pub verdict: Verdict,
}

impl Head {
    pub fn queue(&self) -> QueueId {
        self.assignment.admission.queue
    }
}

/// Adds the head of a queue to `heads`, if it has one.
pub(super) fn nominate(
    round: &mut Round,
    id: QueueId,
    is_sure_to_fail: bool,
    heads: &mut Vec<Head>,
) {
    let head_state = round.cache.queues[id.index()].head_state.take();
    let queue = &round.cache.queues[id.index()];
    if !queue.spec.active {
        return;
    }
    let preemptor = head_state.as_ref().filter(|it| it.goes_first);
    let preemptor = preemptor
        .and_then(|it| round.cache.pending(it.workload))
        .map(|(_, key, shape)| (key, shape));
    let Some((key, shape)) = preemptor.or_else(|| queue.pending.head()) else { return };
    let shape = shape.clone();
    let head_state =
        head_state.filter(|it| it.workload == key.id).unwrap_or_else(|| HeadState::new(key.id));

    let pending =
        PendingWorkload { queue: id, key, shape: &shape, last_tried: &head_state.last_tried };
    let (mut assignment, mut verdict) = round.planner().plan_knowing(pending, is_sure_to_fail);
    // A preemptor chooses afresh as in Kueue, but never passes over the room that it cleared
    // only to go on waiting.
    if !verdict.can_start()
        && let Some(cleared) = &head_state.cleared
        && round.cache.capacity.fits(cleared, None)
        && Start::now(key.id, cleared, &[], round.cache).conflict(round.cache).is_none()
    {
        (assignment.admission, verdict) = (Admission::clone(cleared), Verdict::Fits);
    }

    let head = Head { key, shape, head_state, assignment, verdict };
    heads.push(backfill_for(round, &head).unwrap_or(head));
}

/// Another member of a head's class that can start, if the head itself would run into reserved room.
fn backfill_for(round: &mut Round, head: &Head) -> Option<Head> {
    let Verdict::Conflicts(mut conflict) = head.verdict else { return None };
    let queue = head.queue();
    if round.cache.spec(queue).strict_fifo {
        return None;
    }
    let (class, mut tried) = ((queue, &head.shape, head.key.priority.0), vec![head.key.id]);
    loop {
        let id = other_members(class, conflict, round.cache)
            .into_iter()
            .find(|it| !tried.contains(it))?;
        tried.push(id);
        let (_, key, shape) = round.cache.pending(id)?;
        let shape = shape.clone();
        match round.planner().plan(PendingWorkload::new(queue, key, &shape)) {
            (assignment, verdict) if verdict.can_start() => {
                return Some(Head {
                    key,
                    shape,
                    head_state: HeadState::new(id),
                    assignment,
                    verdict,
                });
            }
            (_, Verdict::Conflicts(later)) if later.at >= conflict.at => conflict = later,
            _ => {}
        }
    }
}
