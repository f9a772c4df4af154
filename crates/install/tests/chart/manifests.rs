//! What `crates/install` computes for given choices.

use quotum_install::{Installation, Options};
use serde_json::{Value, json};

/// The two roles whose rules follow the kinds of job that are turned on.
pub const JOBS_ROLE: &str = "quotum-jobs";
pub const LEDGER_JOBS_ROLE: &str = "quotum-ledger-jobs";

/// The ServiceAccounts, roles and bindings. `configuration` replaces the one in `options`.
pub fn rbac_objects(configuration: Value, options: Options) -> Vec<Value> {
    let configuration = serde_json::from_value(configuration).expect("a Configuration");
    let installation = Installation::new(Options { configuration, ..options });
    installation.expect("valid options").rbac()
}

/// The `objectRetentionPolicies` under which the controller deletes jobs, or does not.
pub fn retention_policies(deletes_jobs: bool) -> Value {
    if deletes_jobs { json!({"workloads": {"afterDeactivatedByKueue": "1h"}}) } else { json!({}) }
}

pub fn is_role(object: &Value, name: &str) -> bool {
    object["kind"] == "ClusterRole" && object["metadata"]["name"] == name
}
