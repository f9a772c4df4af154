//! What a trace row asks for, in the terms of its queue.

use std::collections::BTreeMap;

use quotum_api::platform::names::NVIDIA_GPU;
use quotum_api::tensor_fusion::Ask;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM};
use quotum_control::{Control, is_gpu, to_amount, to_quantity};
use quotum_engine::{
    Amount, Engine, Extent, FlavorId, NodeFilter, PodSet, QueueId, ResourceId, Shape,
    TopologyRequest,
};
use quotum_input::Demand;

/// `namespace` is empty for a row that names a ClusterQueue.
pub fn shape(demand: &Demand, namespace: &str, queue: QueueId, control: &mut Control) -> Shape {
    let (gpu, refused_flavors) =
        gpus_on_offer(control.engine(), queue, demand.gpu_model.as_deref());
    let milli_gpus = demand.milli_gpus / i64::from(demand.pods);
    let totals = [("cpu", demand.cpu), ("memory", demand.memory)];
    let requests = totals.into_iter().filter_map(|(name, total)| {
        let each = to_amount(name, total?).unsigned_abs().div_ceil(demand.pods.into());
        Some((name.to_owned(), to_quantity(name, Amount::new(each.into()))))
    });
    let mut requests: BTreeMap<_, _> = requests.collect();
    requests.extend((milli_gpus > 0).then(|| (gpu.clone(), to_quantity(&gpu, milli_gpus.into()))));
    let gpu = control.engine_mut().resource(&gpu);
    // A pod's request would be rounded up to whole GPUs.
    let exactly = |mut all: Vec<(ResourceId, i64)>| {
        all.iter_mut()
            .filter(|(it, _)| *it == gpu && milli_gpus % 1000 != 0)
            .for_each(|it| it.1 = milli_gpus);
        all
    };
    let mut set = PodSet {
        name: "main".into(),
        count: demand.pods,
        on_node: Some(exactly(control.size_for(&requests))),
        per_pod: exactly(control.charge_for(requests.clone())),
        topology_request: demand
            .topology
            .as_ref()
            .map(|it| Box::new(closeness(control.engine(), queue, it))),
        filter: NodeFilter { refused_flavors, ..NodeFilter::default() },
        ..PodSet::default()
    };
    let count = milli_gpus.unsigned_abs().div_ceil(1000) as i64;
    let models = demand.gpu_model.iter().flat_map(|it| it.split('|')).map(|it| it.trim().into());
    let ask = (count > 0).then(|| Ask::gpus(count, milli_gpus, models.collect()));
    control.price(&mut set, namespace, queue, ask.as_ref(), requests);
    Shape::new(vec![set])
}

/// What the queue calls a GPU, and which of its flavors of GPU are not of the wanted models.
fn gpus_on_offer(engine: &Engine, queue: QueueId, models: Option<&str>) -> (String, Vec<FlavorId>) {
    let is_wanted = |flavor: &FlavorId| {
        let labels = engine.flavor_spec(*flavor).labels.values().map(String::as_str);
        let mut names = labels.chain([engine.flavor_name(*flavor)]);
        names.any(|name| {
            models.is_none_or(|it| it.split('|').any(|it| it.trim().eq_ignore_ascii_case(name)))
        })
    };
    let offers = engine.queue_spec(queue).groups.iter().filter_map(|group| {
        let mut names = group.resources.iter().map(|it| engine.resource_name(*it));
        let fractions = names.clone().any(|it| it == TFLOPS || it == VRAM).then_some(NVIDIA_GPU);
        let gpu = names.find(|it| is_gpu(it)).or(fractions)?;
        Some((gpu, &group.flavors))
    });
    let offer = offers.min_by_key(|(_, flavors)| !flavors.iter().any(is_wanted));
    let refused =
        offer.iter().flat_map(|(_, flavors)| flavors.iter().copied().filter(|it| !is_wanted(it)));
    (offer.map_or(NVIDIA_GPU, |(gpu, _)| gpu).into(), refused.collect())
}

/// A level may go by the last part of its label, as `rack` for `example.com/rack`.
fn closeness(engine: &Engine, queue: QueueId, text: &str) -> TopologyRequest {
    let flavors = engine.queue_spec(queue).groups.iter().flat_map(|group| &group.flavors);
    let topologies = flavors.filter_map(|it| engine.flavor_spec(*it).topology.as_ref());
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
