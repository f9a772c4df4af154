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
use quotum_api::jobs::{DefaultQueue, Registration};
use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;
use quotum_api::meta::annotation;
use quotum_api::platform::{ComponentSpec, is_managed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use crate::{Change, Control, Key, Name};
use quotum_reconcile::Meta;
use quotum_reconcile::Step;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Since {
    version: u64,
    time: String,
    /// A hash of the registration that has been in place since then.
    webhooks: String,
}

struct NamespaceRecord {
    meta: Meta,
    /// With the hash of the registration.
    since: Option<(Timestamp, String)>,
    has_annotation: bool,
    /// A later release wrote the annotation.
    is_unreadable: bool,
}

#[derive(Default)]
pub(crate) struct DefaultQueues {
    pub component: ComponentSpec,
    /// With its hash.
    registration: Option<(Registration, String)>,
    namespaces: HashMap<Arc<str>, NamespaceRecord>,
    /// Counts the changes that can give a namespace another default queue.
    pub changes: u64,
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
        let since = serde_json::from_value::<Since>(value).ok().filter(|_| !is_unreadable);
        let record = NamespaceRecord {
            meta: Meta::of(meta),
            since: since.and_then(|it| Some((it.time.parse().ok()?, it.webhooks))),
            has_annotation: text.is_some(),
            is_unreadable,
        };
        self.namespaces.insert(name.name.clone(), record);
    }

    pub fn meta(&self, namespace: &str) -> Option<&Meta> {
        self.namespaces.get(namespace).map(|it| &it.meta)
    }

    /// Since when the webhooks that are registered now have covered the namespace.
    pub fn since(&self, namespace: &str) -> Option<Timestamp> {
        let (time, hash) = self.namespaces.get(namespace)?.since.as_ref()?;
        (*hash == self.registration.as_ref()?.1).then_some(*time)
    }

    fn covers(&self, kind: Kind) -> bool {
        self.registration.as_ref().is_some_and(|(it, _)| it.kinds.contains(&kind))
    }

    /// The write that a namespace's annotation needs.
    fn step(&self, namespace: &str, must_queue: bool, now: Timestamp) -> Option<Step> {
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

impl Control {
    /// Without this, no work is taken to have slipped past a webhook.
    pub fn set_registration(&mut self, registration: &Option<Registration>) {
        if self.default_queues.registration.as_ref().map(|(it, _)| it) == registration.as_ref() {
            return;
        }
        self.default_queues.registration = registration.clone().map(|it| {
            let kinds: Vec<_> = it.kinds.iter().map(|it| it.name()).collect();
            let digest = Sha1::digest(format!("{}\n{}", it.revision, kinds.join(",")));
            (it, digest[..4].iter().map(|byte| format!("{byte:02x}")).collect())
        });
        self.review_default_queues();
    }

    pub fn set_component(&mut self, component: &ComponentSpec) {
        if self.default_queues.component != *component {
            self.default_queues.component = component.clone();
            self.review_default_queues();
        }
    }

    fn review_default_queues(&mut self) {
        self.default_queues.changes += 1;
        let mut namespaces: Vec<_> = self.namespaces.keys().cloned().collect();
        namespaces.sort_unstable();
        namespaces.iter().for_each(|it| self.review_default_queue(it));
    }

    pub(crate) fn review_default_queue(&mut self, namespace: &str) {
        self.default_queues.changes += 1;
        self.work_queue.mark(Name::global(namespace).key(Kind::Namespace));
        self.mark_jobs_in(namespace);
    }

    pub fn default_queue(&self, namespace: &str) -> Option<DefaultQueue> {
        if self.quotas.local_queues.contains_key(&Name::new(namespace, DEFAULT_LOCAL_QUEUE)) {
            return Some(DefaultQueue::All(DEFAULT_LOCAL_QUEUE.into()));
        }
        let component = &self.default_queues.component;
        (component.is_active() && self.namespaces.get(namespace).is_some_and(is_managed))
            .then(|| DefaultQueue::Unrefused(component.local_queue().into()))
    }

    pub fn default_queues(&self) -> impl Iterator<Item = (&str, DefaultQueue)> {
        self.namespaces.keys().filter_map(|it| Some((&**it, self.default_queue(it)?)))
    }

    /// A number that changes whenever a namespace may have got another default queue.
    pub fn default_queue_changes(&self) -> u64 {
        self.default_queues.changes
    }

    fn queues_all_work_in(&self, namespace: &str) -> bool {
        (self.configuration.manage_jobs_without_queue_name
            || self.default_queue(namespace).is_some())
            && self.manages_jobs_in(namespace)
    }

    /// Whether a new object of this kind and namespace is queued even without a label.
    pub(crate) fn must_queue(&self, object: &Key) -> bool {
        self.configuration.queues_kind(object.kind)
            && self.queues_all_work_in(&object.name.namespace)
    }

    /// Whether a webhook should have queued an object that was created at this time.
    pub(crate) fn had_to_be_queued(&self, object: &Key, created: Timestamp) -> bool {
        let namespace = &object.name.namespace;
        let Some(since) = self.default_queues.since(namespace) else { return false };
        let queue = self.quotas.local_queues.get(&object.name.sibling(DEFAULT_LOCAL_QUEUE));
        created > queue.map_or(since, |it| it.created.max(since))
            && self.default_queues.covers(object.kind)
            && self.must_queue(object)
    }

    pub(crate) fn namespace_step(&self, name: &Name) -> Option<Step> {
        self.default_queues.step(&name.name, self.queues_all_work_in(&name.name), self.now)
    }
}
