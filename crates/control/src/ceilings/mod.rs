//! A namespace's quotas as ceilings in the engine, so that they and a queue's quota are one decision.

mod core;
mod price;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::config::Configuration;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM};
use quotum_api::tensor_fusion::{Claim, Measure, Rules, Verdict};
use quotum_api::{Kind, Object};
use quotum_engine::{Amount, Engine, LimitExceeded, LimitId, NamespaceLimit};

use self::core::CoreQuotas;
use crate::amounts::is_fraction;
use crate::gpu_quota::GpuQuotaLedger;
use crate::pods::Footprint;
use crate::{Control, Explanation, Key, Name, QuotaFigures, Reason, to_quantity};

/// What one ceiling limits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// The lowest of a namespace's GPUResourceQuotas.
    Gpus(Arc<str>, Measure),
    /// A ResourceQuota, and a key of its `spec.hard`.
    Core(Name, String),
}

#[derive(Default)]
struct Ids {
    by_subject: BTreeMap<Subject, LimitId>,
    subjects: HashMap<LimitId, Subject>,
}

impl Ids {
    fn of(&mut self, subject: Subject, engine: &mut Engine) -> LimitId {
        *self.by_subject.entry(subject).or_insert_with_key(|subject| {
            let id = engine.add_limit();
            self.subjects.insert(id, subject.clone());
            id
        })
    }
}

pub(crate) struct Ceilings {
    ledger: GpuQuotaLedger,
    core: CoreQuotas,
    ids: Ids,
    /// Pods or Nodes bear on some ceiling or price.
    pub need_machines: bool,
}

impl Ceilings {
    pub fn new(configuration: &Configuration) -> Self {
        let ledger = GpuQuotaLedger::new(&configuration.quotum.gpu_models);
        Self { ledger, core: CoreQuotas::default(), ids: Ids::default(), need_machines: false }
    }

    pub fn bind(&self, namespace: &str) -> bool {
        self.ledger.rules.quotas.contains_key(namespace) || self.core.of(namespace).next().is_some()
    }

    pub fn are_stale(&self) -> bool {
        self.need_machines && (self.ledger.is_stale() || !self.core.stale.is_empty())
    }

    pub fn names(&self, kind: Kind) -> impl Iterator<Item = Name> {
        self.ledger.names(kind).into_iter().chain(self.core.names(kind))
    }

    pub fn describe(
        &self,
        LimitExceeded { id, request, used, limit, .. }: &LimitExceeded,
    ) -> String {
        let label = self.label(*id);
        let [request, used, limit] = [request, used, limit].map(|it| to_quantity(&label.unit, *it));
        let CeilingLabel { quota, measure, .. } = label;
        format!(
            "insufficient namespace quota for {measure} in {quota}, {request} needed with {used} of {limit} in use"
        )
    }

    fn label(&self, id: LimitId) -> CeilingLabel {
        match &self.ids.subjects[&id] {
            Subject::Gpus(namespace, measure) => {
                let name =
                    self.ledger.rules.ceiling(namespace, *measure).map_or("", |(_, name)| name);
                let unit = [TFLOPS, VRAM, TFLOPS, VRAM, "pods"][*measure as usize].into();
                CeilingLabel {
                    quota: Name::new(namespace, name).key(Kind::GpuResourceQuota),
                    measure: measure.name().into(),
                    unit,
                }
            }
            Subject::Core(name, key) => {
                let unit = Footprint::resource_of(key).unwrap_or(key).into();
                CeilingLabel { quota: name.key(Kind::ResourceQuota), measure: key.clone(), unit }
            }
        }
    }
}

pub struct CeilingLabel {
    pub quota: Key,
    /// As the quota calls it.
    pub measure: String,
    /// The resource in whose terms its amounts are.
    pub unit: String,
}

impl Control {
    pub(crate) fn observe_for_ceilings(&mut self, name: &Name, object: &Object, has_flaw: bool) {
        let Ceilings { ledger, core, need_machines, .. } = &mut self.ceilings;
        let spec = |ledger: &GpuQuotaLedger| ledger.limits(name).map(|it| it.spec.clone());
        let before = (object.kind() == Kind::GpuResourceQuota).then(|| spec(ledger));
        ledger.observe(name, object, has_flaw);
        let have_changed = match object {
            Object::GpuResourceQuota(_) => before != Some(spec(ledger)),
            Object::WorkloadProfile(_) => *need_machines,
            Object::ResourceQuota(quota) => core.set_quota(name, Some(quota)),
            Object::Pod(pod) => return core.set_pod(name, Some(pod)),
            Object::Workload(_) => return core.note_change(&name.namespace),
            Object::ClusterQueue(queue) => {
                let mut covered =
                    queue.spec.resource_groups.iter().flat_map(|it| &it.covered_resources);
                return *need_machines |= covered.any(|it| is_fraction(it));
            }
            _ => false,
        };
        if have_changed {
            *need_machines = true;
            self.sync_workloads_in(&name.namespace, |_| true);
        }
    }

    pub(crate) fn forget_for_ceilings(&mut self, key: &Key) {
        let (Ceilings { ledger, core, .. }, name) = (&mut self.ceilings, &key.name);
        ledger.forget(key);
        match key.kind {
            Kind::Pod => return core.set_pod(name, None),
            Kind::Workload => return core.note_change(&name.namespace),
            Kind::ResourceQuota => _ = core.set_quota(name, None),
            Kind::GpuResourceQuota | Kind::WorkloadProfile => {}
            _ => return,
        }
        self.sync_workloads_in(&name.namespace, |_| true);
    }

    /// Tells the engine what is taken under each ceiling by anything but its workloads.
    pub(crate) fn review_ceilings(&mut self) {
        if !self.ceilings.need_machines {
            return;
        }
        if self.ceilings.ledger.reprice() {
            self.sync_workloads_with_gpus();
        }
        let Self { ceilings: Ceilings { ledger, core, ids, .. }, engine, workloads, .. } = self;
        while let Some(namespace) = ledger.stale.pop_first() {
            let release = ledger.release(&namespace);
            let is_known =
                |workload: &str| workloads.contains_key(&Name::new(&namespace, workload));
            let foreign = ledger.foreign(&namespace, is_known) + release.unpaid;
            for measure in Measure::ALL {
                if let Some((limit, _)) = ledger.rules.ceiling(&namespace, measure) {
                    let id = ids.of(Subject::Gpus(namespace.clone(), measure), engine);
                    engine.set_limit(
                        id,
                        NamespaceLimit {
                            limit: Amount::new(limit),
                            foreign: Amount::new(foreign[measure]),
                            is_contended: release.is_contended,
                        },
                    );
                }
            }
        }
        while let Some(namespace) = core.stale.pop_first() {
            let draws = |workload: &str| {
                workloads.get(&Name::new(&namespace, workload)).is_some_and(|it| it.makes_pods())
            };
            core.review(&namespace, draws, |quota, key, ceiling| {
                let id = ids.of(Subject::Core(quota.clone(), key.into()), engine);
                engine.set_limit(id, ceiling);
            });
        }
    }

    /// What a new GPU pod is judged by. It is the same allocation for as long as it is the same.
    pub fn gpu_rules(&mut self) -> &Arc<Rules> {
        self.review_ceilings();
        &self.ceilings.ledger.rules
    }

    pub fn ceiling_label(&self, id: LimitId) -> CeilingLabel {
        self.ceilings.label(id)
    }

    pub fn gpu_quotas(&self) -> impl Iterator<Item = QuotaFigures<'_>> {
        self.ceilings.ledger.figures()
    }

    /// What the gate would answer now.
    pub fn judge_claim(&self, namespace: &str, uid: &str, claim: &Claim) -> Verdict {
        self.ceilings.ledger.judge(namespace, uid, claim)
    }

    /// Absent unless the pod waits for its namespace's GPU quota, and for nothing else.
    pub fn explain_gated_pod(&self, pod: &Name) -> Option<Explanation> {
        let (message, is_hopeless) = self.ceilings.ledger.why_gated(pod)?;
        Some(Explanation {
            reason: if is_hopeless { Reason::NeverFits } else { Reason::NoRoom },
            message,
        })
    }
}
