//! The HTTPS server.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use quotum_api::config::TlsOptions;
use quotum_api::installed::CREATED_BY_PATH;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::info;

use crate::certificates::Identity;
use crate::payment::{self, PaymentQuestion};
use crate::review::{self, Context, Mutation};

/// The largest admission review. An update holds two objects, each of at most 3 MiB.
pub const ADMISSION_LIMIT: usize = 16 << 20;
/// The largest conversion review. A whole list is converted in one request.
const CONVERSION_LIMIT: usize = 128 << 20;
/// The largest review that is answered on this thread, which also renews the Leases.
const INLINE_LIMIT: usize = 256 << 10;
/// How long requests may take to finish at shutdown. An API server waits no longer.
const DRAINING_TIMEOUT: Duration = Duration::from_secs(10);

type Handler<T> = fn(&[u8], &Context) -> serde_json::Result<T>;
type Shared = State<(Arc<Context>, mpsc::Sender<PaymentQuestion>)>;

pub struct Server {
    identity: Identity,
    options: TlsOptions,
    tls: RustlsConfig,
    handle: Handle<SocketAddr>,
    task: JoinHandle<std::io::Result<()>>,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        identity: Identity,
        options: TlsOptions,
        router: Router,
    ) -> Result<Self> {
        info!(address = %listener.local_addr()?, "serving the webhooks");
        let (tls, handle) =
            (RustlsConfig::from_config(identity.tls(&options, None)?.into()), Handle::new());
        let server = axum_server::from_tcp(listener)?
            .acceptor(RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor::new()))
            .handle(handle.clone());
        let task = tokio::spawn(server.serve(router.into_make_service()));
        Ok(Self { identity, options, tls, handle, task })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Serves a new certificate. Open connections go on as they are.
    pub fn present(&mut self, identity: Identity) -> Result<()> {
        if identity != self.identity {
            info!("serving the webhooks with another certificate");
            self.tls.reload_from_config(identity.tls(&self.options, None)?.into());
            self.identity = identity;
        }
        Ok(())
    }

    pub async fn drain(self) -> Result<()> {
        self.handle.graceful_shutdown(Some(DRAINING_TIMEOUT));
        Ok(self.task.await??)
    }
}

pub fn routes(context: Arc<Context>, admission: mpsc::Sender<PaymentQuestion>) -> Router {
    Router::new()
        .route("/convert", post(convert).layer(DefaultBodyLimit::max(CONVERSION_LIMIT)))
        .route("/{hook}", post(admit).layer(DefaultBodyLimit::max(ADMISSION_LIMIT)))
        .with_state((context, admission))
}

/// The route of the ledger's webhooks.
pub fn created_by_route(context: Arc<Context>) -> Router {
    let hook = post(async |State(context), body: Bytes| {
        handle(|body, _| review::created_by(body), body, context).await.map(respond)
    });
    let hook = hook.layer(DefaultBodyLimit::max(ADMISSION_LIMIT));
    Router::new().route(CREATED_BY_PATH, hook).with_state(context)
}

async fn admit(
    State((context, admission)): Shared,
    uri: Uri,
    body: Bytes,
) -> Result<Response, StatusCode> {
    let answer = match uri.path().split_once('-') {
        Some(("/mutate", _)) => match handle(review::mutate, body, context.clone()).await? {
            Ok(Mutation::Answer(answer)) => Ok(answer),
            Ok(Mutation::AwaitsPayment(it)) => Ok(payment::answer(&it, &admission, &context).await),
            Err(error) => Err(error),
        },
        Some(("/validate", _)) => handle(review::validate, body, context).await?,
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(respond(answer))
}

async fn convert(State((context, _)): Shared, body: Bytes) -> Result<Response, StatusCode> {
    handle(|body, _| review::convert(body), body, context).await.map(respond)
}

async fn handle<T: Send + 'static>(
    handler: Handler<T>,
    body: Bytes,
    context: Arc<Context>,
) -> Result<serde_json::Result<T>, StatusCode> {
    if body.len() <= INLINE_LIMIT {
        return Ok(handler(&body, &context));
    }
    let handled = spawn_blocking(move || handler(&body, &context)).await;
    handled.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

pub fn respond(answer: serde_json::Result<String>) -> Response {
    match answer {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => {
            (StatusCode::BAD_REQUEST, format!("this is not a review: {error}")).into_response()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_request_under_way_is_answered_after_the_port_has_closed() {
        const REVIEW: &str = r#"{"request": {"uid": "7", "desiredAPIVersion": "v1"}}"#;
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let (chain, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let identity = Identity::from_pem(chain.as_bytes(), key.as_bytes()).unwrap();
        let provider = crate::provider();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let server = Server::start(
            listener,
            identity,
            TlsOptions::default(),
            routes(Arc::default(), mpsc::channel(1).0),
        )
        .unwrap();

        let (begin, has_begun) = oneshot::channel();
        let client = spawn_blocking(move || {
            let mut roots = RootCertStore::empty();
            roots.add(own.cert.der().clone()).unwrap();
            let tls =
                ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
            let tls = tls.unwrap().with_root_certificates(roots).with_no_client_auth();
            let tls = ClientConnection::new(tls.into(), "localhost".try_into().unwrap()).unwrap();
            let mut stream = StreamOwned::new(tls, TcpStream::connect(address).unwrap());
            let length = REVIEW.len();
            write!(stream, "POST /convert HTTP/1.1\r\nhost: localhost\r\n").unwrap();
            write!(stream, "expect: 100-continue\r\ncontent-length: {length}\r\n\r\n").unwrap();
            stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
            begin.send(()).unwrap();
            while TcpStream::connect(address).is_ok() {
                std::thread::sleep(Duration::from_millis(10));
            }
            stream.write_all(REVIEW.as_bytes()).unwrap();
            std::io::read_to_string(stream).unwrap()
        });
        has_begun.await.unwrap();
        server.drain().await.unwrap();
        let answer = client.await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("Success"), "{answer}");
    }
}
