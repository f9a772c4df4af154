//! What `kubectl get` shows. Scripts read these by position, so they are upstream's, in its order.

use quotum_api::Kind;
use serde_json::{Value, json};

pub(super) fn of(kind: Kind, version: &str) -> Vec<Value> {
    let pending = column("Pending Workloads", "integer", ".status.pendingWorkloads");
    let admitted = column("Admitted Workloads", "integer", ".status.admittedWorkloads");
    let age = column("Age", "date", ".metadata.creationTimestamp");
    match kind {
        Kind::ClusterQueue => {
            let cohort = if version == "v1beta1" { ".spec.cohort" } else { ".spec.cohortName" };
            let strategy = column("Strategy", "string", ".spec.queueingStrategy");
            vec![column("Cohort", "string", cohort), wide(strategy), pending, wide(admitted)]
        }
        Kind::LocalQueue => {
            vec![column("ClusterQueue", "string", ".spec.clusterQueue"), pending, admitted]
        }
        Kind::WorkloadPriorityClass => vec![column("Value", "integer", ".value")],
        Kind::Workload => vec![
            column("Queue", "string", ".spec.queueName"),
            column("Reserved in", "string", ".status.admission.clusterQueue"),
            condition("Admitted"),
            condition("Finished"),
            age,
        ],
        Kind::QuotaGrant => vec![
            column("ClusterQueue", "string", ".spec.clusterQueue"),
            column("From", "string", ".spec.from.name"),
            // kubectl shows a date in the future as `<invalid>`.
            column("Start", "string", ".spec.start"),
            column("End", "string", ".spec.end"),
            column("Quantity", "string", ".spec.resources[0].quantity"),
            column("Phase", "string", ".status.phase"),
            age,
        ],
        Kind::GpuResourceQuota => vec![
            column("Requests TFlops Used", "string", ".status.used.requests.tflops"),
            column("Requests VRAM Used", "string", ".status.used.requests.vram"),
            column("Workers Used", "integer", ".status.used.workers"),
            column("Alert Threshold", "integer", ".spec.total.alertThresholdPercent"),
            age,
        ],
        Kind::ResourceQuotaDescriptor => vec![
            column("PolicyState", "string", ".status.policyState"),
            column("RightsizingEnabled", "boolean", ".status.quotaRightsizingEnabled"),
            column("ScheduledRightsizeDate", "string", ".status.scheduledRightsizeDate"),
        ],
        Kind::KueueComponent => vec![
            condition("Ready"),
            column("Reason", "string", ".status.conditions[?(@.type=='Ready')].reason"),
        ],
        Kind::SgpuInventory => vec![
            column("Groups", "string", ".status.rackGroupsSummary"),
            column("Nodes", "integer", ".status.capacity.nodes"),
            column("GPUs", "integer", ".status.capacity.gpus"),
            age,
        ],
        Kind::SgpuRackProfile => vec![
            column("Nodes/Rack", "integer", ".spec.rack.nodesPerRack"),
            column("GPUs/Node", "integer", ".spec.node.gpus.count"),
            age,
        ],
        Kind::SgpuRack => vec![
            column("Inventory", "string", ".spec.inventoryRef.name"),
            column("Rack Group", "string", ".spec.identity.rackGroup"),
            column("Rack", "integer", ".spec.identity.rackIndex"),
            column("Profile", "string", ".spec.profileRef.name"),
            column("Assigned", "integer", ".status.assignedNodes"),
            age,
        ],
        Kind::SgpuRuntimePolicy => vec![
            column("Inventory", "string", ".spec.targetRef.name"),
            column("RackGroups", "string", ".status.rackGroupsSummary"),
            column("Racks", "string", ".status.rackIndexesSummary"),
            column("Nodes", "string", ".status.nodeIndexesSummary"),
            column("GPUs", "string", ".status.gpuIndexesSummary"),
            condition("Accepted"),
            age,
        ],
        _ => Vec::new(),
    }
}

fn column(name: &str, value_type: &str, path: &str) -> Value {
    json!({"name": name, "type": value_type, "jsonPath": path})
}

fn condition(name: &str) -> Value {
    column(name, "string", &format!(".status.conditions[?(@.type=='{name}')].status"))
}

/// Marks a column as shown only with `-o wide`.
fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}
