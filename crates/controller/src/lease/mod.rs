//! Leader election, by the protocol that Kueue follows, so that either can wait for the other.
//!
//! Only this process's own monotonic clock is trusted. A candidate takes over when it has seen no
//! renewal for the whole lease duration; the holder stops at the shorter renew deadline.

mod candidate;
mod handover;

use std::time::Duration;

use anyhow::{Result, bail};
use http::StatusCode;
use quotum_api::config::LeaderElection;
use quotum_client::ApiServer;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use crate::component::Deference;
use crate::faults::Faults;
use candidate::Candidate;

const LEAVING: &str = "the component is Unmanaged, so admission is left to the Kueue operator";
/// No write is still under way after this, so a new term can start at once.
const LONGEST_FREEZE: Duration = Duration::from_secs(30);
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The right to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeaseTerm {
    /// Changes whenever somebody else may have led in between.
    pub term: u64,
    /// No write may be sent after this.
    pub ends: Instant,
    /// Nobody else can lead before this, so every write must be over by then.
    pub expires: Instant,
}

impl LeaseTerm {
    pub fn is_running(&self) -> bool {
        Instant::now() < self.ends
    }
}

pub struct Lease {
    tenure: watch::Receiver<Option<LeaseTerm>>,
    resign: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Lease {
    /// Tries once, so that a missing permission or namespace is an error, and then keeps trying.
    pub async fn campaign(
        api: &ApiServer,
        namespace: &str,
        name: &str,
        election: &LeaderElection,
        deference: Deference,
        faults: Faults,
    ) -> Result<Self> {
        let (publish, tenure) = watch::channel(None);
        let (resign, resigning) = oneshot::channel();
        if !election.leader_elect {
            let task = tokio::spawn(async move {
                tokio::select! { () = lead_alone(deference, publish) => {}, _ = resigning => {} }
            });
            return Ok(Self { tenure, resign, task });
        }
        let mut candidate = Candidate::new(api, namespace, name, election, faults, publish);
        let first_try = if deference.is_due() { Ok(()) } else { candidate.step().await };
        match first_try {
            Err(it) if it.is_forbidden() || it.status() == Some(StatusCode::NOT_FOUND) => {
                bail!("cannot take part in the election for Lease {namespace}/{name}: {it}")
            }
            _ => {
                Ok(Self { tenure, resign, task: tokio::spawn(candidate.run(deference, resigning)) })
            }
        }
    }

    pub fn tenure(&self) -> watch::Receiver<Option<LeaseTerm>> {
        self.tenure.clone()
    }

    /// Lets a successor start at once.
    pub async fn resign(self) {
        _ = self.resign.send(());
        _ = self.task.await;
    }
}

/// Without an election, there is a term whenever no deference is due. It runs out like any other if
/// the process is frozen, so that the time in between is not taken to have been watched.
async fn lead_alone(mut deference: Deference, publish: watch::Sender<Option<LeaseTerm>>) {
    for term in 0.. {
        deference.becomes(false).await;
        loop {
            let now = Instant::now();
            let tenure = LeaseTerm { term, ends: now + LONGEST_FREEZE, expires: now + FOREVER };
            publish.send_replace(Some(tenure));
            if timeout(LONGEST_FREEZE / 3, deference.becomes(true)).await.is_ok() {
                break info!("{LEAVING}");
            }
            if !tenure.is_running() {
                break warn!("the process was frozen, and starts again from objects");
            }
        }
        publish.send_replace(None);
    }
}
