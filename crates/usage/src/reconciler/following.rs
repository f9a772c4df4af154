//! Telling each record how its quota stands: its use, its loans, who waits, and what is unknown.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{Context, Key, Meta, Name, in_namespace};

use super::{QuotaRecord, RightsizingReconciler, history, unreadable};
use crate::tree_loans::TreeLoans;
use crate::{Member, MemberName, Quota, Settings};

impl RightsizingReconciler {
    pub(super) fn set_quota(
        &mut self,
        key: &Key,
        object: &Object,
        mut quota: Quota,
        problem: Option<&Problem>,
        context: &mut Context,
    ) {
        let mut is_in_cohort = false;
        if let Object::ClusterQueue(queue) = object {
            self.set_member(key, Some(Member::queue(queue)), context);
            is_in_cohort = queue.spec.cohort_name.is_some();
        }
        let (meta, old) = (object.metadata(), self.quotas.remove(key));
        let settings = problem.map_or_else(
            || Settings::of(meta, &quota, &self.defaults),
            |it| Err(unreadable("quota", it)),
        );
        if old.as_ref().is_none_or(|it| it.settings != settings) {
            self.to_judge.insert(key.clone());
        }
        let status_check = old.as_ref().map(|it| it.status_check).unwrap_or_default();
        let (history, judgement) = match old {
            Some(old) => {
                quota.lending = if is_in_cohort { old.quota.lending } else { None };
                (old.history, old.judgement)
            }
            None => (history::name_for(key, &self.namespace), None),
        };
        let has_own_waiting_jobs = quota.has_waiting_jobs;
        self.quotas.insert(
            key.clone(),
            QuotaRecord {
                meta: Meta::of(meta),
                quota,
                has_own_waiting_jobs,
                settings,
                history,
                judgement,
                status_check,
            },
        );
        // Its new use must not be added to its old loans, which are worked out again first.
        if !(is_in_cohort && self.changed_members.contains(key)) {
            self.follow(key, context);
        }
    }

    pub(super) fn set_busy(&mut self, queue: &Name, has_pending: bool, context: &mut Context) {
        let was_busy = self.is_busy(&queue.namespace);
        if has_pending {
            self.busy_queues.insert(queue.clone(), ());
        } else {
            self.busy_queues.remove(queue);
        }
        if self.is_busy(&queue.namespace) != was_busy {
            for key in self.quotas_where(|key| key.name.namespace == queue.namespace) {
                self.follow(&key, context);
            }
        }
    }

    fn is_busy(&self, namespace: &str) -> bool {
        in_namespace(&self.busy_queues, namespace).next().is_some()
    }

    /// Takes in a ClusterQueue or a Cohort. `member` is absent if it has gone.
    pub(super) fn set_member(&mut self, key: &Key, member: Option<Member>, context: &mut Context) {
        // Changes are taken together, but no state of a queue is passed over: it may be a peak.
        if self.changed_members.contains(key) {
            self.follow_cohorts(context);
        }
        let name = match key.kind {
            Kind::Cohort => MemberName::Cohort(key.name.name.to_string()),
            _ => MemberName::Queue(key.name.name.to_string()),
        };
        for root in self.cohorts.outdated_by(&name, member.as_ref()) {
            let queues = self.cohorts.tree(&root).into_iter().flat_map(TreeLoans::queues);
            for queue in queues.map(|it| queue_key(it)).collect::<Vec<_>>() {
                self.read_tree_peaks(&queue);
            }
        }
        let changed = self.cohorts.set(&name, member);
        if !changed.is_empty() {
            self.changed_members.insert(key.clone());
        }
        self.changed_cohorts.extend(changed);
    }

    /// Works out the loans in every tree that has changed.
    pub(super) fn follow_cohorts(&mut self, context: &mut Context) {
        let members = std::mem::take(&mut self.changed_members);
        let cohorts = std::mem::take(&mut self.changed_cohorts);
        let roots: BTreeSet<String> =
            cohorts.iter().map(|it| self.cohorts.root_of(it).into()).collect();
        // A queue's new use must not be added to what its tree used before.
        members.iter().for_each(|it| self.read_tree_peaks(it));
        for root in roots {
            let changes = self.cohorts.update(&root, context.now.as_millisecond());
            // A new peak can call off a cut, so a queue that has announced one cannot wait to be told.
            let announced = self.announced.iter().filter(|_| changes.has_use_risen);
            let queues = members.iter().chain(announced).filter(|it| it.kind == Kind::ClusterQueue);
            let queues = queues.cloned().chain(changes.queues.iter().map(|it| queue_key(it)));
            for key in queues.collect::<BTreeSet<_>>() {
                self.follow_lending(
                    &key,
                    &root,
                    members.contains(&key) || changes.is_first,
                    context,
                );
            }
        }
    }

    /// Gives a queue its present loans, if it is under this root. `is_told` says that its record lacks only this update.
    fn follow_lending(&mut self, key: &Key, root: &str, is_told: bool, context: &mut Context) {
        let Some(lending) = self.cohorts.tree(root).and_then(|it| it.lending_of(&key.name.name))
        else {
            return;
        };
        if !is_told {
            self.read_tree_peaks(key);
        }
        let Some(watched) = self.quotas.get_mut(key) else { return };
        let old = watched.quota.lending.as_ref();
        let is_scheduled = watched.judgement.as_ref().is_some_and(|it| it.due().is_some());
        if is_scheduled && old.is_none_or(|it| !it.has_same_terms(&lending)) {
            self.to_judge.insert(key.clone());
        }
        watched.quota.lending = Some(lending);
        self.follow(key, context);
    }

    /// Tells a queue's record what its tree has used since it was last told. It has to come before anything else that the
    /// record is told.
    pub(super) fn read_tree_peaks(&mut self, key: &Key) {
        let Some(QuotaRecord { quota, history, judgement, .. }) = self.quotas.get_mut(key) else {
            return;
        };
        let Some(lending) = &mut quota.lending else { return };
        let Some(tree) = self.cohorts.tree(&lending.root) else { return };
        let mut record = self.histories.get_mut(history).and_then(|it| it.record.as_mut());
        for (line, loan) in &mut lending.loans {
            let peaks = tree.take_peaks(&key.name.name, line, loan);
            if let Some((record, judgement)) = record.as_mut().zip(judgement.as_ref())
                && record.add_tree_peaks(line, &peaks, judgement.window)
            {
                self.to_judge.insert(key.clone());
            }
        }
    }

    /// The kinds that this quota cannot be judged without, and whose watches are down.
    pub(super) fn lost_watches_of(&self, quota: &Key) -> impl Iterator<Item = Kind> {
        self.lost_watches.iter().copied().filter(|it| depends_on(quota.kind, *it))
    }

    /// Records that the use of the affected quotas has been unknown from `since` on.
    pub(super) fn begin_gap(&mut self, since: Timestamp, is_affected: impl Fn(&Key) -> bool) {
        for key in self.quotas_where(is_affected) {
            self.read_tree_peaks(&key);
            let history = self.quotas.get(&key).and_then(|it| self.histories.get_mut(&it.history));
            if let Some(record) = history.and_then(|it| it.record.as_mut()) {
                record.begin_gap(since);
                self.to_judge.insert(key);
            }
        }
    }

    /// Updates the quotas that depend on a kind, after its watch was lost or regained.
    pub(super) fn follow_watch(&mut self, kind: Kind, context: &mut Context) {
        self.follow_cohorts(context);
        for key in self.quotas_where(|it| depends_on(it.kind, kind)) {
            self.follow(&key, context);
        }
        self.to_judge.extend(self.described.keys().filter(|it| depends_on(it.kind, kind)).cloned());
        for name in self.histories.keys() {
            context.mark(Kind::ConfigMap, name);
        }
    }

    fn quotas_where(&self, test: impl Fn(&Key) -> bool) -> BTreeSet<Key> {
        self.quotas.keys().filter(|it| test(it)).cloned().collect()
    }

    fn follow(&mut self, key: &Key, context: &mut Context) {
        self.read_tree_peaks(key);
        let is_unwatched = self.lost_watches_of(key).next().is_some();
        let is_busy = self.is_busy(&key.name.namespace);
        let Some(QuotaRecord { quota, has_own_waiting_jobs, history, judgement, .. }) =
            self.quotas.get_mut(key)
        else {
            return;
        };
        let has_waiting_borrower = quota.lending.as_ref().is_some_and(|it| it.has_waiting_borrower);
        quota.has_waiting_jobs = *has_own_waiting_jobs || is_busy || has_waiting_borrower;
        quota.is_unwatched = is_unwatched;
        let record = self.histories.get_mut(history).and_then(|it| it.record.as_mut());
        let Some((record, judgement)) = record.zip(judgement.as_ref()) else { return };
        if record.observe(quota, judgement.window, context.now) {
            self.to_judge.insert(key.clone());
        }
        // A cut that is due may have been held back by a waiting job.
        if judgement.cut().is_some() {
            context.work_queue.mark(key.clone());
        }
    }
}

fn queue_key(name: &str) -> Key {
    Name::global(name).key(Kind::ClusterQueue)
}

/// Whether a quota of one kind is judged by objects of the other.
pub(super) fn depends_on(quota: Kind, other: Kind) -> bool {
    match other {
        Kind::ResourceQuotaDescriptor | Kind::ConfigMap => true,
        Kind::LocalQueue => quota.is_namespaced(),
        Kind::Cohort => quota == Kind::ClusterQueue,
        _ => quota == other,
    }
}
