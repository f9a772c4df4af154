//! Finding the cluster, and the proxy that leads to it, by kubectl's rules.
//!
//! kube's own loader is not used. It sends loopback through a proxy, lets `NO_PROXY` overrule a
//! kubeconfig's `proxy-url`, fails on an empty entry there, and ignores the environment in a pod.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;
use kube::Config;
use kube::config::{ExecAuthCluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Finds a cluster: by default that of the usual kubeconfig, or else the pod's own.
pub fn find(path: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let may_be_a_pod = path.is_none() && context.is_none();
    let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let found = file.map_err(anyhow::Error::from).and_then(|file| from_file(file, context));
    let (mut config, proxy) = match found {
        Err(error) if may_be_a_pod => {
            let config = Config::incluster().map_err(|_| error);
            (config.context("there is no cluster to connect to")?, None)
        }
        found => found?,
    };
    let proxy = proxy.or_else(|| proxy_from(|name| std::env::var(name).ok(), &config.cluster_url));
    config.proxy_url =
        proxy.map(|it| it.parse()).transpose().context("the proxy's address is not a URL")?;
    Ok(config)
}

/// Returns a context's connection, and its cluster's `proxy-url`.
fn from_file(file: Kubeconfig, context: Option<String>) -> Result<(Config, Option<String>)> {
    let name = context.or(file.current_context).context("the kubeconfig has no current context")?;
    let context = (file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context))
        .with_context(|| format!("the kubeconfig has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster);
    let cluster = (cluster.and_then(|it| it.cluster))
        .with_context(|| format!("the kubeconfig has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = cluster.server.as_deref().context("the kubeconfig's cluster has no server")?;
    let mut config = Config::new(server.parse().context("the server's address is not a URL")?);
    // This form has the authority's certificates, whether they were in the file or beside it.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    config.root_cert = (loaded.certificate_authority_data.as_deref())
        .map(|pem| CertificateDer::pem_slice_iter(pem).map(|it| it.map(|it| it.to_vec())).collect())
        .transpose()
        .context("the cluster's certificate authority is not PEM")?;
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|it| it.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name;
    Ok((config, cluster.proxy_url.filter(|it| !it.is_empty())))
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

    const FILE: &str = "
        current-context: lab
        contexts:
        - {name: lab, context: {cluster: lab, user: plugin, namespace: vision}}
        - {name: bare, context: {cluster: bare}}
        - {name: stale, context: {cluster: gone}}
        clusters:
        - name: lab
          cluster: {server: 'https://lab', proxy-url: 'http://proxy', insecure-skip-tls-verify: true}
        - {name: bare, cluster: {server: 'https://bare', proxy-url: ''}}
        users:
        - {name: plugin, user: {exec: {command: login, provideClusterInfo: true}}}
        ";

    fn load(context: Option<&str>) -> Result<(Config, Option<String>)> {
        from_file(Kubeconfig::from_yaml(FILE).unwrap(), context.map(str::to_owned))
    }

    #[test]
    fn a_context_gives_its_cluster_user_and_namespace() {
        let (lab, proxy) = load(None).unwrap();
        assert_eq!((&*lab.default_namespace, lab.accept_invalid_certs), ("vision", true));
        assert_eq!(proxy.unwrap(), "http://proxy");
        assert_eq!(lab.auth_info.exec.unwrap().cluster.unwrap().server.unwrap(), "https://lab");

        let (bare, proxy) = load(Some("bare")).unwrap();
        assert_eq!((&*bare.default_namespace, bare.accept_invalid_certs), ("default", false));
        assert_eq!((bare.cluster_url.host(), proxy), (Some("bare"), None));
        assert!(bare.auth_info.exec.is_none());
    }

    #[test]
    fn what_a_kubeconfig_lacks_is_named() {
        let error = |context| load(Some(context)).unwrap_err().to_string();
        assert_eq!(error("typo"), r#"the kubeconfig has no context "typo""#);
        assert_eq!(error("stale"), r#"the kubeconfig has no cluster "gone""#);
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
            ("api.corp.example", ",other,,", false),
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
