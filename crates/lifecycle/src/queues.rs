//! What ClusterQueues and LocalQueues say beyond their quotas.

use std::sync::Arc;

use quotum_api::kueue::StopPolicy;
use quotum_engine::{Admission, FlavorId, LocalQueueGroup, QueueId};

use crate::{Capacity, NotQueuedReason};

/// The id of a LocalQueue, which need not exist at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalQueueId(u32);

impl LocalQueueId {
    /// The id as an index. Ids are dense, so that callers can keep their own data in a `Vec`.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterQueuePolicy {
    pub is_active: bool,
    pub is_deleting: bool,
    pub stop_policy: StopPolicy,
    pub checks: Vec<CheckRule>,
    /// The queue's LocalQueues are served in the order of their usage.
    pub ranks_by_usage: bool,
    pub is_shortest_first: bool,
    /// A higher priority counts as this one.
    pub max_priority: Option<i32>,
}

/// An admission check, and the flavors on which it is needed. With no flavors listed, it is always needed.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckRule {
    pub name: Arc<str>,
    pub on_flavors: Vec<FlavorId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalQueuePolicy {
    pub cluster_queue: QueueId,
    pub stop_policy: StopPolicy,
    /// The fair sharing weight, by which the LocalQueue's usage is divided before it is ranked.
    pub weight: f64,
}

/// The policies of the queues that exist.
#[derive(Clone, Default)]
pub struct Queues {
    cluster: Vec<Option<ClusterQueuePolicy>>,
    local: Vec<Option<LocalQueuePolicy>>,
}

impl Queues {
    pub(crate) fn add_local(&mut self) -> LocalQueueId {
        self.local.push(None);
        LocalQueueId(self.local.len() as u32 - 1)
    }

    pub(crate) fn set_local(&mut self, id: LocalQueueId, policy: Option<LocalQueuePolicy>) {
        self.local[id.index()] = policy;
    }

    pub(crate) fn set_cluster(&mut self, id: QueueId, policy: Option<ClusterQueuePolicy>) {
        if self.cluster.len() <= id.index() {
            self.cluster.resize(id.index() + 1, None);
        }
        self.cluster[id.index()] = policy;
    }

    pub fn local(&self, id: Option<LocalQueueId>) -> Option<&LocalQueuePolicy> {
        self.local[id?.index()].as_ref()
    }

    pub fn cluster(&self, id: QueueId) -> Option<&ClusterQueuePolicy> {
        self.cluster.get(id.index())?.as_ref()
    }

    /// The LocalQueues that exist.
    pub(crate) fn local_ids(&self) -> impl Iterator<Item = LocalQueueId> {
        (0..).zip(&self.local).filter(|(_, it)| it.is_some()).map(|(index, _)| LocalQueueId(index))
    }

    /// The ClusterQueue that a LocalQueue feeds, if both exist.
    pub fn fed_by(&self, local: Option<LocalQueueId>) -> Option<QueueId> {
        let queue = self.local(local)?.cluster_queue;
        self.cluster(queue).map(|_| queue)
    }

    /// The ClusterQueue in which the workloads of a LocalQueue wait, or why they wait in none.
    pub(crate) fn route(&self, local: Option<LocalQueueId>) -> Result<QueueId, NotQueuedReason> {
        let local = self.local(local).ok_or(NotQueuedReason::LocalQueueMissing)?;
        match self.cluster(local.cluster_queue) {
            _ if local.stop_policy != StopPolicy::None => Err(NotQueuedReason::LocalQueueStopped),
            None => Err(NotQueuedReason::ClusterQueueMissing),
            Some(queue) if !queue.is_active => Err(NotQueuedReason::ClusterQueueInactive),
            Some(_) => Ok(local.cluster_queue),
        }
    }

    /// The group in which the engine ranks a LocalQueue's workloads.
    pub fn group_of(&self, local: Option<LocalQueueId>) -> LocalQueueGroup {
        let queue = self.local(local).and_then(|it| self.cluster(it.cluster_queue));
        match local {
            Some(id) if queue.is_some_and(|it| it.ranks_by_usage) => LocalQueueGroup(id.0 + 1),
            _ => LocalQueueGroup::NONE,
        }
    }

    /// The stop policies of a workload's LocalQueue and ClusterQueue. `holds_in` is the
    /// ClusterQueue whose quota it holds, which its LocalQueue may no longer feed.
    pub(crate) fn stop_policies(
        &self,
        local: Option<LocalQueueId>,
        holds_in: Option<QueueId>,
    ) -> [StopPolicy; 2] {
        let local = self.local(local);
        let queue = holds_in.or(local.map(|it| it.cluster_queue)).and_then(|it| self.cluster(it));
        [local.map(|it| it.stop_policy), queue.map(|it| it.stop_policy)]
            .map(|policy| policy.unwrap_or(StopPolicy::None))
    }

    /// The admission checks that any reservation through a LocalQueue would have to pass, sorted by name.
    pub fn checks_for_all(
        &self,
        local: Option<LocalQueueId>,
        capacity: &Capacity,
    ) -> Vec<Arc<str>> {
        let Some(queue) = self.fed_by(local) else { return Vec::new() };
        let flavors = || capacity.queue_spec(queue).groups.iter().flat_map(|it| &it.flavors);
        self.checks_where(queue, |on_flavors| flavors().all(|it| on_flavors.contains(it)))
    }

    /// The admission checks that a reservation has to pass, sorted by name.
    pub(crate) fn checks_for(&self, admission: &Admission) -> Vec<Arc<str>> {
        let is_given = |flavor: &FlavorId| {
            admission.grants.iter().any(|grant| grant.flavor_resource.flavor == *flavor)
        };
        self.checks_where(admission.queue, |on_flavors| on_flavors.iter().any(is_given))
    }

    fn checks_where(&self, queue: QueueId, applies: impl Fn(&[FlavorId]) -> bool) -> Vec<Arc<str>> {
        let rules = self.cluster(queue).into_iter().flat_map(|it| &it.checks);
        let mut names: Vec<_> = rules
            .filter(|it| it.on_flavors.is_empty() || applies(&it.on_flavors))
            .map(|it| it.name.clone())
            .collect();
        names.sort_unstable();
        names
    }
}
