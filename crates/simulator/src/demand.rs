//! What a trace row asks for, in the terms of its queue.

use std::collections::BTreeMap;

use quotum_api::Quantity;
use quotum_control::{Control, to_amount, to_quantity};
use quotum_engine::{Closeness, Engine, Extent, FlavorId, NodeFilter, PodSet, QueueId, Shape};
use quotum_input::Demand;

use crate::meter::is_gpu;

const DEFAULT_GPU: &str = "nvidia.com/gpu";

pub fn shape(demand: &Demand, queue: QueueId, control: &mut Control) -> Shape {
    let (gpu, refused_flavors) =
        gpus_on_offer(control.engine(), queue, demand.gpu_model.as_deref());
    let gpus = (demand.gpus > 0).then(|| Quantity::from_units(demand.gpus.into()));
    let totals = [(&*gpu, gpus), ("cpu", demand.cpu), ("memory", demand.memory)];
    let per_pod = totals.into_iter().filter_map(|(name, total)| {
        let each = to_amount(name, total?).unsigned_abs().div_ceil(demand.pods.into());
        Some((name.to_owned(), to_quantity(name, each.into())))
    });
    let per_pod: BTreeMap<_, _> = per_pod.collect();
    Shape::new(vec![PodSet {
        name: "main".into(),
        count: demand.pods,
        on_node: Some(control.size_for(&per_pod)),
        per_pod: control.charge_for(per_pod),
        closeness: demand
            .topology
            .as_ref()
            .map(|it| Box::new(closeness(control.engine(), queue, it))),
        filter: NodeFilter { refused_flavors, ..NodeFilter::default() },
        ..PodSet::default()
    }])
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
        let gpu =
            group.resources.iter().map(|it| engine.resource_name(*it)).find(|it| is_gpu(it))?;
        Some((gpu, &group.flavors))
    });
    let offer = offers.min_by_key(|(_, flavors)| !flavors.iter().any(is_wanted));
    let refused =
        offer.iter().flat_map(|(_, flavors)| flavors.iter().copied().filter(|it| !is_wanted(it)));
    (offer.map_or(DEFAULT_GPU, |(gpu, _)| gpu).into(), refused.collect())
}

/// A level may go by the last part of its label, as `rack` for `example.com/rack`.
fn closeness(engine: &Engine, queue: QueueId, text: &str) -> Closeness {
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
    Closeness { extent, layers: Vec::new() }
}
