//! Conversion between the versions of a kind, by way of the stored one.

mod configuration;
mod differences;
mod reshape;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

pub(crate) use differences::{
    Difference, FUNGIBILITY_ALIASES, PRIORITY_CLASS_SOURCES, differences, hint_for_field,
    path_as_written,
};

use crate::kind::split_api_version;
use crate::place::quoted;
use crate::{FieldPath, Kind, Problem};

type Fields = Map<String, Value>;

/// Rewrites an object in another version, given as `v1beta1` or as a whole `apiVersion`.
///
/// Fields that no version knows are kept. Those that only the target lacks are dropped.
pub fn convert(mut value: Value, to_version: &str) -> Result<Value, Problem> {
    let text = |key: &str| value[key].as_str().unwrap_or_default();
    let kind = Kind::of(text("apiVersion"), text("kind")).ok_or_else(|| {
        let message =
            format!("cannot convert {} of {}", quoted(text("kind")), quoted(text("apiVersion")));
        Problem::new(FieldPath::root().key("kind"), message)
    })?;
    let from = known_version(kind, text("apiVersion"))?;
    let to = known_version(kind, to_version)?;
    if from == to {
        return Ok(value);
    }
    if from != kind.version() {
        upgrade(&mut value, kind, from)?;
    }
    if to != kind.version() {
        downgrade(&mut value, kind, to)?;
    }
    value["apiVersion"] = json!(format!("{}/{to}", kind.group()));
    Ok(value)
}

/// The version in `api_version`, if quotum reads the kind at it.
pub(crate) fn known_version(kind: Kind, api_version: &str) -> Result<&'static str, Problem> {
    let (_, version) = split_api_version(api_version);
    kind.versions()
        .iter()
        .copied()
        .chain([kind.version()])
        .find(|known| *known == version)
        .ok_or_else(|| {
            Problem::new(
                FieldPath::root().key("apiVersion"),
                format!("{kind} has no version {}", quoted(version)),
            )
            .with_hint(format!("use `{}`", kind.api_version()))
        })
}

fn upgrade(value: &mut Value, kind: Kind, from: &str) -> Result<(), Problem> {
    match kind {
        Kind::ClusterQueue => reshape::upgrade_cluster_queue(value),
        Kind::Workload => reshape::upgrade_workload(value)?,
        Kind::Configuration => configuration::upgrade(value),
        _ => {}
    }
    for (parent, difference) in differences(kind, from) {
        for fields in objects_at(value, parent) {
            match *difference {
                Difference::Renamed { old, new } => rename(fields, old, new),
                Difference::Replaced { old, .. }
                | Difference::Absorbed { old, .. }
                | Difference::Removed(old) => {
                    fields.remove(old);
                }
                Difference::Added(_) => {}
            }
        }
    }
    Ok(())
}

fn downgrade(value: &mut Value, kind: Kind, to: &str) -> Result<(), Problem> {
    match kind {
        Kind::Workload => reshape::downgrade_workload(value)?,
        Kind::Configuration => configuration::downgrade(value),
        _ => {}
    }
    for (parent, difference) in differences(kind, to) {
        for fields in objects_at(value, parent) {
            match *difference {
                Difference::Renamed { old, new } => rename(fields, new, old),
                Difference::Replaced { new, .. } | Difference::Added(new) => {
                    fields.remove(new);
                }
                Difference::Absorbed { .. } | Difference::Removed(_) => {}
            }
        }
    }
    Ok(())
}

/// The objects at a dotted path, in which `*` is every item of a list.
fn objects_at<'a>(value: &'a mut Value, path: &str) -> Vec<&'a mut Fields> {
    let mut found = vec![value];
    for step in path.split_terminator('.') {
        found = match step {
            "*" => found.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
            _ => found.into_iter().filter_map(|value| value.get_mut(step)).collect(),
        };
    }
    found.into_iter().filter_map(Value::as_object_mut).collect()
}

fn rename(fields: &mut Fields, from: &str, to: &str) {
    if let Some(value) = fields.remove(from) {
        fields.insert(to.to_owned(), value);
    }
}
