//! The one fit test.
//!
//! Admission, the victim search and partial admission all ask [`Capacity::fits`], and all charge
//! and release through here. A further limit joins those three methods and then applies everywhere.

mod reservation;

use reservation::ReservationTable;
pub use reservation::{Lifetime, Reservation, ReservationContents};

use crate::Admission;
use crate::ledger::Ledger;
use crate::namespace_limit::NamespaceLimits;
use crate::placement::{NodeInventory, PlacementRequest, View};

/// Quota, namespace limits and nodes, with what holders and reservations take of them.
#[derive(Clone, Default)]
pub(crate) struct Capacity {
    pub ledger: Ledger,
    pub limits: NamespaceLimits,
    pub inventory: NodeInventory,
    reservations: ReservationTable,
}

impl Capacity {
    /// Whether quota, namespace limits and nodes all have room. The pods go where `wanted` says, or
    /// those of a `request` wherever they can.
    pub fn fits(&mut self, wanted: &Admission, request: Option<&PlacementRequest>) -> bool {
        self.has_quota_for(wanted)
            && self.limits.exceeded(&wanted.charges).next().is_none()
            && self.inventory.holds(&wanted.placements)
            && request
                .is_none_or(|request| self.inventory.first_unplaced(request, View::Soon).is_none())
    }

    /// Whether all of these fit together.
    pub fn all_fit(&mut self, wanted: &[&Admission]) -> bool {
        let mut fitting = 0;
        while fitting < wanted.len() && self.fits(wanted[fitting], None) {
            self.occupy(wanted[fitting]);
            fitting += 1;
        }
        for admission in &wanted[..fitting] {
            self.vacate(admission);
        }
        fitting == wanted.len()
    }

    pub fn has_quota_for(&self, wanted: &Admission) -> bool {
        // Nearly every question about the future is of one grant, which needs no summing.
        if let [only] = &wanted.grants[..] {
            return only.amount <= self.ledger.available(wanted.queue, only.flavor_resource);
        }
        wanted.totals().all(|(flavor_resource, amount)| {
            amount <= self.ledger.available(wanted.queue, flavor_resource)
        })
    }

    /// Charges a holder's admission, or another for the length of a question. Anything else is a [`Reservation`].
    pub fn occupy(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.flavor_resource, grant.amount);
        }
        self.limits.charge(&admission.charges, 1);
        for placement in admission.placements.iter() {
            self.inventory.charge(placement, 1);
        }
    }

    pub fn vacate(&mut self, admission: &Admission) {
        for grant in &admission.grants {
            self.ledger.charge(admission.queue, grant.flavor_resource, -grant.amount);
        }
        self.limits.charge(&admission.charges, -1);
        for placement in admission.placements.iter() {
            self.inventory.charge(placement, -1);
        }
    }

    pub fn within_nominal(&self, wanted: &Admission) -> bool {
        wanted.totals().all(|(flavor_resource, amount)| {
            self.ledger.within_nominal(wanted.queue, flavor_resource, amount)
        })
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
        for admission in removed.clone() {
            self.vacate(admission);
        }
        let answer = ask(self);
        for admission in removed {
            self.occupy(admission);
        }
        answer
    }
}
