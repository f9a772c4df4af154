//! Changing the digest of a Workload, and keeping the lifecycle true to it.

use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::config::Gate;
use quotum_api::kueue::names::conditions::{
    ADMITTED, FINISHED, QUOTA_RESERVED, WAITING_FOR_REPLACEMENT_PODS,
};
use quotum_api::kueue::{PriorityClassRef, Workload, WorkloadStatus};
use quotum_engine::{Admission, PodSet, Second, Shape};
use quotum_lifecycle::{Eviction, Keeper, Lifecycle, NotQueuedReason, Spec};
use quotum_pods::ResourceList;
use quotum_reconcile::{Context, Meta, Name};

use super::failed_writes::is_unstoppable;
use super::record::keep_status;

use super::{
    SpecDigest, WATCH_LAG, WorkloadRecord, Workloads, admission, milestones, typed_status,
};
use crate::budgets::Budgets;
use crate::catalog::Catalog;
use crate::groups::Groups;
use crate::jobs::Jobs;
use crate::limits::NamespaceLimits;
use crate::placement::topology_request;
use crate::pod_usage::PodUsage;
use crate::request::{Charger, PodRequest};
use crate::view::View;

/// The borrowed state that is needed to change a Workload's digest. The pods are given to each call, so that their
/// review can use an editor while it changes them.
pub(crate) struct WorkloadEditor<'a> {
    pub workloads: &'a mut Workloads,
    pub lifecycle: &'a mut Lifecycle,
    pub limits: &'a mut NamespaceLimits,
    pub context: &'a mut Context,
    pub catalog: &'a Catalog,
    pub budgets: &'a Budgets,
    pub jobs: &'a Jobs,
    pub groups: &'a Groups,
}

impl WorkloadEditor<'_> {
    pub fn view<'a>(&'a self, pod_usage: &'a PodUsage) -> View<'a> {
        let Self { workloads, lifecycle, limits, context, catalog, budgets, jobs, groups } = self;
        View { context, catalog, limits, budgets, lifecycle, workloads, jobs, groups, pod_usage }
    }

    /// Takes in a new version of a Workload.
    pub fn set(&mut self, name: &Name, workload: &Workload, spec: SpecDigest, pods: &PodUsage) {
        let (meta, status) =
            (Meta::of(&workload.metadata), self.as_counted(keep_status(&workload.status)));
        self.workloads.unlink(name);
        if let Some(controller) = spec.controlling_job() {
            self.workloads.link(name, controller);
        }
        let (old_status, was_active) = match self.workloads.records.get_mut(name) {
            Some(record) => {
                let was_active = record.spec.active;
                (Some(record.follow(meta, spec, status)), was_active)
            }
            None => {
                let job_deadline =
                    self.context.now.saturating_add(WATCH_LAG).unwrap_or(self.context.now);
                let record = WorkloadRecord::new(meta, spec, status, job_deadline);
                self.workloads.records.insert(name.clone(), Box::new(record));
                (None, true)
            }
        };
        if old_status.is_none() {
            self.note_past_run(name);
        }
        self.follow_version(name, old_status, was_active, pods);
    }

    /// Takes in a version of a Workload in which only the status is new.
    pub fn set_status(&mut self, name: &Name, status: Arc<WorkloadStatus>, pods: &PodUsage) {
        let status = self.as_counted(status);
        let record = self.record_mut(name);
        let (old_status, is_active) = (record.follow_status(status, false), record.spec.active);
        self.follow_version(name, Some(old_status), is_active, pods);
    }

    /// Tells the lifecycle how long a Workload ran that had finished when it was first seen.
    fn note_past_run(&mut self, name: &Name) {
        let record = &self.workloads.records[name];
        let since =
            |type_| Some(Second(record.true_condition(type_)?.last_transition_time.0.as_second()));
        let local_queue = || self.catalog.quotas().local_id(&record.spec.local_queue);
        if let Some(end) = since(FINISHED)
            && let Some(start) = since(ADMITTED)
            && self.lifecycle.is_shortest_first(local_queue())
        {
            let spec = self.spec_of(name);
            self.lifecycle.note_past_run(&spec, start, end);
        }
    }

    /// A status without what the feature gates turn off.
    fn as_counted(&self, mut status: Arc<WorkloadStatus>) -> Arc<WorkloadStatus> {
        if !status.reclaimable_pods.is_empty()
            && !self.catalog.configuration().is_on(Gate::ReclaimablePods)
        {
            Arc::make_mut(&mut status).reclaimable_pods.clear();
        }
        status
    }

    fn follow_version(
        &mut self,
        name: &Name,
        old_status: Option<Arc<WorkloadStatus>>,
        was_active: bool,
        pods: &PodUsage,
    ) {
        if self.workloads.milestones.is_some() && self.context.is_leading() {
            let reached = milestones::reached(self.view(pods), name, old_status.as_deref());
            self.workloads.milestones.get_or_insert_default().extend(reached);
        }
        let was_reserved = was_active && old_status.is_some_and(|it| it.is_true(QUOTA_RESERVED));
        if was_reserved || !self.context.is_leading() {
            return self.sync(name, pods);
        }
        let decided = self.held_admission(name, pods).cloned();
        self.sync(name, pods);
        if self.held_admission(name, pods) != decided.as_ref() {
            self.revoke_if_over_capacity(name);
        }
    }

    pub fn remove(&mut self, name: &Name) {
        self.workloads.unlink(name);
        self.retire(name);
        self.workloads.records.remove(name);
        self.context.work_queue.set_deadline(&name.key(Kind::Workload), None);
    }

    /// Tells the lifecycle what a Workload says, and what is known of its job and its pods.
    pub fn sync(&mut self, name: &Name, pods: &PodUsage) {
        let Some(record) = self.workloads.records.get_mut(name) else { return };
        record.apply_later_charges();
        if record.is_finished() {
            return self.retire(name);
        }
        let (view, record) = (self.view(pods), &*self.workloads.records[name]);
        // Nobody may ever release a deactivated Workload that has no job.
        let is_wanted = record.spec.active || record.spec.has_job() || record.spec.is_orphan;
        let holds_quota =
            record.reservation().is_some() && (is_wanted || view.pays_for_pods(name, record));
        let is_unstoppable = holds_quota && is_unstoppable(view, name, record);
        if holds_quota
            && view.job_of(record).is_none_or(|job| !job.is_suspended)
            && let Some(refusals) = &mut self.record_mut(name).refusals
        {
            refusals.note_start();
        }
        let spec = Spec { is_unstoppable, ..self.spec_of(name) };
        let record = &*self.workloads.records[name];
        let capacity = self.lifecycle.capacity_mut();
        let admission = record
            .reservation()
            .filter(|_| holds_quota)
            .map(|it| admission::read(capacity, it, record, &spec.shape));
        let status = typed_status::read(&record.status);
        if let Some(at) = record.back_in_queue_at(self.context.now) {
            self.context.work_queue.set_alarm(name.key(Kind::Workload), at);
        }
        match record.id {
            Some(id) => self.lifecycle.observe(id, spec, status, admission),
            None => {
                let id = self.lifecycle.add(Keeper::Object, spec, status, admission);
                self.record_mut(name).id = Some(id);
                self.workloads.names.insert(id, name.clone());
            }
        }
        self.workloads.changed.insert(name.clone());
    }

    /// Syncs Workloads after a change to something that they depend on.
    pub fn sync_all(&mut self, names: impl Iterator<Item = Name>, pods: &PodUsage) {
        for name in names {
            self.sync(&name, pods);
            self.context.mark(Kind::Workload, &name);
            self.context.mark_for_report(Kind::Workload, &name);
        }
    }

    /// What a Workload asks for, even if it has finished.
    pub fn shape_of(&mut self, name: &Name) -> Option<Shape> {
        self.workloads.contains(name).then(|| self.request(name).0)
    }

    /// Gives the Workloads of a WorkloadPriorityClass its new value.
    pub fn set_priority(&mut self, class: &PriorityClassRef, value: i32) {
        self.workloads.records.for_each_mut(|name, record| {
            if record.spec.priority_class.as_deref() == Some(class) {
                record.new_priority = Some(value);
                self.context.mark(Kind::Workload, name);
            }
        });
    }

    /// Charges each pod of a pod set at least this much, whether or not the queue has room.
    pub fn charge_more(&mut self, name: &Name, set: usize, each: &ResourceList, pods: &PodUsage) {
        if !each.is_empty() && self.record_mut(name).raise_least_charge(set, each) {
            self.sync(name, pods);
            self.context.mark(Kind::Workload, name);
        }
    }

    /// Like [`Self::charge_more`], but only if the queue has room. Returns whether it has.
    pub fn try_to_charge_more(
        &mut self,
        name: &Name,
        set: usize,
        each: &ResourceList,
        pods: &PodUsage,
    ) -> bool {
        let record = self.record_mut(name);
        let (id, had_unwritten) = (record.id, record.has_unwritten_charges);
        let before = record.spec.pod_sets[set].least_charge.clone();
        self.charge_more(name, set, each, pods);
        let has_room = !id.is_some_and(|id| self.lifecycle.is_over_capacity(id));
        if !has_room {
            let record = self.record_mut(name);
            (record.spec.pod_sets[set].least_charge, record.has_unwritten_charges) =
                (before, had_unwritten);
            self.sync(name, pods);
        }
        has_room
    }

    /// Evicts a Workload whose pods are larger than its queue has room for. It then waits with
    /// this charge for each pod of the pod set.
    pub fn evict_as_outgrown(&mut self, name: &Name, pod_set: &str, each: ResourceList, how: &str) {
        let (record, later) = (self.record_mut(name), (pod_set.to_owned(), each));
        if !later.1.is_empty() && !record.later_charges.contains(&later) {
            record.later_charges.push(later);
        }
        if let Some(id) = record.id {
            let message = format!("{how}, and the queue has no room for the difference");
            self.lifecycle.evict(id, Eviction::Outgrown(message));
        }
    }

    /// The digest of a Workload that is known to exist.
    pub(super) fn record_mut(&mut self, name: &Name) -> &mut WorkloadRecord {
        self.workloads.records.get_mut(name).expect("callers have just looked the Workload up")
    }

    fn held_admission<'a>(&'a self, name: &Name, pods: &'a PodUsage) -> Option<&'a Admission> {
        Some(&self.view(pods).reservation(name)?.admission)
    }

    /// Takes back a reservation that somebody else wrote, if its quota is in use. Nothing can stop a write that an
    /// earlier leader had already sent, and by now its quota may have gone to another workload. The same goes for the
    /// quota of a workload that is reactivated.
    fn revoke_if_over_capacity(&mut self, name: &Name) {
        if let Some(id) = self.workloads.id_of(name)
            && self.lifecycle.is_over_capacity(id)
        {
            self.lifecycle.evict(id, Eviction::Revoked);
        }
    }

    fn retire(&mut self, name: &Name) {
        if let Some(record) = self.workloads.records.get_mut(name)
            && let Some(id) = record.id.take()
        {
            if record.is_finished() {
                self.lifecycle.finish(id);
            } else {
                self.lifecycle.remove(id);
            }
            self.workloads.names.remove(id);
        }
        self.workloads.changed.insert(name.clone());
    }

    fn spec_of(&mut self, name: &Name) -> Spec {
        let (shape, unfit) = self.request(name);
        let (record, now) = (&*self.workloads.records[name], self.context.now);
        let spec = &record.spec;
        Spec {
            local_queue: self.catalog.quotas().local_id(&spec.local_queue),
            shape,
            priority: spec.priority.saturating_add(spec.priority_boost),
            created: Second(spec.created.as_second()),
            active: spec.active,
            is_deleting: record.meta.is_deleting,
            max_execution_seconds: spec.max_execution_seconds,
            run: spec.run.clone(),
            held_back: self.why_held_back(record).or(unfit).map(Box::new),
            outlasts_eviction: record.outlasts_its_pods(),
            is_unstoppable: false,
            postpones_reservation: record.refusals.as_ref().is_some_and(|it| it.is_set_aside(now)),
            is_in_doubt: self.context.is_in_doubt(Kind::Workload, name),
        }
    }

    /// The first reason in the Workload itself to keep it out of its queue.
    fn why_held_back(&self, record: &WorkloadRecord) -> Option<NotQueuedReason> {
        let (spec, status, quotas) = (&record.spec, &record.status, self.catalog.quotas());

        let has_remote_queue = || {
            let queue =
                quotas.cluster_queue_of(&spec.local_queue).and_then(|it| quotas.cluster_queue(it));
            queue.is_some_and(|it| quotas.references().has_multi_kueue_check(&it.spec))
        };
        Some(if record.is_on_hold() || status.is_true(WAITING_FOR_REPLACEMENT_PODS) {
            NotQueuedReason::OnHold
        } else if let Some(gates) = &spec.gated_by {
            NotQueuedReason::Gated((**gates).into())
        } else if let Some(problem) = &spec.problem {
            NotQueuedReason::Invalid((**problem).into())
        } else if let Some(feature) = spec.unsupported {
            NotQueuedReason::Unsupported(feature)
        } else if spec.pod_sets.iter().any(|set| set.needs.claims_devices) {
            NotQueuedReason::Unsupported("device claims")
        } else if spec.is_remote && !has_remote_queue() {
            NotQueuedReason::Unsupported("MultiKueue")
        } else {
            NotQueuedReason::BackingOff(Some(record.back_in_queue_at(self.context.now)?))
        })
    }

    /// What a Workload asks for, and any reason in that request to keep it out of its queue.
    fn request(&mut self, name: &Name) -> (Shape, Option<NotQueuedReason>) {
        let (record, quotas) = (&*self.workloads.records[name], self.catalog.quotas());
        let local_queue = &record.spec.local_queue;
        let group = self.lifecycle.queues().group_of(quotas.local_id(local_queue));
        let holds_in = record.reservation().map(|it| &*it.cluster_queue);
        let queue = holds_in.or_else(|| quotas.cluster_queue_of(local_queue));
        let (queue, capacity) =
            (queue.and_then(|it| quotas.queue_id(it)), self.lifecycle.capacity_mut());
        let mut charger = Charger::new(self.catalog, self.limits, capacity, local_queue, queue);
        let pod_sets = record.spec.pod_sets.iter().map(|set| {
            let mut asked = PodSet {
                name: set.name.clone(),
                count: record.needed_count(set),
                min_count: set.min_count,
                filter: set.needs.filter.clone(),
                topology_request: set.topology.as_deref().and_then(topology_request),
                group: set.topology.as_ref().and_then(|it| it.pod_set_group_name.clone()),
                ..PodSet::default()
            };
            let request = PodRequest {
                resources: &set.needs.resources,
                gpus: set.needs.gpus(),
                least_charge: set.least_charge.as_deref(),
                scope: record.makes_pods().then_some(&set.needs.scope),
                shares_gpus: false,
            };
            charger.charge(&mut asked, request);
            asked
        });
        let mut shape = Shape::in_group(pod_sets.collect(), group);
        if !record.may_evict(self.context.now) {
            shape = shape.without_preemption();
        }
        (self.workloads.shapes.share(shape), charger.why_not_queued())
    }
}
