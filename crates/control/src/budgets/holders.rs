//! What each workload holds or asks for, in GPUs and by where they are.

use std::sync::Arc;

use quotum_api::budget::Weights;
use quotum_engine::{
    Admission, Amount, FlavorResource, Grant, NodeFilter, QueueId, QuotaNodeId, Shape, TimeLimit,
    WorkloadId,
};
use quotum_ledger::{Gpus, Millis};
use quotum_lifecycle::Capacity;

use super::sources::{Inventory, Place, Source, Sources};
use crate::PodModels;
use crate::gpus::{counted_class, per_gpu};

/// GPUs of one flavor. They are kept as a ratio, so that a weight is applied before anything is rounded.
#[derive(Clone, PartialEq)]
pub(super) struct Part {
    pub source: Arc<Source>,
    amount: Amount,
    per_gpu: i128,
}

impl Part {
    pub fn gpus(&self) -> Gpus {
        Gpus::from_ratio(self.amount.get(), self.per_gpu)
    }
}

/// The sum of some GPUs, each multiplied by its weight.
pub(super) fn weighted(
    parts: &[Part],
    weights: &Weights,
    weight_of: fn(&Source, &Weights) -> u32,
) -> Gpus {
    let each = parts.iter().map(|Part { source, amount, per_gpu }| {
        let weight = weight_of(source, weights);
        Gpus::from_ratio(
            amount.get().saturating_mul(weight.into()),
            per_gpu * i128::from(Weights::ONE),
        )
    });
    each.sum()
}

/// A workload that holds GPUs, or has evicted others for them.
#[derive(Clone)]
pub(super) struct Holder {
    pub parts: Vec<Part>,
    /// Those of its GPUs whose pods have nodes.
    pub on_nodes: Vec<Part>,
    /// The time up to which the meter has its run. Absent until it is admitted.
    pub counted_until: Option<Millis>,
    /// When it reaches its time limit.
    pub end: Option<Millis>,
    /// The budgets that it is under, each with its weighted GPUs on nodes there.
    pub charges: Vec<(QuotaNodeId, Gpus)>,
}

pub(super) fn time_limit(id: WorkloadId, capacity: &Capacity) -> Option<Millis> {
    match capacity.workload(id)?.run_time().limit {
        TimeLimit::Seconds(seconds) => Some(Millis::from_seconds(seconds.into())),
        TimeLimit::Absent | TimeLimit::Endless => None,
    }
}

/// Turns amounts of quota into GPUs.
pub(super) struct PartReader<'a> {
    pub sources: &'a mut Sources,
    pub inventory: Inventory<'a>,
}

impl PartReader<'_> {
    /// What some grants of an admission come to. `shape` is absent for a workload that has finished.
    pub fn held(
        &mut self,
        grants: &[Grant],
        admission: &Admission,
        shape: Option<&Shape>,
        models: &PodModels,
    ) -> Vec<Part> {
        let any_node = NodeFilter::default();
        let amounts = grants.iter().flat_map(|grant| {
            let set = shape.and_then(|shape| shape.pod_sets().get(grant.pod_set));
            let unknown = Place::Selected(set.map_or(&any_node, |it| &it.filter));
            let parts = models.divide(*grant, admission).into_iter();
            parts.map(move |(amount, model)| {
                (grant.flavor_resource, amount, model.map_or(unknown, |it| Place::Model(it)))
            })
        });
        self.parts(admission.queue, amounts)
    }

    /// The choices of a waiting workload at its smallest. It takes one entry of each list, which is one flavor of a pod
    /// set's resource group.
    pub fn choices(&mut self, shape: &Shape, queue: QueueId) -> Vec<Vec<Vec<Part>>> {
        let (capacity, mut all) = (self.inventory.capacity, Vec::new());
        for set in shape.pod_sets() {
            for group in &capacity.queue_spec(queue).groups {
                let flavors = group.flavors.iter().copied();
                let allowed =
                    flavors.filter(|it| set.filter.may_take(*it, capacity.flavor_spec(*it)));
                let of_flavor = |flavor| {
                    let asked = set.per_pod_in(Some(flavor)).iter();
                    asked.filter(|(it, _)| group.resources.contains(it)).map(
                        move |&(resource, each)| {
                            (
                                FlavorResource { resource, flavor },
                                Amount::from(each) * set.fewest_pods(),
                                Place::Selected(&set.filter),
                            )
                        },
                    )
                };
                all.push(allowed.map(|it| self.parts(queue, of_flavor(it))).collect());
            }
        }
        all
    }

    fn parts<'a>(
        &mut self,
        queue: QueueId,
        amounts: impl Iterator<Item = (FlavorResource, Amount, Place<'a>)> + Clone,
    ) -> Vec<Part> {
        let Inventory { capacity, limits, .. } = self.inventory;
        let counted = counted_class(capacity, amounts.clone().map(|(pair, ..)| pair));
        let parts = amounts.filter(|it| it.1.is_positive()).filter_map(|(pair, amount, place)| {
            let per_gpu = per_gpu(counted, pair, capacity, limits)?;
            let source = self.sources.of(queue, pair.flavor, place, self.inventory);
            Some(Part { source, amount, per_gpu })
        });
        parts.collect()
    }
}
