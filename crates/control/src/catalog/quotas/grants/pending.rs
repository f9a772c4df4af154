//! Withholding moved quota from the side that gets it, while the side that gives it still uses it.
//!
//! Within a cohort tree the ledger does that, since a victim is charged to the tree until it has stopped. Between trees a
//! transfer is pending for as much as the giving tree is overdrawn, apart from what it will still lack once its victims have
//! stopped. That amount only falls, so each transfer changes the quotas at most once for each holder that stops.
//!
//! A transfer is pending in full until its grant is [recorded](super::GrantRecord::is_recorded), since a new leader could
//! otherwise give the quota back while the recipient uses it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use quotum_engine::{Admission, Amount, FlavorResource, Quota, QuotaNodeId, WorkloadId};
use quotum_lifecycle::{Capacity, Lifecycle};

use super::changes::announce_changes;
use super::transfer::Transfer;
use super::{Grants, QuotaKey, Quotas, differing, nodes_of, whole};

/// How much of each quota its ClusterQueue or Cohort cannot use yet.
pub(super) type Withheld = BTreeMap<QuotaKey, Amount>;

pub(super) fn less(quota: Quota, withheld: Amount) -> Quota {
    Quota { nominal: (quota.nominal - withheld).max(Amount::ZERO), ..quota }
}

/// What the pending transfers were last worked out from.
#[derive(Clone)]
pub(super) struct Basis {
    quota_generation: u64,
    /// The usage at the root of each giving tree.
    usage: Vec<(QuotaKey, Amount)>,
    /// The victims in those trees. One within a lending limit stops without changing the root's usage.
    victims: Vec<WorkloadId>,
}

impl Basis {
    fn of(quotas: &Quotas, lifecycle: &Lifecycle) -> Self {
        let capacity = lifecycle.capacity();
        let trees = giving_trees(quotas, capacity);
        let usage = trees.iter().map(|&key @ (root, of)| (key, capacity.usage(root, of)));
        let victims = trees.iter().flat_map(|it| victims_in(*it, quotas, lifecycle));
        Self {
            quota_generation: capacity.quota_generation(),
            usage: usage.collect(),
            victims: victims.map(|(id, _)| id).collect(),
        }
    }

    pub fn holds(&self, lifecycle: &Lifecycle) -> bool {
        let capacity = lifecycle.capacity();
        self.quota_generation == capacity.quota_generation()
            && self.usage.iter().all(|((root, of), usage)| capacity.usage(*root, *of) == *usage)
            && self.victims.iter().all(|id| held_by_victim(*id, lifecycle).is_some())
    }
}

/// Notes what the engine has, now that it has been told what is withheld.
pub fn note_basis(quotas: &mut Quotas, lifecycle: &Lifecycle) {
    quotas.grants.basis = Some(Basis::of(quotas, lifecycle));
}

/// Works out again what is withheld for the pending transfers. Returns the quota nodes whose quotas change by that.
pub fn withhold(
    quotas: &mut Quotas,
    lifecycle: &mut Lifecycle,
    now: Timestamp,
) -> Vec<QuotaNodeId> {
    let held_in = |tree| victims_in(tree, quotas, lifecycle).map(|(_, held)| held).sum::<Amount>();
    let trees = giving_trees(quotas, lifecycle.capacity()).into_iter();
    let stopping: Vec<_> = trees.map(|it| (it, held_in(it))).collect();
    let capacity = lifecycle.capacity_mut();
    let receivers = quotas.grants.pending().map(|it| (it.to, it.flavor_resource));
    let keys = receivers.chain(quotas.grants.withheld.keys().copied());
    let whole = keys.map(|it| (it, whole(it, quotas, capacity).unwrap_or_default())).collect();
    let lasting = stopping.into_iter().map(|(tree, stopping)| {
        (tree, (overdraft(tree, &whole, &Withheld::new(), capacity) - stopping).max(Amount::ZERO))
    });
    let lasting = lasting.collect();

    let Grants { records, orphaned, withheld, withheld_since, .. } = &mut quotas.grants;
    let of_grants = records.values_mut().map(|it| (it.is_recorded(), &mut it.moves.pending));
    let mut lists: Vec<_> = of_grants.chain([(true, orphaned)]).collect();
    let all = lists.iter_mut().flat_map(|(is_recorded, list)| {
        list.iter_mut().map(|transfer| Pending { transfer, is_recorded: *is_recorded })
    });
    let mut all: Vec<_> = all.collect();
    let old = std::mem::replace(withheld, lower(&mut all, &whole, lasting, capacity));
    lists.into_iter().for_each(|(_, list)| list.retain(|it| it.amount.is_positive()));
    *withheld_since = (!withheld.is_empty()).then(|| withheld_since.unwrap_or(now));

    let changed = nodes_of(differing(&old, withheld));
    announce_changes(quotas, capacity, now);
    changed
}

struct Pending<'a> {
    transfer: &'a mut Transfer,
    is_recorded: bool,
}

/// Lowers each pending transfer to what its giving tree still uses, and returns what is withheld for them all. `whole` has
/// the quotas as they are with nothing withheld, for every receiver and every quota from which something is withheld now.
/// `lasting` has the part of each tree's overdraft that no victim holds. A lowered quota leaves it, and nobody waits for it.
fn lower(
    pending: &mut [Pending],
    whole: &BTreeMap<QuotaKey, Quota>,
    lasting: BTreeMap<QuotaKey, Amount>,
    capacity: &mut Capacity,
) -> Withheld {
    let most: Vec<_> =
        pending.iter_mut().map(|it| std::mem::take(&mut it.transfer.amount)).collect();
    let (mut withheld, mut accounted) = (Withheld::new(), lasting);
    // A queue that waits for quota may have given it on already. Each pass follows such a chain by one transfer at least.
    for _ in 0..pending.len() {
        let mut has_changed = false;
        for (Pending { transfer, is_recorded }, most) in pending.iter_mut().zip(&most) {
            let (Some(from), of) = (transfer.from, transfer.flavor_resource) else { continue };
            let limited = |lack: Amount| lack.min(*most - transfer.amount).max(Amount::ZERO);
            let more = match giving_tree(transfer, capacity) {
                Some(tree) => {
                    let accounted = accounted.entry(tree).or_default();
                    let used = limited(overdraft(tree, whole, &withheld, capacity) - *accounted);
                    *accounted += used;
                    if *is_recorded { used } else { limited(*most) }
                }
                None => {
                    let more = limited(excess((from, of), whole, &withheld));
                    withheld.entry((from, of)).and_modify(|it| *it -= more);
                    more
                }
            };
            if more.is_positive() {
                (transfer.amount, has_changed) = (transfer.amount + more, true);
                *withheld.entry((transfer.to, of)).or_default() += more;
            }
        }
        if !has_changed {
            break;
        }
    }
    withheld
}

/// The root of the tree that a transfer takes quota from. Absent if the quota stays in its tree.
fn giving_tree(transfer: &Transfer, capacity: &Capacity) -> Option<QuotaKey> {
    let root = root_of(transfer.from?, capacity);
    (root != root_of(transfer.to, capacity)).then_some((root, transfer.flavor_resource))
}

fn giving_trees(quotas: &Quotas, capacity: &Capacity) -> BTreeSet<QuotaKey> {
    quotas.grants.pending().filter_map(|it| giving_tree(it, capacity)).collect()
}

/// The holders in a tree that have been told to stop, with what each holds of the flavor resource.
fn victims_in(
    (root, of): QuotaKey,
    quotas: &Quotas,
    lifecycle: &Lifecycle,
) -> impl Iterator<Item = (WorkloadId, Amount)> {
    let capacity = lifecycle.capacity();
    let queues = quotas.queue_ids().filter(move |it| root_of((*it).into(), capacity) == root);
    let holders = queues.flat_map(|it| capacity.holders(it));
    holders.filter_map(move |id| Some((id, held_by_victim(id, lifecycle)?.amount_of(of))))
}

fn held_by_victim(id: WorkloadId, lifecycle: &Lifecycle) -> Option<&Admission> {
    let reserved = lifecycle.capacity().workload(id)?.quota_reservation()?;
    // The engine learns of an eviction only once the victim's admission has been written.
    (reserved.evicted || lifecycle.unwritten_eviction(id).is_some()).then_some(&reserved.admission)
}

fn root_of(node: QuotaNodeId, capacity: &Capacity) -> QuotaNodeId {
    capacity.path(node).last().unwrap_or(node)
}

/// The part of what is withheld from a quota that the quota is too small for, since it has been given on.
fn excess(key: QuotaKey, whole: &BTreeMap<QuotaKey, Quota>, withheld: &Withheld) -> Amount {
    let both = withheld.get(&key).zip(whole.get(&key));
    both.map_or(Amount::ZERO, |(withheld, quota)| (*withheld - quota.nominal).max(Amount::ZERO))
}

/// How much a tree lacks once `withheld` is taken from its quotas.
fn overdraft(
    (root, of): (QuotaNodeId, FlavorResource),
    whole: &BTreeMap<QuotaKey, Quota>,
    withheld: &Withheld,
    capacity: &mut Capacity,
) -> Amount {
    let own = whole.iter().filter(|((node, it), _)| *it == of && root_of(*node, capacity) == root);
    let (mut quotas, mut excesses) = (Vec::new(), Amount::ZERO);
    for (key, quota) in own {
        quotas.push((key.0, less(*quota, withheld.get(key).copied().unwrap_or_default())));
        excesses += excess(*key, whole, withheld);
    }
    capacity.overdraft_with(root, of, quotas) + excesses
}
