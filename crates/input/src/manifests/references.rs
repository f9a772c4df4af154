//! Checks that the queues, cohorts, flavors and priority classes that objects name are declared.

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_api::kueue::names::labels::{PRIORITY_CLASS, QUEUE_NAME};

use super::left_out::inner_label;
use super::object::{Field, Written};
use crate::declared::{Declared, no_such};
use crate::diagnostics::{Diagnostics, Severity, did_you_mean};
use crate::yaml::Node;

pub(super) struct Reference<'a> {
    pub field: Field<'a>,
    pub kind: Kind,
    namespace: String,
    name: String,
    /// The target is a cohort, and naming it is enough to make it. A source of quota has to be an object.
    is_implied: bool,
}

/// The references from an object to others. It reads the object as written, in any API version, so that an invalid one
/// is checked too.
pub(super) fn collect<'a>(object: Written<'_, 'a>) -> impl Iterator<Item = Reference<'a>> {
    targets(object).into_iter().filter_map(move |(kind, entry)| {
        let entry = entry?;
        let name = entry.text()?.to_owned();
        let namespace = if kind.is_namespaced() { object.namespace() } else { "" }.to_owned();
        let is_implied = kind == Kind::Cohort && object.kind != Some(Kind::QuotaGrant);
        Some(Reference { field: object.field(entry), kind, namespace, name, is_implied })
    })
}

fn targets<'t, 'a>(object: Written<'t, 'a>) -> Vec<(Kind, Option<Node<'t, 'a>>)> {
    let label = |key| object.node.find(&["metadata", "labels", key]);
    let spec = |keys: &[&str]| object.node.get("spec")?.find(keys);
    match object.kind {
        Some(kind) if kind.is_job() && label(QUEUE_NAME).is_some() => vec![
            (Kind::LocalQueue, label(QUEUE_NAME)),
            (Kind::WorkloadPriorityClass, label(PRIORITY_CLASS)),
            (Kind::PriorityClass, spec(&["template", "spec", "priorityClassName"])),
        ],
        Some(kind) if kind.is_job() && !object.is_from_cluster() => {
            vec![(Kind::LocalQueue, inner_label(object.node))]
        }
        Some(Kind::Workload) => {
            let class_type =
                spec(&["priorityClassRef", "kind"]).or_else(|| spec(&["priorityClassSource"]));
            let class_kind = match class_type.and_then(Node::text) {
                Some("WorkloadPriorityClass" | "kueue.x-k8s.io/workloadpriorityclass") => {
                    Kind::WorkloadPriorityClass
                }
                _ => Kind::PriorityClass,
            };
            let class =
                spec(&["priorityClassRef", "name"]).or_else(|| spec(&["priorityClassName"]));
            vec![(Kind::LocalQueue, spec(&["queueName"])), (class_kind, class)]
        }
        Some(Kind::LocalQueue) => vec![(Kind::ClusterQueue, spec(&["clusterQueue"]))],
        Some(Kind::ClusterQueue | Kind::Cohort) => {
            let groups = spec(&["resourceGroups"]).into_iter().flat_map(Node::items);
            let flavors = groups.filter_map(|group| group.get("flavors")).flat_map(Node::items);
            let flavors = flavors.map(|flavor| (Kind::ResourceFlavor, flavor.get("name")));
            let keys = ["cohortName", "cohort", "parentName", "parent"];
            flavors.chain([(Kind::Cohort, keys.iter().find_map(|key| spec(&[key])))]).collect()
        }
        Some(Kind::QuotaGrant) => {
            let source = match spec(&["from", "kind"]).and_then(Node::text) {
                Some("ClusterQueue") => Some(Kind::ClusterQueue),
                Some("Cohort") => Some(Kind::Cohort),
                _ => None,
            };
            let resources = spec(&["resources"]).into_iter().flat_map(Node::items);
            [(Kind::ClusterQueue, spec(&["clusterQueue"]))]
                .into_iter()
                .chain(source.map(|kind| (kind, spec(&["from", "name"]))))
                .chain(resources.map(|it| (Kind::ResourceFlavor, it.get("flavor"))))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Reports references to objects that are not declared. A cluster allows a reference to dangle, so only a likely
/// misspelling is an error.
pub(super) fn check(
    references: &[Reference<'_>],
    declared: &Declared<'_>,
    diagnostics: &mut Diagnostics,
) {
    let mut suggestions = HashMap::default();
    for &Reference { ref field, kind, ref namespace, ref name, is_implied } in references {
        if !declared.is_unknown(kind, namespace, name) {
            continue;
        }
        let closest = *suggestions
            .entry((kind, namespace, name))
            .or_insert_with(|| declared.closest(kind, namespace, name));
        if is_implied {
            check_cohort(field, name, closest, diagnostics);
            continue;
        }
        let severity = if closest.is_some() { field.severity } else { Severity::Warning };
        diagnostics.push_with(severity, || {
            let hint = closest.map_or_else(|| declared.advice(kind, namespace, name), did_you_mean);
            field.says(&no_such(kind, namespace, name)).hint(hint)
        });
    }
}

/// Warns if an undeclared cohort looks like a misspelling. A cohort need not be declared, and `rack-2` beside `rack-1`
/// is no mistake.
fn check_cohort(field: &Field<'_>, name: &str, closest: Option<&str>, out: &mut Diagnostics) {
    let unnumbered = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    if let Some(closest) = closest.filter(|it| unnumbered(it) != unnumbered(name)) {
        let message = format!("{}, so this makes a separate one", no_such(Kind::Cohort, "", name));
        out.push(field.says_as(Severity::Warning, &message).hint(did_you_mean(closest)));
    }
}
