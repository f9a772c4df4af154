//! One simulated cluster, and what happens in it in one instant.

mod eviction_loop;
mod inspect;
mod lost_nodes;
mod next_event;
mod what_if;
mod writes;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_control::Control;
use quotum_input::Scenario;
use quotum_ledger::{Millis, Periods, Records};

use crate::api_server::{Store, Webhooks};
use crate::clock::Clock;
use crate::context::Context;
use crate::inputs::{Action, Inputs, ScheduledInput};
use crate::kubectl::Kubectl;
use crate::measurements::{Ledger, Measurements};
use crate::reconcilers::Reconcilers;
use crate::rows::Rows;
use crate::stand_ins::jobs::JobControllers;
use crate::stand_ins::scheduler::{ChangedNodes, JobId, Scheduler};
use crate::{Error, Progress};
use eviction_loop::EvictionLoop;
use next_event::IdleAlarms;
use writes::Reports;

/// The date at which a run starts if its input gives none: 2026-01-01T00:00:00Z.
pub const DEFAULT_START: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// A store, the reconcilers, stand-ins for the rest of Kubernetes, and the input that is to come.
///
/// It does nothing until it is stepped. A clone shares only the trace, which never changes.
#[derive(Clone)]
pub struct SimulatedCluster {
    /// The time to which the cluster was last stepped.
    clock: Clock,
    inputs: Inputs,
    kubectl: Kubectl,
    store: Store,
    webhooks: Webhooks,
    reconcilers: Reconcilers,
    jobs: JobControllers,
    scheduler: Scheduler,
    changed_nodes: ChangedNodes,
    rows: Rows,
    measurements: Measurements,
    idle_alarms: IdleAlarms,
    eviction_loop: EvictionLoop,
    reports: Reports,
    /// The present instant still needs a step, since nothing has been decided in it.
    is_undecided: bool,
}

impl SimulatedCluster {
    /// A cluster for a scenario. Without a `start`, time starts at the snapshot, or else at the trace's first date.
    pub fn new(scenario: Scenario, start: Option<Timestamp>) -> Self {
        let Scenario { configuration, mut manifests, change, trace, snapshot_time, .. } = scenario;
        let start = start.or(snapshot_time).or(trace.first_date).unwrap_or(DEFAULT_START);
        // What runs in the cluster has to be ready for the change too.
        let present = manifests.len();
        manifests.extend(change);
        let mut reconcilers =
            Reconcilers::new(configuration.unwrap_or_default(), &manifests, start);
        let store = Store::for_input(manifests.iter().map(|it| &it.value));
        let webhooks = Webhooks::for_input(&manifests);
        let scheduler = Scheduler::for_input(&manifests[..present]);

        let control = reconcilers.control_mut();
        let has_gpu_quota = manifests.iter().any(|it| it.kind == Kind::GpuResourceQuota);
        let is_snapshot = snapshot_time.is_some();
        let inputs =
            Inputs::new(manifests, present, is_snapshot, control.configuration(), &webhooks);
        let rows = Rows::new(trace, has_gpu_quota, control);
        let of_rows = [rows.trace().rows.first(), rows.trace().rows.last()];
        let of_rows = of_rows.into_iter().flatten().map(|it| Millis(it.submit_ms));
        let submissions: Vec<_> = inputs.submissions().chain(of_rows).collect();
        let [first, last] = [submissions.iter().min(), submissions.iter().max()]
            .map(|it| it.copied().unwrap_or_default());
        let measurements = Measurements::new(first..last, control);
        Self {
            clock: Clock { start, now: Millis::ZERO },
            inputs,
            kubectl: Kubectl::default(),
            store,
            webhooks,
            reconcilers,
            jobs: JobControllers::default(),
            scheduler,
            changed_nodes: ChangedNodes::default(),
            rows,
            measurements,
            idle_alarms: IdleAlarms::default(),
            eviction_loop: EvictionLoop::default(),
            reports: Reports::default(),
            is_undecided: true,
        }
    }

    /// Keeps a [`Ledger`] as the configuration says, going on from the one among the manifests.
    pub fn with_ledger(self) -> Self {
        let stored = Records::read(&self.inputs.config_maps());
        let periods = Periods::new(self.control().configuration());
        self.with_ledger_of(periods, stored)
    }

    /// Keeps a [`Ledger`] with these periods, going on from `stored`. It has to be called before the first step.
    pub fn with_ledger_of(mut self, periods: Periods, stored: Records) -> Self {
        let ledger = Ledger::new(periods, stored, self.is_snapshot(), self.control());
        self.measurements.keep_ledger(ledger);
        self
    }

    /// Plays one instant: jobs end, then input arrives, and only then is anything decided.
    /// `now` must not lie beyond the next event.
    pub fn step(&mut self, now: Millis) -> Result<(), Error> {
        self.step_watching(now, |_| {})
    }

    /// Plays one instant, and shows admission to `after_round` after each round of decisions.
    pub fn step_watching(
        &mut self,
        now: Millis,
        mut after_round: impl FnMut(&Control),
    ) -> Result<(), Error> {
        Progress::note_step(|| self.percent_done());
        self.count_idle_alarm(now);
        self.arrive(now)?;
        self.is_undecided = false;
        self.interrupt_displaced_jobs()?;
        self.start_scheduled_jobs()?;
        // Victims that take no time to stop are gone before the next round.
        while self.control().decision_due() {
            self.control_mut().decide(&|| true);
            after_round(self.control());
            self.flush()?;
            if self.scheduler.has_pending() && !self.control().decision_due() {
                self.start_scheduled_jobs()?;
            }
        }
        if self.scheduler.has_nodes() {
            let stranded =
                self.scheduler.stranded_gpus(self.reconcilers.control_mut().capacity_mut());
            self.measurements.set_stranded(stranded, self.clock.now);
        }
        self.report_if_due()?;
        self.measure();
        self.watch_for_eviction_loop();
        Ok(())
    }

    /// Brings every status up to date so that the cluster can be inspected, at `end` if the run has one.
    pub(crate) fn pause(&mut self, end: Option<Millis>) -> Result<(), Error> {
        if let Some(end) = end {
            self.forget_idle_alarms(end);
        }
        self.advance(end.unwrap_or_default());
        self.control_mut().report_skipped();
        self.control_mut().refresh();
        self.report()?;
        self.reconcilers.refresh_others();
        self.flush()?;
        self.report()?;
        self.measure();
        self.store.settle_statuses();
        Ok(())
    }

    fn advance(&mut self, to: Millis) {
        self.clock.now = self.clock.now.max(to);
        self.reconcilers.advance(self.clock.timestamp());
    }

    /// Moves to an instant, ends the jobs that are due, and takes in its input.
    fn arrive(&mut self, now: Millis) -> Result<(), Error> {
        self.advance(now);
        let (_, rows, mut context) = self.split();
        rows.finish_due(&mut context);
        self.flush()?;
        if !self.control().is_leading() {
            // A change finds the objects as a controller has left them, with their finalizers.
            self.apply_manifests(now, false)?;
            self.observe_changes()?;
            self.control_mut().lead();
            self.flush()?;
        }
        if self.inputs.next_at().is_some_and(|at| at <= now) {
            self.forget_eviction_loop();
            self.apply_manifests(now, true)?;
            self.flush()?;
        }
        // A new row needs no write and no transition until something is decided.
        self.rows.submit_due(self.reconcilers.control_mut(), self.clock);
        Ok(())
    }

    fn apply_manifests(&mut self, now: Millis, with_change: bool) -> Result<(), Error> {
        let mut awaits_queues = self.webhooks.has_component();
        while let Some(ScheduledInput { key, action, .. }) = self.inputs.pop_due(now, with_change) {
            // The bootstrap makes its queues before any job looks for one.
            if awaits_queues && action.is_submission(key.kind) {
                awaits_queues = false;
                self.flush()?;
            }
            let Self { kubectl, jobs, rows, store, webhooks, measurements, scheduler, .. } = self;
            let (control, clock) = (self.reconcilers.control_mut(), self.clock);
            let mut context = Context { store, webhooks, control, measurements, scheduler, clock };
            match action {
                Action::Apply(document, timing) => {
                    kubectl.apply(key, document, timing, jobs, &mut context)?;
                }
                Action::Delete => {
                    if key.kind == Kind::Namespace {
                        rows.delete_namespace(&key.name.name, &mut context);
                    }
                    jobs.delete(&key, &mut context);
                    self.flush()?;
                }
            }
        }
        Ok(())
    }

    /// Starts the admitted jobs that have found nodes since they were last tried.
    fn start_scheduled_jobs(&mut self) -> Result<(), Error> {
        if !self.scheduler.has_pending() {
            return Ok(());
        }
        let (jobs, rows, mut context) = self.split();
        for job in context.scheduler.retry(context.control.capacity_mut()) {
            match job {
                JobId::Object(key) => jobs.start(&key, &mut context),
                JobId::Row(id) => rows.start_on_nodes(id, &mut context),
            }
        }
        self.flush()
    }

    fn measure(&mut self) {
        self.measurements.update(
            self.reconcilers.control_mut(),
            &mut self.scheduler,
            (&self.store, &self.rows),
            self.clock,
        );
    }

    fn split(&mut self) -> (&mut JobControllers, &mut Rows, Context<'_>) {
        let Self { jobs, rows, store, webhooks, measurements, scheduler, .. } = self;
        let (control, clock) = (self.reconcilers.control_mut(), self.clock);
        (jobs, rows, Context { store, webhooks, control, measurements, scheduler, clock })
    }
}

fn earliest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
