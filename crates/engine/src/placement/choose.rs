//! Choosing domains for one pod set, or for workers and their leader.

use std::ops::RangeInclusive;

use super::layout::DomainTree;
use super::tally::{ByRoom, Count, Query, Tally};
use crate::work::count_steps;

/// The topology level at which the search for domains starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SearchLevel {
    Required(usize),
    Preferred(usize),
    /// The smallest gaps of this depth are filled first, which keeps large ones for those who need
    /// them.
    Anywhere(usize),
    /// The largest gaps of this depth are filled first.
    AnywhereTightly(usize),
}

impl SearchLevel {
    /// The depths at which one domain may take all the pods, widest first.
    pub fn depths(self) -> RangeInclusive<usize> {
        match self {
            Self::Preferred(first) => 1..=first,
            Self::Required(only) | Self::Anywhere(only) | Self::AnywhereTightly(only) => {
                only..=only
            }
        }
    }
}

/// Part of a pod set, given to one domain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Portion {
    pub domain: u32,
    /// The amount, in slices down to their depth and in pods below it.
    pub amount: u64,
    pub leads: bool,
}

pub(super) struct Chooser<'a> {
    pub tree: &'a DomainTree,
    pub query: &'a Query,
    pub tally: &'a Tally,
    /// The room in each domain beside the leader's pod, if there is a leader.
    pub led: Option<Vec<Vec<Option<Count>>>>,
    pub search_level: SearchLevel,
}

/// A domain that has room, in the order in which such domains are filled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FreeDomain {
    rank: u64,
    pods: u64,
    domain: u32,
    room: u64,
}

impl Chooser<'_> {
    /// The pods for each leaf, in the order of the leaves.
    pub fn choose(&self, slices: u64) -> Option<Vec<Portion>> {
        let widest = *self.search_level.depths().start();
        for depth in self.search_level.depths().rev() {
            if let Some(domain) = self.smallest_that_holds(depth, slices) {
                return self.choose_within(depth, domain, slices);
            }
        }
        if matches!(self.search_level, SearchLevel::Required(_)) {
            return None;
        }
        let portions = match self.by_room(widest).filter(|_| !self.is_tight()) {
            // The smallest gaps are filled first, so only the first few are needed.
            Some(by_room) => {
                let needed = by_room.iter().scan(0, |room, (own, _, domain)| {
                    (std::mem::replace(room, *room + own) < slices).then_some(*domain)
                });
                self.spread(widest, needed, slices, false)
            }
            None => {
                let all = 0..self.tally.counts[widest].len() as u32;
                self.spread(widest, all, slices, self.led.is_some())
            }
        };
        self.descend(widest, portions?, slices)
    }

    /// The domains of a depth in order. That is of no use beside a leader, whose pod changes the order.
    fn by_room(&self, depth: usize) -> Option<&ByRoom> {
        self.tally.by_room[depth].as_ref().filter(|_| self.led.is_none())
    }

    pub fn choose_within(&self, depth: usize, domain: u32, slices: u64) -> Option<Vec<Portion>> {
        let whole = Portion { domain, amount: slices, leads: self.led.is_some() };
        let has_room = self.count(depth, domain, whole.leads)?.slices >= slices;
        has_room.then(|| self.descend(depth, vec![whole], slices))?
    }

    fn smallest_that_holds(&self, depth: usize, slices: u64) -> Option<u32> {
        if let Some(by_room) = self.by_room(depth) {
            return by_room.range((slices, 0, 0)..).next().map(|(.., domain)| *domain);
        }
        let sufficient = (0..self.tally.counts[depth].len() as u32).filter_map(|domain| {
            let count = self.count(depth, domain, self.led.is_some())?;
            (count.slices >= slices).then_some((count.slices, count.pods, domain))
        });
        sufficient.min().map(|(.., domain)| domain)
    }

    fn descend(&self, from: usize, mut chosen: Vec<Portion>, slices: u64) -> Option<Vec<Portion>> {
        let children = |depth: usize, it: &Portion| {
            self.tree.domains[depth - 1][it.domain as usize].children.clone()
        };
        // Down to the slices only the set of domains is binding, not how much each was given.
        for depth in from + 1..=self.query.slice_depth() {
            let pool = chosen.iter().flat_map(|it| children(depth, it));
            chosen = self.spread(depth, pool, slices, self.led.is_some())?;
        }
        for portion in &mut chosen {
            portion.amount *= self.query.slice_size();
        }
        for depth in self.query.slice_depth() + 1..=self.tree.depth() {
            let (unit, mut below) = (self.query.inner_unit(depth), Vec::new());
            for it in &chosen {
                let parts = self.spread(depth, children(depth, it), it.amount / unit, it.leads)?;
                below
                    .extend(parts.into_iter().map(|it| Portion { amount: it.amount * unit, ..it }));
            }
            chosen = below;
        }
        chosen.sort_unstable_by_key(|it| it.domain);
        Some(chosen)
    }

    /// Fills domains in turn. When packing tightly, the remainder goes to the smallest that holds
    /// it.
    fn spread(
        &self,
        depth: usize,
        pool: impl Iterator<Item = u32> + Clone,
        mut amount: u64,
        with_leader: bool,
    ) -> Option<Vec<Portion>> {
        let free_domains = pool.clone().filter_map(|domain| self.free(depth, domain, false));
        let mut free_domains: Vec<_> = free_domains.filter(|free| free.room > 0).collect();
        let mut portions = Vec::new();
        if with_leader {
            let total = free_domains.iter().map(|free| free.room).sum();
            let chosen = self.place_leader(depth, pool, total, amount)?;
            free_domains.retain(|free| free.domain != chosen.domain);
            amount -= chosen.amount;
            portions.push(chosen);
        }
        free_domains.sort_unstable();
        for (position, mut free) in free_domains.iter().enumerate() {
            if amount == 0 {
                break;
            }
            if self.is_tight() && free.room >= amount {
                free = least_sufficient(&free_domains[position..], amount)?;
            }
            let taken = amount.min(free.room);
            portions.push(Portion { domain: free.domain, amount: taken, leads: false });
            amount -= taken;
        }
        (amount == 0).then_some(portions)
    }

    /// The first domain that can take the leader and still leave the workers room enough.
    fn place_leader(
        &self,
        depth: usize,
        pool: impl Iterator<Item = u32>,
        total: u64,
        amount: u64,
    ) -> Option<Portion> {
        let candidates = pool.filter_map(|domain| {
            let (plain, led) = (self.free(depth, domain, false)?, self.free(depth, domain, true)?);
            (total - plain.room + led.room >= amount)
                .then_some(FreeDomain { room: led.room, ..plain })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_unstable();
        let mut chosen = candidates.first()?;
        if self.is_tight() && chosen.room >= amount {
            chosen = least_sufficient(&candidates, amount)?;
        }
        Some(Portion { domain: chosen.domain, amount: amount.min(chosen.room), leads: true })
    }

    fn free(&self, depth: usize, domain: u32, with_leader: bool) -> Option<FreeDomain> {
        let Count { pods, slices } = self.count(depth, domain, with_leader)?;
        // Pods below the outermost slices have no rank, so they fill the smallest domains first.
        let (units, room) = match self.query.inner_unit(depth) {
            _ if depth <= self.query.slice_depth() => (slices, slices),
            unit => (0, pods / unit),
        };
        Some(FreeDomain { rank: if self.is_tight() { !units } else { units }, pods, domain, room })
    }

    fn count(&self, depth: usize, domain: u32, with_leader: bool) -> Option<Count> {
        count_steps(1);
        match &self.led {
            Some(led) if with_leader => led[depth][domain as usize],
            _ => Some(self.tally.counts[depth][domain as usize]),
        }
    }

    fn is_tight(&self) -> bool {
        !matches!(self.search_level, SearchLevel::Anywhere(_))
    }
}

fn least_sufficient(free_domains: &[FreeDomain], amount: u64) -> Option<&FreeDomain> {
    free_domains.iter().filter(|free| free.room >= amount).min_by_key(|free| free.room)
}
