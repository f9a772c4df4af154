//! The name of a Node's GPUs, from the labels that its vendor's or its cloud's software sets.
//!
//! A name ends as NVIDIA's product label does for a GPU that is divided, and then has the number of
//! sharers: `NVIDIA-A100-SXM4-80GB-MIG-1g.10gb`, or `Tesla-T4-SHARED-8`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, PodSpec};

use super::Models;
use super::devices::{MIG, SHARED};
use super::names::GPU_MODEL;

/// The labels that name a model. The first four tell its variants apart, and the rest do not.
pub const MODEL_LABELS: [&str; 9] = [
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    GPU_MODEL,
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "alibabacloud.com/gpu-card-model",
];
const INSTANCE_TYPE: [&str; 2] =
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
const MEBIBYTES: [&str; 2] =
    ["karpenter.k8s.aws/instance-gpu-memory", "eks.amazonaws.com/instance-gpu-memory"];
const SHARERS: [&str; 2] =
    ["nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu"];
const PARTITION: &str = "cloud.google.com/gke-gpu-partition-size";

/// The start and the end of an instance type in lower case, and its model. The first match wins.
const INSTANCE_TYPES: &[(&str, &str, &str)] = &[
    ("g4dn.", "", "T4"),
    ("g5g.", "", "T4"),
    ("g5.", "", "A10G"),
    ("g6.", "", "L4"),
    ("gr6.", "", "L4"),
    ("g6f.4xlarge", "", "L4-SHARED-2"),
    ("g6f.2xlarge", "", "L4-SHARED-4"),
    ("g6f.", "", "L4-SHARED-8"),
    ("gr6f.", "", "L4-SHARED-2"),
    ("g6e.", "", "L40S"),
    ("p3.", "", "V100-16GB"),
    ("p3dn.", "", "V100-32GB"),
    ("p4d.", "", "A100-40GB"),
    ("p4de.", "", "A100-80GB"),
    ("p5.", "", "H100-80GB"),
    ("p5e.", "", "H200"),
    ("p5en.", "", "H200"),
    ("p6-b200.", "", "B200"),
    ("p6e-gb200.", "", "GB200"),
    ("a2-ultragpu-", "", "A100-80GB"),
    ("a2-", "", "A100-40GB"),
    ("a3-ultragpu-", "", "H200"),
    ("a3-", "", "H100-80GB"),
    ("a4-", "", "B200"),
    ("a4x-highgpu-", "", "GB200"),
    ("g2-standard-", "", "L4"),
    ("standard_nc", "_t4_v3", "T4"),
    ("standard_nc", "s_v3", "V100-16GB"),
    ("standard_nc", "_a100_v4", "A100-80GB"),
    ("standard_nc", "_h100_v5", "H100-NVL"),
    ("standard_nd40rs_v2", "", "V100-32GB"),
    ("standard_nd96asr_v4", "", "A100-40GB"),
    ("standard_nd", "_a100_v4", "A100-80GB"),
    ("standard_nd", "_h100_v5", "H100-80GB"),
    ("standard_nd", "_h200_v5", "H200"),
    ("standard_nd", "_mi300x_v5", "MI300X"),
    ("standard_nd", "_gb200_v6", "GB200"),
    ("standard_nv6ads_a10_v5", "", "A10-SHARED-6"),
    ("standard_nv12ads_a10_v5", "", "A10-SHARED-3"),
    ("standard_nv18ads_a10_v5", "", "A10-SHARED-2"),
    ("standard_nv", "_a10_v5", "A10"),
];

/// The GPU model that a Node's labels name. The labels may also be those that a flavor or a pod selects.
pub fn model_in(labels: &BTreeMap<String, String>) -> Option<String> {
    let first =
        |keys: &[&str]| keys.iter().find_map(|it| labels.get(*it).filter(|it| !it.is_empty()));
    let number = |keys: &[&str]| first(keys)?.parse::<u32>().ok();
    let (exact, short) = MODEL_LABELS.split_at(4);
    let by_instance_type = || {
        let own = first(&INSTANCE_TYPE)?.to_lowercase();
        let mut all = INSTANCE_TYPES.iter();
        all.find(|(start, end, _)| own.starts_with(start) && own.ends_with(end))
            .map(|it| it.2.into())
    };
    let with_memory = || match (first(short)?, number(&MEBIBYTES)) {
        (name, Some(memory)) => Some(format!("{name}-{}GB", memory / 1024)),
        (name, None) => Some(name.clone()),
    };
    let mut name = first(exact).cloned().or_else(by_instance_type).or_else(with_memory)?;
    if let Some(slice) = first(&[PARTITION]).filter(|_| !Models::stands_for(MIG, &name)) {
        name = format!("{name}-{MIG}-{slice}");
    }
    if let Some(sharers) = number(&SHARERS).filter(|it| *it > 1) {
        let model = name.split(&format!("-{SHARED}")).next().unwrap_or_default();
        name = format!("{model}-{SHARED}-{sharers}");
    }
    Some(name)
}

/// The models that a pod's selector names, or else every term of its required affinity.
pub(super) fn selected_models(spec: &PodSpec) -> Vec<String> {
    if let Some(model) = spec.node_selector.as_ref().and_then(model_in) {
        return vec![model];
    }
    let named_by = |test: &NodeSelectorRequirement| -> Option<Vec<_>> {
        let values = test.values.as_ref().filter(|_| test.operator == "In")?;
        values.iter().map(|it| model_in(&[(test.key.clone(), it.clone())].into())).collect()
    };
    let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
    let required =
        affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let terms = required.iter().flat_map(|it| &it.node_selector_terms);
    let by_term = terms.map(|term| term.match_expressions.iter().flatten().find_map(named_by));
    by_term.collect::<Option<Vec<_>>>().unwrap_or_default().concat()
}
