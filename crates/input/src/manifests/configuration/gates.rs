//! Feature gates that are set outside the Configuration: by a flag of Kueue's container, or by its Helm values.

use quotum_api::config::{Configuration, Unhonoured, parse_gate, unhonoured_gate};
use serde_json::Value;

use quotum_api::Kind;

use super::carriers::{HELM_VALUE, helm_values};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::manifests::object::Written;
use crate::source::Location;
use crate::yaml::Editable;

/// What follows the flag's name in an argument. Go takes a flag with one dash or two.
fn after_flag(argument: &str) -> Option<&str> {
    argument.strip_prefix("--feature-gates").or(argument.strip_prefix("-feature-gates"))
}

pub(super) struct Gate<'a> {
    pub name: String,
    pub is_on: bool,
    at: Location<'a>,
}

pub(super) fn find<'a>(object: Written<'_, 'a>) -> Vec<Gate<'a>> {
    let flag = || {
        let args = object.node.get("spec")?.descendants("args");
        args.iter().flat_map(|it| it.items()).find(|it| it.text().and_then(after_flag).is_some())
    };
    match object.kind_name {
        Some("Deployment") => Vec::from_iter(flag().into_iter().flat_map(|flag| {
            let gates = feature_gates_of(&object.to_value(&mut Vec::new())).into_iter();
            gates.map(move |(name, is_on)| Gate { name, is_on, at: flag.location() })
        })),
        _ if matches!(object.kind, None | Some(Kind::ConfigMap)) => {
            helm_values(object).iter().flat_map(|it| in_values(it, object)).collect()
        }
        _ => Vec::new(),
    }
}

/// The feature gates that a Deployment gives Kueue on its command line.
pub fn feature_gates_of(deployment: &Value) -> Vec<(String, bool)> {
    let is_kueue = |container: &&Value| {
        let name = container["image"].as_str().and_then(|it| it.rsplit('/').next());
        name.is_some_and(|it| it.starts_with("kueue") && !it.contains("operator"))
    };
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array();
    let args =
        containers.into_iter().flatten().filter(is_kueue).flat_map(|it| it["args"].as_array());
    let words: Vec<_> = args.flatten().filter_map(Value::as_str).collect();
    let lists = words.iter().enumerate().filter_map(|(index, word)| match after_flag(word)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    });
    lists.flat_map(|it| it.split(',')).filter_map(|it| parse_gate(it).ok()).collect()
}

/// The gates in the values of Kueue's chart. Other charts have the same keys, so the values must be known for Kueue's:
/// by its other values, by its name in a release, or by a gate that only Kueue has.
fn in_values<'a>(values: &Editable<'a>, object: Written<'_, 'a>) -> Vec<Gate<'a>> {
    let chart = values.get("kueue").unwrap_or(values);
    let listed =
        chart.find(&["controllerManager", "featureGates"]).map(Editable::items).unwrap_or_default();
    let gate = |item: &Editable<'a>| {
        let is_on = item.get("enabled").is_some_and(|it| it.to_value() == true);
        Some(Gate { name: item.text_at(&["name"])?.into(), is_on, at: item.at })
    };
    let gates: Vec<_> = listed.iter().filter_map(gate).collect();
    // A gate that quotum knows is honoured at one of its two values.
    let is_known =
        |it: &Gate<'_>| [true, false].iter().any(|on| unhonoured_gate(&it.name, *on).is_none());
    let is_kueues = values.get("kueue").is_some()
        || chart.find(&["managerConfig", HELM_VALUE]).is_some()
        || object.name().is_some_and(|it| it.contains("kueue"))
        || gates.iter().any(is_known);
    if is_kueues { gates } else { Vec::new() }
}

impl Gate<'_> {
    pub fn apply(self, configuration: &mut Configuration, out: &mut Diagnostics) {
        if let Some(unhonoured) = unhonoured_gate(&self.name, self.is_on) {
            let warning = Diagnostic::warning(format!("feature gate {}: {unhonoured}", self.name));
            report(&unhonoured, warning.at(self.at), out);
        }
        configuration.feature_gates.insert(self.name, self.is_on);
    }
}

/// Gives the warning about a setting to every command if it changes decisions, and otherwise only to a review.
pub(super) fn report(unhonoured: &Unhonoured, warning: Diagnostic<'_>, out: &mut Diagnostics) {
    if !unhonoured.changes_decisions {
        return out.push_for_review(warning);
    }
    out.push(warning);
    out.caveat(format!(
        "The setting {} is not applied: {}",
        unhonoured.setting, unhonoured.instead
    ));
}
