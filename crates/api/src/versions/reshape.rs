//! The fields that changed their form between v1beta1 and v1beta2.
//!
//! These functions add the new form. The table of differences then removes the old one.

use serde::Deserialize;
use serde_json::{Value, json};

use super::differences::TOPOLOGY_ASSIGNMENTS;
use super::{FUNGIBILITY_ALIASES, Fields, PRIORITY_CLASS_SOURCES, objects_at};
use crate::kueue::{
    FlavorFungibilityPolicy, PriorityClassRef, TopologyAssignment, TopologyDomainAssignment,
};
use crate::{FieldPath, Problem};

pub(super) fn upgrade_cluster_queue(queue: &mut Value) {
    for spec in objects_at(queue, "spec") {
        let names = spec.get("admissionChecks").and_then(Value::as_array).into_iter().flatten();
        let rules: Vec<_> = names.map(|name| json!({"name": name})).collect();
        if !rules.is_empty() {
            spec.insert("admissionChecksStrategy".to_owned(), json!({"admissionChecks": rules}));
        }
    }
    for fungibility in objects_at(queue, "spec.flavorFungibility") {
        for (field, alias) in FUNGIBILITY_ALIASES {
            if let Some(policy) = fungibility.get_mut(field).filter(|policy| *policy == alias) {
                *policy = json!(FlavorFungibilityPolicy::MayStopSearch);
            }
        }
    }
}

pub(super) fn upgrade_workload(workload: &mut Value) -> Result<(), Problem> {
    #[derive(Deserialize)]
    struct ListedAssignment {
        levels: Vec<String>,
        #[serde(default)]
        domains: Vec<TopologyDomainAssignment>,
    }

    for spec in objects_at(workload, "spec") {
        let text = |key| spec.get(key).and_then(Value::as_str).unwrap_or_default();
        let (name, source) = (text("priorityClassName"), text("priorityClassSource"));
        if let Some((_, kind)) = PRIORITY_CLASS_SOURCES.iter().find(|(known, _)| *known == source)
            && !name.is_empty()
        {
            spec.insert("priorityClassRef".to_owned(), json!(PriorityClassRef::new(*kind, name)));
        }
    }
    for assignment in objects_at(workload, TOPOLOGY_ASSIGNMENTS) {
        let ListedAssignment { levels, domains } = read_assignment(assignment)?;
        assignment.insert(
            "slices".to_owned(),
            json!(TopologyAssignment::from_domains(levels, domains).slices),
        );
    }
    Ok(())
}

pub(super) fn downgrade_workload(workload: &mut Value) -> Result<(), Problem> {
    for spec in objects_at(workload, "spec") {
        let Some(Ok(class)) = spec.get("priorityClassRef").map(PriorityClassRef::deserialize)
        else {
            continue;
        };
        let source = PRIORITY_CLASS_SOURCES
            .iter()
            .find(|(_, kind)| *kind == class.kind)
            .map(|(source, _)| source);
        spec.insert("priorityClassName".to_owned(), json!(class.name));
        spec.insert("priorityClassSource".to_owned(), json!(source));
    }
    for assignment in objects_at(workload, TOPOLOGY_ASSIGNMENTS) {
        let domains = read_assignment::<TopologyAssignment>(assignment)?.domains();
        assignment.insert("domains".to_owned(), json!(domains));
    }
    Ok(())
}

fn read_assignment<'a, T: Deserialize<'a>>(assignment: &'a Fields) -> Result<T, Problem> {
    T::deserialize(assignment).map_err(|error| {
        let path = FieldPath::root().key("status").key("admission").key("podSetAssignments");
        Problem::new(path, format!("a topology assignment is malformed: {error}"))
    })
}
