//! Working out every grant again, after a change to one of them or to a quota, and when one starts or ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_engine::QuotaNodeId;
use quotum_lifecycle::Capacity;

use super::allocate::Allocator;
use super::changes::announce_changes;
use super::transfer::Transfer;
use super::{GrantRecord, Grants, QuotaKey, Quotas, add, differing, nodes_of, status};

/// Works out every grant again, and tells the engine of the changes that are to come. Returns the quota nodes whose present
/// quotas may have changed.
pub fn review(
    quotas: &mut Quotas,
    capacity: &mut Capacity,
    now: Timestamp,
    is_leading: bool,
) -> Vec<QuotaNodeId> {
    let mut grants = std::mem::take(&mut quotas.grants);
    let mut allocator = Allocator::new(quotas, capacity, now);
    for grant in grants.records.values_mut().filter(|it| it.is_over(now)) {
        grant.shares.clear();
        grant.outcome = match status::rejection_in(&grant.status) {
            Some(rejection) => Err(rejection),
            None if is_leading => grant.outcome.clone().map(|_| Vec::new()),
            // It may have been rejected only because its queues had yet to be listed.
            None => Ok(Vec::new()),
        };
    }
    let mut open: Vec<_> = grants.records.iter_mut().filter(|(_, it)| !it.is_over(now)).collect();
    for (_, grant) in &mut open {
        match is_leading {
            // What it worked out before it led is its decision now.
            true => grant.was_accepted |= !grant.transfers().is_empty(),
            false => grant.shares.clone_from(&grant.status.shares),
        }
    }
    open.sort_by_key(|(_, it)| (!it.was_accepted, it.created));
    allocate_all(&mut allocator, open, is_leading);
    let mut changed = match is_leading {
        true => follow_as_leader(&mut grants, capacity, now),
        false => follow_as_standby(&mut grants, quotas, capacity, now),
    };
    // A recipient's sources can change although its quota does not.
    changed.extend(grants.in_force.iter().filter(|it| it.1.received.is_positive()).map(|it| *it.0));
    grants.basis = None;
    quotas.grants = grants;
    announce_changes(quotas, capacity, now);
    nodes_of(changed)
}

/// Puts the outcomes in force, and notes what has to be evicted and withheld for that. Returns the quotas that change.
fn follow_as_leader(
    grants: &mut Grants,
    capacity: &Capacity,
    now: Timestamp,
) -> BTreeSet<QuotaKey> {
    let moves: Vec<_> =
        grants.records.values_mut().map(|it| it.follow_outcome(now, capacity)).collect();
    let changed = sum_in_force(grants);
    // Nothing changes hands where one grant only follows another.
    if !changed.is_empty() {
        for (grant, moves) in grants.records.values_mut().zip(moves) {
            grant.moves.pending.extend(moves);
        }
    }
    grants.overdrafts.note_changed(changed.iter().copied());
    changed
}

/// Does the same for the moves that no status shows, which are left to this controller if it comes to lead.
fn follow_as_standby(
    grants: &mut Grants,
    quotas: &Quotas,
    capacity: &mut Capacity,
    now: Timestamp,
) -> BTreeSet<QuotaKey> {
    let mut inherited = BTreeSet::new();
    for grant in grants.records.values_mut() {
        grant.restore_moves(now, capacity);
        let former: Vec<_> = grant.moves.in_force.iter().flat_map(Transfer::quotas).collect();
        let moves = grant.follow_outcome(now, capacity);
        grant.moves.pending.extend(moves);
        if status::lacks_a_move(grant, now) {
            let received = Allocator::new(quotas, capacity, now).received_by(&grant.spec);
            inherited.extend(received.into_iter().flatten().map(|(quota, _)| quota));
            inherited.extend(grant.moved_quotas().chain(former));
        }
    }
    grants.overdrafts.inherit(inherited);
    sum_in_force(grants)
}

/// Adds up what the grants have in force, and returns the quotas for which the sum has changed.
fn sum_in_force(grants: &mut Grants) -> BTreeSet<QuotaKey> {
    let old = std::mem::take(&mut grants.in_force);
    for grant in grants.records.values() {
        add(&mut grants.in_force, &grant.moves.in_force, 1);
    }
    differing(&old, &grants.in_force)
}

/// Gives accepted grants what they had, and then the others what is left, in this order.
fn allocate_all(
    allocator: &mut Allocator,
    mut grants: Vec<(&Arc<str>, &mut GrantRecord)>,
    is_leading: bool,
) {
    let settle = |grant: &mut GrantRecord, outcome, allocator: &Allocator| {
        grant.outcome = outcome;
        grant.shares = allocator.shares(&grant.spec, grant.transfers());
        grant.was_accepted = if is_leading { grant.outcome.is_ok() } else { grant.was_accepted };
    };
    grants.retain_mut(|(name, grant)| {
        let may_keep = grant.was_accepted && grant.problem.is_none();
        let kept = may_keep.then(|| allocator.keep(name, &grant.spec, &grant.shares)).flatten();
        kept.map(|it| settle(grant, Ok(it), allocator)).is_none()
    });
    // The second pass only words the rejections, beside every accepted grant, as the next review will.
    for _ in 0..2 {
        grants.retain_mut(|(name, grant)| {
            let outcome = allocator.allocate(name, &grant.spec, grant.problem.as_deref());
            settle(grant, outcome, allocator);
            grant.outcome.is_err()
        });
    }
}
