//! QuotaGrants: which are accepted, what they move between quotas at present, and what they will.

mod allocate;
mod changes;
mod overdrafts;
mod pending;
mod record;
mod review;
mod status;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::grant::{FINALIZER, GrantPhase, QuotaGrant};
use quotum_api::meta::created;
use quotum_engine::{Amount, FlavorResource, GrantedQuota, Quota, QuotaNodeId, Second};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Context, Meta, Name, Step};

use super::Quotas;
pub use allocate::Rejection;
use overdrafts::Overdrafts;
use pending::{Basis, Withheld};
pub(super) use pending::{note_basis, withhold};
pub use record::GrantRecord;
pub(super) use review::review;
use transfer::Transfer;

/// One quota of one ClusterQueue or Cohort.
type QuotaKey = (QuotaNodeId, FlavorResource);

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
    /// The pending transfers of grants that have gone without waiting for their finalizer.
    orphaned: Vec<Transfer>,
    withheld: Withheld,
    /// The time since which anything has been withheld.
    withheld_since: Option<Timestamp>,
    /// Absent if the pending transfers have changed since `withheld` was worked out.
    basis: Option<Basis>,
}

impl Grants {
    pub fn is_in_use(&self) -> bool {
        !self.records.is_empty()
            || !self.in_force.is_empty()
            || self.next_change.is_some()
            || self.overdrafts.has_unchecked()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &GrantRecord)> {
        self.records.iter()
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        self.next_change
    }

    /// The quotas that a start, an end or the stop of a victim has yet to change.
    pub fn changing(&self) -> impl Iterator<Item = QuotaKey> {
        self.records
            .values()
            .flat_map(GrantRecord::moved_quotas)
            .chain(self.withheld.keys().copied())
    }

    pub fn has_unchecked(&self) -> bool {
        self.overdrafts.has_unchecked()
    }

    /// Whether it has to be worked out again what to [withhold].
    pub fn is_withheld_stale(&self, lifecycle: &Lifecycle) -> bool {
        match &self.basis {
            Some(basis) => !self.withheld.is_empty() && !basis.holds(lifecycle),
            None => !self.withheld.is_empty() || self.pending().next().is_some(),
        }
    }

    fn pending(&self) -> impl Iterator<Item = &Transfer> {
        self.records.values().flat_map(|it| &it.moves.pending).chain(&self.orphaned)
    }

    /// Withholds nothing until the next call of [`withhold`]. Returns the quota nodes whose quotas change by that.
    pub fn release_withheld(&mut self) -> Vec<QuotaNodeId> {
        self.basis = None;
        nodes_of(std::mem::take(&mut self.withheld).into_keys())
    }

    /// Evicts what is left on quota that has moved.
    pub fn evict_overdrafts(&mut self, lifecycle: &mut Lifecycle) {
        debug_assert!(
            self.withheld.is_empty(),
            "nobody is evicted for quota that is about to come"
        );
        self.overdrafts.evict(lifecycle);
    }

    /// Lets the statuses follow once those evictions are written.
    pub fn follow_evictions(&mut self, lifecycle: &Lifecycle, context: &mut Context) {
        if !self.overdrafts.are_settled() {
            self.overdrafts.forget_written(lifecycle);
            if self.overdrafts.are_settled() {
                self.mark(context);
            }
        }
    }

    /// Asks for the finalizer and the status of each grant to be looked at.
    pub fn mark(&self, context: &mut Context) {
        for name in self.records.keys().map(|it| Name::global(it)) {
            context.mark(Kind::QuotaGrant, &name);
            context.mark_for_report(Kind::QuotaGrant, &name);
        }
    }

    /// Adds the finalizer to a scheduled or active grant, or removes it once the quota has gone back. Without the
    /// object, a new leader could not tell a grant's end from a lowered quota, which evicts nobody.
    pub fn finalizer_step(&self, name: &str, now: Timestamp) -> Option<Step> {
        let grant = self.records.get(name)?;
        let may_move = matches!(grant.phase(now), GrantPhase::Scheduled | GrantPhase::Active);
        if !may_move && (grant.has_pending_transfer() || !self.overdrafts.are_settled()) {
            return None;
        }
        grant.meta.set_named_finalizer(FINALIZER, may_move)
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
        let deleted = grant.metadata.deletion_timestamp.as_ref().map(|it| it.0);
        let mut old = self.records.remove(name);
        // Its quota may be withheld for the finalizer or the status that has come now.
        self.basis.take_if(|_| old.as_ref().is_some_and(|it| !it.is_recorded()));
        let moves = old.as_mut().map(|it| std::mem::take(&mut it.moves)).unwrap_or_default();
        let old = old.filter(|old| old.spec == grant.spec && old.problem == problem);
        let (was_accepted, shares) = match &old {
            Some(old) if is_leading => (old.was_accepted, old.shares.clone()),
            _ => (status::says_accepted(&status, &meta), status.shares.clone()),
        };
        let needs_review = old
            .as_ref()
            .is_none_or(|old| old.deleted != deleted || (!is_leading && old.status != status));
        let outcome = old.map_or(Ok(Vec::new()), |old| old.outcome);
        let (created, spec) = (created(&grant.metadata), grant.spec.clone());
        self.records.insert(
            name.clone(),
            GrantRecord {
                meta,
                created,
                deleted,
                spec,
                status,
                problem,
                was_accepted,
                shares,
                outcome,
                moves,
            },
        );
        needs_review
    }

    /// Takes out a grant. If it has not waited for its finalizer, no status will say whether its evictions were written,
    /// so a standby notes them too.
    pub fn remove(&mut self, name: &str, is_leading: bool) {
        let Some(GrantRecord { moves, .. }) = self.records.remove(name) else { return };
        self.overdrafts.note_changed(moves.in_force.iter().flat_map(Transfer::quotas));
        self.orphaned.extend(transfer::difference(&moves.in_force, &[]));
        if is_leading {
            self.orphaned.extend(moves.pending);
        }
    }

    /// The quota that a ClusterQueue has from others at present.
    pub fn granted_to(&self, node: QuotaNodeId) -> Vec<GrantedQuota> {
        let granted = self.records.values().flat_map(|grant| {
            let until = Second(grant.spec.end.0.as_second());
            let received = grant.moves.in_force.iter().filter(move |it| it.to == node);
            received.filter_map(move |&Transfer { from, flavor_resource, amount, .. }| {
                Some(GrantedQuota { from: from?, flavor_resource, amount, until })
            })
        });
        granted.collect()
    }

    /// Changes the quotas that a ClusterQueue or a Cohort declares into those that it has at present.
    pub fn apply(&self, node: QuotaNodeId, quotas: &mut [(FlavorResource, Quota)]) {
        for (flavor_resource, quota) in quotas {
            if let Some(moved) = self.in_force.get(&(node, *flavor_resource)) {
                *quota = moved.applied_to(*quota);
            }
            if let Some(withheld) = self.withheld.get(&(node, *flavor_resource)) {
                *quota = pending::less(*quota, *withheld);
            }
        }
    }
}

fn nodes_of(sorted: impl IntoIterator<Item = QuotaKey>) -> Vec<QuotaNodeId> {
    let mut nodes: Vec<_> = sorted.into_iter().map(|(node, _)| node).collect();
    nodes.dedup();
    nodes
}

/// The quotas whose values differ between two maps.
fn differing<T: PartialEq>(
    a: &BTreeMap<QuotaKey, T>,
    b: &BTreeMap<QuotaKey, T>,
) -> BTreeSet<QuotaKey> {
    a.keys().chain(b.keys()).filter(|it| a.get(it) != b.get(it)).copied().collect()
}

fn add(moved: &mut BTreeMap<QuotaKey, Moved>, transfers: &[Transfer], sign: i64) {
    for Transfer { from, to, flavor_resource, amount } in transfers {
        moved.entry((*to, *flavor_resource)).or_default().received += *amount * sign;
        if let Some(from) = from {
            moved.entry((*from, *flavor_resource)).or_default().given += *amount * sign;
        }
    }
}

/// A quota as the grants in force leave it, with nothing withheld.
fn whole(key: QuotaKey, quotas: &Quotas, capacity: &Capacity) -> Option<Quota> {
    let moved = quotas.grants.in_force.get(&key).copied().unwrap_or_default();
    Some(moved.applied_to(quotas.declared(key, capacity)?))
}
