//! The children of each cohort that borrow, in the order in which they give up victims.
//!
//! Only a borrower has victims for another queue, and a search reads this order only as far as it needs. So its cost
//! follows the number of victims, and not the width of the cohort.

use std::cmp::Reverse;
use std::collections::{BTreeSet, btree_set};

use foldhash::HashMap;

use crate::cache::{Queue, VictimOrder};
use crate::ledger::Ledger;
use crate::work::count_steps;
use crate::{Admission, Amount, FlavorResource, QuotaNodeId, Share};

/// A borrower's place in the order. Nothing under it gives a victim that ranks before this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// The share. Absent without fair sharing.
    pub share: Option<Reverse<Share>>,
    /// The first holder in victim order. A cohort has none, and so comes before the queues.
    pub first_holder: Option<VictimOrder>,
}

impl Rank {
    /// Whether this borrower or a later one may have a holder of at most this priority.
    pub fn may_have(self, max_priority: i64) -> bool {
        self.share.is_some() || self.first_holder.is_none_or(|it| it.may_lead_to(max_priority))
    }
}

pub(crate) type InOrder<'a> = btree_set::Iter<'a, (Rank, QuotaNodeId)>;

/// The two lists are indexed by quota node.
#[derive(Clone, Default)]
pub(crate) struct Borrowers {
    children: Vec<BTreeSet<(Rank, QuotaNodeId)>>,
    ranks: Vec<Option<Rank>>,
    /// The ledger's generation that they are of.
    generation: u64,
    /// The least that any holder has ever been given of each flavor resource.
    least_grants: HashMap<FlavorResource, Amount>,
}

impl Borrowers {
    /// Ranks the quota nodes again whose usage has changed since the last call.
    pub fn refresh(&mut self, ledger: &mut Ledger, queues: &[Queue], is_fair: bool) {
        if std::mem::replace(&mut self.generation, ledger.generation) != ledger.generation {
            self.children = vec![BTreeSet::new(); queues.len()];
            self.ranks = vec![None; queues.len()];
            for index in 0..queues.len() {
                self.update(QuotaNodeId(index as u32), ledger, queues, is_fair);
            }
        }
        while let Some(node) = ledger.pop_changed() {
            self.update(node, ledger, queues, is_fair);
        }
    }

    fn update(&mut self, node: QuotaNodeId, ledger: &Ledger, queues: &[Queue], is_fair: bool) {
        let Some(parent) = ledger.parent(node) else { return };
        let new = ledger.borrows_anything(node).then(|| Rank {
            share: is_fair.then(|| Reverse(ledger.share(node))),
            first_holder: queues[node.index()].first_victim(),
        });
        // A queue can borrow by a reservation alone.
        let new = new.filter(|it| it.first_holder.is_some() || ledger.as_queue(node).is_none());
        let old = std::mem::replace(&mut self.ranks[node.index()], new);
        if old != new {
            let siblings = &mut self.children[parent.index()];
            if let Some(old) = old {
                siblings.remove(&(old, node));
            }
            siblings.extend(new.map(|it| (it, node)));
        }
    }

    pub fn note_holder(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            let least = self.least_grants.entry(grant.flavor_resource).or_insert(grant.amount);
            *least = grant.amount.min(*least);
        }
    }

    /// The least that a victim frees of a flavor resource that it has. Absent if no holder can have it.
    pub fn least_grant(&self, flavor_resource: FlavorResource) -> Option<Amount> {
        self.least_grants.get(&flavor_resource).copied()
    }

    /// Whether a borrower's share in this tree is sure to fall with every victim under it. One that is equal to a
    /// preemptor's then gives none.
    pub fn does_every_victim_lower_shares(&self, root: QuotaNodeId, ledger: &Ledger) -> bool {
        ledger
            .only_flavor_resource(root)
            .and_then(|it| self.least_grant(it))
            .is_some_and(Amount::is_positive)
    }

    pub fn of(&self, cohort: QuotaNodeId) -> InOrder<'_> {
        self.children[cohort.index()].iter()
    }

    /// The first borrower of a cohort, other than `ours`, from which there is a way down to a queue through borrowers
    /// that are all `accepted`. Queues without a holder of at most `max_priority` may be passed over.
    pub fn first(
        &self,
        (ours, cohort): (QuotaNodeId, QuotaNodeId),
        max_priority: i64,
        ledger: &Ledger,
        is_accepted: &impl Fn(QuotaNodeId) -> bool,
    ) -> Option<Rank> {
        let mut ranked = self.of(cohort).take_while(|(rank, _)| rank.may_have(max_priority));
        let found = ranked.find(|&&(_, node)| {
            count_steps(1);
            node != ours
                && is_accepted(node)
                && (ledger.as_queue(node).is_some()
                    || self.first((ours, node), max_priority, ledger, is_accepted).is_some())
        });
        found.map(|(rank, _)| *rank)
    }
}
