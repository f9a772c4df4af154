//! Making and rotating the certificate.
//!
//! One write puts a new certificate in the Secret, beside the old. Every replica goes on with the
//! old one until it has seen every registration trust the new, so no request fails.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use quotum_api::installed::{QUOTUM, WEBHOOK_SECRET};
use quotum_client::typed::{follow, send};
use tokio::time::Instant;
use tracing::info;

use super::Identity;
use super::stored::{Issued, RENEWAL_MARGIN, Stored};
use crate::registry::Registry;

/// How long every API server is given to see a new bundle.
const SPREADING_TIME: Duration = Duration::from_secs(5);
/// How long every replica is given to stop using the old certificate.
const OVERLAP: Duration = Duration::from_secs(10 * 60);

pub struct Managed {
    api: Api<Secret>,
    namespace: String,
    is_leader: Box<dyn Fn() -> bool + Send + Sync>,
    has_synced: bool,
    secret: Option<Secret>,
    rotation: Rotation,
}

impl Managed {
    pub fn new(
        client: Client,
        namespace: String,
        is_leader: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        let (api, rotation) = (Api::namespaced(client, &namespace), Rotation::default());
        Self { api, namespace, is_leader, has_synced: false, secret: None, rotation }
    }

    pub fn follow(&self) -> BoxStream<'static, Option<Secret>> {
        follow(self.api.clone(), WEBHOOK_SECRET)
    }

    pub fn note(&mut self, secret: Option<Secret>) {
        self.rotation.note(secret.as_ref().and_then(|it| Stored::read(it.data.as_ref()?)));
        (self.has_synced, self.secret) = (true, secret);
    }

    pub fn has_synced(&self) -> bool {
        self.has_synced
    }

    pub fn exists(&self) -> bool {
        self.secret.is_some()
    }

    /// Brings the Secret up to date, and then the registrations.
    pub async fn write(&mut self, registry: &mut Registry) -> Result<()> {
        let renewed = self.renew(&registry.hosts()).await.with_context(|| {
            format!("cannot store a certificate in Secret {}/{WEBHOOK_SECRET}", self.namespace)
        });
        renewed.and(self.inject(registry).await)
    }

    async fn renew(&mut self, hosts: &BTreeSet<String>) -> Result<()> {
        let wanted = self.rotation.wanted(hosts, (self.is_leader)(), quotum_clock::now())?;
        let Some(wanted) = wanted else { return Ok(()) };
        let mut secret = self.secret.clone().unwrap_or_default();
        (secret.metadata.name, secret.data) = (Some(WEBHOOK_SECRET.into()), Some(wanted.data()));
        let manager = PostParams { field_manager: Some(QUOTUM.into()), ..PostParams::default() };
        let written = match self.secret {
            Some(_) => send(self.api.replace(WEBHOOK_SECRET, &manager, &secret)).await?,
            None => (send(self.api.create(&manager, &secret)).await)
                .context("it is missing, and applying `quotum manifests` would make it")?,
        };
        if written.is_some() {
            info!(
                ?hosts,
                keeps_previous = wanted.previous.is_some(),
                "stored the webhook certificate"
            );
            self.note(written);
        }
        Ok(())
    }

    async fn inject(&self, registry: &mut Registry) -> Result<()> {
        let bundle = self.rotation.stored.as_ref().map(Stored::bundle);
        let Some(bundle) = bundle.filter(|it| !registry.has_everywhere(it)) else { return Ok(()) };
        // A replica whose watch is behind must not undo what another has just injected.
        let latest = (send(self.api.get(WEBHOOK_SECRET)).await)
            .with_context(|| format!("cannot read Secret {}/{WEBHOOK_SECRET}", self.namespace))?;
        if latest == self.secret { registry.inject(&bundle).await } else { Ok(()) }
    }

    pub fn choose(&mut self, registry: &Registry) -> Option<Identity> {
        self.rotation.choose(&registry.hosts(), |identity| registry.trusts(identity))
    }

    /// Whether nothing will need doing until an object changes, or the certificate ages.
    pub fn is_settled(&self, registry: &Registry) -> bool {
        self.rotation.stored.as_ref().is_some_and(|stored| {
            stored.previous.is_none()
                && registry.has_everywhere(&stored.bundle())
                && !is_due(stored, &registry.hosts(), quotum_clock::now())
        })
    }
}

fn is_due(stored: &Stored, hosts: &BTreeSet<String>, now: Timestamp) -> bool {
    stored.current.verify(hosts, now + RENEWAL_MARGIN).is_err()
}

/// One replica's view of a rotation.
#[derive(Default)]
struct Rotation {
    stored: Option<Stored>,
    /// The certificate in use. It is kept even if the Secret is emptied, so that no request fails.
    serving: Option<Issued>,
    /// When every registration was first seen to trust the current certificate.
    trusted_at: Option<Instant>,
}

impl Rotation {
    fn note(&mut self, stored: Option<Stored>) {
        let [old, new] = [&self.stored, &stored].map(|it| Some(&it.as_ref()?.current.identity));
        if old != new {
            self.trusted_at = None;
        }
        self.stored = stored;
    }

    fn has_been_trusted_for(&self, time: Duration) -> bool {
        self.trusted_at.is_some_and(|at| at.elapsed() >= time)
    }

    /// What this replica should write to the Secret, if anything.
    fn wanted(
        &self,
        hosts: &BTreeSet<String>,
        is_leader: bool,
        now: Timestamp,
    ) -> Result<Option<Stored>> {
        let previous = match &self.stored {
            None => self.serving.clone(),
            Some(_) if !is_leader => return Ok(None),
            Some(stored) if is_due(stored, hosts, now) => Some(self.pick(stored, hosts).clone()),
            Some(Stored { current, previous: Some(_) }) if self.has_been_trusted_for(OVERLAP) => {
                return Ok(Some(Stored { current: current.clone(), previous: None }));
            }
            Some(_) => return Ok(None),
        };
        Ok(Some(Stored { current: Issued::new(hosts, now)?, previous }))
    }

    fn choose(
        &mut self,
        hosts: &BTreeSet<String>,
        is_trusted: impl Fn(&Identity) -> bool,
    ) -> Option<Identity> {
        if let Some(stored) = &self.stored {
            if self.trusted_at.is_none() && is_trusted(&stored.current.identity) {
                self.trusted_at = Some(Instant::now());
            }
            self.serving = Some(self.pick(stored, hosts).clone());
        }
        self.serving.as_ref().map(|issued| issued.identity.clone())
    }

    fn pick<'a>(&self, stored: &'a Stored, hosts: &BTreeSet<String>) -> &'a Issued {
        if self.has_been_trusted_for(SPREADING_TIME) {
            return &stored.current;
        }
        stored
            .previous
            .as_ref()
            .filter(|previous| previous.verify(hosts, quotum_clock::now()).is_ok())
            .unwrap_or(&stored.current)
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn hosts() -> BTreeSet<String> {
        ["localhost".to_owned()].into()
    }

    fn serving_one_made(days_ago: i64) -> (Rotation, Identity) {
        let made = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
        let mut rotation = Rotation::default();
        rotation.note(rotation.wanted(&hosts(), false, made).unwrap());
        let identity = rotation.choose(&hosts(), |_| true).unwrap();
        (rotation, identity)
    }

    fn wanted(rotation: &Rotation, is_leader: bool) -> Option<Stored> {
        rotation.wanted(&hosts(), is_leader, Timestamp::now()).unwrap()
    }

    fn pass(time: Duration, rotation: &mut Rotation) {
        rotation.trusted_at = rotation.trusted_at.map(|at| at - time);
    }

    #[test]
    fn only_the_leader_rotates_and_only_with_cause() {
        let ((young, _), (old, _)) = (serving_one_made(200), serving_one_made(300));
        assert!(wanted(&young, true).is_none() && wanted(&old, false).is_none());
        assert!(wanted(&old, true).is_some());
        let moved = ["127.0.0.1".to_owned()].into();
        assert!(young.wanted(&moved, true, Timestamp::now()).unwrap().is_some());
    }

    #[test]
    fn the_old_certificate_is_served_until_trust_has_spread_and_dropped_later() {
        let (mut rotation, old) = serving_one_made(300);
        rotation.note(wanted(&rotation, true));
        assert!(rotation.choose(&hosts(), |_| false) == Some(old.clone()));
        pass(OVERLAP, &mut rotation);
        assert!(rotation.choose(&hosts(), |_| true) == Some(old.clone()));
        pass(SPREADING_TIME, &mut rotation);
        let new = rotation.choose(&hosts(), |_| true).unwrap();
        assert!(new != old && wanted(&rotation, true).is_none());
        pass(OVERLAP, &mut rotation);
        let retired = wanted(&rotation, true).unwrap();
        assert!(retired.current.identity == new && retired.previous.is_none());
    }

    #[test]
    fn an_expired_certificate_is_left_at_once() {
        let (mut rotation, expired) = serving_one_made(400);
        rotation.note(wanted(&rotation, true));
        assert!(rotation.choose(&hosts(), |_| false).unwrap() != expired);
    }

    #[test]
    fn any_replica_refills_an_emptied_secret_and_keeps_what_it_serves() {
        let (mut rotation, served) = serving_one_made(0);
        rotation.note(None);
        assert!(rotation.choose(&hosts(), |_| true) == Some(served.clone()));
        assert!(wanted(&rotation, false).unwrap().previous.unwrap().identity == served);
    }
}
