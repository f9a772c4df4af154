//! What `kubectl get` shows. Scripts read these by position, so they are Kueue's, in its order.

use quotum_api::Kind;
use serde_json::{Value, json};

pub(super) fn of(kind: Kind, version: &str) -> Vec<Value> {
    let pending = column("Pending Workloads", "integer", ".status.pendingWorkloads");
    let admitted = column("Admitted Workloads", "integer", ".status.admittedWorkloads");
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
            column("Age", "date", ".metadata.creationTimestamp"),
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

/// Shown only with `-o wide`.
fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}
