//! The rows that have been submitted and have not finished.

use quotum_engine::{QueueId, WorkloadId};

use crate::measurements::{JobHistory, Run};

/// A row that has been submitted and has not finished.
#[derive(Clone)]
pub struct LiveRow {
    pub id: WorkloadId,
    pub row: usize,
    /// The index of the row's WorkloadPriorityClass, whose edits it follows.
    pub follows_class: Option<u32>,
    /// The ClusterQueue in which the row last started. Absent if it never has.
    pub started_in: Option<QueueId>,
    pub history: JobHistory,
    pub run: Option<Run>,
}

/// The live rows, each at the index of its id.
#[derive(Clone, Default)]
pub struct LiveRows {
    slots: Vec<Option<LiveRow>>,
    count: usize,
}

impl LiveRows {
    pub fn insert(&mut self, live: LiveRow) {
        let index = live.id.index();
        if self.slots.len() <= index {
            self.slots.resize_with(index + 1, || None);
        }
        self.slots[index] = Some(live);
        self.count += 1;
    }

    pub fn get(&self, id: WorkloadId) -> Option<&LiveRow> {
        self.slots.get(id.index())?.as_ref().filter(|it| it.id == id)
    }

    pub fn get_mut(&mut self, id: WorkloadId) -> &mut LiveRow {
        self.slots[id.index()].as_mut().expect("the lifecycle names only rows that are live")
    }

    pub fn remove(&mut self, id: WorkloadId) -> Option<LiveRow> {
        self.count -= 1;
        self.slots[id.index()].take()
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = &LiveRow> {
        self.slots.iter().flatten()
    }

    /// The rows in the order of their arrival.
    pub fn in_order(&self) -> Vec<&LiveRow> {
        let mut all: Vec<_> = self.iter().collect();
        all.sort_unstable_by_key(|it| it.id);
        all
    }
}
