//! The strings of Kueue's wire contract.

pub const GROUP: &str = "kueue.x-k8s.io";
pub const CONFIG_GROUP: &str = "config.kueue.x-k8s.io";
/// The name of a pod set that was given none, and of a Job's only one.
pub const DEFAULT_POD_SET: &str = "main";
/// The LocalQueue that takes the jobs of its namespace that name none.
pub const DEFAULT_LOCAL_QUEUE: &str = "default";
/// The WorkloadPriorityClass of jobs that name none, under a feature gate.
pub const DEFAULT_PRIORITY_CLASS: &str = "default";
/// The node label of the narrowest possible topology level.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
/// The finalizer that keeps an object while something depends on it.
pub const RESOURCE_IN_USE_FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
/// The finalizer that keeps a queued pod until its end has been seen.
pub const MANAGED_FINALIZER: &str = "kueue.x-k8s.io/managed";
/// The scheduling gate that holds a pod until it is admitted.
pub const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// The scheduling gate that holds a pod until it is given its place.
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

/// Labels on jobs, their pod templates and their Workloads.
pub mod labels {
    pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
    pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
    pub const MAX_EXEC_TIME_SECONDS: &str = "kueue.x-k8s.io/max-exec-time-seconds";
    pub const PREBUILT_WORKLOAD_NAME: &str = "kueue.x-k8s.io/prebuilt-workload-name";
    pub const MANAGED: &str = "kueue.x-k8s.io/managed";
    pub const POD_GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
    pub const POD_GROUP_POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
    pub const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
    pub const PODSET: &str = "kueue.x-k8s.io/podset";
    pub const LOCAL_QUEUE_NAME: &str = "kueue.x-k8s.io/local-queue-name";
    pub const CLUSTER_QUEUE_NAME: &str = "kueue.x-k8s.io/cluster-queue-name";
}

/// Annotations on jobs, their pod templates and their Workloads.
pub mod annotations {
    pub const JOB_MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
    pub const JOB_COMPLETIONS_EQUAL_PARALLELISM: &str =
        "kueue.x-k8s.io/job-completions-equal-parallelism";
    pub const POD_GROUP_TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
    pub const POD_GROUP_FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
    pub const POD_GROUP_SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
    pub const POD_GROUP_POD_INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
    pub const POD_SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
    pub const RETRIABLE_IN_GROUP: &str = "kueue.x-k8s.io/retriable-in-group";
    pub const PRIORITY_BOOST: &str = "kueue.x-k8s.io/priority-boost";
    pub const ROLE_HASH: &str = "kueue.x-k8s.io/role-hash";
    pub const IS_GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";
    pub const STOPPING: &str = "kueue.x-k8s.io/stopping";
    pub const ADMISSION_GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
    pub const PREBUILT_WORKLOAD_NAME: &str = "kueue.x-k8s.io/prebuilt-workload-name";
    pub const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";
    pub const WORKLOAD: &str = "kueue.x-k8s.io/workload";
    pub const PODSET_REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
    pub const PODSET_PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
    pub const PODSET_UNCONSTRAINED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
    pub const PODSET_SLICE_REQUIRED_TOPOLOGY: &str =
        "kueue.x-k8s.io/podset-slice-required-topology";
    pub const PODSET_SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
    pub const PODSET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS: &str =
        "kueue.x-k8s.io/podset-slice-required-topology-constraints";
    pub const PODSET_GROUP_NAME: &str = "kueue.x-k8s.io/podset-group-name";
    pub const POD_INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
}

/// The controllers of admission checks that are part of Kueue.
pub mod controllers {
    pub const MULTI_KUEUE: &str = "kueue.x-k8s.io/multikueue";
    pub const PROVISIONING_REQUEST: &str = "kueue.x-k8s.io/provisioning-request";
}

/// Condition types. `ACTIVE` is on queues and checks, the others on Workloads.
pub mod conditions {
    pub const ACTIVE: &str = "Active";
    pub const QUOTA_RESERVED: &str = "QuotaReserved";
    pub const ADMITTED: &str = "Admitted";
    pub const EVICTED: &str = "Evicted";
    pub const PREEMPTED: &str = "Preempted";
    pub const REQUEUED: &str = "Requeued";
    pub const PODS_READY: &str = "PodsReady";
    pub const DEACTIVATION_TARGET: &str = "DeactivationTarget";
    pub const FINISHED: &str = "Finished";
    pub const WAITING_FOR_REPLACEMENT_PODS: &str = "WaitingForReplacementPods";
}
