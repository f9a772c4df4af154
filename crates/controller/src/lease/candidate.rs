//! One replica's part in the election for one Lease.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::coordination::v1 as wire;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use quotum_api::config::LeaderElection;
use quotum_client::{ApiServer, Call, FAULT_TIMEOUT, Failure};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::handover::Handover;
use super::{LEAVING, LeaseTerm};
use crate::component::StandAside;
use crate::faults::{Ability, Faults};

/// How many hexadecimal digits end a replica's identity. That of a Kueue ends in a longer UUID.
const IDENTITY_DIGITS: usize = 16;

pub struct Candidate {
    api: ApiServer,
    leases: String,
    name: String,
    identity: String,
    duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
    /// The Lease as last read, and when it was first seen in that state.
    seen: Option<(wire::Lease, Instant)>,
    terms: u64,
    faults: Faults,
    handover: Handover,
    failing_since: Option<Instant>,
    publish: watch::Sender<Option<LeaseTerm>>,
}

impl Candidate {
    pub fn new(
        api: &ApiServer,
        namespace: &str,
        name: &str,
        election: &LeaderElection,
        faults: Faults,
        publish: watch::Sender<Option<LeaseTerm>>,
    ) -> Self {
        let host = ["POD_NAME", "HOSTNAME"].into_iter().find_map(|it| std::env::var(it).ok());
        let host = host.as_deref().unwrap_or("quotum");
        let retry_period = election.retry_period.0.unsigned_abs();
        Self {
            api: api.clone(),
            leases: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: name.into(),
            identity: format!("{host}_{:0IDENTITY_DIGITS$x}", fastrand::u64(..)),
            duration: election.lease_duration.0.unsigned_abs(),
            renew_deadline: election.renew_deadline.0.unsigned_abs(),
            retry_period,
            seen: None,
            terms: 0,
            faults,
            handover: Handover::new(retry_period),
            failing_since: None,
            publish,
        }
    }

    pub async fn run(mut self, mut stands_aside: StandAside, mut resigning: oneshot::Receiver<()>) {
        loop {
            let next = Instant::now() + self.retry_period;
            let deadline = self.held().map(|it| it.ends).or_else(|| self.free_at());
            let wake = deadline.filter(|at| *at > Instant::now()).map_or(next, |at| at.min(next));
            tokio::select! {
                () = sleep_until(wake) => {}
                asked = &mut resigning => break if asked.is_ok() { self.release().await },
                () = stands_aside.becomes(true) => {}
            }
            if stands_aside.is_due() {
                tokio::select! {
                    () = self.stand_aside() => {}
                    () = stands_aside.becomes(false) => {}
                    _ = &mut resigning => break,
                }
            }
            if self.held().is_some() && self.handover.is_due(self.faults.ability(), Instant::now())
            {
                let causes = self.faults.descriptions().join("; ");
                warn!(lease = self.name, "giving up the Lease, because {causes}");
                tokio::select! { () = self.step_down() => {}, _ = &mut resigning => break }
            }
            let result = self.step().await;
            self.report(result);
        }
    }

    fn report(&mut self, result: Result<(), Failure>) {
        let suffix = self.holder().and_then(|it| it.rsplit('_').next());
        let is_quotum = suffix.is_some_and(|it| it.len() == IDENTITY_DIGITS);
        self.faults.note_other_leader(if is_quotum { self.free_at() } else { None });
        // This fault must not keep the candidate from trying, since only a try can clear it.
        let reporter = self.faults.reporter("the election", Ability::All);
        let action = format!("use Lease {}", self.name);
        match result {
            Err(failure) if failure.status() != Some(StatusCode::CONFLICT) => {
                warn!(lease = self.name, "cannot read or write the Lease: {failure}");
                if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= FAULT_TIMEOUT {
                    reporter.raise(&action, &failure.to_string());
                }
            }
            _ => {
                self.failing_since = None;
                reporter.clear(&action);
            }
        }
    }

    fn held(&self) -> Option<LeaseTerm> {
        *self.publish.borrow()
    }

    fn holder(&self) -> Option<&str> {
        let spec = self.seen.as_ref()?.0.spec.as_ref()?;
        spec.holder_identity.as_deref().filter(|it| !it.is_empty())
    }

    /// When another replica's hold on the Lease runs out, unless it is renewed.
    fn free_at(&self) -> Option<Instant> {
        self.holder().filter(|holder| *holder != self.identity)?;
        let (lease, since) = self.seen.as_ref()?;
        let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
        Some(*since + Duration::from_secs(seconds.try_into().ok()?))
    }

    pub async fn step(&mut self) -> Result<(), Failure> {
        if self.held().is_some_and(|it| it.is_running()) {
            match self.claim().await {
                Err(failure) if is_outdated(&failure) => {}
                renewed => return renewed,
            }
        }
        let was_held_by = self.holder().map(str::to_owned);
        self.read().await.inspect_err(|_| self.end_if_lost())?;
        self.end_if_lost();
        if self.may_claim() {
            return self.claim().await;
        }
        if self.holder() != was_held_by.as_deref() {
            info!(lease = self.name, leader = self.holder(), "standing by");
        }
        Ok(())
    }

    fn may_claim(&self) -> bool {
        let free_since = self.free_at().or(self.seen.as_ref().map(|(_, since)| *since));
        let is_free = free_since.is_none_or(|at| at <= Instant::now());
        let free_for = free_since.map_or(Duration::MAX, |at| at.elapsed());
        self.held().is_some()
            || (is_free && self.handover.may_take(self.faults.ability(), free_for))
    }

    fn end_if_lost(&self) {
        if self.held().is_some_and(|it| !it.is_running() || self.holder() != Some(&self.identity)) {
            warn!(lease = self.name, "lost the Lease");
            self.publish.send_replace(None);
        }
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let call = Call::get(format!("{}/{}", self.leases, self.name));
        match self.api.call::<wire::Lease>(call, self.timeout()).await {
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
        let (sent, now) = (Instant::now(), Some(MicroTime(quotum_clock::now())));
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
            self.handover.note_taken(self.faults.ability(), sent);
        }
        let (ends, expires) = (sent + self.renew_deadline, sent + self.duration);
        self.publish.send_replace(Some(LeaseTerm { term: self.terms, ends, expires }));
        Ok(())
    }

    async fn release(&mut self) {
        if self.publish.send_replace(None).is_some() {
            self.vacate().await;
        }
    }

    /// Gives the Lease up, and then waits until the future is dropped.
    async fn stand_aside(&mut self) {
        info!("{LEAVING}");
        self.step_down().await;
        std::future::pending::<()>().await;
    }

    /// Ends the term at once, and gives the Lease up when no write can take effect any more.
    async fn step_down(&mut self) {
        if let Some(lease_term) = self.publish.send_replace(None) {
            sleep_until(lease_term.expires).await;
            self.vacate().await;
        }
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

    /// Writes the Lease. The server refuses if it has changed since it was seen.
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
        self.seen = Some((self.api.call(call, self.timeout()).await?, Instant::now()));
        Ok(())
    }

    /// The timeout of a request, short enough for a second try within the deadline.
    fn timeout(&self) -> Duration {
        self.renew_deadline / 3
    }
}

fn is_outdated(failure: &Failure) -> bool {
    matches!(failure.status(), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND))
}
