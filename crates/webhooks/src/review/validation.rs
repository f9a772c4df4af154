//! Refusing what the simulator would refuse.

use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::{
    FieldPath, Kind, Object, Problem, convert, validate_started_pod, validate_update,
};
use serde_json::Value;

use super::Context;
use super::admission::{Operation, Request};

pub fn validate(
    review: &[u8],
    Context { configuration, own_name, .. }: &Context,
) -> serde_json::Result<String> {
    let request = Request::read(review)?;
    let Request { object, old_object, .. } = &request;
    let is_queued = configuration.manage_jobs_without_queue_name
        || [object, old_object].iter().any(|it| !it["metadata"]["labels"][QUEUE_NAME].is_null());
    let is_ours =
        |kind: &Kind| !kind.is_job() || (is_queued && configuration.job_kinds().contains(kind));
    if request.is_from(own_name.as_deref()) {
        return Ok(request.allow());
    }
    let kind = request.kind(configuration);
    let mut problems = match (kind.filter(is_ours), request.operation) {
        (Some(kind), Operation::Create) => problems_of_creation(kind, object),
        (Some(kind), Operation::Update) => problems_of_update(kind, old_object, object),
        _ => Vec::new(),
    };
    if kind == Some(Kind::Pod) && request.operation == Operation::Update {
        problems.extend(validate_started_pod(old_object, object));
    }
    Ok(if problems.is_empty() { request.allow() } else { request.deny(&problems) })
}

fn problems_of_creation(kind: Kind, new: &Value) -> Vec<Problem> {
    match read(kind, new) {
        Ok(new) => quotum_api::validate(&new),
        Err(flawed) => vec![flawed.problem],
    }
}

fn problems_of_update(kind: Kind, old: &Value, new: &Value) -> Vec<Problem> {
    // An object that was stored with a flaw has to stay editable, or it could never be removed.
    let (old, new) = match (read(kind, old), read(kind, new)) {
        (Ok(_), Err(flawed)) => return vec![flawed.problem],
        (old, new) => (readable_part(old), readable_part(new)),
    };
    match (old, new) {
        (Some(old), Some(new)) => validate_update(&old, &new),
        (None, Some(new)) => quotum_api::validate(&new),
        (_, None) => Vec::new(),
    }
}

/// An object that does not decode.
struct Flawed {
    problem: Problem,
    rest: Option<Object>,
}

fn readable_part(object: Result<Object, Flawed>) -> Option<Object> {
    object.map_or_else(|flawed| flawed.rest, Some)
}

fn read(kind: Kind, value: &Value) -> Result<Object, Flawed> {
    let converted;
    let value = if value["apiVersion"] == kind.api_version() {
        value
    } else {
        converted = convert(value.clone(), kind.version())
            .map_err(|problem| Flawed { problem, rest: None })?;
        &converted
    };
    Object::decode(kind, value).map_err(|error| {
        let (rest, flaw) = Object::salvage(kind, &value.to_string()).unzip();
        let flaw = flaw.flatten().unwrap_or_else(|| error.to_string());
        let problem = match flaw.split_once(": ") {
            Some((path, message)) => Problem::new(steps_of(path), message),
            None => Problem::new(FieldPath::root(), flaw),
        };
        Flawed { problem, rest }
    })
}

/// A path that prints as `dotted` does.
fn steps_of(dotted: &str) -> FieldPath {
    dotted.split('.').fold(FieldPath::root(), |path, key| path.key(key))
}
