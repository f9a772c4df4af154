//! Room that is set aside: charged, although no workload holds it as its quota reservation.
//!
//! All of it is in one table, and is charged and released only here.

use std::ops::Range;
use std::sync::Arc;

use super::Capacity;
use crate::{Admission, Charge, Placement, QuotaNodeId, WorkloadId};

/// Room that is set aside for one workload. A workload has at most one for each lifetime.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub owner: WorkloadId,
    pub lifetime: Lifetime,
    pub contents: ReservationContents,
}

/// When a reservation is released. The longest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    /// The caller releases it, or removes its owner. A holder keeps the domains that it is moving
    /// from this way.
    UntilReleased,
    /// The next round of the tree with this root releases it. A deferred start keeps other trees
    /// off its nodes and namespace limits this way.
    UntilNextRound(QuotaNodeId),
    /// The round releases it once it is concluded. A deferred start keeps its room from the
    /// newcomers of its own tree this way.
    Round,
    /// The cycle releases it when it ends. A preemptor or a stuck head keeps its room from later
    /// heads this way.
    Cycle,
}

/// What a reservation charges.
#[derive(Clone, Debug, PartialEq)]
pub enum ReservationContents {
    /// The quota, namespace limits and nodes of an admission.
    Admission(Admission),
    /// Nodes alone, which are charged to no queue.
    Nodes(Arc<[Placement]>),
}

impl Reservation {
    pub(crate) fn new(owner: WorkloadId, lifetime: Lifetime, admission: Admission) -> Self {
        Self { owner, lifetime, contents: ReservationContents::Admission(admission) }
    }

    /// What the reservation charges to nodes.
    pub fn placements(&self) -> &[Placement] {
        match &self.contents {
            ReservationContents::Admission(admission) => &admission.placements,
            ReservationContents::Nodes(placements) => placements,
        }
    }

    /// What the reservation charges to namespace limits.
    pub fn charges(&self) -> &[Charge] {
        match &self.contents {
            ReservationContents::Admission(admission) => &admission.charges,
            ReservationContents::Nodes(_) => &[],
        }
    }
}

/// The reservations, sorted by lifetime and then in the order in which they were made.
#[derive(Clone, Default)]
pub(super) struct ReservationTable(Vec<Reservation>);

impl ReservationTable {
    fn range(&self, lifetime: Lifetime) -> Range<usize> {
        self.0.partition_point(|it| it.lifetime < lifetime)
            ..self.0.partition_point(|it| it.lifetime <= lifetime)
    }

    fn position(&self, owner: WorkloadId, lifetime: Lifetime) -> Option<usize> {
        self.range(lifetime).find(|at| self.0[*at].owner == owner)
    }
}

impl Capacity {
    pub fn reservations(&self) -> &[Reservation] {
        &self.reservations.0
    }

    /// The reservations of one lifetime, in the order in which they were made.
    pub fn reservations_with(&self, lifetime: Lifetime) -> &[Reservation] {
        &self.reservations.0[self.reservations.range(lifetime)]
    }

    pub fn reservation(&self, owner: WorkloadId, lifetime: Lifetime) -> Option<&Reservation> {
        Some(&self.reservations.0[self.reservations.position(owner, lifetime)?])
    }

    /// Sets room aside, whether or not it is free.
    pub fn reserve(&mut self, reservation: Reservation) {
        let Reservation { owner, lifetime, .. } = reservation;
        debug_assert!(self.reservation(owner, lifetime).is_none(), "one for each lifetime");
        self.charge_reservation(&reservation, 1);
        let at = self.reservations.range(lifetime).end;
        self.reservations.0.insert(at, reservation);
    }

    /// Releases one workload's reservation, and returns it if there was one.
    pub fn release(&mut self, owner: WorkloadId, lifetime: Lifetime) -> Option<Reservation> {
        let at = self.reservations.position(owner, lifetime)?;
        let released = self.reservations.0.remove(at);
        self.charge_reservation(&released, -1);
        Some(released)
    }

    /// Ends a lifetime, and returns the reservations that had it.
    pub fn release_all(&mut self, lifetime: Lifetime) -> Vec<Reservation> {
        let range = self.reservations.range(lifetime);
        if range.is_empty() {
            return Vec::new();
        }
        let released: Vec<_> = self.reservations.0.drain(range).collect();
        for reservation in &released {
            self.charge_reservation(reservation, -1);
        }
        released
    }

    /// Whether `wanted` fits if the reservations of some lifetimes do not count.
    pub fn fits_ignoring(
        &mut self,
        wanted: &Admission,
        is_ignored: impl Fn(Lifetime) -> bool,
    ) -> bool {
        let table = std::mem::take(&mut self.reservations);
        let ignored = || table.0.iter().filter(|it| is_ignored(it.lifetime));
        for reservation in ignored() {
            self.charge_reservation(reservation, -1);
        }
        let fits = self.fits(wanted, None);
        for reservation in ignored() {
            self.charge_reservation(reservation, 1);
        }
        self.reservations = table;
        fits
    }

    /// Charges a reservation if `sign` is 1, and takes the charge back if it is -1.
    fn charge_reservation(&mut self, reservation: &Reservation, sign: i64) {
        match &reservation.contents {
            ReservationContents::Admission(admission) if sign > 0 => self.occupy(admission),
            ReservationContents::Admission(admission) => self.vacate(admission),
            ReservationContents::Nodes(placements) => {
                for placement in placements.iter() {
                    self.inventory.charge(placement, sign);
                }
            }
        }
    }
}
