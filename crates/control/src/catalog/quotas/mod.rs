//! Queues and cohorts, and the flavors, topologies and admission checks that they refer to.

mod activity;
mod edit;
mod grants;
mod policies;
mod references;
mod specs;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::kueue::{
    ClusterQueueSpec, ClusterQueueStatus, CohortStatus, LocalQueueSpec, LocalQueueStatus,
    StopPolicy,
};
use quotum_api::policies::Policies;
use quotum_engine::{CohortId, CohortSpec, FlavorResource, QueueId, Quota, QuotaNodeId};
use quotum_lifecycle::{Capacity, Lifecycle, LocalQueueId, LocalQueuePolicy};
use quotum_reconcile::{Context, Meta, Name, Step};

use activity::Inactivity;
pub(super) use edit::QuotaEditor;
pub use grants::GrantRecord;
use grants::Grants;
use policies::Annotated;
use references::References;
pub(super) use references::finalizer_step;
pub(super) use status::{report, report_changed};

#[derive(Clone)]
pub(crate) struct ClusterQueueRecord {
    pub meta: Meta,
    pub id: QueueId,
    pub spec: ClusterQueueSpec,
    status: ClusterQueueStatus,
    /// What makes the ClusterQueue invalid.
    problem: Option<String>,
    inactivity: Option<Inactivity>,
    /// The quotas of its spec, whatever QuotaGrants do to them.
    quotas: Vec<(FlavorResource, Quota)>,
    annotated: Annotated,
    /// The policies in force, those of its Cohorts included.
    policies: Policies,
}

impl ClusterQueueRecord {
    pub fn is_active(&self) -> bool {
        self.inactivity.is_none()
    }

    /// Whether its spec has been edited since any controller last wrote its status.
    pub fn has_unseen_edit(&self) -> bool {
        self.status.conditions.iter().all(|it| it.observed_generation != self.meta.generation)
    }
}

#[derive(Clone)]
pub(crate) struct LocalQueueRecord {
    pub meta: Meta,
    pub id: LocalQueueId,
    pub created: Timestamp,
    pub spec: LocalQueueSpec,
    status: LocalQueueStatus,
    /// The error that kept part of the LocalQueue from being decoded.
    problem: Option<String>,
}

impl LocalQueueRecord {
    /// The stop policy in force. A LocalQueue that cannot be read in full admits nothing, since the
    /// rest might have stopped it.
    pub fn stop_policy(&self) -> StopPolicy {
        match self.spec.stop_policy {
            StopPolicy::None if self.problem.is_some() => StopPolicy::Hold,
            policy => policy,
        }
    }
}

#[derive(Clone)]
struct CohortRecord {
    id: CohortId,
    /// The spec, whatever QuotaGrants do to its quotas.
    spec: CohortSpec,
    status: CohortStatus,
    annotated: Annotated,
}

#[derive(Clone, Default)]
pub struct Quotas {
    cluster_queues: BTreeMap<Arc<str>, ClusterQueueRecord>,
    /// The ClusterQueues that are being deleted.
    terminating: BTreeSet<QueueId>,
    /// The ClusterQueues that yield, because a budget over them is spent.
    yielding: BTreeSet<QueueId>,
    local_queues: BTreeMap<Name, LocalQueueRecord>,
    /// Every LocalQueue that has existed, or that rows have named.
    local_ids: HashMap<Name, LocalQueueId>,
    local_names: Vec<Name>,
    /// Pairs of a ClusterQueue's name and a LocalQueue that points at it.
    feeders: BTreeSet<(Arc<str>, Name)>,
    cohorts: BTreeMap<Arc<str>, CohortRecord>,
    references: References,
    grants: Grants,
}

impl Quotas {
    /// The ClusterQueues that exist, in the order of their names.
    pub fn queue_ids(&self) -> impl Iterator<Item = QueueId> {
        self.cluster_queues.values().map(|queue| queue.id)
    }

    pub fn queue_id(&self, name: &str) -> Option<QueueId> {
        Some(self.cluster_queue(name)?.id)
    }

    /// Why a ClusterQueue admits nothing.
    pub fn inactivity_of(&self, queue: &str) -> Option<&str> {
        Some(&self.cluster_queue(queue)?.inactivity.as_ref()?.message)
    }

    /// The same causes as plain clauses. Empty if the queue is active.
    pub fn causes_of_inactivity(&self, queue: &str) -> &[String] {
        self.cluster_queue(queue).and_then(|it| it.inactivity.as_ref()).map_or(&[], |it| &it.causes)
    }

    /// The policies in force for a ClusterQueue.
    pub fn policies_of(&self, queue: &str) -> Policies {
        self.cluster_queue(queue).map(|it| it.policies).unwrap_or_default()
    }

    /// The QuotaGrants, in the order of their names.
    pub fn grants(&self) -> impl Iterator<Item = (&Arc<str>, &GrantRecord)> {
        self.grants.iter()
    }

    /// Whether QuotaGrants have yet to change any quota of a flavor resource in a queue's tree.
    pub(crate) fn will_grants_change(
        &self,
        queue: QueueId,
        of: FlavorResource,
        capacity: &Capacity,
    ) -> bool {
        let root = capacity.path(queue).last();
        self.grants.changing().any(|(node, it)| it == of && capacity.path(node).last() == root)
    }

    /// When a QuotaGrant next starts or ends.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.grants.next_change()
    }

    /// Whether QuotaGrants have to evict, or to withhold other amounts, before anything is admitted.
    pub(crate) fn has_unfinished_moves(&self, lifecycle: &Lifecycle) -> bool {
        self.grants.has_unchecked() || self.grants.is_withheld_stale(lifecycle)
    }

    pub(super) fn grant_step(
        &self,
        name: &str,
        capacity: &Capacity,
        context: &Context,
    ) -> Option<Step> {
        let finalizer = self.grants.finalizer_step(name, context.now);
        finalizer.or_else(|| self.grants.awaited_status(name, capacity, context))
    }

    pub(super) fn follow_evictions(&mut self, lifecycle: &Lifecycle, context: &mut Context) {
        self.grants.follow_evictions(lifecycle, context);
    }

    /// A quota as the spec of its ClusterQueue or Cohort gives it.
    pub fn declared(
        &self,
        (node, of): (QuotaNodeId, FlavorResource),
        capacity: &Capacity,
    ) -> Option<Quota> {
        let name = capacity.name_of(node);
        let all = match capacity.as_queue(node) {
            Some(_) => &self.cluster_queue(name)?.quotas,
            None => &self.cohorts.get(name)?.spec.quotas,
        };
        all.iter().rfind(|(it, _)| *it == of).map(|(_, quota)| *quota)
    }

    /// The LocalQueues that are not stopped, each with the name of the ClusterQueue that it points at.
    pub fn open_local_queues(&self) -> impl Iterator<Item = (&Name, &str)> {
        let open = self.local_queues().filter(|(_, it)| it.stop_policy() == StopPolicy::None);
        open.map(|(name, it)| (name, &*it.spec.cluster_queue))
    }

    /// The name of the ClusterQueue that a LocalQueue points at.
    pub fn cluster_queue_of(&self, local_queue: &Name) -> Option<&str> {
        self.local_queue(local_queue).map(|it| &*it.spec.cluster_queue)
    }

    pub(crate) fn cluster_queue(&self, name: &str) -> Option<&ClusterQueueRecord> {
        self.cluster_queues.get(name)
    }

    pub(crate) fn cluster_queues(&self) -> impl Iterator<Item = &ClusterQueueRecord> {
        self.cluster_queues.values()
    }

    pub(crate) fn has_terminating_queue(&self) -> bool {
        !self.terminating.is_empty()
    }

    pub(crate) fn local_queue(&self, name: &Name) -> Option<&LocalQueueRecord> {
        self.local_queues.get(name)
    }

    pub(crate) fn local_queues(&self) -> impl Iterator<Item = (&Name, &LocalQueueRecord)> {
        self.local_queues.iter()
    }

    pub(crate) fn local_id(&self, name: &Name) -> Option<LocalQueueId> {
        self.local_ids.get(name).copied()
    }

    pub fn local_name(&self, id: LocalQueueId) -> &Name {
        &self.local_names[id.index()]
    }

    pub(crate) fn cohort_ids(&self) -> impl Iterator<Item = CohortId> {
        self.cohorts.values().map(|cohort| cohort.id)
    }

    pub(crate) fn references(&self) -> &References {
        &self.references
    }

    /// The id of a LocalQueue, whether or not it exists.
    ///
    /// A name without a namespace is for rows that name a ClusterQueue. It stands for a LocalQueue
    /// that always exists, and that feeds the ClusterQueue of that name.
    pub(super) fn name_local_queue(
        &mut self,
        name: &Name,
        lifecycle: &mut Lifecycle,
    ) -> LocalQueueId {
        if let Some(id) = self.local_id(name) {
            return id;
        }
        let id = lifecycle.add_local_queue();
        self.local_ids.insert(name.clone(), id);
        self.local_names.push(name.clone());
        if name.namespace.is_empty() {
            let cluster_queue = lifecycle.capacity_mut().queue(&name.name);
            let policy =
                LocalQueuePolicy { cluster_queue, stop_policy: StopPolicy::None, weight: 1.0 };
            lifecycle.set_local_queue(id, Some(policy));
            self.feeders.insert((name.name.clone(), name.clone()));
        }
        id
    }

    fn feeders_of(&self, queue: &Arc<str>) -> impl Iterator<Item = &Name> {
        let from_first = self.feeders.range((queue.clone(), Name::global(""))..);
        from_first.take_while(move |(it, _)| it == queue).map(|(_, local)| local)
    }
}
