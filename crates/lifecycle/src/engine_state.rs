//! What the engine has to be told of a workload, given its spec and its status.

use quotum_engine::{Admission, QueueId, QuotaReservation, Shape, State};

use crate::counts::Column;
use crate::entry::Unwritten;
use crate::rules::Rules;
use crate::{Counted, NotQueuedReason, Spec};

/// The ClusterQueue in which a workload would wait, or why it would wait in none.
pub(crate) type Queueing = Result<QueueId, NotQueuedReason>;

/// The source of what is known about a workload's quota.
pub(crate) enum Quota {
    /// The workload's keeper has read what it holds.
    Observed(Option<Admission>),
    /// The workload keeps what the engine has, for as long as its status has a reservation.
    Unchanged,
}

/// The state that a workload should have in the engine. Absent if it stays `old`.
///
/// Decisions that the status now shows, or that no longer apply, are removed from `unwritten`.
pub(crate) fn next_state(
    rules: &Rules,
    queue: &Queueing,
    unwritten: &mut Unwritten,
    old: &State,
    quota: Quota,
) -> Option<State> {
    let Rules { spec, status, .. } = rules;
    let is_reserved = status.phase.reserved_at().is_some();
    let mut admission = match (quota, old) {
        (Quota::Observed(Some(admission)), _) => admission,
        (Quota::Unchanged, State::Reserved(held)) if is_reserved => {
            note_reservation(rules, unwritten);
            let evicted = is_told_to_stop(rules, unwritten.eviction.is_some());
            let requeues_as = requeues_as(rules, queue, held.admission.queue);
            if (evicted, requeues_as) == (held.evicted, held.requeues_as.as_ref()) {
                return None;
            }
            let requeues_as = requeues_as.cloned();
            return Some(State::Reserved(Box::new(QuotaReservation {
                evicted,
                requeues_as,
                ..QuotaReservation::clone(held)
            })));
        }
        _ => {
            // A reservation outlives a conflict, and stays charged while its write might have landed.
            if let (Some(shape), State::Reserved(held)) = (&unwritten.reservation, old)
                && (spec.is_in_doubt
                    || (*queue == Ok(held.admission.queue) && *shape == spec.shape))
            {
                return None;
            }
            *unwritten = Unwritten::default();
            return Some(pending_state(queue, spec)).filter(|new| new != old);
        }
    };
    debug_assert!(is_reserved, "a workload holds quota that its status does not show");
    note_reservation(rules, unwritten);
    if let Some(replacement) = &unwritten.node_replacement {
        admission.placements = replacement.to.clone();
    }
    let is_doomed = unwritten.eviction.is_some();
    Some(reserved_state(rules, queue, admission, is_doomed)).filter(|new| new != old)
}

fn note_reservation(rules: &Rules, unwritten: &mut Unwritten) {
    unwritten.reservation = None;
    if rules.status.evicted.is_some() {
        unwritten.eviction = None;
    }
}

fn is_told_to_stop(Rules { spec, status, .. }: &Rules, has_unwritten_eviction: bool) -> bool {
    has_unwritten_eviction || status.evicted.is_some() || !spec.active || spec.is_deleting
}

/// The shape with which a holder would wait after an eviction. Absent if it would not go straight back into the same
/// queue.
fn requeues_as<'a>(rules: &Rules<'a>, queue: &Queueing, holds_in: QueueId) -> Option<&'a Shape> {
    (rules.spec.outlasts_eviction && *queue == Ok(holds_in)).then_some(&rules.spec.shape)
}

pub(crate) fn reserved_state(
    rules: &Rules,
    queue: &Queueing,
    mut admission: Admission,
    has_unwritten_eviction: bool,
) -> State {
    let spec = rules.spec;
    // A namespace's quotas can come and go while the workload runs.
    admission.charges = spec.shape.charges(&admission);
    State::Reserved(Box::new(QuotaReservation {
        since: rules.status.phase.reserved_at().unwrap_or_default(),
        evicted: is_told_to_stop(rules, has_unwritten_eviction),
        is_unstoppable: spec.is_unstoppable,
        local_queue_group: spec.shape.local_queue_group(),
        requeues_as: requeues_as(rules, queue, admission.queue).cloned(),
        admission,
    }))
}

pub(crate) fn pending_state(queue: &Queueing, spec: &Spec) -> State {
    match queue {
        Ok(queue) => State::Pending { queue: *queue, shape: spec.shape.clone() },
        Err(_) => State::NotQueued,
    }
}

/// How the statuses of queues count a workload in this state. Absent if they do not.
pub(crate) fn counted_as(rules: &Rules, queue: &Queueing, state: &State) -> Option<Counted> {
    let local_queue = rules.spec.local_queue;
    let (queue, column) = match state {
        State::Pending { queue, .. } => (Some(*queue), Column::Queued),
        State::NotQueued if queue.as_ref().is_err_and(NotQueuedReason::counts_as_pending) => {
            (rules.queues.fed_by(local_queue), Column::NotQueued)
        }
        State::NotQueued => return None,
        State::Reserved(held) if rules.status.phase.admitted_at().is_some() => {
            (Some(held.admission.queue), Column::Admitted)
        }
        State::Reserved(held) => (Some(held.admission.queue), Column::Reserved),
    };
    Some(Counted { local_queue, queue, column })
}
