//! From the JSON of a review to the JSON of its answer. An error means that the body is no review.

mod admission;
mod conversion;
mod created_by;
mod mutation;
#[cfg(test)]
mod tests;
mod validation;

pub(crate) use admission::{Operation, Request};
pub use conversion::convert;
pub use created_by::created_by;
pub use mutation::{Mutation, OwnedObject, mutate};
pub use validation::validate;

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use quotum_api::config::Configuration;
use quotum_api::jobs::DefaultQueue;

/// What a review is judged by.
#[derive(Default)]
pub struct Context {
    pub configuration: Configuration,
    pub namespaces: SharedNamespaces,
    /// The user as whom quotum writes, and whose writes are not checked.
    pub own_name: Option<String>,
}

/// What the watches last showed of the cluster.
#[derive(Default)]
pub struct Namespaces {
    pub default_queues: HashMap<String, DefaultQueue>,
    pub default_priority_class: Option<&'static str>,
    /// Whether the `Kueue` component leaves jobs to the Kueue operator's Kueue and its webhooks.
    pub are_left_to_kueue: bool,
}

#[derive(Clone, Default)]
pub struct SharedNamespaces(Arc<RwLock<Namespaces>>);

impl SharedNamespaces {
    pub fn set(&self, namespaces: Namespaces) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = namespaces;
    }

    fn default_queue(&self, namespace: &str) -> Option<DefaultQueue> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).default_queues.get(namespace).cloned()
    }

    fn default_priority_class(&self) -> Option<&'static str> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).default_priority_class
    }

    fn are_left_to_kueue(&self) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).are_left_to_kueue
    }
}
