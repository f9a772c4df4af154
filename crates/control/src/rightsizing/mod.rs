//! Follows the quotas that have a descriptor, says how they stand, and cuts those that allow it.
//!
//! What is decided is kept in a ConfigMap beside the history. A descriptor's status only shows it,
//! so a tenant can neither bring a cut forward nor raise what a revert restores.

mod cut;
mod descriptors;
mod following;
mod gauges;
mod history;
mod status;
mod status_check;
mod wording;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE, Rightsizing};
use quotum_api::descriptor::DescriptorStatus;
use quotum_api::{Kind, Object};
use quotum_usage::{Cohorts, Fault, Judgement, Member, Policy, Quota, Record, Settings, Unread};

use crate::meta::Meta;
use crate::part::{Desk, Gauge, Part};
use crate::write::Step;
use crate::{Driver, Key, Name, Outcome};
use history::History;
use status_check::StatusCheck;

/// Histories come before quotas, so that no use is recorded before its past has been read.
const KINDS: [Kind; 7] = [
    Kind::ResourceQuotaDescriptor,
    Kind::ConfigMap,
    Kind::LocalQueue,
    Kind::Cohort,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::ClusterQueue,
];

#[derive(Default)]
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
    cohorts: Cohorts,
    /// The queues and cohorts that have changed since loans were last worked out.
    changed_members: BTreeSet<Key>,
    /// The cohorts that those are in, or were.
    changed_cohorts: BTreeSet<String>,
    lost_watches: BTreeSet<Kind>,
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
    status_check: StatusCheck,
}

impl Driver {
    pub fn rightsizing(configuration: &Configuration, now: Timestamp) -> Self {
        let part = Rightsizer {
            namespace: configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into(),
            defaults: configuration.quotum.rightsizing.clone(),
            ..Rightsizer::default()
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
            Object::Cohort(it) => self.set_member(key, Some(Member::cohort(it)), desk),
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
            Kind::Cohort => self.set_member(key, None, desk),
            _ => self.remove_quota(key, desk).into_iter().for_each(History::abandon),
        }
    }

    /// A list may be empty by a fault of the API server, so the quota's history is kept.
    fn forget_unlisted(&mut self, key: &Key, desk: &mut Desk) {
        if !Quota::KINDS.contains(&key.kind) {
            return self.forget(key, desk);
        }
        if let Some(history) = self.remove_quota(key, desk) {
            history.lose_quota(desk.now);
        }
    }

    fn skip_time(&mut self, desk: &mut Desk) {
        self.begin_gap(desk.now, |_| true);
        self.histories.values_mut().for_each(History::doubt_absence);
    }

    fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp, desk: &mut Desk) {
        self.lost_watches.insert(kind);
        self.begin_gap(last_heard.min(desk.now), |it| following::depends_on(it.kind, kind));
        self.follow_watch(kind, desk);
    }

    fn regain_watch(&mut self, kind: Kind, desk: &mut Desk) {
        if self.lost_watches.remove(&kind) {
            self.follow_watch(kind, desk);
        }
    }

    fn refresh(&mut self) {
        self.to_judge.extend(self.described.keys().cloned());
    }

    fn catch_up(&mut self, desk: &mut Desk) {
        self.follow_cohorts(desk);
        while let Some(key) = self.to_judge.pop_first() {
            self.judge(&key, desk);
        }
    }

    fn step(&mut self, key: &Key, desk: &mut Desk) -> Option<Step> {
        match key.kind {
            Kind::ResourceQuotaDescriptor => None,
            Kind::ConfigMap => self.history_step(key, desk),
            _ => {
                if self.quotas.get(key)?.judgement.as_ref()?.next <= desk.now {
                    self.judge(key, desk);
                }
                let cut = self.cut(key, desk)?;
                // The API server admits no pod whose use it cannot add to a ResourceQuota's status.
                if key.kind == Kind::ResourceQuota {
                    return Some(cut);
                }
                self.quotas.get_mut(key)?.status_check.before(cut, key, desk)
            }
        }
    }

    fn is_final(&mut self, key: &Key, outcome: &Outcome, now: Timestamp) -> bool {
        self.quotas.get_mut(key).is_some_and(|it| it.status_check.settle(outcome, now))
    }

    fn report(&mut self, key: &Key, desk: &mut Desk) -> Option<Step> {
        self.status_step(&key.name, desk.now).filter(|_| key.kind == Kind::ResourceQuotaDescriptor)
    }

    fn gauges(&self) -> Vec<Gauge> {
        self.descriptors.values().filter_map(|it| self.gauges_of(it)).flatten().collect()
    }
}

impl Rightsizer {
    /// Returns its history, if it has one.
    fn remove_quota(&mut self, key: &Key, desk: &mut Desk) -> Option<&mut History> {
        if key.kind == Kind::ClusterQueue {
            self.set_member(key, None, desk);
        }
        let gone = self.quotas.remove(key)?;
        desk.mark(Kind::ConfigMap, &gone.history);
        self.to_judge.insert(key.clone());
        self.histories.get_mut(&gone.history)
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
        let Some(watched) = self.quotas.get(key) else {
            return Err(match self.lost_watches_of(key).next() {
                Some(kind) => {
                    Fault { reason: wording::WATCH_DOWN, message: wording::watch_down(kind) }
                }
                None => {
                    Fault { reason: wording::NOT_FOUND, message: format!("{key} does not exist") }
                }
            });
        };
        if let Some(Unread::Newer(format)) =
            self.histories.get(&watched.history).and_then(|it| it.unread.as_ref())
        {
            let message = format!(
                "The ConfigMap {} has format {format}, and this quotum reads up to {}. It is left as it is, and the quota is not cut",
                watched.history,
                Record::FORMAT
            );
            return Err(Fault { reason: "HistoryTooNew", message });
        }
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
        history.claim(key);
        desk.mark(Kind::ConfigMap, &watched.history);
        let Some((policy, settings, status)) = terms else { return history.pause(desk.now) };
        let record = history.edit(&watched.meta.uid, &watched.quota, &status, desk.now);
        let judgement = record.judge(&watched.quota, &policy, &settings, desk.now);
        desk.agenda.set_deadline(key, Some(judgement.next));
        watched.judgement = Some(Box::new(judgement));
    }
}

fn unreadable(what: &str, flaw: &str) -> Fault {
    Fault { reason: "Unreadable", message: format!("The {what} cannot be read: {flaw}") }
}
