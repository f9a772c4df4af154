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

use jiff::Timestamp;
use quotum_api::annotations::USAGE_HISTORY;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE, Rightsizing};
use quotum_api::descriptor::DescriptorStatus;
use quotum_api::grant::{GrantSourceKind, QuotaGrantSpec};
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{
    Context, Crd, Driver, Gauge, Key, Meta, Name, Outcome, Reconciler, Step, Verb, Watch,
};

use crate::{Cohorts, Fault, Judgement, Member, Policy, Quota, Record, Settings, Unread};
use history::History;
use status_check::StatusCheck;

/// Judges the quotas that have a descriptor, and cuts those that allow it.
#[derive(Clone, Default)]
pub struct RightsizingReconciler {
    /// quotum's own namespace, where the histories are.
    namespace: String,
    defaults: Rightsizing,
    has_seen_descriptor: bool,
    descriptors: BTreeMap<Name, Descriptor>,
    /// The descriptors that name each quota, whether or not it exists.
    described: BTreeMap<Key, BTreeSet<Name>>,
    quotas: BTreeMap<Key, QuotaRecord>,
    /// The histories, by the name of their ConfigMap.
    histories: BTreeMap<Name, History>,
    /// The LocalQueues that have pending workloads, which may wait for their namespace's quota.
    busy_queues: BTreeMap<Name, ()>,
    cohorts: Cohorts,
    grants: BTreeMap<Name, QuotaGrantSpec>,
    /// The queues and cohorts that have changed since loans were last worked out.
    changed_members: BTreeSet<Key>,
    /// The cohorts that the `changed_members` are in, or were in.
    changed_cohorts: BTreeSet<String>,
    lost_watches: BTreeSet<Kind>,
    to_judge: BTreeSet<Key>,
    /// The quotas that had announced a cut when they were last judged.
    announced: BTreeSet<Key>,
}

#[derive(Clone)]
struct Descriptor {
    meta: Meta,
    quota: Result<Key, Fault>,
    policy: Result<Policy, Fault>,
    strategy: String,
    status: DescriptorStatus,
}

#[derive(Clone)]
struct QuotaRecord {
    meta: Meta,
    quota: Quota,
    /// Whether the quota's own status says that jobs wait.
    has_own_waiting_jobs: bool,
    settings: Result<Settings, Fault>,
    history: Name,
    /// The latest judgement, if the quota has exactly one valid descriptor.
    judgement: Option<Box<Judgement>>,
    status_check: StatusCheck,
}

impl RightsizingReconciler {
    pub fn driver(configuration: &Configuration, now: Timestamp) -> Box<Driver> {
        let reconciler = RightsizingReconciler {
            namespace: configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into(),
            defaults: configuration.quotum.rightsizing.clone(),
            ..RightsizingReconciler::default()
        };
        Box::new(Driver::new(reconciler, now))
    }
}

impl Reconciler for RightsizingReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Create, Delete, Patch, PatchStatus};
        let is_needed = self.has_seen_descriptor;
        let later = |kind| Watch::all(kind).when(is_needed);
        vec![
            Watch::all(Kind::ResourceQuotaDescriptor).crd(Crd::Prerequisite).writes(&[PatchStatus]),
            // Histories come before quotas, so that no use is recorded before its past is read.
            Watch::in_own_namespace(Kind::ConfigMap, USAGE_HISTORY)
                .when(is_needed)
                .writes(&[Create, Patch, Delete]),
            later(Kind::LocalQueue),
            later(Kind::Cohort),
            later(Kind::QuotaGrant).crd(Crd::Removable),
            later(Kind::ResourceQuota).writes(&[Patch]),
            later(Kind::GpuResourceQuota).writes(&[Patch, PatchStatus]),
            later(Kind::ClusterQueue).writes(&[Patch, PatchStatus]),
        ]
    }

    fn never_rests(&self) -> bool {
        true
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        match object {
            Object::ResourceQuotaDescriptor(it) => {
                self.set_descriptor(&key.name, Some(it), problem, context);
            }
            Object::ConfigMap(it) if *key.name.namespace == self.namespace => {
                self.set_stored(&key.name, Some(it), context);
            }
            Object::LocalQueue(it) => {
                self.set_busy(&key.name, it.status.pending_workloads > 0, context);
            }
            Object::QuotaGrant(it) => self.set_grant(&key.name, Some(&it.spec)),
            Object::Cohort(it) => self.set_member(key, Some(Member::cohort(it)), context),
            _ => {
                let Some(quota) = Quota::of(object) else { return false };
                self.set_quota(key, object, quota, problem, context);
            }
        }
        true
    }

    fn forget(&mut self, key: &Key, context: &mut Context) {
        match key.kind {
            Kind::ResourceQuotaDescriptor => self.set_descriptor(&key.name, None, None, context),
            Kind::ConfigMap => self.set_stored(&key.name, None, context),
            Kind::LocalQueue => self.set_busy(&key.name, false, context),
            Kind::QuotaGrant => self.set_grant(&key.name, None),
            Kind::Cohort => self.set_member(key, None, context),
            _ => {
                if let Some(history) = self.remove_quota(key, context) {
                    history.abandon();
                }
            }
        }
    }

    /// Forgets an object that a list lacks. A list may be empty by a fault of the API server, so a quota's history is
    /// kept.
    fn forget_unlisted(&mut self, key: &Key, context: &mut Context) {
        if !Quota::KINDS.contains(&key.kind) {
            return self.forget(key, context);
        }
        if let Some(history) = self.remove_quota(key, context) {
            history.lose_quota(context.now);
        }
    }

    fn skip_time(&mut self, context: &mut Context) {
        self.begin_gap(context.now, |_| true);
        self.histories.values_mut().for_each(History::doubt_absence);
    }

    fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp, context: &mut Context) {
        self.lost_watches.insert(kind);
        self.begin_gap(last_heard.min(context.now), |it| following::depends_on(it.kind, kind));
        self.follow_watch(kind, context);
    }

    fn regain_watch(&mut self, kind: Kind, context: &mut Context) {
        if self.lost_watches.remove(&kind) {
            self.follow_watch(kind, context);
        }
    }

    fn refresh(&mut self, _: &mut Context) {
        self.to_judge.extend(self.described.keys().cloned());
    }

    fn catch_up(&mut self, context: &mut Context) {
        self.follow_cohorts(context);
        while let Some(key) = self.to_judge.pop_first() {
            self.judge(&key, context);
        }
    }

    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        match key.kind {
            Kind::ResourceQuotaDescriptor => None,
            Kind::ConfigMap => self.history_step(key, context),
            _ => {
                if self.quotas.get(key)?.judgement.as_ref()?.next <= context.now {
                    self.judge(key, context);
                }
                let cut = self.cut(key, context)?;
                // The API server admits no pod whose use it cannot add to a ResourceQuota's status.
                if key.kind == Kind::ResourceQuota {
                    return Some(cut);
                }
                self.quotas.get_mut(key)?.status_check.before(cut, key, context)
            }
        }
    }

    fn is_final(&mut self, key: &Key, outcome: &Outcome, now: Timestamp) -> bool {
        self.quotas.get_mut(key).is_some_and(|it| it.status_check.settle(outcome, now))
    }

    fn report(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        if key.kind != Kind::ResourceQuotaDescriptor {
            return None;
        }
        self.status_step(&key.name, context.now)
    }

    fn gauges(&self) -> Vec<Gauge> {
        self.descriptors.values().filter_map(|it| self.gauges_of(it)).flatten().collect()
    }
}

impl RightsizingReconciler {
    /// Forgets a quota, and returns its history if it has one.
    fn remove_quota(&mut self, key: &Key, context: &mut Context) -> Option<&mut History> {
        if key.kind == Kind::ClusterQueue {
            self.set_member(key, None, context);
        }
        let gone = self.quotas.remove(key)?;
        context.mark(Kind::ConfigMap, &gone.history);
        self.to_judge.insert(key.clone());
        self.histories.get_mut(&gone.history)
    }

    /// The quota, policy and settings of a descriptor, or why it has no effect.
    fn terms<'a>(
        &'a self,
        descriptor: &'a Descriptor,
    ) -> Result<(&'a QuotaRecord, &'a Policy, &'a Settings), Fault> {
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

    fn set_grant(&mut self, name: &Name, spec: Option<&QuotaGrantSpec>) {
        let old = match spec {
            Some(spec) => self.grants.insert(name.clone(), spec.clone()),
            None => self.grants.remove(name),
        };
        if old.as_ref() != spec {
            self.to_judge
                .extend(self.described.keys().filter(|it| it.kind == Kind::ClusterQueue).cloned());
        }
    }

    /// Whether a grant that has yet to end concerns a quota. A cut could leave it without the quota that it has promised.
    fn has_grant(&self, quota: &Key, now: Timestamp) -> bool {
        let name = &*quota.name.name;
        let concerns = |grant: &QuotaGrantSpec| {
            grant.cluster_queue == name
                || grant.from.as_ref().is_some_and(|it| match it.kind {
                    GrantSourceKind::ClusterQueue => it.name == name,
                    GrantSourceKind::Cohort => self.cohorts.is_beneath(name, &it.name),
                })
        };
        quota.kind == Kind::ClusterQueue
            && self.grants.values().filter(|it| it.end.0 > now).any(concerns)
    }

    fn judge(&mut self, key: &Key, context: &mut Context) {
        for name in self.described.get(key).into_iter().flatten() {
            context.mark_for_report(Kind::ResourceQuotaDescriptor, name);
        }
        let terms = self.descriptor_of(key).and_then(|descriptor| {
            let (_, policy, settings) = self.terms(descriptor).ok()?;
            let mut settings = settings.clone();
            settings.has_grant = self.has_grant(key, context.now);
            Some((policy.clone(), settings, descriptor.status.clone()))
        });
        context.work_queue.set_deadline(key, None);
        self.read_tree_peaks(key);
        self.announced.remove(key);
        let Some(watched) = self.quotas.get_mut(key) else { return };
        watched.judgement = None;
        if terms.is_none() && !self.histories.contains_key(&watched.history) {
            return;
        }
        let history = self.histories.entry(watched.history.clone()).or_default();
        history.attach_to(key);
        context.mark(Kind::ConfigMap, &watched.history);
        let Some((policy, settings, status)) = terms else { return history.pause(context.now) };
        let record = history.edit(&watched.meta.uid, &watched.quota, &status, context.now);
        let judgement = record.judge(&watched.quota, &policy, &settings, context.now);
        self.announced.extend(record.has_announced().then(|| key.clone()));
        context.work_queue.set_deadline(key, Some(judgement.next));
        watched.judgement = Some(Box::new(judgement));
    }
}

fn unreadable(what: &str, problem: &Problem) -> Fault {
    Fault { reason: "Unreadable", message: format!("The {what} cannot be read: {problem}") }
}
