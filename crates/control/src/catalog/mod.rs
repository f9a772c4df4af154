//! What administrators have set up: queues, namespaces, priority classes and the configuration.

mod default_queues;
mod namespaces;
mod priorities;
mod quotas;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE, Gate};
use quotum_api::jobs::{DefaultQueue, Registration};
use quotum_api::kueue::names::{DEFAULT_LOCAL_QUEUE, DEFAULT_PRIORITY_CLASS};
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};
use quotum_api::platform::{ComponentSpec, is_managed};
use quotum_api::{Kind, Object, Problem};
use quotum_engine::QueueId;
use quotum_lifecycle::{Lifecycle, LocalQueueId};
use quotum_reconcile::{Context, Key, Name, Step};

use default_queues::DefaultQueues;
use namespaces::Namespaces;
use priorities::{Class, Priorities};
use quotas::QuotaEditor;
pub use quotas::{GrantRecord, Quotas};

/// What has to be looked at again after a change.
#[derive(Clone, PartialEq)]
pub(crate) enum Affected {
    WorkloadsInNamespace(Arc<str>),
    WorkloadsOfLocalQueue(Name),
    /// The Workloads that hold a ClusterQueue's quota, whose LocalQueues may no longer feed it.
    HoldersOf(QueueId),
    WorkloadsOfRuntimeClass(Arc<str>),
    /// The Workloads that ask for GPUs, since what a GPU is charged has changed.
    WorkloadsWithGpus,
    /// Whatever depends on the labels or the topology of a flavor.
    Flavors,
    /// The jobs and pods of a namespace, since it may have another default queue.
    JobsInNamespace(Arc<str>),
    /// Whatever names this priority class, with the value that the class now has.
    PriorityClass(PriorityClassRef, i32),
}

#[derive(Clone)]
pub struct Catalog {
    configuration: Configuration,
    job_kinds: Vec<Kind>,
    quotas: Quotas,
    namespaces: Namespaces,
    priorities: Priorities,
    default_queues: DefaultQueues,
}

/// Changes to the catalog.
impl Catalog {
    pub(crate) fn new(configuration: Configuration) -> Self {
        let (quotas, namespaces, priorities, default_queues) = Default::default();
        let job_kinds = configuration.job_kinds();
        Self { configuration, job_kinds, quotas, namespaces, priorities, default_queues }
    }

    /// Takes in an object, or its deletion. `problem` is what kept some of it from being decoded.
    pub(crate) fn set(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        problem: Option<&Problem>,
        lifecycle: &mut Lifecycle,
        context: &mut Context,
    ) -> Vec<Affected> {
        let (name, mut affected) = (&key.name, Vec::new());
        match key.kind {
            Kind::Namespace => self.set_namespace(name, object, context, &mut affected),
            Kind::LimitRange => {
                self.namespaces.set_limit_range(name, object);
                affected.push(Affected::WorkloadsInNamespace(name.namespace.clone()));
            }
            Kind::RuntimeClass => {
                self.namespaces.set_runtime_class(name, object);
                affected.push(Affected::WorkloadsOfRuntimeClass(name.name.clone()));
            }
            Kind::PriorityClass | Kind::WorkloadPriorityClass => {
                affected.extend(self.set_priority_class(key, object));
            }
            Kind::KueueComponent => {
                affected = match object {
                    Some(Object::KueueComponent(it)) => self.set_component(&it.spec, context),
                    _ => self.set_component(&ComponentSpec::default(), context),
                };
            }
            _ => {
                let editor =
                    QuotaEditor::new(&mut self.quotas, &self.configuration, lifecycle, context);
                affected = editor.set(key, object, problem);
                let is_default = key.kind == Kind::LocalQueue && *name.name == *DEFAULT_LOCAL_QUEUE;
                if is_default && !affected.is_empty() {
                    affected.push(self.review_default_queue(&name.namespace, context));
                }
            }
        }
        affected
    }

    /// Records which webhooks are registered. If none are, no job or pod is treated as having bypassed one.
    pub(crate) fn set_registration(
        &mut self,
        registration: Option<&Registration>,
        context: &mut Context,
    ) -> Vec<Affected> {
        match self.default_queues.set_registration(registration) {
            true => self.review_default_queues(context),
            false => Vec::new(),
        }
    }

    pub(crate) fn set_component(
        &mut self,
        component: &ComponentSpec,
        context: &mut Context,
    ) -> Vec<Affected> {
        match self.default_queues.set_component(component) {
            true => self.review_default_queues(context),
            false => Vec::new(),
        }
    }

    /// Starts and ends the QuotaGrants whose time has come.
    pub(crate) fn advance(
        &mut self,
        lifecycle: &mut Lifecycle,
        context: &mut Context,
    ) -> Vec<Affected> {
        if self.quotas.next_change().is_none_or(|at| at > context.now) {
            return Vec::new();
        }
        QuotaEditor::new(&mut self.quotas, &self.configuration, lifecycle, context).follow_time()
    }

    /// Evicts what is left on quota that QuotaGrants have taken away, and passes that quota on as it is freed.
    pub(crate) fn finish_moves(
        &mut self,
        lifecycle: &mut Lifecycle,
        context: &mut Context,
    ) -> Vec<Affected> {
        if !self.quotas.has_unfinished_moves(lifecycle) {
            return Vec::new();
        }
        QuotaEditor::new(&mut self.quotas, &self.configuration, lifecycle, context).finish_moves()
    }

    /// Sets the ClusterQueues that yield, because a budget over them is spent.
    pub(crate) fn set_yielding(
        &mut self,
        queues: BTreeSet<QueueId>,
        lifecycle: &mut Lifecycle,
        context: &mut Context,
    ) {
        QuotaEditor::new(&mut self.quotas, &self.configuration, lifecycle, context)
            .set_yielding(queues);
    }

    /// Notes which of the evictions for QuotaGrants have been written.
    pub(crate) fn follow_evictions(&mut self, lifecycle: &Lifecycle, context: &mut Context) {
        self.quotas.follow_evictions(lifecycle, context);
    }

    /// See [`Quotas::name_local_queue`].
    pub(crate) fn name_local_queue(
        &mut self,
        name: &Name,
        lifecycle: &mut Lifecycle,
    ) -> LocalQueueId {
        self.quotas.name_local_queue(name, lifecycle)
    }

    fn set_namespace(
        &mut self,
        name: &Name,
        object: Option<&Object>,
        context: &mut Context,
        affected: &mut Vec<Affected>,
    ) {
        let (meta, namespace) = (object.map(Object::metadata), &name.name);
        let since = self.default_queues.since(namespace);
        self.default_queues.set_namespace(name, meta);
        if self.namespaces.set_labels(namespace, meta) {
            affected.push(Affected::WorkloadsInNamespace(namespace.clone()));
            affected.push(self.review_default_queue(namespace, context));
        } else if since != self.default_queues.since(namespace) {
            affected.push(Affected::JobsInNamespace(namespace.clone()));
        }
    }

    fn set_priority_class(&mut self, key: &Key, object: Option<&Object>) -> Option<Affected> {
        let kind = match key.kind {
            Kind::PriorityClass => PriorityClassKind::PriorityClass,
            _ => PriorityClassKind::WorkloadPriorityClass,
        };
        let class = match object {
            Some(Object::WorkloadPriorityClass(it)) => {
                Some(Class { value: it.value, is_default: false })
            }
            Some(Object::PriorityClass(it)) => {
                Some(Class { value: it.value, is_default: it.global_default == Some(true) })
            }
            _ => None,
        };
        let old = self.priorities.set(kind, &key.name.name, class);
        if *key.name.name == *DEFAULT_PRIORITY_CLASS {
            self.default_queues.count_change();
        }
        let new = class.filter(|new| Some(*new) != old)?;
        Some(Affected::PriorityClass(PriorityClassRef::new(kind, &*key.name.name), new.value))
    }

    fn review_default_queues(&mut self, context: &mut Context) -> Vec<Affected> {
        self.default_queues.count_change();
        let namespaces: Vec<_> = self.namespaces.names().cloned().collect();
        namespaces.iter().map(|it| self.review_default_queue(it, context)).collect()
    }

    fn review_default_queue(&mut self, namespace: &Arc<str>, context: &mut Context) -> Affected {
        self.default_queues.count_change();
        context.mark(Kind::Namespace, &Name::global(namespace));
        Affected::JobsInNamespace(namespace.clone())
    }
}

/// Questions about the catalog.
impl Catalog {
    pub fn configuration(&self) -> &Configuration {
        &self.configuration
    }

    /// The kinds of job that are turned on.
    pub fn job_kinds(&self) -> &[Kind] {
        &self.job_kinds
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub(crate) fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub(crate) fn priorities(&self) -> &Priorities {
        &self.priorities
    }

    /// Whether the `Kueue` component leaves admission to the Kueue operator's Kueue.
    pub fn stands_aside(&self) -> bool {
        self.default_queues.component().is_unmanaged()
    }

    /// Whether a ClusterQueue's selector matches the namespace.
    pub fn admits_from(&self, queue: &str, namespace: &str) -> bool {
        let queue = self.quotas.cluster_queue(queue);
        let selector = queue.and_then(|it| it.spec.namespace_selector.as_ref());
        selector.is_some_and(|it| self.namespaces.matches(namespace, it))
    }

    pub fn manages_jobs_in(&self, namespace: &str) -> bool {
        let own = self.configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        match &self.configuration.managed_jobs_namespace_selector {
            Some(selector) => self.namespaces.matches(namespace, selector),
            None => !["kube-system", own].contains(&namespace),
        }
    }

    /// The LocalQueue that work in a namespace gets if it names none.
    pub fn default_queue(&self, namespace: &str) -> Option<DefaultQueue> {
        if self.quotas.local_queue(&Name::new(namespace, DEFAULT_LOCAL_QUEUE)).is_some() {
            return Some(DefaultQueue::All(DEFAULT_LOCAL_QUEUE.into()));
        }
        let component = self.default_queues.component();
        (component.is_active() && self.namespaces.labels(namespace).is_some_and(is_managed))
            .then(|| DefaultQueue::Unrefused(component.local_queue().into()))
    }

    pub fn default_queues(&self) -> impl Iterator<Item = (&str, DefaultQueue)> {
        self.namespaces.names().filter_map(|it| Some((&**it, self.default_queue(it)?)))
    }

    /// The WorkloadPriorityClass that a queued job gets if it names none.
    pub fn default_priority_class(&self) -> Option<&'static str> {
        let class =
            PriorityClassRef::new(PriorityClassKind::WorkloadPriorityClass, DEFAULT_PRIORITY_CLASS);
        let is_on = self.configuration.is_on(Gate::WorkloadPriorityClassDefaulting);
        (is_on && self.priorities.value(&class).is_some()).then_some(DEFAULT_PRIORITY_CLASS)
    }

    /// A number that changes whenever a new job may get another default queue or priority class.
    pub fn default_queue_changes(&self) -> u64 {
        self.default_queues.changes()
    }

    /// Whether a new object of this kind and namespace is queued even without a label.
    pub(crate) fn must_queue(&self, object: &Key) -> bool {
        self.configuration.queues_kind(object.kind)
            && self.queues_all_work_in(&object.name.namespace)
    }

    /// Whether a webhook should have queued an object that was created at this time.
    pub(crate) fn had_to_be_queued(&self, object: &Key, created: Timestamp) -> bool {
        let Some(since) = self.default_queues.since(&object.name.namespace) else { return false };
        let queue = self.quotas.local_queue(&object.name.sibling(DEFAULT_LOCAL_QUEUE));
        created > queue.map_or(since, |it| it.created.max(since))
            && self.default_queues.covers(object.kind)
            && self.must_queue(object)
    }

    /// The next write that an object of the catalog needs: a namespace's annotation, a finalizer, or a status that a
    /// grant's quota waits for.
    pub(crate) fn step(&self, key: &Key, lifecycle: &Lifecycle, context: &Context) -> Option<Step> {
        let (name, now) = (&key.name.name, context.now);
        match key.kind {
            Kind::Namespace => self.default_queues.step(name, self.queues_all_work_in(name), now),
            Kind::QuotaGrant => self.quotas.grant_step(name, lifecycle.capacity(), context),
            _ => quotas::finalizer_step(&self.quotas, key, lifecycle),
        }
    }

    /// The status write for a queue, a Cohort or a QuotaGrant. Absent if its status is up to date.
    pub(crate) fn report(
        &self,
        key: &Key,
        lifecycle: &Lifecycle,
        context: &Context,
    ) -> Option<Step> {
        quotas::report(&self.quotas, key, lifecycle, context)
    }

    /// Marks for a report the queues whose workloads have changed.
    pub(crate) fn report_changed_queues(&self, lifecycle: &mut Lifecycle, context: &mut Context) {
        quotas::report_changed(&self.quotas, lifecycle, context);
    }

    fn queues_all_work_in(&self, namespace: &str) -> bool {
        let has_queue = self.configuration.manage_jobs_without_queue_name
            || self.default_queue(namespace).is_some();
        has_queue && self.manages_jobs_in(namespace)
    }
}
