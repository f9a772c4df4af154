//! The inadmissible workloads whose reason to wait can lapse although no room is freed.
//!
//! Kueue leaves them until something finishes. They are checked last, when their tree is at rest,
//! and retried only if they can start, which changes none of its other decisions.

use std::collections::BTreeMap;

use crate::pending_queue::QueueKey;
use crate::{QueueId, Shape};

/// An inadmissible workload to recheck.
#[derive(Clone)]
pub(crate) struct Recheck {
    pub queue: QueueId,
    pub shape: Shape,
    /// The workload is retried even if it would evict in order to borrow. One that merely lost a
    /// race is not.
    pub may_evict_to_borrow: bool,
}

/// The workloads to recheck. Each stands for its class, so it is kept even if it is edited.
#[derive(Clone, Default)]
pub(crate) struct Rechecks {
    inadmissible: BTreeMap<QueueKey, Recheck>,
    is_due: bool,
    has_loser: bool,
}

impl Rechecks {
    /// Adds or replaces a workload's entry, and returns whether it is new.
    pub fn insert(&mut self, key: QueueKey, recheck: Recheck) -> bool {
        self.inadmissible.insert(key, recheck).is_none()
    }

    /// Records that a workload waits although it could start, and that its entry has not made the rechecks due.
    pub fn note_loser(&mut self) {
        self.has_loser = true;
    }

    pub fn has_loser(&self) -> bool {
        self.has_loser
    }

    pub fn note_start(&mut self, key: QueueKey) {
        self.inadmissible.remove(&key);
        self.is_due = true;
    }

    /// Has the workloads rechecked when the tree next comes to rest.
    pub fn make_due(&mut self) {
        self.is_due = true;
    }

    /// Whether the workloads have to be rechecked now.
    pub fn take_due(&mut self) -> bool {
        std::mem::take(&mut self.is_due)
    }

    pub fn all(&self) -> impl Iterator<Item = (&QueueKey, &Recheck)> {
        self.inadmissible.iter()
    }
}
