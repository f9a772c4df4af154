//! Telling a replica that cannot write from objects that cannot be written.
//!
//! Failed writes alone prove nothing, since a tenant can make all of its own fail. So a failure is
//! followed by a trial: a patch that the server rejects as soon as it has checked who sends it.

use std::time::Duration;

use http::{Method, StatusCode};
use quotum_api::Kind;
use quotum_client::{ApiServer, Call, FAULT_TIMEOUT, Failure, collection};
use quotum_reconcile::Key;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::faults::Reporter;

const PAUSE: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
const ACTION: &str = "write";

/// Runs the trial that shows whether a loop can write at all. It outlasts a term, so a standby learns when it can write
/// again.
pub struct WriteCheck {
    api: ApiServer,
    reporter: Reporter,
    /// quotum's own namespace, in which no tenant can interfere with the trial.
    own_namespace: String,
    /// The one kind to try. Without it, the trial is on the kind whose write failed.
    essential: Option<Kind>,
    /// The trial under way: the kind, whether it is its status that is written, and the task.
    trial: Option<((Kind, bool), JoinHandle<()>)>,
}

impl WriteCheck {
    pub fn new(api: ApiServer, reporter: Reporter, own_namespace: &str) -> Self {
        Self { api, reporter, own_namespace: own_namespace.into(), essential: None, trial: None }
    }

    /// Tries only the status of this kind, so that failures of another never stop all work.
    pub fn only_of_status(mut self, kind: Kind) -> Self {
        self.essential = Some(kind);
        self
    }

    pub fn note_success(&mut self, kind: Kind, is_status: bool) {
        if let Some((_, trial)) = self.trial.take_if(|(tried, _)| *tried == (kind, is_status)) {
            trial.abort();
            self.reporter.clear(ACTION);
        }
    }

    pub fn note_failure(&mut self, target: &Key, is_status: bool) {
        if self.trial.as_ref().is_some_and(|(_, trial)| !trial.is_finished()) {
            return;
        }
        let (kind, is_status) = self.essential.map_or((target.kind, is_status), |it| (it, true));
        let namespace = match kind {
            // The right to these is given only where they are.
            Kind::Lease => &*target.name.namespace,
            _ if kind.is_namespaced() => &self.own_namespace,
            _ => "",
        };
        let status = if is_status { "/status" } else { "" };
        // Only some rights are given by name. Otherwise nothing of the failing object may be in it.
        let name = if self.essential.is_some() { "trial" } else { &target.name.name };
        let path = format!("{}/{name}{status}?dryRun=All", collection(kind, namespace));
        let trial = repeat_until_it_works(self.api.clone(), path, self.reporter.clone());
        self.trial = Some(((kind, is_status), tokio::spawn(trial)));
    }
}

async fn repeat_until_it_works(api: ApiServer, path: String, reporter: Reporter) {
    let started = Instant::now();
    loop {
        sleep(PAUSE).await;
        match try_once(&api, &path).await {
            Ok(()) => return reporter.clear(ACTION),
            Err(failure) if started.elapsed() >= FAULT_TIMEOUT => {
                reporter.raise(ACTION, &failure.to_string());
            }
            Err(_) => {}
        }
    }
}

async fn try_once(api: &ApiServer, path: &str) -> Result<(), Failure> {
    let never_true = json!([{"op": "test", "path": "/metadata/name", "value": ""}]);
    let call = Call::with_body(Method::PATCH, path.into(), &never_true);
    let call = Call { content_type: "application/json-patch+json", ..call };
    let expected = [StatusCode::NOT_FOUND, StatusCode::UNPROCESSABLE_ENTITY];
    match api.bytes(call, TIMEOUT).await {
        Err(failure) if !failure.status().is_some_and(|it| expected.contains(&it)) => Err(failure),
        _ => Ok(()),
    }
}
