//! What the replacement of a workload means for the scheduling of its tree.

use crate::{State, Workload};

/// How a workload's new state differs from its old one.
pub(super) struct Edit {
    /// The workload was in no queue, so it counts as a workload that arrives.
    pub arrives: bool,
    pub is_promoted: bool,
    pub changes_queue: bool,
    /// The workload gives up room, or gives others a new reason to evict it.
    pub frees_room: bool,
    /// The workload is a victim, and will not queue again in the form in which a round has tried it.
    pub needs_new_try: bool,
    /// The workload gives its quota back, and queues exactly as it said it would.
    pub comes_straight_back: bool,
    pub was_evicted: bool,
}

impl Edit {
    pub fn between(old: &Workload, new: &Workload) -> Self {
        let (was, is) = (old.quota_reservation(), new.quota_reservation());
        let changes_queue = old.queue() != new.queue();
        let frees_room = match (was, is) {
            (Some(was), Some(is)) => {
                (&was.admission, was.is_unstoppable, old.priority)
                    != (&is.admission, is.is_unstoppable, new.priority)
            }
            (Some(_), None) => true,
            (None, _) => changes_queue,
        };
        let needs_new_try = was.zip(is).is_some_and(|(was, is)| {
            was.evicted && (&was.requeues_as, old.queued_at) != (&is.requeues_as, new.queued_at)
        });
        let comes_straight_back = match (was, &new.state) {
            (Some(was), State::Pending { queue, shape }) => {
                (was.admission.queue, was.requeues_as.as_ref(), old.priority, old.queued_at)
                    == (*queue, Some(shape), new.priority, new.queued_at)
            }
            _ => false,
        };
        Self {
            arrives: old.state == State::NotQueued,
            is_promoted: new.priority > old.priority,
            changes_queue,
            frees_room,
            needs_new_try,
            comes_straight_back,
            was_evicted: was.is_some_and(|it| it.evicted),
        }
    }
}
