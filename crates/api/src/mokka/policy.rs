use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use super::RuntimeState;
use crate::schema::markers::{by_type, set};

wire_types! {
    /// Changes the health, modes or telemetry of some of an inventory's GPUs.
    struct SgpuRuntimePolicy {
        metadata: ObjectMeta = default,
        spec: PolicySpec,
        status: PolicyStatus = default,
    }

    struct PolicySpec {
        target_ref: PolicyTarget,
        runtime: Option<RuntimeState> = default,
    }

    /// Which GPUs. A list that is left out selects all. The last list given is the policy's scope,
    /// and a narrower scope overrides a broader one, field by field.
    struct PolicyTarget {
        #[schemars(extend("enum" = ["mokka.nvidia.com"]))]
        group: String,
        #[schemars(extend("enum" = ["SGPUInventory"]))]
        kind: String,
        /// The inventory.
        #[schemars(length(min = 1))]
        name: String,
        #[schemars(length(min = 1, max = 64), transform = set)]
        rack_groups: Vec<String> = default,
        #[schemars(length(min = 1, max = 64), inner(range(min = 0)), transform = set)]
        rack_indexes: Vec<i32> = default,
        #[schemars(length(min = 1, max = 64), inner(range(min = 0)), transform = set)]
        node_indexes: Vec<i32> = default,
        #[schemars(length(min = 1, max = 64), inner(range(min = 0)), transform = set)]
        gpu_indexes: Vec<i32> = default,
    }

    /// Whether the policy applies, and the lists of its target, sorted and joined by commas.
    struct PolicyStatus {
        rack_groups_summary: String = default,
        rack_indexes_summary: String = default,
        node_indexes_summary: String = default,
        gpu_indexes_summary: String = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
    }
}
