//! Handing a changed object to the pieces that keep it, and marking what depends on it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use quotum_api::config::Gate;
use quotum_api::jobs::Registration;
use quotum_api::kueue::names::{ADMISSION_GATE, TOPOLOGY_GATE};
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef, Workload, WorkloadStatus};
use quotum_api::platform::ComponentSpec;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{Context, Key, Name};

use super::AdmissionReconciler;
use crate::catalog::Affected;
use crate::groups::{self, Member};
use crate::jobs::{JobReader, JobRecord};
use crate::validity::problem_of;
use crate::workloads::{self, Owner, SpecDigest};

impl AdmissionReconciler {
    /// Takes in a new version of an object, or its deletion.
    pub(super) fn set(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        problem: Option<&Problem>,
        context: &mut Context,
    ) {
        // A pod's first owners say whose it is, even if a change to them comes in the same batch.
        if context.is_leading() {
            self.find_workloads_of_pods(context);
        }
        let (name, invalidity) = (&key.name, object.and_then(|it| problem_of(it, problem)));
        let mut affected = Vec::from_iter(self.limits.set(key, object, invalidity.is_some()));
        self.metric_subjects.set(key, object, self.catalog.configuration());
        self.budgets.set(key, object);
        match (key.kind, object) {
            (_, Some(Object::Workload(it))) => {
                self.set_workload(name, Some(it), invalidity, context);
            }
            (Kind::Workload, _) => self.set_workload(name, None, None, context),
            (_, Some(Object::Pod(it))) => self.set_pod(name, Some(it), invalidity, context),
            (Kind::Pod, _) => self.set_pod(name, None, None, context),
            (Kind::Job | Kind::Custom(_), Some(job)) => self.set_job(key, job, invalidity, context),
            (Kind::Job | Kind::Custom(_), None) => self.remove_job(key, context),
            (Kind::Node, _) => self.set_node(name, object, context),
            (Kind::ConfigMap, _) => return,
            _ => affected.extend(self.catalog.set(
                key,
                object,
                problem,
                &mut self.lifecycle,
                context,
            )),
        }
        self.review_affected(affected, context);
        // Pods and Nodes are many, and a review marks those that need a step.
        if object.is_some() && !matches!(key.kind, Kind::Pod | Kind::Node) {
            self.mark(key.clone(), context);
        }
    }

    /// Does what [`Self::set`] would, for a Workload of which only the status has changed.
    pub(crate) fn set_workload_status(
        &mut self,
        key: &Key,
        status: Arc<WorkloadStatus>,
        context: &mut Context,
    ) {
        if context.is_leading() {
            self.find_workloads_of_pods(context);
        }
        let (name, Some(record)) = (&key.name, self.workloads.get(&key.name)) else { return };
        self.limits.set_reservation(name, record.spec.gpu_reservation(&status));
        let (mut editor, pods) = self.editor(context);
        editor.set_status(name, status, pods);
        self.review_around_workload(name, None, context);
        self.pass_on_changes(context);
        self.mark(key.clone(), context);
    }

    pub(crate) fn set_registration(
        &mut self,
        registration: Option<&Registration>,
        context: &mut Context,
    ) {
        let affected = self.catalog.set_registration(registration, context);
        self.review_affected(affected, context);
    }

    pub(crate) fn set_component(&mut self, component: &ComponentSpec, context: &mut Context) {
        let affected = self.catalog.set_component(component, context);
        self.review_affected(affected, context);
    }

    pub(super) fn review_affected(&mut self, affected: Vec<Affected>, context: &mut Context) {
        if let Some(of_rows) = &mut self.affected_rows {
            of_rows.0.extend(affected.iter().cloned());
        }
        let mut workloads = Vec::new();
        for what in affected {
            match &what {
                Affected::JobsInNamespace(namespace) => {
                    self.jobs.mark_namespace(namespace, self.catalog.job_kinds(), context);
                    self.groups.review_namespace(namespace);
                    self.pod_usage.review_namespace(namespace);
                }
                Affected::PriorityClass(class, value) => {
                    self.follow_priority_class(class, *value, context);
                }
                // Of a flavor, a Workload's request depends only on the model of GPU that it names.
                Affected::Flavors if !self.limits.needs_nodes() => {}
                _ => {
                    workloads.extend(self.workloads.affected_by(&what, self.lifecycle.capacity()));
                }
            }
        }
        // Where one change lets several start, they do so in the order of arrival.
        workloads.sort_unstable();
        workloads.dedup();
        let (mut editor, pods) = self.editor(context);
        editor.sync_all(workloads.into_iter().map(|(_, name)| name), pods);
        self.pass_on_changes(context);
    }

    fn follow_priority_class(
        &mut self,
        class: &PriorityClassRef,
        value: i32,
        context: &mut Context,
    ) {
        for job in self.jobs.of_class(class) {
            context.work_queue.mark(job.key.clone());
            for workload in self.workloads.controlled_by(&job.meta.uid) {
                context.mark(Kind::Workload, workload);
            }
        }
        self.groups.review_all();
        // Only an edit made while we lead overrides a priority that somebody set by hand.
        if context.is_leading() && class.kind == PriorityClassKind::WorkloadPriorityClass {
            self.editor(context).0.set_priority(class, value);
        }
    }

    fn set_workload(
        &mut self,
        name: &Name,
        workload: Option<&Workload>,
        problem: Option<String>,
        context: &mut Context,
    ) {
        let old_controller = self.mark_job_of(name, context);
        match workload {
            Some(workload) => {
                let spec = SpecDigest::new(name, workload, problem, &mut self.needs, &self.catalog);
                let (mut editor, pods) = self.editor(context);
                editor.set(name, workload, spec, pods);
            }
            None => {
                self.editor(context).0.remove(name);
                self.jobs.note_free_name(name, context);
            }
        }
        self.review_around_workload(name, old_controller, context);
    }

    /// Marks what depends on a Workload that has changed.
    fn review_around_workload(
        &mut self,
        name: &Name,
        old_controller: Option<Box<str>>,
        context: &mut Context,
    ) {
        let new_controller = self.mark_job_of(name, context);
        let other_controller = new_controller.filter(|it| Some(it) != old_controller.as_ref());
        for controller in old_controller.into_iter().chain(other_controller) {
            // The Workload that pays for the controller's pods may now be another.
            if let duplicates @ [_, _, ..] = self.workloads.controlled_by(&controller) {
                duplicates.iter().for_each(|it| context.mark(Kind::Workload, it));
            }
            self.jobs.review_dependents(&controller, &mut self.pod_usage, context);
        }
        self.groups.review_later(name);
        groups::find_stateful_set_of(&mut self.groups, name, &self.workloads, &mut self.pod_usage);
    }

    /// Asks for the next step of a Workload's job. Returns the UID of the Workload's controller.
    pub(super) fn mark_job_of(&self, workload: &Name, context: &mut Context) -> Option<Box<str>> {
        let spec = &self.workloads.get(workload)?.spec;
        if let Owner::Job { key, .. } = &spec.owner {
            context.work_queue.mark(Key::clone(key));
        }
        spec.controlling_job().map(Into::into)
    }

    fn set_job(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<String>,
        context: &mut Context,
    ) {
        let configuration = self.catalog.configuration();
        let Some(job) = JobReader::new(configuration, &mut self.needs).read(key, object, problem)
        else {
            return;
        };
        if let Object::Custom(object) = object
            && let Some(serving) = object.kind.serving
        {
            let (workloads, pods) = (&self.workloads, &mut self.pod_usage);
            return groups::set_parent(
                &mut self.groups,
                object,
                serving,
                job,
                &self.catalog,
                workloads,
                pods,
            );
        }
        if configuration.queues_kind(key.kind) {
            let JobRecord { meta, is_queued, .. } =
                self.jobs.set(job, object.metadata(), configuration, context);
            let (uid, has_left) = (meta.uid.clone(), !is_queued);
            self.review_workloads_of(&uid, has_left, context);
        }
    }

    fn remove_job(&mut self, key: &Key, context: &mut Context) {
        self.groups.remove_parent(key);
        if let Some(job) = self.jobs.remove(key) {
            context.work_queue.set_deadline(key, None);
            self.review_workloads_of(&job.meta.uid, true, context);
        }
    }

    /// Marks a job's Workloads and dependents for review. `has_left` says that the job is gone, or is no longer queued.
    fn review_workloads_of(&mut self, job: &str, has_left: bool, context: &mut Context) {
        for workload in self.workloads.controlled_by(job).to_vec() {
            if has_left {
                self.workloads.give_up_on_job(&workload, context.now);
            }
            context.mark(Kind::Workload, &workload);
            self.pod_usage.review_workload(&workload);
        }
        self.jobs.review_dependents(job, &mut self.pod_usage, context);
    }

    fn set_pod(
        &mut self,
        name: &Name,
        pod: Option<&Pod>,
        problem: Option<String>,
        context: &mut Context,
    ) {
        let mut reader = JobReader::new(self.catalog.configuration(), &mut self.needs);
        let is_queued = self.catalog.job_kinds().contains(&Kind::Pod);
        let member = match pod {
            Some(pod) if is_queued => {
                Member::read(name, pod, problem, &mut reader, &self.groups, &self.workloads)
            }
            _ => None,
        };
        let gates = self.gates_of(name);
        self.groups.set_member(name, member);
        for controller in self.pod_usage.set(name, pod, self.catalog.configuration(), context) {
            self.groups.review_stateful_set(&controller);
        }
        self.placed_pods.set(name, pod, self.lifecycle.capacity_mut());
        self.lifecycle.check_those_awaiting_room();
        if let Some(pod) = pod {
            workloads::note_removed_gates(&mut self.workloads, gates, pod, context.now);
        }
    }

    /// The scheduling gates of admission that a pod is known to have, each with the pod's Workload.
    fn gates_of(&self, pod: &Name) -> [(&'static str, Option<Name>); 2] {
        [
            (ADMISSION_GATE, self.groups.gated_under(pod)),
            (TOPOLOGY_GATE, self.placed_pods.gated_under(pod)),
        ]
        .map(|(gate, workload)| (gate, workload.cloned()))
    }

    fn set_node(&mut self, name: &Name, object: Option<&Object>, context: &mut Context) {
        let node = match object {
            Some(Object::Node(node)) => Some(&**node),
            _ => None,
        };
        let is_new = self.lifecycle.capacity().node(&name.name).is_none();
        if self.nodes.set(&name.name, node, &mut self.lifecycle) {
            self.pod_usage.review_node(&name.name);
            self.budgets.note_changed_node(is_new);
            if !self.catalog.configuration().is_on(Gate::TASReplaceNodeOnPodTermination)
                && let Some(at) = self.nodes.given_up_at(&name.name).filter(|at| *at > context.now)
            {
                context.work_queue.set_alarm(name.key(Kind::Node), at);
            }
            if self.nodes.has_simulated_gpus(&name.name) {
                self.placed_pods.review_strays();
            }
        }
    }
}
