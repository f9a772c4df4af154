//! Whether a run would be in the way of a reserved start, or of a change of quota.

use smallvec::SmallVec;

use super::{Age, Future, Point, end_of};
use crate::cache::Cache;
use crate::run_time::End;
use crate::{Admission, Amount, Grant, QueueId, QuotaReservation, Second, WorkloadId};

/// The first point in the future at which a run does not fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Conflict {
    pub at: Second,
    /// The workload whose reserved start it is. Absent for a change of quota.
    pub with: Option<WorkloadId>,
}

/// A run that is being considered.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub start: Second,
    pub end: End,
    /// The run can be evicted when a quota changes, and for the reserved start of a workload that has waited longer than this.
    pub evictable_since: Option<Age>,
}

impl Run {
    pub fn new(start: Second, id: WorkloadId, cache: &Cache) -> Self {
        let run_time = cache.workloads[id].run_time();
        Self {
            start,
            end: run_time.end(start),
            evictable_since: run_time.is_evictable.then(|| cache.age_of(id)),
        }
    }

    /// The run of a reserved start. It is given room of its own, even if it could be evicted.
    pub fn reserved(start: Second, id: WorkloadId, cache: &Cache) -> Self {
        Self { evictable_since: None, ..Self::new(start, id, cache) }
    }

    /// The rest of a holder's run.
    pub fn of_holder(id: WorkloadId, held: &QuotaReservation, cache: &Cache) -> Self {
        Self { end: end_of(&cache.workloads[id], held), ..Self::new(cache.now, id, cache) }
    }

    pub fn can_be_evicted_for(&self, other: WorkloadId, cache: &Cache) -> bool {
        self.evictable_since.is_some_and(|own| cache.age_of(other) < own)
    }
}

/// Questions about a run that begins at the future's present position. They leave it there.
impl Future<'_> {
    pub fn conflict(
        &mut self,
        run: Run,
        wanted: &Admission,
        cache: &mut Cache,
    ) -> Option<Conflict> {
        let (from, mut conflict, mut is_evicted) = (self.position(), None, false);
        let mut last = None;
        while conflict.is_none()
            && let Some((at, point)) = self.pass_point(run.end, cache)
        {
            match point {
                Point::ReservedStart(index) => {
                    let other = self.timeline.starts[index].workload;
                    // Starts of one time are made in any order, so each needs room beside all the others.
                    if !self.gives_way(run, index, at, cache) {
                        last = Some(Conflict { at, with: Some(other) });
                    }
                    conflict = last.filter(|it| it.at == at && !cache.capacity.fits(wanted, None));
                }
                Point::QuotaChange(index)
                    if is_evicted || self.outlasts(index, run, wanted, cache) => {}
                Point::QuotaChange(index) if self.applies(index, run) => {
                    conflict = Some(Conflict { at, with: None });
                }
                // Later changes do not concern a run that is evicted at this one.
                Point::QuotaChange(_) => is_evicted = true,
            }
        }
        self.go_back(from, cache);
        conflict
    }

    /// What a run in this queue has to leave alone: the quota that it will lack at some point, and the reserved nodes.
    pub fn room_to_leave(&mut self, run: Run, queue: QueueId, cache: &mut Cache) -> Admission {
        let flavor_resources = cache.queues[queue.index()].flavor_resources.clone();
        let available = |cache: &Cache| -> SmallVec<[Amount; 4]> {
            flavor_resources.iter().map(|it| cache.capacity.ledger.available(queue, *it)).collect()
        };
        let (from, at_first, mut placements) = (self.position(), available(cache), Vec::new());
        let mut least = at_first.clone();
        while let Some((at, point)) = self.pass_point(run.end, cache) {
            match point {
                Point::ReservedStart(index) if self.gives_way(run, index, at, cache) => {
                    continue;
                }
                Point::ReservedStart(index) => {
                    placements
                        .extend(self.timeline.starts[index].admission.placements.iter().cloned());
                }
                Point::QuotaChange(index) if self.applies(index, run) => {}
                Point::QuotaChange(_) => continue,
            }
            least.iter_mut().zip(available(cache)).for_each(|(least, it)| *least = it.min(*least));
        }
        self.go_back(from, cache);
        let lacking = at_first.into_iter().zip(least).map(|(at_first, least)| at_first - least);
        let grants = flavor_resources.into_iter().zip(lacking);
        let grants =
            grants.map(|(flavor_resource, amount)| Grant { pod_set: 0, flavor_resource, amount });
        Admission { placements: placements.into(), ..Admission::of(queue, grants) }
    }

    /// Whether a run can be evicted for a reserved start. One that is due would evict it at once, and cost it its own start.
    fn gives_way(&self, run: Run, index: usize, at: Second, cache: &Cache) -> bool {
        let start = &self.timeline.starts[index];
        run.can_be_evicted_for(start.workload, cache) && (at > run.start || !start.is_dated())
    }

    /// Whether a change of quota keeps a run from starting that would not outlast it.
    fn applies(&self, change: usize, run: Run) -> bool {
        let from = self.timeline.quota_changes[change].applies_to_unlimited_from;
        run.evictable_since.is_none()
            && (run.end < End::UNKNOWN || from.is_some_and(|it| it <= run.start))
    }

    /// Whether a run keeps its quota through the change that has just been passed. Borrowers are evicted before owners.
    fn outlasts(&self, change: usize, run: Run, wanted: &Admission, cache: &Cache) -> bool {
        let (changes, ledger) = (&self.timeline.quota_changes, &cache.capacity.ledger);
        // One grant may follow another without a gap.
        let is_followed = changes.get(change + 1).is_some_and(|it| it.at == changes[change].at);
        (is_followed && run.end < End::UNKNOWN)
            || wanted.totals().all(|(flavor_resource, amount)| {
                amount <= ledger.available(wanted.queue, flavor_resource)
                    || ledger.within_nominal(wanted.queue, flavor_resource, amount)
            })
    }
}
