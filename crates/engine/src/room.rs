//! The one fit test.
//!
//! Admission, the victim search and partial admission all ask [`Room::fits`], and all charge and
//! release through here. A further limit joins those three methods and then binds everywhere.

use crate::Admission;
use crate::ledger::Ledger;

#[derive(Clone, Default)]
pub(crate) struct Room {
    pub ledger: Ledger,
}

impl Room {
    pub fn fits(&self, wanted: &Admission) -> bool {
        wanted.totals().all(|(pair, amount)| amount <= self.ledger.available(wanted.queue, pair))
    }

    pub fn occupy(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.pair, grant.amount);
        }
    }

    pub fn vacate(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.pair, -grant.amount);
        }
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
