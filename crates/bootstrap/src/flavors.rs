//! Sorting Nodes into flavors.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::kueue::names::HOSTNAME_LABEL;
use quotum_api::platform::names::{AMD_FLAVOR, AMD_GPU, DEFAULT_FLAVOR, NVIDIA_FLAVOR, NVIDIA_GPU};

use crate::{Amounts, Offer, Settings, Taint};

/// In the order of their resource groups.
const VENDORS: [(&str, &str); 2] = [(AMD_GPU, AMD_FLAVOR), (NVIDIA_GPU, NVIDIA_FLAVOR)];
const MIG_PREFIX: &str = "nvidia.com/mig-";
/// The first that a Node has names its model.
const MODEL_LABELS: [&str; 6] = [
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "alibabacloud.com/gpu-card-model",
];
/// From the widest to the narrowest, each with its word in a Topology's name.
const LEVELS: [Level; 3] = [
    ("topology.kubernetes.io/zone", "zone"),
    ("nvidia.com/gpu.clique", "clique"),
    (HOSTNAME_LABEL, "hostname"),
];

type Level = (&'static str, &'static str);
/// A node label, and its value.
type Model<'a> = (&'a str, &'a str);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flavor {
    pub name: String,
    /// Which resource group it is in. A group's flavors are next to each other.
    pub(crate) group: usize,
    pub nodes: usize,
    pub(crate) label: Option<(String, String)>,
    pub(crate) tolerated: BTreeSet<Taint>,
    /// Those that all of its Nodes are labelled with.
    pub(crate) levels: Vec<Level>,
    pub amounts: Amounts,
}

impl Flavor {
    pub(crate) fn topology(&self) -> Option<String> {
        let words: Vec<_> = self.levels.iter().map(|(_, word)| *word).collect();
        (!words.is_empty()).then(|| words.join("-"))
    }

    fn add<'a>(&mut self, offer: Offer, resources: impl Iterator<Item = &'a str>) {
        for resource in resources.filter(|it| offer.amount(it) > 0) {
            *self.amounts.entry(resource.into()).or_default() += offer.amount(resource);
        }
    }
}

pub(crate) fn reads_label(key: &str) -> bool {
    MODEL_LABELS.contains(&key) || LEVELS.iter().any(|(label, _)| *label == key)
}

pub(crate) fn is_gpu(resource: &str) -> bool {
    vendor_of(resource, true).is_some()
}

pub(crate) fn is_mig(resource: &str) -> bool {
    resource.starts_with(MIG_PREFIX)
}

fn vendor_of(resource: &str, with_mig: bool) -> Option<usize> {
    let resource = if with_mig && is_mig(resource) { NVIDIA_GPU } else { resource };
    VENDORS.iter().position(|(key, _)| *key == resource)
}

/// What every Node has, whatever its GPUs.
pub(crate) fn common_resources(settings: &Settings) -> Vec<&str> {
    let mut all = vec!["cpu", "memory"];
    for resource in &settings.resources {
        if !all.contains(&&**resource) && !is_gpu(resource) {
            all.push(resource);
        }
    }
    all
}

/// `default-flavor` comes first. With topology a pod gets all that it needs from one flavor, so
/// there is one resource group, and a GPU flavor has the CPU and memory of its own Nodes.
pub(crate) fn sort(offers: &[Offer], settings: &Settings) -> Vec<Flavor> {
    let common = common_resources(settings);
    let mut general = Flavor { name: DEFAULT_FLAVOR.into(), ..Flavor::default() };
    // Those of no known model come last, since their flavor leads to any Node.
    let mut pools: BTreeMap<(usize, bool, Option<Model>), Flavor> = BTreeMap::new();
    for &offer in offers {
        let (machine, mut has_home) = (offer.machine, false);
        let model = (MODEL_LABELS.iter().filter(|_| settings.by_model || settings.topology))
            .find_map(|key| Some((*key, machine.labels.get(*key)?.as_str())));
        for vendor in 0..VENDORS.len() {
            let all = machine.allocatable.keys().map(String::as_str);
            let gpus = all
                .filter(|it| vendor_of(it, settings.mig) == Some(vendor) && offer.amount(it) > 0);
            if gpus.clone().next().is_none() {
                continue;
            }
            let pool = pools.entry((vendor, model.is_none(), model)).or_insert_with(|| Flavor {
                group: if settings.topology { 0 } else { 1 + vendor },
                label: model.map(|(key, value)| (key.into(), value.into())),
                levels: LEVELS
                    .into_iter()
                    .filter(|_| settings.topology && model.is_some())
                    .collect(),
                ..Flavor::default()
            });
            pool.nodes += 1;
            pool.add(offer, gpus);
            pool.levels.retain(|(key, _)| machine.labels.contains_key(*key));
            pool.tolerated.extend(machine.taints.iter().filter(|it| it.guards_gpus()).cloned());
            if settings.topology && !std::mem::replace(&mut has_home, true) {
                pool.add(offer, common.iter().copied());
            }
        }
        if !has_home {
            general.nodes += 1;
            general.add(offer, common.iter().copied());
        }
    }
    let mut flavors = vec![general];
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
