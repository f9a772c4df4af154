//! `configMapGenerator`, for the entries that may hold a Configuration. No other entry bears on a run.

use serde_json::json;

use super::build::{Builder, Output};
use super::resource::Resource;
use super::{Built, fields};
use crate::manifests::CONFIGURATION_KEYS;
use crate::yaml::Editable;

const FIELDS: [&str; 8] =
    ["name", "namespace", "behavior", "files", "literals", "env", "envs", "options"];

/// The key, the path and the entry of each file of a generator that is read.
pub(super) fn files_read<'t, 'a>(
    generator: &'t Editable<'a>,
) -> impl Iterator<Item = (&'t str, &'t str, &'t Editable<'a>)> {
    generator.list("files").iter().filter_map(|entry| {
        let written = entry.text()?;
        let (key, path) = written.split_once('=').unwrap_or((written.rsplit('/').next()?, written));
        CONFIGURATION_KEYS.contains(&key).then_some((key, path, entry))
    })
}

/// Adds a ConfigMap, or changes that of a base. Its name gets no hash, since nothing that quotum reads refers to it.
pub(super) fn generate<'a>(
    builder: &mut Builder<'_, 'a>,
    generator: &Editable<'a>,
    output: &mut Output<'a>,
) -> Built<'a, ()> {
    fields::check_item(generator, &FIELDS)?;
    let mut made =
        Editable::from_value(&json!({"apiVersion": "v1", "kind": "ConfigMap"}), generator.at);
    for (key, value) in
        generator.entries().iter().filter(|it| matches!(&*it.0, "name" | "namespace"))
    {
        made.set(&["metadata", key], value.clone());
    }
    let made = Resource::new(made);
    let behavior = generator.text_at(&["behavior"]).filter(|it| *it != "create");
    let existing =
        output.resources.iter().position(|it| behavior.is_some() && it.is_named_by(&made));
    let map = match existing {
        Some(index) => &mut output.resources[index].object,
        None => &mut output.resources.push_mut(made).object,
    };
    if behavior == Some("replace") {
        map.remove("data");
    }
    for entry in generator.list("literals") {
        if let Some((key, text)) = entry.text().and_then(|it| it.split_once('=')) {
            map.set(&["data", key], Editable::new_text(text, entry.at));
        }
    }
    for (key, path, entry) in files_read(generator) {
        let source = builder.source(entry, Some(path))?;
        let text = Editable::new_text(&source.text, source.at(0..source.text.len()));
        builder.count(text.size(), entry.at)?;
        map.set(&["data", key], text);
    }
    Ok(())
}
