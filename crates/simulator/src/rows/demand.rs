//! What a trace row asks for, in the terms of its queue.

use std::collections::BTreeMap;

use quotum_api::MILLI_PER_GPU;
use quotum_api::platform::names::NVIDIA_GPU;
use quotum_api::tensor_fusion::Ask;
use quotum_control::{RowPods, to_amount, to_quantity};
use quotum_engine::{
    Amount, Extent, FlavorId, NodeFilter, QueueId, ResourceGroup, TopologyRequest,
};
use quotum_input::Demand;
use quotum_lifecycle::Capacity;

/// The pods of a row. `queue` is the ClusterQueue that its LocalQueue points at, if that exists.
pub fn pods(demand: &Demand, queue: Option<QueueId>, capacity: &Capacity) -> RowPods {
    let groups = queue.map_or(&[][..], |it| &capacity.queue_spec(it).groups);
    let (gpu, refused_flavors) = gpus_on_offer(capacity, groups, demand.gpu_model.as_deref());
    let milli_gpus = demand.milli_gpus / i64::from(demand.pods);
    let mut requests = BTreeMap::new();
    for (name, total) in [("cpu", demand.cpu), ("memory", demand.memory)] {
        if let Some(total) = total {
            let each = to_amount(name, total).unsigned_abs().div_ceil(demand.pods.into());
            requests.insert(name.to_owned(), to_quantity(name, Amount::new(each.into())));
        }
    }
    if milli_gpus > 0 {
        requests.insert(gpu.clone(), to_quantity(&gpu, milli_gpus.into()));
    }
    RowPods {
        count: demand.pods,
        requests,
        gpus: gpus_of_pod(demand),
        filter: NodeFilter { refused_flavors, ..NodeFilter::default() },
        topology_request: demand.topology.as_ref().map(|it| topology_request(capacity, groups, it)),
    }
}

/// What each pod asks of GPUs. Absent if it needs none.
pub fn gpus_of_pod(demand: &Demand) -> Option<Ask> {
    let milli_gpus = demand.milli_gpus / i64::from(demand.pods);
    let count = milli_gpus.unsigned_abs().div_ceil(MILLI_PER_GPU.unsigned_abs()) as i64;
    let models = demand.gpu_model.iter().flat_map(|it| it.split('|')).map(|it| it.trim().into());
    (count > 0).then(|| Ask::gpus(count, milli_gpus, models.collect()))
}

/// The name of the queue's GPU resource, and those of its GPU flavors that are not of the wanted models.
fn gpus_on_offer(
    capacity: &Capacity,
    groups: &[ResourceGroup],
    models: Option<&str>,
) -> (String, Vec<FlavorId>) {
    let is_wanted = |flavor: &FlavorId| {
        let labels = capacity.flavor_spec(*flavor).labels.values().map(String::as_str);
        let mut names = labels.chain([capacity.flavor_name(*flavor)]);
        names.any(|name| {
            models.is_none_or(|it| it.split('|').any(|it| it.trim().eq_ignore_ascii_case(name)))
        })
    };
    let offers = groups.iter().filter_map(|group| {
        let mut resources = group.resources.iter().map(|it| (*it, capacity.resource_type(*it)));
        let gpu = match resources.clone().find(|(_, it)| it.is_gpu()) {
            Some((id, _)) => capacity.resource_name(id),
            None if resources.any(|(_, it)| it.is_fraction()) => NVIDIA_GPU,
            None => return None,
        };
        Some((gpu, &group.flavors))
    });
    let offer = offers.min_by_key(|(_, flavors)| !flavors.iter().any(is_wanted));
    let refused =
        offer.iter().flat_map(|(_, flavors)| flavors.iter().copied().filter(|it| !is_wanted(it)));
    (offer.map_or(NVIDIA_GPU, |(gpu, _)| gpu).into(), refused.collect())
}

/// Reads a row's `topology`. A level may go by the last part of its label, as `rack` for
/// `example.com/rack`.
fn topology_request(capacity: &Capacity, groups: &[ResourceGroup], text: &str) -> TopologyRequest {
    let flavors = groups.iter().flat_map(|group| &group.flavors);
    let topologies = flavors.filter_map(|it| capacity.flavor_spec(*it).topology.as_ref());
    let label = |name: &str| {
        let mut levels = topologies.clone().flat_map(|it| &it.levels);
        let exact = levels.clone().find(|level| *level == name);
        let short = || levels.find(|level| level.rsplit('/').next() == Some(name));
        exact.or_else(short).map_or(name, String::as_str).to_owned()
    };
    let extent = match text.split_once(':') {
        Some(("preferred", level)) => Extent::Preferred(label(level.trim())),
        Some(("required", level)) => Extent::Required(label(level.trim())),
        _ if text == "unconstrained" => Extent::Anywhere,
        _ => Extent::Required(label(text)),
    };
    TopologyRequest { extent, layers: Vec::new() }
}
