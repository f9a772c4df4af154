//! What a pod set is short of, as plain sentences.

use quotum_engine::{
    Exclusion, FlavorId, FlavorResource, Obstacle, PlacementFailure, QueueId, Shortage,
};

use crate::view::View;
use crate::{LimitLabel, to_quantity};

/// A sentence for each obstacle. Flavors that the job rules out itself come last, as they are seldom the news.
pub(super) fn sentences(view: View, queue: QueueId, shortages: &[Shortage]) -> Vec<String> {
    let mut obstacles: Vec<_> = shortages
        .iter()
        .flat_map(|short| short.obstacles.iter().map(|it| (&short.pod_set, it)))
        .collect();
    obstacles.sort_by_key(|(_, it)| matches!(it, Obstacle::Affinity(_) | Obstacle::Taint(..)));
    let each = obstacles.into_iter().map(|(pod_set, it)| match shortages.len() {
        1 => sentence(view, queue, it),
        _ => format!("with its pod set {pod_set}, {}", sentence(view, queue, it)),
    });
    each.collect()
}

fn sentence(view: View, queue: QueueId, obstacle: &Obstacle) -> String {
    let capacity = view.capacity();
    let (queue_name, flavor) = (capacity.name_of(queue), |it: &FlavorId| capacity.flavor_name(*it));
    let amount = |of: &FlavorResource, amount| capacity.quantity(of.resource, amount);
    match obstacle {
        Obstacle::Short { flavor_resource: pair, missing } => {
            let binding = capacity.binding_node(queue, *pair);
            let kind = if binding == queue.into() { "ClusterQueue" } else { "Cohort" };
            let what = if capacity.path(binding).count() == 1 {
                "the quota"
            } else {
                "the borrowing limit"
            };
            format!(
                "it needs {} more {} in {} than is left under {what} of {kind} {}",
                amount(pair, *missing),
                capacity.resource_name(pair.resource),
                flavor(&pair.flavor),
                capacity.name_of(binding)
            )
        }
        Obstacle::OverMaximum { flavor_resource: pair, earlier, request, maximum } => format!(
            "it asks for {} {}{}, and ClusterQueue {queue_name} {} have more than {} in {}",
            amount(pair, *earlier + *request),
            capacity.resource_name(pair.resource),
            if earlier.is_positive() {
                " if its earlier pod sets take the same flavor"
            } else {
                ""
            },
            match view.catalog.quotas().will_grants_change(queue, *pair, capacity) {
                true => "cannot at present",
                false => "can never",
            },
            amount(pair, *maximum),
            flavor(&pair.flavor)
        ),
        Obstacle::OverLimit(exceeded, _) => {
            let LimitLabel { quota, measure, unit } = view.limits.label(exceeded.id);
            let missing = to_quantity(&unit, exceeded.used + exceeded.request - exceeded.limit);
            format!("it needs {missing} more {measure} than is left under {quota}")
        }
        Obstacle::Uncovered(resource) => {
            let resource = capacity.resource_name(*resource);
            format!("it asks for {resource}, for which ClusterQueue {queue_name} has no quota")
        }
        Obstacle::Taint(it, untolerated) => {
            format!("its pods do not tolerate the taint {untolerated} of {}", flavor(it))
        }
        Obstacle::Affinity(it) => format!("it asks for other nodes than those of {}", flavor(it)),
        Obstacle::NoTopology(it) => format!("it asks for a topology, and {} has none", flavor(it)),
        Obstacle::TopologyOnly(it) => format!(
            "{} takes only jobs that ask for a topology, since the queue also has flavors without one",
            flavor(it)
        ),
        Obstacle::MissingLevel(it, level) => {
            let topology = capacity.flavor_spec(*it).topology.as_ref();
            let levels = topology.map(|it| it.levels.join(", ")).unwrap_or_default();
            format!(
                "it asks for the level {level}, and the topology of {} has only {levels}",
                flavor(it)
            )
        }
        Obstacle::NotOneTopology => {
            "its resources must come from exactly one flavor with a topology".into()
        }
        Obstacle::SlicesDoNotNest => {
            "each slice must lie at or below the level around it, and divide the slice around it"
                .into()
        }
        Obstacle::Unplaced(failure) => unplaced(view, failure),
    }
}

fn unplaced(view: View, failure: &PlacementFailure) -> String {
    let capacity = view.capacity();
    let flavor = capacity.flavor_name(failure.flavor);
    let pods = |slices: u64| slices * failure.slice_size;
    let wanted = match pods(failure.wanted_slices) {
        1 => "its pod".into(),
        count => format!("its {count} pods"),
    };
    let mut text = match failure.at_most {
        _ if failure.nodes == 0 => {
            format!("{flavor} has a topology, and no ready and schedulable Node")
        }
        Some(0) => format!(
            "even if they were empty, the nodes of {flavor} would have no place for {wanted}"
        ),
        Some(most) => format!(
            "even if they were empty, the nodes of {flavor} would have a place for only {most} of {wanted}"
        ),
        None if failure.fitting_slices == 0 => {
            format!("the nodes of {flavor} have no place for {wanted}")
        }
        None => format!(
            "the nodes of {flavor} have a place for only {} of {wanted}",
            pods(failure.fitting_slices)
        ),
    };
    let ruled_out = failure.excluded.iter().map(|(why, nodes)| match why {
        Exclusion::Taint(it) => format!("{nodes} with the taint {it}"),
        Exclusion::Selector => format!("{nodes} outside its nodeSelector"),
        Exclusion::Affinity => format!("{nodes} outside its node affinity"),
        Exclusion::Resource(it) => {
            format!("{nodes} with too little free {}", capacity.resource_name(*it))
        }
    });
    let unlabelled = (failure.unlabelled > 0)
        .then(|| format!("{} without a label for each level of the topology", failure.unlabelled));
    let ruled_out: Vec<_> = ruled_out.chain(unlabelled).collect();
    if !ruled_out.is_empty() {
        text += &format!(" (nodes ruled out: {})", ruled_out.join(", "));
    }
    text
}
