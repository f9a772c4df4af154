//! The names of the objects that install quotum.

use crate::Kind;
use crate::config::Configuration;

/// The name of the ServiceAccount, Deployment, ConfigMap, roles, webhook configurations and quotum's own Lease.
pub const QUOTUM: &str = "quotum";
/// The name of the agent's ServiceAccount, role, DaemonSet and Service.
pub const AGENT: &str = "quotum-agent";
pub const WEBHOOK_SERVICE: &str = "quotum-webhook";
pub const WEBHOOK_SECRET: &str = "quotum-webhook-cert";
/// The Secret with a supplied certificate for the metrics, which need not exist.
pub const METRICS_SECRET: &str = "quotum-metrics-cert";
pub const METRICS_SERVICE: &str = "quotum-metrics";
pub const VISIBILITY_SERVICE: &str = "quotum-visibility";

pub const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
/// The versions of the visibility API, the preferred one first.
pub const VISIBILITY_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
/// The ConfigMap in which the API server says how to recognise it, and its namespace.
pub const FRONT_PROXY_SETTINGS: &str = "extension-apiserver-authentication";
pub const FRONT_PROXY_NAMESPACE: &str = "kube-system";

/// The APIService that registers a version of the visibility API.
pub fn api_service(version: &str) -> String {
    format!("{version}.{VISIBILITY_GROUP}")
}

/// The webhook that gates GPU pods.
pub const GPU_QUOTA_HOOK: &str = "gpu-quota.quotum.dev";

/// The webhook for an object that comes with a new creator. It fails closed.
pub const GIVEN_CREATOR_HOOK: &str = "given-creator.quotum.dev";
/// The webhook for an object that comes without its creator. It fails open.
pub const MISSING_CREATOR_HOOK: &str = "missing-creator.quotum.dev";
pub const CREATED_BY_PATH: &str = "/created-by";

/// The name of the webhook that takes an action, such as `mutate`, on a kind.
pub fn hook_name(action: &str, kind: Kind) -> String {
    let group =
        if let Kind::Custom(_) = kind { format!(".{}", kind.group()) } else { String::new() };
    format!("{action}-{}{group}.quotum.dev", kind.name().to_lowercase())
}

/// The name of the webhook that sees objects of a kind without a queue label.
pub fn hook_for_unlabelled(configuration: &Configuration, kind: Kind) -> String {
    hook_name(if configuration.manage_jobs_without_queue_name { "mutate" } else { "default" }, kind)
}
