//! Where GPU time is used, which says whose budgets pay for it and with what weight.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_api::budget::Weights;
use quotum_api::tensor_fusion::model_in;
use quotum_engine::{FlavorId, NodeFilter, Operator, QueueId, Requirement};
use quotum_ledger::Spent;
use quotum_lifecycle::Capacity;
use quotum_reconcile::{Key, Name};

use crate::limits::NamespaceLimits;
use crate::placement::Nodes;

/// How many node selectors are tried again when a Node changes. With more, all are forgotten, since each job can bring one.
const MOST_FILTERS: usize = 256;

/// The names of GPU models. It has one empty name if none is known.
type Models = Arc<[String]>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    queue: String,
    /// The cohorts that were above the queue at the time.
    cohorts: Vec<String>,
    flavor: String,
    /// The model, or each that a pod may get while its Node is not known.
    models: Models,
}

impl Source {
    /// The ClusterQueue and the Cohorts whose budgets pay.
    pub fn payers(&self) -> impl Iterator<Item = Key> {
        let cohorts = self.cohorts.iter().map(|it| Name::global(it).key(Kind::Cohort));
        cohorts.chain([Name::global(&self.queue).key(Kind::ClusterQueue)])
    }

    /// The weight of a time limit, so that a budget is not overspent wherever the pods go.
    pub fn most_weight(&self, weights: &Weights) -> u32 {
        self.weights(weights).max().unwrap_or(Weights::ONE)
    }

    /// The weight of what is spent, so that no job is held for hours that are not known.
    pub fn least_weight(&self, weights: &Weights) -> u32 {
        self.weights(weights).min().unwrap_or(Weights::ONE)
    }

    fn weights(&self, weights: &Weights) -> impl Iterator<Item = u32> {
        self.models.iter().map(|it| weights.of(it, &self.flavor))
    }
}

impl From<&Spent> for Source {
    fn from(Spent { queue, cohort, ancestors, flavor, model, .. }: &Spent) -> Self {
        let cohorts = cohort.split_whitespace().chain(ancestors.split_whitespace());
        let (queue, flavor, models) = (queue.clone(), flavor.clone(), [model.clone()].into());
        Self { queue, cohorts: cohorts.map(Into::into).collect(), flavor, models }
    }
}

/// What is known of where some pods run.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// They are on Nodes of this model.
    Model(&'a str),
    /// They may get any Node that this selects.
    Selected(&'a NodeFilter),
}

/// All that a source is worked out from.
#[derive(Clone, Copy)]
pub(super) struct Inventory<'a> {
    pub capacity: &'a Capacity,
    pub limits: &'a NamespaceLimits,
    pub nodes: &'a Nodes,
}

impl Inventory<'_> {
    /// The model that a flavor names, or else those that a pod names and those of the flavor's Nodes that it selects.
    fn models(&self, flavor: FlavorId, filter: &NodeFilter) -> Models {
        let flavor = self.capacity.flavor_spec(flavor);
        if let Some(named) = model_in(&flavor.labels) {
            return [named].into();
        }
        let mut on_nodes = BTreeSet::new();
        for (name, node) in self.nodes.iter() {
            let has_gpus = || {
                node.allocatable
                    .iter()
                    .any(|(it, amount)| *amount > 0 && self.capacity.resource_type(*it).is_gpu())
            };
            if flavor.includes(node) && filter.exclusion_by_labels(node).is_none() {
                on_nodes.extend(
                    self.limits.model_of_node(Some(name)).or_else(|| has_gpus().then_some("")),
                );
            }
        }
        let all: BTreeSet<_> =
            on_nodes.into_iter().map(Into::into).chain(named_by(filter)).collect();
        match all.is_empty() {
            true => [self.limits.model_of(&flavor.labels).unwrap_or_default()].into(),
            false => all.into_iter().collect(),
        }
    }
}

/// The models that a pod asks for by name. Their pools may have no Node yet.
fn named_by(filter: &NodeFilter) -> impl Iterator<Item = String> {
    filter.selector.iter().chain(filter.affinity.iter().flatten()).flat_map(
        |Requirement { key, test }| {
            let values = if let Operator::In(values) = test { &values[..] } else { &[] };
            values.iter().filter_map(|it| model_in(&[(key.clone(), it.clone())].into()))
        },
    )
}

/// The sources that have been worked out since the tree or a flavor last changed.
#[derive(Clone, Default)]
pub(super) struct Sources {
    models: HashMap<FlavorId, HashMap<NodeFilter, Models>>,
    known: HashMap<(QueueId, FlavorId, Models), Arc<Source>>,
}

impl Sources {
    pub fn of(
        &mut self,
        queue: QueueId,
        flavor: FlavorId,
        place: Place,
        inventory: Inventory,
    ) -> Arc<Source> {
        let models = match place {
            Place::Model(model) => [model.into()].into(),
            Place::Selected(filter) => {
                let known = self.models.entry(flavor).or_default();
                known.get(filter).cloned().unwrap_or_else(|| {
                    known.entry(filter.clone()).or_insert(inventory.models(flavor, filter)).clone()
                })
            }
        };
        let capacity = inventory.capacity;
        let source =
            self.known.entry((queue, flavor, models)).or_insert_with_key(|(.., models)| {
                Arc::new(Source {
                    queue: capacity.name_of(queue).into(),
                    cohorts: capacity
                        .path(queue)
                        .skip(1)
                        .map(|it| capacity.name_of(it).into())
                        .collect(),
                    flavor: capacity.flavor_name(flavor).into(),
                    models: models.clone(),
                })
            });
        source.clone()
    }

    /// Whether some pod may get other models, now that Nodes have changed.
    pub fn are_outdated(&self, inventory: Inventory) -> bool {
        let all = self.models.iter().flat_map(|(flavor, all)| all.iter().map(|it| (*flavor, it)));
        all.clone().count() > MOST_FILTERS
            || all.into_iter().any(|(flavor, (filter, it))| inventory.models(flavor, filter) != *it)
    }
}
