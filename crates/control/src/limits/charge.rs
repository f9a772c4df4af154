//! What a pod set takes of its namespace's quotas, and of its queue's TFLOPS and VRAM.

use quotum_api::tensor_fusion::names::{GPUS_WITH_MODELS, TFLOPS, VRAM};
use quotum_api::tensor_fusion::{Ask, Device, Measure, model_in};
use quotum_engine::{FlavorId, PodSet, QueueId, ResourceGroup, Variant};
use quotum_lifecycle::Capacity;
use quotum_pods::ResourceList;
use quotum_reconcile::Name;

use super::{NamespaceLimits, Subject};
use crate::pods::Footprint;

const FRACTIONS: [(&str, Measure); 2] =
    [(TFLOPS, Measure::TflopsRequest), (VRAM, Measure::VramRequest)];

impl NamespaceLimits {
    /// What a pod asks of GPUs, including what its WorkloadProfile said when the pod started.
    pub(crate) fn ask_with_profile(&self, pod: &Name) -> Option<&Ask> {
        self.ledger.ask_with_profile(pod)
    }

    pub(crate) fn model_of_node(&self, node: Option<&str>) -> Option<&str> {
        self.ledger.model_of_node(node)
    }

    /// What one pod takes of a queue's TFLOPS and VRAM, on a flavor of this model.
    pub(crate) fn fractions(
        &self,
        namespace: &str,
        ask: Option<&Ask>,
        model: Option<&str>,
    ) -> ResourceList {
        let rules = &self.ledger.rules;
        let Some(ask) = ask.map(|it| rules.with_defaults(namespace, it.clone())) else {
            return ResourceList::new();
        };
        let charge = ask.charge(&rules.size_for(&ask, model));
        FRACTIONS.map(|(name, it)| (name.into(), it.quantity(charge[it]))).into()
    }

    /// The thousandths of a TFLOPS that one GPU of a flavor with these labels has.
    pub fn tflops_of(&self, flavor_labels: &quotum_engine::Labels) -> i64 {
        let rules = &self.ledger.rules;
        model_in(flavor_labels).map_or(rules.largest, |it| rules.gpu(&it)).whole.tflops
    }

    /// The model of a flavor: the one that its labels name, or else the only one that the Nodes have.
    pub fn model_of(&self, flavor_labels: &quotum_engine::Labels) -> Option<String> {
        model_in(flavor_labels).or_else(|| self.ledger.only_model().map(Into::into))
    }

    pub fn models_of_nodes(&self) -> impl Iterator<Item = &str> {
        self.ledger.models_of_nodes()
    }

    /// Adds to a pod set what it takes of its namespace's quotas, and of its queue's TFLOPS and VRAM.
    /// Returns a limit on single pods that it breaks in every flavor.
    pub(crate) fn charge(
        &mut self,
        set: &mut PodSet,
        namespace: &str,
        queue: Option<QueueId>,
        ask: Option<&Ask>,
        footprint: impl FnOnce() -> Option<Footprint>,
        capacity: &mut Capacity,
    ) -> Option<String> {
        if !self.needs_nodes {
            return None;
        }
        if let Some(pod) = self.core.of(namespace).next().and_then(|_| footprint()) {
            for (name, quota) in self.core.of(namespace) {
                let charges = quota.charges(&pod).filter(|(_, each)| *each > 0);
                set.charges.extend(charges.map(|(key, each)| {
                    (self.ids.of(Subject::Core(name.clone(), key.into()), capacity), each)
                }));
            }
        }
        self.charge_gpus(set, namespace, queue?, ask?, capacity)
    }

    fn charge_gpus(
        &mut self,
        set: &mut PodSet,
        namespace: &str,
        queue: QueueId,
        ask: &Ask,
        capacity: &mut Capacity,
    ) -> Option<String> {
        let rules = &self.ledger.rules;
        let fractions = FRACTIONS.map(|(name, it)| (capacity.resource(name), it));
        let asked = set.per_pod.iter().map(|(it, _)| *it);
        let mut devices: Vec<_> =
            asked.filter(|it| Device::of(capacity.resource_name(*it)).is_some()).collect();
        devices.extend(GPUS_WITH_MODELS.map(|name| capacity.resource(name)));
        let limited = Measure::ALL.into_iter().filter(|it| rules.ceiling(namespace, *it).is_some());
        let limits: Vec<_> = limited
            .map(|it| (self.ids.of(Subject::Gpus(namespace.into(), it), capacity), it))
            .collect();
        let spec = capacity.queue_spec(queue);
        let covered: Vec<_> = fractions.into_iter().filter(|(it, _)| spec.covers(*it)).collect();
        if covered.is_empty() && !rules.quotas.contains_key(namespace) {
            return None;
        }
        // Pods that have turned out larger than their template leave these behind.
        let least: Vec<_> =
            set.per_pod.iter().copied().filter(|(it, _)| spec.covers(*it)).collect();
        let least = |id| least.iter().find(|(it, _)| *it == id).map_or(0, |(_, amount)| *amount);
        if !covered.is_empty() {
            set.on_node.get_or_insert_with(|| set.per_pod.clone());
            // Devices are then paid for in fractions, unless the queue counts them as well.
            set.per_pod.retain(|(it, _)| {
                covered.iter().all(|(own, _)| own != it)
                    && (spec.covers(*it) || !devices.contains(it))
            });
        }

        let ask = rules.with_defaults(namespace, ask.clone());
        let charged = |model: Option<&str>| {
            let size = rules.size_for(&ask, model);
            let charge = ask.charge(&size);
            let each = |measure: &Measure| i64::try_from(charge[*measure]).unwrap_or(i64::MAX);
            let per_pod = set
                .per_pod
                .iter()
                .copied()
                .chain(covered.iter().map(|(id, it)| (*id, each(it).max(least(*id)))));
            let charges =
                set.charges.iter().copied().chain(limits.iter().map(|(id, it)| (*id, each(it))));
            (per_pod.collect(), charges.collect(), rules.breach(namespace, &ask, &size))
        };
        let has_gpus = |it: &&ResourceGroup| {
            it.resources
                .iter()
                .any(|it| devices.contains(it) || covered.iter().any(|(own, _)| own == it))
        };
        let flavors = spec.groups.iter().filter(has_gpus).flat_map(|it| it.flavors.iter().copied());
        let by_flavor: Vec<(FlavorId, Option<String>)> = flavors
            .map(|id| {
                let labels = &capacity.flavor_spec(id).labels;
                (id, if ask.depends_on_model() { model_in(labels) } else { None })
            })
            .collect();
        let (per_pod, charges, mut breach) = charged(None);
        let (mut variants, mut refused) = (Vec::new(), Vec::new());
        for (flavor, model) in &by_flavor {
            match charged(model.as_deref()) {
                (.., Some(own)) => {
                    breach.get_or_insert(own);
                    refused.push(*flavor);
                }
                (per_pod, charges, None) => {
                    variants.extend(model.as_ref().map(|_| Variant {
                        flavor: *flavor,
                        per_pod,
                        charges,
                    }));
                }
            }
        }
        let breach = if refused.len() == by_flavor.len() { breach } else { None };
        (set.per_pod, set.charges, set.variants) = (per_pod, charges, variants);
        set.filter.refused_flavors.append(&mut refused);
        breach
    }
}
