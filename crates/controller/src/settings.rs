//! What the configuration means for the process.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};
use quotum_api::config::{Configuration, ControllerWebhook, DEFAULT_NAMESPACE};
use tracing::warn;

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub fn own_namespace() -> String {
    std::fs::read_to_string(POD_NAMESPACE).map_or(DEFAULT_NAMESPACE.into(), |it| it.trim().into())
}

/// Takes an address as Go does: `:8081` is every interface, and `0` or nothing is none.
pub fn listen(setting: &str, address: &str) -> Result<Option<TcpListener>> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        _ if matches!(address, "" | "0") => return Ok(None),
        Some(port) => {
            TcpListener::bind(&[SocketAddr::from(([0; 8], port)), ([0; 4], port).into()][..])
        }
        None => TcpListener::bind(address),
    };
    let listener = listener.with_context(|| format!("cannot listen on {address} ({setting})"))?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

pub fn listen_for_webhooks(settings: &ControllerWebhook) -> Result<TcpListener> {
    listen_at("webhook.host and webhook.port", settings.host.as_deref(), settings.port)
}

/// Without a host, on every interface.
pub fn listen_at(settings: &str, host: Option<&str>, port: i32) -> Result<TcpListener> {
    let address = match host.unwrap_or_default() {
        ipv6 if ipv6.contains(':') => format!("[{ipv6}]:{port}"),
        host => format!("{host}:{port}"),
    };
    listen(settings, &address)?.with_context(|| format!("{settings} name no port"))
}

pub fn warn_of_unhonoured(configuration: &Configuration) {
    for (setting, instead) in configuration.unhonoured() {
        warn!(setting, "quotum does not honour this setting: {instead}");
    }
}
