//! The Configuration that OpenShift's Kueue operator makes of its `Kueue` object.

use quotum_api::jobs::{framework, known_kinds};
use quotum_api::kueue::names::CONFIG_GROUP;
use quotum_api::platform::names::MANAGED_LABEL;
use serde_json::{Value, json};

use crate::manifests::object::{Field, Written};
use crate::yaml::{Editable, Node};

/// The Configuration, and the settings that have no place in it. Absent if the operator runs no Kueue.
pub(super) fn convert<'a>(object: Written<'_, 'a>) -> Option<(Editable<'a>, Vec<Field<'a>>)> {
    let is_removed = object.node.text_at(&["spec", "managementState"]) == Some("Removed");
    let config = object.node.find(&["spec", "config"]).filter(|_| !is_removed)?;
    let fixed = json!({
        "apiVersion": format!("{CONFIG_GROUP}/v1beta1"),
        "kind": "Configuration",
        "managedJobsNamespaceSelector": {"matchLabels": {MANAGED_LABEL: "true"}},
    });
    let (mut document, mut omissions) =
        (Editable::from_value(&fixed, config.location()), Vec::new());
    for section in config.entries() {
        if !section.is_mapping() && !section.is_null() {
            omissions.push(object.field(section));
        }
        for entry in section.entries() {
            if let Some((keys, value)) =
                setting(section, entry, &mut |it| omissions.push(object.field(it)))
            {
                document.set(keys, Editable::from_value(&value, entry.location()));
            }
        }
    }
    Some((document, omissions))
}

/// The field of the Configuration that an entry stands for, with its value.
fn setting<'t, 'a>(
    section: Node<'t, 'a>,
    entry: Node<'t, 'a>,
    omit: &mut impl FnMut(Node<'t, 'a>),
) -> Option<(&'static [&'static str], Value)> {
    let value_at =
        |keys: &[&str]| section.find(keys).map_or(Value::Null, |it| it.to_value(&mut Vec::new()));
    Some(match (section.key(), entry.key(), entry.text()) {
        ("integrations", "frameworks", _) => {
            let (known, unknown): (Vec<_>, _) =
                entry.items().partition(|it| framework_of(*it).is_some());
            unknown.into_iter().for_each(omit);
            (&["integrations", "frameworks"], known.into_iter().filter_map(framework_of).collect())
        }
        ("integrations", "labelKeysToCopy", _) => (
            &["integrations", "labelKeysToCopy"],
            entry.items().filter_map(|it| it.text_at(&["key"])).collect(),
        ),
        ("workloadManagement", "labelPolicy", Some("None")) => {
            (&["manageJobsWithoutQueueName"], json!(true))
        }
        ("gangScheduling", "policy", Some("ByWorkload")) => {
            let blocks = value_at(&["byWorkload", "admission"]) == "Sequential";
            let timeout = value_at(&["byWorkload", "timeout"]);
            (
                &["waitForPodsReady"],
                json!({"enable": true, "blockAdmission": blocks, "timeout": timeout}),
            )
        }
        ("preemption", "preemptionPolicy", Some("FairSharing")) => {
            let strategies = value_at(&["fairSharing", "preemptionStrategies"]);
            (&["fairSharing"], json!({"enable": true, "preemptionStrategies": strategies}))
        }
        ("gangScheduling", "byWorkload", _) => {
            let others = entry
                .entries()
                .into_iter()
                .filter(|it| !matches!(it.key(), "admission" | "timeout"));
            others.for_each(omit);
            return None;
        }
        ("workloadManagement", "labelPolicy", Some("QueueName") | None)
        | ("gangScheduling", "policy", Some("None") | None)
        | ("preemption", "preemptionPolicy", Some("Classical") | None)
        | ("preemption", "fairSharing", _) => return None,
        _ => {
            omit(entry);
            return None;
        }
    })
}

/// The operator names a framework by its kind.
fn framework_of(item: Node<'_, '_>) -> Option<&'static str> {
    let name = item.text().map(|it| if it == "BatchJob" { "Job" } else { it })?;
    known_kinds().find(|it| it.name() == name).and_then(framework)
}
