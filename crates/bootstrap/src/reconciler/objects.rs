//! What a flavor, a queue or the operator's configuration needs next.

use quotum_api::Kind;
use quotum_reconcile::{Change, Context, Key, Name};

use super::BootstrapReconciler;
use super::namespace::NamespaceRecord;
use super::record::{Maintainer, Record, Wanted, hand_over, set_follows_hardware};

impl BootstrapReconciler {
    pub(super) fn set_record(&mut self, key: &Key, record: Option<Record>, context: &mut Context) {
        if self.records.get(key) == record.as_ref() {
            return;
        }
        let old = self.records.remove(key);
        self.records.extend(record.map(|it| (key.clone(), it)));
        context.work_queue.mark(key.clone());
        old.into_iter().flat_map(|it| it.refers_to).for_each(|it| context.work_queue.mark(it));
        self.is_stale |= key.kind == Kind::ResourceFlavor;
        self.needs_report = true;
    }

    pub(super) fn set_namespace(
        &mut self,
        name: &Name,
        new: Option<NamespaceRecord>,
        context: &mut Context,
    ) {
        if self.namespaces.get(&name.name) != new.as_ref() {
            self.namespaces.remove(&name.name);
            self.namespaces.extend(new.map(|it| (name.name.clone(), it)));
            self.mark_namespace(&name.name, context);
            self.needs_report = true;
        }
    }

    pub(super) fn mark_namespace(&self, namespace: &str, context: &mut Context) {
        context.mark(Kind::Namespace, &Name::global(namespace));
        context.mark(Kind::LocalQueue, &Name::new(namespace, &self.settings.local_queue));
    }

    /// Whether a flavor is being replaced. Queues must drop it, or its finalizer keeps it for ever.
    pub(super) fn is_being_replaced(&self, flavor: &str) -> bool {
        self.records
            .get(&Name::global(flavor).key(Kind::ResourceFlavor))
            .is_some_and(|it| it.is_deleting)
    }

    /// The ClusterQueue that a LocalQueue of this name should lead to.
    pub(super) fn queue_behind(&self, local: &Name) -> Option<&str> {
        let namespace = self.namespaces.get(&local.namespace).filter(|it| it.is_managed)?;
        if *local.name != *self.settings.local_queue {
            return None;
        }
        self.settings.queue_for(&local.namespace, &namespace.labels)
    }

    pub(super) fn users_of(&self, key: &Key) -> impl Iterator<Item = &Record> {
        self.records.values().filter(|it| it.refers_to.contains(key))
    }

    /// Stops a queue from following the hardware, so that rightsizing may cut it like any other.
    pub(super) fn stop_following(&self, key: &Key) -> Option<Change> {
        let record = self.records.get(key).filter(|it| it.maintainer != Maintainer::Person)?;
        record.follows_hardware.then(|| set_follows_hardware(false))
    }

    pub(super) fn object_step(&mut self, key: &Key, context: &mut Context) -> Option<Change> {
        if self.namespaces.get(&key.name.namespace).is_some_and(|it| it.is_terminating) {
            return None;
        }
        let local = if key.kind == Kind::LocalQueue { self.queue_behind(&key.name) } else { None };
        let local = local.zip(self.plan.as_ref().ok());
        let local = local
            .and_then(|(queue, plan)| Wanted::of(&plan.local_queue(&key.name.namespace, queue)));
        let wanted = local.as_ref().or_else(|| self.wanted.get(key));
        let Some(record) = self.records.get(key) else { return wanted.map(Wanted::create) };
        match (record.maintainer, wanted) {
            _ if record.is_deleting => None,
            (Maintainer::Person, _) => None,
            (Maintainer::Editor, _) => Some(hand_over()),
            // Deleting it would uninstall the operator's Kueue.
            (_, None) if key.kind == Kind::OperatorConfig => None,
            (_, None) if key.kind == Kind::LocalQueue => Some(Change::Delete),
            (_, None) if self.users_of(key).next().is_some() => self.stop_following(key),
            (_, None) => Some(Change::Delete),
            (_, Some(wanted)) if wanted.is_met_by(record) => {
                let lacks_mark = key.kind == Kind::ClusterQueue && !record.follows_hardware;
                self.inherited.iter_mut().for_each(|(queues, _)| _ = queues.remove(key));
                lacks_mark.then(|| set_follows_hardware(true))
            }
            // Where a LocalQueue leads cannot be changed, so it is made anew.
            _ if key.kind == Kind::LocalQueue => Some(Change::Delete),
            _ if record.is_frozen => self
                .users_of(key)
                .all(|it| it.maintainer == Maintainer::Bootstrap)
                .then_some(Change::Delete),
            // A new leader cannot tell for how long a Node has been away.
            (_, Some(wanted)) => {
                let inherited = self.inherited.as_ref().filter(|(queues, _)| queues.contains(key));
                let end =
                    inherited.and_then(|(_, at)| at.checked_add(self.settings.shrink_after).ok());
                let wait_until = end.filter(|at| *at > context.now && wanted.shrinks(record));
                context.work_queue.set_deadline(key, wait_until);
                wait_until.is_none().then(|| wanted.update(record))
            }
        }
    }
}
