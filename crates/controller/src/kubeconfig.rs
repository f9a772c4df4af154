//! Finding the cluster, and the proxy that leads to it, by kubectl's rules.
//!
//! kube's own choice of proxy differs: it sends loopback through one, lets `NO_PROXY` overrule a
//! kubeconfig's `proxy-url`, and ignores the environment inside a pod.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Without either argument, it uses the usual kubeconfig, or else the pod's ServiceAccount.
pub async fn find(path: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let (mut config, file) = match path {
        Some(path) => {
            let file = Kubeconfig::read_from(path)?;
            (Config::from_custom_kubeconfig(file.clone(), &options).await?, Some(file))
        }
        None if options.context.is_some() => {
            (Config::from_kubeconfig(&options).await?, Kubeconfig::read().ok())
        }
        None => {
            let config = Config::infer().await.context("there is no cluster to connect to")?;
            (config, Kubeconfig::read().ok())
        }
    };
    let proxy = (file.and_then(|file| proxy_url(file, options.context)))
        .or_else(|| proxy_from(|name| std::env::var(name).ok(), &config.cluster_url));
    config.proxy_url =
        proxy.map(|it| it.parse()).transpose().context("the proxy's address is not a URL")?;
    Ok(config)
}

fn proxy_url(file: Kubeconfig, context: Option<String>) -> Option<String> {
    let name = context.or(file.current_context)?;
    let context = file.contexts.into_iter().find(|it| it.name == name)?.context?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster)?.cluster?;
    cluster.proxy_url.filter(|it| !it.is_empty())
}

fn proxy_from(environment: impl Fn(&str) -> Option<String>, server: &Uri) -> Option<String> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings.iter().filter_map(|it| environment(it)).find(|it| !it.is_empty())
    };
    let is_plain = server.scheme_str() == Some("http");
    let (name, usual_port) = if is_plain { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) = (server.host()?.to_lowercase(), server.port_u16().unwrap_or(usual_port));
    let exempt = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if host == "localhost"
        || address(&host).is_some_and(|it| it.is_loopback())
        || exempt.split(',').any(|entry| covers(entry.trim(), &host, port))
    {
        return None;
    }
    variable(name).map(|it| if it.contains("://") { it } else { format!("http://{it}") })
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether an entry of `NO_PROXY` covers a server.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|it| network.contains(&it));
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    match address(host) {
        _ if entry == "*" => true,
        Some(host) => [entry, name].into_iter().any(|it| address(it) == Some(host)),
        None => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host == name || (!name.is_empty() && host.ends_with(&format!(".{name}"))),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let find = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        proxy_from(find, &server.parse().unwrap())
    }

    #[test]
    fn the_scheme_of_the_server_chooses_the_variable() {
        let both = [("https_proxy", "secure:3128"), ("HTTP_PROXY", "socks5://plain:1080")];
        assert_eq!(proxy("https://api.example", &both).unwrap(), "http://secure:3128");
        assert_eq!(proxy("http://api.example", &both).unwrap(), "socks5://plain:1080");
        assert_eq!(proxy("http://api.example", &both[..1]), None);
    }

    #[test]
    fn loopback_and_what_no_proxy_names_are_reached_directly() {
        for (server, no_proxy, is_direct) in [
            ("127.0.0.1:6443", "", true),
            ("[::1]:6443", "", true),
            ("localhost", "", true),
            ("api.corp.example", "", false),
            ("api.corp.example", "*", true),
            ("api.corp.example", "other, Corp.Example", true),
            ("api.corp.example", "*.corp.example", true),
            ("corp.example", ".corp.example", false),
            ("mycorp.example", "corp.example", false),
            ("api.corp.example", "corp.example:443", true),
            ("api.corp.example:6443", "corp.example:443", false),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3", "2.3,10.1.2.4", false),
            ("[fd00::1]", "fd00::1", true),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy"), ("NO_PROXY", no_proxy)];
            let found = proxy(&format!("https://{server}"), &variables);
            assert_eq!(found.is_none(), is_direct, "{server} with {no_proxy}");
        }
    }
}
