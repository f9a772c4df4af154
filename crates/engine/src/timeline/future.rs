//! Moving the capacity forward along a timeline, and back again.
//!
//! A question about a later time is thus asked of the same fit test as one about the present.

use std::collections::btree_set;

use smallvec::SmallVec;

use super::Timeline;
use crate::cache::Cache;
use crate::run_time::End;
use crate::work::count_steps;
use crate::{Quota, Second, WorkloadId};

/// Something on a timeline other than the end of a holder, by its position. Those of one time happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    EndOfReservedStart(usize),
    Point(Point),
}

/// An event at which less room is left, by its position in the timeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Point {
    QuotaChange(usize),
    ReservedStart(usize),
}

type Holder = (End, WorkloadId);

/// How far a [`Future`] has come.
#[derive(Clone)]
pub(crate) struct Position<'t> {
    /// The next holder to end, and those after it.
    holders: (Option<&'t Holder>, btree_set::Iter<'t, Holder>),
    ended: usize,
    events: usize,
}

/// A timeline that is being applied to the capacity. It has to be [ended](Self::end).
pub(crate) struct Future<'t> {
    pub timeline: &'t Timeline,
    /// The holders that the caller has uncharged already, sorted.
    gone: &'t [WorkloadId],
    events: SmallVec<[(End, Event); 16]>,
    /// The quotas that changes have replaced.
    replaced: Vec<Quota>,
    start: Position<'t>,
    position: Position<'t>,
}

impl<'t> Future<'t> {
    /// The future in which only the reserved starts at the positions `starts` take room.
    pub fn new(
        timeline: &'t Timeline,
        now: Second,
        starts: impl Iterator<Item = usize>,
        gone: &'t [WorkloadId],
    ) -> Self {
        let mut events = SmallVec::<[_; 16]>::new();
        for index in starts {
            let (from, until) = timeline.starts[index].period(now);
            events.push((End::at(from), Event::Point(Point::ReservedStart(index))));
            events.push((until, Event::EndOfReservedStart(index)));
        }
        let changes = timeline.quota_changes.iter().enumerate();
        events.extend(
            changes.map(|(index, it)| (End::at(it.at), Event::Point(Point::QuotaChange(index)))),
        );
        events.sort_unstable();
        let mut holders = timeline.ends.iter();
        let start = Position { holders: (holders.next(), holders), ended: 0, events: 0 };
        Self { timeline, gone, events, replaced: Vec::new(), position: start.clone(), start }
    }

    /// The time of the next thing that happens, unless that is never.
    #[inline]
    pub fn next_time(&self) -> Option<End> {
        let of_holder = self.position.holders.0.map_or(End::NEVER, |it| it.0);
        Some(of_holder.min(self.next_event().map_or(End::NEVER, |it| it.0)))
            .filter(|it| *it != End::NEVER)
    }

    /// Lets the next thing happen. Holders end before any event of the same time.
    pub fn step(&mut self, cache: &mut Cache) {
        count_steps(1);
        match (self.position.holders.0, self.next_event()) {
            (Some(&(end, id)), event) if event.is_none_or(|(at, _)| end <= at) => {
                self.charge_holder(id, false, cache);
                self.position.holders.0 = self.position.holders.1.next();
                self.position.ended += 1;
            }
            (_, Some((_, event))) => {
                self.apply(event, true, cache);
                self.position.events += 1;
            }
            _ => {}
        }
    }

    /// Lets everything happen up to and including a time.
    pub fn advance_to(&mut self, time: Second, cache: &mut Cache) {
        while self.next_time().is_some_and(|it| it <= End::at(time)) {
            self.step(cache);
        }
    }

    /// The points that are still to come before `end`, each with its time.
    pub fn points_before(&self, end: End) -> impl Iterator<Item = (Second, Point)> {
        let events = self.events[self.position.events..].iter().take_while(move |it| it.0 < end);
        events.filter_map(|it| match *it {
            (at, Event::Point(point)) => Some((at.second()?, point)),
            _ => None,
        })
    }

    /// Moves just past the next point, if it comes before `end`.
    pub fn pass_point(&mut self, end: End, cache: &mut Cache) -> Option<(Second, Point)> {
        let next = self.points_before(end).next()?;
        while self.events[..self.position.events]
            .last()
            .is_none_or(|it| it.1 != Event::Point(next.1))
        {
            self.step(cache);
        }
        Some(next)
    }

    pub fn position(&self) -> Position<'t> {
        self.position.clone()
    }

    /// Undoes what has happened since an earlier position.
    pub fn go_back(&mut self, to: Position<'t>, cache: &mut Cache) {
        let holders = to.holders.0.into_iter().chain(to.holders.1.clone());
        for (_, id) in holders.take(self.position.ended - to.ended) {
            self.charge_holder(*id, true, cache);
        }
        for index in (to.events..self.position.events).rev() {
            self.apply(self.events[index].1, false, cache);
        }
        self.position = to;
    }

    /// Leaves the capacity as it was.
    pub fn end(mut self, cache: &mut Cache) {
        self.go_back(self.start.clone(), cache);
    }

    fn next_event(&self) -> Option<(End, Event)> {
        self.events.get(self.position.events).copied()
    }

    fn charge_holder(&self, id: WorkloadId, occupies: bool, cache: &mut Cache) {
        let held = cache.workloads.quota_reservation(id);
        match held.filter(|_| self.gone.binary_search(&id).is_err()) {
            Some(held) if occupies => cache.capacity.occupy(&held.admission),
            Some(held) => cache.capacity.vacate(&held.admission),
            None => {}
        }
    }

    fn apply(&mut self, event: Event, is_forward: bool, cache: &mut Cache) {
        let capacity = &mut cache.capacity;
        match (event, is_forward) {
            (Event::Point(Point::ReservedStart(index)), true)
            | (Event::EndOfReservedStart(index), false) => {
                capacity.occupy(&self.timeline.starts[index].admission);
            }
            (Event::Point(Point::ReservedStart(index)), false)
            | (Event::EndOfReservedStart(index), true) => {
                capacity.vacate(&self.timeline.starts[index].admission);
            }
            (Event::Point(Point::QuotaChange(index)), true) => {
                for &(node, flavor_resource, quota) in &self.timeline.quota_changes[index].quotas {
                    self.replaced.push(capacity.ledger.swap_quota(node, flavor_resource, quota));
                }
            }
            (Event::Point(Point::QuotaChange(index)), false) => {
                let changed = self.timeline.quota_changes[index].quotas.iter().rev();
                for (&(node, flavor_resource, quota), old) in
                    changed.zip(std::iter::repeat_with(|| self.replaced.pop()))
                {
                    capacity.ledger.swap_quota(node, flavor_resource, old.unwrap_or(quota));
                }
            }
        }
    }
}
