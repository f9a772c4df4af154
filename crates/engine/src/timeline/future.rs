//! Moving the capacity forward along a timeline, and back again.
//!
//! A question about a later time is thus asked of the same fit test as one about the present.

use std::collections::btree_set;

use smallvec::SmallVec;

use super::Timeline;
use crate::cache::Cache;
use crate::ledger::Changes;
use crate::run_time::End;
use crate::work::count_steps;
use crate::{Quota, Second, WorkloadId};

/// Something on a timeline other than the end of a holder. It is small, since every question sorts a list of them.
#[derive(Clone, Copy)]
struct Event {
    at: End,
    kind: Kind,
    /// The position of its reserved start or its change of quota.
    index: u32,
}

/// The events of one time happen in this order.
#[derive(Clone, Copy)]
enum Kind {
    EndOfReservedStart,
    QuotaChange,
    ReservedStart,
}

impl Event {
    fn point(self) -> Option<Point> {
        match self.kind {
            Kind::EndOfReservedStart => None,
            Kind::QuotaChange => Some(Point::QuotaChange(self.index as usize)),
            Kind::ReservedStart => Some(Point::ReservedStart(self.index as usize)),
        }
    }
}

type Events = SmallVec<[Event; 24]>;

fn sort(events: &mut [Event]) {
    events.sort_unstable_by_key(|it| (it.at, (it.kind as u64) << 32 | u64::from(it.index)));
}

/// An event at which less room is left, by its position in the timeline.
#[derive(Clone, Copy)]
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
    events: Events,
    /// How many events are in order. Those after the last point are sorted on arrival, since few questions get that far.
    sorted: usize,
    /// The quotas that changes have replaced.
    replaced: Vec<Quota>,
    /// The changes of usage from before this future. Its own are undone, and no reason to rank borrowers again.
    changes: Changes,
    start: Position<'t>,
    position: Position<'t>,
}

impl<'t> Future<'t> {
    /// The future in which only the reserved starts at the positions `starts` take room.
    pub fn new(
        timeline: &'t Timeline,
        cache: &Cache,
        starts: impl Iterator<Item = usize>,
        gone: &'t [WorkloadId],
    ) -> Self {
        let (mut events, mut ends) = (Events::new(), Events::new());
        let event = |at, kind, index: usize| Event { at, kind, index: index as u32 };
        for index in starts {
            let (from, until) = timeline.starts[index].period(cache.now);
            events.push(event(End::at(from), Kind::ReservedStart, index));
            ends.push(event(until, Kind::EndOfReservedStart, index));
        }
        for (index, change) in timeline.quota_changes.iter().enumerate() {
            events.push(event(End::at(change.at), Kind::QuotaChange, index));
        }
        let last_point = events.iter().map(|it| it.at).max();
        events.extend(ends.iter().copied().filter(|it| Some(it.at) <= last_point));
        sort(&mut events);
        let sorted = events.len();
        events.extend(ends.iter().copied().filter(|it| Some(it.at) > last_point));
        let mut holders = timeline.ends.iter();
        let start = Position { holders: (holders.next(), holders), ended: 0, events: 0 };
        let (replaced, changes) = (Vec::new(), cache.capacity.ledger.changes());
        Self { timeline, gone, events, sorted, replaced, changes, position: start.clone(), start }
    }

    /// The time of the next thing that happens, unless that is never.
    #[inline]
    pub fn next_time(&mut self) -> Option<End> {
        let of_holder = self.position.holders.0.map_or(End::NEVER, |it| it.0);
        Some(of_holder.min(self.next_event().map_or(End::NEVER, |it| it.at)))
            .filter(|it| *it != End::NEVER)
    }

    /// Lets the next thing happen. Holders end before any event of the same time.
    pub fn step(&mut self, cache: &mut Cache) {
        count_steps(1);
        match (self.position.holders.0, self.next_event()) {
            (Some(&(end, id)), event) if event.is_none_or(|it| end <= it.at) => {
                self.charge_holder(id, false, cache);
                self.position.holders.0 = self.position.holders.1.next();
                self.position.ended += 1;
            }
            (_, Some(event)) => {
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

    /// Moves just past the next point, if it comes before `end`.
    pub fn pass_point(&mut self, end: End, cache: &mut Cache) -> Option<(Second, Point)> {
        let mut ahead = self
            .events
            .iter()
            .enumerate()
            .skip(self.position.events)
            .take_while(|it| it.1.at < end);
        let (last, at, point) =
            ahead.find_map(|(index, it)| Some((index, it.at.second()?, it.point()?)))?;
        while self.position.events <= last {
            self.step(cache);
        }
        Some((at, point))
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
            self.apply(self.events[index], false, cache);
        }
        self.position = to;
    }

    /// Leaves the capacity as it was.
    pub fn end(mut self, cache: &mut Cache) {
        self.go_back(self.start.clone(), cache);
        cache.capacity.ledger.forget_changes_since(self.changes);
    }

    #[inline]
    fn next_event(&mut self) -> Option<Event> {
        if self.position.events == self.sorted {
            sort(&mut self.events[self.sorted..]);
            self.sorted = self.events.len();
        }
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
        let (capacity, index) = (&mut cache.capacity, event.index as usize);
        match (event.kind, is_forward) {
            (Kind::ReservedStart, true) | (Kind::EndOfReservedStart, false) => {
                capacity.occupy(&self.timeline.starts[index].admission);
            }
            (Kind::ReservedStart, false) | (Kind::EndOfReservedStart, true) => {
                capacity.vacate(&self.timeline.starts[index].admission);
            }
            (Kind::QuotaChange, true) => {
                for &(node, flavor_resource, quota) in &self.timeline.quota_changes[index].quotas {
                    self.replaced.push(capacity.ledger.swap_quota(node, flavor_resource, quota));
                }
            }
            (Kind::QuotaChange, false) => {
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
