//! Telling accelerators from other resources by their names.

/// Whether a resource may be a GPU, a part of one, or another vendor's device of the same use.
/// A device plugin can give those any name, so every extended resource is taken for one, except
/// those that webhooks are known to add to pods.
pub fn is_accelerator(resource: &str) -> bool {
    const DOMAINS: [&str; 8] = [
        "kubernetes.io",
        "management.workload.openshift.io",
        "mellanox.com",
        "networking.gke.io.networks",
        "openshift.io",
        "rdma",
        "sgx.intel.com",
        "vpc.amazonaws.com",
    ];
    const NETWORKS: [&str; 8] =
        ["eni", "hostdev", "mlnx", "network", "nic", "rdma", "roce", "sriov"];
    let Some((domain, name)) = resource.split_once('/') else { return false };
    let mut words = name.split(|it: char| !it.is_ascii_alphabetic());
    let is_network = |word: &str| NETWORKS.iter().any(|it| word.starts_with(it));
    mentions_gpu(resource) || !(DOMAINS.contains(&domain) || words.any(is_network))
}

/// Whether the name of a resource mentions a GPU, as `aliyun.com/gpu-mem` does. This is wider than
/// the whole GPUs that quota counts, since it is for finding pods that use one unpaid.
pub fn mentions_gpu(resource: &str) -> bool {
    resource.to_ascii_lowercase().contains("gpu")
}
