//! Which of the cluster's webhooks point at quotum, and which authorities they trust.

mod registration;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{ByteString, Resource};
use kube::api::{ApiResource, Patch, PatchParams};
use kube::{Api, Client};
use quotum_api::Kind;
use quotum_api::installed::{QUOTUM, WEBHOOK_SERVICE};
use quotum_client::typed::{follow, send};
use serde_json::json;
use tracing::info;

use crate::certificates::Identity;
use registration::{Digest, Endpoint, Hook, Registration};

/// The new state of one followed object.
pub struct Change {
    entry: usize,
    digest: Option<Digest>,
}

struct Entry {
    api: Api<Registration>,
    kind: String,
    name: String,
    is_crd: bool,
    has_synced: bool,
    digest: Option<Digest>,
}

impl Entry {
    fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.digest.iter().flat_map(|digest| &digest.hooks)
    }
}

pub struct Registry {
    client: Client,
    namespace: String,
    entries: Vec<Entry>,
}

impl Registry {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { client, namespace, entries: Vec::new() }
    }

    pub fn follow_configurations(&mut self) -> Vec<BoxStream<'static, Change>> {
        let mutating = ApiResource::erase::<MutatingWebhookConfiguration>(&());
        let validating = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
        [mutating, validating].iter().map(|it| self.follow(it, QUOTUM.into(), false)).collect()
    }

    pub fn follow_crds(&mut self) -> Vec<BoxStream<'static, Change>> {
        let crd = ApiResource::erase::<CustomResourceDefinition>(&());
        (Kind::ALL.into_iter().filter(|kind| kind.needs_conversion_webhook()))
            .map(|kind| self.follow(&crd, format!("{}.{}", kind.plural(), kind.group()), true))
            .collect()
    }

    fn follow(
        &mut self,
        resource: &ApiResource,
        name: String,
        is_crd: bool,
    ) -> BoxStream<'static, Change> {
        let (api, entry) = (Api::all_with(self.client.clone(), resource), self.entries.len());
        let changes = follow(api.clone(), &name)
            .map(move |state| Change { entry, digest: state.map(Registration::digest) });
        let kind = resource.kind.clone();
        self.entries.push(Entry { api, kind, name, is_crd, has_synced: false, digest: None });
        changes.boxed()
    }

    pub fn note(&mut self, Change { entry, digest }: Change) {
        if let Some(entry) = self.entries.get_mut(entry) {
            (entry.has_synced, entry.digest) = (true, digest);
        }
    }

    pub fn has_synced(&self) -> bool {
        self.entries.iter().all(|entry| entry.has_synced)
    }

    pub fn follows_crds(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_crd)
    }

    /// Whether a webhook is quotum's. A CRD may be Kueue's, so its webhook counts only if it points where quotum's
    /// others do.
    fn is_ours(&self, entry: &Entry, endpoint: &Endpoint) -> bool {
        let admission = self.entries.iter().filter(|it| !it.is_crd).flat_map(Entry::hooks);
        match endpoint {
            Endpoint::Service { namespace, .. } if *namespace != self.namespace => false,
            Endpoint::Service { name, .. } if name == WEBHOOK_SERVICE => true,
            _ => !entry.is_crd || admission.into_iter().any(|hook| hook.endpoint == *endpoint),
        }
    }

    fn ours_in<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Hook> {
        entry.hooks().filter(|hook| self.is_ours(entry, &hook.endpoint))
    }

    fn ours(&self) -> impl Iterator<Item = &Hook> {
        self.entries.iter().flat_map(|entry| self.ours_in(entry))
    }

    /// The names by which the API server calls us. There are none if nothing is registered.
    pub fn hosts(&self) -> BTreeSet<String> {
        self.ours().map(|hook| hook.endpoint.host()).collect()
    }

    pub fn has(&self, hook: &str) -> bool {
        self.ours().any(|it| it.name == hook)
    }

    /// The revision of the mutating webhooks, if they point at us.
    pub fn mutating_revision(&self) -> Option<&str> {
        let entry = self.entries.iter().find(|it| it.kind == MutatingWebhookConfiguration::KIND)?;
        self.ours_in(entry).next().and(Some(&entry.digest.as_ref()?.revision))
    }

    pub fn trusts(&self, identity: &Identity) -> bool {
        let callers: BTreeSet<_> = self.ours().map(|it| (&it.bundle, it.endpoint.host())).collect();
        let now = quotum_clock::now();
        callers.into_iter().all(|(bundle, host)| identity.verify(bundle, &host, now).is_ok())
    }

    pub fn has_everywhere(&self, bundle: &[u8]) -> bool {
        self.ours().all(|hook| hook.bundle == bundle)
    }

    /// Writes the bundle into every registration. One that fails does not hold up the others.
    pub async fn inject(&mut self, bundle: &[u8]) -> Result<()> {
        let mut outcome = Ok(());
        for entry in 0..self.entries.len() {
            match self.inject_into(&self.entries[entry], bundle).await {
                Ok(Some(written)) => self.entries[entry].digest = Some(written.digest()),
                Ok(None) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    async fn inject_into(&self, entry: &Entry, bundle: &[u8]) -> Result<Option<Registration>> {
        let Entry { api, kind, name, digest, .. } = entry;
        let mut operations: Vec<_> = (self.ours_in(entry).filter(|hook| hook.bundle != bundle))
            .map(|it| json!({"op": "add", "path": it.pointer, "value": ByteString(bundle.into())}))
            .collect();
        if operations.is_empty() {
            return Ok(None);
        }
        let Some(Digest { version, .. }) = digest.as_ref() else {
            return Ok(None);
        };
        // By now it may point at somebody else.
        operations
            .push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}));
        let patch = Patch::<()>::Json(serde_json::from_value(operations.into())?);
        let manager = PatchParams { field_manager: Some(QUOTUM.into()), ..PatchParams::default() };
        let written = (send(api.patch(name, &manager, &patch)).await)
            .with_context(|| format!("cannot write the caBundle of {kind} {name}"))?;
        Ok(written.inspect(|_| info!(kind, name, "wrote the caBundle")))
    }
}
