//! Taking in what the store reports.

use std::sync::Arc;

use k8s_openapi::api::node::v1::RuntimeClass;
use quotum_api::kueue::PriorityClassKind;
use quotum_api::platform::ComponentSpec;
use quotum_api::{Kind, Object};

use crate::pods::resource_list;
use crate::priorities::Class;
use crate::{Control, Key, Name};
use quotum_reconcile::Meta;

impl Control {
    /// An object's versions must arrive in order. Kinds may arrive in any.
    pub fn observe(&mut self, object: Object) {
        let problems = quotum_api::validate(&object);
        let flaw = problems.first().map(|problem| format!("{}: {}", problem.path, problem.message));
        self.observe_with_flaw(object, flaw);
    }

    /// For as much of an object as could be decoded. A flawed object takes no part in admission,
    /// but quota that it holds stays counted.
    pub fn observe_with_flaw(&mut self, object: Object, flaw: Option<String>) {
        self.tie_new_pods();
        let key = Name::of(object.metadata()).key(object.kind());
        let meta = Meta::of(object.metadata());
        match self.meta(&key) {
            Some(old) if old.uid != meta.uid => self.forget(&key),
            Some(old) if old.version == meta.version => return,
            _ => self.work_queue.supersede(&key),
        }
        let name = &key.name;
        self.observe_for_ceilings(name, &object, flaw.is_some());
        match object {
            Object::Workload(it) => self.set_workload(name, *it, flaw),
            Object::Job(it) => self.set_batch_job(&key, *it, flaw),
            Object::Custom(it) => self.set_described_job(&key, *it, flaw),
            Object::ClusterQueue(it) => self.set_cluster_queue(name, *it, flaw),
            Object::LocalQueue(it) => self.set_local_queue(name, Some(*it)),
            Object::Cohort(it) => self.set_cohort(name, Some(*it), flaw),
            Object::ResourceFlavor(it) => self.set_flavor(name, Some(*it)),
            Object::Topology(it) => self.set_topology(name, Some(*it)),
            Object::AdmissionCheck(it) => self.set_admission_check(name, Some(*it)),
            Object::Namespace(it) => self.set_namespace(name, Some(*it)),
            Object::LimitRange(it) => self.set_limit_range(name, Some(*it)),
            Object::RuntimeClass(it) => self.set_runtime_class(name, Some(*it)),
            Object::WorkloadPriorityClass(it) => {
                let class = Class { value: it.value, is_default: false };
                self.set_priority_class(
                    PriorityClassKind::WorkloadPriorityClass,
                    name,
                    Some(class),
                );
            }
            Object::PriorityClass(it) => {
                let class = Class { value: it.value, is_default: it.global_default == Some(true) };
                self.set_priority_class(PriorityClassKind::PriorityClass, name, Some(class));
            }
            Object::KueueComponent(it) => return self.set_component(&it.spec),
            Object::Node(it) => return self.set_node(name, Some(*it)),
            Object::Pod(it) => {
                self.set_member(name, Some(&it), flaw);
                self.count_pod(name, Some(&it));
                return self.set_pod(name, Some(*it));
            }
            _ => return,
        }
        self.mark(key);
    }

    /// Until [`Control::forget_all_but`], no pod is stopped for being one too many.
    pub fn begin_list(&mut self, kind: Kind) {
        self.pod_usage.is_being_listed |= kind == Kind::Pod;
    }

    /// The object is gone.
    pub fn forget(&mut self, key: &Key) {
        self.tie_new_pods();
        self.work_queue.supersede(key);
        self.forget_for_ceilings(key);
        let name = &key.name;
        match key.kind {
            Kind::Workload => self.remove_workload(name),
            Kind::Job | Kind::Custom(_) => self.remove_job(key),
            Kind::ClusterQueue => self.remove_cluster_queue(name),
            Kind::LocalQueue => self.set_local_queue(name, None),
            Kind::Cohort => self.set_cohort(name, None, None),
            Kind::ResourceFlavor => self.set_flavor(name, None),
            Kind::Topology => self.set_topology(name, None),
            Kind::AdmissionCheck => self.set_admission_check(name, None),
            Kind::Namespace => self.set_namespace(name, None),
            Kind::LimitRange => self.set_limit_range(name, None),
            Kind::RuntimeClass => self.set_runtime_class(name, None),
            Kind::WorkloadPriorityClass => {
                self.set_priority_class(PriorityClassKind::WorkloadPriorityClass, name, None);
            }
            Kind::PriorityClass => {
                self.set_priority_class(PriorityClassKind::PriorityClass, name, None);
            }
            Kind::KueueComponent => self.set_component(&ComponentSpec::default()),
            Kind::Node => self.set_node(name, None),
            Kind::Pod => {
                self.set_member(name, None, None);
                self.count_pod(name, None);
                self.set_pod(name, None);
            }
            _ => {}
        }
    }

    /// After a fresh list of a kind: whatever was not in it is gone.
    pub fn forget_all_but(&mut self, kind: Kind, is_listed: impl Fn(&Name) -> bool) {
        let global = |name: &Arc<str>| Name::global(name);
        let mut known: Vec<_> = match kind {
            Kind::Workload => self.workloads.keys().cloned().collect(),
            Kind::Job | Kind::Custom(_) => {
                self.jobs.keys().filter(|it| it.kind == kind).map(|it| it.name.clone()).collect()
            }
            Kind::Node => self.placing.node_names(),
            Kind::Pod => self.pod_usage.names().cloned().collect(),
            Kind::Namespace => self.namespaces.keys().map(global).collect(),
            Kind::LimitRange => self.limit_ranges.keys().cloned().collect(),
            Kind::RuntimeClass => self.overheads.keys().map(global).collect(),
            Kind::PriorityClass => self.priorities.for_pods.keys().map(global).collect(),
            Kind::WorkloadPriorityClass => {
                self.priorities.for_workloads.keys().map(global).collect()
            }
            _ => self.quotas.names(kind),
        };
        known.extend(self.groups.names(kind).into_iter().chain(self.ceilings.names(kind)));
        known.retain(|name| !is_listed(name));
        known.sort_unstable();
        known.dedup();
        known.iter().for_each(|name| self.forget(&name.key(kind)));
        if kind == Kind::Pod
            && std::mem::take(&mut self.pod_usage.is_being_listed)
            && self.is_leading
        {
            self.pod_usage.names().for_each(|it| self.work_queue.mark(it.key(kind)));
        }
    }

    /// A pod's first owners say whose it is, even if a change to them comes in the same batch.
    fn tie_new_pods(&mut self) {
        if self.is_leading {
            self.find_workloads_of_pods();
        }
    }

    fn set_runtime_class(&mut self, name: &Name, class: Option<RuntimeClass>) {
        match class.and_then(|class| class.overhead) {
            Some(it) => self.overheads.insert(name.name.clone(), resource_list(&it.pod_fixed)),
            None => self.overheads.remove(&name.name),
        };
        self.sync_workloads_using(&name.name);
    }

    pub(crate) fn meta(&self, key: &Key) -> Option<&Meta> {
        match key.kind {
            Kind::Workload => self.workloads.get(&key.name).map(|it| &it.meta),
            Kind::Job | Kind::Custom(_) => self.jobs.get(key).map(|it| &it.meta),
            Kind::Pod => self.pod_usage.meta(&key.name).or_else(|| self.groups.pod_meta(&key.name)),
            Kind::Namespace => self.default_queues.meta(&key.name.name),
            _ => self.quotas.meta(key),
        }
    }
}
