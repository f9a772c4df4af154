//! Where GPU time is used, which says whose budgets pay for it and with what weight.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_api::budget::Weights;
use quotum_api::tensor_fusion::model_in;
use quotum_engine::{FlavorId, NodeFilter, QueueId};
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

    /// The weight of the costliest model, so that a budget is not overspent wherever the pods go.
    pub fn weight(&self, weights: &Weights) -> u32 {
        self.models.iter().map(|it| weights.of(it, &self.flavor)).max().unwrap_or(Weights::ONE)
    }
}

impl From<&Spent> for Source {
    fn from(Spent { queue, cohort, ancestors, flavor, model, .. }: &Spent) -> Self {
        let cohorts = cohort.split_whitespace().chain(ancestors.split_whitespace());
        let (queue, flavor, models) = (queue.clone(), flavor.clone(), [model.clone()].into());
        Self { queue, cohorts: cohorts.map(Into::into).collect(), flavor, models }
    }
}

/// All that a source is worked out from.
#[derive(Clone, Copy)]
pub(super) struct Inventory<'a> {
    pub capacity: &'a Capacity,
    pub limits: &'a NamespaceLimits,
    pub nodes: &'a Nodes,
}

impl Inventory<'_> {
    /// The model that a flavor names, or else those of its Nodes that a pod selects.
    fn models(&self, flavor: FlavorId, filter: &NodeFilter) -> Models {
        let (flavor, mut found) = (self.capacity.flavor_spec(flavor), BTreeSet::new());
        if let Some(named) = model_in(&flavor.labels) {
            return [named].into();
        }
        for (name, node) in self.nodes.iter() {
            if flavor.includes(node) && filter.exclusion_by_labels(node).is_none() {
                found.extend(self.limits.model_of_node(Some(name)));
            }
        }
        match found.is_empty() {
            true => [self.limits.model_of(&flavor.labels).unwrap_or_default()].into(),
            false => found.into_iter().map(Into::into).collect(),
        }
    }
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
        filter: &NodeFilter,
        inventory: Inventory,
    ) -> Arc<Source> {
        let by_filter = self.models.entry(flavor).or_default();
        let models = by_filter.get(filter).cloned().unwrap_or_else(|| {
            by_filter.entry(filter.clone()).or_insert(inventory.models(flavor, filter)).clone()
        });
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
