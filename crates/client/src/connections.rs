//! The pool of connections to the API server, which is replaced when one of them falls silent.
//!
//! Connections tend to die together, as when a load balancer is replaced. Each idle one would
//! otherwise cost another request its whole timeout.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::DATE;
use http::{Method, Request, Response};
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use kube::{Client, Config};
use tokio::time::Instant;
use tower::{BoxError, service_fn};

/// The shortest timeout in use. A request that is dropped sooner was only cancelled.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(900);
/// How long a watch may take to open. The server answers before it has any event to send.
const WATCH_OPENING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connections {
    config: Config,
    /// The client that owns the pool, and when it was made.
    pool: Mutex<Option<(Client, Instant)>>,
}

impl Connections {
    pub fn new(config: Config) -> kube::Result<Arc<Self>> {
        let connections = Self { config, pool: Mutex::default() };
        connections.current()?;
        Ok(Arc::new(connections))
    }

    /// A client that sends each request through whichever pool is current at that moment.
    pub fn client(self: &Arc<Self>) -> Client {
        let connections = self.clone();
        let service = service_fn(move |request| connections.clone().send(request));
        Client::new(service, &self.config.default_namespace)
    }

    /// Drops the pool of connections that a request made at `sent` used. Requests under way go on.
    pub fn discard(&self, sent: Instant) {
        self.pool().take_if(|(_, made)| *made <= sent);
    }

    /// Sends a request. As in Go's client, a read that fails at once is sent again, since the
    /// other end may close an idle connection just as it is used.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        if request.method() != Method::GET {
            return self.send_once(request).await;
        }
        let ((head, body), sent) = (request.into_parts(), Instant::now());
        match self.send_once(Request::from_parts(head.clone(), body)).await {
            Err(_) if sent.elapsed() < SHORTEST_TIMEOUT => {
                self.send_once(Request::from_parts(head, Body::empty())).await
            }
            answer => answer,
        }
    }

    async fn send_once(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let client = self.current()?;
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_watch = query.any(|it| it.starts_with("watch="));
        let timeout = if is_watch { WATCH_OPENING_TIMEOUT } else { Duration::MAX };
        let mut wait = Wait { connections: self, sent: Instant::now(), is_over: false };
        let response = tokio::time::timeout(timeout, client.send(request)).await?;
        wait.is_over = true;
        let response = response?;
        let date = response.headers().get(DATE);
        if let Some(date) = date.and_then(|it| DateTimeParser::new().parse_timestamp(it).ok()) {
            quotum_clock::compare_with_server(date, wait.sent.elapsed());
        }
        Ok(response)
    }

    fn current(&self) -> kube::Result<Client> {
        let mut pool = self.pool();
        if let Some((client, _)) = &*pool {
            return Ok(client.clone());
        }
        let client = Client::try_from(self.config.clone())?;
        *pool = Some((client.clone(), Instant::now()));
        Ok(client)
    }

    fn pool(&self) -> MutexGuard<'_, Option<(Client, Instant)>> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The wait for an answer. A caller that times out drops it before it is over.
struct Wait<'a> {
    connections: &'a Connections,
    sent: Instant,
    is_over: bool,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if !self.is_over && self.sent.elapsed() >= SHORTEST_TIMEOUT {
            self.connections.discard(self.sent);
        }
    }
}
