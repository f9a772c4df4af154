//! The status of a QuotaGrant.

use jiff::Timestamp;
use quotum_api::grant::{ACCEPTED, DELETED, GrantPhase, QuotaGrantStatus};
use quotum_lifecycle::Capacity;
use quotum_reconcile::{Context, Meta, Step, is_true};

use super::{GrantRecord, Grants, Rejection, transfer};

impl Grants {
    /// The status write for a grant whose quota is withheld until then, which is therefore a step.
    pub fn awaited_status(
        &self,
        name: &str,
        capacity: &Capacity,
        context: &Context,
    ) -> Option<Step> {
        let grant = self.records.get(name)?;
        let is_awaited = grant.has_pending_transfer() && !grant.is_recorded();
        is_awaited.then(|| self.report(name, capacity, context)).flatten()
    }

    /// The status write for a grant. Absent if its status is up to date.
    pub fn report(&self, name: &str, capacity: &Capacity, context: &Context) -> Option<Step> {
        let grant = self.records.get(name)?;
        if !self.overdrafts.are_settled() && lacks_a_move(grant, context.now) {
            return None;
        }
        let (phase, queue) = (grant.phase(context.now), &grant.spec.cluster_queue);
        let (reason, message) = match (grant.rejection(), phase) {
            (Some(Rejection { reason, message }), _) => (&**reason, message.clone()),
            (None, _) if grant.deleted.is_some() => {
                (DELETED, "The grant is deleted, and stays until its quota has gone back".into())
            }
            (None, GrantPhase::Scheduled) => (
                "Scheduled",
                format!("ClusterQueue {queue} gets the quota at {}", grant.spec.start.0),
            ),
            (None, GrantPhase::Active) => {
                ("Active", format!("ClusterQueue {queue} has the quota until {}", grant.spec.end.0))
            }
            (None, _) => ("Ended", format!("The grant ended at {}", grant.spec.end.0)),
        };
        let mut conditions = grant.status.conditions.clone();
        context.stamp(&grant.meta).set(
            &mut conditions,
            ACCEPTED,
            grant.rejection().is_none() && grant.deleted.is_none(),
            reason,
            &message,
        );
        let status = QuotaGrantStatus {
            phase: Some(phase),
            conditions,
            shares: grant.shares.clone(),
            transfers: grant.moves.listed.clone(),
            pending_transfers: transfer::to_status(&grant.moves.pending, capacity),
        };
        Step::status(&grant.status, &status)
    }
}

/// Whether a grant has moved quota since its status was written.
pub(super) fn lacks_a_move(grant: &GrantRecord, now: Timestamp) -> bool {
    let GrantRecord { status, meta, moves, .. } = grant;
    match (status.phase, grant.phase(now)) {
        (Some(GrantPhase::Active), GrantPhase::Active) => {
            !says_accepted(status, meta) || status.transfers != moves.listed
        }
        (Some(GrantPhase::Active), _) | (_, GrantPhase::Active) => true,
        (shown, phase) => phase == GrantPhase::Ended && shown != Some(phase) && grant.was_due(),
    }
}

/// Whether a status says that the present spec has been accepted.
pub(super) fn says_accepted(status: &QuotaGrantStatus, meta: &Meta) -> bool {
    let mut accepted = status.conditions.iter().filter(|it| it.type_ == ACCEPTED).filter(is_true);
    accepted.any(|it| it.observed_generation == meta.generation)
}

/// The rejection that a status shows, which stands for good once the grant's time is over.
pub(super) fn rejection_in(status: &QuotaGrantStatus) -> Option<Rejection> {
    let mut refusals = status.conditions.iter().filter(|it| it.type_ == ACCEPTED && !is_true(it));
    let condition = refusals.find(|it| it.reason != DELETED)?;
    Some(Rejection { reason: condition.reason.clone(), message: condition.message.clone() })
}
