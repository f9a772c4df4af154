//! Trace rows. They go through the same lifecycle as Workloads, and have no objects, since a
//! million of those would be too slow. Here the simulator plays their job controller.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use quotum_control::{Control, Explanation, RowRequest};
use quotum_engine::{QueueId, Second, WorkloadId};
use quotum_input::{QueueRef, Row, Trace};
use quotum_lifecycle::{LocalQueueId, Phase, Transition};
use quotum_reconcile::Name;
use quotum_usage::Millis;

use crate::clock::Clock;
use crate::demand;
use crate::measurements::Run;
use crate::owners::Context;
use crate::scheduler::{Job, Scheduler};
use crate::summary::Unfinished;

/// A row that has been submitted and has not finished.
struct Live {
    id: WorkloadId,
    row: usize,
    /// The ClusterQueue in which it last started. Absent if it never has.
    started_in: Option<QueueId>,
    run: Option<Run>,
}

/// The live rows, each at the index of its id.
#[derive(Default)]
struct LiveRows {
    slots: Vec<Option<Live>>,
    count: usize,
}

impl LiveRows {
    fn insert(&mut self, live: Live) {
        let index = live.id.index();
        if self.slots.len() <= index {
            self.slots.resize_with(index + 1, || None);
        }
        self.slots[index] = Some(live);
        self.count += 1;
    }

    fn get(&self, id: WorkloadId) -> Option<&Live> {
        self.slots.get(id.index())?.as_ref().filter(|it| it.id == id)
    }

    fn get_mut(&mut self, id: WorkloadId) -> &mut Live {
        self.slots[id.index()].as_mut().expect("the lifecycle names only rows that are live")
    }

    fn remove(&mut self, id: WorkloadId) -> Option<Live> {
        self.count -= 1;
        self.slots[id.index()].take()
    }

    fn in_order(&self) -> Vec<&Live> {
        let mut all: Vec<_> = self.slots.iter().flatten().collect();
        all.sort_unstable_by_key(|it| it.id);
        all
    }
}

pub struct Rows {
    trace: Trace,
    /// The LocalQueue of each of the trace's queues.
    local_queues: Vec<LocalQueueId>,
    pub submitted: usize,
    live: LiveRows,
    /// When each running row ends. An entry is stale if its run was evicted.
    endings: BinaryHeap<Reverse<(Millis, WorkloadId)>>,
    /// The requests, by the trace's indexes of queue and demand, and by the ClusterQueue that they are in.
    requests: HashMap<(u32, u32, Option<QueueId>), RowRequest>,
    /// The revision of control's settings that `requests` were worked out under.
    revision: u64,
    /// How often a row has started, stopped or finished running.
    pub progress: u64,
}

impl Rows {
    pub fn new(trace: Trace, control: &mut Control) -> Self {
        let local_queues = trace.queues.iter().map(|queue| {
            control.name_local_queue(&match queue {
                QueueRef::Local { namespace, name } => Name::new(namespace, name),
                QueueRef::Cluster(name) => Name::global(name),
            })
        });
        let (live, endings, requests) = Default::default();
        let local_queues = local_queues.collect();
        Self {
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
        self.trace.rows.len()
    }

    pub fn unfinished_count(&self) -> usize {
        self.live.count
    }

    pub fn next_submission(&self) -> Option<Millis> {
        self.trace.rows.get(self.submitted).map(|row| Millis(row.submit_ms))
    }

    pub fn next_ending(&mut self) -> Option<Millis> {
        loop {
            let Reverse((at, id)) = *self.endings.peek()?;
            let end_of =
                |live: &Live| Some(live.run?.since + Millis(self.trace.rows[live.row].duration_ms));
            if self.live.get(id).and_then(end_of) == Some(at) {
                return Some(at);
            }
            self.endings.pop();
        }
    }

    pub fn finish_due(&mut self, context: &mut Context) {
        let now = context.clock.now;
        while self.next_ending().is_some_and(|at| at <= now)
            && let Some(Reverse((_, id))) = self.endings.pop()
            && let Some(Live { run: Some(run), .. }) = self.live.remove(id)
        {
            context.control.rows().finish(id);
            context.scheduler.release(&Job::Row(id), context.control.capacity_mut());
            context.measurements.finish_run(run, now);

            self.progress += 1;
        }
    }

    pub fn submit_due(&mut self, control: &mut Control, clock: Clock) {
        while let Some(&row) =
            self.trace.rows.get(self.submitted).filter(|it| Millis(it.submit_ms) <= clock.now)
        {
            self.follow_settings(control);
            let request = self.request(row, None, control);
            let id =
                control.rows().add(request, row.priority, Second(clock.timestamp().as_second()));
            self.live.insert(Live { id, row: self.submitted, started_in: None, run: None });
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
        self.trace.rows.truncate(self.submitted);
    }

    /// The rows that run, each with when it started.
    pub fn running(&self) -> impl Iterator<Item = (String, Millis)> {
        let live = self.live.slots.iter().flatten();
        live.filter_map(|it| {
            Some((self.trace.name(&self.trace.rows[it.row]).into(), it.run?.since))
        })
    }

    pub fn unfinished(
        &self,
        control: &mut Control,
        scheduler: &Scheduler,
        mut each: impl FnMut(Unfinished),
    ) {
        // Equal rows wait in a queue for the same reason, and there may be very many of them.
        let mut reasons: HashMap<_, Option<Explanation>> = HashMap::default();
        for &Live { id, row, started_in, .. } in self.live.in_order() {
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
                    .or_else(|| scheduler.why_pending(&Job::Row(id), control.capacity())),
            };
            let queue = started_in.or(self.cluster_queue_of(row, control));
            each(Unfinished { name: self.trace.name(row).into(), queue, never_started });
        }
    }

    fn cluster_queue_of(&self, row: &Row, control: &Control) -> Option<QueueId> {
        let local = control.lifecycle().queues().local(Some(self.local_queues[row.queue as usize]));
        local.map(|it| it.cluster_queue)
    }

    /// `holds_in` is the ClusterQueue whose quota the row holds, which its LocalQueue may no longer feed.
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
        if context.scheduler.has_nodes
            && let Some(held) = lifecycle.reservation(id)
        {
            let (shape, admission) = (lifecycle.spec(id).shape.clone(), held.admission.clone());
            if !context.scheduler.submit(
                Job::Row(id),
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
                self.progress += 1;
            }
            None if lifecycle.status(id).phase.admitted_at().is_some() => {
                context.measurements.evict_unscheduled(queue);
            }
            None => {}
        }
        context.scheduler.release(&Job::Row(id), context.control.capacity_mut());
        context.control.rows().release(id);
    }
}
