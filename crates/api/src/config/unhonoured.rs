//! Settings that load, and that quotum does not act on.

use std::fmt;

use super::{Configuration, Gate, TlsOptions, unhonoured_gate};
use crate::{FieldPath, jobs};

/// A setting that quotum does not act on.
pub struct Unhonoured {
    pub setting: FieldPath,
    pub instead: String,
    /// Whether Kueue would decide otherwise about jobs that use no missing feature. Those that use one say so
    /// themselves.
    pub changes_decisions: bool,
}

impl fmt::Display for Unhonoured {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "quotum does not honour this setting: {}", self.instead)
    }
}

impl Configuration {
    /// The settings that quotum does not honour and that differ from their defaults, each with what happens instead.
    pub fn unhonoured(&self) -> Vec<Unhonoured> {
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
            (
                "waitForPodsReady.unscheduledTimeout",
                is_set!(wait_for_pods_ready.unscheduled_timeout),
                "waitForPodsReady.timeout covers pods that are not scheduled too",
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
            (
                "tls",
                is_set!(tls) && !self.is_on(Gate::TLSOptions),
                "the feature gate TLSOptions is off",
            ),
            (
                "tls.cipherSuites",
                self.internal_cert_management.enable
                    && self.tls.as_ref().is_some_and(|it| !it.allows_ecdsa()),
                "its own certificates need an ECDSA suite, so only clients of TLS 1.3 can connect",
            ),
            (
                "metrics.customLabels",
                is_set!(metrics.custom_labels) && !self.is_on(Gate::CustomMetricLabels),
                "it needs the feature gate CustomMetricLabels",
            ),
            (
                "leaderElection.resourceLock",
                is_set!(leader_election.resource_lock),
                "it is a Lease",
            ),
        ];
        let settings = settings.into_iter().filter(|(_, is_set, _)| *is_set);
        let path = |name: &str| name.split('.').fold(FieldPath::root(), |path, key| path.key(key));
        let frameworks = (self.integrations.frameworks.iter().enumerate())
            .filter(|(_, it)| is_set!(integrations.frameworks) && !jobs::is_supported(it))
            .map(|(index, name)| {
                let is_known = jobs::known_kinds().any(|it| jobs::framework(it) == Some(name));
                let instead = match is_known {
                    true => format!("jobs of {name} are never admitted"),
                    false => format!("quotum knows no framework {name}, and queues nothing for it"),
                };
                (path("integrations.frameworks").index(index), instead)
            });
        let tls = self.tls.iter().flat_map(TlsOptions::unknown).map(|(list, index, what)| {
            (path("tls").key(list).index(index), format!("{what} is not served"))
        });
        let gates = self.feature_gates.iter().filter_map(|(name, on)| unhonoured_gate(name, *on));
        (settings
            .map(|(name, _, instead)| (path(name), instead.into()))
            .chain(frameworks)
            .chain(tls))
        .map(|(setting, instead)| Unhonoured { setting, instead, changes_decisions: false })
        .chain(gates)
        .collect()
    }
}
