//! What each workload holds or asks for, in GPUs and by where they are.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::budget::Weights;
use quotum_engine::{
    Admission, Amount, FlavorId, FlavorResource, QueueId, QuotaNodeId, Shape, TimeLimit, WorkloadId,
};
use quotum_ledger::{Gpus, Millis};
use quotum_lifecycle::Capacity;

use super::meter::Source;
use crate::gpus::{counted_class, per_gpu};
use crate::limits::NamespaceLimits;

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
pub(super) fn weighted(parts: &[Part], weights: &Weights) -> Gpus {
    let each = parts.iter().map(|Part { source, amount, per_gpu }| {
        let weight = weights.of(&source.model, &source.flavor);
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

/// The sources that have been worked out since the tree or a flavor last changed.
pub(super) type Sources = HashMap<(QueueId, FlavorId), Arc<Source>>;

/// Turns amounts of quota into GPUs.
pub(super) struct PartReader<'a> {
    pub sources: &'a mut Sources,
    pub capacity: &'a Capacity,
    pub limits: &'a NamespaceLimits,
}

impl PartReader<'_> {
    pub fn held(&mut self, admission: &Admission) -> Vec<Part> {
        let amounts = admission.grants.iter().map(|it| (it.flavor_resource, it.amount));
        self.parts(admission.queue, amounts)
    }

    /// The choices of a waiting workload at its smallest. It takes one entry of each list, which is one flavor of a pod
    /// set's resource group.
    pub fn choices(&mut self, shape: &Shape, queue: QueueId) -> Vec<Vec<Vec<Part>>> {
        let (capacity, mut all) = (self.capacity, Vec::new());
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
                            )
                        },
                    )
                };
                all.push(allowed.map(|it| self.parts(queue, of_flavor(it))).collect());
            }
        }
        all
    }

    fn parts(
        &mut self,
        queue: QueueId,
        amounts: impl Iterator<Item = (FlavorResource, Amount)> + Clone,
    ) -> Vec<Part> {
        let counted = counted_class(self.capacity, amounts.clone().map(|(pair, _)| pair));
        let parts = amounts.filter(|(_, it)| it.is_positive()).filter_map(|(pair, amount)| {
            let per_gpu = per_gpu(counted, pair, self.capacity, self.limits)?;
            Some(Part { source: self.source(queue, pair.flavor), amount, per_gpu })
        });
        parts.collect()
    }

    fn source(&mut self, queue: QueueId, flavor: FlavorId) -> Arc<Source> {
        let (capacity, limits) = (self.capacity, self.limits);
        let source = self.sources.entry((queue, flavor)).or_insert_with(|| {
            Arc::new(Source {
                queue: capacity.name_of(queue).into(),
                cohort: capacity
                    .queue_spec(queue)
                    .cohort
                    .map_or("", |it| capacity.name_of(it))
                    .into(),
                flavor: capacity.flavor_name(flavor).into(),
                model: limits.model_of(&capacity.flavor_spec(flavor).labels).unwrap_or_default(),
            })
        });
        source.clone()
    }
}
