//! A namespace's quotas as limits in the engine, so that they and a queue's quota are one decision.

mod charge;
mod core;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::config::Configuration;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM};
use quotum_api::tensor_fusion::{Claim, Measure, Rules, Verdict};
use quotum_api::{Kind, Object};
use quotum_engine::{Amount, LimitExceeded, LimitId, NamespaceLimit};
use quotum_gpu_quota::{GpuQuotaLedger, QuotaFigures, Reservation};
use quotum_lifecycle::Capacity;
use quotum_reconcile::{Key, Name};

use self::core::CoreQuotas;
use crate::amounts::is_fraction;
use crate::catalog::Affected;
use crate::pods::Footprint;
use crate::workloads::Workloads;
use crate::{Explanation, WaitReason, to_quantity};

/// What one limit is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// The lowest of a namespace's GPUResourceQuotas.
    Gpus(Arc<str>, Measure),
    /// A ResourceQuota, and a key of its `spec.hard`.
    Core(Name, String),
}

#[derive(Clone, Default)]
struct Ids {
    by_subject: BTreeMap<Subject, LimitId>,
    subjects: HashMap<LimitId, Subject>,
}

impl Ids {
    fn of(&mut self, subject: Subject, capacity: &mut Capacity) -> LimitId {
        *self.by_subject.entry(subject).or_insert_with_key(|subject| {
            let id = capacity.add_limit();
            self.subjects.insert(id, subject.clone());
            id
        })
    }
}

#[derive(Clone)]
pub struct NamespaceLimits {
    ledger: GpuQuotaLedger,
    core: CoreQuotas,
    ids: Ids,
    /// Some limit or charge depends on Pods or Nodes.
    needs_nodes: bool,
}

impl NamespaceLimits {
    pub(crate) fn new(configuration: &Configuration) -> Self {
        let ledger = GpuQuotaLedger::new(&configuration.quotum.gpu_models);
        Self { ledger, core: CoreQuotas::default(), ids: Ids::default(), needs_nodes: false }
    }

    pub(crate) fn needs_nodes(&self) -> bool {
        self.needs_nodes
    }

    /// Whether [`Self::review`] has anything to do.
    pub(crate) fn are_stale(&self) -> bool {
        self.needs_nodes && (self.ledger.is_stale() || !self.core.stale.is_empty())
    }

    /// Takes in an object of any kind, or its deletion. Returns what has to be looked at again.
    pub(crate) fn set(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        is_invalid: bool,
    ) -> Option<Affected> {
        let (Self { ledger, core, needs_nodes, .. }, name) = (self, &key.name);
        let spec = |ledger: &GpuQuotaLedger| ledger.limits(name).map(|it| it.spec.clone());
        let before = (key.kind == Kind::GpuResourceQuota).then(|| spec(ledger));
        match object {
            Some(object) => _ = ledger.observe(name, object, is_invalid),
            None => ledger.forget(key),
        }
        let have_changed = match (key.kind, object) {
            (Kind::GpuResourceQuota, _) => before != Some(spec(ledger)),
            (Kind::WorkloadProfile, _) => *needs_nodes,
            (_, Some(Object::ResourceQuota(quota))) => core.set_quota(name, Some(quota)),
            (Kind::ResourceQuota, _) => core.set_quota(name, None),
            (_, Some(Object::Pod(pod))) => {
                core.set_pod(name, Some(pod));
                false
            }
            (Kind::Pod, _) => {
                core.set_pod(name, None);
                false
            }
            (Kind::Workload, _) => {
                core.note_change(&name.namespace);
                false
            }
            (_, Some(Object::ClusterQueue(queue))) => {
                let mut covered =
                    queue.spec.resource_groups.iter().flat_map(|it| &it.covered_resources);
                *needs_nodes |= covered.any(|it| is_fraction(it));
                false
            }
            _ => false,
        };
        *needs_nodes |= have_changed;
        have_changed.then(|| Affected::WorkloadsInNamespace(name.namespace.clone()))
    }

    /// Takes in what a Workload holds, where nothing else about it has changed.
    pub(crate) fn set_reservation(&mut self, workload: &Name, reservation: Reservation) {
        self.ledger.set_reservation(workload, reservation);
        self.core.note_change(&workload.namespace);
    }

    /// Charges a row, as its Workload would be if it had one.
    pub(crate) fn set_row_reservation(&mut self, name: &Name, reservation: Reservation) {
        self.ledger.set_reservation(name, reservation);
    }

    /// Whether what a GPU is charged has changed since the last call, as when a larger model appears.
    pub(crate) fn have_charges_changed(&mut self) -> bool {
        self.needs_nodes && self.ledger.reprice()
    }

    /// Tells the engine each limit, and how much of it is used by anything other than the engine's workloads.
    pub(crate) fn review(&mut self, workloads: &Workloads, capacity: &mut Capacity) {
        let Self { ledger, core, ids, needs_nodes: true } = self else { return };
        while let Some(namespace) = ledger.stale.pop_first() {
            let release = ledger.release(&namespace);
            let is_known = |workload: &str| workloads.contains(&Name::new(&namespace, workload));
            let foreign = ledger.foreign(&namespace, is_known) + release.unpaid;
            for measure in Measure::ALL {
                if let Some((limit, _)) = ledger.rules.ceiling(&namespace, measure) {
                    let id = ids.of(Subject::Gpus(namespace.clone(), measure), capacity);
                    let (limit, foreign) = (Amount::new(limit), Amount::new(foreign[measure]));
                    capacity.set_limit(
                        id,
                        NamespaceLimit { limit, foreign, is_contended: release.is_contended },
                    );
                }
            }
        }
        while let Some(namespace) = core.stale.pop_first() {
            let is_charged = |workload: &str| {
                workloads.get(&Name::new(&namespace, workload)).is_some_and(|it| it.makes_pods())
            };
            core.review(&namespace, is_charged, |quota, key, limit| {
                let id = ids.of(Subject::Core(quota.clone(), key.into()), capacity);
                capacity.set_limit(id, limit);
            });
        }
    }

    pub(crate) fn gpu_rules(&self) -> &Arc<Rules> {
        &self.ledger.rules
    }

    pub fn gpu_quotas(&self) -> impl Iterator<Item = QuotaFigures<'_>> {
        self.ledger.figures()
    }

    /// What the GPU quota's webhook would answer now.
    pub fn judge_claim(&self, namespace: &str, uid: &str, claim: &Claim) -> Verdict {
        self.ledger.judge(namespace, uid, claim)
    }

    /// Why a pod waits, if that is for its namespace's GPU quota and for nothing else.
    pub fn explain_gated_pod(&self, pod: &Name) -> Option<Explanation> {
        let (message, never_fits) = self.ledger.why_gated(pod)?;
        Some(Explanation::new(WaitReason::GpuQuota { never_fits }, message))
    }

    pub(crate) fn describe(
        &self,
        LimitExceeded { id, request, used, limit, .. }: &LimitExceeded,
    ) -> String {
        let label = self.label(*id);
        let [request, used, limit] = [request, used, limit].map(|it| to_quantity(&label.unit, *it));
        let LimitLabel { quota, measure, .. } = label;
        format!(
            "insufficient namespace quota for {measure} in {quota}, {request} needed with {used} of {limit} in use"
        )
    }

    pub fn label(&self, id: LimitId) -> LimitLabel {
        match &self.ids.subjects[&id] {
            Subject::Gpus(namespace, measure) => {
                let name =
                    self.ledger.rules.ceiling(namespace, *measure).map_or("", |(_, name)| name);
                let unit = [TFLOPS, VRAM, TFLOPS, VRAM, "pods"][*measure as usize].into();
                LimitLabel {
                    quota: Name::new(namespace, name).key(Kind::GpuResourceQuota),
                    measure: measure.name().into(),
                    unit,
                }
            }
            Subject::Core(name, key) => {
                let unit = Footprint::resource_of(key).unwrap_or(key).into();
                LimitLabel { quota: name.key(Kind::ResourceQuota), measure: key.clone(), unit }
            }
        }
    }
}

pub struct LimitLabel {
    pub quota: Key,
    /// What is limited, as the quota calls it.
    pub measure: String,
    /// The resource in whose units the amounts of the limit are.
    pub unit: String,
}
