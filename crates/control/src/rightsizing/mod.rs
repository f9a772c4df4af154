//! Follows the quotas that have a descriptor, says how they stand, and cuts those that allow it.
//!
//! What is decided is kept in a ConfigMap beside the history. A descriptor's status only shows it,
//! so a tenant can neither bring a cut forward nor raise what a revert restores.

mod gauges;
mod history;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE, Rightsizing};
use quotum_api::descriptor::{DescriptorStatus, ResourceQuotaDescriptor};
use quotum_api::{Kind, Object};
use quotum_usage::{Fault, Judgement, Policy, Quota, Settings, quota_of};
use serde_json::json;

use crate::key::in_namespace;
use crate::meta::Meta;
use crate::part::{Desk, Gauge, Part};
use crate::write::Step;
use crate::{Change, Driver, Key, Name};
use history::History;

/// Histories come before quotas, so that no use is recorded before its past has been read.
const KINDS: [Kind; 6] = [
    Kind::ResourceQuotaDescriptor,
    Kind::ConfigMap,
    Kind::LocalQueue,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::ClusterQueue,
];

struct Rightsizer {
    /// quotum's own.
    namespace: String,
    defaults: Rightsizing,
    has_seen_descriptor: bool,
    descriptors: BTreeMap<Name, Descriptor>,
    /// The descriptors that name each quota, whether or not it exists.
    described: HashMap<Key, BTreeSet<Name>>,
    quotas: HashMap<Key, Watched>,
    /// By the name of the ConfigMap.
    histories: HashMap<Name, History>,
    /// The LocalQueues that have pending workloads, which may wait for their namespace's quota.
    busy_queues: BTreeMap<Name, ()>,
    to_judge: BTreeSet<Key>,
}

struct Descriptor {
    meta: Meta,
    quota: Result<Key, Fault>,
    policy: Result<Policy, Fault>,
    strategy: String,
    status: DescriptorStatus,
}

struct Watched {
    meta: Meta,
    quota: Quota,
    /// Whether its own status says that jobs wait.
    has_own_line: bool,
    settings: Result<Settings, Fault>,
    history: Name,
    /// Absent unless it has one sound descriptor.
    judgement: Option<Box<Judgement>>,
}

impl Driver {
    pub fn rightsizing(configuration: &Configuration, now: Timestamp) -> Self {
        let (descriptors, described, quotas, histories, busy_queues, to_judge) = Default::default();
        let part = Rightsizer {
            namespace: configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into(),
            defaults: configuration.quotum.rightsizing.clone(),
            has_seen_descriptor: false,
            descriptors,
            described,
            quotas,
            histories,
            busy_queues,
            to_judge,
        };
        Self::new(part, now)
    }
}

impl Part for Rightsizer {
    fn kinds(&self) -> &'static [Kind] {
        if self.has_seen_descriptor { &KINDS } else { &KINDS[..1] }
    }

    fn never_rests(&self) -> bool {
        true
    }

    fn observe(&mut self, key: &Key, object: &Object, flaw: Option<&str>, desk: &mut Desk) -> bool {
        match object {
            Object::ResourceQuotaDescriptor(it) => {
                self.set_descriptor(&key.name, Some(it), flaw, desk);
            }
            Object::ConfigMap(it) if *key.name.namespace == self.namespace => {
                self.set_stored(&key.name, Some(it), desk);
            }
            Object::LocalQueue(it) => {
                self.set_busy(&key.name, it.status.pending_workloads > 0, desk);
            }
            _ => {
                let Some(quota) = Quota::of(object) else { return false };
                self.set_quota(key, object, quota, flaw, desk);
            }
        }
        true
    }

    fn forget(&mut self, key: &Key, desk: &mut Desk) {
        match key.kind {
            Kind::ResourceQuotaDescriptor => self.set_descriptor(&key.name, None, None, desk),
            Kind::ConfigMap => self.set_stored(&key.name, None, desk),
            Kind::LocalQueue => self.set_busy(&key.name, false, desk),
            _ => {
                let Some(gone) = self.quotas.remove(key) else { return };
                self.histories.get_mut(&gone.history).into_iter().for_each(History::abandon);
                desk.mark(Kind::ConfigMap, &gone.history);
                self.to_judge.insert(key.clone());
            }
        }
    }

    fn refresh(&mut self) {
        self.to_judge.extend(self.described.keys().cloned());
    }

    fn catch_up(&mut self, desk: &mut Desk) {
        while let Some(key) = self.to_judge.pop_first() {
            self.judge(&key, desk);
        }
    }

    fn step(&mut self, key: &Key, desk: &mut Desk) -> Option<Step> {
        match key.kind {
            Kind::ResourceQuotaDescriptor => None,
            Kind::ConfigMap => self.history_step(&key.name),
            _ => {
                if self.quotas.get(key)?.judgement.as_ref()?.next <= desk.now {
                    self.judge(key, desk);
                }
                self.cut(key)
            }
        }
    }

    fn report(&mut self, key: &Key, desk: &mut Desk) -> Option<Step> {
        self.status_step(&key.name, desk.now).filter(|_| key.kind == Kind::ResourceQuotaDescriptor)
    }

    fn gauges(&self) -> Vec<Gauge> {
        self.descriptors.values().filter_map(|it| self.gauges_of(it)).flatten().collect()
    }
}

impl Rightsizer {
    fn set_descriptor(
        &mut self,
        name: &Name,
        new: Option<&ResourceQuotaDescriptor>,
        flaw: Option<&str>,
        desk: &mut Desk,
    ) {
        let new = new.map(|it| Descriptor {
            meta: Meta::of(&it.metadata),
            quota: self.key_of_quota(name, it),
            policy: flaw
                .map_or_else(|| Policy::of(&it.spec), |it| Err(unreadable("descriptor", it))),
            strategy: it.spec.allocation_strategy.allocation_strategy_type.clone(),
            status: it.status.clone(),
        });
        let old = self.descriptors.remove(name);
        let is_same = old
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| (&old.quota, &old.policy) == (&new.quota, &new.policy));
        if let Some(quota) = old.and_then(|it| it.quota.ok()).filter(|_| !is_same) {
            if self
                .described
                .get_mut(&quota)
                .is_some_and(|names| names.remove(name) && names.is_empty())
            {
                self.described.remove(&quota);
            }
            self.to_judge.insert(quota);
        }
        let Some(new) = new else { return };
        if let Ok(quota) = &new.quota {
            self.described.entry(quota.clone()).or_default().insert(name.clone());
            self.to_judge.extend((!is_same).then(|| quota.clone()));
            // A cut waits for its announcement to show.
            desk.agenda.mark(quota.clone());
        }
        self.has_seen_descriptor = true;
        self.descriptors.insert(name.clone(), new);
        desk.mark_for_report(Kind::ResourceQuotaDescriptor, name);
    }

    fn key_of_quota(
        &self,
        name: &Name,
        descriptor: &ResourceQuotaDescriptor,
    ) -> Result<Key, Fault> {
        match quota_of(descriptor)? {
            (kind, quota) if kind.is_namespaced() => Ok(name.sibling(quota).key(kind)),
            (kind, quota) if *name.namespace == self.namespace => Ok(Name::global(quota).key(kind)),
            (kind, _) => Err(Fault {
                reason: "WrongNamespace",
                message: format!(
                    "A descriptor for a {kind} counts only in the namespace {}",
                    self.namespace
                ),
            }),
        }
    }

    fn set_quota(
        &mut self,
        key: &Key,
        object: &Object,
        mut quota: Quota,
        flaw: Option<&str>,
        desk: &mut Desk,
    ) {
        let (meta, old) = (object.metadata(), self.quotas.remove(key));
        let settings = flaw.map_or_else(
            || Settings::of(meta, &quota, &self.defaults),
            |it| Err(unreadable("quota", it)),
        );
        let has_own_line = quota.has_waiting_jobs;
        quota.has_waiting_jobs |= self.is_busy(&key.name.namespace);
        let mut needs_judging = old.as_ref().is_none_or(|it| it.settings != settings);
        let (history, judgement) = match old {
            Some(old) => (old.history, old.judgement),
            None => (history::name_for(key, &self.namespace), None),
        };
        let record = self.histories.get_mut(&history).and_then(|it| it.record.as_mut());
        if let Some((record, judgement)) = record.zip(judgement.as_ref()) {
            needs_judging |= record.observe(&quota, judgement.window, desk.now);
        }
        self.to_judge.extend(needs_judging.then(|| key.clone()));
        self.quotas.insert(
            key.clone(),
            Watched { meta: Meta::of(meta), quota, has_own_line, settings, history, judgement },
        );
    }

    fn is_busy(&self, namespace: &str) -> bool {
        in_namespace(&self.busy_queues, namespace).next().is_some()
    }

    fn set_busy(&mut self, queue: &Name, has_pending: bool, desk: &Desk) {
        let was_busy = self.is_busy(&queue.namespace);
        self.busy_queues.remove(queue);
        self.busy_queues.extend(has_pending.then(|| (queue.clone(), ())));
        if self.is_busy(&queue.namespace) == was_busy {
            return;
        }
        let own = self.quotas.iter_mut().filter(|(key, _)| key.name.namespace == queue.namespace);
        for (key, Watched { quota, has_own_line, history, judgement, .. }) in own {
            quota.has_waiting_jobs = *has_own_line || !was_busy;
            let record = self.histories.get_mut(history).and_then(|it| it.record.as_mut());
            let followed = record.zip(judgement.as_ref());
            if followed.is_some_and(|(record, it)| record.observe(quota, it.window, desk.now)) {
                self.to_judge.insert(key.clone());
            }
        }
    }

    /// Its quota, or why it has no say.
    fn standing<'a>(
        &'a self,
        descriptor: &'a Descriptor,
    ) -> Result<(&'a Watched, &'a Policy, &'a Settings), Fault> {
        let key = descriptor.quota.as_ref().map_err(Fault::clone)?;
        if let Some(names) = self.described.get(key).filter(|names| names.len() > 1) {
            let names: Vec<_> = names.iter().take(5).map(|it| &*it.name).collect();
            let message = format!("{key} has several descriptors: {}", names.join(", "));
            return Err(Fault { reason: "DuplicateDescriptor", message });
        }
        let policy = descriptor.policy.as_ref().map_err(Fault::clone)?;
        let missing =
            || Fault { reason: "QuotaNotFound", message: format!("{key} does not exist") };
        let watched = self.quotas.get(key).ok_or_else(missing)?;
        Ok((watched, policy, watched.settings.as_ref().map_err(Fault::clone)?))
    }

    fn descriptor_of(&self, quota: &Key) -> Option<&Descriptor> {
        self.descriptors.get(self.described.get(quota)?.first()?)
    }

    fn judge(&mut self, key: &Key, desk: &mut Desk) {
        for name in self.described.get(key).into_iter().flatten() {
            desk.mark_for_report(Kind::ResourceQuotaDescriptor, name);
        }
        let terms = self.descriptor_of(key).and_then(|descriptor| {
            let (_, policy, settings) = self.standing(descriptor).ok()?;
            Some((policy.clone(), settings.clone(), descriptor.status.clone()))
        });
        desk.agenda.set_deadline(key, None);
        let Some(watched) = self.quotas.get_mut(key) else { return };
        watched.judgement = None;
        if terms.is_none() && !self.histories.contains_key(&watched.history) {
            return;
        }
        let history = self.histories.entry(watched.history.clone()).or_default();
        history.quota = Some(key.clone());
        desk.mark(Kind::ConfigMap, &watched.history);
        let Some((policy, settings, status)) = terms else { return history.pause(desk.now) };
        let record = history.edit(&watched.meta.uid, &watched.quota, &status, desk.now);
        let judgement = record.judge(&watched.quota, &policy, &settings, desk.now);
        desk.agenda.set_deadline(key, Some(judgement.next));
        watched.judgement = Some(Box::new(judgement));
    }

    /// Only once the announcement shows, and what a revert would restore has been saved.
    fn cut(&self, key: &Key) -> Option<Step> {
        let (watched, descriptor) = (self.quotas.get(key)?, self.descriptor_of(key)?);
        let judgement = watched.judgement.as_ref()?;
        let amounts = judgement.cut().filter(|it| **it == descriptor.status.proposed_quota)?;
        descriptor.status.scheduled_rightsize_date.as_ref().filter(|it| it.0 <= judgement.to)?;
        self.histories.get(&watched.history).filter(|it| it.is_saved())?;
        let changes = watched.quota.changes_to(amounts);
        let operations =
            changes.map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
        let message = format!("Cut {}", status::changes(&watched.quota.amounts(), amounts));
        let notice = watched.meta.warning(key.clone(), "Rightsized", message);
        Some(Step::from(Change::Operations(operations.collect())).noting(notice))
    }
}

fn unreadable(what: &str, flaw: &str) -> Fault {
    Fault { reason: "Unreadable", message: format!("The {what} cannot be read: {flaw}") }
}
