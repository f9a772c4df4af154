//! The flags of each program of the control plane. Paths are relative to the cluster's folder.

use crate::credentials::{
    ADMIN_KUBECONFIG, AUTHORITY, MANAGER_KUBECONFIG, PROXY_AUTHORITY, PROXY_CERTIFICATE, PROXY_KEY,
    PROXY_NAME, SERVER_CERTIFICATE, SERVER_KEY, TOKEN_CHECKING_KEY, TOKEN_SIGNING_KEY,
};

/// The controllers that the controller manager runs. The node lifecycle controller is left out: it would evict from
/// nodes that have no kubelet.
const CONTROLLERS: [&str; 11] = [
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
];

pub(crate) fn etcd(client_port: u16, peer_port: u16) -> Vec<String> {
    let [clients, peers] = [client_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
    vec![
        "--data-dir=etcd".to_owned(),
        // The data goes with the folder, so it need not survive a power cut.
        "--unsafe-no-fsync".to_owned(),
        "--quota-backend-bytes=8000000000".to_owned(),
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
    ]
}

pub(crate) fn api_server(port: u16, etcd_port: u16, dials_services: bool) -> Vec<String> {
    vec![
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        format!("--secure-port={port}"),
        "--bind-address=127.0.0.1".to_owned(),
        "--advertise-address=127.0.0.1".to_owned(),
        "--endpoint-reconciler-type=none".to_owned(),
        "--service-cluster-ip-range=10.0.0.0/24".to_owned(),
        // With this on, a Service is reached through its endpoints. There are none, so a webhook
        // that is registered by Service fails without a packet being sent to a made-up address.
        format!("--enable-aggregator-routing={}", !dials_services),
        format!("--tls-cert-file={SERVER_CERTIFICATE}"),
        format!("--tls-private-key-file={SERVER_KEY}"),
        format!("--client-ca-file={AUTHORITY}"),
        format!("--proxy-client-cert-file={PROXY_CERTIFICATE}"),
        format!("--proxy-client-key-file={PROXY_KEY}"),
        format!("--requestheader-client-ca-file={PROXY_AUTHORITY}"),
        format!("--requestheader-allowed-names={PROXY_NAME}"),
        "--requestheader-username-headers=X-Remote-User".to_owned(),
        "--requestheader-group-headers=X-Remote-Group".to_owned(),
        "--requestheader-extra-headers-prefix=X-Remote-Extra-".to_owned(),
        "--authorization-mode=RBAC".to_owned(),
        "--service-account-issuer=https://127.0.0.1".to_owned(),
        format!("--service-account-key-file={TOKEN_CHECKING_KEY}"),
        format!("--service-account-signing-key-file={TOKEN_SIGNING_KEY}"),
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement".to_owned(),
        // Each waits on a controller that may not be running.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".to_owned(),
    ]
}

pub(crate) fn controller_manager() -> Vec<String> {
    let mut flags = client_flags(MANAGER_KUBECONFIG);
    flags.push(format!("--controllers={}", CONTROLLERS.join(",")));
    flags
}

pub(crate) fn scheduler() -> Vec<String> {
    client_flags(ADMIN_KUBECONFIG)
}

/// The flags of the controller manager and the scheduler. Without leader election, a restart of the API server does not
/// make them exit.
fn client_flags(kubeconfig: &str) -> Vec<String> {
    vec![
        format!("--kubeconfig={kubeconfig}"),
        "--leader-elect=false".to_owned(),
        "--secure-port=0".to_owned(),
        "--kube-api-qps=500".to_owned(),
        "--kube-api-burst=1000".to_owned(),
    ]
}
