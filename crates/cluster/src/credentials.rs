//! The keys, certificates and kubeconfigs of one cluster, as files in its folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use serde_json::{Value, json};

pub(crate) const AUTHORITY: &str = "ca.crt";
pub(crate) const SERVER_CERTIFICATE: &str = "server.crt";
pub(crate) const SERVER_KEY: &str = "server.key";
pub(crate) const PROXY_AUTHORITY: &str = "front-proxy-ca.crt";
pub(crate) const PROXY_CERTIFICATE: &str = "front-proxy.crt";
pub(crate) const PROXY_KEY: &str = "front-proxy.key";
/// The name under which the API server calls the APIs that it aggregates.
pub(crate) const PROXY_NAME: &str = "front-proxy-client";
pub(crate) const TOKEN_SIGNING_KEY: &str = "tokens.key";
pub(crate) const TOKEN_CHECKING_KEY: &str = "tokens.pub";
pub(crate) const ADMIN_KUBECONFIG: &str = "kubeconfig";
const ADMIN_CERTIFICATE: &str = "admin.crt";
const ADMIN_KEY: &str = "admin.key";
pub(crate) const MANAGER_KUBECONFIG: &str = "controller-manager.kubeconfig";
const MANAGER_CERTIFICATE: &str = "controller-manager.crt";
const MANAGER_KEY: &str = "controller-manager.key";

/// Writes every file named above.
pub(crate) fn create(folder: &Path, server_url: &str) -> Result<()> {
    let authority = |name, file| {
        let mut authority = subject(name, &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        write(folder, file, &authority.pem()).map(|_| authority)
    };
    let general = authority("quotum local cluster", AUTHORITY)?;
    let for_proxies = authority("quotum local front proxy", PROXY_AUTHORITY)?;

    let server = subject("kube-apiserver", &["127.0.0.1", "localhost"])?;
    let master = |name| {
        let mut user = subject(name, &[])?;
        user.distinguished_name.push(DnType::OrganizationName, "system:masters");
        anyhow::Ok(user)
    };
    for (subject, authority, certificate_file, key_file) in [
        (server, &general, SERVER_CERTIFICATE, SERVER_KEY),
        (master("admin")?, &general, ADMIN_CERTIFICATE, ADMIN_KEY),
        // The controller manager has its usual name, by which webhooks tell it from a person.
        (master("system:kube-controller-manager")?, &general, MANAGER_CERTIFICATE, MANAGER_KEY),
        (subject(PROXY_NAME, &[])?, &for_proxies, PROXY_CERTIFICATE, PROXY_KEY),
    ] {
        let key = KeyPair::generate()?;
        write(folder, certificate_file, &subject.signed_by(&key, authority)?.pem())?;
        write(folder, key_file, &key.serialize_pem())?;
    }

    let tokens = KeyPair::generate()?;
    write(folder, TOKEN_SIGNING_KEY, &tokens.serialize_pem())?;
    write(folder, TOKEN_CHECKING_KEY, &tokens.public_key_pem())?;

    for (name, certificate, key) in [
        (ADMIN_KUBECONFIG, ADMIN_CERTIFICATE, ADMIN_KEY),
        (MANAGER_KUBECONFIG, MANAGER_CERTIFICATE, MANAGER_KEY),
    ] {
        let user = json!({
            "client-certificate": path_text(folder, certificate),
            "client-key": path_text(folder, key),
        });
        write_kubeconfig(folder, name, server_url, "default", user)?;
    }
    Ok(())
}

pub(crate) fn write_kubeconfig(
    folder: &Path,
    name: &str,
    server_url: &str,
    namespace: &str,
    user: Value,
) -> Result<PathBuf> {
    let server =
        json!({"server": server_url, "certificate-authority": path_text(folder, AUTHORITY)});
    let context = json!({"cluster": "local", "user": "local", "namespace": namespace});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": "local", "user": user}],
        "contexts": [{"name": "local", "context": context}],
    });
    write(folder, name, &format!("{kubeconfig:#}\n"))
}

fn subject(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut subject = CertificateParams::new(hosts)?;
    subject.distinguished_name = DistinguishedName::new();
    subject.distinguished_name.push(DnType::CommonName, name);
    Ok(subject)
}

fn path_text(folder: &Path, name: &str) -> String {
    folder.join(name).display().to_string()
}

fn write(folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
