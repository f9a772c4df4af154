//! Work that is put off until the next decision or write, so that a burst of changes costs it once.

use quotum_api::Kind;
use quotum_engine::{Decision, WorkloadId};
use quotum_lifecycle::Keeper;
use quotum_reconcile::{Context, Key, Name, Reconciler};

use super::AdmissionReconciler;
use crate::budgets::KnownFrom;
use crate::catalog::Affected;
use crate::{PodModels, groups, jobs, placement, pod_usage, workloads};

/// How many of a queue's skipped equivalence classes are told again why they wait. A backlog costs no more writes.
const MAX_REPORTED_CLASSES: usize = 32;

impl AdmissionReconciler {
    /// Brings the reasons of Workloads up to date that rounds have skipped as sure to fail.
    pub(crate) fn report_skipped(&mut self, context: &mut Context) {
        for id in self.lifecycle.capacity_mut().take_skipped(MAX_REPORTED_CLASSES) {
            workloads::note_decision(
                &mut self.workloads,
                Decision::Tried(id),
                self.lifecycle.capacity(),
                context,
            );
        }
    }

    /// Tells the other pieces of state which Workloads have changed, or need a transition.
    pub(super) fn pass_on_changes(&mut self, context: &mut Context) {
        // Rows change queues millions of times, so those statuses wait to be asked for.
        let mut needs_statuses = self.catalog.quotas().has_terminating_queue();
        while let Some(id) = self.lifecycle.pop_due(Keeper::Object) {
            let Some((name, _)) = self.workloads.by_id(id) else {
                debug_assert!(false, "the lifecycle has an object that is no Workload");
                continue;
            };
            context.mark(Kind::Workload, name);
            self.pod_usage.review_workload(name);
            self.placed_pods.review(name);
            needs_statuses = true;
        }
        while let Some(name) = self.workloads.pop_changed() {
            self.pod_usage.review_workload(&name);
            self.placed_pods.review(&name);
            needs_statuses = true;
        }
        if needs_statuses {
            self.refresh(context);
        }
    }

    /// Looks again at whatever an alarm of this object may have been set for.
    pub(super) fn review_on_alarm(&mut self, key: &Key, context: &mut Context) {
        let view = self.view(context);
        let workload = match key.kind {
            Kind::Pod => self.groups.workload_of_pod(&key.name),
            _ => self.jobs.get(key).and_then(|job| jobs::workload_of_job(view, job)),
        };
        // A job or a pod counts as started only while a write to it is in doubt.
        if let Some(workload) = workload.cloned() {
            self.groups.review_later(&workload);
            context.mark(Kind::Workload, &workload);
        }
        match key.kind {
            Kind::Pod => self.pod_usage.review_pod(&key.name),
            Kind::Node => self.nodes.check_workloads_on(&key.name.name, &mut self.lifecycle),
            Kind::Workload => {
                let (mut editor, pods) = self.editor(context);
                editor.sync(&key.name, pods);
                self.groups.review_later(&key.name);
                self.mark_job_of(&key.name, context);
                self.pass_on_changes(context);
            }
            _ => {}
        }
    }

    pub(super) fn find_workloads_of_pods(&mut self, context: &mut Context) {
        while let Some(name) = self.pod_usage.pop_pod() {
            let Some(tie) = pod_usage::find_workload(self.view(context), &name) else { continue };
            let is_lost = self.pod_usage.tie(&name, tie, &self.nodes, &self.workloads, context);
            if is_lost {
                self.limits.set(&name.key(Kind::Pod), None, false);
            }
        }
    }

    /// Compares the pods that have changed with what their Workloads pay for.
    pub(crate) fn review_pods(&mut self, context: &mut Context) {
        self.pass_on_changes(context);
        self.find_workloads_of_pods(context);
        while let Some(workload) = self.pod_usage.pop_workload() {
            let (mut editor, pods) = self.editor(context);
            if pod_usage::compare_with_workload(&mut editor, pods, &workload) {
                context.mark(Kind::Workload, &workload);
                self.groups.review_later(&workload);
            }
            self.pass_on_changes(context);
            self.sync_if_kept_by_pods(&workload, context);
            self.report_pod_nodes(&workload, context);
        }
    }

    /// Tells the budgets where a Workload's pods are.
    fn report_pod_nodes(&mut self, name: &Name, context: &Context) {
        if self.budgets.is_needed()
            && let Some(id) = self.workloads.id_of(name)
        {
            let sets = self.lifecycle.spec(id).shape.pod_sets();
            let pods = self.pod_usage.unscheduled(name, sets, context.now);
            let models = self.budgets.needs_nodes().then(|| self.pod_models(id, &[]));
            self.budgets.set_pod_nodes(id, KnownFrom::Pods, pods, models.unwrap_or_default());
        }
    }

    /// See [`crate::Control::pod_models`].
    pub(crate) fn pod_models(&self, id: WorkloadId, bound: &[(usize, &str, u32)]) -> PodModels {
        let capacity = self.lifecycle.capacity();
        let Some(admission) = capacity.admission(id) else { return PodModels::default() };
        let sets = self.lifecycle.spec(id).shape.pod_sets();
        let objects =
            self.workloads.name_of(id).into_iter().flat_map(|it| self.pod_usage.nodes_of(it, sets));
        let all = objects.map(|(set, node)| (set, node, 1)).chain(bound.iter().copied());
        PodModels::of(admission, all, capacity, &self.limits)
    }

    /// Syncs a deactivated Workload that has no job, since it holds its quota only for as long as it has pods.
    fn sync_if_kept_by_pods(&mut self, name: &Name, context: &mut Context) {
        let Some(record) = self.workloads.get(name) else { return };
        if record.spec.active || record.spec.has_job() || record.spec.is_orphan {
            return;
        }
        let view = self.view(context);
        if view.reservation(name).is_some() != view.pays_for_pods(name, record)
            && record.reservation().is_some()
            && !record.is_finished()
        {
            let (mut editor, pods) = self.editor(context);
            editor.sync(name, pods);
            self.pass_on_changes(context);
        }
    }

    /// Reviews each group of pods that has changed.
    pub(super) fn review_groups(&mut self, context: &mut Context) {
        while let Some(name) = self.groups.pop_review(&self.workloads) {
            context.mark(Kind::Workload, &name);
            let review = groups::review(self.view(context), &name);
            if review.is_none() {
                self.workloads.give_up_on_job(&name, context.now);
            }
            self.groups.set_review(name, review, context);
        }
    }

    /// Tells the engine how much of each namespace's quotas is used by anything other than its workloads.
    pub(crate) fn review_limits(&mut self, context: &mut Context) {
        if self.limits.have_charges_changed() {
            self.review_affected(vec![Affected::WorkloadsWithGpus], context);
        }
        self.limits.review(&self.workloads, self.lifecycle.capacity_mut());
    }

    /// Holds and releases workloads for their budgets, and tells the engine which queues yield.
    pub(crate) fn review_budgets(&mut self, context: &mut Context) {
        if self.budgets.take_needs_reports() {
            self.pod_usage.workloads().iter().for_each(|it| self.report_pod_nodes(it, context));
        }
        if context.is_leading() && self.budgets.is_review_due(&self.lifecycle) {
            let (mut editor, budgets, _) = self.budget_editor(context);
            if let Some(yielding) = editor.review(budgets) {
                self.catalog.set_yielding(yielding, &mut self.lifecycle, context);
            }
        }
    }

    /// Replaces lost nodes, and finds a domain for each pod that waits for one.
    pub(super) fn review_placements(&mut self, context: &mut Context) {
        loop {
            if let Some(id) = self.lifecycle.pop_node_check() {
                match self.workloads.by_id(id) {
                    Some((name, _)) if self.placed_pods.has_pods_of(name) => {
                        self.placed_pods.review(name);
                    }
                    _ => self.replace_lost_nodes(id, context),
                }
            } else if let Some(name) = self.placed_pods.pop_review() {
                if let Some(id) = self.workloads.id_of(&name) {
                    self.replace_lost_nodes(id, context);
                }
                self.placed_pods.route(
                    &name,
                    &self.workloads,
                    &self.nodes,
                    &mut self.lifecycle,
                    context,
                );
            } else {
                return;
            }
        }
    }

    fn replace_lost_nodes(&mut self, id: WorkloadId, context: &mut Context) {
        let lost = placement::lost_domains(self.view(context), &self.nodes, &self.placed_pods, id);
        if !(lost.is_empty() && self.lifecycle.lost_hosts(id).is_empty()) {
            self.lifecycle.replace_nodes(id, &lost);
            self.pass_on_changes(context);
        }
    }
}
