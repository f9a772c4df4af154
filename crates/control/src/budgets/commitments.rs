//! The GPU time that workloads will still use if they last until their time limits.

use std::collections::BTreeMap;
use std::ops::Range;

use quotum_engine::WorkloadId;
use quotum_ledger::{GpuTime, Gpus, Millis};

use super::meter::overlap;

/// How many periods are looked at: the present one and two more, so that one of them is a long month.
const PERIODS: usize = 3;

pub(super) type Periods = [Range<Millis>; PERIODS];

#[derive(Clone)]
pub(super) struct Commitments {
    pub periods: Periods,
    /// The workloads whose limits lie ahead, by their ends.
    by_end: BTreeMap<(Millis, WorkloadId), Gpus>,
    /// The sum of their GPUs.
    gpus: Gpus,
    /// Their GPU time in each period, as if all had run since before the first began.
    time: [GpuTime; PERIODS],
}

impl Commitments {
    pub fn new(periods: Periods) -> Self {
        let (by_end, gpus, time) = Default::default();
        Self { periods, by_end, gpus, time }
    }

    pub fn insert(&mut self, id: WorkloadId, gpus: Gpus, end: Millis) {
        self.by_end.insert((end, id), gpus);
        self.add(gpus, end);
    }

    /// Returns whether the workload had any time left.
    pub fn remove(&mut self, id: WorkloadId, end: Millis) -> bool {
        self.by_end.remove(&(end, id)).map(|gpus| self.add(Gpus::ZERO - gpus, end)).is_some()
    }

    fn add(&mut self, gpus: Gpus, end: Millis) {
        self.gpus += gpus;
        for (time, period) in self.time.iter_mut().zip(&self.periods) {
            *time += gpus.held_for(overlap(&(Millis::MIN..end), period));
        }
    }

    /// Drops the workloads whose limits have passed, which keeps [`Self::left`] from having to skip them.
    pub fn advance(&mut self, now: Millis) {
        while let Some((&(end, id), _)) = self.by_end.first_key_value().filter(|it| it.0.0 <= now) {
            self.remove(id, end);
        }
    }

    pub fn gpus(&self) -> Gpus {
        self.gpus
    }

    /// The periods after the present one, each with what is to be used in it.
    pub fn later(&self) -> impl Iterator<Item = (&Range<Millis>, GpuTime)> {
        self.periods.iter().zip(self.time).skip(1)
    }

    /// What is still to be used in the present period.
    pub fn left(&self, now: Millis) -> GpuTime {
        let so_far = self.gpus.held_for(overlap(&(Millis::MIN..now), &self.periods[0]));
        let past = self.by_end.iter().take_while(|((end, _), _)| *end < now);
        self.time[0] - so_far + past.map(|((end, _), gpus)| gpus.held_for(now - *end)).sum()
    }
}
