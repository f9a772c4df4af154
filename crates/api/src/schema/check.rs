//! Walks a document beside its schema and reports everything that does not conform.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::markers::{LIST_MAP_KEYS, LIST_TYPE};
use super::strings;
use crate::place::{Place, quoted, survey};
use crate::problem::closest;
use crate::problem::quoting_hint;
use crate::shape::Shape;
use crate::versions::hint_for_field;
use crate::{Kind, Problem, Quantity, duration, suggest};

/// Checks a document, from which nulls have been dropped, as the version that it is written in.
pub(crate) fn check(document: &Value, kind: Kind, version: &str) -> Vec<Problem> {
    let Some(schema) = super::of(kind, version) else { return Vec::new() };
    survey(|at| Checker { kind, version }.value(at, document, schema))
}

struct Checker<'a> {
    kind: Kind,
    version: &'a str,
}

impl Checker<'_> {
    fn value(&self, at: Place, value: &Value, schema: &Value) {
        match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(fields)) => self.object(at, fields, schema),
            (Some("array"), Value::Array(items)) => self.list(at, items, schema),
            (Some("string"), Value::String(text)) => string(at, text, schema),
            (Some("integer"), Value::Number(number)) => integer(at, number.as_i128(), schema),
            (Some("number"), Value::Number(_)) | (Some("boolean"), Value::Bool(_)) => {}
            (Some(expected), _) => wrong_type(at, value, expected, schema),
            (None, _) if schema["pattern"] == Shape::Quantity.pattern() => quantity(at, value),
            (None, _) => at.require(
                value.is_string() || value.is_i64(),
                "expected a whole number or a string",
            ),
        }
    }

    fn object(&self, at: Place, fields: &Map<String, Value>, schema: &Value) {
        let Some(known) = schema["properties"].as_object() else {
            return self.map(at, fields, schema);
        };
        let mut misspelt = Vec::new();
        for (name, value) in fields {
            match known.get(name) {
                Some(schema) => self.value(at.key(name), value, schema),
                None => misspelt.extend(self.unknown_field(at.key(name), name, known)),
            }
        }
        for name in strings(schema, "required") {
            if !fields.contains_key(name) && !misspelt.contains(&name) {
                at.key(name).fail(format!("the required field `{name}` is missing"));
            }
        }
    }

    /// Reports an unknown field. Returns the field that was probably meant, so that it is not reported missing as well.
    fn unknown_field<'s>(
        &self,
        at: Place,
        name: &str,
        known: &'s Map<String, Value>,
    ) -> Option<&'s str> {
        let problem = at.problem(format!("unknown field {}", quoted(name)));
        if let Some(hint) = hint_for_field(self.kind, self.version, &problem.path) {
            at.report(problem.with_hint(hint));
            return None;
        }
        // A newer Kubernetes has fields that we do not know, so only a near miss counts there.
        let meant = if self.kind.is_built_in() {
            Some(closest(name, known.keys(), (name.len() / 4).clamp(1, 2))?)
        } else {
            suggest(name, known.keys())
        };
        at.report(problem.suggesting(name, meant));
        meant
    }

    fn map(&self, at: Place, entries: &Map<String, Value>, schema: &Value) {
        size(
            at,
            entries.len(),
            ("entry", "entries"),
            &schema["minProperties"],
            &schema["maxProperties"],
        );
        if let Some(schema) = schema.get("additionalProperties") {
            entries.iter().for_each(|(key, value)| self.value(at.key(key), value, schema));
        }
    }

    fn list(&self, at: Place, items: &[Value], schema: &Value) {
        size(at, items.len(), ("entry", "entries"), &schema["minItems"], &schema["maxItems"]);
        let keys: Vec<_> = strings(schema, LIST_MAP_KEYS).collect();
        let mut seen = HashSet::new();
        for (at, item) in at.items(items) {
            self.value(at, item, &schema["items"]);
            if let [first, ..] = keys[..] {
                if let Some(identity) = identity(item, &keys, &schema["items"]) {
                    at.key(first).require_new(identity, &mut seen);
                }
            } else if schema[LIST_TYPE] == "set"
                && let Some(text) = scalar(item)
            {
                at.require_new(text, &mut seen);
            }
        }
    }
}

/// What tells an entry of a keyed list from the others, unless a key is missing.
fn identity(item: &Value, keys: &[&str], schema: &Value) -> Option<String> {
    let part =
        |key: &&str| item.get(key).or(schema["properties"][key].get("default")).and_then(scalar);
    keys.iter().map(part).collect::<Option<Vec<_>>>().map(|parts| parts.join("/"))
}

fn scalar(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_i64().map(|number| number.to_string()))
}

fn size(at: Place, size: usize, (one, many): (&str, &str), minimum: &Value, maximum: &Value) {
    let counted = |count: u64| format!("{count} {}", if count == 1 { one } else { many });
    if let Some(minimum) = minimum.as_u64().filter(|minimum| (size as u64) < *minimum) {
        at.fail(format!("needs at least {}", counted(minimum)));
    }
    if let Some(maximum) = maximum.as_u64().filter(|maximum| size as u64 > *maximum) {
        at.fail(format!("may have at most {}, but has {size}", counted(maximum)));
    }
}

fn string(at: Place, text: &str, schema: &Value) {
    if schema.get("enum").is_some() {
        return at.require_one_of(text, &strings(schema, "enum").collect::<Vec<_>>());
    }
    if let Some(shape) = schema["pattern"].as_str().and_then(Shape::with_pattern) {
        return at.require_shape(text, shape);
    }
    size(
        at,
        text.chars().count(),
        ("character", "characters"),
        &schema["minLength"],
        &schema["maxLength"],
    );
    match schema["format"].as_str() {
        Some("date-time") if text.parse::<jiff::Timestamp>().is_err() => {
            at.fail_with_hint(
                format!("{} is not a time", quoted(text)),
                "write it like 2026-01-31T09:30:00Z",
            );
        }
        Some("duration") => {
            if let Err(error) = duration::parse(text) {
                at.fail_with_hint(format!("{} is not a duration", quoted(text)), error.to_string());
            }
        }
        _ => {}
    }
}

fn integer(at: Place, number: Option<i128>, schema: &Value) {
    let (lowest, highest) = match schema["format"].as_str() {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    };
    let minimum = schema["minimum"].as_i64().unwrap_or(lowest);
    let maximum = schema["maximum"].as_i64().unwrap_or(highest);
    match number {
        None => at.fail("expected a whole number"),
        Some(number) if number < minimum.into() => at.fail(format!("must be at least {minimum}")),
        Some(number) if number > maximum.into() => at.fail(format!("must be at most {maximum}")),
        Some(_) => {}
    }
}

fn quantity(at: Place, value: &Value) {
    match value {
        Value::Number(_) => {}
        Value::String(text) => {
            if let Err(error) = text.parse::<Quantity>() {
                at.fail_with_hint(format!("{} is not a quantity", quoted(text)), error.to_string());
            }
        }
        _ => at.fail(format!(
            "expected a quantity such as 8, 500m or 16Gi, found {}",
            describe(value)
        )),
    }
}

fn wrong_type(at: Place, value: &Value, expected: &str, schema: &Value) {
    let is_duration = schema["format"] == "duration";
    let wanted = match expected {
        "object" => "a mapping",
        "array" => "a list",
        "string" if is_duration => "a duration such as 90s or 1h30m",
        "string" => "a string",
        "integer" => "a whole number",
        "number" => "a number",
        _ => "true or false",
    };
    let hint = match (expected, value) {
        ("string", Value::Number(_) | Value::Bool(_))
            if !is_duration && schema.get("enum").is_none() =>
        {
            Some(quoting_hint(value))
        }
        ("integer" | "number" | "boolean", Value::String(text)) if is_json_scalar(text) => {
            Some("remove the quotes".to_owned())
        }
        ("array", Value::Object(_) | Value::String(_)) => {
            Some("start each entry with `- `".to_owned())
        }
        _ => None,
    };
    at.report(Problem {
        hint,
        ..at.problem(format!("expected {wanted}, found {}", describe(value)))
    });
}

fn is_json_scalar(text: &str) -> bool {
    matches!(serde_json::from_str(text), Ok(Value::Number(_) | Value::Bool(_)))
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) if text.is_empty() => quoted(text),
        Value::String(text) => format!("the string {}", quoted(text)),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a mapping".to_owned(),
    }
}
