//! The least that any of a queue's equivalence classes needs. If that is too much, all are sure to fail, and none of
//! them has to be compared with the bounds.

use smallvec::SmallVec;

use crate::Amount;
use crate::needs::{GroupNeed, Needs};

/// Classes that differ only in how much they need of one resource group.
#[derive(Clone)]
struct Alike {
    /// Their smallest amount of each resource, as the one group of a class.
    least: Needs,
    /// For each resource of that group, the amount of every class, largest first. Small ones come and go most.
    amounts: SmallVec<[Vec<Amount>; 3]>,
    count: usize,
}

#[derive(Clone, Default)]
pub(crate) struct LeastNeeds {
    /// Empty entries stay, so that a short queue does not allocate for each class.
    all: Vec<Alike>,
}

impl LeastNeeds {
    /// Needs of which each counted class has at least one.
    pub fn iter(&self) -> impl Iterator<Item = &Needs> {
        self.all.iter().filter(|it| it.count > 0).map(|it| &it.least)
    }

    /// Counts a class, unless it can take several cycles to fail. Returns whether it does.
    pub fn insert(&mut self, needs: &Needs) -> bool {
        self.edit(needs, 1, |amounts, at, amount| amounts.insert(at, amount))
    }

    pub fn remove(&mut self, needs: &Needs) {
        self.edit(needs, -1, |amounts, at, _| _ = amounts.remove(at - 1));
    }

    /// Calls `change` for each resource with its amounts, the position after those that are no smaller, and the class's.
    fn edit(
        &mut self,
        needs: &Needs,
        sign: isize,
        change: fn(&mut Vec<Amount>, usize, Amount),
    ) -> bool {
        let Some(need) = needs.groups.iter().find(|it| it.fails_in_one_cycle) else { return false };
        let known = self.all.iter().position(|it| it.is_for(need, needs.is_rechecked));
        let at = known.unwrap_or_else(|| {
            self.all.push(Alike::new(need, needs.is_rechecked));
            self.all.len() - 1
        });
        let Alike { least, amounts, count } = &mut self.all[at];
        let of_resources = amounts.iter_mut().zip(&need.amounts).zip(&mut least.groups[0].amounts);
        for ((amounts, (_, amount)), (_, least)) in of_resources {
            change(amounts, amounts.partition_point(|it| it >= amount), *amount);
            *least = amounts.last().copied().unwrap_or_default();
        }
        *count = count.wrapping_add_signed(sign);
        true
    }
}

impl Alike {
    fn new(need: &GroupNeed, is_rechecked: bool) -> Self {
        let (charges, totals) = Default::default();
        let groups = [need.clone()].into();
        Self {
            least: Needs { charges, groups, totals, fails_in_one_cycle: true, is_rechecked },
            amounts: need.amounts.iter().map(|_| Vec::new()).collect(),
            count: 0,
        }
    }

    fn is_for(&self, need: &GroupNeed, is_rechecked: bool) -> bool {
        let own = &self.least.groups[0];
        self.least.is_rechecked == is_rechecked
            && own.flavors == need.flavors
            && own.amounts.iter().map(|it| it.0).eq(need.amounts.iter().map(|it| it.0))
    }
}
