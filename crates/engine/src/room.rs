//! The one fit test.
//!
//! Admission, the victim search and partial admission all ask [`Room::fits`], and all charge and
//! release through here. A further limit joins those three methods and then binds everywhere.

use crate::Admission;
use crate::ceiling::Ceilings;
use crate::ledger::Ledger;
use crate::placement::{Floor, Gang, View};

#[derive(Clone, Default)]
pub(crate) struct Room {
    pub ledger: Ledger,
    pub ceilings: Ceilings,
    pub floor: Floor,
}

impl Room {
    /// The pods go where `wanted` says, or those of a `gang` wherever they can.
    pub fn fits(&mut self, wanted: &Admission, gang: Option<&Gang>) -> bool {
        self.has_quota_for(wanted)
            && self.ceilings.overdraws(&wanted.charges).next().is_none()
            && self.floor.holds(&wanted.placements)
            && gang.is_none_or(|gang| self.floor.first_unplaced(gang, View::Soon).is_none())
    }

    pub fn has_quota_for(&self, wanted: &Admission) -> bool {
        wanted.totals().all(|(pair, amount)| amount <= self.ledger.available(wanted.queue, pair))
    }

    pub fn occupy(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.flavor_resource, grant.amount);
        }
        self.ceilings.charge(&admission.charges, 1);
        admission.placements.iter().for_each(|it| self.floor.charge(it, 1));
    }

    pub fn vacate(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.flavor_resource, -grant.amount);
        }
        self.ceilings.charge(&admission.charges, -1);
        admission.placements.iter().for_each(|it| self.floor.charge(it, -1));
    }

    pub fn within_nominal(&self, wanted: &Admission) -> bool {
        wanted.totals().all(|(pair, amount)| self.ledger.within_nominal(wanted.queue, pair, amount))
    }

    /// Answers a question as if `added` were running.
    pub fn with<T>(&mut self, added: &Admission, ask: impl FnOnce(&mut Self) -> T) -> T {
        self.occupy(added);
        let answer = ask(self);
        self.vacate(added);
        answer
    }

    /// Answers a question as if `removed` had stopped.
    pub fn without<'a, T>(
        &mut self,
        removed: impl IntoIterator<Item = &'a Admission> + Clone,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        removed.clone().into_iter().for_each(|admission| self.vacate(admission));
        let answer = ask(self);
        removed.into_iter().for_each(|admission| self.occupy(admission));
        answer
    }
}
