//! What is kept of one QuotaGrant.

use jiff::Timestamp;
use quotum_api::grant::{
    FINALIZER, GrantPhase, GrantShare, GrantTransfer, QuotaGrantSpec, QuotaGrantStatus,
};
use quotum_engine::{Amount, FlavorResource};
use quotum_lifecycle::Capacity;
use quotum_reconcile::Meta;

use super::transfer::{self, Transfer};
use super::{QuotaKey, Rejection};

/// A QuotaGrant, and what has become of it.
#[derive(Clone)]
pub struct GrantRecord {
    pub(super) meta: Meta,
    pub(super) created: Timestamp,
    pub(super) deleted: Option<Timestamp>,
    pub spec: QuotaGrantSpec,
    pub(super) status: QuotaGrantStatus,
    /// What makes the grant invalid.
    pub(super) problem: Option<String>,
    /// The grant keeps its quota from grants that were made earlier and have not been accepted.
    pub(super) was_accepted: bool,
    /// Who gives how much of it, if it is from a Cohort.
    pub(super) shares: Vec<GrantShare>,
    /// What it moves, or why it cannot. A grant that has ended moves nothing.
    pub(super) outcome: Result<Vec<Transfer>, Rejection>,
    pub(super) moves: Moves,
}

/// What a grant has done to quotas. It outlasts an edit of the spec.
#[derive(Clone, Default)]
pub(super) struct Moves {
    /// The transfers of its outcome, as its status has to list them.
    pub listed: Vec<GrantTransfer>,
    pub in_force: Vec<Transfer>,
    /// The quota that has moved, either way, and that the giving side may still use.
    pub pending: Vec<Transfer>,
}

impl GrantRecord {
    pub fn phase(&self, now: Timestamp) -> GrantPhase {
        match self.outcome {
            Err(_) => GrantPhase::Rejected,
            Ok(_) if self.deleted.is_some() => GrantPhase::Ended,
            Ok(_) if now < self.spec.start.0 => GrantPhase::Scheduled,
            Ok(_) if now < self.spec.end.0 => GrantPhase::Active,
            Ok(_) => GrantPhase::Ended,
        }
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.outcome.as_ref().err()
    }

    /// The quota that it adds without a source, if it is accepted and has yet to end.
    pub fn new_hardware(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        let added = self.transfers().iter().filter(|it| it.from.is_none());
        added.map(|it| (it.flavor_resource, it.amount))
    }

    /// Whether some of the quota that it has moved is still used by the side that gives it.
    pub fn has_pending_transfer(&self) -> bool {
        !self.moves.pending.is_empty()
    }

    /// Whether a new leader would learn from the object what it has in force, even if it were deleted meanwhile.
    pub(super) fn is_recorded(&self) -> bool {
        self.moves.in_force.is_empty()
            || (self.meta.has(FINALIZER) && self.status.transfers == self.moves.listed)
    }

    pub(super) fn is_over(&self, now: Timestamp) -> bool {
        self.deleted.is_some() || (self.problem.is_none() && self.spec.end.0 <= now)
    }

    pub(super) fn transfers(&self) -> &[Transfer] {
        self.outcome.as_deref().unwrap_or_default()
    }

    pub(super) fn moved_quotas(&self) -> impl Iterator<Item = QuotaKey> {
        self.transfers().iter().flat_map(Transfer::quotas)
    }

    /// Puts its outcome in force if it is active, and returns what changes hands by that.
    pub(super) fn follow_outcome(&mut self, now: Timestamp, capacity: &Capacity) -> Vec<Transfer> {
        let new = match self.phase(now) {
            GrantPhase::Active => self.transfers().to_vec(),
            _ => Vec::new(),
        };
        self.moves.listed = transfer::to_status(self.transfers(), capacity);
        let old = std::mem::replace(&mut self.moves.in_force, new);
        transfer::difference(&old, &self.moves.in_force)
    }

    /// Takes from its status what the last leader has done, since the spec may have been edited after that.
    pub(super) fn restore_moves(&mut self, now: Timestamp, capacity: &mut Capacity) {
        // The last leader may have started a grant without writing that.
        let was_in_force = self.status.phase == Some(GrantPhase::Active)
            || (self.phase(now) == GrantPhase::Ended && self.was_due());
        let listed = if was_in_force { &self.status.transfers[..] } else { &[] };
        self.moves.in_force = transfer::from_status(listed, capacity);
        self.moves.pending = transfer::from_status(&self.status.pending_transfers, capacity);
    }

    /// Whether a grant that has ended was still there at its start.
    pub(super) fn was_due(&self) -> bool {
        self.deleted.is_none_or(|at| self.spec.start.0 <= at)
    }
}
