//! Taking the head of a queue, and planning for it.

use super::{PendingWorkload, Verdict};
use crate::assign::Assignment;
use crate::pending_queue::{Need, QueueKey};
use crate::queue::HeadState;
use crate::{Engine, QueueId, QuotaNodeId, Shape, State};

/// The first workload of a queue in one cycle, and what it could do if it were the only head.
pub(crate) struct Head {
    pub key: QueueKey,
    pub shape: Shape,
    pub head_state: HeadState,
    pub assignment: Assignment,
    pub verdict: Verdict,
    pub need: Option<Need>,
}

impl Head {
    pub fn queue(&self) -> QueueId {
        self.assignment.admission.queue
    }
}

impl Engine {
    pub(super) fn nominate(&mut self, root: QuotaNodeId, id: QueueId) -> Option<Head> {
        let queue = &mut self.queues[id.index()];
        let head_state = queue.head_state.take();
        if !queue.spec.active {
            return None;
        }
        let preemptor = head_state.as_ref().filter(|it| it.goes_first).and_then(|head_state| {
            let workload = self.workloads.get(head_state.workload)?;
            let State::Pending { shape, .. } = &workload.state else { return None };
            Some((QueueKey::new(head_state.workload, workload), shape))
        });
        let (key, shape) = preemptor.or_else(|| queue.pending.head())?;
        let shape = shape.clone();
        let head_state =
            head_state.filter(|it| it.workload == key.id).unwrap_or_else(|| HeadState::new(key.id));

        let pending =
            PendingWorkload { queue: id, key, shape: &shape, last_tried: &head_state.last_tried };
        let (mut assignment, mut verdict) = self.planner(root).plan(pending);
        // A preemptor chooses afresh as in Kueue, but never passes over the room that it cleared
        // only to go on waiting.
        if !verdict.can_start()
            && let Some(cleared) = &head_state.cleared
            && self.capacity.fits(cleared, None)
        {
            (assignment.admission, verdict) = (cleared.clone(), Verdict::Fits);
        }
        let need = if verdict.can_start() { None } else { self.planner(root).unmet_need(pending) };
        Some(Head { key, shape, head_state, assignment, verdict, need })
    }
}
