//! A queue's waiting workloads, in one line for each lane. The lane that has used least goes first.

use std::cmp::Ordering;

use crate::line::{Line, Place};
use crate::{Shape, WorkloadId};

#[derive(Clone, Default)]
struct Lane {
    number: u32,
    usage: f64,
    line: Line,
}

/// Most queues have one.
#[derive(Clone, Default)]
pub(crate) struct Lanes(Vec<Lane>);

fn order(a: &(f64, Place), b: &(f64, Place)) -> Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

impl Lanes {
    /// Returns whether it changed.
    pub fn set_usage(&mut self, lane: u32, usage: f64) -> bool {
        std::mem::replace(&mut self.lane(lane).usage, usage) != usage
    }

    pub fn head(&self) -> Option<(Place, &Shape)> {
        let heads = self
            .0
            .iter()
            .filter_map(|lane| lane.line.head().map(|(place, shape)| ((lane.usage, place), shape)));
        heads.min_by(|a, b| order(&a.0, &b.0)).map(|((_, place), shape)| (place, shape))
    }

    /// Everyone, parked or not, in the order of service.
    pub fn in_order(&self) -> Vec<WorkloadId> {
        let mut all: Vec<_> =
            self.0.iter().flat_map(|it| it.line.places().map(|place| (it.usage, place))).collect();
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
            .find(|it| it.number == shape.lane())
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
        &mut self.lane(shape.lane()).line
    }

    fn lane(&mut self, number: u32) -> &mut Lane {
        let index = self.0.binary_search_by_key(&number, |lane| lane.number).unwrap_or_else(|at| {
            self.0.insert(at, Lane { number, ..Lane::default() });
            at
        });
        &mut self.0[index]
    }
}
