//! The next deadline of each workload that has one.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_engine::WorkloadId;

#[derive(Clone, Default)]
pub(crate) struct Timers {
    in_order: BTreeSet<(Timestamp, WorkloadId)>,
    by_workload: HashMap<WorkloadId, Timestamp>,
}

impl Timers {
    pub fn set(&mut self, id: WorkloadId, at: Option<Timestamp>) {
        let old = match at {
            Some(at) => self.by_workload.insert(id, at),
            None if self.by_workload.is_empty() => None,
            None => self.by_workload.remove(&id),
        };
        if old != at {
            if let Some(old) = old {
                self.in_order.remove(&(old, id));
            }
            self.in_order.extend(at.map(|at| (at, id)));
        }
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.in_order.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<WorkloadId> {
        let (_, id) = *self.in_order.first().filter(|(at, _)| *at <= now)?;
        self.set(id, None);
        Some(id)
    }
}
