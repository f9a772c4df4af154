//! Workloads that have no object: the rows of a trace, of which there can be millions.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use quotum_api::Quantity;
use quotum_api::kueue::PriorityClassKind;
use quotum_api::tensor_fusion::Ask;
use quotum_engine::{NodeFilter, PodSet, QueueId, Second, Shape, TopologyRequest, WorkloadId};
use quotum_gpu_quota::Reservation;
use quotum_lifecycle::{
    Keeper, Lifecycle, LocalQueueId, NotQueuedReason, RunSpec, Spec, Status, Transition,
};
use quotum_pods::PodResources;
use quotum_reconcile::Name;

use crate::catalog::{Affected, Catalog};
use crate::limits::NamespaceLimits;
use crate::pods::Scope;
use crate::request::{Charger, PodRequest};
use crate::workloads::job_retention;

/// The identical pods of a row.
pub struct RowPods {
    pub count: u32,
    /// The requests of each pod, which are also its limits.
    pub requests: BTreeMap<String, Quantity>,
    pub gpus: Option<Ask>,
    pub filter: NodeFilter,
    pub topology_request: Option<TopologyRequest>,
}

/// What rows with the same pods and the same LocalQueue have in common.
#[derive(Clone)]
pub struct RowRequest {
    local_queue: LocalQueueId,
    shape: Shape,
    held_back: Option<Box<NotQueuedReason>>,
}

impl RowRequest {
    fn spec(&self, priority: i32, created: Second) -> Spec {
        let spec = Spec::new(Some(self.local_queue), self.shape.clone(), priority, created);
        Spec { held_back: self.held_back.clone(), ..spec }
    }
}

/// The rows that some changes of queues, flavors, namespaces or priority classes concern.
#[derive(Clone, Default)]
pub struct AffectedRows(pub(crate) Vec<Affected>);

impl AffectedRows {
    /// Whether the affected rows include those of a LocalQueue, which points at `cluster_queue`.
    pub fn include(&self, local_queue: &Name, cluster_queue: Option<QueueId>) -> bool {
        self.0.iter().any(|it| match it {
            Affected::WorkloadsInNamespace(namespace) => *namespace == local_queue.namespace,
            Affected::WorkloadsOfLocalQueue(name) => name == local_queue,
            // Rows that name the ClusterQueue itself have no LocalQueue to be listed by.
            Affected::HoldersOf(queue) => Some(*queue) == cluster_queue,
            Affected::WorkloadsWithGpus | Affected::Flavors | Affected::PriorityClass(..) => true,
            Affected::WorkloadsOfRuntimeClass(_) | Affected::JobsInNamespace(_) => false,
        })
    }

    /// The ClusterQueues whose holders are affected, whichever LocalQueue those came through.
    pub fn holders_of(&self) -> impl Iterator<Item = QueueId> {
        self.0.iter().filter_map(|it| match it {
            Affected::HoldersOf(queue) => Some(*queue),
            _ => None,
        })
    }
}

/// What the keeper of rows may do to the lifecycle.
pub struct Rows<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) limits: &'a mut NamespaceLimits,
    pub(crate) lifecycle: &'a mut Lifecycle,
}

impl Rows<'_> {
    /// What rows with these pods ask for. The answer holds until a change [affects](AffectedRows) any row. `queue` is
    /// the ClusterQueue whose quota they hold, or else the one that their LocalQueue feeds.
    pub fn request(
        &mut self,
        local_queue: LocalQueueId,
        queue: Option<QueueId>,
        pods: RowPods,
    ) -> RowRequest {
        let queues = self.lifecycle.queues();
        let (queue, group) =
            (queue.filter(|it| queues.cluster(*it).is_some()), queues.group_of(Some(local_queue)));
        let (name, capacity) =
            (self.catalog.quotas().local_name(local_queue), self.lifecycle.capacity_mut());
        let mut charger = Charger::new(self.catalog, self.limits, capacity, name, queue);
        let mut set = PodSet {
            name: quotum_api::kueue::names::DEFAULT_POD_SET.into(),
            count: pods.count,
            filter: pods.filter,
            topology_request: pods.topology_request.map(Box::new),
            ..PodSet::default()
        };
        let request = PodRequest {
            resources: &PodResources::of_guaranteed_container(pods.requests),
            gpus: pods.gpus,
            least_charge: None,
            scope: Some(&Scope::default()),
            shares_gpus: true,
        };
        charger.charge(&mut set, request);
        let held_back = charger.why_not_queued().map(Box::new);
        RowRequest { local_queue, shape: Shape::in_group(vec![set], group), held_back }
    }

    /// The kind and the present value of a priority class, if it exists.
    pub fn priority_class(&self, name: &str) -> Option<(PriorityClassKind, i32)> {
        self.catalog.priorities().find(name)
    }

    /// The priority of a row that gives none.
    pub fn default_priority(&self) -> i32 {
        let priorities = self.catalog.priorities();
        let of_workloads = self.catalog.default_priority_class().and_then(|it| priorities.find(it));
        of_workloads
            .map(|(_, value)| value)
            .or_else(|| priorities.value(&priorities.default_class()?))
            .unwrap_or(0)
    }

    /// Charges a row to the GPU quotas of its namespace. An empty reservation ends that.
    pub fn set_gpu_reservation(&mut self, name: &Name, reservation: Reservation) {
        self.limits.set_row_reservation(name, reservation);
    }

    pub fn add(
        &mut self,
        request: &RowRequest,
        priority: i32,
        created: Second,
        run: RunSpec,
    ) -> WorkloadId {
        let spec = Spec { run: run.boxed(), ..request.spec(priority, created) };
        self.lifecycle.add(Keeper::Row, spec, Status::default(), None)
    }

    /// Gives a row a request that has been worked out again, and perhaps a new priority.
    pub fn set_request(&mut self, id: WorkloadId, request: &RowRequest, priority: Option<i32>) {
        let old = self.lifecycle.spec(id);
        let spec = Spec {
            active: old.active,
            run: old.run.clone(),
            ..request.spec(priority.unwrap_or(old.priority), old.created)
        };
        self.lifecycle.set_spec(id, spec);
    }

    /// The next row that may need a transition.
    pub fn pop_due(&mut self) -> Option<WorkloadId> {
        self.lifecycle.pop_due(Keeper::Row)
    }

    /// Carries out the transition that a row needs next, and returns it.
    pub fn advance(&mut self, id: WorkloadId) -> Option<Transition> {
        let transition = self.lifecycle.next_transition(id)?;
        self.lifecycle.apply(id, &transition);
        Some(transition)
    }

    /// Records that the pods of an admitted row have started, or have lost their nodes.
    pub fn set_ready(&mut self, id: WorkloadId, is_ready: bool) {
        if self.lifecycle.follows_readiness() {
            self.lifecycle.apply(id, &Transition::PodsReady(is_ready));
        }
    }

    /// Gives back the quota of an evicted row whose pods have stopped.
    pub fn release(&mut self, id: WorkloadId) {
        self.lifecycle.apply(id, &Transition::Release);
    }

    /// How long after its eviction a deactivated row is deleted. Absent if it is kept.
    pub fn retention(&self, id: WorkloadId) -> Option<SignedDuration> {
        let (reason, is_active) =
            (self.lifecycle.status(id).evicted?.reason, self.lifecycle.spec(id).active);
        job_retention(self.catalog.configuration(), reason, is_active).map(|it| it.0)
    }

    pub fn finish(&mut self, id: WorkloadId) {
        self.lifecycle.finish(id);
    }
}
