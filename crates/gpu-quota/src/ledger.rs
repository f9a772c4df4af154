//! What each namespace is charged, from the objects alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::Pod;
use quotum_api::kueue::names::conditions::{FINISHED, QUOTA_RESERVED};
use quotum_api::kueue::names::{ADMISSION_GATE, TOPOLOGY_GATE, annotations};
use quotum_api::kueue::{Workload, WorkloadStatus};
use quotum_api::meta::{annotation, created, overdue_at};
use quotum_api::pod::{has_ended, phase};
use quotum_api::tensor_fusion::names::{CLAIM_PREFIX, GATE, LAST_VALID_SPEC};
use quotum_api::tensor_fusion::{
    Ask, Claim, Gpu, GpuModel, GpuResourceQuota, Limits, Measure, QuotaSpec, Rules, Size, Usage,
    WorkloadProfile, model_in,
};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};

use crate::namespace::{Charge, GateState, NamespaceLedger, Reservation, Worker};

/// The GPU quotas, and the pods and Workloads that are charged to them.
#[derive(Clone)]
pub struct GpuQuotaLedger {
    pub rules: Arc<Rules>,
    pub(crate) by_namespace: HashMap<Arc<str>, NamespaceLedger>,
    node_models: HashMap<Arc<str>, Arc<str>>,
    /// How many Nodes have each model.
    node_counts: BTreeMap<Arc<str>, usize>,
    flavor_models: HashMap<Arc<str>, Arc<str>>,
    /// Whether a charge may have changed although its pod has not.
    are_charges_stale: bool,
    /// Namespaces in which something has changed.
    pub stale: BTreeSet<Arc<str>>,
    arrivals: u64,
}

/// The use of one quota, for metrics.
pub struct QuotaFigures<'a> {
    pub name: Name,
    pub spec: &'a QuotaSpec,
    pub used: Usage,
    pub gated_pods: usize,
}

impl GpuQuotaLedger {
    pub fn new(models: &[GpuModel]) -> Self {
        let (by_namespace, node_models, flavor_models, stale) = Default::default();
        let rules = Arc::new(Rules::new(models));
        Self {
            rules,
            by_namespace,
            node_models,
            node_counts: BTreeMap::new(),
            flavor_models,
            are_charges_stale: false,
            stale,
            arrivals: 0,
        }
    }

    /// Takes in an object, and returns whether anything of it is kept.
    pub fn observe(&mut self, name: &Name, object: &Object, has_problem: bool) -> bool {
        match object {
            Object::GpuResourceQuota(it) => self.set_quota(name, Some(it), has_problem),
            Object::WorkloadProfile(it) => self.set_profile(name, Some(it)),
            Object::Pod(it) => self.set_pod(name, Some(it)),
            Object::Workload(it) => self.set_reservation(name, reservation(it)),
            Object::Node(it) => {
                self.set_model(Kind::Node, name, it.metadata.labels.as_ref().and_then(model_in))
            }
            Object::ResourceFlavor(it) => {
                self.set_model(Kind::ResourceFlavor, name, model_in(&it.spec.node_labels))
            }
            _ => false,
        }
    }

    pub fn forget(&mut self, Key { kind, name }: &Key) {
        match kind {
            Kind::GpuResourceQuota => self.set_quota(name, None, false),
            Kind::WorkloadProfile => self.set_profile(name, None),
            Kind::Pod => self.set_pod(name, None),
            Kind::Workload => self.set_reservation(name, Reservation::new()),
            Kind::Node | Kind::ResourceFlavor => self.set_model(*kind, name, None),
            _ => false,
        };
    }

    pub fn limits(&self, quota: &Name) -> Option<&Limits> {
        self.rules.quotas.get(&quota.namespace)?.get(&quota.name)
    }

    pub(crate) fn edit_quotas(
        &mut self,
        namespace: &Arc<str>,
        edit: impl FnOnce(&mut BTreeMap<Arc<str>, Limits>),
    ) {
        let all = &mut Arc::make_mut(&mut self.rules).quotas;
        let own = Arc::make_mut(all.entry(namespace.clone()).or_default());
        edit(own);
        if own.is_empty() {
            all.remove(namespace);
        }
    }

    fn set_quota(
        &mut self,
        name: &Name,
        quota: Option<&GpuResourceQuota>,
        has_problem: bool,
    ) -> bool {
        let old = self.limits(name);
        let new = quota.map(|it| in_force(it, has_problem, old));
        if new.as_ref() != old {
            // Defaults bear on what a Workload reserves.
            self.are_charges_stale |=
                new.as_ref().map(|it| &it.spec.single) != old.map(|it| &it.spec.single);
            self.edit_quotas(&name.namespace, |all| {
                all.remove(&name.name);
                all.extend(new.map(|it| (name.name.clone(), it)));
            });
        }
        self.stale.insert(name.namespace.clone());
        true
    }

    fn set_profile(&mut self, name: &Name, profile: Option<&WorkloadProfile>) -> bool {
        let (key, new) = ((name.namespace.clone(), name.name.clone()), profile.map(|it| &it.spec));
        if self.rules.profiles.get(&key) != new {
            let all = Arc::make_mut(&mut Arc::make_mut(&mut self.rules).profiles);
            all.remove(&key);
            all.extend(new.map(|it| (key, it.clone())));
            self.are_charges_stale = true;
        }
        true
    }

    fn set_model(&mut self, kind: Kind, name: &Name, model: Option<String>) -> bool {
        let model = model.as_deref();
        let known =
            if kind == Kind::Node { &mut self.node_models } else { &mut self.flavor_models };
        if known.get(&name.name).map(|it| &**it) != model {
            let old = known.remove(&name.name);
            known.extend(model.map(|it| (name.name.clone(), it.into())));
            if kind == Kind::Node {
                old.into_iter().for_each(|it| *self.node_counts.entry(it).or_insert(1) -= 1);
                model
                    .into_iter()
                    .for_each(|it| *self.node_counts.entry(it.into()).or_default() += 1);
                self.node_counts.retain(|_, count| *count > 0);
            }
            self.are_charges_stale = true;
        }
        model.is_some()
    }

    fn set_pod(&mut self, name: &Name, pod: Option<&Pod>) -> bool {
        let old = self.by_namespace.get_mut(&name.namespace).and_then(|it| it.remove(&name.name));
        let new = pod.and_then(|pod| self.worker(&name.namespace, pod, old.as_ref()));
        let is_kept = new.is_some();
        if is_kept || old.is_some() {
            self.edit_namespace(&name.namespace, |it| {
                if let Some(new) = new {
                    it.insert(name.name.clone(), new);
                }
            });
        }
        is_kept
    }

    /// Charges a workload for its quota reservation, and returns whether that is for any GPU.
    pub fn set_reservation(&mut self, name: &Name, reservation: Reservation) -> bool {
        let is_kept = !reservation.is_empty();
        if is_kept
            || self
                .by_namespace
                .get(&name.namespace)
                .is_some_and(|it| it.budgets.contains_key(&name.name))
        {
            let reserved = self.charge_for_reservation(&name.namespace, &reservation);
            self.edit_namespace(&name.namespace, |ledger| {
                ledger.edit_budget(&name.name, |it| {
                    (it.reservation, it.reserved) = (reservation, reserved);
                });
            });
        }
        is_kept
    }

    fn edit_namespace(&mut self, namespace: &Arc<str>, edit: impl FnOnce(&mut NamespaceLedger)) {
        let ledger = self.by_namespace.entry(namespace.clone()).or_default();
        edit(ledger);
        self.stale.insert(namespace.clone());
        if ledger.is_empty() {
            self.by_namespace.remove(namespace);
        }
    }

    fn worker(&mut self, namespace: &str, pod: &Pod, old: Option<&Worker>) -> Option<Worker> {
        let (meta, phase) = (&pod.metadata, phase(pod));
        if has_ended(phase) {
            return None;
        }
        let spec = pod.spec.as_ref()?;
        let has = |gate: &str| spec.scheduling_gates.iter().flatten().any(|it| it.name == gate);
        let state = match has(GATE) {
            _ if has(ADMISSION_GATE) => GateState::Queued,
            true if has(TOPOLOGY_GATE) || meta.deletion_timestamp.is_some() => GateState::Queued,
            true => GateState::Gated,
            false => GateState::Charged,
        };
        let nothing = || has(GATE).then(Ask::default);
        let ask = Ask::at_worst(meta, Some(spec)).or_else(nothing)?;
        let own_ask = ask.profile.is_some().then(|| Box::new(ask.clone()));
        let ask = match old.filter(|it| it.has_read_its_profile() && it.own_ask == own_ask) {
            Some(old) if meta.uid.as_deref() == Some(&old.uid) => old.ask.clone(),
            _ => self.rules.completed(namespace, ask),
        };
        let uid = meta.uid.as_deref().unwrap_or("").into();
        self.arrivals += 1;
        let arrival = old.filter(|old| old.uid == uid).map_or(self.arrivals, |old| old.queue_key.2);
        let node = spec.node_name.as_deref().map(Arc::<str>::from);
        Some(Worker {
            charge: self.charge_for(&ask, self.model_of_node(node.as_deref())),
            problem: Ask::of(meta, Some(spec))
                .err()
                .map(|it| format!("{}: {}", it.annotation, it.message)),
            workload: annotation(meta, annotations::WORKLOAD).map(Into::into),
            queue_key: (Reverse(spec.priority.unwrap_or(0)), created(meta), arrival),
            overdue_at: overdue_at(meta),
            uid,
            ask,
            own_ask,
            node,
            state,
        })
    }

    pub(crate) fn worker_of(&self, pod: &Name) -> Option<&Worker> {
        self.by_namespace.get(&pod.namespace)?.workers.get(&pod.name).map(|it| &**it)
    }

    pub fn ask_with_profile(&self, pod: &Name) -> Option<&Ask> {
        self.worker_of(pod).filter(|it| it.has_read_its_profile()).map(|it| &it.ask)
    }

    /// The model of the Nodes, if they all have the same.
    pub fn only_model(&self) -> Option<&str> {
        self.node_counts.keys().next().filter(|_| self.node_counts.len() == 1).map(|it| &**it)
    }

    pub fn models_of_nodes(&self) -> impl Iterator<Item = &str> {
        self.node_counts.keys().map(|it| &**it)
    }

    pub fn model_of_node(&self, node: Option<&str>) -> Option<&str> {
        self.node_models.get(node?).map(|it| &**it)
    }

    pub(crate) fn charge_for(&self, ask: &Ask, found: Option<&str>) -> Charge {
        let asked = if found.is_none() { &ask.models[..] } else { &[] };
        let mut names = found.into_iter().chain(asked.iter().map(|it| &**it));
        let has_no_model = names.clone().next().is_none()
            && self.node_models.is_empty()
            && self.flavor_models.is_empty();
        let unknown =
            names.find(|it| self.rules.models.size(it).is_none()).or(has_no_model.then_some(""));
        Charge {
            usage: ask.charge(&self.rules.size_for(ask, found)),
            unknown_model: if ask.depends_on_model() { unknown.map(Into::into) } else { None },
        }
    }

    fn charge_for_reservation(&self, namespace: &str, reservation: &Reservation) -> Usage {
        if !self.rules.quotas.contains_key(namespace) {
            return Usage::default();
        }
        let each = reservation.iter().map(|(count, ask, flavors)| {
            let model = flavors.iter().find_map(|it| self.flavor_models.get(&**it)).map(|it| &**it);
            self.charge_for(&self.rules.with_defaults(namespace, ask.clone()), model).usage
                * (*count).into()
        });
        each.sum()
    }

    pub fn is_stale(&self) -> bool {
        self.are_charges_stale || !self.stale.is_empty()
    }

    /// Brings charges up to date with the GPU models, and returns whether those have changed.
    pub fn reprice(&mut self) -> bool {
        if !std::mem::take(&mut self.are_charges_stale) {
            return false;
        }
        let [on_nodes, in_flavors]: [BTreeSet<_>; 2] =
            [&self.node_models, &self.flavor_models].map(|it| it.values().cloned().collect());
        let models = &self.rules.models;
        let largest_of = |names: &BTreeSet<Arc<str>>| {
            let whole = names.iter().filter_map(|it| models.size(it)).reduce(Size::max)?;
            names.iter().map(|it| Gpu::of(models.size(it).unwrap_or(whole), it)).reduce(Gpu::max)
        };
        let largest = largest_of(&on_nodes).or_else(|| largest_of(&in_flavors));
        let largest = largest.unwrap_or_else(|| Gpu::of(models.largest(), ""));
        let has_changed = largest != self.rules.largest || on_nodes != self.rules.on_nodes;
        if has_changed {
            let rules = Arc::make_mut(&mut self.rules);
            (rules.largest, rules.on_nodes) = (largest, on_nodes);
        }
        for (namespace, old) in std::mem::take(&mut self.by_namespace) {
            let mut new = NamespaceLedger::default();
            for (name, worker) in old.workers {
                let worker = *worker;
                let own = if worker.has_read_its_profile() { None } else { worker.own_ask.clone() };
                let ask = own.map_or(worker.ask, |it| self.rules.completed(&namespace, *it));
                let charge = self.charge_for(&ask, self.model_of_node(worker.node.as_deref()));
                new.insert(name, Worker { ask, charge, ..worker });
            }
            for (name, payer) in old.budgets {
                let reserved = self.charge_for_reservation(&namespace, &payer.reservation);
                new.edit_budget(&name, |it| {
                    (it.reservation, it.reserved) = (payer.reservation, reserved);
                });
            }
            self.edit_namespace(&namespace, |it| *it = new);
        }
        has_changed
    }

    pub fn figures(&self) -> impl Iterator<Item = QuotaFigures<'_>> {
        self.rules.quotas.iter().flat_map(|(namespace, quotas)| {
            let (used, gated_pods) = (
                self.used(namespace),
                self.by_namespace.get(namespace).map_or(0, |it| it.gated.len()),
            );
            quotas.iter().map(move |(name, it)| QuotaFigures {
                name: Name::new(namespace, name),
                spec: &it.spec,
                used,
                gated_pods,
            })
        })
    }

    pub(crate) fn total_limits(&self, namespace: &str) -> Usage {
        Usage::of(|it: Measure| {
            self.rules.ceiling(namespace, it).map_or(i128::MAX, |(limit, _)| limit)
        })
    }
}

/// The limits in force. An invalid quota keeps its last valid spec, or else is enforced as far as it can be.
fn in_force(quota: &GpuResourceQuota, has_problem: bool, old: Option<&Limits>) -> Limits {
    let stored = || serde_json::from_str(annotation(&quota.metadata, LAST_VALID_SPEC)?).ok();
    let known = || old.map(|it| it.spec.clone()).filter(|it| it.fault().is_none());
    let last_valid = (has_problem || quota.spec.fault().is_some()).then(|| known().or_else(stored));
    let claims = quota.metadata.annotations.iter().flatten().filter_map(|(key, text)| {
        let (uid, mut claim) =
            (key.strip_prefix(CLAIM_PREFIX)?, serde_json::from_str::<Claim>(text).ok()?);
        let decided = old.and_then(|it| it.claims.get(uid)).filter(|it| it.at == claim.at);
        claim.verdict = claim.verdict.or_else(|| decided?.verdict.clone());
        Some((uid.to_owned(), claim))
    });
    Limits {
        spec: last_valid.flatten().unwrap_or_else(|| quota.spec.clone()),
        claims: claims.collect(),
    }
}

fn reservation(Workload { spec, status, .. }: &Workload) -> Reservation {
    reservation_of(spec.active, status, |name| {
        let set = spec.pod_sets.iter().find(|it| it.name == name)?;
        let meta = set.template.metadata.clone().unwrap_or_default();
        Some((set.count.try_into().ok()?, Ask::at_worst(&meta, set.template.spec.as_ref())?))
    })
}

/// What a Workload with this status holds. `pod_set` gives the number of pods in a set that asks for GPUs, and their ask.
pub fn reservation_of(
    is_active: bool,
    status: &WorkloadStatus,
    pod_set: impl Fn(&str) -> Option<(u32, Ask)>,
) -> Reservation {
    let holds = is_active && status.is_true(QUOTA_RESERVED) && !status.is_true(FINISHED);
    if !holds {
        return Reservation::new();
    }
    let assignments = status.admission.iter().flat_map(|it| &it.pod_set_assignments);
    let pod_sets = assignments.filter_map(|assignment| {
        let (count, ask) = pod_set(&assignment.name)?;
        let flavors = assignment.flavors.values().cloned().collect();
        Some((status.charged_pods(assignment, count), ask, flavors))
    });
    pod_sets.collect()
}
