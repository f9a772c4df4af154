//! Refusing what the simulator would refuse.

use quotum_api::config::Configuration;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::{
    FieldPath, Kind, Object, Problem, convert, jobs, validate_creation, validate_queued_pod,
    validate_update,
};
use serde_json::Value;

use super::Context;
use super::admission::{Operation, Request};

pub fn validate(review: &[u8], context: &Context) -> serde_json::Result<String> {
    let (request, configuration) = (Request::read(review)?, &context.configuration);
    let (Request { object, old_object, .. }, kind) = (&request, request.kind(configuration));
    let is_left_to_kueue = kind.is_none_or(Kind::is_job) && context.namespaces.are_left_to_kueue();
    if is_left_to_kueue || request.is_from(context.own_name.as_deref()) {
        return Ok(request.allow());
    }
    let [had_queue, has_queue] =
        [old_object, object].map(|it| !it["metadata"]["labels"][QUEUE_NAME].is_null());
    let is_queued = configuration.manage_jobs_without_queue_name || had_queue || has_queue;
    let ours = kind.filter(|kind| {
        !kind.is_job()
            || (is_queued
                && configuration.job_kinds().contains(kind)
                && !belongs_to_serving_workload(*kind, old_object, object, configuration))
    });
    let is_update = request.operation == Operation::Update;
    let mut problems = match (ours, request.operation) {
        (Some(kind), Operation::Create) => problems_of_creation(kind, object, configuration),
        (Some(kind), Operation::Update) => {
            problems_of_update(kind, old_object, object, configuration)
        }
        _ => Vec::new(),
    };
    if kind == Some(Kind::Pod) && is_update {
        problems.extend(validate_queued_pod(old_object, object));
    }
    let drops_queue = ours.is_some_and(Kind::is_job) && is_update && had_queue && !has_queue;
    if drops_queue
        && problems.is_empty()
        && context.namespaces.default_queue(&request.namespace).is_some()
    {
        let path = FieldPath::root().key("metadata").key("labels").key(QUEUE_NAME);
        problems.push(Problem::new(path, "cannot be removed in a namespace with a default queue"));
    }
    Ok(match jobs::label_warning(object, configuration) {
        _ if !problems.is_empty() => request.deny(&problems),
        Some(warning) => request.allow_and_warn(&warning),
        None => request.allow(),
    })
}

/// Whether the object belongs to a serving workload, which is checked instead. It must have belonged before an edit
/// too.
fn belongs_to_serving_workload(
    kind: Kind,
    old: &Value,
    new: &Value,
    configuration: &Configuration,
) -> bool {
    kind.serving().is_some()
        && [old, new].into_iter().filter(|it| !it.is_null()).all(|it| {
            matches!(Object::decode(kind, it), Ok(Object::Custom(it)) if it.is_part_of_a_server(configuration))
        })
}

fn problems_of_creation(kind: Kind, new: &Value, configuration: &Configuration) -> Vec<Problem> {
    match read(kind, new) {
        Ok(new) => validate_creation(&new, configuration),
        Err(undecodable) => vec![undecodable.problem],
    }
}

fn problems_of_update(
    kind: Kind,
    old: &Value,
    new: &Value,
    configuration: &Configuration,
) -> Vec<Problem> {
    // An object that was stored with a bad field has to stay editable, or it could never be removed.
    let (old, new) = match (read(kind, old), read(kind, new)) {
        (Ok(_), Err(undecodable)) => return vec![undecodable.problem],
        (old, new) => (readable_part(old), readable_part(new)),
    };
    match (old, new) {
        (Some(old), Some(new)) => validate_update(&old, &new, configuration),
        (None, Some(new)) => validate_creation(&new, configuration),
        (_, None) => Vec::new(),
    }
}

/// An object that does not decode.
struct Undecodable {
    problem: Problem,
    rest: Option<Object>,
}

fn readable_part(object: Result<Object, Undecodable>) -> Option<Object> {
    object.map_or_else(|undecodable| undecodable.rest, Some)
}

fn read(kind: Kind, value: &Value) -> Result<Object, Undecodable> {
    let converted;
    let value = if value["apiVersion"] == kind.api_version() {
        value
    } else {
        converted = convert(value.clone(), kind.version())
            .map_err(|problem| Undecodable { problem, rest: None })?;
        &converted
    };
    Object::decode(kind, value).map_err(|error| {
        let (rest, problem) = Object::salvage(kind, &value.to_string()).unzip();
        let problem =
            problem.flatten().unwrap_or_else(|| Problem::new(FieldPath::root(), error.to_string()));
        Undecodable { problem, rest }
    })
}
