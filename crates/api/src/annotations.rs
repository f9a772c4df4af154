//! The annotations that quotum adds to Kueue's.

/// When a simulation applies the object, counted from its start.
pub const AT: &str = "quotum.dev/at";
/// When a simulation deletes the object, with what it owns.
pub const DELETE_AT: &str = "quotum.dev/delete-at";
/// How long a simulated job runs before it succeeds.
pub const RUNS_FOR: &str = "quotum.dev/runs-for";
/// How long a simulated job takes to stop.
pub const STOPS_IN: &str = "quotum.dev/stops-in";
/// When a snapshot of a cluster was taken.
pub const SNAPSHOT_TAKEN_AT: &str = "quotum.dev/snapshot-taken-at";
/// On an inventory, `true` asks for a Node to be made for every slot.
pub const VIRTUAL_NODES: &str = "quotum.dev/virtual-nodes";
/// On a Workload, the `managedBy` of a job that only MultiKueue would run.
pub const MANAGED_BY: &str = "quotum.dev/managed-by";
