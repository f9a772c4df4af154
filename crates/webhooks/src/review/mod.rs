//! From the JSON of a review to the JSON of its answer. An error means that the body is no review.

mod admission;
mod conversion;
mod mutation;
#[cfg(test)]
mod tests;
mod validation;

pub use conversion::convert;
pub use mutation::mutate;
pub use validation::validate;

use quotum_api::config::Configuration;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use serde_json::Value;

/// The namespace is not looked at, because the registration selects by it.
fn is_managed(job: &Value, configuration: &Configuration) -> bool {
    configuration.queues_job(job["metadata"]["labels"][QUEUE_NAME].as_str())
}
