//! TLS that asks for a client's certificate, and hands it on with each request.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use axum::{Extension, Router};
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures_util::future::BoxFuture;
use quotum_webhooks::provider;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::net::TcpStream;

use super::front_proxy::FrontProxy;

/// A self-signed certificate, good for as long as the process runs.
pub struct Identity {
    certificate: CertificateDer<'static>,
    key: PrivatePkcs8KeyDer<'static>,
}

impl Identity {
    pub fn generate() -> Result<Self> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        Ok(Self {
            certificate: own.cert.der().clone(),
            key: own.signing_key.serialize_der().into(),
        })
    }

    pub fn for_clients_of(&self, proxy: Option<&FrontProxy>) -> Result<Arc<ServerConfig>> {
        let verifier =
            proxy.map_or_else(WebPkiClientVerifier::no_client_auth, |it| it.verifier.clone());
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.certificate.clone()], self.key.clone_key().into())?;
        Ok(Arc::new(config))
    }
}

/// The certificate chain whose key the client has shown that it holds. Empty if it sent none.
#[derive(Clone)]
pub struct Peer(pub Arc<[CertificateDer<'static>]>);

#[derive(Clone)]
pub struct Acceptor(RustlsAcceptor);

impl Acceptor {
    pub fn new(config: RustlsConfig) -> Self {
        Self(RustlsAcceptor::new(config))
    }
}

impl Accept<TcpStream, Router> for Acceptor {
    type Stream = <RustlsAcceptor as Accept<TcpStream, ()>>::Stream;
    type Service = Router;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Router)>>;

    fn accept(&self, stream: TcpStream, router: Router) -> Self::Future {
        let handshake = self.0.accept(stream, ());
        Box::pin(async move {
            let (stream, _) = handshake.await?;
            let peer = Peer(stream.get_ref().1.peer_certificates().unwrap_or_default().into());
            Ok((stream, router.layer(Extension(peer))))
        })
    }
}
