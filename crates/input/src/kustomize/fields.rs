//! The fields of a kustomization: which are applied, and what each must look like.

use quotum_api::suggest;

use super::{Built, mistake};
use crate::diagnostics::{Diagnostic, Diagnostics, did_you_mean};
use crate::yaml::Editable;

const LISTS: [&str; 10] = [
    "resources",
    "bases",
    "components",
    "configMapGenerator",
    "configurations",
    "labels",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replicas",
];
const MAPPINGS: [&str; 3] = ["commonAnnotations", "commonLabels", "sortOptions"];
const TEXTS: [&str; 5] = ["apiVersion", "kind", "namePrefix", "nameSuffix", "namespace"];
/// The fields that change nothing which quotum reads.
const WITHOUT_BEARING: [&str; 7] = [
    "buildMetadata",
    "generatorOptions",
    "images",
    "imageTags",
    "metadata",
    "secretGenerator",
    "validators",
];
const NOT_APPLIED: [&str; 9] = [
    "crds",
    "generators",
    "helmChartInflationGenerator",
    "helmCharts",
    "helmGlobals",
    "openapi",
    "replacements",
    "transformers",
    "vars",
];

fn known() -> Vec<&'static str> {
    [&LISTS[..], &MAPPINGS, &TEXTS, &WITHOUT_BEARING, &NOT_APPLIED].concat()
}

/// A kustomization as kustomize reads it: a field may be in any letter case, and of a repeated one the last counts.
pub(super) fn normalized<'a>(written: Editable<'a>, diagnostics: &mut Diagnostics) -> Editable<'a> {
    if !written.is_mapping() {
        return written;
    }
    let (mut fields, known) = (Editable::new_mapping(written.at), known());
    for (key, value) in written.entries() {
        let usual = known.iter().find(|it| it.eq_ignore_ascii_case(key));
        let key = usual.copied().unwrap_or(key);
        if let Some(earlier) = fields.get(key) {
            let message =
                format!("`{key}` is also on line {}, and only that counts", value.at.line());
            diagnostics.push(Diagnostic::warning(message).at(earlier.at).hint("join the two"));
        }
        fields.set(&[key], value.clone());
        // An unknown field ends the build.
        if usual.is_none() {
            break;
        }
    }
    fields
}

/// Refuses a kustomization that kustomize would refuse for its fields, and reports those that are not applied.
pub(super) fn check<'a>(fields: &Editable<'a>, diagnostics: &mut Diagnostics) -> Built<'a, ()> {
    if !fields.is_mapping() {
        return Err(mistake(fields.at, "this is not a kustomization", "start with `resources:`"));
    }
    for (key, value) in fields.entries() {
        let key = key.as_str();
        let expected = match key {
            _ if LISTS.contains(&key) => (!value.is_sequence()).then_some("a list"),
            _ if MAPPINGS.contains(&key) => (!value.is_mapping()).then_some("a mapping"),
            _ if TEXTS.contains(&key) => {
                (value.is_sequence() || value.is_mapping()).then_some("text")
            }
            _ if WITHOUT_BEARING.contains(&key) => None,
            _ if NOT_APPLIED.contains(&key) => {
                if value.size() > 1 {
                    report_omission(value, &format!("`{key}`"), diagnostics);
                }
                None
            }
            _ => {
                let error = Diagnostic::error(format!("a kustomization has no field `{key}`"));
                return Err(Box::new(
                    error.at(value.at).maybe_hint(suggest(key, known()).map(did_you_mean)),
                ));
            }
        };
        if let Some(expected) = expected.filter(|_| !value.is_null()) {
            let message = format!("`{key}` of a kustomization must be {expected}");
            return Err(mistake(value.at, message, "check the indentation and the dashes"));
        }
    }
    Ok(())
}

/// Refuses an item of a list that is no mapping, or has a key other than the `known` ones.
pub(super) fn check_item<'a>(item: &Editable<'a>, known: &[&str]) -> Built<'a, ()> {
    let hint = format!("the fields here are: {}", known.join(", "));
    match item.entries().iter().find(|it| !known.contains(&&*it.0)) {
        Some((key, value)) => Err(mistake(value.at, format!("unknown field `{key}`"), &hint)),
        None if !item.is_mapping() => Err(mistake(item.at, "expected a mapping", &hint)),
        None => Ok(()),
    }
}

/// Says that a part of a kustomization is not applied.
pub(super) fn report_omission(part: &Editable<'_>, what: &str, diagnostics: &mut Diagnostics) {
    // A base is built once for each overlay that uses it.
    if diagnostics.caveat(format!("In {}, {what} is not applied", part.at.source.name)) {
        let warning =
            Diagnostic::warning(format!("quotum does not apply {what} of a kustomization"));
        diagnostics.push(warning.at(part.at).hint("pipe in the output of `kubectl kustomize`"));
    }
}
