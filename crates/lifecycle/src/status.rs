//! Where a workload is in its life, and how each transition changes that.

use std::sync::Arc;

use quotum_api::kueue::CheckState;
use quotum_engine::Second;

use crate::{DeactivationCause, Eviction, EvictionReason, Transition};

/// The phases of a workload that has not finished.
///
/// ```text
///    ┌───────────────────── Release ──────────────────────┐
///    ▼                                                    │
/// Pending ─ Reserve ─► Reserved ─ Admit ─► Admitted ─ Evict ─► Evicting
///    ▲                                                    │
///    └──── Requeue ──── BackingOff ◄────── Release ───────┘
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// The workload has no quota. It is in its queue unless a [`crate::NotQueuedReason`] keeps it out.
    #[default]
    Pending,
    /// The workload has given its quota back, and stays out of its queue until this reason has passed.
    BackingOff(EvictionReason),
    /// The workload has quota, and waits for its admission checks.
    Reserved { since: Second },
    /// The workload has quota, and its pods may run.
    Admitted { reserved_at: Second, since: Second },
    /// The workload has been told to stop, and keeps its quota until its pods have.
    Evicting { reserved_at: Second, admitted_at: Option<Second> },
}

impl Phase {
    /// When the workload got its quota. Absent if it has none.
    pub fn reserved_at(self) -> Option<Second> {
        match self {
            Self::Pending | Self::BackingOff(_) => None,
            Self::Reserved { since: at }
            | Self::Admitted { reserved_at: at, .. }
            | Self::Evicting { reserved_at: at, .. } => Some(at),
        }
    }

    /// When the workload was admitted on its present quota. An eviction does not undo that, and a release does.
    pub fn admitted_at(self) -> Option<Second> {
        match self {
            Self::Admitted { since, .. } => Some(since),
            Self::Evicting { admitted_at, .. } => admitted_at,
            _ => None,
        }
    }
}

/// What a Workload's status says, as far as any decision rests on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub phase: Phase,
    pub pods: Readiness,
    /// The workload's last eviction, until it gets quota again.
    pub evicted: Option<Evicted>,
    pub requeue: Requeue,
    /// When the workload gave its quota back because its pods were not ready, until it gets quota again.
    pub released: Option<Second>,
    /// Whether the job's controller has begun the backoff while the workload still holds its quota.
    pub backs_off_early: bool,
    pub checks: Box<[Check]>,
    /// The cause of a deactivation, from its first step to its last.
    pub deactivation: Option<DeactivationCause>,
    /// How long the workload's earlier admissions lasted.
    pub past_execution_seconds: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Starting,
    Ready,
    /// The pods were all ready until this time.
    Recovering(Second),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evicted {
    pub reason: EvictionReason,
    pub at: Second,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    /// How often the workload has backed off because its pods were not ready.
    pub count: Option<i32>,
    /// The time until which the workload stays out of its queue.
    pub at: Option<Second>,
}

/// An admission check of the present reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: Arc<str>,
    pub state: CheckState,
    /// The earliest time for the retry that the check asks for.
    pub retry_at: Option<Second>,
}

impl Status {
    pub fn has_check(&self, state: CheckState) -> bool {
        self.checks.iter().any(|it| it.state == state)
    }

    /// Changes the status as writing the transition to a Workload would.
    pub fn apply(&mut self, transition: &Transition, now: Second) {
        match transition {
            Transition::Reserve { at, checks, requeue } => {
                debug_assert!(self.phase.reserved_at().is_none(), "reserved twice");
                if requeue.is_some() {
                    self.requeue.at = None;
                }
                self.phase = Phase::Reserved { since: *at };
                self.evicted = None;
                self.released = None;
                self.admit_if_checks_pass(checks, *at);
            }
            Transition::Admit { checks } => self.admit_if_checks_pass(checks, now),
            Transition::Unreserve(_) => {
                self.reset_checks();
                self.give_quota_back(now);
            }
            Transition::Evict(eviction) => {
                match *eviction {
                    Eviction::AdmissionCheck { retry_at } => {
                        self.requeue.at = retry_at.or(self.requeue.at);
                    }
                    Eviction::PodsReadyTimeout { count, retry_at, .. } => {
                        self.requeue = Requeue { count: Some(count), at: Some(retry_at) };
                    }
                    _ => {}
                }
                self.evict(eviction.reason(), now);
            }
            Transition::MarkForDeactivation(cause) => self.deactivation = Some(*cause),
            Transition::EvictInactive => {
                let cause = self.deactivation.take();
                if self.evicted.is_none() {
                    self.evict(EvictionReason::Deactivated(cause), now);
                }
                self.requeue = Requeue::default();
            }
            Transition::Requeue(_) => {
                debug_assert!(matches!(self.phase, Phase::BackingOff(_)), "nothing to requeue");
                self.phase = Phase::Pending;
                self.requeue.at = None;
            }
            Transition::ClearBackoff => self.requeue.at = None,
            Transition::PodsReady(true) => self.pods = Readiness::Ready,
            Transition::PodsReady(false) => self.pods = Readiness::Recovering(now),
            Transition::Release => self.release(now),
            // These change the spec and the admission, which are kept elsewhere.
            Transition::Deactivate | Transition::ReplaceNodes => {}
        }
    }

    /// Sets the list of admission checks, and admits the workload if all have passed. A check that is already known
    /// keeps its state.
    fn admit_if_checks_pass(&mut self, names: &[Arc<str>], now: Second) {
        if !(names.is_empty() && self.checks.is_empty()) {
            let check = |name: &Arc<str>| match self.checks.iter().find(|it| it.name == *name) {
                Some(known) => known.clone(),
                None => Check { name: name.clone(), state: CheckState::Pending, retry_at: None },
            };
            self.checks = names.iter().map(check).collect();
        }
        let Phase::Reserved { since: reserved_at } = self.phase else {
            return debug_assert!(false, "admitted in {:?}", self.phase);
        };
        if self.checks.iter().all(|it| it.state == CheckState::Ready) {
            self.phase = Phase::Admitted { reserved_at, since: now };
        }
    }

    fn evict(&mut self, reason: EvictionReason, now: Second) {
        debug_assert!(self.evicted.is_none(), "evicted twice");
        self.evicted = Some(Evicted { reason, at: now });
        if let Some(reserved_at) = self.phase.reserved_at() {
            self.phase = Phase::Evicting { reserved_at, admitted_at: self.phase.admitted_at() };
        }
        self.reset_checks();
    }

    /// Sets every check back to `Pending`. A check's answer is about one reservation. Left in place, `Retry` would keep
    /// the workload out of its queue, and `Ready` would admit the next reservation unchecked.
    fn reset_checks(&mut self) {
        for check in &mut self.checks {
            (check.state, check.retry_at) = (CheckState::Pending, None);
        }
    }

    fn give_quota_back(&mut self, now: Second) {
        if let Some(admitted_at) = self.phase.admitted_at() {
            let ran = (now.0 - admitted_at.0).max(0).try_into().unwrap_or(i32::MAX);
            self.past_execution_seconds = self.past_execution_seconds.saturating_add(ran);
        }
        self.phase = Phase::Pending;
        self.pods = Readiness::Starting;
    }

    fn release(&mut self, now: Second) {
        let Some(Evicted { reason, .. }) = self.evicted else {
            return debug_assert!(false, "released without an eviction");
        };
        self.give_quota_back(now);
        // The sum starts again, or the workload would be over its limit once it was reactivated.
        if reason.is_for_execution_time() {
            self.past_execution_seconds = 0;
        }
        if !reason.requeues_at_once() {
            self.phase = Phase::BackingOff(reason);
        }
        self.released = (reason == EvictionReason::PodsReadyTimeout).then_some(now);
        self.backs_off_early = false;
    }
}
