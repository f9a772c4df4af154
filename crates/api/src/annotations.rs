//! The annotations that quotum adds to Kueue's.

/// When a simulation applies the object, counted from its start.
pub const AT: &str = "quotum.dev/at";
/// When a simulation deletes the object, with what it owns.
pub const DELETE_AT: &str = "quotum.dev/delete-at";
/// How long a simulated job runs before it succeeds.
pub const RUNS_FOR: &str = "quotum.dev/runs-for";
/// How long a simulated job takes to stop.
pub const STOPS_IN: &str = "quotum.dev/stops-in";
/// On a job, a pod or a Workload: how often it saves its work, so that an eviction loses only the time since.
pub const CHECKPOINT_EVERY: &str = "quotum.dev/checkpoint-every";
/// On a job, a pod or a Workload, `true` says that it accepts being evicted in return for an earlier start.
pub const EVICTABLE: &str = "quotum.dev/evictable";
/// On a Workload, the `activeDeadlineSeconds` of its job.
pub const ACTIVE_DEADLINE: &str = "quotum.dev/active-deadline-seconds";
/// On a ClusterQueue or a Cohort: how long a job waits before room is reserved for it, or `never`.
pub const RESERVE_AFTER: &str = "quotum.dev/reserve-after";
/// On a ClusterQueue or a Cohort: the order within a priority, `shortest-first` or `fifo`.
pub const ORDER: &str = "quotum.dev/order";
/// On a ClusterQueue or a Cohort: how long a job runs before it may be preempted.
pub const MIN_RUN_TIME: &str = "quotum.dev/min-run-time";
/// On a ClusterQueue or a Cohort: the priority that any higher one counts as.
pub const MAX_PRIORITY: &str = "quotum.dev/max-priority";
/// On a ClusterQueue or a Cohort: which victims go first, `least-loss` or `newest`.
pub const VICTIM_ORDER: &str = "quotum.dev/victim-order";
/// On a ClusterQueue or a Cohort: its budget for each calendar period, as in `10000/month`.
pub const GPU_HOURS: &str = "quotum.dev/gpu-hours";
/// On a ClusterQueue or a Cohort: what follows once a budget is spent, `warn`, `yield` or `hold`.
pub const OVER_BUDGET: &str = "quotum.dev/over-budget";
/// On a ClusterQueue or a Cohort: what an hour of each GPU model takes of a budget, as in `h100=2,t4=0.25`.
pub const GPU_HOUR_WEIGHTS: &str = "quotum.dev/gpu-hour-weights";
/// On a ClusterQueue or a Cohort: the last Event about its budget, so that no later leader repeats it.
pub const LAST_BUDGET_EVENT: &str = "quotum.dev/last-budget-event";
/// On a job or a pod: who created it, as the API server authenticated them. Only the webhook sets it.
pub const CREATED_BY: &str = "quotum.dev/created-by";
/// When a snapshot of a cluster was taken.
pub const SNAPSHOT_TAKEN_AT: &str = "quotum.dev/snapshot-taken-at";
/// On a snapshot or a dump: what it leaves out that could change an answer.
pub const OMITS: &str = "quotum.dev/omits";
/// On an inventory, `true` asks for a Node to be made for every slot.
pub const VIRTUAL_NODES: &str = "quotum.dev/virtual-nodes";
/// On a Workload, the `managedBy` of a job that only MultiKueue would run.
pub const MANAGED_BY: &str = "quotum.dev/managed-by";
/// On a Workload: the least that each pod is charged, where that is more than its template shows.
pub const POD_CHARGES: &str = "quotum.dev/pod-charges";
/// On a Workload: who preempted it, and whether it waits for victims or may not preempt.
pub const PREEMPTION: &str = "quotum.dev/preemption";
/// On a namespace: since when each kind of job has had to be queued there.
pub const QUEUED_SINCE: &str = "quotum.dev/queued-since";
/// On a descriptor: the kind of its quota, if that is not ResourceQuota.
pub const QUOTA_KIND: &str = "quotum.dev/quota-kind";
/// On a quota, `enabled` allows it to be cut.
pub const RIGHTSIZING: &str = "quotum.dev/rightsizing";
/// On a quota: how far back its use is judged.
pub const OBSERVATION_WINDOW: &str = "quotum.dev/observation-window";
/// On a quota: how long a cut is announced before it is made.
pub const GRACE_PERIOD: &str = "quotum.dev/grace-period";
/// On a quota: the least that is proposed, as in `cpu=4,nvidia.com/gpu=1`.
pub const RIGHTSIZING_FLOOR: &str = "quotum.dev/rightsizing-floor";
/// On a quota, `true` says that it is kept in line with the Nodes, and so is never cut.
pub const FOLLOWS_HARDWARE: &str = "quotum.dev/follows-hardware";
/// The label of the ConfigMaps that hold histories of use. quotum reads no others.
pub const USAGE_HISTORY: &str = "quotum.dev/usage-history";
/// The label of the ConfigMaps that hold the ledger of GPU-hours. Its value says which part of it one is.
pub const LEDGER: &str = "quotum.dev/ledger";
