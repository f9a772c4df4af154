//! Trace rows. They go through the same lifecycle as Workloads, and have no objects, since a
//! million of those would be too slow. Here the simulator plays their job controller.

mod demand;
mod live;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_control::{Control, Explanation, RowRequest};
use quotum_engine::{QueueId, Second, WorkloadId};
use quotum_input::{QueueRef, Row, Trace};
use quotum_lifecycle::{LocalQueueId, Phase, Transition};
use quotum_reconcile::Name;
use quotum_usage::Millis;

use crate::clock::Clock;
use crate::context::Context;
use crate::measurements::UnfinishedJob;
use crate::stand_ins::scheduler::{JobId, Scheduler};
use live::{LiveRow, LiveRows};

/// The rows of a trace, and how far each has come.
#[derive(Clone)]
pub struct Rows {
    trace: Arc<Trace>,
    /// The LocalQueue of each of the trace's queues.
    local_queues: Vec<LocalQueueId>,
    /// How many of the trace's rows are played.
    len: usize,
    submitted: usize,
    live: LiveRows,
    /// When each running row ends. An entry is stale if its run was evicted.
    endings: BinaryHeap<Reverse<(Millis, WorkloadId)>>,
    /// The requests, by the trace's indexes of queue and demand, and by the ClusterQueue that they
    /// are in.
    requests: HashMap<(u32, u32, Option<QueueId>), RowRequest>,
    /// The revision of control's settings that `requests` were worked out under.
    revision: u64,
    /// How often a row has started, stopped or finished running.
    progress: u64,
}

impl Rows {
    pub fn new(trace: Arc<Trace>, control: &mut Control) -> Self {
        let local_queues = trace.queues.iter().map(|queue| {
            control.name_local_queue(&match queue {
                QueueRef::Local { namespace, name } => Name::new(namespace, name),
                QueueRef::Cluster(name) => Name::global(name),
            })
        });
        let (live, endings, requests) = Default::default();
        let local_queues = local_queues.collect();
        Self {
            len: trace.rows.len(),
            trace,
            local_queues,
            submitted: 0,
            live,
            endings,
            requests,
            revision: 0,
            progress: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn unfinished_count(&self) -> usize {
        self.live.len()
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

    pub fn next_ending(&self) -> Option<Millis> {
        self.endings.peek().map(|Reverse((at, _))| *at)
    }

    /// Makes sure that the first of the endings is that of a row that runs.
    fn drop_stale_endings(&mut self) {
        let end_of =
            |live: &LiveRow| Some(live.run?.since + Millis(self.trace.rows[live.row].duration_ms));
        while let Some(&Reverse((at, id))) = self.endings.peek()
            && self.live.get(id).and_then(end_of) != Some(at)
        {
            self.endings.pop();
        }
    }

    pub fn finish_due(&mut self, context: &mut Context) {
        let now = context.clock.now;
        while self.next_ending().is_some_and(|at| at <= now)
            && let Some(Reverse((_, id))) = self.endings.pop()
            && let Some(LiveRow { run: Some(run), .. }) = self.live.remove(id)
        {
            context.control.rows().finish(id);
            context.scheduler.release(&JobId::Row(id), context.control.capacity_mut());
            context.measurements.finish_run(run, now);
            self.drop_stale_endings();

            self.progress += 1;
        }
    }

    pub fn submit_due(&mut self, control: &mut Control, clock: Clock) {
        while self.next_submission().is_some_and(|at| at <= clock.now) {
            let row = self.trace.rows[self.submitted];
            self.follow_settings(control);
            let request = self.request(row, None, control);
            let id =
                control.rows().add(request, row.priority, Second(clock.timestamp().as_second()));
            self.live.insert(LiveRow { id, row: self.submitted, started_in: None, run: None });
            self.submitted += 1;
        }
    }

    /// Carries out every transition that a row needs. Returns whether any row was looked at.
    pub fn follow_lifecycle(&mut self, context: &mut Context) -> bool {
        if self.submitted == 0 {
            return false;
        }
        self.follow_settings(context.control);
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

    pub fn name_of(&self, id: WorkloadId) -> Option<String> {
        Some(self.trace.name(&self.trace.rows[self.live.get(id)?.row]).into())
    }

    pub fn drop_unsubmitted(&mut self) {
        self.len = self.submitted;
    }

    /// The rows that run, each with when it started.
    pub fn running(&self) -> impl Iterator<Item = (String, Millis)> {
        self.live.iter().filter_map(|it| {
            Some((self.trace.name(&self.trace.rows[it.row]).into(), it.run?.since))
        })
    }

    pub fn for_each_unfinished(
        &self,
        control: &mut Control,
        scheduler: &Scheduler,
        mut each: impl FnMut(UnfinishedJob),
    ) {
        // Equal rows wait in a queue for the same reason, and there may be very many of them.
        let mut reasons: HashMap<_, Option<Explanation>> = HashMap::default();
        for &LiveRow { id, row, started_in, .. } in self.live.in_order() {
            let row = &self.trace.rows[row];
            let is_queued = control.capacity().workload(id).is_some_and(|it| it.is_pending());
            let never_started = match started_in {
                Some(_) => None,
                None if is_queued => {
                    let class = (row.queue, row.demand, row.priority);
                    reasons.entry(class).or_insert_with(|| control.explain(id)).clone()
                }
                None => control
                    .explain(id)
                    .or_else(|| scheduler.why_pending(&JobId::Row(id), control.capacity())),
            };
            let queue = started_in.or(self.cluster_queue_of(row, control));
            each(UnfinishedJob { name: self.trace.name(row).into(), queue, never_started });
        }
    }

    fn cluster_queue_of(&self, row: &Row, control: &Control) -> Option<QueueId> {
        let local = control.lifecycle().queues().local(Some(self.local_queues[row.queue as usize]));
        local.map(|it| it.cluster_queue)
    }

    /// What a row asks for. `holds_in` is the ClusterQueue whose quota it holds, which
    /// its LocalQueue may no longer feed.
    fn request(
        &mut self,
        row: Row,
        holds_in: Option<QueueId>,
        control: &mut Control,
    ) -> &RowRequest {
        let queue = holds_in.or_else(|| self.cluster_queue_of(&row, control));
        self.requests.entry((row.queue, row.demand, queue)).or_insert_with(|| {
            let pods =
                demand::pods(&self.trace.demands[row.demand as usize], queue, control.capacity());
            control.rows().request(self.local_queues[row.queue as usize], queue, pods)
        })
    }

    fn update_request(&mut self, id: WorkloadId, control: &mut Control) {
        let row = self.trace.rows[self.live.get_mut(id).row];
        let holds_in = control.lifecycle().reservation(id).map(|it| it.admission.queue);
        let request = self.request(row, holds_in, control);
        control.rows().set_request(id, request);
    }

    /// Works out the requests again if a queue, a flavor or a namespace has changed.
    fn follow_settings(&mut self, control: &mut Control) {
        let revision = control.request_revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        self.requests.clear();
        for id in self.live.in_order().iter().map(|it| it.id).collect::<Vec<_>>() {
            self.update_request(id, control);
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
            if let (Transition::Reserve { .. } | Transition::Admit { .. }, Phase::Admitted { .. }) =
                (&transition, phase)
            {
                self.make_pods(id, context);
            }
            let has_let_go =
                held_in.is_some() && context.control.lifecycle().reservation(id).is_none();
            if has_let_go
                && held_in != self.cluster_queue_of(&self.trace.rows[row], context.control)
            {
                self.update_request(id, context.control);
            }
        }
    }

    /// A row starts as soon as its pods have nodes.
    fn make_pods(&mut self, id: WorkloadId, context: &mut Context) {
        let lifecycle = context.control.lifecycle();
        if context.scheduler.has_nodes()
            && let Some(held) = lifecycle.reservation(id)
        {
            let (shape, admission) = (lifecycle.spec(id).shape.clone(), held.admission.clone());
            if !context.scheduler.submit(
                JobId::Row(id),
                &shape,
                &admission,
                context.control.capacity_mut(),
            ) {
                return;
            }
        }
        self.start(id, context);
    }

    fn start(&mut self, id: WorkloadId, context: &mut Context) {
        let (live, now) = (self.live.get_mut(id), context.clock.now);
        let Row { submit_ms, duration_ms, .. } = self.trace.rows[live.row];
        let Some(held) = context.control.lifecycle().reservation(id) else {
            return debug_assert!(false, "a row has started without quota");
        };
        let run =
            live.run.insert(context.measurements.begin_run(&held.admission, now, context.control));
        if live.started_in.replace(run.queue).is_none() {
            context.measurements.count_wait(Some(run.queue), now - Millis(submit_ms));
        }
        self.endings.push(Reverse((now + Millis(duration_ms), id)));
        self.progress += 1;
        context.control.rows().mark_ready(id);
    }

    /// A row stops at once. An eviction counts only if the row was admitted, and so had pods.
    fn stop(&mut self, id: WorkloadId, context: &mut Context) {
        let (live, lifecycle) = (self.live.get_mut(id), context.control.lifecycle());
        let Some(queue) = lifecycle.reservation(id).map(|it| it.admission.queue) else {
            return debug_assert!(false, "an evicted row has lost its quota before it stopped");
        };
        match live.run.take() {
            Some(run) => {
                context.measurements.evict_run(run, context.clock.now);
                self.drop_stale_endings();
                self.progress += 1;
            }
            None if lifecycle.status(id).phase.admitted_at().is_some() => {
                context.measurements.evict_unscheduled(queue);
            }
            None => {}
        }
        context.scheduler.release(&JobId::Row(id), context.control.capacity_mut());
        context.control.rows().release(id);
    }
}
