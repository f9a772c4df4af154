//! Admission as a reconciler. It owns the pieces of state, and decides nothing itself.

mod observe;
mod reviews;

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::{Kind, Object, Problem};
use quotum_engine::Decision;
use quotum_lifecycle::{Keeper, Lifecycle, LocalQueueId};
use quotum_reconcile::{Context, Key, Name, Outcome, Reconciler, Step, Watch};

use crate::budgets::{BudgetEditor, Budgets};
use crate::catalog::Catalog;
use crate::groups::{self, Groups, PodStep};
use crate::jobs::{self, Jobs};
use crate::limits::NamespaceLimits;
use crate::metric_subjects::MetricSubjects;
use crate::placement::{Nodes, PlacedPods};
use crate::pod_usage::{self, PodUsage};
use crate::pods::NeedsCache;
use crate::rows::{AffectedRows, Rows};
use crate::view::View;
use crate::watches;
use crate::workloads::{self, WorkloadEditor, Workloads};

/// The reconciler of admission. It holds digests of objects, never the objects.
#[derive(Clone)]
pub struct AdmissionReconciler {
    catalog: Catalog,
    limits: NamespaceLimits,
    pub(crate) budgets: Budgets,
    lifecycle: Lifecycle,
    workloads: Workloads,
    jobs: Jobs,
    groups: Groups,
    pod_usage: PodUsage,
    nodes: Nodes,
    placed_pods: PlacedPods,
    needs: NeedsCache,
    pub(crate) metric_subjects: MetricSubjects,
    /// What the last round decided.
    decisions: Vec<Decision>,
    /// The changes that the keeper of rows has yet to follow. Absent where there are no rows.
    affected_rows: Option<AffectedRows>,
    /// The Workloads that rounds skip get their reports only when that is asked for.
    pub(crate) defers_skipped: bool,
}

/// Construction, and access to the pieces of state.
impl AdmissionReconciler {
    pub(crate) fn new(configuration: Configuration, now: Timestamp) -> Self {
        let (workloads, jobs, groups, pod_usage, nodes, placed_pods, needs) = Default::default();
        Self {
            limits: NamespaceLimits::new(&configuration),
            lifecycle: Lifecycle::new(&configuration, now),
            catalog: Catalog::new(configuration),
            budgets: Budgets::default(),
            workloads,
            jobs,
            groups,
            pod_usage,
            nodes,
            placed_pods,
            needs,
            metric_subjects: MetricSubjects::default(),
            decisions: Vec::new(),
            affected_rows: None,
            defers_skipped: false,
        }
    }

    pub(crate) fn view<'a>(&'a self, context: &'a Context) -> View<'a> {
        let Self {
            catalog, limits, budgets, lifecycle, workloads, jobs, groups, pod_usage, ..
        } = self;
        View { context, catalog, limits, budgets, lifecycle, workloads, jobs, groups, pod_usage }
    }

    pub(crate) fn editor<'a>(
        &'a mut self,
        context: &'a mut Context,
    ) -> (WorkloadEditor<'a>, &'a mut PodUsage) {
        let Self {
            catalog, limits, budgets, lifecycle, workloads, jobs, groups, pod_usage, ..
        } = self;
        (
            WorkloadEditor {
                workloads,
                lifecycle,
                limits,
                context,
                catalog,
                budgets,
                jobs,
                groups,
            },
            pod_usage,
        )
    }

    /// The editor of budgets, with them and with the last round's decisions.
    fn budget_editor<'a>(
        &'a mut self,
        context: &'a mut Context,
    ) -> (BudgetEditor<'a>, &'a mut Budgets, &'a mut Vec<Decision>) {
        let Self { catalog, limits, budgets, lifecycle, nodes, workloads, decisions, .. } = self;
        (BudgetEditor { lifecycle, context, catalog, limits, nodes, workloads }, budgets, decisions)
    }

    pub(crate) fn rows(&mut self) -> Rows<'_> {
        Rows { catalog: &self.catalog, limits: &mut self.limits, lifecycle: &mut self.lifecycle }
    }

    pub(crate) fn name_local_queue(&mut self, name: &Name) -> LocalQueueId {
        self.affected_rows.get_or_insert_default();
        self.catalog.name_local_queue(name, &mut self.lifecycle)
    }

    pub(crate) fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    pub(crate) fn take_affected_rows(&mut self) -> Option<AffectedRows> {
        self.affected_rows.as_mut().filter(|it| !it.0.is_empty()).map(std::mem::take)
    }

    /// Whether Nodes have to be watched. Until they do, no decision depends on a Node.
    pub(crate) fn needs_nodes(&self) -> bool {
        self.limits.needs_nodes()
            || self.pod_usage.needs_nodes()
            || self.budgets.needs_nodes()
            || self.catalog.quotas().references().has_flavor_with_topology()
    }

    /// Asks for an object's next step, and for its report if it can have one.
    fn mark(&self, key: Key, context: &mut Context) {
        let has_report = match key.kind {
            Kind::Workload => {
                let view = self.view(context);
                view.capacity().policy().one_at_a_time
                    || self
                        .workloads
                        .get(&key.name)
                        .is_some_and(|it| workloads::has_report(view, it))
            }
            kind => matches!(
                kind,
                Kind::ClusterQueue | Kind::LocalQueue | Kind::Cohort | Kind::QuotaGrant
            ),
        };
        if has_report {
            context.mark_for_report(key.kind, &key.name);
        }
        context.work_queue.mark(key);
    }

    fn workload_step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        if let Some(record) = self.workloads.get(name) {
            self.groups.warn_of_name_conflict(name, record, context);
            let (mut editor, pods) = self.editor(context);
            return workloads::next_step(&mut editor, name, pods);
        }
        let created = groups::create_workload(self.view(context), name)?;
        created.map_err(|why| self.groups.warn_of_group(name, why, context)).ok()
    }

    /// The next write that a pod needs. It is started or stopped with its Workload, then stopped if nothing pays for
    /// it, and only then released to a node.
    fn pod_step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        let of_group = match groups::pod_step(self.view(context), name) {
            Some(PodStep::Write(step)) => Some(step),
            Some(PodStep::Start { workload, pod_set }) => {
                let (mut editor, pods) = self.editor(context);
                let paid = pod_set.and_then(|set| {
                    pod_usage::pay_for_gated_pod(&mut editor, pods, name, &workload, &set)
                        .map(|()| set)
                });
                let step = paid
                    .and_then(|set| groups::start_pod(self.view(context), name, &workload, &set));
                step.map_err(|why| self.groups.warn_of_pod(name, &workload, &why, context)).ok()
            }
            None => None,
        };
        of_group
            .or_else(|| self.pod_usage.step(name, context))
            .or_else(|| self.placed_pods.step(name, self.view(context)))
    }
}

impl Reconciler for AdmissionReconciler {
    fn watches(&self) -> Vec<Watch> {
        let (configuration, job_kinds) = (self.catalog.configuration(), self.catalog.job_kinds());
        watches::declare(configuration, job_kinds, self.needs_nodes(), self.budgets.is_needed())
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        self.set(key, Some(object), problem, context);
        // A cluster can have many pods that have ended.
        key.kind != Kind::Pod
            || self.pod_usage.contains(&key.name)
            || self.groups.has_pod(&key.name)
    }

    fn forget(&mut self, key: &Key, context: &mut Context) {
        self.set(key, None, None, context);
    }

    fn begin_list(&mut self, kind: Kind) {
        if kind == Kind::Pod {
            self.pod_usage.begin_list();
        }
    }

    fn end_list(&mut self, kind: Kind, context: &mut Context) {
        if kind == Kind::Pod {
            self.pod_usage.end_list(context);
        }
    }

    fn lead(&mut self, context: &mut Context) {
        // Pods from before quotum came are charged first. Only a leader finds room for the others.
        self.review_pods(context);
        self.pod_usage.review_every_workload();
        context.leading_since = Some(context.now);
        // The first decisions are about to outdate the reports that are waiting.
        context.work_queue.postpone_reports(context.now);
        self.review_limits(context);
        workloads::restore_preemptions(&self.workloads, self.catalog.quotas(), &mut self.lifecycle);
        workloads::restore_starts(&self.workloads, &mut self.lifecycle);
        self.lifecycle.lead();
        self.refresh(context);
    }

    fn stands_aside(&self) -> bool {
        self.catalog.stands_aside()
    }

    fn advance(&mut self, context: &mut Context) {
        let (mut editor, budgets, _) = self.budget_editor(context);
        editor.advance(budgets);
        let next_sample = self.lifecycle.usage().next_sample();
        self.lifecycle.advance(context.now);
        let affected = self.catalog.advance(&mut self.lifecycle, context);
        if !affected.is_empty() {
            self.review_affected(affected, context);
        }
        while let Some(id) = self.lifecycle.pop_due(Keeper::Object) {
            if let Some((name, _)) = self.workloads.by_id(id) {
                self.wake(name.key(Kind::Workload), context);
            }
        }
        if next_sample != self.lifecycle.usage().next_sample() {
            self.refresh(context);
        }
    }

    fn wake(&mut self, key: Key, context: &mut Context) {
        self.review_on_alarm(&key, context);
        self.mark(key, context);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        [
            self.lifecycle.next_timer(),
            self.lifecycle.usage().next_sample(),
            self.catalog.quotas().next_change(),
            self.budgets.wake_at(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn decision_due(&self) -> bool {
        self.lifecycle.capacity().decision_due()
            || self.limits.are_stale()
            || self.budgets.is_review_due(&self.lifecycle)
            || self.catalog.quotas().has_unfinished_moves(&self.lifecycle)
    }

    fn decide(&mut self, has_time: &dyn Fn() -> bool, context: &mut Context) {
        self.review_pods(context);
        self.review_limits(context);
        self.review_placements(context);
        let affected = self.catalog.finish_moves(&mut self.lifecycle, context);
        if !affected.is_empty() {
            self.review_affected(affected, context);
        }
        self.review_budgets(context);
        self.decisions.clear();
        self.lifecycle.decide(&mut self.decisions, has_time);
        let (mut editor, budgets, decisions) = self.budget_editor(context);
        editor.check_round(budgets, decisions);
        for decision in &self.decisions {
            workloads::note_decision(
                &mut self.workloads,
                *decision,
                self.lifecycle.capacity(),
                context,
            );
        }
        if !self.defers_skipped {
            self.report_skipped(context);
        }
        self.pass_on_changes(context);
    }

    fn catch_up(&mut self, context: &mut Context) {
        self.review_pods(context);
        self.review_groups(context);
        self.review_placements(context);
        self.catalog.follow_evictions(&self.lifecycle, context);
    }

    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        match key.kind {
            Kind::Workload => self.workload_step(&key.name, context),
            Kind::Pod => self.pod_step(&key.name, context),
            Kind::Job | Kind::Custom(_) => {
                self.groups.warn_of_unqueued(key, context);
                let next = jobs::next_step(self.view(context), key)?;
                self.jobs.carry_out(key, next, context)
            }
            _ => (self.catalog.step(key, &self.lifecycle, context))
                .or_else(|| self.budgets.step(key, self.lifecycle.capacity())),
        }
    }

    fn report(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        if key.kind != Kind::Workload {
            return self.catalog.report(key, &self.lifecycle, context);
        }
        let (mut editor, pods) = self.editor(context);
        workloads::next_report(&mut editor, &key.name, pods)
    }

    fn begin_write(&mut self, target: &Key) {
        // A pod whose gate may be gone holds quota.
        if target.kind == Kind::Pod {
            self.pod_usage.review_pod(&target.name);
        }
    }

    fn end_write(
        &mut self,
        target: &Key,
        outcome: &Outcome,
        retry_at: Timestamp,
        context: &mut Context,
    ) {
        let (mut editor, pods) = self.editor(context);
        workloads::note_failed_write(&mut editor, target, outcome, retry_at, pods);
        self.pass_on_changes(context);
    }

    fn refresh(&mut self, context: &mut Context) {
        self.catalog.report_changed_queues(&mut self.lifecycle, context);
    }
}
