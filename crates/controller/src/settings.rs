//! What the configuration means for the process.

use std::net::TcpListener;

use anyhow::{Context, Result};
use quotum_api::config::{Configuration, ControllerWebhook, DEFAULT_NAMESPACE};
use quotum_client::listen;
use tracing::warn;

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub fn own_namespace() -> String {
    std::fs::read_to_string(POD_NAMESPACE).map_or(DEFAULT_NAMESPACE.into(), |it| it.trim().into())
}

pub fn listen_for_webhooks(settings: &ControllerWebhook) -> Result<TcpListener> {
    listen_at("webhook.host and webhook.port", settings.host.as_deref(), settings.port)
}

/// Binds a host and port, or without a host every interface.
pub fn listen_at(settings: &str, host: Option<&str>, port: i32) -> Result<TcpListener> {
    let address = match host.unwrap_or_default() {
        ipv6 if ipv6.contains(':') => format!("[{ipv6}]:{port}"),
        host => format!("{host}:{port}"),
    };
    listen(settings, &address)?.with_context(|| format!("{settings} name no port"))
}

pub fn warn_of_unhonoured(configuration: &Configuration) {
    for unhonoured in configuration.unhonoured() {
        warn!(setting = unhonoured.setting.to_string(), "{unhonoured}");
    }
}
