//! The controller's pods, with their configuration, certificate and Services.

use quotum_api::config::METRICS_CERTIFICATE_FOLDER;
use quotum_api::installed::{
    METRICS_SECRET, METRICS_SERVICE, QUOTUM, WEBHOOK_SECRET, WEBHOOK_SERVICE,
};
use quotum_api::parts::Parts;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::installation::Ports;
use crate::webhooks::SERVICE_PORT;
use crate::{Installation, in_namespace, labels, object};

const CONFIGURATION_FOLDER: &str = "/etc/quotum";
const CONFIGURATION_FILE: &str = "config.yaml";
const METRICS_SERVICE_PORT: u16 = 8443;
/// The ID of the image's user.
pub(crate) const USER: u32 = 65532;

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let data = json!({CONFIGURATION_FILE: installation.options.configuration_text});
    let mut objects = vec![object("v1", "ConfigMap", QUOTUM, json!({"data": data}))];
    if installation.has_webhooks() && installation.makes_certificates() {
        // Without `data`, applying it again keeps what the controller stored.
        objects.push(object("v1", "Secret", WEBHOOK_SECRET, json!({"type": "Opaque"})));
    }
    // A controller that is reached by URL runs elsewhere.
    if installation.options.webhook_url.is_none() {
        if installation.has_webhooks() {
            objects.push(service(WEBHOOK_SERVICE, SERVICE_PORT, "webhook"));
        }
        if installation.ports.metrics.is_some() {
            objects.push(service(METRICS_SERVICE, METRICS_SERVICE_PORT, "metrics"));
        }
        objects.extend([deployment(installation), disruption_budget()]);
    }
    objects.into_iter().map(|object| in_namespace(&installation.namespace, object)).collect()
}

pub(crate) fn service(name: &str, port: u16, target: &str) -> Value {
    let ports = json!([{"name": target, "port": port, "targetPort": target}]);
    object("v1", "Service", name, json!({"spec": {"selector": labels(), "ports": ports}}))
}

/// The PodDisruptionBudget. The webhooks fail closed, so a drain must leave a replica running.
fn disruption_budget() -> Value {
    let spec = json!({
        "selector": {"matchLabels": labels()},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    object("policy/v1", "PodDisruptionBudget", QUOTUM, json!({"spec": spec}))
}

fn deployment(installation: &Installation) -> Value {
    let digest = Sha256::digest(&installation.options.configuration_text);
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let spec = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels()},
        "template": {
            // The file is read once, so a change to it has to replace the pods.
            "metadata": {"labels": labels(), "annotations": {"quotum.dev/config-sha256": digest}},
            "spec": pod(installation),
        },
    });
    object("apps/v1", "Deployment", QUOTUM, json!({"spec": spec}))
}

fn pod(installation: &Installation) -> Value {
    let mut volumes = vec![json!({"name": "config", "configMap": {"name": QUOTUM}})];
    let mut mounts = vec![mount("config", CONFIGURATION_FOLDER)];
    if installation.has_webhooks() && !installation.makes_certificates() {
        let folder = installation.configuration().webhook.certificate_folder();
        volumes.push(json!({"name": "certificate", "secret": {"secretName": WEBHOOK_SECRET}}));
        mounts.push(mount("certificate", folder));
    }
    if !installation.makes_certificates() {
        let secret = json!({"secretName": METRICS_SECRET, "optional": true});
        volumes.push(json!({"name": "metrics-certificate", "secret": secret}));
        mounts.push(mount("metrics-certificate", METRICS_CERTIFICATE_FOLDER));
    }
    json!({
        "serviceAccountName": QUOTUM,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels()},
        }],
        "containers": [container(installation, &mounts)],
        "volumes": volumes,
    })
}

fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path, "readOnly": true})
}

fn container(installation: &Installation, mounts: &[Value]) -> Value {
    let Ports { webhook, health, metrics, visibility } = installation.ports;
    let ports: Vec<_> = [
        ("webhook", webhook),
        ("health", Some(health)),
        ("metrics", metrics),
        ("visibility", visibility),
    ]
    .into_iter()
    .filter_map(|(name, port)| Some(json!({"name": name, "containerPort": port?})))
    .collect();
    let probe = |path: &str| json!({"httpGet": {"port": "health", "path": path}});
    let endpoints = &installation.configuration().health;
    let liveness = endpoints.liveness_endpoint_name.as_deref().unwrap_or("/healthz");
    let readiness = endpoints.readiness_endpoint_name.as_deref().unwrap_or("/readyz");
    let file = format!("{CONFIGURATION_FOLDER}/{CONFIGURATION_FILE}");
    let mut args = vec!["run", "--config", &file, "--log-format", "json"];
    let parts = installation.options.parts.to_string();
    if installation.options.parts != Parts::default() {
        args.extend(["--parts", &parts]);
    }
    json!({
        "name": QUOTUM,
        "image": installation.options.image,
        "command": [QUOTUM],
        "args": args,
        "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": ports,
        "livenessProbe": probe(liveness),
        // Not the whole of readiness: syncing may need the conversion webhook, through the Service.
        "readinessProbe": probe(&format!("{}/webhooks", readiness.trim_end_matches('/'))),
        // The pod leaves the Service before it stops listening.
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        // No CPU limit: throttling would delay the renewal of the lease.
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": mounts,
    })
}
