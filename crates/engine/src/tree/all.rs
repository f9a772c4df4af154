//! All cohort trees, and which of them a change makes due for a round.

use std::ops::{Index, IndexMut};

use super::{CohortTree, DeferredStart};
use crate::cache::Cache;
use crate::{
    Admission, Charge, FlavorId, Lifetime, LimitId, Placement, QueueId, QueueSpec, QuotaNodeId,
    Reservation, Workload, WorkloadId,
};

#[derive(Clone, Default)]
pub(crate) struct CohortTrees {
    /// The trees, indexed by quota node. Only a root's entry is used.
    trees: Vec<CohortTree>,
    /// The roots of the trees that need a round.
    due: Vec<QuotaNodeId>,
    /// The queues that list each flavor, indexed by flavor.
    flavor_users: Vec<Vec<QueueId>>,
}

/// Quotas.
impl CohortTrees {
    pub fn add_quota_node(&mut self) {
        self.trees.push(CohortTree::default());
    }

    pub fn add_flavor(&mut self) {
        self.flavor_users.push(Vec::new());
    }

    pub fn users_of(&self, flavor: FlavorId) -> &[QueueId] {
        &self.flavor_users[flavor.index()]
    }

    /// Follows a queue from the flavors of its `old` spec to those of its `new` one.
    pub fn move_flavor_user(&mut self, id: QueueId, old: &QueueSpec, new: &QueueSpec) {
        for flavor in old.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.index()].retain(|user| *user != id);
        }
        for flavor in new.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.index()].push(id);
        }
    }

    /// Clears the trees' backlogs and history, since new quotas may change every earlier outcome.
    pub fn reset(&mut self, cache: &mut Cache, quota_nodes: &[QuotaNodeId]) {
        for quota_node in quota_nodes {
            let tree = &mut self[*quota_node];
            tree.backlog.clear();
            tree.ready.clear();
            (tree.rechecks, tree.overrides, tree.history) = Default::default();
            let queue = &mut cache.queues[quota_node.index()];
            (queue.is_in_backlog, queue.is_listed_as_ready) = (false, false);
        }
        for quota_node in quota_nodes {
            let Some(queue) = cache.capacity.ledger.as_queue(*quota_node) else { continue };
            if cache.queues[queue.index()].pending.len() > 0 {
                self.note_pending(cache, queue);
                self.request_retry(cache, queue);
            }
        }
        self.drop_deferred(cache, quota_nodes);
    }

    /// Does the same after an edit of one queue, without a look at the queues in which nothing is pending.
    pub fn reset_for_queue(
        &mut self,
        cache: &mut Cache,
        id: QueueId,
        old_root: Option<QuotaNodeId>,
    ) {
        let roots = [old_root, cache.capacity.ledger.root(id)].into_iter().flatten();
        let mut concerned: Vec<_> = roots.collect();
        concerned.dedup();
        for at in 0..concerned.len() {
            let backlog = self[concerned[at]].backlog.iter().filter(|it| **it != id);
            concerned.extend(backlog.map(|it| QuotaNodeId::from(*it)));
        }
        concerned.push(id.into());
        self.reset(cache, &concerned);
    }
}

/// Rounds and retries.
impl CohortTrees {
    /// The roots of the trees that need a round. [`Self::tidy_due`] has to follow their rounds.
    pub fn due(&self) -> &[QuotaNodeId] {
        &self.due
    }

    /// Records that a tree has had its round, and whether it needs another.
    pub fn end_round(&mut self, root: QuotaNodeId, is_due: bool) {
        self[root].is_due = is_due;
    }

    /// Leaves each tree that is still due listed once.
    pub fn tidy_due(&mut self) {
        // A tree for which a later one has requested a round is listed twice.
        let mut listed = foldhash::HashSet::default();
        self.due.retain(|root| self.trees[root.index()].is_due && listed.insert(*root));
    }

    /// Asks for a round for a queue in which a workload is now pending.
    pub fn note_pending(&mut self, cache: &mut Cache, queue: QueueId) {
        if let Some(root) = cache.capacity.ledger.root(queue) {
            self[root].note_ready(queue, &mut cache.queues);
            self.request(root, false);
        }
    }

    /// Asks for a round in this node's tree, unless the tree has nothing to decide.
    pub fn request_round(&mut self, cache: &Cache, node: impl Into<QuotaNodeId>) {
        if let Some(root) = cache.capacity.ledger.root(node) {
            self.request(root, false);
        }
    }

    /// Asks for a round in which the tree's inadmissible workloads are tried again.
    pub fn request_retry(&mut self, cache: &Cache, node: impl Into<QuotaNodeId>) {
        if let Some(root) = cache.capacity.ledger.root(node) {
            self.request(root, true);
        }
    }

    fn request(&mut self, root: QuotaNodeId, retry: bool) {
        let tree = &mut self[root];
        if tree.backlog.is_empty() && tree.deferred.is_empty() && !tree.is_due {
            return;
        }
        tree.retry_due |= retry;
        if !std::mem::replace(&mut tree.is_due, true) {
            self.due.push(root);
        }
    }

    /// Whether a newcomer starts out inadmissible. It must not take freed room in the cycle before
    /// the inadmissible workloads are retried.
    pub fn is_retry_due(&self, root: Option<QuotaNodeId>) -> bool {
        root.is_some_and(|root| self[root].retry_due)
    }

    /// Ends the tree's episode of evictions if all is quiet, because a workload arrives or leaves.
    pub fn end_episode(&mut self, cache: &Cache, root: Option<QuotaNodeId>) {
        let Some(root) = root else { return };
        let tree = &mut self[root];
        if !tree.is_due && tree.history.end_episode(&cache.workloads) {
            tree.rechecks.make_due();
            self.request(root, false);
        }
    }

    /// Retries every tree that shares the nodes or namespace limits that were freed.
    pub fn retry_sharers(
        &mut self,
        cache: &mut Cache,
        placements: &[Placement],
        charges: &[Charge],
    ) {
        let flavors = cache.capacity.inventory.flavors_under(placements);
        self.retry_flavor_users(cache, flavors);
        for (id, _) in charges {
            self.retry_limit_users(cache, *id);
        }
    }

    /// Retries the sharers other than `root`, whose own round has offered the room already.
    pub fn retry_other_trees(
        &mut self,
        cache: &mut Cache,
        root: QuotaNodeId,
        placements: &[Placement],
        charges: &[Charge],
    ) {
        let was_due = self[root].retry_due;
        self.retry_sharers(cache, placements, charges);
        self[root].retry_due = was_due;
    }

    pub fn retry_flavor_users(&mut self, cache: &Cache, mut flavors: Vec<FlavorId>) {
        flavors.sort_unstable();
        flavors.dedup();
        for flavor in flavors {
            for index in 0..self.users_of(flavor).len() {
                self.request_retry(cache, self.users_of(flavor)[index]);
            }
        }
    }

    pub fn retry_limit_users(&mut self, cache: &Cache, id: LimitId) {
        for queue in cache.capacity.limits.users(id) {
            self.request_retry(cache, *queue);
        }
    }
}

/// Deferred starts, where they concern more than one tree.
impl CohortTrees {
    /// Reserves the nodes and namespace limits of the tree's deferred starts, and offers other
    /// trees what was reserved `before` the round and no longer is. Quota needs no reservation,
    /// since no other tree can take it.
    pub fn reserve_deferred(
        &mut self,
        cache: &mut Cache,
        root: QuotaNodeId,
        mut before: Vec<Reservation>,
    ) {
        let lifetime = Lifetime::UntilNextRound(root);
        for start in self[root].deferred.starts().iter().filter(|it| it.admission.is_shared()) {
            let shared = Admission { grants: Default::default(), ..start.admission.clone() };
            cache.capacity.reserve(Reservation::new(start.workload, lifetime, shared));
        }
        let after = cache.capacity.reservations_with(lifetime);
        before.retain(|old| after.iter().all(|new| new.contents != old.contents));
        for freed in before {
            self.retry_other_trees(cache, root, freed.placements(), freed.charges());
        }
    }

    /// Drops the deferred starts of trees whose quotas or flavors have changed. Preemptors and
    /// victims stay what they are, in whichever tree they now belong to.
    pub fn drop_deferred(&mut self, cache: &mut Cache, roots: &[QuotaNodeId]) {
        let (mut preemptors, mut leaving, mut tried) = (Vec::new(), Vec::new(), Vec::new());
        for root in roots {
            for freed in cache.capacity.release_all(Lifetime::UntilNextRound(*root)) {
                self.retry_sharers(cache, freed.placements(), freed.charges());
            }
            let old = self[*root].deferred.take();
            tried.extend(old.starts.iter().map(|it| it.workload).chain(old.tried));
            preemptors.extend(old.starts.into_iter().filter_map(DeferredStart::into_preemptor));
            preemptors.extend(old.preemptors);
            leaving.extend(old.leaving);
        }
        for preemptor in preemptors {
            if let Some(root) = cache.root_of(preemptor.workload) {
                self[root].deferred.add_preemptor(preemptor);
            }
        }
        for id in leaving {
            self.count_as_gone(cache, id);
        }
        for id in tried {
            if let Some(root) = cache.root_of(id) {
                self[root].deferred.note_tried(id);
            }
        }
    }

    /// Restores, after a restart, that `preemptor` had evicted `victim` and is to get its room.
    pub fn restore_preemption(
        &mut self,
        cache: &Cache,
        preemptor: Option<WorkloadId>,
        victim: WorkloadId,
    ) {
        self.count_as_gone(cache, victim);
        let workloads = &cache.workloads;
        let waits = |id: &WorkloadId| {
            workloads.get(*id).is_some_and(Workload::is_pending) || workloads.is_leaving(*id)
        };
        let Some(preemptor) = preemptor.filter(waits) else { return };
        let held = workloads.quota_reservation(victim).filter(|it| it.evicted);
        if let Some(root) = cache.root_of(preemptor) {
            self[root].history.note_eviction((preemptor, victim), workloads);
            self[root].deferred.note_preemptor(preemptor, victim, held.map(|it| &it.admission));
        }
    }

    /// Lets the next round give away the room of a holder that is stopping.
    fn count_as_gone(&mut self, cache: &Cache, id: WorkloadId) {
        if cache.workloads.is_leaving(id)
            && let Some(root) = cache.root_of(id)
        {
            self[root].deferred.note_leaving(id, false);
            self.request(root, true);
        }
    }
}

impl Index<QuotaNodeId> for CohortTrees {
    type Output = CohortTree;

    fn index(&self, root: QuotaNodeId) -> &CohortTree {
        &self.trees[root.index()]
    }
}

impl IndexMut<QuotaNodeId> for CohortTrees {
    fn index_mut(&mut self, root: QuotaNodeId) -> &mut CohortTree {
        &mut self.trees[root.index()]
    }
}
