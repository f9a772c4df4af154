//! Leader election, by the protocol that Kueue follows, so that either can wait for the other.
//!
//! Only this process's own monotonic clock is trusted. A candidate takes over when it has seen no
//! renewal for the whole lease duration; the holder stops at the shorter renew deadline.

use std::time::Duration;

use anyhow::{Result, bail};
use http::{Method, StatusCode};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as wire;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use quotum_api::config::LeaderElection;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use crate::api_server::{ApiServer, Call, Failure};
use crate::component::Deference;

const LEAVING: &str = "the component is Unmanaged, so admission is left to the Kueue operator";
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The right to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tenure {
    /// Changes whenever somebody else may have led in between.
    pub term: u64,
    /// No write may be sent after this.
    pub ends: Instant,
    /// Nobody else can lead before this, so every write must be over by then.
    pub expires: Instant,
}

impl Tenure {
    pub fn is_running(&self) -> bool {
        Instant::now() < self.ends
    }
}

pub struct Lease {
    tenure: watch::Receiver<Option<Tenure>>,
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
    ) -> Result<Self> {
        let (publish, tenure) = watch::channel(None);
        let (resign, resigning) = oneshot::channel();
        if !election.leader_elect {
            let task = tokio::spawn(async move {
                tokio::select! { () = lead_alone(deference, publish) => {}, _ = resigning => {} }
            });
            return Ok(Self { tenure, resign, task });
        }
        let host = ["POD_NAME", "HOSTNAME"].into_iter().find_map(|it| std::env::var(it).ok());
        let mut candidate = Candidate {
            api: api.clone(),
            leases: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: name.into(),
            identity: format!("{}_{:016x}", host.as_deref().unwrap_or("quotum"), fastrand::u64(..)),
            duration: election.lease_duration.0.unsigned_abs(),
            renew_deadline: election.renew_deadline.0.unsigned_abs(),
            retry_period: election.retry_period.0.unsigned_abs(),
            seen: None,
            terms: 0,
            publish,
        };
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

    pub fn tenure(&self) -> watch::Receiver<Option<Tenure>> {
        self.tenure.clone()
    }

    /// Lets a successor start at once.
    pub async fn resign(self) {
        _ = self.resign.send(());
        _ = self.task.await;
    }
}

/// Without an election, there is a term whenever no deference is due.
async fn lead_alone(mut deference: Deference, publish: watch::Sender<Option<Tenure>>) {
    for term in 0.. {
        deference.becomes(false).await;
        let ends = Instant::now() + FOREVER;
        publish.send_replace(Some(Tenure { term, ends, expires: ends }));
        deference.becomes(true).await;
        info!("{LEAVING}");
        publish.send_replace(None);
    }
}

struct Candidate {
    api: ApiServer,
    leases: String,
    name: String,
    identity: String,
    duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
    /// The Lease, and when it was first seen like that.
    seen: Option<(wire::Lease, Instant)>,
    terms: u64,
    publish: watch::Sender<Option<Tenure>>,
}

impl Candidate {
    async fn run(mut self, mut deference: Deference, mut resigning: oneshot::Receiver<()>) {
        loop {
            let next = Instant::now() + self.retry_period;
            let deadline = self.held().map(|it| it.ends).or_else(|| self.free_at());
            let wake = deadline.filter(|at| *at > Instant::now()).map_or(next, |at| at.min(next));
            tokio::select! {
                () = sleep_until(wake) => {}
                asked = &mut resigning => break if asked.is_ok() { self.release().await },
                () = deference.becomes(true) => {}
            }
            if deference.is_due() {
                tokio::select! {
                    () = self.stand_aside() => {}
                    () = deference.becomes(false) => {}
                    _ = &mut resigning => break,
                }
            }
            match self.step().await {
                Err(failure) if failure.status() != Some(StatusCode::CONFLICT) => {
                    warn!(lease = self.name, "cannot read or write the Lease: {failure}");
                }
                _ => {}
            }
        }
    }

    fn held(&self) -> Option<Tenure> {
        *self.publish.borrow()
    }

    fn holder(&self) -> Option<&str> {
        let spec = self.seen.as_ref()?.0.spec.as_ref()?;
        spec.holder_identity.as_deref().filter(|it| !it.is_empty())
    }

    /// When another's hold runs out, unless it is renewed.
    fn free_at(&self) -> Option<Instant> {
        self.holder().filter(|holder| *holder != self.identity)?;
        let (lease, since) = self.seen.as_ref()?;
        let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
        Some(*since + Duration::from_secs(seconds.try_into().ok()?))
    }

    async fn step(&mut self) -> Result<(), Failure> {
        if self.held().is_some_and(|it| it.is_running()) {
            match self.claim().await {
                Err(failure) if is_outdated(&failure) => {}
                renewed => return renewed,
            }
        }
        let was_held_by = self.holder().map(str::to_owned);
        self.read().await.inspect_err(|_| self.end_if_lost())?;
        self.end_if_lost();
        if self.free_at().is_none_or(|at| at <= Instant::now()) {
            return self.claim().await;
        }
        if self.holder() != was_held_by.as_deref() {
            info!(lease = self.name, leader = self.holder(), "standing by");
        }
        Ok(())
    }

    fn end_if_lost(&self) {
        if self.held().is_some_and(|it| !it.is_running() || self.holder() != Some(&self.identity)) {
            warn!(lease = self.name, "lost the Lease");
            self.publish.send_replace(None);
        }
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let call = Call::get(format!("{}/{}", self.leases, self.name));
        match self.api.call::<wire::Lease>(call, self.patience()).await {
            Ok(lease) => {
                let same = self.seen.take().filter(|(old, _)| old.spec == lease.spec);
                self.seen = Some((lease, same.map_or_else(Instant::now, |(_, since)| since)));
            }
            // Deleting the Lease does not stop its holder, who still gets its full time.
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                self.seen.iter_mut().for_each(|(lease, _)| lease.metadata = Default::default());
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), Failure> {
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let is_takeover = self.holder() != Some(&self.identity);
        let seconds = self.duration.as_secs_f64().ceil() as i32;
        let identity = Some(self.identity.clone());
        self.write(|spec| {
            if is_takeover {
                spec.acquire_time = now.clone();
                spec.lease_transitions =
                    Some(spec.lease_transitions.map_or(0, |it| it.wrapping_add(1)));
            }
            (spec.holder_identity, spec.renew_time) = (identity, now);
            spec.lease_duration_seconds = Some(seconds);
        })
        .await?;
        if self.held().is_none() {
            info!(lease = self.name, identity = self.identity, "holding the Lease");
            self.terms += 1;
        }
        let (ends, expires) = (sent + self.renew_deadline, sent + self.duration);
        self.publish.send_replace(Some(Tenure { term: self.terms, ends, expires }));
        Ok(())
    }

    async fn release(&mut self) {
        if self.publish.send_replace(None).is_some() {
            self.vacate().await;
        }
    }

    /// Runs until it is dropped. The Lease is given up only when no write can land any more.
    async fn stand_aside(&mut self) {
        info!("{LEAVING}");
        if let Some(tenure) = self.publish.send_replace(None) {
            sleep_until(tenure.expires).await;
            self.vacate().await;
        }
        std::future::pending::<()>().await;
    }

    async fn vacate(&mut self) {
        let vacate = |spec: &mut wire::LeaseSpec| {
            (spec.holder_identity, spec.lease_duration_seconds) = (None, Some(1));
        };
        match self.write(vacate).await {
            Err(failure) if !is_outdated(&failure) => {
                warn!(lease = self.name, "cannot give up the Lease: {failure}");
            }
            _ => {}
        }
    }

    /// The server refuses it if the Lease has changed since it was seen.
    async fn write(&mut self, edit: impl FnOnce(&mut wire::LeaseSpec)) -> Result<(), Failure> {
        let mut lease = self.seen.as_ref().map(|(lease, _)| lease.clone()).unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        edit(lease.spec.get_or_insert_default());
        let call = match lease.metadata.resource_version {
            Some(_) => {
                Call::with_body(Method::PUT, format!("{}/{}", self.leases, self.name), &lease)
            }
            None => Call::with_body(Method::POST, self.leases.clone(), &lease),
        };
        self.seen = Some((self.api.call(call, self.patience()).await?, Instant::now()));
        Ok(())
    }

    /// Short enough for a second try within the deadline.
    fn patience(&self) -> Duration {
        self.renew_deadline / 3
    }
}

fn is_outdated(failure: &Failure) -> bool {
    matches!(failure.status(), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND))
}
