//! What an API server does to a document that a user wrote.

use serde_json::Value;

use crate::{FieldPath, Kind, Object, Problem};

/// A valid document at the stored version of its kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub kind: Kind,
    pub value: Value,
}

/// Checks a document. Kinds that quotum has no use for give `Ok(None)`.
pub fn accept(mut value: Value) -> Result<Option<Accepted>, Vec<Problem>> {
    crate::object::drop_nulls(&mut value);
    let text = |key| value.get(key).and_then(Value::as_str).unwrap_or_default();
    let Some(kind) = Kind::of(text("apiVersion"), text("kind")) else { return Ok(None) };
    Object::decode(kind, &value)
        .map_err(|error| vec![Problem::new(FieldPath::root(), error.to_string())])?;
    Ok(Some(Accepted { kind, value }))
}
