//! What a reconciler plans its work with.

use std::collections::VecDeque;

use jiff::Timestamp;
use quotum_api::Kind;

use crate::{Event, Meta, Name, Stamp, WorkQueue};

#[derive(Clone)]
pub struct Context {
    pub work_queue: WorkQueue,
    /// Warnings that go with no write.
    pub warnings: VecDeque<Event>,
    pub now: Timestamp,
    /// When this replica began to write. Absent while it only watches.
    pub leading_since: Option<Timestamp>,
}

impl Context {
    pub fn new(now: Timestamp) -> Self {
        let (work_queue, warnings) = Default::default();
        Self { work_queue, warnings, now, leading_since: None }
    }

    pub fn is_leading(&self) -> bool {
        self.leading_since.is_some()
    }

    /// Asks for [`crate::Reconciler::step`] to be called for an object.
    pub fn mark(&mut self, kind: Kind, name: &Name) {
        self.work_queue.mark(name.key(kind));
    }

    /// Asks for [`crate::Reconciler::report`] to be called for an object.
    pub fn mark_for_report(&mut self, kind: Kind, name: &Name) {
        self.work_queue.mark_for_report(name.key(kind), self.now);
    }

    /// Whether a write to the object may have taken effect without having been observed.
    pub fn is_in_doubt(&self, kind: Kind, name: &Name) -> bool {
        self.work_queue.is_in_doubt(&name.key(kind))
    }

    pub fn stamp(&self, meta: &Meta) -> Stamp {
        Stamp { now: self.now, generation: meta.generation }
    }
}
