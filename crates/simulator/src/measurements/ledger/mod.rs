//! The ledger of a simulated cluster. It feeds the controller's meter, from what the lifecycle says that jobs hold.

mod accounts;
mod earlier;
mod past;
mod stored;
mod unqueued;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_control::{Control, PodModels};
use quotum_engine::{Grant, QueueId, WorkloadId};
use quotum_ledger::{Checkpoint, Gpus, Head, JobId, Meter, Millis, Periods, Records};
use quotum_lifecycle::HoldingChangeKind;
use quotum_reconcile::Key;

use super::unscheduled::Unscheduled;
use super::{GpuScale, counted_class, exact_gpus};
use crate::api_server::Store;
use crate::clock::Clock;
use crate::rows::Rows;
use accounts::{Submitter, account};
use earlier::Earlier;
pub use past::MissingRecord;
use unqueued::Unqueued;

/// The cluster at the end of an instant.
#[derive(Clone, Copy)]
pub(crate) struct Instant<'a> {
    pub store: &'a Store,
    pub rows: &'a Rows,
    pub control: &'a Control,
    pub scale: &'a GpuScale,
    pub pod_models: &'a HashMap<WorkloadId, PodModels>,
    pub clock: Clock,
}

#[derive(Clone)]
pub struct Ledger {
    periods: Periods,
    /// The ledger that came with the input.
    stored: Arc<Records>,
    is_snapshot: bool,
    /// Absent until the first instant has been played, since the Workloads of a snapshot say when it has to begin.
    meter: Option<Meter>,
    since: Millis,
    estimated_until: Option<Millis>,
    earlier: Earlier,
    unqueued: Unqueued,
    submitters: HashMap<WorkloadId, Submitter>,
    /// The ClusterQueues that have changed in this instant.
    changed_queues: Vec<Arc<str>>,
    /// The last checkpoints of the runs that have been evicted in this instant.
    checkpoints: Vec<(WorkloadId, Millis)>,
}

/// What has been recorded.
impl Ledger {
    pub fn periods(&self) -> &Periods {
        &self.periods
    }

    /// Whether a ledger came with the input.
    pub fn has_stored(&self) -> bool {
        self.stored.exists()
    }

    /// The ledger that came with the input, with what the run has added to it.
    pub fn records(&self, clock: Clock) -> Records {
        let mut records = Records::clone(&self.stored);
        // The present of a snapshot is what its own ledger says, which may end a minute earlier.
        if let Some(head) = self.head().filter(|_| !clock.is_at_start() || records.span().is_none())
        {
            records.continue_with(head);
        }
        records
    }

    /// What the Workloads of a snapshot show of the time before its ledger began.
    pub fn before_ledger(&self) -> &Records {
        &self.earlier.records
    }

    /// What those Workloads do not record, each with the Workload's namespace.
    pub fn missing_records(&self) -> &[(MissingRecord, String)] {
        &self.earlier.missing
    }

    fn head(&self) -> Option<Head> {
        let mut meter = self.meter.clone()?;
        Some(Head {
            since: self.since,
            estimated_until: self.estimated_until,
            time_zone: self.periods.zone_name().into(),
            checkpoint: meter.checkpoint(),
            unfiled: meter.take_closed(),
            ..Head::default()
        })
    }
}

/// Following the cluster.
impl Ledger {
    pub(crate) fn new(
        periods: Periods,
        stored: Records,
        is_snapshot: bool,
        control: &Control,
    ) -> Self {
        Self {
            periods,
            stored: Arc::new(stored),
            is_snapshot,
            meter: None,
            since: Millis::ZERO,
            estimated_until: None,
            earlier: Earlier::default(),
            unqueued: Unqueued::new(control.configuration()),
            submitters: HashMap::default(),
            changed_queues: Vec::new(),
            checkpoints: Vec::new(),
        }
    }

    pub(super) fn observe(
        &mut self,
        key: &Key,
        store: &Store,
        control: &mut Control,
        clock: Clock,
    ) {
        match key.kind {
            Kind::ClusterQueue => self.changed_queues.push(key.name.name.clone()),
            Kind::Cohort => self.mark_queues(control),
            Kind::Workload if self.meter.is_none() => {
                self.earlier.observe(key, store, control, clock);
            }
            _ => self.unqueued.observe(key, store),
        }
    }

    /// Notes that any quota may have changed.
    pub(super) fn mark_queues(&mut self, control: &Control) {
        let names = control.catalog().quotas().queue_ids().map(|it| control.capacity().name_of(it));
        self.changed_queues.extend(names.map(Arc::from));
    }

    pub(super) fn keep_until(&mut self, id: WorkloadId, checkpoint: Millis) {
        self.checkpoints.push((id, checkpoint));
    }

    /// Takes in what has changed in an instant. `moved` are the workloads whose pods have got or lost nodes, and the
    /// `interrupted` ones have lost their run but keep their quota.
    pub(super) fn update(
        &mut self,
        moved: &[(WorkloadId, QueueId)],
        interrupted: &[WorkloadId],
        unscheduled: &Unscheduled,
        instant: Instant,
    ) {
        let (control, now) = (instant.control, Millis::of(instant.clock.timestamp()));
        let mut meter = self.meter.take().unwrap_or_else(|| self.begin(instant));
        meter.advance(now);
        self.changed_queues.sort_unstable();
        self.changed_queues.dedup();
        self.changed_queues.drain(..).for_each(|it| set_queue(&it, &mut meter, instant));
        for (id, at) in std::mem::take(&mut self.checkpoints) {
            if let Some(submitter) = self.submitter(id, instant) {
                meter.keep_until(submitter.job, Millis::of(instant.clock.at(at).timestamp()));
            }
        }
        for (change, grants) in control.lifecycle().holding_changes().iter() {
            match change.kind {
                HoldingChangeKind::Holds => {
                    self.hold(change.id, change.queue, grants, &mut meter, instant);
                }
                HoldingChangeKind::Released { was_evicted } => {
                    let Some(Submitter { job, .. }) = self.submitters.remove(&change.id) else {
                        continue;
                    };
                    release(job, was_evicted, &mut meter);
                }
            }
        }
        for submitter in interrupted.iter().filter_map(|it| self.submitters.get(it)) {
            release(submitter.job, true, &mut meter);
        }
        for id in moved.iter().map(|(id, _)| id).chain(interrupted) {
            if let Some(held) = control.lifecycle().reservation(*id) {
                let grants = unscheduled.on_nodes(*id, &held.admission);
                self.hold(*id, held.admission.queue, &grants, &mut meter, instant);
            }
        }
        self.unqueued.update(&mut meter, instant);
        self.meter = Some(meter);
    }

    /// The meter at the start of the run, with all that the input shows of the time before.
    fn begin(&mut self, instant: Instant) -> Meter {
        let start = Millis::of(instant.clock.timestamp());
        let new = |checkpoint| {
            let mut meter = Meter::new(self.periods.clone(), checkpoint);
            let (quotas, capacity) =
                (instant.control.catalog().quotas(), instant.control.capacity());
            quotas.queue_ids().for_each(|it| set_queue(capacity.name_of(it), &mut meter, instant));
            meter
        };
        let Some(span) = self.stored.span() else {
            self.since = self.earlier.start().map_or(start, |it| it.min(start));
            self.estimated_until = (self.is_snapshot || self.since < start).then_some(start);
            let mut meter = new(Checkpoint::at(self.since));
            self.earlier.replay_all(&mut meter, start, instant);
            return meter;
        };
        let head = self.stored.head.as_ref().filter(|it| it.until() == span.end);
        (self.since, self.estimated_until) = (span.start, head.and_then(|it| it.estimated_until));
        let first = self.earlier.start().map_or(span.start, |it| it.min(span.start));
        self.earlier.replay_before(new(Checkpoint::at(first)), span.start, &self.periods, instant);
        let mut meter = new(head.map_or(Checkpoint::at(span.end), |it| it.checkpoint.clone()));
        self.unqueued.update_hardware(&mut meter);
        self.earlier.replay_gap(&mut meter, start, instant);
        meter
    }

    /// Who submitted a workload. Absent if it has come and gone in one instant, and so has used nothing.
    fn submitter(&mut self, id: WorkloadId, instant: Instant) -> Option<&Submitter> {
        Some(match self.submitters.entry(id) {
            Entry::Occupied(it) => it.into_mut(),
            Entry::Vacant(it) => it.insert(Submitter::of(id, instant)?),
        })
    }

    fn hold(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        grants: &[Grant],
        meter: &mut Meter,
        instant: Instant,
    ) {
        let Some(submitter) = self.submitter(id, instant) else { return };
        let (control, capacity) = (instant.control, instant.control.capacity());
        let counted = counted_class(capacity, grants.iter().map(|it| it.flavor_resource));
        let known = instant.pod_models.get(&id).zip(capacity.admission(id));
        let mut holdings = Vec::new();
        for grant in grants
            .iter()
            .filter(|it| capacity.resource_type(it.flavor_resource.resource).class == counted)
        {
            let pair = grant.flavor_resource;
            let parts =
                known.map_or(vec![(grant.amount, None)], |(it, whole)| it.divide(*grant, whole));
            for (amount, model) in parts {
                let model = model
                    .map_or_else(|| accounts::model_of(pair.flavor, control), |it| it.to_string());
                let names = [capacity.name_of(queue), capacity.flavor_name(pair.flavor), &model];
                let gpus = instant.scale.gpus(counted, pair, amount, control);
                holdings.push((account(submitter, names, instant), unrounded(gpus, id, instant)));
            }
        }
        meter.hold(submitter.job, holdings);
    }
}

/// The GPUs that a workload holds, as its log recorded them if it is a row and holds them all. Quota counts thousandths,
/// and a MIG slice is a seventh.
fn unrounded(held: Gpus, id: WorkloadId, Instant { rows, .. }: Instant) -> Gpus {
    let trace = rows.trace();
    match rows.index_of(id).map(|it| &trace.demands[trace.rows[it].demand as usize]) {
        Some(it)
            if !it.recorded_gpus.is_empty() && held == Gpus::from_milli(it.milli_gpus.into()) =>
        {
            it.recorded_gpus.iter().map(exact_gpus).sum()
        }
        _ => held,
    }
}

/// Ends a job's run.
fn release(job: JobId, was_evicted: bool, meter: &mut Meter) {
    meter.hold(job, []);
    if was_evicted { meter.evict(job, None) } else { meter.finish(job) }
}

fn set_queue(name: &str, meter: &mut Meter, Instant { control, scale, .. }: Instant) {
    let Some(id) = control.catalog().quotas().queue_id(name) else { return };
    let capacity = control.capacity();
    let amounts = capacity.quotas_of(id).iter().map(|(pair, it)| (*pair, it.nominal));
    let mut quotas = BTreeMap::<_, Gpus>::new();
    for (flavor, gpus) in scale.gpus_in(amounts, control) {
        *quotas.entry(capacity.flavor_name(flavor)).or_default() += gpus;
    }
    meter.set_queue(name, &Vec::from_iter(control.cohorts_above(name)), &quotas);
}
