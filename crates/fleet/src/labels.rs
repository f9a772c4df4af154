//! The labels by which a Node tells what hardware it has.

use std::collections::BTreeMap;
use std::fmt::Display;

use quotum_api::mokka::{CapabilityAttribute, NodeTemplate, Software};

use crate::Group;

pub type Labels = BTreeMap<String, String>;

/// The label that says that quotum set the Node's GPU capacity, and the labels for which [`describes_hardware`] is
/// true.
pub const SIMULATED: &str = "sgpu.quotum.dev/simulated";
/// The key of a label on every virtual Node, and of its taint.
pub const VIRTUAL_NODE: &str = "quotum.dev/virtual-node";

const OWN_DOMAIN: &str = "sgpu.quotum.dev";
const PCI_PRESENT: &str = "feature.node.kubernetes.io/pci-10de.present";
const MAX_NAME_LENGTH: usize = 63;
const MAX_DOMAIN_LENGTH: usize = 253;

/// Whether a label's key is one that [`of`] may set.
pub fn describes_hardware(key: &str) -> bool {
    match key.split_once('/') {
        Some(("nvidia.com", name)) => {
            name.starts_with("cuda.driver")
                || name.starts_with("cuda.runtime")
                || is_discovered(name)
        }
        Some((domain, _)) => domain.ends_with(OWN_DOMAIN) || key == PCI_PRESENT,
        None => false,
    }
}

fn is_discovered(name: &str) -> bool {
    match name.strip_prefix("gpu.") {
        Some("present" | "product" | "machine" | "count" | "memory" | "family" | "mode") => true,
        Some("compute.major" | "compute.minor" | "replicas" | "sharing-strategy") => true,
        _ => matches!(name, "mig.capable" | "mps.capable" | "vgpu.present" | "gfd.timestamp"),
    }
}

/// The labels of a Node of the group: what GPU Feature Discovery would find, and what it has no label for.
pub fn of(group: &Group) -> Labels {
    let (mut labels, spec) = (Labeller::default(), &group.profile.spec);
    labels.put(SIMULATED, true);
    labels.put(PCI_PRESENT, true);
    labels.nvidia("gpu.machine", &group.profile.reference.name);
    labels.nvidia("gfd.timestamp", group.created.as_second());
    labels.gpus(&spec.node);
    spec.software.iter().for_each(|software| labels.software(software));
    labels.surroundings(&spec.node);
    let attributes = spec.node.gpus.capabilities.iter().flat_map(|it| &it.attributes);
    attributes.for_each(|(key, attribute)| labels.attribute(key, attribute));
    labels.0
}

/// The text with only what is allowed in a label's value, or in the name in its key.
pub fn fit(text: &str) -> String {
    let kept = text.chars().filter(|it| it.is_ascii_alphanumeric() || "-_. ".contains(*it));
    let kept: String =
        kept.map(|it| if it == ' ' { '-' } else { it }).take(MAX_NAME_LENGTH).collect();
    kept.trim_matches(['-', '_', '.']).into()
}

#[derive(Default)]
struct Labeller(Labels);

impl Labeller {
    /// Adds a label, unless it is set already or the profile leaves its value empty.
    fn put(&mut self, key: impl Into<String>, value: impl Display) {
        let value = fit(&value.to_string());
        if !value.is_empty() {
            self.0.entry(key.into()).or_insert(value);
        }
    }

    fn nvidia(&mut self, name: &str, value: impl Display) {
        self.put(format!("nvidia.com/{name}"), value);
    }

    fn own(&mut self, name: &str, value: impl Display) {
        self.put(format!("{OWN_DOMAIN}/{name}"), value);
    }

    fn gpus(&mut self, node: &NodeTemplate) {
        let (gpus, model) = (&node.gpus, &node.gpus.model);
        let product =
            if model.product_name.is_empty() { &model.product } else { &model.product_name };
        let mig = gpus.capabilities.as_ref().and_then(|it| it.mig.as_ref());
        self.nvidia("gpu.present", true);
        self.nvidia("gpu.product", product);
        self.nvidia("gpu.count", gpus.count);
        self.nvidia("gpu.memory", gpus.memory.capacity.ceil_units() >> 20);
        self.nvidia("gpu.family", model.architecture.to_lowercase());
        self.nvidia("gpu.mode", "compute");
        self.nvidia("gpu.replicas", 1);
        self.nvidia("gpu.sharing-strategy", "none");
        self.nvidia("mig.capable", mig.is_some_and(|it| it.supported));
        self.nvidia("mps.capable", false);
        self.nvidia("vgpu.present", false);
        if let Some(capability) = &model.compute_capability {
            self.nvidia("gpu.compute.major", capability.major);
            self.nvidia("gpu.compute.minor", capability.minor);
        }
        self.own("gpu.vendor", &model.vendor);
        self.own("gpu.model", &model.product);
    }

    fn software(&mut self, software: &Software) {
        let parts = [("major", "major"), ("minor", "minor"), ("revision", "rev")];
        for (what, version, parts) in [
            ("driver", &software.driver_version, &parts[..]),
            ("runtime", &software.cuda_version, &parts[..2]),
        ] {
            self.nvidia(&format!("cuda.{what}-version.full"), version);
            for ((name, older_name), number) in parts.iter().zip(version.split('.')) {
                self.nvidia(&format!("cuda.{what}-version.{name}"), number);
                self.nvidia(&format!("cuda.{what}.{older_name}"), number);
            }
        }
    }

    fn surroundings(&mut self, node: &NodeTemplate) {
        if let Some(cpu) = node.host.as_ref().and_then(|it| it.cpu.as_ref()) {
            self.own("cpu.vendor", &cpu.vendor);
            self.own("cpu.product", &cpu.product);
            self.own("cpu.architecture", &cpu.architecture);
            self.own("cpu.cores", cpu.cores);
        }
        if let Some(memory) = node.host.as_ref().and_then(|it| it.memory.as_ref()) {
            self.own("memory.capacity", memory.capacity);
            self.own("memory.coherent", memory.coherent_with_gpu);
        }
        if let Some(fabric) = &node.topology.gpu_fabric {
            self.own("fabric.type", &fabric.r#type);
            fabric.domain.iter().for_each(|domain| self.own("fabric.gpus", domain.gpu_count));
        }
        if let Some(network) = &node.topology.network {
            self.own("network.type", &network.r#type);
            self.own("network.adapter", &network.adapter_model);
            self.own("network.firmware", &network.firmware_version);
            self.own("network.gbps", network.link_speed_gbps);
            self.own("network.adapters-per-gpu", network.adapters_per_gpu);
        }
    }

    /// Adds the labels for a capability's attribute. They are under quotum's own domain, so that a profile cannot set a
    /// label that means something else.
    fn attribute(&mut self, key: &str, attribute: &CapabilityAttribute) {
        let (domain, name) = key.split_once('/').unwrap_or(("capability", key));
        let domain = format!("{domain}.{OWN_DOMAIN}");
        if domain.len() > MAX_DOMAIN_LENGTH {
            return;
        }
        let key = format!("{domain}/{name}");
        attribute.bool.iter().for_each(|value| self.put(&key, value));
        // A value cannot begin with a hyphen.
        attribute
            .int
            .iter()
            .for_each(|value| self.put(&key, value.to_string().replace('-', "minus-")));
        self.put(key, &attribute.string);
        for value in &attribute.strings {
            self.put(format!("{domain}/{}", fit(&format!("{name}.{value}"))), true);
        }
    }
}
