//! The entries of `patches`, `patchesStrategicMerge` and `patchesJson6902`.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::build::{Builder, Output};
use super::merge::merge;
use super::resource::Resource;
use super::target::Target;
use super::{Built, fields, mistake};
use crate::diagnostics::Diagnostic;
use crate::limits::MAX_NESTING;
use crate::yaml::{Editable, documents_in};

pub(super) fn apply<'a>(
    builder: &mut Builder<'_, 'a>,
    entry: &Editable<'a>,
    output: &mut Output<'a>,
) -> Built<'a, ()> {
    let target = entry.get("target").filter(|it| !it.is_null()).map(Target::read).transpose()?;
    for patch in documents(builder, entry)? {
        let is_json_patch = patch.is_sequence();
        let chosen = match &target {
            _ if !is_json_patch && !patch.is_mapping() => {
                let hint = "a patch is a part of an object, or a list of operations";
                return Err(mistake(patch.at, "this is not a patch", hint));
            }
            Some(target) => positions(output, |it| target.selects(it)),
            None if is_json_patch => {
                return Err(mistake(entry.at, "a JSON patch needs a `target`", "name a kind"));
            }
            None => named_by(&patch, output)?,
        };
        if chosen.is_empty() && output.is_partial {
            keep_config_map(&patch, output);
        } else if chosen.is_empty() {
            let warning = Diagnostic::warning("the target of this patch selects no object");
            builder
                .diagnostics
                .push_for_review(warning.at(entry.get("target").unwrap_or(entry).at));
        }
        for index in chosen.into_iter().rev() {
            builder.count(patch.size(), entry.at)?;
            let resource = &mut output.resources[index];
            resource.former.push((resource.namespace().into(), resource.name().into()));
            if is_json_patch {
                patch.items().iter().try_for_each(|it| operate(builder, it, resource))?;
            } else if !merge_into(resource, &patch, entry) {
                output.resources.remove(index);
            }
        }
    }
    Ok(())
}

fn documents<'a>(
    builder: &mut Builder<'_, 'a>,
    entry: &Editable<'a>,
) -> Built<'a, Vec<Editable<'a>>> {
    if let Some(text) = entry.text() {
        let is_inline = text.contains(['\n', '{']);
        return if is_inline {
            documents_in(text, entry.at)
        } else {
            builder.file(entry, Some(text))
        };
    }
    fields::check_item(entry, &["path", "patch", "target", "options"])?;
    match (entry.get("path"), entry.get("patch")) {
        (Some(path), None) => builder.file(path, path.text()),
        (None, Some(inline)) => match inline.text() {
            Some(text) => documents_in(text, inline.at),
            None => Err(mistake(inline.at, "`patch` must be text", "write `patch: |`")),
        },
        _ => {
            Err(mistake(entry.at, "a patch needs either `path` or `patch`", "give one of the two"))
        }
    }
}

fn positions<'a>(output: &Output<'a>, is_chosen: impl Fn(&Resource<'a>) -> bool) -> Vec<usize> {
    (0..output.resources.len()).filter(|index| is_chosen(&output.resources[*index])).collect()
}

/// The object that a patch without a target names.
fn named_by<'a>(patch: &Editable<'a>, output: &Output<'a>) -> Built<'a, Vec<usize>> {
    let named = Resource::new(patch.clone());
    let chosen = positions(output, |it| it.is_named_by(&named));
    let how_many = match chosen.len() {
        0 if !output.is_partial => "none",
        0 | 1 => return Ok(chosen),
        _ => "several",
    };
    let message = format!(
        "this patch is for {} `{}`, and the kustomization has {how_many}",
        named.kind(),
        named.name()
    );
    Err(mistake(
        patch.at,
        message,
        "its apiVersion, kind, namespace and name must be those of one object",
    ))
}

/// Keeps a patch for a ConfigMap of a remote base. It has each of its entries whole, and one may be the Configuration.
fn keep_config_map<'a>(patch: &Editable<'a>, output: &mut Output<'a>) {
    let kept = merge(None, patch, true).map(Resource::new);
    output.resources.extend(kept.filter(|it| it.kind() == "ConfigMap"));
}

/// Applies a strategic merge patch. Returns whether the object remains.
fn merge_into<'a>(resource: &mut Resource<'a>, patch: &Editable<'a>, entry: &Editable<'a>) -> bool {
    let Some(mut merged) = merge(Some(resource.object.clone()), patch, resource.is_built_in())
    else {
        return false;
    };
    let allows = |option| entry.find(&["options", option]).is_some_and(|it| it.to_value() == true);
    merged.get_mut("metadata").and_then(|it| it.remove("namespace"));
    for (keys, may_change) in [
        (&["apiVersion"][..], false),
        (&["kind"], allows("allowKindChange")),
        (&["metadata", "name"], allows("allowNameChange")),
        (&["metadata", "namespace"], false),
    ] {
        if let Some(own) = resource.object.find(keys).filter(|_| !may_change) {
            merged.set(keys, own.clone());
        }
    }
    resource.object = merged;
    true
}

/// Applies one operation of a JSON patch.
fn operate<'a>(
    builder: &mut Builder<'_, 'a>,
    written: &Editable<'a>,
    resource: &mut Resource<'a>,
) -> Built<'a, ()> {
    let mut value = resource.object.to_value();
    // kustomize keeps notes in every object's annotations, so a patch can count on the map.
    let lacks_annotations =
        value["metadata"].is_object() && value["metadata"]["annotations"].is_null();
    if lacks_annotations {
        value["metadata"]["annotations"] = json!({});
    }
    let mut operation = written.to_value();
    if let Some(path) = operation["path"]
        .as_str()
        .map(|it| without_negative_indexes(it, &value, operation["op"] == "add"))
    {
        operation["path"] = path.into();
    }
    let operation: PatchOperation = serde_json::from_value(operation).map_err(|error| {
        let hint = "an operation has `op`, a `path` that starts with `/`, and mostly a `value`";
        mistake(written.at, format!("this is not an operation of a JSON patch: {error}"), hint)
    })?;
    let operation = match operation {
        // kustomize lets `replace` add a key that is missing.
        PatchOperation::Replace(it) if is_key_of_mapping(&value, it.path.as_str()) => {
            PatchOperation::Add(json_patch::AddOperation { path: it.path, value: it.value })
        }
        other => other,
    };
    json_patch::patch_unsafe(&mut value, &[operation]).map_err(|error| {
        let message = format!(
            "this operation fails on {} `{}`: {}",
            resource.kind(),
            resource.name(),
            error.kind
        );
        mistake(written.at, message, "compare its `path` with the object")
    })?;
    if lacks_annotations
        && let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut)
    {
        metadata.retain(|key, it| key != "annotations" || *it != json!({}));
    }
    let patched = Editable::edited(
        Some(&resource.object),
        &value,
        written.get("value").unwrap_or(written).at,
    );
    if patched.height() > MAX_NESTING {
        let message = format!("values nest more than {MAX_NESTING} levels deep");
        return Err(mistake(written.at, message, "do not copy a value into itself"));
    }
    builder.count(patched.size().saturating_sub(resource.object.size()), written.at)?;
    resource.object = patched;
    Ok(())
}

/// A path with indexes that count from the start. In kustomize, -1 is the last item, or for an addition the
/// place after it.
fn without_negative_indexes(path: &str, value: &Value, adds: bool) -> String {
    let (mut steps, mut node) = (path.split('/').peekable(), value);
    let mut plain = steps.next().unwrap_or_default().to_owned();
    while let Some(step) = steps.next() {
        let length =
            node.as_array().map(|it| it.len() + usize::from(adds && steps.peek().is_none()));
        let from_end = step.strip_prefix('-').and_then(|it| it.parse().ok());
        let index = length.zip(from_end).and_then(|(length, it)| length.checked_sub(it));
        let step = index.map_or_else(|| format!("/{step}"), |it| format!("/{it}"));
        node = node.pointer(&step).unwrap_or(&Value::Null);
        plain.push_str(&step);
    }
    plain
}

fn is_key_of_mapping(value: &Value, path: &str) -> bool {
    path.rsplit_once('/')
        .and_then(|(parent, _)| value.pointer(parent))
        .is_some_and(|it| it.is_object())
}
