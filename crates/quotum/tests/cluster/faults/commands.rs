//! Commands that reach their cluster through a proxy.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use quotum_cluster::{Cluster, Proxy, free_port};
use serde_json::{Value, json};

use super::reads::{expect_list_to_have_resumed, throttle_second_page};

fn snapshot(kubeconfig: &Path, env: &[(&str, &str)]) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
    command.arg("snapshot").env_clear().env("KUBECONFIG", kubeconfig).envs(env.iter().copied());
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The cluster must have more than a page of LimitRanges.
pub fn a_throttled_page_is_asked_for_again(cluster: &Cluster) -> Result<()> {
    let proxy = Proxy::start(cluster, cluster.kubeconfig())?;
    let _throttle = throttle_second_page(&proxy);
    snapshot(proxy.kubeconfig(), &[])?;
    expect_list_to_have_resumed(&proxy);
    Ok(())
}

pub fn proxies_are_chosen_as_kubectl_chooses_them(cluster: &Cluster, proxy: &Proxy) -> Result<()> {
    let tunnels_of = |fields: Value, env: &[(&str, &str)]| -> Result<Vec<String>> {
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
        json_patch::merge(&mut kubeconfig["clusters"][0]["cluster"], &fields);
        let file = cluster.folder().join("kubeconfig-for-a-proxy");
        fs::write(&file, kubeconfig.to_string())?;
        let tunnels = || proxy.requests(|it| it.method == "CONNECT");
        let before = tunnels().len();
        snapshot(&file, env)?;
        Ok(tunnels().into_iter().skip(before).map(|it| it.path).collect())
    };
    let nowhere = format!("http://127.0.0.1:{}", free_port()?);
    // The proxy takes every name for the API server's, so this one is never looked up.
    let remote = json!({"server": "https://api.quotum.test:6443", "tls-server-name": "localhost"});
    // A shell's `NO_PROXY=$NO_PROXY,other.test` leaves an empty entry, which kubectl skips.
    let env = [("HTTPS_PROXY", proxy.url()), ("NO_PROXY", ",other.test,<local>")];
    let tunnels = tunnels_of(remote, &env)?;
    assert_eq!(tunnels[0], "api.quotum.test:6443");
    assert!(tunnels_of(json!({}), &[("HTTPS_PROXY", &nowhere)])?.is_empty(), "loopback is direct");
    let env = [("HTTPS_PROXY", &*nowhere), ("NO_PROXY", "*")];
    assert!(!tunnels_of(json!({"proxy-url": proxy.url()}), &env)?.is_empty(), "proxy-url wins");
    Ok(())
}
