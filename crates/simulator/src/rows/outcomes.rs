//! What has become of each row.

use foldhash::HashMap;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::QueueId;
use quotum_input::Priority;
use quotum_ledger::{Gpus, Millis};

use super::unmanaged::is_unmanaged;
use super::{LiveRow, Rows, run_length};
use crate::measurements::{Fate, JobHistory, JobName, JobOutcome};
use crate::stand_ins::scheduler::{JobId, Scheduler};

/// A cache of why rows wait. Equal rows wait in a queue for the same reason, and there may be very many of them.
pub(super) type KnownReasons = HashMap<(u32, u32, i32), Option<Explanation>>;

/// What the trace does not say of a row that has finished. It is small, since there can be millions.
#[derive(Clone, Copy)]
pub(super) struct FinishedRow {
    pub row: u32,
    pub queue: QueueId,
    pub evictions: u32,
    pub interruptions: u32,
    pub first_start: Millis,
    pub end: Millis,
}

impl Rows {
    pub fn for_each_outcome(
        &self,
        control: &mut Control,
        scheduler: &Scheduler,
        mut each: impl FnMut(JobOutcome),
    ) {
        // The runs of a finished row add up to its duration, so they give the same figures as one run of that length.
        for &it in &self.finished {
            let length = Millis(self.trace.rows[it.row as usize].duration_ms);
            each(self.ended(it, Fate::Finished, Millis::ZERO, length));
        }
        for &(it, kept) in &self.timed_out {
            each(self.ended(
                it,
                Fate::TimedOut,
                kept,
                run_length(&self.trace, it.row as usize, kept),
            ));
        }
        self.deleted.iter().cloned().for_each(&mut each);
        let mut reasons = KnownReasons::default();
        for live in self.live.in_order() {
            each(self.describe(live, &mut reasons, control, scheduler));
        }
        for index in &self.without_workload {
            self.describe_without_class(*index, control).into_iter().for_each(&mut each);
        }
    }

    #[inline]
    fn ended(&self, it: FinishedRow, fate: Fate, kept: Millis, last_run: Millis) -> JobOutcome {
        let FinishedRow { row, queue, evictions, interruptions, first_start, end } = it;
        JobOutcome {
            queue: Some(queue),
            history: JobHistory { first_start: Some(first_start), evictions, interruptions, kept },
            kept_since: Some(end - last_run),
            end: Some(end),
            fate,
            ..self.as_submitted(row as usize)
        }
    }

    #[inline]
    fn as_submitted(&self, index: usize) -> JobOutcome {
        let row = &self.trace.rows[index];
        let gpus = Gpus::from_milli(self.trace.demands[row.demand as usize].milli_gpus.into());
        JobOutcome::waiting(JobName::Row(index), gpus, Millis(row.submit_ms))
    }

    pub(super) fn describe(
        &self,
        &LiveRow { id, row: index, started_in, history, run, .. }: &LiveRow,
        reasons: &mut KnownReasons,
        control: &mut Control,
        scheduler: &Scheduler,
    ) -> JobOutcome {
        let row = &self.trace.rows[index];
        let queue = started_in.or(self.requests.cluster_queue_of(row, control));
        let outcome = JobOutcome { queue, history, ..self.as_submitted(index) };
        if let Some(run) = run {
            return JobOutcome { kept_since: Some(run.since), fate: Fate::Running, ..outcome };
        }
        let pending = control.capacity().workload(id).filter(|it| it.is_pending());
        // A row's own time limit and age count where room is kept for later.
        let is_queued = pending
            .and_then(|it| it.queue())
            .is_some_and(|it| !control.capacity().has_plans_for(it));
        let class = (row.queue, row.demand, control.lifecycle().spec(id).priority);
        let mut ask = || scheduler.why_waiting(&JobId::Row(id), Some(id), control);
        let why = if is_queued { reasons.entry(class).or_insert_with(ask).clone() } else { ask() };
        JobOutcome { why, ..outcome }
    }

    /// Describes a row that has no workload because its priority class is missing. Absent if its namespace is not
    /// managed, as for a Job there.
    pub(super) fn describe_without_class(
        &self,
        index: usize,
        control: &Control,
    ) -> Option<JobOutcome> {
        if is_unmanaged(&self.trace, index, control) {
            return None;
        }
        let row = &self.trace.rows[index];
        let class = match row.priority {
            Priority::Class(class) => &self.trace.priority_classes[class as usize],
            _ => "",
        };
        let message = format!("the priority class {class} doesn't exist");
        Some(JobOutcome {
            queue: self.requests.cluster_queue_of(row, control),
            why: Some(Explanation::new(WaitReason::NoWorkload, message)),
            ..self.as_submitted(index)
        })
    }
}
