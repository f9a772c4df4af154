//! The event loop.

mod arrivals;
mod bootstrap;
mod usage;
mod what_if;
mod writes;

use std::collections::VecDeque;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_control::Control;
use quotum_usage::Millis;

use quotum_input::{Manifest, Scenario};
use quotum_reconcile::{Driver, Key};
use quotum_views::Summary;
use serde_json::Value;

use crate::clock::Clock;
use crate::measurements::Measurements;
use crate::owners::{Context, Owners};
use crate::rows::Rows;
use crate::scheduler::{Job, Scheduler};
use crate::script::{self, ScheduledInput};
use crate::store::Store;
use crate::summary::{Leftovers, summarise};
use crate::{dump, parts};
pub use usage::{UsageAnswer, UsageQuestion};
use what_if::Question;
pub use what_if::{Forecast, GpuLevel, GpuLevels, Standing};

/// When a proposed change is due, until it is given a time.
const UNSCHEDULED: SignedDuration = SignedDuration::from_hours(10_000_000);
/// 2026-01-01T00:00:00Z.
const DEFAULT_START: Timestamp = Timestamp::constant(1_767_225_600, 0);
/// Enough to time out and come back twice.
const ALARMS_PER_JOB: usize = 4;
const INPUTS_PER_PROGRESS: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} keeps being rewritten; this is a fault in quotum")]
    Unsettled(Key),
    #[error("{0} cannot be read")]
    Undecodable(Key, #[source] serde_json::Error),
}

pub struct Simulation {
    clock: Clock,
    control: Control,
    parts: Vec<Box<Driver>>,
    /// Without anything to admit, control has no use for Nodes.
    admits: bool,
    has_component: bool,

    store: Store,
    inputs: VecDeque<ScheduledInput>,
    input_count: usize,
    /// The last document applied to each object, as JSON.
    applied: HashMap<Key, String>,
    owners: Owners,
    rows: Rows,
    measurements: Measurements,
    scheduler: Scheduler,

    has_begun: bool,
    /// The owners' progress, and how many of control's alarms have rung since it last changed.
    idle_alarms: (u64, usize),
    /// In this instant.
    objects_changed: bool,
    question: Question,
}

impl Simulation {
    /// Without a `start`, time starts at the snapshot, else at the trace's first date.
    pub fn new(scenario: Scenario, start: Option<Timestamp>) -> Self {
        let Scenario { configuration, mut manifests, change, trace, snapshot_time, .. } = scenario;
        let last_manifest =
            manifests.iter().map(|it| Millis::from(it.at)).max().unwrap_or_default();
        manifests.extend(change.into_iter().map(|it| Manifest {
            at: UNSCHEDULED,
            delete_at: it.delete_at.map(|_| UNSCHEDULED),
            ..it
        }));
        let start = start.or(snapshot_time).or(trace.first_date).unwrap_or(DEFAULT_START);
        let mut control = Control::new(configuration.unwrap_or_default(), start);
        let rows = Rows::new(trace, &mut control);
        let jobs = manifests.iter().filter(|it| it.kind.is_job() || it.kind == Kind::Workload);
        let first_submission =
            jobs.map(|it| Millis::from(it.at)).chain(rows.next_submission()).min();
        let measurements = Measurements::new(first_submission.unwrap_or_default(), &mut control);
        let mut scheduler = Scheduler::default();
        let brings_nodes = |is_change| {
            manifests
                .iter()
                .any(|it| (it.at == UNSCHEDULED) == is_change && parts::brings_nodes(it))
        };
        scheduler.has_nodes = brings_nodes(false);
        let change_brings_nodes = brings_nodes(true);
        let mut parts = parts::for_input(&manifests, control.configuration(), start);
        parts.iter_mut().for_each(|it| it.lead());
        let mut owners = Owners::default();
        owners.pods.have_gpu_quota = manifests.iter().any(|it| it.kind == Kind::GpuResourceQuota);
        let has_component = manifests.iter().any(|it| it.kind == Kind::KueueComponent);
        let admits = owners.pods.have_gpu_quota
            || has_component
            || manifests.iter().any(|it| matches!(it.kind, Kind::ClusterQueue | Kind::Workload));
        let store = Store::for_input(manifests.iter().map(|it| &it.value));
        let mut inputs =
            script::inputs(manifests, control.configuration(), owners.pods.have_gpu_quota);
        let change =
            inputs.split_off(inputs.partition_point(|it| it.at < Millis::from(UNSCHEDULED)));
        Self {
            question: Question {
                is_snapshot: snapshot_time.is_some(),
                last_manifest,
                change,
                change_brings_nodes,
                ..Question::default()
            },
            clock: Clock { start, now: Millis::ZERO },
            control,
            parts,
            admits,
            has_component,

            store,
            input_count: inputs.len(),
            inputs,
            applied: HashMap::default(),
            owners,
            rows,
            measurements,
            scheduler,

            has_begun: false,
            idle_alarms: (0, 0),
            objects_changed: false,
        }
    }

    /// Runs up to and including `until`, or until nothing more can happen. `progress` hears how
    /// many of how many inputs have been applied.
    pub fn run(
        &mut self,
        until: Option<SignedDuration>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        let (until, mut reported) = (until.map(Millis::from), 0);
        while let Some(next) =
            self.next_event(until.is_some()).filter(|at| until.is_none_or(|end| *at <= end))
        {
            self.play(next)?;
            let done = self.input_count - self.inputs.len() + self.rows.submitted;
            if done >= reported + INPUTS_PER_PROGRESS {
                progress(done, self.input_count + self.rows.len());
                reported = done;
            }
        }
        self.advance(until.unwrap_or_default());
        self.control.refresh();
        self.report()?;
        self.parts.iter_mut().for_each(|it| it.refresh());
        self.flush()?;
        self.report()?;
        self.measurements.update(&mut self.control, self.clock.now);
        Ok(())
    }

    /// When something next happens, counted from the start.
    pub fn next_instant(&mut self) -> Option<SignedDuration> {
        self.next_event(false).map(SignedDuration::from)
    }

    pub fn summary(&mut self) -> Summary {
        let mut leftovers = Leftovers::default();
        let (owners, _, mut context) = self.split();
        owners.unfinished(&mut context, |job| leftovers.add(job));
        self.rows.unfinished(&mut self.control, &self.scheduler, |job| leftovers.add(job));
        summarise(&self.control, &self.measurements, leftovers, self.clock)
    }

    pub fn object(&self, key: &Key) -> Option<&Value> {
        self.store.get(key)
    }

    /// Every object as the cluster would hold it, as a `v1` `List`.
    pub fn objects(&self) -> Value {
        dump::list(&self.store, self.inputs.iter(), self.clock)
    }

    /// Control alone can keep a run going for ever, by sampling usage or by timing out a job that
    /// never gets nodes. Unless the run has an end, that counts only while it leads somewhere.
    fn next_event(&mut self, has_end: bool) -> Option<Millis> {
        let events = [
            (!self.has_begun || self.question.is_undecided).then_some(self.clock.now),
            self.inputs.front().map(|input| input.at),
            self.rows.next_submission(),
            self.rows.next_ending(),
            self.owners.next_timer(),
            self.next_of_parts(false),
        ];
        let outside = events.into_iter().flatten().min();
        let periodic = self.next_of_parts(true);
        let (seen, idle_alarms) = &mut self.idle_alarms;
        if std::mem::replace(seen, self.owners.progress + self.rows.progress) != *seen
            || outside.is_some()
            || has_end
        {
            *idle_alarms = 0;
        } else {
            let next = self.control.next_alarm()?;
            let is_first = periodic.is_none_or(|at| at >= self.clock.offset_of(next));
            *idle_alarms += usize::from(is_first && self.control.wake_at() == Some(next));
            let unfinished = self.owners.unfinished_count() + self.rows.unfinished_count();
            if *idle_alarms > ALARMS_PER_JOB * unfinished {
                return None;
            }
        }
        let alarm = self
            .control
            .wake_at()
            .map(|at| self.clock.offset_of(at).max(self.clock.now + Millis(1)));
        outside.into_iter().chain(alarm).chain(periodic).min()
    }

    fn next_of_parts(&self, never_rests: bool) -> Option<Millis> {
        let parts = self.parts.iter().filter(|it| it.reconciler().never_rests() == never_rests);
        Some(
            self.clock
                .offset_of(parts.filter_map(|it| it.wake_at()).min()?)
                .max(self.clock.now + Millis(1)),
        )
    }

    fn advance(&mut self, to: Millis) {
        self.clock.now = self.clock.now.max(to);
        self.control.advance(self.clock.timestamp());
        self.parts.iter_mut().for_each(|part| part.advance(self.clock.timestamp()));
    }

    /// One instant: jobs end, then input arrives, and only then is anything decided.
    fn play(&mut self, at: Millis) -> Result<(), Error> {
        self.arrive(at)?;
        self.question.is_undecided = false;
        self.settle()
    }

    /// Victims that take no time to stop are gone before the next round.
    fn settle(&mut self) -> Result<(), Error> {
        self.flush()?;

        self.start_pending()?;
        while self.control.decision_due() {
            self.control.decide(&|| true);
            self.question.note(&self.control);
            self.flush()?;
            if !self.control.decision_due() {
                self.start_pending()?;
            }
        }
        if self.scheduler.has_nodes {
            let stranded = self.scheduler.stranded_gpus(self.control.capacity());
            self.measurements.set_stranded(stranded, self.clock.now);
        }
        // Rows change no object, and a queue's use is read from its status.
        if self.rows.submitted > 0 && self.parts.iter().any(|it| it.reconciler().never_rests()) {
            self.control.refresh();
            self.report()?;
        }
        if std::mem::take(&mut self.objects_changed) && !self.question.is_forecast {
            self.report()?;
        }
        self.measurements.update(&mut self.control, self.clock.now);
        Ok(())
    }

    /// Starts the admitted jobs that have found nodes since they were last tried.
    fn start_pending(&mut self) -> Result<(), Error> {
        let (owners, rows, mut context) = self.split();
        for job in context.scheduler.retry(context.control.capacity_mut()) {
            match job {
                Job::Object(key) => owners.start(&key, &mut context),
                Job::Row(id) => rows.start_on_nodes(id, &mut context),
            }
        }
        self.flush()
    }

    fn split(&mut self) -> (&mut Owners, &mut Rows, Context<'_>) {
        let Self { owners, rows, store, control, measurements, scheduler, clock, .. } = self;
        (owners, rows, Context { store, control, measurements, scheduler, clock: *clock })
    }
}
