//! Finds a Configuration in the documents that clusters and repositories keep it in.

use quotum_api::Kind;
use quotum_api::annotations::AT;
use quotum_api::kueue::names::CONFIG_GROUP;
use quotum_api::platform::names::{CONFIG_MAP, CONFIG_MAP_ENTRY};

use super::operator;
use crate::diagnostics::{Diagnostic, Severity};
use crate::manifests::object::{Field, Written};
use crate::source::Location;
use crate::time;
use crate::yaml::{Editable, Node, documents_in};

const OWN_ENTRY: &str = "config.yaml";
/// The keys under which a ConfigMap has the Configuration: quotum's, Kueue's, and Flux's for Helm values.
pub(crate) const CONFIGURATION_KEYS: [&str; 3] = [OWN_ENTRY, CONFIG_MAP_ENTRY, "values.yaml"];
/// The value of Kueue's Helm chart that has it.
pub(crate) const HELM_VALUE: &str = "controllerManagerConfigYaml";

/// What a Configuration is written in. Of two that differ, the earlier form counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Bare,
    QuotumsConfigMap,
    KueuesConfigMap,
    HelmValues,
    Operator,
}

pub(super) struct Carried<'a> {
    pub form: Form,
    /// The severity of a mistake in it, which is lower if it comes from a cluster.
    pub severity: Severity,
    pub at: Location<'a>,
    pub document: Result<Editable<'a>, Box<Diagnostic<'a>>>,
    /// The settings beside it that have no place in it.
    pub omissions: Vec<Field<'a>>,
}

pub(super) fn find<'a>(object: Written<'_, 'a>) -> Vec<Carried<'a>> {
    let carried = |form, at, document| {
        let severity = if object.is_from_cluster() { Severity::Warning } else { Severity::Error };
        Carried { form, severity, at, document, omissions: Vec::new() }
    };
    let at = object.node.location();
    let found: Vec<_> = match object.kind {
        Some(Kind::Configuration) => {
            let mut document = Editable::of(object.node);
            for (key, text) in [("apiVersion", object.api_version), ("kind", object.kind_name)] {
                if document.get(key).is_none() {
                    document.set(&[key], Editable::new_text(text.unwrap_or_default(), at));
                }
            }
            return vec![carried(Form::Bare, at, Ok(document))];
        }
        Some(Kind::OperatorConfig) => {
            Vec::from_iter(operator::convert(object).map(|(document, omissions)| Carried {
                omissions,
                ..carried(Form::Operator, at, Ok(document))
            }))
        }
        Some(Kind::ConfigMap) => {
            let values = helm_values(object).into_iter().flat_map(|it| texts_in(&it));
            let entries =
                entries_of(object).into_iter().chain(values.map(|it| (Form::HelmValues, it)));
            entries.filter_map(|(form, it)| Some(carried(form, at, parse(it)?))).collect()
        }
        None => {
            let texts = helm_values(object).into_iter().flat_map(|it| texts_in(&it));
            texts.filter_map(|it| Some(carried(Form::HelmValues, at, parse(it)?))).collect()
        }
        Some(_) => Vec::new(),
    };
    let time = object.node.find(&["metadata", "annotations", AT]);
    match time.filter(|it| {
        it.text().and_then(|it| time::duration(it).ok()).is_some_and(|it| !it.is_zero())
    }) {
        Some(time) => {
            let why = "a run keeps the Configuration that it starts with";
            let refusal = || Err(Box::new(object.field(time).says(why)));
            found
                .into_iter()
                .map(|it| Carried { document: refusal(), severity: Severity::Warning, ..it })
                .collect()
        }
        None => found,
    }
}

/// The entries of a ConfigMap that are a Configuration. Other controllers use the same keys, and Helm and kustomize
/// change the name, so the text decides.
fn entries_of<'a>(map: Written<'_, 'a>) -> Vec<(Form, Editable<'a>)> {
    let is_kueues = map.name().is_some_and(|it| it.contains(CONFIG_MAP));
    let forms = [(Form::QuotumsConfigMap, OWN_ENTRY), (Form::KueuesConfigMap, CONFIG_MAP_ENTRY)];
    let entry = |(form, key)| {
        let entry = map.node.find(&["data", key])?;
        let counts = entry.text()?.contains(CONFIG_GROUP) || is_kueues && key == CONFIG_MAP_ENTRY;
        counts.then(|| (form, Editable::of(entry)))
    };
    forms.into_iter().filter_map(entry).collect()
}

/// The values that a document gives a Helm chart: it is a file of values, a HelmRelease of Flux or an Application of
/// Argo CD.
pub(super) fn helm_values<'a>(object: Written<'_, 'a>) -> Vec<Editable<'a>> {
    let of_release = |it: Node<'_, 'a>| match it.text() {
        Some(text) => documents_in(text, it.location()).unwrap_or_default(),
        None => vec![Editable::of(it)],
    };
    match object.kind_name {
        Some("HelmRelease" | "HelmChart" | "Application" | "ApplicationSet") => {
            let keys = ["values", "valuesContent", "valuesObject"].into_iter();
            let values = keys.flat_map(|it| object.node.descendants(it)).flat_map(of_release);
            let parameters =
                object.node.descendants("parameters").into_iter().flat_map(|it| it.items());
            values.chain(parameters.filter_map(of_parameter)).collect()
        }
        // A HelmRelease can take its values from a ConfigMap, under any key.
        Some("ConfigMap") => {
            let entries = object
                .node
                .get("data")
                .into_iter()
                .flat_map(|it| Editable::of(it).entries().to_vec());
            let texts =
                entries.filter(|(_, it)| it.text().is_some_and(|it| it.contains(HELM_VALUE)));
            texts
                .flat_map(|(_, it)| {
                    documents_in(it.text().unwrap_or_default(), it.at).unwrap_or_default()
                })
                .collect()
        }
        None if object.api_version.is_none() => vec![Editable::of(object.node)],
        _ => Vec::new(),
    }
}

/// The values that one of Argo CD's `parameters` sets, if it sets the Configuration.
fn of_parameter<'a>(parameter: Node<'_, 'a>) -> Option<Editable<'a>> {
    let name = parameter.text_at(&["name"]).filter(|it| it.ends_with(HELM_VALUE))?;
    let mut values = Editable::new_mapping(parameter.location());
    values.set(&name.split('.').take(3).collect::<Vec<_>>(), Editable::of(parameter.get("value")?));
    Some(values)
}

/// The values that are a Configuration. A chart that depends on Kueue's has them one level down.
fn texts_in<'a>(values: &Editable<'a>) -> Vec<Editable<'a>> {
    let own =
        values.get("config").filter(|it| it.text().is_some_and(|it| it.contains(CONFIG_GROUP)));
    let charts = values.entries().iter().map(|it| &it.1).chain([values]);
    charts.filter_map(|it| it.find(&["managerConfig", HELM_VALUE])).chain(own).cloned().collect()
}

/// The document in the text of a value. Absent if there is none.
fn parse(value: Editable<'_>) -> Option<Result<Editable<'_>, Box<Diagnostic<'_>>>> {
    if value.is_mapping() {
        return Some(Ok(value));
    }
    documents_in(value.text()?, value.at).map(|all| all.into_iter().next()).transpose()
}
