//! Running totals of Workloads for queue statuses, so that no status needs a scan.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use quotum_engine::{Admission, Amount, FlavorResource, QueueId};

use crate::Name;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    InLine,
    /// Pending as far as a status is concerned, but not in the engine's line.
    Barred,
    Reserved(Box<Admission>),
    Admitted(Box<Admission>),
}

/// Where and how one Workload is counted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub local_queue: Name,
    pub queue: Option<QueueId>,
    pub standing: Standing,
}

#[derive(Default)]
pub struct Holdings {
    pub count: i64,
    amounts: BTreeMap<FlavorResource, Amount>,
}

impl Holdings {
    pub fn amount(&self, pair: FlavorResource) -> Amount {
        self.amounts.get(&pair).copied().unwrap_or(Amount::ZERO)
    }

    pub(crate) fn amounts(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.amounts.iter().map(|(pair, amount)| (*pair, *amount))
    }

    pub(crate) fn add(&mut self, admission: &Admission, sign: i64) {
        self.count += sign;
        for grant in &admission.grants {
            *self.amounts.entry(grant.flavor_resource).or_default() += grant.amount * sign;
        }
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub in_line: i64,
    pub barred: i64,
    /// Holders that are not admitted yet.
    pub reserved: Holdings,
    pub admitted: Holdings,
}

pub(crate) struct Tallies<K> {
    by_queue: HashMap<K, Tally>,
    empty: Tally,
}

impl<K> Default for Tallies<K> {
    fn default() -> Self {
        Self { by_queue: HashMap::default(), empty: Tally::default() }
    }
}

impl<K: Hash + Eq + Clone> Tallies<K> {
    pub fn of(&self, queue: &K) -> &Tally {
        self.by_queue.get(queue).unwrap_or(&self.empty)
    }

    /// `sign` is 1 to count a Workload, and -1 to take that back.
    pub fn add(&mut self, queue: &K, standing: &Standing, sign: i64) {
        let tally = self.by_queue.entry(queue.clone()).or_default();
        match standing {
            Standing::InLine => tally.in_line += sign,
            Standing::Barred => tally.barred += sign,
            Standing::Reserved(admission) => tally.reserved.add(admission, sign),
            Standing::Admitted(admission) => tally.admitted.add(admission, sign),
        }
        if [tally.in_line, tally.barred, tally.reserved.count, tally.admitted.count] == [0; 4] {
            self.by_queue.remove(queue);
        }
    }
}
