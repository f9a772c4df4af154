//! The words for what a pod set is short of. They are Kueue's, since people search for them.

use quotum_engine::{FlavorResource, Obstacle, Shortage};

use super::placement::placement_failure;
use crate::view::View;

pub(super) fn shortage(view: View, shortage: &Shortage) -> String {
    let mut obstacles: Vec<_> = shortage.obstacles.iter().map(|it| obstacle(view, it)).collect();
    obstacles.sort_unstable();
    format!("couldn't assign flavors to pod set {}: {}", shortage.pod_set, obstacles.join(", "))
}

fn obstacle(view: View, obstacle: &Obstacle) -> String {
    let capacity = view.capacity();
    let names = |of: &FlavorResource| {
        (capacity.resource_name(of.resource), capacity.flavor_name(of.flavor))
    };
    match obstacle {
        Obstacle::Uncovered(resource) => {
            format!("resource {} unavailable in ClusterQueue", capacity.resource_name(*resource))
        }
        Obstacle::Taint(flavor, taint) => {
            let (key, value, effect) = (&taint.key, &taint.value, &taint.effect);
            format!(
                "untolerated taint {key}={value}:{effect} in flavor {}",
                capacity.flavor_name(*flavor)
            )
        }
        Obstacle::Affinity(flavor) => {
            format!("flavor {} doesn't match node affinity", capacity.flavor_name(*flavor))
        }
        Obstacle::NoTopology(flavor) => {
            let flavor = capacity.flavor_name(*flavor);
            format!("Flavor {flavor:?} does not support TopologyAwareScheduling")
        }
        Obstacle::TopologyOnly(flavor) => {
            let flavor = capacity.flavor_name(*flavor);
            format!("Flavor {flavor:?} supports only TopologyAwareScheduling")
        }
        Obstacle::MissingLevel(flavor, level) => {
            let topology = capacity.flavor_spec(*flavor).topology.as_ref();
            let levels = topology.map(|it| it.levels.join(", ")).unwrap_or_default();
            let flavor = capacity.flavor_name(*flavor);
            format!(
                "Flavor {flavor:?} does not contain the requested level {level:?} (it has {levels})"
            )
        }
        Obstacle::NotOneTopology => {
            "its resources must come from exactly one flavor with a topology".into()
        }
        Obstacle::SlicesDoNotNest => {
            "each slice must lie at or below the level around it, and divide the slice around it"
                .into()
        }
        Obstacle::OverLimit(exceeded, _) => view.limits.describe(exceeded),
        Obstacle::Unplaced(failure) => placement_failure(capacity, failure),
        Obstacle::Short { flavor_resource, missing } => {
            let (resource, flavor) = names(flavor_resource);
            let missing = capacity.quantity(flavor_resource.resource, *missing);
            format!(
                "insufficient unused quota for {resource} in flavor {flavor}, {missing} more needed"
            )
        }
        Obstacle::OverMaximum { flavor_resource, earlier, request, maximum } => {
            let (resource, flavor) = names(flavor_resource);
            let [earlier, request, maximum] = [earlier, request, maximum]
                .map(|it| capacity.quantity(flavor_resource.resource, *it));
            format!(
                "insufficient quota for {resource} in flavor {flavor}, previously considered podsets \
                 requests ({earlier}) + current podset request ({request}) > maximum capacity ({maximum})"
            )
        }
    }
}
