//! Who may do what.

use quotum_api::descriptor::GROUP as DESCRIPTORS;
use quotum_api::installed::VISIBILITY_GROUP;
use quotum_api::kueue::names::GROUP as KUEUE;
use quotum_api::mokka::names::GROUP as MOKKA;
use quotum_api::platform::names::{self as platform, GROUP as PLATFORM};

/// An API group, resources in it, and the verbs allowed on them.
pub(super) type Grant = (&'static str, &'static [&'static str], &'static [&'static str]);

const TENSOR_FUSION: &str = "tensor-fusion.ai";

const WATCH: &[&str] = &["list", "watch"];
const VIEW: &[&str] = &["get", "list", "watch"];
const EDIT: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];

const KUEUE_RESOURCES: &[&str] = &[
    "admissionchecks",
    "clusterqueues",
    "cohorts",
    "localqueues",
    "resourceflavors",
    "topologies",
    "workloadpriorityclasses",
    "workloads",
];
const KUEUE_STATUSES: &[&str] =
    &["clusterqueues/status", "cohorts/status", "localqueues/status", "workloads/status"];

/// The controller, in every namespace.
pub(super) const CONTROLLER: &[Grant] = &[
    ("", &["limitranges", "namespaces", "nodes", "pods", "resourcequotas"], WATCH),
    (TENSOR_FUSION, &["gpuresourcequotas", "workloadprofiles"], WATCH),
    (TENSOR_FUSION, &["gpuresourcequotas", "gpuresourcequotas/status"], &["patch"]),
    // To show the GPU quota's webhook which namespaces have one.
    ("", &["namespaces"], &["patch"]),
    ("scheduling.k8s.io", &["priorityclasses"], WATCH),
    ("node.k8s.io", &["runtimeclasses"], WATCH),
    (KUEUE, KUEUE_RESOURCES, WATCH),
    // To release a pod to its node, and to fail one whose node is lost.
    ("", &["pods", "pods/status"], &["patch"]),
    // To take a pod off a node that no longer has its simulated GPUs.
    ("", &["pods"], &["delete"]),
    ("batch", &["jobs/status"], &["patch"]),
    (KUEUE, &["workloads"], &["create", "patch", "delete"]),
    // For their finalizers.
    (KUEUE, &["admissionchecks", "clusterqueues", "resourceflavors", "topologies"], &["patch"]),
    (KUEUE, KUEUE_STATUSES, &["patch"]),
    ("", &["events"], &["create"]),
    // To check who asks for metrics or pending workloads.
    ("authentication.k8s.io", &["tokenreviews"], &["create"]),
    ("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
];

/// The controller, for simulated GPUs. Without these rights it does everything else.
pub(super) const FLEET: &[Grant] = &[
    (MOKKA, &["sgpuinventories", "sgpurackprofiles", "sgpuracks", "sgpuruntimepolicies"], WATCH),
    (MOKKA, &["sgpuracks"], &["create", "patch", "delete"]),
    (MOKKA, &["sgpuinventories"], &["patch"]),
    (MOKKA, &["sgpuinventories/finalizers"], &["update"]),
    (
        MOKKA,
        &["sgpuinventories/status", "sgpuracks/status", "sgpuruntimepolicies/status"],
        &["patch"],
    ),
    ("", &["nodes", "nodes/status"], &["patch"]),
    // To make virtual Nodes, and to let their pods go as a kubelet would.
    ("", &["nodes"], &["create", "delete"]),
    ("", &["pods"], &["delete"]),
];

/// The controller, to judge quotas and to cut them. Without these rights it does everything else.
pub(super) const RIGHTSIZING: &[Grant] = &[
    (DESCRIPTORS, &["resourcequotadescriptors"], WATCH),
    (DESCRIPTORS, &["resourcequotadescriptors/status"], &["patch"]),
    ("", &["resourcequotas"], &["patch"]),
];

/// The histories of quotas, in the controller's own namespace.
pub(super) const HISTORY: &[Grant] =
    &[("", &["configmaps"], &["list", "watch", "create", "patch", "delete"])];

/// The controller, to keep the default queues. Without these rights it does everything else.
pub(super) const BOOTSTRAP: &[Grant] = &[
    (PLATFORM, &["kueues"], WATCH),
    (PLATFORM, &["kueues/status"], &["patch"]),
    ("operators.coreos.com", &["operatorconditions"], WATCH),
    ("services.platform.opendatahub.io", &["auths"], WATCH),
    ("kueue.openshift.io", &["kueues"], &["list", "watch", "create", "patch"]),
    ("apps", &["daemonsets"], WATCH),
    (
        KUEUE,
        &["clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies"],
        &["create", "patch", "delete"],
    ),
    // Only who has a role's rights may label it.
    (KUEUE, &["clusterqueues", "clusterqueues/status"], &["get"]),
];

/// What the bootstrap may do to objects of one name only.
pub(super) const BOOTSTRAP_BY_NAME: &[(&str, Grant)] = &[
    (platform::CONFIG_MAP, ("", &["configmaps"], WATCH)),
    (platform::VIEWER_ROLE, (super::GROUP, &["clusterroles"], &["list", "watch", "patch"])),
    (platform::ADMIN_ROLE, (super::GROUP, &["clusterroles"], &["bind"])),
    (
        platform::ADMIN_BINDING,
        (super::GROUP, &["clusterrolebindings"], &["list", "watch", "create", "patch", "delete"]),
    ),
];

/// The heartbeats of virtual Nodes.
pub(super) const NODE_LEASES: &[Grant] =
    &[("coordination.k8s.io", &["leases"], &["create", "patch"])];

/// The agent, which only reads.
pub(super) const AGENT: &[Grant] = &[
    (MOKKA, &["sgpuinventories", "sgpurackprofiles", "sgpuruntimepolicies"], WATCH),
    ("", &["nodes"], WATCH),
];

/// People who run the queues.
pub(super) const BATCH_ADMIN: &[Grant] = &[
    (KUEUE, KUEUE_RESOURCES, EDIT),
    (KUEUE, KUEUE_STATUSES, &["get"]),
    (DESCRIPTORS, &["resourcequotadescriptors"], EDIT),
    ("batch", &["jobs"], EDIT),
    ("batch", &["jobs/status"], &["get"]),
];

/// People who submit jobs.
pub(super) const BATCH_USER: &[Grant] = &[
    (KUEUE, &["localqueues", "workloads"], VIEW),
    (KUEUE, &["localqueues/status", "workloads/status"], &["get"]),
    (DESCRIPTORS, &["resourcequotadescriptors"], VIEW),
    ("batch", &["jobs"], EDIT),
    ("batch", &["jobs/status"], &["get"]),
];

/// What the visibility API adds for each. A ClusterQueue's line shows every namespace.
pub(super) const VISIBILITY_ADMIN: &[Grant] = &[(
    VISIBILITY_GROUP,
    &["clusterqueues/pendingworkloads", "localqueues/pendingworkloads"],
    &["get"],
)];
pub(super) const VISIBILITY_USER: &[Grant] =
    &[(VISIBILITY_GROUP, &["localqueues/pendingworkloads"], &["get"])];
