//! The API of pending workloads, which the API server proxies to us.

mod access;
mod front_proxy;
mod routes;
mod status;
mod tls;

use std::future::ready;
use std::sync::Arc;

use anyhow::Result;
use axum_server::tls_rustls::RustlsConfig;
use futures_util::StreamExt;
use futures_util::stream::select_all;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::Api;
use quotum_api::config::{TlsOptions, VisibilityServer};
use quotum_api::installed::{
    FRONT_PROXY_NAMESPACE, FRONT_PROXY_SETTINGS, VISIBILITY_SERVICE, VISIBILITY_VERSIONS,
    api_service,
};
use quotum_client::ApiServer;
use quotum_client::typed::follow;
use quotum_webhooks::Identity;
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

use crate::admission::Question;
use crate::settings::listen_at;
use front_proxy::FrontProxy;
use routes::Backend;

/// Serves the API once an APIService points at us. Only a port that cannot be bound is an error.
pub async fn serve(
    settings: VisibilityServer,
    options: TlsOptions,
    namespace: String,
    api: ApiServer,
    ask: mpsc::Sender<Question>,
) -> Result<()> {
    until_registered(&api, &namespace).await;
    let identity = Identity::self_signed()?;
    let tls = RustlsConfig::from_config(identity.tls(&options, None)?.into());
    let (publish, proxy) = watch::channel(None);
    let keep_current = async {
        let config_maps = Api::<ConfigMap>::namespaced(api.client(), FRONT_PROXY_NAMESPACE);
        let mut states = follow(config_maps, FRONT_PROXY_SETTINGS);
        while let Some(state) = states.next().await {
            let proxy = FrontProxy::read(&state.and_then(|it| it.data).unwrap_or_default());
            let proxy = proxy
                .inspect_err(|error| warn!("the visibility API refuses everyone: {error:#}"))
                .ok();
            tls.reload_from_config(
                identity.tls(&options, proxy.as_ref().map(|it| it.verifier.clone()))?.into(),
            );
            publish.send_replace(proxy.map(Arc::new));
        }
        Ok(())
    };

    let VisibilityServer { bind_address, bind_port } = settings;
    let listener =
        listen_at("visibilityServer.bindAddress and bindPort", bind_address.as_deref(), bind_port)?;
    info!(address = %listener.local_addr()?, "serving the visibility API");
    let router = routes::router(Backend { api: api.clone(), proxy, ask });
    let server = axum_server::from_tcp(listener)?.acceptor(tls::Acceptor::new(tls.clone()));
    tokio::select! {
        served = server.serve(router.into_make_service()) => Ok(served?),
        failed = keep_current => failed,
    }
}

/// Waits for an APIService that names our Service. Kueue registers ones of the same names.
async fn until_registered(api: &ApiServer, namespace: &str) {
    let states = VISIBILITY_VERSIONS
        .map(|it| follow(Api::<APIService>::all(api.client()), &api_service(it)));
    let services = select_all(states).filter_map(|it| ready(it.and_then(|it| it.spec?.service)));
    services
        .any(|it| {
            ready(
                it.name.as_deref() == Some(VISIBILITY_SERVICE)
                    && it.namespace.as_deref() == Some(namespace),
            )
        })
        .await;
}
