//! Tells the documents of a folder that are meant as Kubernetes objects from those of other programs.

use quotum_api::Kind;
use quotum_api::jobs::known_kinds;
use quotum_api::kueue::names::GROUP;

use super::configuration::HELM_VALUE;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::source::Source;
use crate::yaml::{BrokenDocument, Node};

/// Settings that only Kueue's Configuration has, by which one without a type is known.
const SETTINGS: [&str; 4] =
    ["fairSharing", "manageJobsWithoutQueueName", "waitForPodsReady", "admissionFairSharing"];
const OBJECT_FIELDS: [&str; 5] = ["metadata", "spec", "status", "value", "description"];

/// Whether a file has any word that an object or Kueue's settings would have.
pub(crate) fn may_be_of_interest(bytes: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let words = ["apiVersion", "kind", "metadata", "featureGates", "jobKinds", GROUP, HELM_VALUE];
    words.iter().chain(&SETTINGS).any(|word| text.contains(word))
}

/// Whether a document is an object, or one with a mistake in its type.
pub(super) fn is_meant_as_object(document: Node<'_, '_>) -> bool {
    if document.is_sequence() {
        return document.items().any(|it| it.get("metadata").is_some() && is_meant_as_object(it));
    }
    if let Some(text) = document.text() {
        return text.contains(GROUP);
    }
    let mut kinds = Kind::ALL.into_iter().chain(known_kinds());
    match (document.text_at(&["apiVersion"]), document.text_at(&["kind"])) {
        (Some(_), Some(_)) => true,
        // A Helm chart's `apiVersion` has no group, and a chart has no `metadata`.
        (Some(version), None) => {
            document.get("metadata").is_some()
                || version.contains(GROUP)
                || version.contains('/') && kinds.any(|it| it.api_version() == version)
        }
        (None, Some(name)) => {
            let has_body =
                ["metadata", "spec", "items"].iter().any(|it| document.get(it).is_some());
            name == Kind::Configuration.name()
                || has_body && (name.ends_with("List") || kinds.any(|it| it.name() == name))
                || has_body && document.location().text().contains(GROUP)
        }
        (None, None) => {
            let has_only_object_fields =
                document.entries().iter().all(|it| OBJECT_FIELDS.contains(&it.key()));
            let is_named = document.find(&["metadata", "name"]).is_some();
            SETTINGS.iter().any(|it| document.get(it).is_some())
                || is_named && (has_only_object_fields || document.get("spec").is_some())
                || is_named && document.location().text().contains(GROUP)
        }
    }
}

/// Whether a document with bad syntax is an object, and no template of one.
pub(super) fn is_broken_object(broken: &BrokenDocument<'_>) -> bool {
    let has = |word| broken.text.contains(word);
    !is_template(broken) && (has(GROUP) || has(HELM_VALUE) || has("apiVersion") && has("kind"))
}

pub(super) fn is_template(broken: &BrokenDocument<'_>) -> bool {
    let mut lines = broken.text.lines().filter(|it| !it.trim_start().starts_with('#'));
    lines.any(|it| it.contains("{{") && it.contains("}}") || it.contains("{%"))
}

/// Says that a template is left out, if it may give something about queues.
pub(super) fn report_template(source: &Source, broken: &BrokenDocument<'_>, out: &mut Diagnostics) {
    if broken.text.contains(GROUP) {
        let at = source.at(broken.error.span().unwrap_or((0..0).into()));
        let warning = Diagnostic::warning("this document is a template, and is left out");
        out.push(warning.at(at).hint("render it, and give the result"));
        out.caveat(format!("The template in {} is left out", source.name));
    }
}
