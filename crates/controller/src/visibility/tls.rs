//! TLS that asks for a client's certificate, and hands it on with each request.

use std::io;
use std::sync::Arc;

use axum::{Extension, Router};
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures_util::future::BoxFuture;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;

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
