//! Topology requests and assignments, to and from the engine's terms.

use std::sync::Arc;

use quotum_api::kueue::{PodSetTopologyRequest, TopologyAssignment, TopologyDomainAssignment};
use quotum_engine::{
    Domain, Extent, FlavorId, HOSTNAME, NodePool, Placement, Size, TopologyRequest,
};

/// Converts a pod set's topology request for the engine. Absent if it has only ranks, or says no more than
/// `unconstrained: false`.
pub(crate) fn topology_request(request: &PodSetTopologyRequest) -> Option<Box<TopologyRequest>> {
    let single = request.pod_set_slice_required_topology.iter().zip(request.pod_set_slice_size);
    let several = request.podset_slice_required_topology_constraints.iter();
    let layers = several.map(|it| (&it.topology, it.size)).chain(single);
    let layers: Vec<_> =
        layers.map(|(level, size)| (level.clone(), size.try_into().unwrap_or(0))).collect();
    let extent = match (&request.required, &request.preferred) {
        (Some(level), _) => Extent::Required(level.clone()),
        (_, Some(level)) => Extent::Preferred(level.clone()),
        _ if request.unconstrained == Some(true) || !layers.is_empty() => Extent::Anywhere,
        _ => return None,
    };
    Some(Box::new(TopologyRequest { extent, layers }))
}

pub(crate) fn read_placement(
    written: &TopologyAssignment,
    pod_set: usize,
    size: Size,
    mut flavors: Vec<FlavorId>,
) -> Placement {
    flavors.sort_unstable();
    flavors.dedup();
    // Older releases of Kueue list the levels above a hostname too.
    let has_hosts = written.levels.last().is_some_and(|level| level == HOSTNAME);
    let domains =
        written.domains().into_iter().map(|TopologyDomainAssignment { values, count }| {
            let domain = match values.last() {
                Some(host) if has_hosts => Domain::Host(host.as_str().into()),
                _ => Domain::Pool(Arc::new(NodePool { flavors: flavors.clone(), values })),
            };
            (domain, count.try_into().unwrap_or(0))
        });
    let levels = if has_hosts { vec![HOSTNAME.into()] } else { written.levels.clone() };
    Placement { pod_set, levels, size, domains: domains.collect() }
}

pub(crate) fn write_placement(
    placements: &[Placement],
    pod_set: usize,
) -> Option<TopologyAssignment> {
    let placement = placements.iter().find(|it| it.pod_set == pod_set)?;
    let domains = placement.domains.iter().map(|(domain, count)| TopologyDomainAssignment {
        values: domain.values(),
        count: (*count).try_into().unwrap_or(i32::MAX),
    });
    Some(TopologyAssignment::from_domains(placement.levels.clone(), domains.collect::<Vec<_>>()))
}
