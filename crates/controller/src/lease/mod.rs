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

use crate::component::StandAside;
use crate::faults::Faults;
use candidate::Candidate;

const LEAVING: &str = "the component is Unmanaged, so admission is left to the Kueue operator";
/// The longest freeze of the process that a term survives when there is no election. After a longer one no write is
/// still under way, so a new term can start at once.
const LONGEST_FREEZE: Duration = Duration::from_secs(30);
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A term of holding a Lease, which is the right to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeaseTerm {
    /// The number of the term. It changes whenever somebody else may have led in between.
    pub term: u64,
    /// The last moment at which a write may be sent.
    pub ends: Instant,
    /// The first moment at which another can lead, so every write must be over by then.
    pub expires: Instant,
}

impl LeaseTerm {
    pub fn is_running(&self) -> bool {
        Instant::now() < self.ends
    }
}

pub struct Lease {
    lease_term: watch::Receiver<Option<LeaseTerm>>,
    resign: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Lease {
    /// Joins the election. The first try fails on a missing permission or namespace.
    pub async fn campaign(
        api: &ApiServer,
        namespace: &str,
        name: &str,
        election: &LeaderElection,
        stands_aside: StandAside,
        faults: Faults,
    ) -> Result<Self> {
        let (publish, lease_term) = watch::channel(None);
        let (resign, resigning) = oneshot::channel();
        if !election.leader_elect {
            let task = tokio::spawn(async move {
                tokio::select! { () = lead_alone(stands_aside, publish) => {}, _ = resigning => {} }
            });
            return Ok(Self { lease_term, resign, task });
        }
        let mut candidate = Candidate::new(api, namespace, name, election, faults, publish);
        let first_try = if stands_aside.is_due() { Ok(()) } else { candidate.step().await };
        match first_try {
            Err(it) if it.is_forbidden() || it.status() == Some(StatusCode::NOT_FOUND) => {
                bail!("cannot take part in the election for Lease {namespace}/{name}: {it}")
            }
            _ => Ok(Self {
                lease_term,
                resign,
                task: tokio::spawn(candidate.run(stands_aside, resigning)),
            }),
        }
    }

    pub fn lease_term(&self) -> watch::Receiver<Option<LeaseTerm>> {
        self.lease_term.clone()
    }

    /// Gives the Lease up, so that a successor can start at once.
    pub async fn resign(self) {
        _ = self.resign.send(());
        _ = self.task.await;
    }
}

/// Leads without an election, unless it has to stand aside. A term runs out like any other if
/// the process is frozen, so that rightsizing does not count the time in between as watched.
async fn lead_alone(mut stands_aside: StandAside, publish: watch::Sender<Option<LeaseTerm>>) {
    for term in 0.. {
        stands_aside.becomes(false).await;
        loop {
            let now = Instant::now();
            let lease_term = LeaseTerm { term, ends: now + LONGEST_FREEZE, expires: now + FOREVER };
            publish.send_replace(Some(lease_term));
            if timeout(LONGEST_FREEZE / 3, stands_aside.becomes(true)).await.is_ok() {
                break info!("{LEAVING}");
            }
            if !lease_term.is_running() {
                break warn!("the process was frozen, and starts again from objects");
            }
        }
        publish.send_replace(None);
    }
}
