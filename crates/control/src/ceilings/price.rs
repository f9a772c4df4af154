//! What a pod set takes of its namespace's quotas, and of its queue's TFLOPS and VRAM.

use std::collections::BTreeMap;

use quotum_api::Quantity;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM, WHOLE_GPUS};
use quotum_api::tensor_fusion::{Ask, Device, Measure, model_in};
use quotum_engine::{Engine, FlavorId, PodSet, QueueId, ResourceGroup, Variant};

use super::{Ceilings, Subject};
use crate::pods::{Footprint, ResourceList};
use crate::{Control, Name};

const FRACTIONS: [(&str, Measure); 2] =
    [(TFLOPS, Measure::TflopsRequest), (VRAM, Measure::VramRequest)];

impl Ceilings {
    /// What a pod asks for with its profile, as that was when the pod started.
    pub fn ask_with_profile(&self, pod: &Name) -> Option<&Ask> {
        self.ledger.ask_with_profile(pod)
    }

    pub fn model_of_node(&self, node: Option<&str>) -> Option<&str> {
        self.ledger.model_of_node(node)
    }

    /// What one pod takes of a queue's TFLOPS and VRAM, on a flavor of this model.
    pub fn fractions(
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

    /// Returns a limit on single pods that it breaks in every flavor.
    pub fn price(
        &mut self,
        set: &mut PodSet,
        namespace: &str,
        queue: Option<QueueId>,
        ask: Option<&Ask>,
        footprint: impl FnOnce() -> Option<Footprint>,
        engine: &mut Engine,
    ) -> Option<String> {
        if !self.need_machines {
            return None;
        }
        if let Some(pod) = self.core.of(namespace).next().and_then(|_| footprint()) {
            for (name, quota) in self.core.of(namespace) {
                let charges = quota.charges(&pod).filter(|(_, each)| *each > 0);
                set.charges.extend(charges.map(|(key, each)| {
                    (self.ids.of(Subject::Core(name.clone(), key.into()), engine), each)
                }));
            }
        }
        self.price_gpus(set, namespace, queue?, ask?, engine)
    }

    fn price_gpus(
        &mut self,
        set: &mut PodSet,
        namespace: &str,
        queue: QueueId,
        ask: &Ask,
        engine: &mut Engine,
    ) -> Option<String> {
        let rules = &self.ledger.rules;
        let fractions = FRACTIONS.map(|(name, it)| (engine.resource(name), it));
        let asked = set.per_pod.iter().map(|(it, _)| *it);
        let mut devices: Vec<_> =
            asked.filter(|it| Device::of(engine.resource_name(*it)).is_some()).collect();
        devices.extend(WHOLE_GPUS.map(|name| engine.resource(name)));
        let limited = Measure::ALL.into_iter().filter(|it| rules.ceiling(namespace, *it).is_some());
        let ceilings: Vec<_> = limited
            .map(|it| (self.ids.of(Subject::Gpus(namespace.into(), it), engine), it))
            .collect();
        let spec = engine.queue_spec(queue);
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
        let priced = |model: Option<&str>| {
            let size = rules.size_for(&ask, model);
            let charge = ask.charge(&size);
            let each = |measure: &Measure| i64::try_from(charge[*measure]).unwrap_or(i64::MAX);
            let per_pod = set
                .per_pod
                .iter()
                .copied()
                .chain(covered.iter().map(|(id, it)| (*id, each(it).max(least(*id)))));
            let draws =
                set.charges.iter().copied().chain(ceilings.iter().map(|(id, it)| (*id, each(it))));
            (per_pod.collect(), draws.collect(), rules.breach(namespace, &ask, &size))
        };
        let has_gpus = |it: &&ResourceGroup| {
            it.resources
                .iter()
                .any(|it| devices.contains(it) || covered.iter().any(|(own, _)| own == it))
        };
        let flavors = spec.groups.iter().filter(has_gpus).flat_map(|it| it.flavors.iter().copied());
        let by_flavor: Vec<(FlavorId, Option<String>)> = flavors
            .map(|id| {
                (id, model_in(&engine.flavor_spec(id).labels).filter(|_| ask.depends_on_model()))
            })
            .collect();
        let (per_pod, draws, mut breach) = priced(None);
        let (mut variants, mut refused) = (Vec::new(), Vec::new());
        for (flavor, model) in &by_flavor {
            match priced(model.as_deref()) {
                (.., Some(own)) => {
                    breach.get_or_insert(own);
                    refused.push(*flavor);
                }
                (per_pod, draws, None) => {
                    variants.extend(model.as_ref().map(|_| Variant {
                        flavor: *flavor,
                        per_pod,
                        charges: draws,
                    }));
                }
            }
        }
        let breach = breach.filter(|_| refused.len() == by_flavor.len());
        (set.per_pod, set.charges, set.variants) = (per_pod, draws, variants);
        set.filter.refused_flavors.append(&mut refused);
        breach
    }
}

impl Control {
    /// For pods that have no object, and ask for `requests`. Those of no namespace have no ceilings.
    pub fn price(
        &mut self,
        set: &mut PodSet,
        namespace: &str,
        queue: QueueId,
        ask: Option<&Ask>,
        requests: BTreeMap<String, Quantity>,
    ) {
        self.review_ceilings();
        let footprint =
            || Some(Footprint { limits: requests.clone(), requests, ..Footprint::default() });
        self.ceilings.price(set, namespace, Some(queue), ask, footprint, &mut self.engine);
    }

    /// In thousandths, for one GPU of the flavor.
    pub fn tflops_of(&self, flavor: FlavorId) -> i64 {
        let model = model_in(&self.engine.flavor_spec(flavor).labels);
        let rules = &self.ceilings.ledger.rules;
        model.map_or(rules.largest, |it| rules.gpu(&it)).whole.tflops
    }
}
