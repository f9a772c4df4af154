//! Paths such as `spec.replicatedJobs[].name`, where `[]` is each item and `*` each value.

use serde_json::{Value, json};

/// The values that exist at a path, each with its JSON pointer.
pub(super) fn select<'a>(root: &'a Value, path: &str) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), root)];
    for step in steps(path) {
        let children = found.iter().flat_map(|(pointer, value)| {
            let named: Vec<(String, &Value)> = match (step, value) {
                ("[]", Value::Array(items)) => (0..).map(|it| format!("{it}")).zip(items).collect(),
                ("*", Value::Object(fields)) => {
                    fields.iter().map(|(key, it)| (key.clone(), it)).collect()
                }
                _ => value.get(step).map(|it| (step.to_owned(), it)).into_iter().collect(),
            };
            named
                .into_iter()
                .map(move |(key, child)| (format!("{pointer}/{}", escape(&key)), child))
        });
        found = children.filter(|(_, child)| !child.is_null()).collect();
    }
    found
}

pub(super) fn first<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    select(root, path).first().map(|(_, value)| *value)
}

/// Sets the field at a path, and creates what is missing on the way. `[]` is the first item, and `*` a value named
/// `main`.
pub fn set_field(root: &mut Value, path: &str, value: Value) {
    let field = steps(path).fold(root, |parent, step| match step {
        "[]" => {
            if parent.get(0).is_none() {
                *parent = json!([null]);
            }
            &mut parent[0]
        }
        key => child(parent, if key == "*" { "main" } else { key }),
    });
    *field = value;
}

/// The field `key` of `parent`. A parent that is not an object is replaced by an empty one.
pub(crate) fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[key]
}

pub(super) fn pointer(path: &str) -> String {
    steps(path).map(|step| format!("/{}", escape(step))).collect()
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    // The key of an annotation has dots of its own.
    let most = if path.starts_with("metadata.annotations.") { 3 } else { usize::MAX };
    let parts = path.splitn(most, '.').flat_map(|part| match part.strip_suffix("[]") {
        Some(list) => [list, "[]"],
        None => [part, ""],
    });
    parts.filter(|step| !step.is_empty())
}
