//! Trace rows. They enter the engine directly, since a million objects would be too slow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_control::{Control, Explanation};
use quotum_engine::{Decision, Engine, QueueId, Second, Shape, State, Workload, WorkloadId};
use quotum_input::{DefaultQueue, Manifest, QueueRef, Row, Trace};

use crate::clock::{Clock, Millis};
use crate::demand::shape;
use crate::meter::{Meter, Run};
use crate::owners::Context;
use crate::scheduler::{Job, Scheduler};
use crate::summary::Unfinished;

/// A row that has been submitted and has not finished.
struct Live {
    row: usize,
    shape: Shape,
    has_started: bool,
    run: Option<Run>,
}

pub struct Rows {
    trace: Trace,
    /// By the trace's index of queues.
    queues: Vec<QueueId>,
    pub submitted: usize,
    live: HashMap<WorkloadId, Live>,
    /// An entry is stale if its run was evicted.
    endings: BinaryHeap<Reverse<(Millis, WorkloadId)>>,
    /// By the trace's indexes of queue and demand.
    shapes: HashMap<(u32, u32), Shape>,
}

impl Rows {
    pub fn new(
        trace: Trace,
        manifests: &[Manifest],
        defaults: &[DefaultQueue],
        engine: &mut Engine,
    ) -> Self {
        let queues =
            trace.queues.iter().map(|it| engine.queue(cluster_queue(it, manifests, defaults)));
        let (live, endings, shapes) = Default::default();
        Self { queues: queues.collect(), trace, submitted: 0, live, endings, shapes }
    }

    pub fn len(&self) -> usize {
        self.trace.rows.len()
    }

    pub fn next_submission(&self) -> Option<Millis> {
        self.trace.rows.get(self.submitted).map(|row| row.submit_ms)
    }

    pub fn next_ending(&mut self) -> Option<Millis> {
        loop {
            let Reverse((at, id)) = *self.endings.peek()?;
            let end_of =
                |live: &Live| Some(live.run?.since + self.trace.rows[live.row].duration_ms);
            if self.live.get(&id).and_then(end_of) == Some(at) {
                return Some(at);
            }
            self.endings.pop();
        }
    }

    /// A shape depends on its queue's resources and flavors, so it follows them as they change.
    pub fn reshape(&mut self, control: &mut Control) {
        self.shapes.clear();
        let mut rows: Vec<_> = self.live.iter().map(|(id, live)| (live.row, *id)).collect();
        rows.sort_unstable();
        for (row, id) in rows {
            let (queue, shape) = self.request(row, control);
            let engine = control.engine_mut();
            if let Some(mut workload) = engine.workload(id).cloned() {
                match &mut workload.state {
                    State::Reserved(hold) => hold.requeues_as = Some(shape.clone()),
                    state => *state = State::Pending { queue, shape: shape.clone() },
                }
                engine.update(id, workload);
            }
            self.live.entry(id).and_modify(|live| live.shape = shape);
        }
    }

    fn request(&mut self, row: usize, control: &mut Control) -> (QueueId, Shape) {
        let row = &self.trace.rows[row];
        let queue = self.queues[row.queue as usize];
        let namespace = namespace_of(&self.trace, row);
        let make = || shape(&self.trace.demands[row.demand as usize], namespace, queue, control);
        (queue, self.shapes.entry((row.queue, row.demand)).or_insert_with(make).clone())
    }

    pub fn finish_due(&mut self, context: &mut Context) {
        let (engine, meter, now) =
            (context.control.engine_mut(), &mut *context.meter, context.clock.now);
        while self.next_ending().is_some_and(|at| at <= now) {
            let Some(Reverse((_, id))) = self.endings.pop() else { return };
            engine.remove(id);
            context.scheduler.release(&Job::Row(id), engine);
            if let Some(Live { row, run: Some(run), .. }) = self.live.remove(&id) {
                meter.ledger.iter_mut().for_each(|it| it.log.release(row as u64, false, now));
                meter.finish(run, now);
                meter.sample(engine, run.queue, now);
            }
        }
    }

    pub fn submit_due(&mut self, control: &mut Control, clock: Clock) {
        while let Some(&Row { priority, .. }) =
            self.trace.rows.get(self.submitted).filter(|it| it.submit_ms <= clock.now)
        {
            let (queue, shape) = self.request(self.submitted, control);
            let id = control.engine_mut().add(Workload {
                priority,
                queued_at: Second(clock.timestamp().as_second()),
                state: State::Pending { queue, shape: shape.clone() },
            });
            self.live
                .insert(id, Live { row: self.submitted, shape, has_started: false, run: None });
            self.submitted += 1;
        }
    }

    /// Moves the pods of lost nodes, or sends their rows back to wait, as control does for Workloads.
    pub fn mend(&mut self, context: &mut Context) {
        let is_placed = |id: &WorkloadId| {
            let hold = context.control.engine().workload(*id).and_then(Workload::quota_reservation);
            hold.is_some_and(|it| !it.admission.placements.is_empty())
        };
        let mut placed: Vec<_> = self.live.keys().copied().filter(is_placed).collect();
        placed.sort_unstable();
        placed.into_iter().for_each(|id| _ = self.mend_row(id, context));
    }

    fn mend_row(&mut self, id: WorkloadId, context: &mut Context) -> Option<()> {
        let shape = &self.live.get(&id)?.shape;
        let lost = Some(context.control.lost_sites(id, shape)).filter(|it| !it.is_empty())?;
        let engine = context.control.engine_mut();
        let Some(placements) = engine.replace_nodes(id, shape, &lost) else {
            return self.evict(id, context);
        };
        let workload = engine.workload(id)?;
        let mut hold = workload.quota_reservation()?.clone();
        hold.admission.placements = placements;
        engine.update(id, Workload { state: State::Reserved(hold), ..*workload });
        Some(())
    }

    /// Rows stop at once, and start as soon as they have nodes.
    pub fn carry_out(&mut self, decision: Decision, context: &mut Context) -> Option<()> {
        let id = match decision {
            Decision::Reserved(id) => id,
            Decision::Evicted { victim, .. } => return self.evict(victim, context),
            Decision::Tried(_) => return None,
        };
        if let Some(ledger) = &mut context.meter.ledger {
            let row = self.live.get(&id)?.row;
            ledger.hold_row(
                row,
                id,
                namespace_of(&self.trace, &self.trace.rows[row]),
                context.control,
                context.clock.now,
            );
        }
        let (engine, now) = (context.control.engine_mut(), context.clock.now);
        let (live, admission) =
            (self.live.get(&id)?, &engine.workload(id)?.quota_reservation()?.admission);
        let queue = admission.queue;
        if !context.scheduler.has_nodes
            || context.scheduler.submit(Job::Row(id), &live.shape, &admission.clone(), engine)
        {
            self.start(id, engine, context.meter, now);
        }
        context.meter.sample(engine, queue, now);
        Some(())
    }

    fn evict(&mut self, id: WorkloadId, context: &mut Context) -> Option<()> {
        let (engine, now) = (context.control.engine_mut(), context.clock.now);
        let (live, workload) = (self.live.get_mut(&id)?, engine.workload(id)?);
        let admission = &workload.quota_reservation()?.admission;
        let queue = admission.queue;
        let run = live.run.take().unwrap_or_else(|| context.meter.begin(engine, admission, now));
        context.meter.evict(run, now);
        context.meter.ledger.iter_mut().for_each(|it| it.log.release(live.row as u64, true, now));
        let state = State::Pending { queue, shape: live.shape.clone() };
        engine.update(id, Workload { state, ..*workload });
        context.scheduler.release(&Job::Row(id), engine);
        context.meter.sample(engine, queue, now);
        Some(())
    }

    pub fn start(
        &mut self,
        id: WorkloadId,
        engine: &Engine,
        meter: &mut Meter,
        now: Millis,
    ) -> Option<()> {
        let live = self.live.get_mut(&id)?;
        let Row { submit_ms, duration_ms, .. } = self.trace.rows[live.row];
        let run = live.run.insert(meter.begin(
            engine,
            &engine.workload(id)?.quota_reservation()?.admission,
            now,
        ));
        if !std::mem::replace(&mut live.has_started, true) {
            meter.of(run.queue).waits.push(now - submit_ms);
        }
        self.endings.push(Reverse((now + duration_ms, id)));
        Some(())
    }

    pub fn name_of(&self, id: WorkloadId) -> Option<String> {
        Some(self.trace.name(&self.trace.rows[self.live.get(&id)?.row]).into())
    }

    pub fn drop_unsubmitted(&mut self) {
        self.trace.rows.truncate(self.submitted);
    }

    /// With when each started.
    pub fn running(&self) -> impl Iterator<Item = (String, Millis)> {
        self.live.values().filter_map(|it| {
            Some((self.trace.name(&self.trace.rows[it.row]).into(), it.run?.since))
        })
    }

    pub fn unfinished(
        &self,
        control: &mut Control,
        scheduler: &Scheduler,
        mut each: impl FnMut(Unfinished),
    ) {
        let mut live: Vec<_> = self.live.iter().collect();
        live.sort_unstable_by_key(|(id, _)| **id);
        // Look-alikes wait for the same reason, and there may be very many of them.
        let mut reasons: HashMap<_, Option<Explanation>> = HashMap::default();
        for (id, live) in live {
            let row = &self.trace.rows[live.row];
            let why = (!live.has_started).then(|| {
                if control.engine().workload(*id)?.quota_reservation().is_some() {
                    return scheduler.why_pending(&Job::Row(*id), control.engine());
                }
                let likeness = (row.queue, row.demand, row.priority);
                reasons.entry(likeness).or_insert_with(|| control.explain_wait(*id)).clone()
            });
            let queue = Some(self.queues[row.queue as usize]);
            each(Unfinished {
                name: self.trace.name(row).into(),
                queue,
                never_started: why.flatten(),
            });
        }
    }
}

/// Empty for a row that names a ClusterQueue.
fn namespace_of<'a>(trace: &'a Trace, row: &Row) -> &'a str {
    match &trace.queues[row.queue as usize] {
        QueueRef::Local { namespace, .. } => namespace,
        QueueRef::Cluster(_) => "",
    }
}

fn cluster_queue<'a>(
    queue: &'a QueueRef,
    manifests: &'a [Manifest],
    defaults: &'a [DefaultQueue],
) -> &'a str {
    let (namespace, name) = match queue {
        QueueRef::Cluster(name) => return name,
        QueueRef::Local { namespace, name } => (namespace, name),
    };
    let mut queues = manifests.iter().filter(|it| it.kind == Kind::LocalQueue).map(|it| &it.value);
    let local = queues
        .find(|it| it["metadata"]["namespace"] == **namespace && it["metadata"]["name"] == **name);
    let default = defaults.iter().find(|it| *it.namespace == **namespace && *it.name == **name);
    let declared = local.and_then(|it| it["spec"]["clusterQueue"].as_str());
    declared.or(default.map(|it| &*it.cluster_queue)).unwrap_or_default()
}
