//! Trace rows. They go through the same lifecycle as Workloads, and have no objects, since a
//! million of those would be too slow. Here the simulator plays their job controller.

mod demand;
mod gpu_quota;
mod live;
mod outcomes;
mod requests;
mod unmanaged;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use quotum_control::Control;
use quotum_engine::{Second, WorkloadId};
use quotum_gpu_quota::Reservation;
use quotum_input::{Demand, Trace};
use quotum_ledger::Millis;
use quotum_lifecycle::{Phase, Transition};
use quotum_reconcile::Name;

use crate::clock::Clock;
use crate::context::Context;
use crate::measurements::{JobHistory, JobName, JobOutcome, Work};
use crate::stand_ins::scheduler::{JobId, Request};
use crate::stand_ins::{has_placed_hosts, is_evicted_for_nodes};
use gpu_quota::GpuReservations;
use live::{LiveRow, LiveRows};
use outcomes::{FinishedRow, KnownReasons};
use requests::Requests;
pub use requests::add_trial_row;
use unmanaged::UnmanagedRows;

/// The rows of a trace, and how far each has come.
#[derive(Clone)]
pub struct Rows {
    trace: Arc<Trace>,
    requests: Requests,
    /// How many of the trace's rows are played.
    len: usize,
    submitted: usize,
    live: LiveRows,
    /// The submitted rows whose priority class does not exist, or whose namespace was no longer
    /// managed once it did. Such a Job has no Workload either.
    without_workload: Vec<usize>,
    unmanaged: UnmanagedRows,
    /// When each deactivated row is deleted, under a retention policy.
    removals: BTreeSet<(Millis, WorkloadId)>,
    /// The rows that were deleted before they finished.
    deleted: Vec<JobOutcome>,
    finished: Vec<FinishedRow>,
    /// The rows that met their time limit, each with the run time that its earlier runs had kept.
    timed_out: Vec<(FinishedRow, Millis)>,
    /// What rows hold of GPU quotas. Present only if the input has a GPUResourceQuota.
    gpu_reservations: Option<GpuReservations>,
    /// When each running row ends. An entry is stale if its run was evicted.
    endings: BinaryHeap<Reverse<(Millis, WorkloadId)>>,
    /// Settings have changed since the rows without a workload were last looked at.
    has_new_settings: bool,
    /// How often a row has started, stopped or finished running.
    progress: u64,
}

impl Rows {
    pub fn new(trace: Arc<Trace>, has_gpu_quota: bool, control: &mut Control) -> Self {
        let (live, endings) = Default::default();
        Self {
            len: trace.rows.len(),
            requests: Requests::new(Arc::clone(&trace), control),
            trace,
            submitted: 0,
            live,
            without_workload: Vec::new(),
            unmanaged: UnmanagedRows::default(),
            removals: BTreeSet::new(),
            deleted: Vec::new(),
            finished: Vec::new(),
            timed_out: Vec::new(),
            gpu_reservations: has_gpu_quota.then(GpuReservations::default),
            endings,
            has_new_settings: false,
            progress: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn unfinished_count(&self) -> usize {
        self.live.len() + self.without_workload.len()
    }

    pub fn submitted(&self) -> usize {
        self.submitted
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    pub fn next_submission(&self) -> Option<Millis> {
        self.trace.rows[..self.len].get(self.submitted).map(|row| Millis(row.submit_ms))
    }

    pub fn trace(&self) -> &Arc<Trace> {
        &self.trace
    }

    /// When a row next finishes, or is deleted.
    pub fn next_ending(&self) -> Option<Millis> {
        let next_removal = self.removals.first().map(|(at, _)| *at);
        [self.next_end_of_run(), self.unmanaged.next_ending(), next_removal]
            .into_iter()
            .flatten()
            .min()
    }

    /// A time by which every run that is under way in a queue ends.
    pub fn last_ending(&self) -> Option<Millis> {
        self.endings.iter().map(|Reverse((at, _))| *at).max()
    }

    /// The namespaces whose rows have run outside every queue.
    pub fn unmanaged_namespaces(&self) -> impl Iterator<Item = &str> {
        self.unmanaged.namespaces(&self.trace).into_iter()
    }

    fn next_end_of_run(&self) -> Option<Millis> {
        self.endings.peek().map(|Reverse((at, _))| *at)
    }

    /// Drops stale endings from the top of the heap, so that the first is that of a running row.
    fn drop_stale_endings(&mut self) {
        let end_of = |live: &LiveRow| {
            Some(live.run?.since + run_length(&self.trace, live.row, live.history.kept))
        };
        while let Some(&Reverse((at, id))) = self.endings.peek()
            && self.live.get(id).and_then(end_of) != Some(at)
        {
            self.endings.pop();
        }
    }

    pub fn finish_due(&mut self, context: &mut Context) {
        let now = context.clock.now;
        while self.next_end_of_run().is_some_and(|at| at <= now)
            && let Some(Reverse((_, id))) = self.endings.pop()
            && let &mut LiveRow { row, history, run: Some(run), .. } = self.live.get_mut(id)
        {
            let (first_start, JobHistory { evictions, interruptions, kept, .. }) =
                (history.first_start.unwrap_or(run.since), history);
            let ended = FinishedRow {
                row: row as u32,
                queue: run.queue,
                evictions,
                interruptions,
                first_start,
                end: now,
            };
            if work_of(&self.trace, row, kept).times_out() {
                self.timed_out.push((ended, kept));
            } else {
                self.finished.push(ended);
            }
            self.remove(id, context);
            context.measurements.finish_run(run, now);
        }
        self.progress += self.unmanaged.finish_due(&self.trace, now);
        while let Some(&(at, id)) = self.removals.first()
            && at <= now
        {
            self.removals.pop_first();
            self.delete(&[id], context);
        }
    }

    /// Ends the rows of a namespace that is being deleted.
    pub fn delete_namespace(&mut self, name: &str, context: &mut Context) {
        let trace = Arc::clone(&self.trace);
        let is_inside = |index| unmanaged::namespace_of(&trace, index) == Some(name);
        let live = self.live.in_order().into_iter().filter(|it| is_inside(it.row));
        let ids: Vec<_> = live.map(|it| it.id).collect();
        for index in self.without_workload.extract_if(.., |it| is_inside(*it)).collect::<Vec<_>>() {
            self.deleted.extend(
                self.describe_without_class(index, context.control)
                    .map(|it| it.deleted(context.clock.now)),
            );
        }
        self.delete(&ids, context);
        self.unmanaged.take(is_inside);
        self.removals.retain(|(_, id)| self.live.get(*id).is_some());
    }

    /// Ends rows that have not finished. Why each waited is noted before any of them frees room.
    fn delete(&mut self, ids: &[WorkloadId], context: &mut Context) {
        let mut reasons = KnownReasons::default();
        for live in ids.iter().filter_map(|id| self.live.get(*id)) {
            let job = self.describe(live, &mut reasons, context.control, context.scheduler);
            self.deleted.push(job.deleted(context.clock.now));
        }
        for id in ids {
            self.remove(*id, context);
        }
    }

    fn remove(&mut self, id: WorkloadId, context: &mut Context) {
        let Some(live) = self.live.remove(id) else { return };
        context.control.rows().finish(id);
        context.scheduler.release(&JobId::Row(id), context.control.capacity_mut());
        self.note_gpus(live.row, None, context.control);
        self.drop_stale_endings();
        self.progress += u64::from(live.run.is_some());
    }

    pub fn submit_due(&mut self, control: &mut Control, clock: Clock) {
        while self.next_submission().is_some_and(|at| at <= clock.now) {
            self.follow_settings(control, clock);
            if !self.unmanaged.start(&self.trace, self.submitted, control, clock.now) {
                self.submit(self.submitted, control, clock);
            }
            self.submitted += 1;
        }
        // A running Job has to be suspended first, so it queues behind those of the same instant.
        for index in self.unmanaged.take_managed(&self.trace, control) {
            self.submit(index, control, clock);
        }
    }

    fn submit(&mut self, index: usize, control: &mut Control, clock: Clock) {
        let created = Second(clock.timestamp().as_second());
        match self.requests.add(index, created, control) {
            Some(live) => self.live.insert(live),
            None => self.without_workload.push(index),
        }
    }

    fn note_gpus(&mut self, index: usize, id: Option<WorkloadId>, control: &Control) {
        if let Some(reservations) = &mut self.gpu_reservations {
            reservations.note(&self.trace, index, id, control.lifecycle());
        }
    }

    /// Takes the changes in what rows hold of GPU quotas since the last call.
    pub fn take_gpu_reservations(&mut self) -> Vec<(Name, Reservation)> {
        self.gpu_reservations.as_mut().map(GpuReservations::take).unwrap_or_default()
    }

    /// Carries out every transition that a row needs. Returns whether any row was looked at.
    pub fn follow_lifecycle(&mut self, context: &mut Context) -> bool {
        if self.submitted == 0 {
            return false;
        }
        self.follow_settings(context.control, context.clock);
        let mut was_due = false;
        while let Some(id) = context.control.rows().pop_due() {
            self.advance(id, context);
            was_due = true;
        }
        was_due
    }

    /// Starts an admitted row whose pods have found nodes.
    pub fn start_on_nodes(&mut self, id: WorkloadId, context: &mut Context) {
        self.start(id, context);
        self.advance(id, context);
    }

    /// Stops a row that has lost a node. Returns whether it has to be [restarted](Self::restart).
    pub fn interrupt(&mut self, id: WorkloadId, context: &mut Context) -> bool {
        if !self.lose_run(id, context) {
            return false;
        }
        let live = self.live.get_mut(id);
        live.history.interruptions += 1;
        live.history.evictions += u32::from(!has_placed_hosts(id, context.control));
        context.measurements.interrupt(JobName::Row(live.row), Some(id));
        context.scheduler.release(&JobId::Row(id), context.control.capacity_mut());
        true
    }

    /// Starts an interrupted row again, unless admission has stopped it since.
    pub fn restart(&mut self, id: WorkloadId, context: &mut Context) {
        if context.control.lifecycle().status(id).phase.admitted_at().is_none() {
            return;
        }
        if !self.make_pods(id, context) {
            context.control.rows().set_ready(id, false);
        }
        self.advance(id, context);
    }

    /// The index in the trace of a row that is live.
    pub fn index_of(&self, id: WorkloadId) -> Option<usize> {
        Some(self.live.get(id)?.row)
    }

    /// The id of a row of the trace, from its submission to its end.
    pub fn id_of(&self, index: usize) -> Option<WorkloadId> {
        self.live.iter().find(|it| it.row == index).map(|it| it.id)
    }

    pub fn is_running(&self, id: WorkloadId) -> bool {
        self.live.get(id).is_some_and(|it| it.run.is_some())
    }

    /// See [`Requests::replace`].
    pub fn replace_request(
        &self,
        id: WorkloadId,
        demand: &Demand,
        priority: Option<i32>,
        control: &mut Control,
    ) {
        if let Some(live) = self.live.get(id) {
            self.requests.replace(live, demand, priority, control);
        }
    }

    pub fn drop_unsubmitted(&mut self) {
        self.len = self.submitted;
    }

    /// The rows that run or are `pending` with the scheduler, each with how many runs or admissions it has lost.
    pub fn with_pods(
        &self,
        pending: impl Iterator<Item = WorkloadId>,
    ) -> impl Iterator<Item = (String, u32)> {
        let all = self
            .live
            .iter()
            .filter(|it| it.run.is_some())
            .chain(pending.filter_map(|id| self.live.get(id)));
        all.map(|it| (self.trace.name(&self.trace.rows[it.row]).into(), it.history.losses()))
    }

    /// Works out again the requests that a change of a queue, a flavor, a namespace or a priority class affects. As for
    /// Workloads, this is done after each object, since the order can break a tie.
    pub fn follow_changes(&mut self, control: &mut Control) {
        let Some(affected) = control.take_affected_rows() else { return };
        self.requests.update_affected(&affected, &self.live, control);
        self.has_new_settings = true;
        self.unmanaged.note_new_settings();
    }

    /// Follows every change so far, and queues the rows that can now have a workload.
    fn follow_settings(&mut self, control: &mut Control, clock: Clock) {
        control.review_limits();
        self.follow_changes(control);
        if std::mem::take(&mut self.has_new_settings) {
            for index in std::mem::take(&mut self.without_workload) {
                if unmanaged::is_unmanaged(&self.trace, index, control) {
                    self.without_workload.push(index);
                } else {
                    self.submit(index, control, clock);
                }
            }
        }
    }

    /// Takes a row through the transitions that it needs.
    fn advance(&mut self, id: WorkloadId, context: &mut Context) {
        loop {
            let held_in = context.control.lifecycle().reservation(id).map(|it| it.admission.queue);
            let Some(transition) = context.control.rows().advance(id) else { return };
            let (row, phase) =
                (self.live.get_mut(id).row, context.control.lifecycle().status(id).phase);
            if matches!(transition, Transition::Evict(_) | Transition::EvictInactive)
                && held_in.is_some()
            {
                self.stop(id, context);
            }
            if transition == Transition::EvictInactive
                && let Some(wait) = context.control.rows().retention(id)
            {
                self.removals.insert((context.clock.now + wait.into(), id));
            }
            if let (Transition::Reserve { .. } | Transition::Admit { .. }, Phase::Admitted { .. }) =
                (&transition, phase)
            {
                self.make_pods(id, context);
            }
            self.note_gpus(row, Some(id), context.control);
            let has_let_go =
                held_in.is_some() && context.control.lifecycle().reservation(id).is_none();
            if has_let_go
                && held_in != self.requests.cluster_queue_of(&self.trace.rows[row], context.control)
            {
                self.requests.update(self.live.get_mut(id), context.control);
            }
        }
    }

    /// Submits the pods of an admitted row to the scheduler, and returns whether it starts now. If not, it starts as soon
    /// as they have nodes.
    fn make_pods(&mut self, id: WorkloadId, context: &mut Context) -> bool {
        if context.scheduler.has_nodes()
            && let Some(request) = Request::whole(id, context.control)
            && !context.scheduler.submit(JobId::Row(id), request, context.control.capacity_mut())
        {
            return false;
        }
        self.start(id, context);
        true
    }

    fn start(&mut self, id: WorkloadId, context: &mut Context) {
        let (live, now) = (self.live.get_mut(id), context.clock.now);
        let length = run_length(&self.trace, live.row, live.history.kept);
        let Some(held) = context.control.lifecycle().reservation(id) else {
            return debug_assert!(false, "a row has started without quota");
        };
        let run =
            live.run.insert(context.measurements.begin_run(&held.admission, now, context.control));
        live.started_in = Some(run.queue);
        live.history.first_start.get_or_insert(now);
        self.endings.push(Reverse((now + length, id)));
        self.progress += 1;
        context.control.rows().set_ready(id, true);
    }

    /// Stops an evicted row, which takes no time. An eviction counts only if the row was admitted, and so had pods.
    fn stop(&mut self, id: WorkloadId, context: &mut Context) {
        let was_running = self.lose_run(id, context);
        let live = self.live.get_mut(id);
        if was_running && is_evicted_for_nodes(id, context.control) {
            live.history.interruptions += 1;
            context.measurements.interrupt(JobName::Row(live.row), None);
        }
        // An interruption in this instant may have been counted as an eviction already.
        let is_admitted = context.control.lifecycle().status(id).phase.admitted_at().is_some();
        let had_pods = was_running
            || context.scheduler.is_pending(&JobId::Row(id))
            || (is_admitted && has_placed_hosts(id, context.control));
        live.history.evictions += u32::from(had_pods);
        context.scheduler.release(&JobId::Row(id), context.control.capacity_mut());
        context.control.rows().release(id);
    }

    /// Ends a row's run before its time, and returns whether it had one.
    fn lose_run(&mut self, id: WorkloadId, context: &mut Context) -> bool {
        let live = self.live.get_mut(id);
        let Some(run) = live.run.take() else { return false };
        let work = work_of(&self.trace, live.row, live.history.kept);
        live.history.kept +=
            context.measurements.evict_run(Some(id), run, work, run.since, context.clock.now);
        self.drop_stale_endings();
        self.progress += 1;
        true
    }
}

fn work_of(trace: &Trace, index: usize, kept: Millis) -> Work {
    let row = &trace.rows[index];
    Work {
        total: Some(Millis(row.duration_ms)),
        kept,
        limit: trace.time_limit_ms(row).map(Millis),
        checkpoint_every: trace.checkpoint_every_ms(row).map(Millis),
    }
}

/// How long the next run of a row lasts. Every row has a duration, so every run has an end.
fn run_length(trace: &Trace, index: usize, kept: Millis) -> Millis {
    work_of(trace, index, kept).run_length().unwrap_or_default()
}
