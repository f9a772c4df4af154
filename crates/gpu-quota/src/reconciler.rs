//! The reconciler of GPUResourceQuotas and of the pods that they gate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, PodSchedulingGate};
use quotum_api::config::Configuration;
use quotum_api::meta::label;
use quotum_api::tensor_fusion::names::{CLAIM_PREFIX, GATE, HAS_QUOTA, LAST_VALID_SPEC};
use quotum_api::tensor_fusion::{Claim, GpuResourceQuota, QuotaStatus, Verdict};
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{
    Change, Context, Crd, Driver, Key, Meta, Name, Reconciler, Step, Verb, Watch,
};
use serde_json::{Map, Value, json};

use crate::GpuQuotaLedger;
use crate::namespace::{GateState, Reservation, Worker};
use crate::status::foreign_until;

/// How long a granted claim is kept. No request to an API server lasts longer.
const GRANT_LIFE: SignedDuration = SignedDuration::from_secs(65);
/// How long a refused claim is kept. The webhook has given up by then.
const REFUSAL_LIFE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone)]
pub(crate) struct QuotaRecord {
    pub meta: Meta,
    pub fault: Option<String>,
    pub status: QuotaStatus,
    /// The time until which the status is left to another controller that writes it.
    pub foreign_until: Option<Timestamp>,
    /// The annotations that are quotum's.
    annotations: BTreeMap<String, String>,
}

#[derive(Clone)]
struct GatedPod {
    meta: Meta,
    other_gates: Vec<PodSchedulingGate>,
    is_warned: bool,
}

/// Releases the pods that fit, answers claims, and keeps the quotas' objects current.
#[derive(Clone)]
pub struct GpuQuotaReconciler {
    pub(crate) ledger: GpuQuotaLedger,
    pub(crate) quotas: HashMap<Name, QuotaRecord>,
    /// Whether the webhook is registered. Without it, pods come ungated.
    pub(crate) has_webhook: bool,
    pods: HashMap<Name, GatedPod>,
    unwarned: BTreeSet<Name>,
    /// The namespaces, with whether each is labelled as having a quota.
    pub(crate) namespaces: HashMap<Arc<str>, bool>,
    is_needed: bool,
}

impl GpuQuotaReconciler {
    /// A driver that enforces GPUResourceQuotas or, without the webhook, only counts their use.
    pub fn driver(configuration: &Configuration, has_webhook: bool, now: Timestamp) -> Box<Driver> {
        let ledger = GpuQuotaLedger::new(&configuration.quotum.gpu_models);
        let (quotas, pods, unwarned, namespaces) = Default::default();
        Box::new(Driver::new(
            GpuQuotaReconciler {
                ledger,
                quotas,
                has_webhook,
                pods,
                unwarned,
                namespaces,
                is_needed: false,
            },
            now,
        ))
    }

    /// Charges a workload that has no object.
    pub fn set_reservation(&mut self, name: &Name, reservation: Reservation) {
        self.ledger.set_reservation(name, reservation);
    }
}

impl Reconciler for GpuQuotaReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Patch, PatchStatus};
        // These matter only once there is a quota, or a namespace says that there was one.
        let later = |kind| Watch::all(kind).when(self.is_needed);
        vec![
            Watch::all(Kind::GpuResourceQuota).crd(Crd::Prerequisite).writes(&[Patch, PatchStatus]),
            // A label shows the webhook which namespaces have a quota.
            Watch::all(Kind::Namespace).writes(&[Patch]),
            later(Kind::WorkloadProfile),
            later(Kind::ResourceFlavor),
            later(Kind::Node),
            later(Kind::Workload),
            later(Kind::Pod).writes(&[Patch]),
        ]
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        let name = &key.name;
        match object {
            Object::GpuResourceQuota(it) => self.set_quota(name, it, problem),
            Object::Pod(it) => self.set_pod(name, it),
            Object::Namespace(it) => {
                let is_labelled = label(&it.metadata, HAS_QUOTA) == Some("true");
                self.is_needed |= is_labelled;
                self.namespaces.insert(name.name.clone(), is_labelled);
                self.ledger.stale.insert(name.name.clone());
                context.mark(Kind::Namespace, name);
                return true;
            }
            _ => {}
        }
        let is_kept = self.ledger.observe(name, object, problem.is_some());
        if key.kind == Kind::Pod
            && let Some(worker) = self.ledger.worker_of(name)
        {
            context.work_queue.set_deadline(key, worker.overdue_at);
        }
        is_kept
    }

    fn forget(&mut self, key: &Key, _: &mut Context) {
        match key.kind {
            Kind::GpuResourceQuota => _ = self.quotas.remove(&key.name),
            Kind::Pod => _ = self.pods.remove(&key.name),
            Kind::Namespace => _ = self.namespaces.remove(&key.name.name),
            _ => {}
        }
        self.ledger.forget(key);
    }

    fn catch_up(&mut self, context: &mut Context) {
        self.ledger.reprice();
        while let Some(namespace) = self.ledger.stale.pop_first() {
            self.release_pods(&namespace, context);
            self.answer_claims(&namespace, context.now);
            for (quota, _) in self.ledger.rules.of(&namespace) {
                let name = Name::new(&namespace, quota);
                context.mark(Kind::GpuResourceQuota, &name);
                context.mark_for_report(Kind::GpuResourceQuota, &name);
            }
            context.mark(Kind::Namespace, &Name::global(&namespace));
        }
        while let Some(name) = self.unwarned.pop_first() {
            if let (Some(pod), Some((why, _))) =
                (self.pods.get_mut(&name), self.ledger.why_gated(&name))
            {
                pod.is_warned = true;
                context.warnings.push_back(pod.meta.warning(
                    name.key(Kind::Pod),
                    "GPUQuotaOrCapacityNotEnough",
                    why,
                ));
            }
        }
    }

    fn step(&mut self, key @ Key { kind, name }: &Key, context: &mut Context) -> Option<Step> {
        let patch = match kind {
            Kind::Pod => {
                let worker = self.ledger.worker_of(name)?;
                if worker.overdue_at.is_some_and(|at| at <= context.now) {
                    self.ledger.forget(key);
                    return None;
                }
                if worker.state != GateState::Charged {
                    return None;
                }
                let pod = self.pods.get(name)?;
                json!({"spec": {"schedulingGates": Some(&pod.other_gates).filter(|it| !it.is_empty())}})
            }
            Kind::Namespace => self.label(&name.name)?,
            _ => self.annotate(name, context)?,
        };
        Some(Change::Patch(patch).into())
    }

    fn report(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        (key.kind == Kind::GpuResourceQuota).then(|| self.status_step(&key.name, context.now))?
    }
}

impl GpuQuotaReconciler {
    fn set_quota(&mut self, name: &Name, quota: &GpuResourceQuota, problem: Option<&Problem>) {
        let mut annotations = quota.metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| key == LAST_VALID_SPEC || key.starts_with(CLAIM_PREFIX));
        let fault = problem.map(Problem::to_string).or_else(|| quota.spec.fault());
        let (meta, status) = (Meta::of(&quota.metadata), quota.status.clone());
        self.quotas.insert(
            name.clone(),
            QuotaRecord {
                meta,
                fault,
                status,
                foreign_until: foreign_until(&quota.metadata),
                annotations,
            },
        );
        self.is_needed = true;
    }

    /// Takes in a pod. One that is seen still gated is decided again, since no earlier write that releases it can take
    /// effect.
    fn set_pod(&mut self, name: &Name, pod: &Pod) {
        let is_warned = self.pods.remove(name).is_some_and(|it| it.is_warned);
        let gates = pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten();
        if gates.clone().any(|it| it.name == GATE) {
            let other_gates = gates.filter(|it| it.name != GATE).cloned().collect();
            self.pods.insert(
                name.clone(),
                GatedPod { meta: Meta::of(&pod.metadata), other_gates, is_warned },
            );
            if !is_warned {
                self.unwarned.insert(name.clone());
            }
        }
    }

    /// Releases the pods that fit. They are charged from now on, whatever becomes of the write.
    fn release_pods(&mut self, namespace: &str, context: &mut Context) {
        let released = self.ledger.release(namespace).pods;
        let Some(ledger) = self.ledger.by_namespace.get_mut(namespace) else { return };
        for pod in released {
            context.mark(Kind::Pod, &Name::new(namespace, &pod));
            let Some(worker) = ledger.remove(&pod) else {
                debug_assert!(false, "{pod} is released, and is not in the ledger");
                continue;
            };
            ledger.insert(pod, Worker { state: GateState::Charged, ..worker });
        }
    }

    fn answer_claims(&mut self, namespace: &Arc<str>, now: Timestamp) {
        let claims = self
            .ledger
            .rules
            .of(namespace)
            .flat_map(|(quota, it)| it.claims.iter().map(move |it| (quota, it)));
        let open = claims.filter(|(_, (_, claim))| claim.verdict.is_none() && now < end_of(claim));
        let mut open: Vec<_> =
            open.map(|(quota, (uid, claim))| (quota.clone(), uid.clone(), claim.clone())).collect();
        open.sort_by_key(|(.., claim)| claim.at);
        for (quota, uid, claim) in open {
            let verdict = Some(self.ledger.judge(namespace, &uid, &claim));
            self.ledger.edit_quotas(namespace, |all| {
                all.entry(quota)
                    .and_modify(|it| _ = it.claims.insert(uid, Claim { verdict, ..claim }));
            });
        }
    }

    /// The patch of the label that says that a namespace has a quota. The label stays while a pod is gated, so that a
    /// restart finds such pods.
    fn label(&self, namespace: &str) -> Option<Value> {
        let is_labelled = *self.namespaces.get(namespace)?;
        let has_gated_pods = || self.pods.keys().any(|it| *it.namespace == *namespace);
        let wanted = match self.ledger.rules.quotas.contains_key(namespace) {
            true => self.has_webhook || is_labelled,
            false => is_labelled && has_gated_pods(),
        };
        (wanted != is_labelled)
            .then(|| json!({"metadata": {"labels": {HAS_QUOTA: wanted.then_some("true")}}}))
    }

    fn annotate(&self, name: &Name, context: &mut Context) -> Option<Value> {
        let (record, limits) = (self.quotas.get(name)?, self.ledger.limits(name)?);
        let is_spent = |uid, claim: &Claim| {
            claim.verdict == Some(Verdict::Granted)
                && record.annotations.get(&format!("{CLAIM_PREFIX}{uid}"))
                    == Some(&json!(claim).to_string())
                && self.ledger.is_fulfilled(&name.namespace, uid, claim)
        };
        let claims = limits
            .claims
            .iter()
            .filter(|(uid, it)| context.now < end_of(it) && !is_spent(uid.as_str(), it));
        context.work_queue.set_deadline(
            &name.key(Kind::GpuResourceQuota),
            claims.clone().map(|(_, it)| end_of(it)).min(),
        );
        let mut wanted: BTreeMap<_, _> = claims
            .map(|(uid, it)| (format!("{CLAIM_PREFIX}{uid}"), json!(it).to_string()))
            .collect();
        wanted.extend(
            limits
                .spec
                .fault()
                .is_none()
                .then(|| (LAST_VALID_SPEC.into(), json!(limits.spec).to_string())),
        );
        let changed = record
            .annotations
            .keys()
            .chain(wanted.keys())
            .filter(|it| record.annotations.get(*it) != wanted.get(*it));
        let patch: Map<_, _> = changed.map(|key| (key.clone(), json!(wanted.get(key)))).collect();
        (!patch.is_empty()).then(|| json!({"metadata": {"annotations": patch}}))
    }
}

fn end_of(claim: &Claim) -> Timestamp {
    let life = if claim.verdict == Some(Verdict::Granted) { GRANT_LIFE } else { REFUSAL_LIFE };
    Timestamp::from_millisecond(claim.at)
        .and_then(|at| at.checked_add(life))
        .unwrap_or(Timestamp::MIN)
}
