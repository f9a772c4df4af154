//! The workloads that the nominal override has to look at.

use std::collections::BTreeMap;

use crate::pending_queue::QueueKey;
use crate::{QueueId, Shape};

/// Inadmissible workloads that may fit their queue's nominal quota. Each stands for its class.
#[derive(Clone, Default)]
pub(crate) struct NominalOverrides {
    inadmissible: BTreeMap<QueueKey, (QueueId, Shape)>,
    /// The keys that have not been checked since they became inadmissible.
    due: Vec<QueueKey>,
    are_all_due: bool,
}

impl NominalOverrides {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn mark(&mut self, key: QueueKey, queue: QueueId, shape: &Shape) {
        self.inadmissible.insert(key, (queue, shape.clone()));
        self.due.push(key);
    }

    /// Makes every check due. A start can make a borrower of a queue whose older workloads may then
    /// be evicted.
    pub fn note_start(&mut self) {
        self.are_all_due = true;
    }

    pub fn are_all_due(&self) -> bool {
        self.are_all_due
    }

    pub fn take_due(&mut self) -> Vec<(QueueKey, QueueId, Shape)> {
        let mut due = std::mem::take(&mut self.due);
        if std::mem::take(&mut self.are_all_due) {
            due = self.inadmissible.keys().copied().collect();
        }
        let entry = |key| self.inadmissible.get(&key).map(|it| (key, it.0, it.1.clone()));
        due.into_iter().filter_map(entry).collect()
    }
}
