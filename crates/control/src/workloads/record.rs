//! What is kept of a Workload.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use quotum_api::annotations::MANAGED_BY;
use quotum_api::config::Gate;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use quotum_api::kueue::names::controllers::MULTI_KUEUE;
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::kueue::{
    Admission, PodSetAssignment, PodSetTopologyRequest, PriorityClassRef, Workload, WorkloadStatus,
    parse_priority_boost,
};
use quotum_api::meta::{annotation, created, label};
use quotum_api::{Kind, Quantity};
use quotum_engine::WorkloadId;
use quotum_gpu_quota::{Reservation, reservation_of};
use quotum_lifecycle::RunSpec;
use quotum_pods::{ResourceList, combine};
use quotum_reconcile::{Key, Meta, Name, is_true};

use super::preemption::Preemption;
use super::refusals::Refusals;
use super::stored::Stored;
use super::{PendingReason, run_spec};
use crate::catalog::Catalog;
use crate::jobs::Request;
use crate::pods::{Needs, NeedsCache, PodSetInfo, read_charges};

#[derive(Clone)]
pub(crate) struct PodSetDigest {
    pub name: String,
    pub count: u32,
    pub min_count: Option<u32>,
    pub topology: Option<Box<PodSetTopologyRequest>>,
    pub needs: Arc<Needs>,
    /// The least that a pod is charged, where containers are added to the template.
    pub least_charge: Option<Box<ResourceList>>,
    /// What the job's template is restored to when the job is stopped. It is kept only where there is a job.
    pub info: Option<Box<PodSetInfo>>,
}

impl PodSetDigest {
    /// Raises the least charge, and returns whether that changed anything.
    fn raise_least_charge(&mut self, to: &ResourceList) -> bool {
        let old = self.least_charge.clone();
        combine(self.least_charge.get_or_insert_default(), to, Quantity::max);
        old != self.least_charge
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Owner {
    /// The Workload has no owner, or one that quotum does not start and stop.
    Unmanaged,
    Job {
        key: Box<Key>,
        uid: Box<str>,
    },
    /// Pods that are gated one by one. `group` is the Workload's own name. `pods` are sorted UIDs, and there are none if a parent
    /// owns it.
    Pods {
        group: Box<Name>,
        pods: Box<[String]>,
        has_parent: bool,
    },
}

impl Owner {
    fn of(
        name: &Name,
        owners: &[OwnerReference],
        kind_of: impl Fn(&OwnerReference) -> Option<Kind>,
    ) -> Self {
        let ours = owners.iter().filter_map(|it| Some((it, kind_of(it)?)));
        let mut pods: Vec<_> = ours
            .clone()
            .filter(|(_, kind)| *kind == Kind::Pod)
            .map(|(it, _)| it.uid.clone())
            .collect();
        pods.sort_unstable();
        let has_parent = ours.clone().any(|(_, kind)| kind.serving().is_some());
        match ours.clone().find(|(it, _)| it.controller == Some(true)) {
            _ if has_parent || !pods.is_empty() => {
                Self::Pods { group: Box::new(name.clone()), pods: pods.into(), has_parent }
            }
            Some((it, kind)) => Self::Job {
                key: Box::new(name.sibling(&it.name).key(kind)),
                uid: it.uid.as_str().into(),
            },
            None => Self::Unmanaged,
        }
    }
}

#[derive(Clone)]
pub(crate) struct SpecDigest {
    pub created: Timestamp,
    pub local_queue: Name,
    pub priority: i32,
    /// What an annotation adds to the priority.
    pub priority_boost: i32,
    pub priority_class: Option<Box<PriorityClassRef>>,
    pub active: bool,
    pub max_execution_seconds: Option<i32>,
    pub run: Option<Box<RunSpec>>,
    pub gated_by: Option<Box<str>>,
    /// A feature that the Workload needs and quotum lacks.
    pub unsupported: Option<&'static str>,
    /// The Workload's job is left to MultiKueue to run.
    pub is_remote: bool,
    /// The pod sets. They are a slice because a `Vec` would keep the allocation that the templates were decoded into.
    pub pod_sets: Box<[PodSetDigest]>,
    /// A later release wrote the Workload's pod charges, so they are left as they are.
    pub has_unreadable_charges: bool,
    pub owner: Owner,
    pub owner_references: Box<[OwnerReference]>,

    /// Its one owner is a pod that is in no group.
    pub is_for_one_pod: bool,

    pub job_uid_label: Option<Box<str>>,
    /// The Workload was made for a job that has since been deleted without its dependents.
    pub is_orphan: bool,
    /// What makes the Workload invalid.
    pub problem: Option<Box<str>>,
    pub(super) stored: Stored,
}

impl SpecDigest {
    pub fn new(
        name: &Name,
        workload: &Workload,
        problem: Option<String>,
        needs: &mut NeedsCache,
        catalog: &Catalog,
    ) -> Self {
        let Workload { metadata: meta, spec, .. } = workload;
        let (configuration, job_kinds) = (catalog.configuration(), catalog.job_kinds());
        let owners = meta.owner_references.as_deref().unwrap_or(&[]);
        let kind_of = |owner: &OwnerReference| {
            let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
            job_kinds.iter().copied().find(|it| it.name() == owner.kind && it.group() == group)
        };
        let owner = Owner::of(name, owners, kind_of);
        let unsupported = match owners.iter().find_map(|it| Kind::of(&it.api_version, &it.kind)) {
            Some(Kind::Custom(kind)) if kind.is_unsupported() => Some(kind.kind.as_str()),
            _ => (annotation(meta, annotations::ELASTIC_JOB) == Some("true"))
                .then_some("elastic jobs"),
        };
        let has_job = matches!(owner, Owner::Job { .. });
        let is_server = matches!(owner, Owner::Pods { has_parent: true, .. });
        let mut charges = read_charges(meta);
        let has_unreadable_charges = charges.is_none();
        let pod_sets = spec.pod_sets.iter().map(|set| PodSetDigest {
            least_charge: charges.as_mut().and_then(|it| it.remove(&set.name)).map(Box::new),
            needs: needs.of(&set.template),
            info: has_job.then(|| Box::new(PodSetInfo::of(&set.template))),
            name: set.name.clone(),
            count: set.count.try_into().unwrap_or(0),
            min_count: set.min_count.and_then(|count| count.try_into().ok()),
            topology: set.topology_request.clone().map(Box::new),
        });
        let if_on = |gate, key| {
            annotation(meta, key).filter(|it| !it.is_empty() && configuration.is_on(gate))
        };
        let gated_by = if_on(Gate::AdmissionGatedBy, annotations::ADMISSION_GATED_BY);
        let boost = if_on(Gate::PriorityBoost, annotations::PRIORITY_BOOST)
            .and_then(|it| parse_priority_boost(it).ok());
        // A backlog shares the name of its LocalQueue.
        let (local_queue, quotas) = (name.sibling(&spec.queue_name), catalog.quotas());
        Self {
            created: created(meta),
            local_queue: quotas
                .local_id(&local_queue)
                .map_or(local_queue, |it| quotas.local_name(it).clone()),
            priority: spec.priority.unwrap_or(0),
            priority_boost: boost.unwrap_or(0),
            priority_class: spec.priority_class_ref.clone().map(Box::new),
            active: spec.active,
            max_execution_seconds: spec.maximum_execution_time_seconds,
            run: run_spec::of_workload(meta, has_job, is_server).boxed(),
            gated_by: gated_by.map(Into::into),
            unsupported,
            is_remote: annotation(meta, MANAGED_BY) == Some(MULTI_KUEUE),
            pod_sets: pod_sets.collect(),
            has_unreadable_charges,
            owner,
            owner_references: owners.into(),
            is_for_one_pod: matches!(owners, [it] if it.kind == Kind::Pod.name() && it.api_version == "v1")
                && annotation(meta, annotations::IS_GROUP_WORKLOAD) != Some("true"),

            job_uid_label: label(meta, labels::JOB_UID).map(Into::into),
            is_orphan: owners.is_empty() && label(meta, labels::JOB_UID).is_some(),
            problem: problem.map(Into::into),
            stored: Stored::read(meta),
        }
    }

    pub fn run(&self) -> RunSpec {
        self.run.as_deref().copied().unwrap_or_default()
    }

    pub fn asks_for_gpus(&self) -> bool {
        self.pod_sets.iter().any(|set| set.needs.resources.gpus.is_some())
    }

    /// What the Workload holds of its namespace's GPU quotas, if it has this status.
    pub fn gpu_reservation(&self, status: &WorkloadStatus) -> Reservation {
        reservation_of(self.active, status, |name| {
            let set = self.pod_sets.iter().find(|it| it.name == name)?;
            Some((set.count, set.needs.gpus()?))
        })
    }

    pub fn uses_runtime_class(&self, class: &str) -> bool {
        self.pod_sets.iter().any(|set| set.needs.resources.runtime_class.as_deref() == Some(class))
    }

    /// Whether quotum starts and stops its pods.
    pub fn has_job(&self) -> bool {
        self.owner != Owner::Unmanaged
    }

    /// Whether the Workload has no controller yet, as when it was prebuilt for a job that has yet to adopt it.
    pub fn is_unowned(&self) -> bool {
        self.owner == Owner::Unmanaged && self.controller().is_none()
    }

    /// The owners that are neither its controller nor pods.
    pub fn other_owners(&self) -> impl Iterator<Item = &OwnerReference> {
        self.owner_references
            .iter()
            .filter(|it| it.controller != Some(true) && it.kind != Kind::Pod.name())
    }

    pub fn controller(&self) -> Option<&str> {
        self.owner_references.iter().find(|it| it.controller == Some(true)).map(|it| &*it.uid)
    }

    /// The UID of its controller, unless its pods are gated one by one.
    pub fn controlling_job(&self) -> Option<&str> {
        if matches!(self.owner, Owner::Pods { .. }) { None } else { self.controller() }
    }

    /// The UID of the one pod that it is for.
    pub fn lone_pod(&self) -> Option<&str> {
        self.controller().filter(|it| self.is_owned_by(it))
    }

    pub fn is_owned_by(&self, pod: &str) -> bool {
        matches!(&self.owner, Owner::Pods { pods, .. } if pods.binary_search_by(|it| it.as_str().cmp(pod)).is_ok())
    }
}

/// A status in the form that a digest keeps. Most of a backlog has no status yet, and shares an empty one.
pub(super) fn keep_status(status: &WorkloadStatus) -> Arc<WorkloadStatus> {
    static EMPTY: LazyLock<Arc<WorkloadStatus>> = LazyLock::new(Arc::default);
    if *status == **EMPTY { EMPTY.clone() } else { Arc::new(status.clone()) }
}

#[derive(Clone)]
pub(crate) struct WorkloadRecord {
    pub meta: Meta,
    pub spec: SpecDigest,
    pub status: Arc<WorkloadStatus>,
    /// The Workload's id in the lifecycle, until it has finished.
    pub id: Option<WorkloadId>,
    /// The time after which a job that has never been seen is taken not to exist. Watches can lag each other.
    pub job_deadline: Timestamp,
    /// The new value of the Workload's WorkloadPriorityClass, until its spec shows that value.
    pub(super) new_priority: Option<i32>,
    pub(super) preemption: Option<Box<Preemption>>,
    /// The Workload's pods have raised a least charge, and its annotation does not show that yet.
    pub(super) has_unwritten_charges: bool,
    /// Least charges that the queue had no room for, by pod set. They apply once the Workload has given its quota back,
    /// since until then they would take quota from others.
    pub(super) later_charges: Vec<(String, ResourceList)>,
    pub(super) refusals: Option<Box<Refusals>>,
    /// The Workload has been tried as the head of its queue since its message was last brought up to date.
    pub(super) was_tried: bool,
}

impl WorkloadRecord {
    pub(super) fn new(
        meta: Meta,
        spec: SpecDigest,
        status: Arc<WorkloadStatus>,
        job_deadline: Timestamp,
    ) -> Self {
        Self {
            meta,
            spec,
            status,
            id: None,
            job_deadline,
            preemption: None,
            new_priority: None,
            has_unwritten_charges: false,
            later_charges: Vec::new(),
            refusals: None,
            was_tried: false,
        }
    }

    pub fn true_condition(&self, type_: &str) -> Option<&Condition> {
        self.status.condition(type_).filter(is_true)
    }

    pub fn reservation(&self) -> Option<&Admission> {
        self.true_condition(QUOTA_RESERVED).and(self.status.admission.as_ref())
    }

    pub fn assignment(&self, pod_set: &str) -> Option<&PodSetAssignment> {
        self.reservation()?.pod_set_assignments.iter().find(|it| it.name == pod_set)
    }

    /// The pod set that pays for a pod: that of its role, or else any that needs just the same.
    pub fn pod_set_for(&self, pod: &Request) -> Option<&PodSetDigest> {
        let own = pod.pod_sets.first()?;
        let mut sets =
            self.spec.pod_sets.iter().filter(|set| set.needs.resources == own.needs.resources);
        sets.clone()
            .find(|set| set.name == own.name)
            .or_else(|| sets.find(|set| set.needs == own.needs))
    }

    /// Whether its pods are made only once it is admitted. Pods that exist while they wait were
    /// charged to a ResourceQuota when they were made.
    pub fn makes_pods(&self) -> bool {
        !matches!(self.spec.owner, Owner::Pods { .. })
    }

    /// Whether it has pods to start again after an eviction. Pods that were queued one by one are
    /// deleted, and only a parent is sure to make others.
    pub(super) fn outlasts_its_pods(&self) -> bool {
        !matches!(self.spec.owner, Owner::Pods { has_parent: false, .. })
    }

    /// Takes in a new status, and returns the old one.
    pub(super) fn follow_status(
        &mut self,
        status: Arc<WorkloadStatus>,
        has_new_spec: bool,
    ) -> Arc<WorkloadStatus> {
        self.new_priority.take_if(|priority| *priority == self.spec.priority);
        if let Some(refusals) = &mut self.refusals {
            refusals.note_version(status != self.status, has_new_spec);
        }
        std::mem::replace(&mut self.status, status)
    }

    /// Takes in a new version, and returns the old status.
    pub(super) fn follow(
        &mut self,
        meta: Meta,
        mut spec: SpecDigest,
        status: Arc<WorkloadStatus>,
    ) -> Arc<WorkloadStatus> {
        let has_new_spec = meta.generation != self.meta.generation;
        // Least charges that are still to be written carry over.
        if std::mem::take(&mut self.has_unwritten_charges) {
            for (new, old) in spec.pod_sets.iter_mut().zip(&self.spec.pod_sets) {
                if let Some(least) = &old.least_charge
                    && new.needs == old.needs
                {
                    self.has_unwritten_charges |= new.raise_least_charge(least);
                }
            }
        }
        (self.meta, self.spec) = (meta, spec);
        self.follow_status(status, has_new_spec)
    }

    /// Raises the least charge of a pod set's pods, and returns whether that changed anything.
    pub(super) fn raise_least_charge(&mut self, set: usize, each: &ResourceList) -> bool {
        let is_raised =
            self.spec.pod_sets.get_mut(set).is_some_and(|it| it.raise_least_charge(each));
        self.has_unwritten_charges |= is_raised;
        is_raised
    }

    pub(super) fn apply_later_charges(&mut self) {
        if self.reservation().is_some() {
            return;
        }
        for (name, each) in std::mem::take(&mut self.later_charges) {
            let set = self.spec.pod_sets.iter_mut().find(|it| it.name == name);
            self.has_unwritten_charges |= set.is_some_and(|it| it.raise_least_charge(&each));
        }
    }

    pub(super) fn may_evict(&self, now: Timestamp) -> bool {
        self.refusals.as_ref().is_none_or(|it| it.may_evict(now))
    }

    /// When the API server refused the Workload's admission or its start, if it may not evict others because of that.
    pub fn evicts_nobody_since(&self, now: Timestamp) -> Option<Timestamp> {
        self.refusals.as_ref().filter(|it| !it.may_evict(now)).map(|it| it.refused_at)
    }

    /// The time until which a refused write keeps the Workload out of its queue.
    pub(super) fn back_in_queue_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.refusals.as_ref()?.back_in_queue_at().filter(|at| *at > now)
    }

    pub fn may_be_annotated(&self) -> bool {
        !self.refusals.as_ref().is_some_and(|it| it.skips_annotation)
    }

    pub fn may_follow_run(&self, now: Timestamp) -> bool {
        !self.refusals.as_ref().is_some_and(|it| it.skips_run(now))
    }

    pub fn is_admitted(&self) -> bool {
        self.reservation().is_some() && self.status.is_true(ADMITTED)
    }

    /// Whether the controller of its job keeps it out of its queue.
    pub fn is_on_hold(&self) -> bool {
        self.status
            .condition(QUOTA_RESERVED)
            .is_some_and(|it| it.reason == PendingReason::ON_HOLD.name(true))
    }

    pub fn is_evicted(&self) -> bool {
        self.status.is_true(EVICTED)
    }

    pub fn is_finished(&self) -> bool {
        self.status.is_true(FINISHED)
    }

    /// Whether its job should be running.
    pub fn may_run(&self) -> bool {
        self.is_admitted() && self.spec.active && !self.is_evicted() && !self.meta.is_deleting
    }

    /// How many pods of a pod set may run on its reservation.
    pub fn paid_count(&self, set: &PodSetDigest) -> u32 {
        let Some(assignment) = self.assignment(&set.name) else { return 0 };
        self.status.charged_pods(assignment, set.count)
    }

    /// The pods of a pod set that still need quota.
    pub fn needed_count(&self, set: &PodSetDigest) -> u32 {
        self.status.needed_pods(&set.name, set.count)
    }
}
