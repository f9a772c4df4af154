//! Why pods cannot be placed, in words that begin as Kueue's do.

use quotum_engine::{Exclusion, PlacementFailure, Taint};
use quotum_lifecycle::Capacity;

pub(super) fn placement_failure(capacity: &Capacity, failure: &PlacementFailure) -> String {
    let PlacementFailure {
        slice_size,
        wanted_slices: wanted,
        fitting_slices,
        nodes,
        unlabelled,
        ..
    } = failure;
    let Some(topology) = &capacity.flavor_spec(failure.flavor).topology else {
        return String::new();
    };
    let (name, unit) = (&topology.name, if *slice_size > 1 { "slice(s)" } else { "pod(s)" });
    let mut sentences = vec![match fitting_slices {
        _ if *nodes == 0 => {
            let flavor = capacity.flavor_name(failure.flavor);
            format!("no topology domains: flavor {flavor} has no ready and schedulable node")
        }
        0 => format!("topology {name:?} doesn't allow to fit any of {wanted} {unit}"),
        some => format!("topology {name:?} allows to fit only {some} out of {wanted} {unit}"),
    }];
    let excluded = failure.excluded.iter().map(|(why, nodes)| match why {
        Exclusion::Taint(Taint { key, value, effect }) => {
            format!("taint \"{key}={value}:{effect}\": {nodes}")
        }
        Exclusion::Selector => format!("nodeSelector: {nodes}"),
        Exclusion::Affinity => format!("affinity: {nodes}"),
        Exclusion::Resource(it) => {
            format!("resource {:?}: {nodes}", capacity.resource_name(*it))
        }
    });
    let mut excluded: Vec<_> = excluded.collect();
    excluded.sort_unstable();
    if !excluded.is_empty() {
        sentences.push(format!("Total nodes: {nodes}; excluded: {}", excluded.join(", ")));
    }
    if let (Some(pods), 1..) = (failure.at_most, *nodes) {
        sentences.push(format!("At most {pods} pod(s) would fit with no other workload"));
    }
    if *unlabelled > 0 {
        let levels = topology.levels.join(", ");
        sentences.push(format!(
            "{unlabelled} node(s) are left out, for lack of one of the labels {levels}"
        ));
    }
    sentences.join(". ")
}
