//! The rights that follow from no reconciler's watches.

use quotum_api::descriptor::GROUP as DESCRIPTORS;
use quotum_api::grant::GROUP as QUOTUM;
use quotum_api::installed::VISIBILITY_GROUP;
use quotum_api::kueue::names::GROUP as KUEUE;
use quotum_api::mokka::names::GROUP as MOKKA;

/// An API group, resources in it, and the verbs allowed on them.
pub(super) type Grant = (&'static str, &'static [&'static str], &'static [&'static str]);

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

pub(super) const EVENTS: &[Grant] = &[("", &["events"], &["create"])];

/// The rights to check who asks for metrics or pending workloads. A review stores nothing.
pub(super) const REVIEWS: &[Grant] = &[
    ("authentication.k8s.io", &["tokenreviews"], &["create"]),
    ("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
];

/// The rights of the role that the bootstrap labels, since only who has them may label it.
pub(super) const BOOTSTRAP: &[Grant] =
    &[(KUEUE, &["clusterqueues", "clusterqueues/status"], &["get"])];

/// The rights for the heartbeats of virtual Nodes, which are written and never watched.
pub(super) const NODE_LEASES: &[Grant] =
    &[("coordination.k8s.io", &["leases"], &["create", "patch"])];

/// The rights of the agent, which only reads.
pub(super) const AGENT: &[Grant] = &[
    (MOKKA, &["sgpuinventories", "sgpurackprofiles", "sgpuruntimepolicies"], WATCH),
    ("", &["nodes"], WATCH),
];

/// The rights of people who bill from the ledger, in quotum's namespace.
pub(super) const LEDGER_READER: &[Grant] = &[("", &["configmaps"], VIEW)];

/// The rights of people who run the queues.
pub(super) const BATCH_ADMIN: &[Grant] = &[
    (KUEUE, KUEUE_RESOURCES, EDIT),
    (KUEUE, KUEUE_STATUSES, &["get"]),
    (QUOTUM, &["quotagrants"], EDIT),
    (QUOTUM, &["quotagrants/status"], &["get"]),
    (DESCRIPTORS, &["resourcequotadescriptors"], EDIT),
    ("batch", &["jobs"], EDIT),
    ("batch", &["jobs/status"], &["get"]),
];

/// The rights of people who submit jobs.
pub(super) const BATCH_USER: &[Grant] = &[
    (KUEUE, &["localqueues", "workloads"], VIEW),
    (KUEUE, &["localqueues/status", "workloads/status"], &["get"]),
    (DESCRIPTORS, &["resourcequotadescriptors"], VIEW),
    ("batch", &["jobs"], EDIT),
    ("batch", &["jobs/status"], &["get"]),
];

/// The rights that the visibility API adds for administrators. A ClusterQueue's pending workloads come from every
/// namespace, so `VISIBILITY_USER` has only LocalQueues.
pub(super) const VISIBILITY_ADMIN: &[Grant] = &[(
    VISIBILITY_GROUP,
    &["clusterqueues/pendingworkloads", "localqueues/pendingworkloads"],
    &["get"],
)];
pub(super) const VISIBILITY_USER: &[Grant] =
    &[(VISIBILITY_GROUP, &["localqueues/pendingworkloads"], &["get"])];
