//! The rows that a run leaves unfinished, and why some of them never started.

use foldhash::HashMap;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_input::Priority;

use super::unmanaged::is_unmanaged;
use super::{LiveRow, Rows};
use crate::measurements::UnfinishedJob;
use crate::stand_ins::scheduler::{JobId, Scheduler};

/// A cache of why rows wait. Equal rows wait in a queue for the same reason, and there may be very many of them.
pub(super) type KnownReasons = HashMap<(u32, u32, i32), Option<Explanation>>;

impl Rows {
    pub fn for_each_unfinished(
        &self,
        control: &mut Control,
        scheduler: &Scheduler,
        mut each: impl FnMut(UnfinishedJob),
    ) {
        self.deleted.iter().cloned().for_each(&mut each);
        let mut reasons = KnownReasons::default();
        for live in self.live.in_order() {
            each(self.describe(live, &mut reasons, control, scheduler));
        }
        for index in &self.without_workload {
            self.describe_without_class(*index, control).into_iter().for_each(&mut each);
        }
    }

    pub(super) fn describe(
        &self,
        &LiveRow { id, row, started_in, .. }: &LiveRow,
        reasons: &mut KnownReasons,
        control: &mut Control,
        scheduler: &Scheduler,
    ) -> UnfinishedJob {
        let row = &self.trace.rows[row];
        let is_queued = control.capacity().workload(id).is_some_and(|it| it.is_pending());
        let never_started = match started_in {
            Some(_) => None,
            None if is_queued => {
                let class = (row.queue, row.demand, control.lifecycle().spec(id).priority);
                reasons.entry(class).or_insert_with(|| control.explain(id)).clone()
            }
            None => control
                .explain(id)
                .or_else(|| scheduler.why_pending(&JobId::Row(id), control.capacity())),
        };
        let queue = started_in.or(self.requests.cluster_queue_of(row, control));
        UnfinishedJob { name: self.trace.name(row).into(), queue, never_started }
    }

    /// Describes a row that has no workload because its priority class is missing. Absent if its namespace is not
    /// managed, as for a Job there.
    pub(super) fn describe_without_class(
        &self,
        index: usize,
        control: &Control,
    ) -> Option<UnfinishedJob> {
        if is_unmanaged(&self.trace, index, control) {
            return None;
        }
        let row = &self.trace.rows[index];
        let class = match row.priority {
            Priority::Class(class) => &self.trace.priority_classes[class as usize],
            _ => "",
        };
        let message = format!("the priority class {class} doesn't exist");
        Some(UnfinishedJob {
            name: self.trace.name(row).into(),
            queue: self.requests.cluster_queue_of(row, control),
            never_started: Some(Explanation::new(WaitReason::NoWorkload, message)),
        })
    }
}
