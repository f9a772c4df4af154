//! Sorting Nodes into flavors.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::kueue::names::{HOSTNAME_LABEL, OS_LABEL};
use quotum_api::platform::names::{AMD_FLAVOR, AMD_GPU, DEFAULT_FLAVOR, NVIDIA_FLAVOR, NVIDIA_GPU};
use quotum_api::tensor_fusion::MODEL_LABELS;
use quotum_api::tensor_fusion::names::MIG_PREFIX;

use crate::{Amounts, Machine, Offer, Settings, Taint};

/// Each vendor's GPU resource and the name of its flavor, in the order of their resource groups.
const VENDORS: [(&str, &str); 2] = [(AMD_GPU, AMD_FLAVOR), (NVIDIA_GPU, NVIDIA_FLAVOR)];

/// The node label that selects any Node. A flavor with a Topology needs a node label, and a kubelet gives every Node
/// this one.
const ANY_NODE: Model = (OS_LABEL, "linux");
/// The node labels of topology levels, from the widest to the narrowest, each with its word in a Topology's name.
const LEVELS: [Level; 3] = [
    ("topology.kubernetes.io/zone", "zone"),
    ("nvidia.com/gpu.clique", "clique"),
    (HOSTNAME_LABEL, "hostname"),
];

type Level = (&'static str, &'static str);
/// A GPU model, as the node label that names it and that label's value.
type Model<'a> = (&'a str, &'a str);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flavor {
    pub name: String,
    /// The index of the flavor's resource group. A group's flavors are next to each other.
    pub(crate) group: usize,
    pub nodes: usize,
    pub(crate) label: Option<(String, String)>,
    pub(crate) tolerated: BTreeSet<Taint>,
    /// The topology levels that all of the flavor's Nodes are labelled with.
    pub(crate) levels: Vec<Level>,
    pub amounts: Amounts,
}

impl Flavor {
    pub(crate) fn topology(&self) -> Option<String> {
        let words: Vec<_> = self.levels.iter().map(|(_, word)| *word).collect();
        (!words.is_empty()).then(|| words.join("-"))
    }

    pub(crate) fn has_gpus(&self) -> bool {
        self.amounts.keys().any(|it| is_vendor_device(it))
    }

    pub(crate) fn has_model(&self) -> bool {
        self.label.as_ref().is_some_and(|(key, _)| key != OS_LABEL)
    }

    fn empty(group: usize, model: Option<Model>, settings: &Settings) -> Self {
        let label = model.or(settings.topology.then_some(ANY_NODE));
        Self {
            group: if settings.topology { 0 } else { group },
            label: label.map(|(key, value)| (key.into(), value.into())),
            levels: LEVELS.into_iter().filter(|_| settings.topology).collect(),
            ..Self::default()
        }
    }

    fn count(&mut self, machine: &Machine) {
        self.nodes += 1;
        self.levels.retain(|(key, _)| machine.labels.contains_key(*key));
    }

    fn add<'a>(&mut self, offer: Offer, resources: impl Iterator<Item = &'a str>) {
        for resource in resources.filter(|it| offer.amount(it) > 0) {
            *self.amounts.entry(resource.into()).or_default() += offer.amount(resource);
        }
    }
}

pub(crate) fn reads_label(key: &str) -> bool {
    key == OS_LABEL || MODEL_LABELS.contains(&key) || LEVELS.iter().any(|(label, _)| *label == key)
}

/// Whether a resource is in a vendor's resource group: its whole GPUs, or their MIG devices.
pub(crate) fn is_vendor_device(resource: &str) -> bool {
    vendor_of(resource, true).is_some()
}

pub(crate) fn is_mig(resource: &str) -> bool {
    resource.starts_with(MIG_PREFIX)
}

fn vendor_of(resource: &str, with_mig: bool) -> Option<usize> {
    let resource = if with_mig && is_mig(resource) { NVIDIA_GPU } else { resource };
    VENDORS.iter().position(|(key, _)| *key == resource)
}

/// The resources that every Node has, whatever its GPUs.
pub(crate) fn common_resources(settings: &Settings) -> Vec<&str> {
    let mut all = vec!["cpu", "memory"];
    for resource in &settings.resources {
        if !all.contains(&&**resource) && !is_vendor_device(resource) {
            all.push(resource);
        }
    }
    all
}

/// Sorts Nodes into flavors. `default-flavor` comes first. With topology a pod gets all that it needs from one flavor,
/// so there is one resource group, and a GPU flavor has the CPU and memory of its own Nodes. Each flavor then has a
/// Topology, since a job that asks for none is otherwise kept from those that do.
pub(crate) fn sort(offers: &[Offer], settings: &Settings) -> Vec<Flavor> {
    let common = common_resources(settings);
    let mut general = Flavor { name: DEFAULT_FLAVOR.into(), ..Flavor::empty(0, None, settings) };
    // Those of no known model come last, since their flavor leads to any Node.
    let mut pools: BTreeMap<(usize, bool, Option<Model>), Flavor> = BTreeMap::new();
    for &offer in offers {
        let (machine, mut has_home) = (offer.machine, false);
        let model = (MODEL_LABELS.iter().filter(|_| settings.by_model || settings.topology))
            .find_map(|key| Some((*key, machine.labels.get(*key)?.as_str())));
        let has_other_os = machine.labels.get(OS_LABEL).is_some_and(|it| it != ANY_NODE.1);
        if settings.topology && model.is_none() && has_other_os {
            continue;
        }
        for vendor in 0..VENDORS.len() {
            let all = machine.allocatable.keys().map(String::as_str);
            let gpus = all
                .filter(|it| vendor_of(it, settings.mig) == Some(vendor) && offer.amount(it) > 0);
            if gpus.clone().next().is_none() {
                continue;
            }
            let pool = (pools.entry((vendor, model.is_none(), model)))
                .or_insert_with(|| Flavor::empty(1 + vendor, model, settings));
            pool.count(machine);
            pool.add(offer, gpus);
            pool.tolerated.extend(machine.taints.iter().filter(|it| it.guards_gpus()).cloned());
            if settings.topology && !std::mem::replace(&mut has_home, true) {
                pool.add(offer, common.iter().copied());
            }
        }
        if !has_home {
            general.count(machine);
            general.add(offer, common.iter().copied());
        }
    }
    let is_needed = general.nodes > 0 || pools.is_empty() || !settings.topology;
    let mut flavors = Vec::from_iter(is_needed.then_some(general));
    for ((vendor, _, model), pool) in pools {
        let base = model.map(|(_, it)| as_name(it)).filter(|it| !it.is_empty());
        let base = base.unwrap_or_else(|| VENDORS[vendor].1.into());
        let (mut name, mut serial) = (base.clone(), 1);
        while flavors.iter().any(|it| it.name == name) {
            serial += 1;
            name = format!("{base}-{serial}");
        }
        flavors.push(Flavor { name, ..pool });
    }
    flavors
}

fn as_name(model: &str) -> String {
    let words = model.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}
