//! Settings that load, and that quotum does not act on.

use super::Configuration;
use crate::jobs;

impl Configuration {
    /// The settings that quotum does not honour and that differ from their defaults, each with what happens instead.
    pub fn unhonoured(&self) -> Vec<(String, &'static str)> {
        let default = Configuration::default();
        macro_rules! is_set {
            ($($field:ident).+) => { self.$($field).+ != default.$($field).+ };
        }
        let settings = [
            ("multiKueue", is_set!(multi_kueue), "jobs run in this cluster only"),
            (
                "resources.deviceClassMappings",
                is_set!(resources.device_class_mappings),
                "a workload that claims devices is not admitted",
            ),
            (
                "clientConnection",
                is_set!(client_connection),
                "writes are limited by how many are under way, and by the server's own fairness",
            ),
            ("controller", is_set!(controller), "one loop handles every kind, and waits for lists"),
            ("pprofBindAddress", is_set!(pprof_bind_address), "there is no profiling endpoint"),
            (
                "internalCertManagement.webhookServiceName",
                is_set!(internal_cert_management.webhook_service_name),
                "the certificate is for the Service that the webhooks name",
            ),
            (
                "internalCertManagement.webhookSecretName",
                is_set!(internal_cert_management.webhook_secret_name),
                "the Secret is quotum-webhook-cert",
            ),
            ("tls", is_set!(tls), "TLS 1.2 and 1.3 are served, with modern ciphers only"),
            (
                "metrics.customLabels",
                is_set!(metrics.custom_labels),
                "metrics have the usual labels",
            ),
            (
                "metrics.localQueueMetrics.localQueueSelector",
                is_set!(metrics.local_queue_metrics.local_queue_selector),
                "every LocalQueue has metrics",
            ),
            (
                "leaderElection.resourceLock",
                is_set!(leader_election.resource_lock),
                "it is a Lease",
            ),
        ];
        let settings = settings.into_iter().filter(|(_, is_set, _)| *is_set);
        let frameworks = (self.integrations.frameworks.iter())
            .filter(|it| is_set!(integrations.frameworks) && !jobs::is_supported(it));
        let gates =
            self.feature_gates.keys().filter(|it| *it != super::DISABLE_WAIT_FOR_PODS_READY);
        (settings.map(|(name, _, instead)| (name.to_owned(), instead)))
            .chain(frameworks.map(|it| {
                (format!("integrations.frameworks[{it}]"), "jobs of this kind are never admitted")
            }))
            .chain(gates.map(|it| (format!("featureGates.{it}"), "the gate is as Kueue ships it")))
            .collect()
    }
}
