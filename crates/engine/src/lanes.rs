//! A queue's waiting workloads, in one line for each lane. The lane that has used least goes first.

use std::cmp::Ordering;

use crate::line::{Line, Place};
use crate::{QuotaReservation, ResourceId, Shape, WorkloadId};

/// The workloads of a queue that share one record of usage, such as those of a LocalQueue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalQueueGroup(pub u32);

impl LocalQueueGroup {
    /// For workloads that are not ordered by usage.
    pub const NONE: Self = Self(0);
}

/// What a lane has used, in any unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalQueueUsage {
    pub total: f64,
    /// What a start adds for each unit of a resource.
    pub entry_costs: Vec<(ResourceId, f64)>,
}

#[derive(Clone, Default)]
struct Lane {
    number: LocalQueueGroup,
    used: LocalQueueUsage,
    /// For the starts of this round, which the caller has yet to count.
    entries: f64,
    line: Line,
}

impl Lane {
    fn usage(&self) -> f64 {
        self.used.total + self.entries
    }
}

/// Most queues have one.
#[derive(Clone, Default)]
pub(crate) struct Lanes(Vec<Lane>);

fn order(a: &(f64, Place), b: &(f64, Place)) -> Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

impl Lanes {
    /// Returns whether it changed.
    pub fn set_usage(&mut self, lane: LocalQueueGroup, usage: LocalQueueUsage) -> bool {
        let total = usage.total;
        std::mem::replace(&mut self.lane(lane).used, usage).total != total
    }

    pub fn is_ranked(&self) -> bool {
        self.0.last().is_some_and(|it| it.number != LocalQueueGroup::NONE)
    }

    pub fn usage(&self, lane: LocalQueueGroup) -> f64 {
        let index = self.0.binary_search_by_key(&lane, |it| it.number);
        index.map_or(0.0, |it| self.0[it].usage())
    }

    pub fn charge_entry(&mut self, hold: &QuotaReservation, sign: f64) {
        let lane = self.lane(hold.local_queue_group);
        for (resource, cost) in &lane.used.entry_costs {
            let grants =
                hold.admission.grants.iter().filter(|it| it.flavor_resource.resource == *resource);
            lane.entries += sign * cost * grants.map(|it| it.amount.to_f64()).sum::<f64>();
        }
    }

    pub fn forget_entries(&mut self, lane: LocalQueueGroup) {
        self.lane(lane).entries = 0.0;
    }

    /// The first of each group that is not parked.
    pub fn ready(&self) -> impl Iterator<Item = (Place, &Shape)> {
        self.0.iter().flat_map(|lane| lane.line.ready())
    }

    pub fn head(&self) -> Option<(Place, &Shape)> {
        let heads = self.0.iter().filter_map(|lane| {
            lane.line.head().map(|(place, shape)| ((lane.usage(), place), shape))
        });
        heads.min_by(|a, b| order(&a.0, &b.0)).map(|((_, place), shape)| (place, shape))
    }

    /// Everyone, parked or not, in the order of service.
    pub fn in_order(&self) -> Vec<WorkloadId> {
        let mut all: Vec<_> = self
            .0
            .iter()
            .flat_map(|it| it.line.places().map(|place| (it.usage(), place)))
            .collect();
        let is_pinned = |place: &Place| self.0.iter().any(|it| it.line.is_pinned(*place));
        all.sort_by(|a, b| {
            a.0.total_cmp(&b.0).then(is_pinned(&b.1).cmp(&is_pinned(&a.1))).then(order(a, b))
        });
        all.into_iter().map(|(_, place)| place.id).collect()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|lane| lane.line.len()).sum()
    }

    pub fn variety(&self) -> usize {
        self.0.iter().map(|lane| lane.line.variety()).sum()
    }

    pub fn has_ready(&self) -> bool {
        self.0.iter().any(|lane| lane.line.has_ready())
    }

    pub fn is_parked(&self, place: Place, shape: &Shape) -> bool {
        self.0
            .iter()
            .find(|it| it.number == shape.local_queue_group())
            .is_none_or(|it| it.line.is_parked(place, shape))
    }

    /// Returns whether anyone was not ready.
    pub fn wake(&mut self) -> bool {
        self.0.iter_mut().fold(false, |any, lane| lane.line.wake() | any)
    }

    pub fn pin(&mut self, place: Place, shape: &Shape) {
        self.unpin();
        self.of(shape).pin(place, shape);
    }

    pub fn unpin(&mut self) {
        self.0.iter_mut().for_each(|lane| lane.line.unpin());
    }

    pub fn empty_files(&mut self) {
        self.0.iter_mut().for_each(|lane| lane.line.empty_files());
    }

    pub fn of(&mut self, shape: &Shape) -> &mut Line {
        &mut self.lane(shape.local_queue_group()).line
    }

    fn lane(&mut self, number: LocalQueueGroup) -> &mut Lane {
        let index = self.0.binary_search_by_key(&number, |lane| lane.number).unwrap_or_else(|at| {
            self.0.insert(at, Lane { number, ..Lane::default() });
            at
        });
        &mut self.0[index]
    }
}
