//! What a pod may not change while admission holds it or once it has started it, whatever its job.

use serde_json::Value;

use crate::kueue::names::{ADMISSION_GATE, annotations, labels};
use crate::place::{Place, survey};
use crate::tensor_fusion::names::{ASKING, COMPONENT, ENABLED, FIXED_AT_START};
use crate::{Problem, Quantity};

/// The labels and annotations that say which Workload pays for a pod.
const TIES: [(&str, &str); 8] = [
    ("labels", labels::PODSET),
    ("annotations", labels::POD_GROUP_NAME),
    ("annotations", annotations::POD_GROUP_SERVING),
    ("annotations", annotations::POD_GROUP_TOTAL_COUNT),
    ("annotations", annotations::POD_SUSPENDING_PARENT),
    ("annotations", annotations::PREBUILT_WORKLOAD_NAME),
    ("annotations", annotations::ROLE_HASH),
    ("annotations", annotations::WORKLOAD),
];

/// The message for a change to a waiting pod. A Workload is made from its pods once, and starts no pod of another size.
const WAITING: &str = "cannot be changed while the pod waits in its queue; create the pod again";

/// What is wrong with an edit of a queued pod. Empty for a pod that admission neither holds nor has started.
pub fn validate_queued_pod(old: &Value, new: &Value) -> Vec<Problem> {
    let is_gated = |pod: &Value| {
        let mut gates = pod["spec"]["schedulingGates"].as_array().into_iter().flatten();
        gates.any(|it| it["name"] == ADMISSION_GATE)
    };
    let has_started = !old["metadata"]["labels"][labels::PODSET].is_null() && !is_gated(old);
    if !has_started && !is_gated(old) {
        return Vec::new();
    }
    survey(|at| {
        at.field("spec.schedulingGates").require(
            is_gated(new) || !is_gated(old),
            "the admission gate is removed by admission only",
        );
        let keep = |(map, key): (&str, &str), why: &str| {
            let is_kept = old["metadata"][map][key] == new["metadata"][map][key];
            at.field("metadata").field(map).key(key).require(is_kept, why);
        };
        let annotation = |key| ("annotations", key);
        let labels = [ENABLED, COMPONENT].map(|key| ("labels", key));
        let is_waiting = is_gated(old) && is_gated(new);
        if has_started {
            let fixed = TIES.into_iter().chain(FIXED_AT_START.map(annotation)).chain(labels);
            fixed.for_each(|it| keep(it, "cannot be changed once the pod has started"));
        } else if is_waiting {
            ASKING.map(annotation).into_iter().chain(labels).for_each(|it| keep(it, WAITING));
        }
        let (at, old, new) = (at.field("spec"), &old["spec"], &new["spec"]);
        check_resources(at, old, new, is_waiting);
        for list in ["initContainers", "containers"] {
            for (index, container) in new[list].as_array().into_iter().flatten().enumerate() {
                check_resources(
                    at.field(list).index(index),
                    &old[list][index],
                    container,
                    is_waiting,
                );
            }
        }
    })
}

fn check_resources(at: Place, old: &Value, new: &Value, is_waiting: bool) {
    if is_waiting {
        return at.field("resources").require(old["resources"] == new["resources"], WAITING);
    }
    let amount = |it: &Value| it.as_str().and_then(|it| it.parse().ok()).unwrap_or(Quantity::ZERO);
    for (resource, asked) in new["resources"]["requests"].as_object().into_iter().flatten() {
        at.field("resources.requests").key(resource).require(
            amount(asked) <= amount(&old["resources"]["requests"][resource]),
            "cannot grow, since the pod was queued for less",
        );
    }
}
