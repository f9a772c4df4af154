//! What is kept of any pod that has not ended, and how one is stopped.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::{ADMISSION_GATE, TOPOLOGY_GATE, annotations, labels};
use quotum_api::meta::{annotation, created, label, overdue_at};
use quotum_api::pod::{has_ended, phase};
use quotum_api::tensor_fusion::Ask;
use quotum_engine::{Labels, PodSet};
use quotum_pods::{Limits, PodResources, ResourceList, mentions_gpu};
use quotum_reconcile::{Change, Event, Meta, Name, Step};

use crate::jobs::{Controller, NOT_QUEUED};

/// How long a terminating pod is waited for once its node is lost.
pub(super) const LOST_NODE_WAIT: SignedDuration = SignedDuration::from_secs(60);
/// Kubernetes' default grace period, which is the most that a pod gets if nothing pays for it.
const USUAL_GRACE_SECONDS: i64 = 30;
/// The age below which a pod has no work to save. Its grace period is one second, since zero would remove the object
/// while its containers still run.
const YOUNG: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PodSize {
    /// What the pod is charged, without amounts of zero.
    pub charge: ResourceList,
    pub accelerators: ResourceList,
    pub gpus: Option<Ask>,
    pub claims_devices: bool,
    /// The pod's node selector, if it has accelerators.
    pub node_selector: Labels,
}

impl PodSize {
    pub fn has_accelerators(&self) -> bool {
        self.gpus.is_some() || self.claims_devices || !self.accelerators.is_empty()
    }

    pub fn without_other_devices(&self) -> Self {
        let mut size = self.clone();
        size.accelerators.retain(|name, _| mentions_gpu(name));
        size
    }
}

#[derive(Clone)]
struct Deletion {
    overdue_at: Timestamp,
    grace_seconds: i64,
    node_lost_at: Option<Timestamp>,
}

/// What is wrong with a pod.
#[derive(Clone, PartialEq)]
pub(crate) enum Finding {
    /// Nothing pays for the pod. `reason` is the reason of the Event that says so.
    Unpaid { reason: &'static str, message: String },
    /// The pod's Workload has to give its quota back, and no controller has stopped it.
    Evicted,
    /// The pod may run outside the queues, though it looks as if it should not.
    NotQueued(&'static str),
}

#[derive(Clone)]
pub(super) struct PodDigest {
    pub meta: Meta,
    pub created: Timestamp,
    pub controller: Option<Controller>,
    /// The name of the Workload that started the pod, as its annotation gives it.
    pub started_by: Option<Arc<str>>,
    pub pod_set: Option<Box<str>>,
    pub names_a_queue: bool,
    pub size: Arc<PodSize>,
    pub node: Option<Arc<str>>,
    pub is_gated: bool,
    pub awaits_topology: bool,
    pub has_started: bool,
    grace_seconds: i64,
    deletion: Option<Deletion>,

    /// The Workload that the pod is compared with.
    pub workload: Option<Name>,
    /// The pod has been free to run under `workload`, and so stays with it while it holds quota.
    pub keeps_workload: bool,
    /// The pod's owners lead to `workload`, or it is one of the pods that are gated for that Workload.
    pub is_dependent: bool,
    /// The pod appeared or grew while this replica was leading, and has yet to be compared with its Workload.
    pub is_new: bool,
    /// What the pod asks of GPUs has been changed since it was created.
    pub is_edited: bool,
    /// The pod's controller has been changed or taken away.
    pub has_other_owner: bool,
    /// How the pod is larger than its queue has room for.
    pub outgrew: Option<Box<str>>,
    /// What is wrong with the pod, when that was found, and how long its own controller has to stop it.
    finding: Option<Box<(Finding, Timestamp, SignedDuration)>>,
    is_warned: bool,
}

impl PodDigest {
    /// The index of the pod set that the pod names, or else of the first.
    pub fn index_in(&self, sets: &[PodSet]) -> usize {
        sets.iter().position(|it| self.pod_set.as_deref() == Some(&it.name)).unwrap_or(0)
    }

    /// The digest of a pod that has not ended.
    pub fn of(pod: &Pod, configuration: &Configuration, is_new: bool) -> Option<Self> {
        let (meta, phase) = (&pod.metadata, phase(pod));
        if has_ended(phase) {
            return None;
        }
        let spec = pod.spec.as_ref()?;
        let resources = PodResources::of(spec).with_defaults(&Limits::default(), None);
        let mut size = PodSize {
            charge: resources.charge(&configuration.resources),
            accelerators: resources.accelerators(&configuration.resources),
            gpus: Ask::at_worst(meta, Some(spec)),
            claims_devices: spec.resource_claims.as_ref().is_some_and(|it| !it.is_empty()),
            node_selector: Labels::new(),
        };
        size.charge.retain(|_, amount| !amount.is_zero());
        if size.has_accelerators() {
            size.node_selector = spec.node_selector.clone().unwrap_or_default();
        }
        let has = |gate: &str| spec.scheduling_gates.iter().flatten().any(|it| it.name == gate);
        let node = spec.node_name.as_deref().filter(|it| !it.is_empty()).map(Arc::from);
        Some(Self {
            meta: Meta::of(meta),
            created: created(meta),
            controller: Controller::of(meta, configuration),
            started_by: annotation(meta, annotations::WORKLOAD).map(Into::into),
            pod_set: label(meta, labels::PODSET).map(Into::into),
            names_a_queue: label(meta, labels::QUEUE_NAME).is_some(),
            size: Arc::new(size),
            is_gated: has(ADMISSION_GATE),
            awaits_topology: has(TOPOLOGY_GATE),
            has_started: node.is_some() || phase == Some("Running"),
            node,
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(USUAL_GRACE_SECONDS),
            deletion: overdue_at(meta).map(|overdue_at| Deletion {
                overdue_at,
                grace_seconds: meta.deletion_grace_period_seconds.unwrap_or(0),
                node_lost_at: None,
            }),
            workload: None,
            keeps_workload: false,
            is_dependent: false,
            is_new,
            is_edited: false,
            has_other_owner: false,
            outgrew: None,
            finding: None,
            is_warned: false,
        })
    }

    /// Carries over what was worked out for an earlier version of the pod.
    pub fn follow(&mut self, old: Self) {
        if let (Some(new), Some(old)) = (&mut self.deletion, old.deletion) {
            new.node_lost_at = old.node_lost_at;
        }
        self.is_new = old.is_new || (self.is_new && self.size != old.size);
        self.is_edited = old.is_edited || self.size.gpus != old.size.gpus;
        // The webhook freezes the annotation only on pods that admission has started.
        if !old.is_gated {
            self.started_by = old.started_by;
        }
        self.has_other_owner = old.has_other_owner || self.controller != old.controller;
        (self.workload, self.keeps_workload) = (old.workload, old.keeps_workload);
        self.is_dependent = old.is_dependent;
        (self.outgrew, self.finding, self.is_warned) = (old.outgrew, old.finding, old.is_warned);
    }

    /// When a terminating pod is no longer waited for.
    pub fn given_up_at(&self) -> Option<Timestamp> {
        let Deletion { overdue_at, node_lost_at, .. } = *self.deletion.as_ref()?;
        let lost = node_lost_at.and_then(|it| it.checked_add(LOST_NODE_WAIT).ok());
        // The API server binds no pod that is being deleted.
        Some(if self.has_started {
            overdue_at.min(lost.unwrap_or(overdue_at))
        } else {
            Timestamp::MIN
        })
    }

    pub fn is_present(&self, now: Timestamp) -> bool {
        self.given_up_at().is_none_or(|at| now < at)
    }

    /// Whether the pod is no longer waited for, though it still counts in its Job's status.
    pub fn is_lost(&self, now: Timestamp) -> bool {
        self.has_started && !self.is_present(now)
    }

    pub fn set_node_lost(&mut self, is_lost: bool, now: Timestamp) {
        if let Some(deletion) = &mut self.deletion {
            deletion.node_lost_at = is_lost.then(|| deletion.node_lost_at.unwrap_or(now));
        }
    }

    /// Stores what is wrong with the pod. Returns whether anything is.
    pub fn set_finding(
        &mut self,
        finding: Option<(Finding, SignedDuration)>,
        now: Timestamp,
    ) -> bool {
        let old = self.finding.take();
        self.finding = finding.map(|(new, wait)| {
            let same =
                old.filter(|it| std::mem::discriminant(&it.0) == std::mem::discriminant(&new));
            Box::new((new, same.map_or(now, |it| it.1), wait))
        });
        self.finding.is_some()
    }

    /// The next moment at which the passing of time alone changes something for the pod.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.given_up_at().into_iter().chain(self.stop_time()).filter(|at| *at > now).min()
    }

    fn stop_time(&self) -> Option<Timestamp> {
        let (Some((_, found, wait)), None) = (self.finding.as_deref(), &self.deletion) else {
            return None;
        };
        found.saturating_add(*wait).ok()
    }

    pub fn step(
        &mut self,
        name: &Name,
        now: Timestamp,
        warnings: &mut VecDeque<Event>,
    ) -> Option<Step> {
        let (key, uid) = (name.key(Kind::Pod), self.meta.uid.to_string());
        let (grace_seconds, event) = match &self.finding.as_deref()?.0 {
            Finding::NotQueued(why) => {
                if !std::mem::replace(&mut self.is_warned, true) {
                    warnings.push_back(self.meta.warning(key, NOT_QUEUED, *why));
                }
                return None;
            }
            _ if self.stop_time().is_some_and(|at| at > now) => return None,
            Finding::Evicted if self.deletion.is_some() => return None,
            Finding::Evicted => {
                let message =
                    "Its Workload has to give its quota back, and nothing else stopped it";
                (None, self.meta.warning(key, "Stopped", message))
            }
            Finding::Unpaid { reason, message } => {
                let was_never_paid_for = self.is_new && self.outgrew.is_none();
                let is_young = was_never_paid_for || now.duration_since(self.created) < YOUNG;
                let most = if is_young { 1 } else { USUAL_GRACE_SECONDS };
                if self.deletion.as_ref().is_some_and(|it| it.grace_seconds <= most) {
                    return None;
                }
                (Some(self.grace_seconds.clamp(1, most)), self.meta.warning(key, reason, message))
            }
        };
        Some(Step::from(Change::DeletePod { uid, grace_seconds }).with_event(event))
    }
}
