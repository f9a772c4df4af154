//! What a new object is given. Defaults that a schema can state are in the CRDs.

use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::RESOURCE_IN_USE_FINALIZER;
use serde_json::{Value, json};

use super::admission::{Operation, Request};
use super::is_managed;

/// A JSON pointer, and what to put there.
type Addition = (&'static str, Value);

pub fn mutate(review: &[u8], configuration: &Configuration) -> serde_json::Result<String> {
    let request = Request::read(review)?;
    let object = &request.object;
    let addition = match request.kind().filter(|_| request.operation == Operation::Create) {
        Some(Kind::Job) if is_managed(object, configuration) => suspension(object),
        Some(Kind::ClusterQueue | Kind::ResourceFlavor) => finalizer(object),
        _ => None,
    };
    Ok(addition.map_or_else(|| request.allow(), |(path, value)| request.allow_with(path, &value)))
}

fn suspension(job: &Value) -> Option<Addition> {
    let is_running = job["spec"].is_object() && job["spec"]["suspend"] != true;
    is_running.then_some(("/spec/suspend", json!(true)))
}

fn finalizer(object: &Value) -> Option<Addition> {
    let ours = json!(RESOURCE_IN_USE_FINALIZER);
    match object["metadata"].as_object()?.get("finalizers").and_then(Value::as_array) {
        Some(finalizers) if finalizers.contains(&ours) => None,
        Some(_) => Some(("/metadata/finalizers/-", ours)),
        None => Some(("/metadata/finalizers", json!([ours]))),
    }
}
