//! The GPU models of the Nodes that a workload's pods are on, which a flavor need not name.

use std::collections::BTreeMap;
use std::sync::Arc;

use quotum_api::tensor_fusion::model_in;
use quotum_engine::{Admission, Amount, Domain, Grant};
use quotum_lifecycle::Capacity;

use crate::limits::NamespaceLimits;

/// Numbers of pods by the index of their pod set and their model, which is empty if their Node names none.
#[derive(Clone, Default, PartialEq)]
pub struct PodModels(BTreeMap<(usize, Arc<str>), u32>);

impl PodModels {
    /// `bound` has pod sets with a Node and how many of their pods it has. The hosts of a placement count in their place.
    pub(crate) fn of<'a>(
        admission: &Admission,
        bound: impl Iterator<Item = (usize, &'a str, u32)>,
        capacity: &'a Capacity,
        limits: &NamespaceLimits,
    ) -> Self {
        let placed = admission.placements.iter().flat_map(|placement| {
            placement.domains.iter().filter_map(|(domain, pods)| match domain {
                Domain::Host(host) => Some((placement.pod_set, &**capacity.node_at(host)?, *pods)),
                Domain::Pool(_) => None,
            })
        });
        let has_hosts = |set| {
            admission.placements.iter().any(|it| it.pod_set == set && it.hosts().next().is_some())
        };
        let needs_model = |set| {
            let mut grants = admission.grants.iter().filter(|it| it.pod_set == set);
            grants.any(|it| {
                model_in(&capacity.flavor_spec(it.flavor_resource.flavor).labels).is_none()
            })
        };
        let mut all = BTreeMap::new();
        let sets: Vec<_> = (0..admission.counts.len()).map(needs_model).collect();
        for (set, node, pods) in bound.filter(|it| !has_hosts(it.0)).chain(placed) {
            if sets.get(set) == Some(&true) && capacity.node(node).is_some() {
                let model = limits.model_of_node(Some(node)).unwrap_or_default();
                *all.entry((set, model.into())).or_default() += pods;
            }
        }
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Divides a grant of `admission`, or a part of one, among the models. What is left over has none.
    pub fn divide(&self, part: Grant, admission: &Admission) -> Vec<(Amount, Option<&Arc<str>>)> {
        let is_same =
            |it: &&Grant| (it.pod_set, it.flavor_resource) == (part.pod_set, part.flavor_resource);
        let whole = admission.grants.iter().find(is_same).unwrap_or(&part);
        let (mut all, mut rest) = (Vec::new(), part.amount);
        for ((_, model), pods) in self.0.iter().filter(|((set, _), _)| *set == part.pod_set) {
            let amount = admission.part_for(whole, *pods).min(rest);
            rest -= amount;
            all.push((amount, Some(model)));
        }
        all.push((rest, None));
        all.retain(|(amount, _)| amount.is_positive());
        all
    }
}
