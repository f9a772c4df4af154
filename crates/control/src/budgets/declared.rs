//! What ClusterQueues and Cohorts say of budgets, and the terms that follow for each budget.

use std::collections::BTreeMap;

use quotum_api::annotations::LAST_BUDGET_EVENT;
use quotum_api::budget::{Budget, BudgetSettings, OverBudget, Weights};
use quotum_api::meta::annotation;
use quotum_api::{Kind, Object};
use quotum_engine::MAX_DEPTH;
use quotum_reconcile::{Key, Meta, Name};

#[derive(Clone)]
pub(super) struct Declared {
    pub meta: Meta,
    pub last_event: Option<String>,
    settings: BudgetSettings,
    parent: Option<String>,
}

impl Declared {
    pub fn has_budget(&self) -> bool {
        self.settings.budget.is_some()
    }

    pub fn has_weights(&self) -> bool {
        self.settings.weights.is_some()
    }
}

/// A budget, with the nearest `over-budget` and weights at or above its owner.
#[derive(Clone)]
pub(super) struct Terms {
    pub budget: Budget,
    pub over_budget: OverBudget,
    pub weights: Weights,
}

#[derive(Clone, Default)]
pub(super) struct Declarations(BTreeMap<Key, Declared>);

impl Declarations {
    /// Takes in a ClusterQueue or a Cohort, or its deletion. Returns whether that may change any budget.
    pub fn set(&mut self, key: &Key, object: Option<&Object>) -> bool {
        let (metadata, parent) = match object {
            Some(Object::ClusterQueue(it)) => (&it.metadata, &it.spec.cohort_name),
            Some(Object::Cohort(it)) => (&it.metadata, &it.spec.parent_name),
            _ => return self.0.remove(key).is_some(),
        };
        let new = Declared {
            meta: Meta::of(metadata),
            last_event: annotation(metadata, LAST_BUDGET_EVENT).map(Into::into),
            settings: BudgetSettings::read(metadata),
            parent: parent.clone(),
        };
        let is_same = |old: &Declared| old.settings == new.settings && old.parent == new.parent;
        let has_changed = !self.0.get(key).is_some_and(is_same);
        self.0.insert(key.clone(), new);
        has_changed
    }

    pub fn get(&self, key: &Key) -> Option<&Declared> {
        self.0.get(key)
    }

    pub fn budgets(&self) -> impl Iterator<Item = (&Key, Terms)> {
        self.0.iter().filter_map(|(key, own)| {
            let budget = own.settings.budget?;
            let parent = |it: &&Declared| self.0.get(&cohort_key(it.parent.as_deref()?));
            let path = || std::iter::successors(Some(own), parent).take(MAX_DEPTH + 1);
            let over_budget = path().find_map(|it| it.settings.over_budget).unwrap_or_default();
            // Without its weights, a budget could hold jobs that it is not meant to.
            let (over_budget, weights) = match path().find_map(|it| it.settings.weights.clone()) {
                Some(None) => (OverBudget::Warn, Weights::default()),
                weights => (over_budget, weights.flatten().unwrap_or_default()),
            };
            Some((key, Terms { budget, over_budget, weights }))
        })
    }
}

fn cohort_key(name: &str) -> Key {
    Name::global(name).key(Kind::Cohort)
}
