//! The rules of the lifecycle: whether a workload may queue, and which transition it needs next.

use jiff::{SignedDuration, Timestamp};
use quotum_api::config::RequeuingTimestamp;
use quotum_api::kueue::{CheckState, StopPolicy};
use quotum_engine::{QueueId, QuotaReservation, Second};

use crate::entry::{Spec, Unwritten};
use crate::settings::Settings;
use crate::{
    BudgetHold, DeactivationCause, Evicted, Eviction, EvictionReason, NotQueuedReason, Phase,
    Queues, Readiness, Requeue, RequeueReason, Status, Transition, UnreserveReason,
};

/// Under `blockAdmission`, how long a workload that timed out stays out of its queue after it has stopped, even if its
/// backoff is over. Otherwise it could pass those that it has blocked for ever. Times are stored in whole seconds.
const TURN_OF_THE_BLOCKED: SignedDuration = SignedDuration::from_secs(2);

/// Everything that the rules look at for one workload.
pub(crate) struct Rules<'a> {
    pub settings: &'a Settings,
    pub queues: &'a Queues,
    pub now: Timestamp,
    pub spec: &'a Spec,
    pub status: &'a Status,
    pub budget_hold: Option<BudgetHold>,
}

/// The time that is `wait` after a whole second.
fn after(second: Second, wait: SignedDuration) -> Timestamp {
    Timestamp::from_second(second.0).and_then(|it| it.checked_add(wait)).unwrap_or(Timestamp::MAX)
}

impl Rules<'_> {
    /// The ClusterQueue in which the workload waits, or would wait if it were evicted now.
    pub fn queue(&self) -> Result<QueueId, NotQueuedReason> {
        let own = self.queue_unless_held_back();
        match (own, self.spec.held_back.as_deref()) {
            (own, None) => own,
            (Err(own), Some(other)) => Err(own.min(other.clone())),
            (Ok(_), Some(other)) => Err(other.clone()),
        }
    }

    fn queue_unless_held_back(&self) -> Result<QueueId, NotQueuedReason> {
        let Self { spec, status, .. } = self;
        if spec.is_deleting {
            return Err(NotQueuedReason::Deleting);
        }
        if !spec.active {
            return Err(NotQueuedReason::Deactivated);
        }
        let queue = self.queues.route(spec.local_queue)?;
        let until = self.end_of_backoff();
        let is_backing_off = matches!(status.phase, Phase::BackingOff(_));
        if until.is_some() || (is_backing_off && self.reason_to_requeue().is_none()) {
            return Err(NotQueuedReason::BackingOff(until));
        }
        if status.has_check(CheckState::Retry) || status.has_check(CheckState::Rejected) {
            return Err(NotQueuedReason::FailedChecks);
        }
        self.budget_hold.map_or(Ok(queue), |it| Err(NotQueuedReason::OverBudget(it)))
    }

    /// The time by which the workload is ordered in its queue. A preempted workload keeps its place, and one that
    /// failed to start goes to the back.
    pub fn queued_at(&self) -> Second {
        let by_eviction = self.settings.requeuing.timestamp == RequeuingTimestamp::Eviction;
        match self.status.evicted {
            Some(Evicted { reason: EvictionReason::AdmissionCheck, at }) => at,
            Some(Evicted { reason: EvictionReason::PodsReadyTimeout, at }) if by_eviction => at,
            _ => self.spec.created,
        }
    }

    /// The transition that the workload needs now. `reservation` is what the engine holds for it.
    pub fn next_transition(
        &self,
        unwritten: &Unwritten,
        reservation: Option<&QuotaReservation>,
    ) -> Option<Transition> {
        // Decisions come first, since quota or nodes stay charged until they are carried out.
        if unwritten.reservation.is_some() && !self.spec.postpones_reservation {
            debug_assert!(reservation.is_some(), "the engine has lost an unwritten reservation");
            return reservation.map(|it| Transition::Reserve {
                at: it.since,
                checks: self.queues.checks_for(&it.admission),
                requeue: self.reason_to_requeue(),
            });
        }
        let holds_in = reservation.map(|it| it.admission.queue);
        let stop_policies = self.queues.stop_policies(self.spec.local_queue, holds_in);
        if let Some(transition) = self.eviction(unwritten, stop_policies) {
            return Some(transition);
        }
        if unwritten.node_replacement.as_ref().is_some_and(|it| it.due <= self.now) {
            return Some(Transition::ReplaceNodes);
        }
        if self.status.deactivation.is_some() && self.spec.active {
            return Some(Transition::Deactivate);
        }
        match self.status.phase {
            Phase::Pending
                if self.status.evicted.is_none()
                    && let Some(failure) = self.failed_check() =>
            {
                Some(failure)
            }
            Phase::Evicting { .. } if !self.status.backs_off_early => None,
            Phase::Pending | Phase::Evicting { .. } => {
                let has_passed =
                    self.status.requeue.at.is_some() && self.end_of_backoff().is_none();
                (has_passed && self.spec.active).then_some(Transition::ClearBackoff)
            }
            Phase::BackingOff(_) => self.reason_to_requeue().map(Transition::Requeue),
            Phase::Admitted { .. } => self.failed_check().or_else(|| self.timeout()),
            Phase::Reserved { .. } => {
                self.failed_check().or_else(|| self.admission(reservation?, stop_policies))
            }
        }
    }

    /// The next moment at which time alone changes something for the workload.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let deadlines =
            [self.end_of_backoff(), self.readiness_deadline(), self.execution_deadline()];
        deadlines.into_iter().flatten().filter(|at| *at > self.now).min()
    }

    fn eviction(
        &self,
        unwritten: &Unwritten,
        stop_policies: [StopPolicy; 2],
    ) -> Option<Transition> {
        let status = self.status;
        if !self.spec.active && unwritten.eviction.is_none() {
            let is_done = status.evicted.is_some()
                && status.deactivation.is_none()
                && status.requeue == Requeue::default();
            return (!is_done).then_some(Transition::EvictInactive);
        }
        let is_admitted = status.phase.admitted_at().is_some();
        let eviction = match (&unwritten.eviction, stop_policies) {
            _ if status.evicted.is_some() => return None,
            (Some(decided), _) => Eviction::clone(decided),
            (_, [StopPolicy::HoldAndDrain, _]) if is_admitted => Eviction::LocalQueueStopped,
            (_, [_, StopPolicy::HoldAndDrain]) if is_admitted => Eviction::ClusterQueueStopped,
            _ => return None,
        };
        Some(Transition::Evict(eviction))
    }

    fn failed_check(&self) -> Option<Transition> {
        if self.status.has_check(CheckState::Rejected) {
            return Some(Transition::MarkForDeactivation(DeactivationCause::AdmissionCheck));
        }
        let retries = self.status.checks.iter().filter(|it| it.state == CheckState::Retry);
        let latest = retries.map(|it| it.retry_at).max()?;
        let retry_at = latest.filter(|at| at.0 > self.now.as_second());
        Some(Transition::Evict(Eviction::AdmissionCheck { retry_at }))
    }

    fn admission(
        &self,
        reservation: &QuotaReservation,
        stop_policies: [StopPolicy; 2],
    ) -> Option<Transition> {
        if let Some(reason) = self.reason_to_unreserve(reservation, stop_policies) {
            return Some(Transition::Unreserve(reason));
        }
        let (checks, known) = (self.queues.checks_for(&reservation.admission), &self.status.checks);
        let are_listed = checks.iter().eq(known.iter().map(|it| &it.name));
        let have_passed = known.iter().all(|it| it.state == CheckState::Ready);
        (!are_listed || have_passed).then_some(Transition::Admit { checks })
    }

    fn reason_to_unreserve(
        &self,
        reservation: &QuotaReservation,
        stop_policies: [StopPolicy; 2],
    ) -> Option<UnreserveReason> {
        // Without checks there is nothing to wait for, and the queues may only have yet to be seen.
        let is_waiting = !self.status.checks.is_empty();
        let queue = self.queues.cluster(reservation.admission.queue);
        Some(match stop_policies.map(|it| it != StopPolicy::None) {
            [true, _] => UnreserveReason::LocalQueueStopped,
            [_, true] => UnreserveReason::ClusterQueueStopped,
            _ if queue.map_or(is_waiting, |it| it.is_deleting) => {
                UnreserveReason::ClusterQueueDeleted
            }
            _ if is_waiting && self.queues.local(self.spec.local_queue).is_none() => {
                UnreserveReason::LocalQueueDeleted
            }
            _ => return None,
        })
    }

    fn timeout(&self) -> Option<Transition> {
        let has_passed = |deadline: Option<Timestamp>| deadline.is_some_and(|at| at <= self.now);
        if has_passed(self.execution_deadline()) {
            let cause = DeactivationCause::MaximumExecutionTimeExceeded;
            return Some(Transition::MarkForDeactivation(cause));
        }
        has_passed(self.readiness_deadline()).then(|| self.backoff())
    }

    /// The transition for pods that were not ready in time: an eviction whose backoff doubles each time, or a
    /// deactivation once there have been too many.
    fn backoff(&self) -> Transition {
        let (strategy, earlier) =
            (&self.settings.requeuing, self.status.requeue.count.unwrap_or(0));
        if strategy.backoff_limit_count.is_some_and(|limit| earlier >= limit) {
            return Transition::MarkForDeactivation(DeactivationCause::RequeuingLimitExceeded);
        }
        let seconds = (i64::from(strategy.backoff_base_seconds) << earlier.clamp(0, 31))
            .min(strategy.backoff_max_seconds.into());
        Transition::Evict(Eviction::PodsReadyTimeout {
            was_ready: matches!(self.status.pods, Readiness::Recovering(_)),
            count: earlier.saturating_add(1),
            retry_at: Second(self.now.as_second().saturating_add(seconds)),
        })
    }

    /// The reason to requeue a workload that is backing off, once the cause has passed. The workload is back in its
    /// queue before the transition is carried out, or those behind it would pass it.
    fn reason_to_requeue(&self) -> Option<RequeueReason> {
        let Phase::BackingOff(reason) = self.status.phase else { return None };
        let [local, cluster] = self.queues.stop_policies(self.spec.local_queue, None);
        let (has_passed, requeue) = match reason {
            EvictionReason::LocalQueueStopped => {
                (local == StopPolicy::None, RequeueReason::LocalQueueRestarted)
            }
            EvictionReason::ClusterQueueStopped => {
                (cluster == StopPolicy::None, RequeueReason::ClusterQueueRestarted)
            }
            EvictionReason::Deactivated(_) => (true, RequeueReason::Reactivated),
            EvictionReason::PodsReadyTimeout | EvictionReason::AdmissionCheck => {
                (self.end_of_backoff().is_none(), RequeueReason::BackoffFinished)
            }
            _ => return None,
        };
        (has_passed && self.spec.active).then_some(requeue)
    }

    /// When the workload's backoff ends, unless that has passed.
    fn end_of_backoff(&self) -> Option<Timestamp> {
        let has_blocked_others =
            self.settings.pods_ready.as_ref().is_some_and(|it| it.block_admission);
        let turn_of_others = self
            .status
            .released
            .filter(|_| has_blocked_others)
            .map(|it| after(it, TURN_OF_THE_BLOCKED));
        let own = self.status.requeue.at.map(|it| after(it, SignedDuration::ZERO));
        own.max(turn_of_others).filter(|at| *at > self.now)
    }

    /// When the workload was admitted, if its pods should be running.
    fn running_since(&self) -> Option<Second> {
        match self.status.phase {
            Phase::Admitted { since, .. } if self.spec.active && !self.spec.is_deleting => {
                Some(since)
            }
            _ => None,
        }
    }

    fn readiness_deadline(&self) -> Option<Timestamp> {
        let (settings, admitted_at) = (self.settings.pods_ready.as_ref()?, self.running_since()?);
        match self.status.pods {
            Readiness::Ready => None,
            Readiness::Starting => Some(after(admitted_at, settings.timeout.0)),
            Readiness::Recovering(since) => {
                let timeout = settings.recovery_timeout.unwrap_or(settings.timeout).0;
                (!timeout.is_zero()).then(|| after(since, timeout))
            }
        }
    }

    fn execution_deadline(&self) -> Option<Timestamp> {
        let limit = i64::from(self.spec.max_execution_seconds?);
        let left = limit - i64::from(self.status.past_execution_seconds);
        Some(after(self.running_since()?, SignedDuration::from_secs(left)))
    }
}
