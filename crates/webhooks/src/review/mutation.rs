//! What a new object is given. Defaults that a schema can state are in the CRDs.

use quotum_api::kueue::names::RESOURCE_IN_USE_FINALIZER;
use quotum_api::{Kind, jobs};
use serde_json::{Value, json};

use super::Context;
use super::admission::{Operation, Request};

/// The namespace selector is not looked at, because the registration applies it.
pub fn mutate(review: &[u8], context: &Context) -> serde_json::Result<String> {
    let request = Request::read(review)?;
    let (mut object, is_new) = (request.object.clone(), request.operation == Operation::Create);
    match request.kind(&context.configuration) {
        Some(Kind::ClusterQueue | Kind::ResourceFlavor) if is_new => add_finalizer(&mut object),
        // A server's template has to follow its labels.
        Some(kind) if (kind.is_job() && is_new) || kind.serving().is_some() => {
            let has_default_queue = is_new && context.default_queues.has(&request.namespace);
            jobs::prepare(kind, &mut object, &context.configuration, has_default_queue);
        }
        _ => {}
    }
    let patch = json_patch::diff(&request.object, &object);
    Ok(if patch.is_empty() { request.allow() } else { request.allow_with(&patch) })
}

fn add_finalizer(object: &mut Value) {
    let mut all = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if object["metadata"].is_object() && !all.contains(&json!(RESOURCE_IN_USE_FINALIZER)) {
        all.push(json!(RESOURCE_IN_USE_FINALIZER));
        object["metadata"]["finalizers"] = all.into();
    }
}
