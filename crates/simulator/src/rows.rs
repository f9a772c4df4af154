//! Trace rows. They enter the engine directly, since a million objects would be too slow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashMap;
use quotum_api::{Kind, Quantity};
use quotum_control::{Control, Explanation, to_amount, to_quantity};
use quotum_engine::{
    Decision, Engine, FlavorId, NodeFilter, PodSet, QueueId, Second, Shape, State, Workload,
    WorkloadId,
};
use quotum_input::{Demand, Manifest, QueueRef, Row, Trace};

use crate::clock::{Clock, Millis};
use crate::meter::{Meter, Run, is_gpu};
use crate::summary::Unfinished;

const DEFAULT_GPU: &str = "nvidia.com/gpu";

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
    pub fn new(trace: Trace, manifests: &[Manifest], engine: &mut Engine) -> Self {
        let queues = trace.queues.iter().map(|it| engine.queue(cluster_queue(it, manifests)));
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
            if let Some(&Workload { priority, queued_at, state: State::Waiting { .. } }) =
                engine.workload(id)
            {
                let state = State::Waiting { queue, shape: shape.clone() };
                engine.update(id, Workload { priority, queued_at, state });
            }
            self.live.entry(id).and_modify(|live| live.shape = shape);
        }
    }

    fn request(&mut self, row: usize, control: &mut Control) -> (QueueId, Shape) {
        let row = &self.trace.rows[row];
        let queue = self.queues[row.queue as usize];
        let make = || shape(&self.trace.demands[row.demand as usize], queue, control);
        (queue, self.shapes.entry((row.queue, row.demand)).or_insert_with(make).clone())
    }

    pub fn finish_due(&mut self, engine: &mut Engine, meter: &mut Meter, now: Millis) {
        while self.next_ending().is_some_and(|at| at <= now) {
            let Some(Reverse((_, id))) = self.endings.pop() else { return };
            engine.remove(id);
            if let Some(run) = self.live.remove(&id).and_then(|live| live.run) {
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
                state: State::Waiting { queue, shape: shape.clone() },
            });
            self.live
                .insert(id, Live { row: self.submitted, shape, has_started: false, run: None });
            self.submitted += 1;
        }
    }

    /// Rows start and stop at once.
    pub fn carry_out(
        &mut self,
        decision: Decision,
        engine: &mut Engine,
        meter: &mut Meter,
        now: Millis,
    ) -> Option<()> {
        let queue = match decision {
            Decision::Tried(_) => return None,
            Decision::Reserved(id) => {
                let live = self.live.get_mut(&id)?;
                let Row { submit_ms, duration_ms, .. } = self.trace.rows[live.row];
                let run =
                    live.run.insert(Run::new(engine, &engine.workload(id)?.hold()?.admission, now));
                if !std::mem::replace(&mut live.has_started, true) {
                    meter.of(run.queue).waits.push(now - submit_ms);
                }
                self.endings.push(Reverse((now + duration_ms, id)));
                run.queue
            }
            Decision::Evicted { victim, .. } => {
                let live = self.live.get_mut(&victim)?;
                let run = live.run.take()?;
                meter.evict(run, now);
                let Workload { priority, queued_at, .. } = *engine.workload(victim)?;
                let state = State::Waiting { queue: run.queue, shape: live.shape.clone() };
                engine.update(victim, Workload { priority, queued_at, state });
                run.queue
            }
        };
        meter.sample(engine, queue, now);
        Some(())
    }

    pub fn unfinished(&self, control: &mut Control, mut each: impl FnMut(Unfinished)) {
        let mut live: Vec<_> = self.live.iter().collect();
        live.sort_unstable_by_key(|(id, _)| **id);
        // Look-alikes wait for the same reason, and there may be very many of them.
        let mut reasons: HashMap<_, Option<Explanation>> = HashMap::default();
        for (id, live) in live {
            let row = &self.trace.rows[live.row];
            let why = (!live.has_started).then(|| {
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

fn cluster_queue<'a>(queue: &'a QueueRef, manifests: &'a [Manifest]) -> &'a str {
    let (namespace, name) = match queue {
        QueueRef::Cluster(name) => return name,
        QueueRef::Local { namespace, name } => (namespace, name),
    };
    let mut queues = manifests.iter().filter(|it| it.kind == Kind::LocalQueue).map(|it| &it.value);
    let local = queues
        .find(|it| it["metadata"]["namespace"] == **namespace && it["metadata"]["name"] == **name);
    local.and_then(|it| it["spec"]["clusterQueue"].as_str()).unwrap_or_default()
}

fn shape(demand: &Demand, queue: QueueId, control: &mut Control) -> Shape {
    let (gpu, refused_flavors) =
        gpus_on_offer(control.engine(), queue, demand.gpu_model.as_deref());
    let gpus = (demand.gpus > 0).then(|| Quantity::from_units(demand.gpus.into()));
    let totals = [(&*gpu, gpus), ("cpu", demand.cpu), ("memory", demand.memory)];
    let per_pod = totals.into_iter().filter_map(|(name, total)| {
        let each = to_amount(name, total?).unsigned_abs().div_ceil(demand.pods.into());
        Some((name.to_owned(), to_quantity(name, each.into())))
    });
    Shape::new(vec![PodSet {
        name: "main".into(),
        count: demand.pods,
        per_pod: control.charge_for(per_pod.collect::<BTreeMap<_, _>>()),
        filter: NodeFilter { refused_flavors, ..NodeFilter::default() },
        ..PodSet::default()
    }])
}

/// What the queue calls a GPU, and which of its flavors of GPU are not of the wanted models.
fn gpus_on_offer(engine: &Engine, queue: QueueId, models: Option<&str>) -> (String, Vec<FlavorId>) {
    let is_wanted = |flavor: &FlavorId| {
        let labels = engine.flavor_spec(*flavor).labels.values().map(String::as_str);
        let mut names = labels.chain([engine.flavor_name(*flavor)]);
        names.any(|name| {
            models.is_none_or(|it| it.split('|').any(|it| it.trim().eq_ignore_ascii_case(name)))
        })
    };
    let offers = engine.queue_spec(queue).groups.iter().filter_map(|group| {
        let gpu =
            group.resources.iter().map(|it| engine.resource_name(*it)).find(|it| is_gpu(it))?;
        Some((gpu, &group.flavors))
    });
    let offer = offers.min_by_key(|(_, flavors)| !flavors.iter().any(is_wanted));
    let refused =
        offer.iter().flat_map(|(_, flavors)| flavors.iter().copied().filter(|it| !is_wanted(it)));
    (offer.map_or(DEFAULT_GPU, |(gpu, _)| gpu).into(), refused.collect())
}
