//! Admission as the controller, the simulator and the answers see it.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Object;
use quotum_api::calendar::CalendarPeriod;
use quotum_api::config::Configuration;
use quotum_api::jobs::{Payment, Registration};
use quotum_api::kueue::WorkloadStatus;
use quotum_api::platform::ComponentSpec;
use quotum_api::tensor_fusion::Rules;
use quotum_engine::{Decision, QuotaReservation, Shape, WorkloadId};
use quotum_lifecycle::{Capacity, HoldingChanges, Lifecycle, LocalQueueId};
use quotum_reconcile::{Change, Driver, Key, Name};

use crate::view::View;
use crate::{
    AdmissionReconciler, AffectedRows, BudgetStanding, Catalog, Census, Explanation,
    MetricSubjects, Milestone, NamespaceLimits, OwnerReport, PendingWorkload, PodModels, Rows,
    WaitReason, Workloads, explain, groups, jobs, pending, pod_usage, workloads,
};

/// The driver of the admission reconciler, with the inputs and questions that only admission has.
#[derive(Clone)]
pub struct Control(Driver<AdmissionReconciler>);

impl Deref for Control {
    type Target = Driver<AdmissionReconciler>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Control {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Inputs.
impl Control {
    pub fn new(configuration: Configuration, now: Timestamp) -> Self {
        Self(Driver::new(AdmissionReconciler::new(configuration, now), now))
    }

    /// Takes in a version of a Workload in which only the status is new, and was made by admission. Returns false if the
    /// whole Workload has to be observed instead.
    pub fn observe_status(
        &mut self,
        key: &Key,
        version: u64,
        status: &Arc<WorkloadStatus>,
    ) -> bool {
        // What makes a Workload invalid can be in its status.
        let is_valid = self.workloads().get(&key.name).is_some_and(|it| it.spec.problem.is_none());
        if is_valid && self.note_version(key, version.to_string()) {
            let (reconciler, context) = self.split();
            reconciler.set_workload_status(key, status.clone(), context);
        }
        is_valid
    }

    /// Records which webhooks are registered. If none are, no job or pod is treated as having bypassed one.
    pub fn set_registration(&mut self, registration: Option<&Registration>) {
        let (reconciler, context) = self.split();
        reconciler.set_registration(registration, context);
    }

    pub fn set_component(&mut self, component: &ComponentSpec) {
        let (reconciler, context) = self.split();
        reconciler.set_component(component, context);
    }

    /// The quotas, flavors and nodes, for a caller that stands in for kube-scheduler.
    pub fn capacity_mut(&mut self) -> &mut Capacity {
        self.split().0.rows().lifecycle.capacity_mut()
    }

    /// Access to the rows of a trace, which are the workloads that have no object.
    pub fn rows(&mut self) -> Rows<'_> {
        self.split().0.rows()
    }

    /// The id of the LocalQueue that rows name, which need not exist yet. Rows that name a ClusterQueue give its name
    /// with no namespace.
    pub fn name_local_queue(&mut self, name: &Name) -> LocalQueueId {
        self.split().0.name_local_queue(name)
    }

    /// Leaves the reports of Workloads that are skipped as sure to fail until [`Self::report_skipped`] is called. They
    /// only change figures in a message, which a simulation needs at its end.
    pub fn defer_skipped(&mut self) {
        self.split().0.defers_skipped = true;
    }

    /// Counts GPU time from the start, for a budget that is known to be set later.
    pub fn expect_budget(&mut self) {
        self.split().0.budgets.expect();
    }

    pub fn report_skipped(&mut self) {
        let (reconciler, context) = self.split();
        reconciler.report_skipped(context);
    }

    /// Works out the limits of namespaces now, without waiting for the next decision.
    pub fn review_limits(&mut self) {
        let (reconciler, context) = self.split();
        reconciler.review_limits(context);
    }

    /// Says how many pods of each of a workload's pod sets a simulated scheduler has found no node for, and the models
    /// of the others.
    pub fn set_pod_nodes(&mut self, id: WorkloadId, unscheduled: Vec<u32>, models: PodModels) {
        self.split().0.budgets.set_pod_nodes(
            id,
            crate::budgets::KnownFrom::Scheduler,
            unscheduled,
            models,
        );
    }

    /// The models of a workload's pods. `bound` has those that are no objects, by pod set and Node.
    pub fn pod_models(&self, id: WorkloadId, bound: &[(usize, &str, u32)]) -> PodModels {
        self.reconciler().pod_models(id, bound)
    }

    /// Works out now what is spent of budgets and whom they hold, without waiting for the next decision.
    pub fn review_budgets(&mut self) {
        let (reconciler, context) = self.split();
        reconciler.review_budgets(context);
    }

    /// Works out now which Workload each pod belongs to, without waiting for the next write.
    pub fn review_pods(&mut self) {
        let (reconciler, context) = self.split();
        reconciler.review_pods(context);
    }

    /// Takes the rows whose requests or priorities have to be worked out again since the last call, if any.
    pub fn take_affected_rows(&mut self) -> Option<AffectedRows> {
        self.split().0.take_affected_rows()
    }

    pub fn holding_changes_mut(&mut self) -> &mut HoldingChanges {
        self.rows().lifecycle.holding_changes_mut()
    }

    /// Starts keeping the milestones of Workloads. They accumulate until they are taken.
    pub fn keep_milestones(&mut self) {
        let (reconciler, context) = self.split();
        reconciler.editor(context).0.workloads.keep_milestones();
    }

    /// The queues and cohorts that have been deleted since the last call.
    pub fn take_deleted_queues(&mut self) -> Vec<Key> {
        self.split().0.metric_subjects.take_deleted()
    }

    pub fn take_milestones(&mut self) -> Vec<Milestone> {
        let (reconciler, context) = self.split();
        reconciler.editor(context).0.workloads.take_milestones()
    }
}

/// Read access to the pieces of state.
impl Control {
    fn view(&self) -> View<'_> {
        self.reconciler().view(self.context())
    }

    pub fn catalog(&self) -> &Catalog {
        self.view().catalog
    }

    pub fn configuration(&self) -> &Configuration {
        self.view().configuration()
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        self.view().lifecycle
    }

    pub fn capacity(&self) -> &Capacity {
        self.view().capacity()
    }

    pub fn limits(&self) -> &NamespaceLimits {
        self.view().limits
    }

    pub fn workloads(&self) -> &Workloads {
        self.view().workloads
    }

    pub fn metric_subjects(&self) -> &MetricSubjects {
        &self.reconciler().metric_subjects
    }

    /// What the last round decided.
    pub fn decisions(&self) -> &[Decision] {
        self.reconciler().decisions()
    }
}

/// Questions that need several pieces of state.
impl Control {
    /// When the next alarm or timer is due. The sampling of usage and budgets are left out, since they recur for ever.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.context()
            .work_queue
            .next_alarm()
            .into_iter()
            .chain(self.lifecycle().next_timer())
            .chain(self.catalog().quotas().next_change())
            .min()
    }

    /// Every budget, as of the last decision. A replica that does not lead has none.
    pub fn budgets(&self) -> Vec<BudgetStanding> {
        self.view().budgets.standings(self.capacity())
    }

    /// The longest period among the budgets that may yet let a waiting workload start, by beginning anew or by running out.
    pub fn awaited_budget_period(&self) -> Option<CalendarPeriod> {
        let budgets = Some(self.view().budgets).filter(|it| it.is_needed())?;
        let mut queues = self.catalog().quotas().queue_ids();
        budgets.awaited_period(queues.any(|it| self.capacity().pending_count(it) > 0))
    }

    pub fn census(&self) -> Census {
        Census::take(self.view(), self.metric_subjects())
    }

    /// The pending Workloads at these positions in a ClusterQueue or a LocalQueue. Absent if there is no such queue, or
    /// it is a LocalQueue that is stopped or feeds nothing.
    pub fn pending_in(&self, queue: &Key, positions: Range<usize>) -> Option<Vec<PendingWorkload>> {
        pending::pending_in(self.view(), queue, positions)
    }

    /// The cohorts that a ClusterQueue draws on, nearest first.
    pub fn cohorts_above(&self, queue: &str) -> impl Iterator<Item = &str> {
        let (capacity, id) = (self.capacity(), self.catalog().quotas().queue_id(queue));
        id.into_iter().flat_map(|id| capacity.path(id).skip(1)).map(|id| capacity.name_of(id))
    }

    /// Why a workload is not admitted, in plain words. Absent if it is.
    pub fn explain(&mut self, id: WorkloadId) -> Option<Explanation> {
        let (reconciler, context) = self.split();
        let (mut editor, pods) = reconciler.editor(context);
        let reason = explain::reason(&mut editor, id, pods)?;
        let message = self.sentences(id, &reason, &|_| None).join("; ");
        Some(Explanation { reason, message })
    }

    /// A reason for which admission holds a workload back, as plain sentences. `name` names the other workloads in them.
    pub fn sentences(
        &self,
        id: WorkloadId,
        reason: &WaitReason,
        name: &dyn Fn(WorkloadId) -> Option<String>,
    ) -> Vec<String> {
        explain::sentences(self.view(), id, reason, name)
    }

    /// Why a managed job has no Workload.
    pub fn obstacle_to_workload(&self, job: &Key) -> Option<String> {
        jobs::obstacle_to_workload(self.view(), job)
    }

    /// The pods and serving objects that have no Workload, each with its LocalQueue and the cause.
    pub fn groups_without_workload(&self) -> impl Iterator<Item = (&Key, &str, &str)> {
        groups::without_workload(self.view())
    }

    /// The name of a job's Workload, once it has one.
    pub fn workload_of(&self, job: &Key) -> Option<&Name> {
        jobs::workload_of_job(self.view(), self.view().jobs.get(job)?)
    }

    /// The Workload under which a gated pod is admitted.
    pub fn workload_of_pod(&self, pod: &Name) -> Option<&Name> {
        self.view().groups.workload_of_pod(pod)
    }

    /// The pods that are admitted under a Workload by having their scheduling gates removed.
    pub fn gated_pods_of(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.view().groups.pods_of(workload)
    }

    /// The Workload that a pod is compared with.
    pub fn workload_over(&self, pod: &Name) -> Option<&Name> {
        self.view().pod_usage.workload_of(pod)
    }

    /// The pods that are compared with a Workload, whatever kind of job made them.
    pub fn pods_under(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.view().pod_usage.pods_of(workload)
    }

    /// The quota that the engine holds for a Workload.
    pub fn reservation(&self, workload: &Name) -> Option<&QuotaReservation> {
        self.view().reservation(workload)
    }

    /// What a Workload asks for, whether it waits, runs or has finished.
    pub fn shape_of(&mut self, workload: &Name) -> Option<Shape> {
        let (reconciler, context) = self.split();
        reconciler.editor(context).0.shape_of(workload)
    }

    /// The status patch with which the owner of a Workload that has no job reports on its pods.
    pub fn owner_patch(&self, workload: &Name, report: OwnerReport) -> Option<Change> {
        workloads::owner_patch(self.view(), workload, report)
    }

    /// Who pays for a job or a pod that is about to be created. Absent if an owner has not been seen.
    pub fn payment_for(&mut self, namespace: &str, object: &Object) -> Option<Payment> {
        if let Object::Pod(_) = object {
            self.review_pods();
        }
        pod_usage::payment_for(self.view(), namespace, object)
    }

    /// The rules by which a new GPU pod is judged. The same `Arc` is returned until they change.
    pub fn gpu_rules(&mut self) -> &Arc<Rules> {
        let (reconciler, context) = self.split();
        reconciler.review_limits(context);
        self.limits().gpu_rules()
    }
}
