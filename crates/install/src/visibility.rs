//! The registration of the visibility API.

use std::net::IpAddr;

use quotum_api::installed::{
    VISIBILITY_GROUP, VISIBILITY_SERVICE, VISIBILITY_VERSIONS, api_service,
};
use serde_json::{Value, json};

use crate::deployment::service;
use crate::{Installation, in_namespace, object};

const SERVICE_PORT: u16 = 443;

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let Some(own_port) = installation.ports.visibility else { return Vec::new() };
    let namespace = &installation.namespace;
    // An APIService takes no URL, so a controller outside the cluster goes by an external name.
    let (service, port) = match &installation.options.webhook_url {
        Some(url) => {
            let spec = json!({"type": "ExternalName", "externalName": host_of(url)});
            (object("v1", "Service", VISIBILITY_SERVICE, json!({"spec": spec})), own_port)
        }
        None => (service(VISIBILITY_SERVICE, SERVICE_PORT, "visibility"), SERVICE_PORT),
    };
    let registrations = VISIBILITY_VERSIONS.map(|version| {
        let spec = json!({
            "group": VISIBILITY_GROUP,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            // Each replica signs its own certificate.
            "insecureSkipTLSVerify": true,
            "service": {"namespace": namespace, "name": VISIBILITY_SERVICE, "port": port},
        });
        object(
            "apiregistration.k8s.io/v1",
            "APIService",
            &api_service(version),
            json!({"spec": spec}),
        )
    });
    [in_namespace(namespace, service)].into_iter().chain(registrations).collect()
}

fn host_of(url: &str) -> &str {
    let rest = url.trim_start_matches("https://");
    let host = match rest.strip_prefix('[') {
        Some(ipv6) => ipv6.split(']').next(),
        None => rest.split([':', '/']).next(),
    };
    let is_loopback = |host: &str| host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    host.filter(|host| !is_loopback(host)).unwrap_or("localhost")
}
