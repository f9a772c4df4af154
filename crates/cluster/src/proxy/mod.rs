//! A proxy on loopback that stands before the API server and injects faults.
//!
//! It speaks plain HTTP, and `kubectl proxy` behind it adds TLS and the user's credentials. It also
//! answers `CONNECT`, with a tunnel that leads to the API server whichever host was named.

mod connection;
mod request;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::{Cluster, Process, Tool, credentials, free_port};
use connection::Connection;
pub use request::Request;

const START_TIMEOUT: Duration = Duration::from_secs(90);

/// What happens to a request in place of a prompt answer from the API server.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    /// A 429 with a `Retry-After` of so many seconds.
    Throttle(u16),
    /// The request is passed on late.
    Delay(Duration),
    /// The status comes late, as when a webhook times out.
    LateStatus(Duration, u16),
    /// The connection stays open, and nothing comes.
    Silence,
    /// The connection is closed without an answer.
    Cut,
}

type Matcher = dyn Fn(&Request) -> bool + Send + Sync;

/// A fault that is being injected. Dropping the rule ends the fault for new requests.
#[must_use]
pub struct Rule {
    _matcher: Arc<Matcher>,
}

#[derive(Default)]
struct State {
    rules: Vec<(Weak<Matcher>, Fault)>,
    open: Vec<Weak<Connection>>,
    requests: Vec<Request>,
}

struct Shared {
    state: Mutex<State>,
    kubectl_port: u16,
    api_server_port: u16,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the request, and returns the fault of the first rule that matches it.
    fn admit(&self, connection: &Arc<Connection>) -> Option<Fault> {
        let mut state = self.state();
        state.requests.push(connection.request.clone());
        state.open.retain(|it| it.strong_count() > 0);
        state.open.push(Arc::downgrade(connection));
        let matches = |it: &Weak<Matcher>| it.upgrade().is_some_and(|it| it(&connection.request));
        state.rules.iter().find(|(matcher, _)| matches(matcher)).map(|(_, fault)| *fault)
    }
}

pub struct Proxy {
    shared: Arc<Shared>,
    url: String,
    kubeconfig: PathBuf,
    _kubectl: Process,
}

impl Proxy {
    /// Starts a proxy, through which requests reach the API server as those of the user of `kubeconfig`.
    pub fn start(cluster: &Cluster, kubeconfig: &Path) -> Result<Self> {
        let kubectl_port = free_port()?;
        let mut command = Command::new(cluster.tools().path(Tool::Kubectl));
        command.env("KUBECONFIG", kubeconfig).env("KUBERC", "off");
        command.args(["proxy", "--address=127.0.0.1", &format!("--port={kubectl_port}")]);
        let name = format!("proxy-{kubectl_port}");
        let log = cluster.folder().join(format!("{name}.log"));
        let mut kubectl = Process::spawn(&mut command, &log)?;
        kubectl.wait_until("kubectl proxy", START_TIMEOUT, || {
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, kubectl_port)).is_ok())
        })?;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = format!("http://{}", listener.local_addr()?);
        let kubeconfig =
            credentials::write_kubeconfig(cluster.folder(), &name, &url, "default", json!({}))?;
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            kubectl_port,
            api_server_port: cluster.port,
        });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(shared) = weak.upgrade() else { return };
                thread::spawn(move || connection::serve(client, &shared));
            }
        });
        Ok(Self { shared, url, kubeconfig, _kubectl: kubectl })
    }

    /// The proxy's URL, for `HTTPS_PROXY` or a kubeconfig's `proxy-url`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A kubeconfig that names the proxy as the API server.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Injects a fault into the new requests that match, until the rule is dropped. The oldest rule wins.
    pub fn inject(
        &self,
        fault: Fault,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Rule {
        let matcher: Arc<Matcher> = Arc::new(matches);
        self.shared.state().rules.push((Arc::downgrade(&matcher), fault));
        Rule { _matcher: matcher }
    }

    /// Closes the connections of the requests under way that match, such as watches.
    pub fn cut(&self, matches: impl Fn(&Request) -> bool) {
        self.open(matches).iter().for_each(|it| it.cut());
    }

    /// Passes nothing more on the connections of the requests under way that match, and leaves
    /// them open. Returns how many there were.
    pub fn silence(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.open(matches).iter().inspect(|it| it.silence()).count()
    }

    /// The requests so far that match, whatever became of them.
    pub fn requests(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.shared.state().requests.iter().filter(|it| matches(it)).cloned().collect()
    }

    fn open(&self, matches: impl Fn(&Request) -> bool) -> Vec<Arc<Connection>> {
        let state = self.shared.state();
        state.open.iter().filter_map(Weak::upgrade).filter(|it| matches(&it.request)).collect()
    }
}
