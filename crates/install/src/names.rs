//! The names of the installed objects.

/// The ServiceAccount, Deployment, ConfigMap, roles, webhook configurations and quotum's own Lease.
pub const QUOTUM: &str = "quotum";
pub const WEBHOOK_SERVICE: &str = "quotum-webhook";
pub const WEBHOOK_SECRET: &str = "quotum-webhook-cert";
pub const METRICS_SERVICE: &str = "quotum-metrics";
