//! The strings of the component's wire contract.

pub const GROUP: &str = "components.platform.opendatahub.io";
/// The only name that a component may have.
pub const COMPONENT: &str = "default-kueue";
/// The labels of the objects that are made for the component.
pub const COMPONENT_LABELS: [(&str, &str); 3] = [
    ("platform.opendatahub.io/part-of", "kueue"),
    ("app.opendatahub.io/kueue", "true"),
    ("app.kubernetes.io/part-of", "kueue"),
];
/// On any object, `false` keeps the bootstrap from changing it.
pub const MANAGED_ANNOTATION: &str = "opendatahub.io/managed";

pub const MANAGED_LABEL: &str = "kueue.openshift.io/managed";
pub const OLDER_MANAGED_LABEL: &str = "kueue-managed";
pub const MANAGED_LABELS: [&str; 2] = [MANAGED_LABEL, OLDER_MANAGED_LABEL];
/// On a namespace: the team whose queue it uses, if that is not its own name.
pub const TEAM_LABEL: &str = "quotum.dev/team";

pub const VIEWER_ROLE: &str = "kueue-clusterqueue-viewer-role";
pub const BATCH_USER_LABEL: &str = "rbac.kueue.x-k8s.io/batch-user";
pub const ADMIN_ROLE: &str = "kueue-batch-admin-role";
pub const ADMIN_BINDING: &str = "kueue-admin-rolebinding";

/// How the name of the Kueue operator's OperatorCondition begins.
pub const OPERATOR_PREFIX: &str = "kueue-operator";
pub const OPERATOR_CONFIG: &str = "cluster";
pub const CONFIG_MAP: &str = "kueue-manager-config";
pub const CONFIG_MAP_ENTRY: &str = "controller_manager_config.yaml";

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const DEFAULT_FLAVOR: &str = "default-flavor";
pub const NVIDIA_FLAVOR: &str = "nvidia-gpu-flavor";
pub const AMD_FLAVOR: &str = "amd-gpu-flavor";

/// The component's options, which `docs/bootstrap.md` describes.
pub mod options {
    pub const BY_MODEL: &str = "quotum.dev/by-model";
    pub const MIG: &str = "quotum.dev/mig";
    pub const TOPOLOGY: &str = "quotum.dev/topology";
    pub const TEAMS: &str = "quotum.dev/teams";
    pub const RESOURCES: &str = "quotum.dev/resources";
    pub const TOLERATE: &str = "quotum.dev/tolerate";
    pub const SHRINK_AFTER: &str = "quotum.dev/shrink-after";
    pub const APPLICATIONS_NAMESPACE: &str = "quotum.dev/applications-namespace";

    pub const ALL: [&str; 8] =
        [BY_MODEL, MIG, TOPOLOGY, TEAMS, RESOURCES, TOLERATE, SHRINK_AFTER, APPLICATIONS_NAMESPACE];
}
