//! What an API server with our webhooks does to a document that a user wrote.

mod identify;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde_json::Value;

use crate::object::drop_nulls;
use crate::versions::path_as_written;
use crate::{FieldPath, Kind, Object, Problem, convert, schema, validate};

/// A valid document at the stored version of its kind, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub kind: Kind,
    pub value: Value,
}

/// Checks, converts, defaults and validates a document. Kinds that quotum has no use for give
/// `Ok(None)`. The paths of problems are in the version that the document was written in.
pub fn accept(mut document: Value) -> Result<Option<Accepted>, Vec<Problem>> {
    drop_nulls(&mut document);
    let Some((kind, version)) = identify::identify(&document)? else { return Ok(None) };
    if let Kind::Custom(_) = kind {
        return accept_custom(kind, document).map(Some);
    }

    let mut problems = schema::check(&document, kind, version);
    let mut broken_rules: Vec<_> = missing_name(kind, &document).into_iter().collect();
    let value = match decode(kind, document) {
        Ok((value, object)) => {
            broken_rules.extend(validate(&object));
            Some(value)
        }
        Err(problem) if problems.is_empty() => return Err(vec![problem]),
        // The schema has already said why, and more precisely.
        Err(_) => None,
    };

    let reported: HashSet<_> = problems.iter().map(|problem| problem.path.clone()).collect();
    for problem in broken_rules {
        let path = path_as_written(kind, version, &problem.path);
        if !reported.contains(&path) {
            problems.push(Problem { path, ..problem });
        }
    }
    match value {
        Some(value) if problems.is_empty() => Ok(Some(Accepted { kind, value })),
        _ => Err(problems),
    }
}

/// Accepts a document of a described kind of job, whose schema is not known.
pub fn accept_custom(kind: Kind, mut value: Value) -> Result<Accepted, Vec<Problem>> {
    drop_nulls(&mut value);
    let object = Object::decode(kind, &value).map_err(|error| {
        vec![Problem::new(FieldPath::root().key("metadata"), error.to_string())]
    })?;
    let problems: Vec<_> =
        missing_name(kind, &value).into_iter().chain(validate(&object)).collect();
    if problems.is_empty() { Ok(Accepted { kind, value }) } else { Err(problems) }
}

fn decode(kind: Kind, document: Value) -> Result<(Value, Object), Problem> {
    let mut value = convert(document, kind.version())?;
    schema::fill_defaults(&mut value, schema::stored(kind));
    match Object::decode(kind, &value) {
        Ok(object) => Ok((value, object)),
        Err(error) => {
            Err(Problem::new(FieldPath::root(), format!("this is not a valid {kind}: {error}")))
        }
    }
}

fn missing_name(kind: Kind, document: &Value) -> Option<Problem> {
    let is_given = |field: &str| document["metadata"].get(field).is_some_and(|name| name != "");
    (kind != Kind::Configuration && !is_given("name") && !is_given("generateName")).then(|| {
        Problem::new(
            FieldPath::root().key("metadata").key("name"),
            format!("the {kind} needs a name"),
        )
    })
}
