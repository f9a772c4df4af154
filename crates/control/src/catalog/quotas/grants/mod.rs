//! QuotaGrants: which are accepted, what they move between quotas at present, and what they will.

mod allocate;
mod overdrafts;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::grant::{GrantPhase, GrantShare, QuotaGrant, QuotaGrantSpec, QuotaGrantStatus};
use quotum_api::meta::created;
use quotum_engine::{Amount, FlavorResource, Quota, QuotaChange, QuotaNodeId, Second};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Context, Meta, Name};

use super::Quotas;
pub use allocate::Rejection;
use allocate::{Allocator, Transfer};
use overdrafts::Overdrafts;

/// One quota of one ClusterQueue or Cohort.
type QuotaKey = (QuotaNodeId, FlavorResource);

/// A QuotaGrant, and what has become of it.
#[derive(Clone)]
pub struct GrantRecord {
    meta: Meta,
    created: Timestamp,
    pub spec: QuotaGrantSpec,
    status: QuotaGrantStatus,
    /// What makes the grant invalid.
    problem: Option<String>,
    /// The grant keeps its quota from grants that were made earlier and have not been accepted.
    was_accepted: bool,
    /// Who gives how much of it, if it is from a Cohort.
    shares: Vec<GrantShare>,
    /// What it moves, or why it cannot. A grant that has ended moves nothing.
    outcome: Result<Vec<Transfer>, Rejection>,
}

impl GrantRecord {
    pub fn phase(&self, now: Timestamp) -> GrantPhase {
        match self.outcome {
            Err(_) => GrantPhase::Rejected,
            Ok(_) if now < self.spec.start.0 => GrantPhase::Scheduled,
            Ok(_) if now < self.spec.end.0 => GrantPhase::Active,
            Ok(_) => GrantPhase::Ended,
        }
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.outcome.as_ref().err()
    }

    fn is_over(&self, now: Timestamp) -> bool {
        self.problem.is_none() && self.spec.end.0 <= now
    }

    fn transfers(&self) -> &[Transfer] {
        self.outcome.as_deref().unwrap_or_default()
    }

    fn moved_quotas(&self) -> impl Iterator<Item = QuotaKey> {
        self.transfers().iter().flat_map(|it| {
            it.from.into_iter().chain([it.to]).map(|node| (node, it.flavor_resource))
        })
    }
}

/// What the grants in force do to one quota.
#[derive(Clone, Copy, Default, PartialEq)]
struct Moved {
    given: Amount,
    received: Amount,
}

impl Moved {
    /// A recipient lends nothing, not even its own quota. Its jobs use unlent quota first, so any lending would give the grant away.
    fn applied_to(self, declared: Quota) -> Quota {
        let lending_limit =
            self.received.is_positive().then_some(Amount::ZERO).or(declared.lending_limit);
        Quota { nominal: declared.nominal - self.given + self.received, lending_limit, ..declared }
    }
}

#[derive(Clone, Default)]
pub(super) struct Grants {
    records: BTreeMap<Arc<str>, GrantRecord>,
    in_force: BTreeMap<QuotaKey, Moved>,
    next_change: Option<Timestamp>,
    overdrafts: Overdrafts,
}

impl Grants {
    pub fn is_in_use(&self) -> bool {
        !self.records.is_empty() || !self.in_force.is_empty() || self.next_change.is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &GrantRecord)> {
        self.records.iter()
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        self.next_change
    }

    pub fn has_unchecked(&self) -> bool {
        self.overdrafts.has_unchecked()
    }

    /// Evicts what is left on quota that has moved.
    pub fn evict_overdrafts(&mut self, lifecycle: &mut Lifecycle, context: &mut Context) {
        if self.overdrafts.has_unchecked() {
            self.overdrafts.evict(lifecycle);
            self.mark_for_report(context);
        }
    }

    /// Lets the statuses follow once those evictions are written.
    pub fn follow_evictions(&mut self, lifecycle: &Lifecycle, context: &mut Context) {
        if !self.overdrafts.are_settled() {
            self.overdrafts.forget_written(lifecycle);
            if self.overdrafts.are_settled() {
                self.mark_for_report(context);
            }
        }
    }

    pub fn mark_for_report(&self, context: &mut Context) {
        for name in self.records.keys() {
            context.mark_for_report(Kind::QuotaGrant, &Name::global(name));
        }
    }

    /// Takes in a grant, and returns whether the grants have to be [reviewed](review). A leader knows better than a status
    /// what it has accepted.
    pub fn set(
        &mut self,
        name: &Arc<str>,
        grant: &QuotaGrant,
        problem: Option<String>,
        is_leading: bool,
    ) -> bool {
        let (meta, status) = (Meta::of(&grant.metadata), grant.status.clone());
        let old = self
            .records
            .remove(name)
            .filter(|old| old.spec == grant.spec && old.problem == problem);
        let (was_accepted, shares) = match &old {
            Some(old) if is_leading => (old.was_accepted, old.shares.clone()),
            _ => (status::says_accepted(&status, &meta), status.shares.clone()),
        };
        let needs_review = old.as_ref().is_none_or(|old| !is_leading && old.status != status);
        let outcome = old.map_or(Ok(Vec::new()), |old| old.outcome);
        let (created, spec) = (created(&grant.metadata), grant.spec.clone());
        self.records.insert(
            name.clone(),
            GrantRecord { meta, created, spec, status, problem, was_accepted, shares, outcome },
        );
        needs_review
    }

    /// Takes out a grant. No status will say whether its evictions were written, so a standby notes them too.
    pub fn remove(&mut self, name: &str, now: Timestamp) {
        let active = self.records.remove(name).filter(|it| it.phase(now) == GrantPhase::Active);
        self.overdrafts.note_changed(active.iter().flat_map(GrantRecord::moved_quotas));
    }

    /// Changes the quotas that a ClusterQueue or a Cohort declares into those that it has at present.
    pub fn apply(&self, node: QuotaNodeId, quotas: &mut [(FlavorResource, Quota)]) {
        for (flavor_resource, quota) in quotas.iter_mut().filter(|_| !self.in_force.is_empty()) {
            if let Some(moved) = self.in_force.get(&(node, *flavor_resource)) {
                *quota = moved.applied_to(*quota);
            }
        }
    }
}

/// Works out every grant again, and tells the engine of the changes that are to come. Returns the quota nodes whose present
/// quotas have changed.
pub(super) fn review(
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
    if !is_leading {
        let mut inherited = BTreeSet::new();
        for grant in grants.records.values().filter(|it| status::lacks_a_move(it, now)) {
            let received = allocator.received_by(&grant.spec).unwrap_or_default();
            inherited.extend(received.into_iter().map(|it| it.0).chain(grant.moved_quotas()));
        }
        grants.overdrafts.inherit(inherited);
    }

    let mut moved = BTreeMap::new();
    for grant in grants.records.values().filter(|it| it.phase(now) == GrantPhase::Active) {
        add(&mut moved, grant.transfers(), 1);
    }
    let both = moved.keys().chain(grants.in_force.keys());
    let changed: BTreeSet<_> =
        both.filter(|it| moved.get(it) != grants.in_force.get(it)).copied().collect();
    grants.in_force.clone_from(&moved);
    if is_leading {
        grants.overdrafts.note_changed(changed.iter().copied());
    }

    let (changes, next_change) = changes_to_come(&grants, moved, quotas, capacity, now);
    capacity.set_quota_changes(changes);
    grants.next_change = next_change;
    quotas.grants = grants;
    let mut nodes: Vec<_> = changed.into_iter().map(|(node, _)| node).collect();
    nodes.dedup();
    nodes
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

fn add(moved: &mut BTreeMap<QuotaKey, Moved>, transfers: &[Transfer], sign: i64) {
    for Transfer { from, to, flavor_resource, amount } in transfers {
        moved.entry((*to, *flavor_resource)).or_default().received += *amount * sign;
        if let Some(from) = from {
            moved.entry((*from, *flavor_resource)).or_default().given += *amount * sign;
        }
    }
}

/// The starts and ends that are to come, with ends first, and the time of the first.
fn changes_to_come(
    grants: &Grants,
    mut moved: BTreeMap<QuotaKey, Moved>,
    quotas: &Quotas,
    capacity: &Capacity,
    now: Timestamp,
) -> (Vec<QuotaChange>, Option<Timestamp>) {
    let accepted = grants.records.values().filter(|it| !it.transfers().is_empty());
    let events = accepted.flat_map(|it| [(it.spec.end.0, -1, it), (it.spec.start.0, 1, it)]);
    let mut events: Vec<_> = events.filter(|(at, ..)| *at > now).collect();
    events.sort_by_key(|(at, sign, _)| (*at, *sign));
    let first = events.first().map(|(at, ..)| *at);
    let changes = events.into_iter().map(|(at, sign, grant)| {
        add(&mut moved, grant.transfers(), sign);
        let changed = grant.moved_quotas().collect::<BTreeSet<_>>().into_iter().filter_map(
            |key @ (node, flavor_resource)| {
                Some((
                    node,
                    flavor_resource,
                    moved[&key].applied_to(quotas.declared(key, capacity)?),
                ))
            },
        );
        let at = Second(at.as_second());
        // The recipient's own jobs need no limit, so none counts as running past an end.
        let lead =
            (sign > 0).then(|| Second(at.0.saturating_sub(grant.spec.lead_time.0.as_secs())));
        QuotaChange { at, applies_to_unlimited_from: lead, quotas: changed.collect() }
    });
    (changes.collect(), first)
}
