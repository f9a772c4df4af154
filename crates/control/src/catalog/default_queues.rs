//! The namespaces in which all work must be queued, and since when.
//!
//! The webhook that gives work its default queue fails open, so what it misses has to be found
//! afterwards. Work that was there before must be left alone. An annotation on the namespace, which
//! tenants cannot write, tells the two apart.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::annotations::QUEUED_SINCE;
use quotum_api::jobs::Registration;
use quotum_api::meta::annotation;
use quotum_api::platform::ComponentSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use quotum_reconcile::Step;
use quotum_reconcile::{Change, Name};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Since {
    version: u64,
    time: String,
    /// A hash of the webhook registration that has been in place since `time`.
    webhooks: String,
}

#[derive(Clone)]
struct NamespaceRecord {
    /// The annotation's time, and the hash of the registration that it is for.
    since: Option<(Timestamp, String)>,
    has_annotation: bool,
    /// A later release wrote the annotation, in a format that this one cannot read.
    is_unreadable: bool,
}

#[derive(Clone, Default)]
pub(super) struct DefaultQueues {
    component: ComponentSpec,
    /// The registration of the webhooks, and its hash.
    registration: Option<(Registration, String)>,
    namespaces: HashMap<Arc<str>, NamespaceRecord>,
    /// Counts the changes that can give a namespace another default queue.
    changes: u64,
}

impl DefaultQueues {
    pub fn set_namespace(&mut self, name: &Name, meta: Option<&ObjectMeta>) {
        let Some(meta) = meta else {
            self.namespaces.remove(&name.name);
            return;
        };
        let text = annotation(meta, QUEUED_SINCE);
        let value = text.and_then(|it| serde_json::from_str::<Value>(it).ok()).unwrap_or_default();
        let is_unreadable = value["version"].as_u64() > Some(VERSION);
        let since = if is_unreadable { None } else { serde_json::from_value::<Since>(value).ok() };
        let record = NamespaceRecord {
            since: since.and_then(|it| Some((it.time.parse().ok()?, it.webhooks))),
            has_annotation: text.is_some(),
            is_unreadable,
        };
        self.namespaces.insert(name.name.clone(), record);
    }

    /// Records which webhooks are registered. Returns whether that has changed.
    pub fn set_registration(&mut self, registration: Option<&Registration>) -> bool {
        if self.registration.as_ref().map(|(it, _)| it) == registration {
            return false;
        }
        self.registration = registration.map(|it| {
            let kinds: Vec<_> = it.kinds.iter().map(|it| it.name()).collect();
            let digest = Sha1::digest(format!("{}\n{}", it.revision, kinds.join(",")));
            (it.clone(), digest[..4].iter().map(|byte| format!("{byte:02x}")).collect())
        });
        true
    }

    /// Records the spec of the `Kueue` component. Returns whether it has changed.
    pub fn set_component(&mut self, component: &ComponentSpec) -> bool {
        let has_changed = self.component != *component;
        if has_changed {
            self.component = component.clone();
        }
        has_changed
    }

    pub fn component(&self) -> &ComponentSpec {
        &self.component
    }

    pub fn count_change(&mut self) {
        self.changes += 1;
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// The time since which the webhooks that are registered now have covered the namespace.
    pub fn since(&self, namespace: &str) -> Option<Timestamp> {
        let (time, hash) = self.namespaces.get(namespace)?.since.as_ref()?;
        (*hash == self.registration.as_ref()?.1).then_some(*time)
    }

    /// Whether the webhooks that are registered cover the kind.
    pub fn covers(&self, kind: Kind) -> bool {
        self.registration.as_ref().is_some_and(|(it, _)| it.kinds.contains(&kind))
    }

    /// The write that sets or removes a namespace's `QUEUED_SINCE` annotation, if one is needed.
    pub fn step(&self, namespace: &str, must_queue: bool, now: Timestamp) -> Option<Step> {
        let record = self.namespaces.get(namespace).filter(|it| !it.is_unreadable)?;
        let (_, webhooks) = self.registration.clone()?;
        let wanted = match must_queue {
            true if self.since(namespace).is_none() => Some(
                json!(Since { version: VERSION, time: format!("{now:.0}"), webhooks }).to_string(),
            ),
            false if record.has_annotation => None,
            _ => return None,
        };
        Some(Change::Patch(json!({"metadata": {"annotations": {QUEUED_SINCE: wanted}}})).into())
    }
}
