//! From the JSON of a review to the JSON of its answer. An error means that the body is no review.

mod admission;
mod conversion;
mod mutation;
#[cfg(test)]
mod tests;
mod validation;

pub(crate) use admission::{Operation, Request};
pub use conversion::convert;
pub use mutation::mutate;
pub use validation::validate;

use std::collections::HashSet;
use std::sync::{Arc, PoisonError, RwLock};

use quotum_api::config::Configuration;

/// What a review is judged by.
#[derive(Default)]
pub struct Context {
    pub configuration: Configuration,
    pub default_queues: DefaultQueues,
    /// The user as whom quotum writes, and whose writes are not checked.
    pub own_name: Option<String>,
}

/// The namespaces that have a LocalQueue named `default`, as whoever watches those last saw them.
#[derive(Clone, Default)]
pub struct DefaultQueues(Arc<RwLock<HashSet<String>>>);

impl DefaultQueues {
    pub fn set(&self, namespaces: HashSet<String>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = namespaces;
    }

    fn has(&self, namespace: &str) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).contains(namespace)
    }
}
