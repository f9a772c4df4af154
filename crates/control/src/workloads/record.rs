//! What is kept of a Workload.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::kueue::{
    Admission, PodSetTopologyRequest, PriorityClassRef, WorkloadSpec, WorkloadStatus,
};
use quotum_engine::{Placement, QueueId, Shape, WorkloadId};

use super::bar::Bar;
use super::eviction::Eviction;
use crate::conditions::is_true;
use crate::meta::{Meta, annotation, created, label};
use crate::pods::{Needs, NeedsCache, Steering};
use crate::{Name, tally};

pub(crate) struct PodSetDigest {
    pub name: String,
    pub count: u32,
    pub min_count: Option<u32>,
    pub topology: Option<Box<PodSetTopologyRequest>>,
    pub needs: Arc<Needs>,
    /// Only where there is a Job to restore.
    pub steering: Option<Box<Steering>>,
}

pub(crate) struct OwningJob {
    pub name: Name,
    pub uid: Box<str>,
}

pub(crate) struct SpecDigest {
    pub created: Timestamp,
    pub local_queue: Name,
    pub priority: i32,
    pub priority_class: Option<PriorityClassRef>,
    pub active: bool,
    pub max_execution_seconds: Option<i32>,
    pub gated_by: Option<String>,
    pub is_elastic: bool,
    pub pod_sets: Vec<PodSetDigest>,
    pub job: Option<OwningJob>,
    pub job_uid_label: Option<Box<str>>,
    /// It was made for a job that has since been deleted without its dependents.
    pub is_orphan: bool,
    pub flaw: Option<String>,
}

impl SpecDigest {
    pub fn new(
        name: &Name,
        meta: &ObjectMeta,
        spec: WorkloadSpec,
        flaw: Option<String>,
        needs: &mut NeedsCache,
    ) -> Self {
        let owners = meta.owner_references.as_deref().unwrap_or(&[]);
        let job = (owners.iter().filter(|it| it.controller == Some(true)))
            .find(|it| Kind::of(&it.api_version, &it.kind) == Some(Kind::Job))
            .map(|it| OwningJob { name: name.sibling(&it.name), uid: it.uid.as_str().into() });
        let pod_sets = spec.pod_sets.into_iter().map(|set| PodSetDigest {
            needs: needs.of(&set.template),
            steering: job.as_ref().map(|_| Box::new(Steering::of(&set.template))),
            name: set.name,
            count: set.count.try_into().unwrap_or(0),
            min_count: set.min_count.and_then(|count| count.try_into().ok()),
            topology: set.topology_request.map(Box::new),
        });
        let gated_by =
            annotation(meta, annotations::ADMISSION_GATED_BY).filter(|it| !it.is_empty());
        Self {
            created: created(meta),
            local_queue: name.sibling(&spec.queue_name),
            priority: spec.priority.unwrap_or(0),
            priority_class: spec.priority_class_ref,
            active: spec.active,
            max_execution_seconds: spec.maximum_execution_time_seconds,
            gated_by: gated_by.map(Into::into),
            is_elastic: annotation(meta, annotations::ELASTIC_JOB) == Some("true"),
            pod_sets: pod_sets.collect(),
            job,
            job_uid_label: label(meta, labels::JOB_UID).map(Into::into),
            is_orphan: owners.is_empty() && label(meta, labels::JOB_UID).is_some(),
            flaw,
        }
    }
}

pub(crate) struct WorkloadRecord {
    pub meta: Meta,
    pub spec: SpecDigest,
    pub status: WorkloadStatus,
    /// Absent once it has finished.
    pub id: Option<WorkloadId>,
    /// When a Job that has never been seen is taken not to exist. Watches can lag each other.
    pub job_deadline: Timestamp,
    pub(super) bar: Option<Bar>,
    /// What it waits as. It stays after the engine reserves, until the status shows that.
    pub(super) request: Option<(QueueId, Shape)>,
    /// Decided, and not yet seen in the status.
    pub(super) reserving: bool,
    pub eviction: Option<Box<Eviction>>,
    /// New placements that are charged and not yet seen in the status, and the hosts they replace.
    pub mended: Option<Box<(Arc<[Placement]>, String)>>,
    pub new_priority: Option<i32>,
    /// The store refused its reservation, so it stays out of line until then.
    pub(super) refused_until: Option<Timestamp>,
    /// It has been a head since its message was last brought up to date.
    pub(super) was_tried: bool,
    pub counted: Option<tally::Entry>,
}

impl WorkloadRecord {
    pub fn new(
        meta: Meta,
        spec: SpecDigest,
        status: WorkloadStatus,
        job_deadline: Timestamp,
    ) -> Self {
        Self {
            meta,
            spec,
            status,
            id: None,
            job_deadline,
            bar: None,
            request: None,
            reserving: false,
            eviction: None,
            mended: None,
            new_priority: None,
            refused_until: None,
            was_tried: false,
            counted: None,
        }
    }

    pub fn true_condition(&self, type_: &str) -> Option<&Condition> {
        self.status.condition(type_).filter(is_true)
    }

    pub fn reservation(&self) -> Option<&Admission> {
        self.status.admission.as_ref().filter(|_| self.status.is_true(QUOTA_RESERVED))
    }

    pub fn is_admitted(&self) -> bool {
        self.reservation().is_some() && self.status.is_true(ADMITTED)
    }

    pub fn is_evicted(&self) -> bool {
        self.status.is_true(EVICTED)
    }

    pub fn is_finished(&self) -> bool {
        self.status.is_true(FINISHED)
    }

    /// An eviction has been decided, and is yet to be seen in the status.
    pub fn is_doomed(&self) -> bool {
        self.eviction.is_some()
    }

    /// Whether its job should be running.
    pub fn may_run(&self) -> bool {
        self.is_admitted() && self.spec.active && !self.is_evicted() && !self.meta.is_deleting
    }

    /// The pods of a pod set that still need quota.
    pub fn needed_count(&self, set: &PodSetDigest) -> u32 {
        let reclaimable = self.status.reclaimable_pods.iter().find(|it| it.name == set.name);
        set.count.saturating_sub(reclaimable.map_or(0, |it| it.count.try_into().unwrap_or(0)))
    }
}
