//! The engine's inputs. Each changes the cache, and makes the trees due that it concerns.

mod edit;
mod questions;
mod timeline;

use std::sync::Arc;

use crate::cache::{Cache, Queue};
use crate::names::Names;
use crate::schedule::{self, Round};
use crate::timer::{Timer, TimerTable};
use crate::tree::CohortTrees;
use crate::{
    Admission, CohortId, CohortSpec, Decision, Flavor, FlavorId, HOSTNAME, Lifetime, LimitId,
    LocalQueueGroup, LocalQueueUsage, NamespaceLimit, Node, Placement, PodAccounting, Policy,
    QueueId, QueueSpec, QuotaNodeId, Reservation, ReservationContents, ResourceId, Second, Size,
    State, Workload, WorkloadId,
};
use edit::Edit;
pub use questions::QuotaUsage;

/// The admission engine. Its inputs say how things are, not what happened, so repeating one changes
/// nothing.
#[derive(Clone)]
pub struct Engine {
    names: Names,
    cache: Cache,
    trees: CohortTrees,
    timers: TimerTable,
    is_blocked: bool,
}

/// Names. Whatever is named exists from then on: as a cohort without quota, or an inactive queue.
impl Engine {
    pub fn new(policy: Policy) -> Self {
        Self {
            names: Names::new(),
            cache: Cache::new(policy),
            trees: CohortTrees::default(),
            timers: TimerTable::default(),
            is_blocked: false,
        }
    }

    pub fn resource(&mut self, name: &str) -> ResourceId {
        self.names.resource(name)
    }

    pub fn flavor(&mut self, name: &str) -> FlavorId {
        let (id, is_new) = self.names.flavor(name);
        if is_new {
            self.cache.capacity.inventory.add_flavor();
            self.trees.add_flavor();
        }
        id
    }

    pub fn queue(&mut self, name: &str) -> QueueId {
        QueueId(self.quota_node(name, true).0)
    }

    pub fn cohort(&mut self, name: &str) -> CohortId {
        CohortId(self.quota_node(name, false).0)
    }

    fn quota_node(&mut self, name: &str, is_queue: bool) -> QuotaNodeId {
        self.names.quota_node(name, is_queue, || {
            self.cache.queues.push(Queue::default());
            self.trees.add_quota_node();
            self.cache.capacity.ledger.add_node(is_queue)
        })
    }
}

/// Quotas, namespace limits and nodes.
impl Engine {
    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        let Self { cache, trees, .. } = self;
        if *cache.capacity.inventory.flavor(id) == flavor {
            return;
        }
        cache.capacity.inventory.set_flavor(id, flavor);
        cache.timelines.reset(|queue| trees.users_of(id).contains(&queue));
        let mut roots = Vec::new();
        for user in trees.users_of(id) {
            cache.queues[user.index()].pending.forget_needs();
            roots.extend(cache.capacity.ledger.root(*user));
        }
        // A deferred start may have chosen the flavor for labels or taints that it no longer has.
        trees.drop_deferred(cache, &roots);
        trees.retry_flavor_users(cache, vec![id]);
    }

    /// Defines a queue, and returns the quota nodes whose share may have changed.
    pub fn set_queue(&mut self, id: QueueId, spec: QueueSpec) -> Vec<QuotaNodeId> {
        let (queue, ledger) = (&mut self.cache.queues[id.index()], &mut self.cache.capacity.ledger);
        if queue.spec == spec {
            return Vec::new();
        }
        let (old_root, mut touched) = (ledger.root(id), Vec::from_iter(ledger.path(id).skip(1)));
        ledger.declare_queue(id, &spec);
        touched.extend(ledger.path(id));
        // The shares of others are of what their cohort has, and matter only under fair sharing.
        if self.cache.policy.is_fair() {
            for root in [old_root.filter(|it| Some(*it) != ledger.root(id)), ledger.root(id)] {
                touched.extend(root.into_iter().flat_map(|it| ledger.borrowers_under(it)));
            }
        }

        let keeps_starts = (&queue.spec.groups, queue.spec.policies, queue.spec.active)
            == (&spec.groups, spec.policies, spec.active);
        self.cache.timelines.reset(|it| it == id && !keeps_starts);
        self.cache.timelines.note_policies(&spec.policies);
        self.trees.move_flavor_user(id, &queue.spec, &spec);
        self.cache.yielding.set(id, spec.yields());
        queue.set_spec(spec);
        self.trees.reset_for_queue(&mut self.cache, id, old_root);
        touched
    }

    /// Defines a cohort, and returns the quota nodes whose share or tree may have changed.
    pub fn set_cohort(&mut self, id: CohortId, spec: &CohortSpec) -> Vec<QuotaNodeId> {
        let touched = self.cache.capacity.ledger.declare_cohort(id, spec);
        self.cache.timelines.reset(|_| false);
        self.trees.reset(&mut self.cache, &touched);
        touched
    }

    pub fn set_local_queue_usage(
        &mut self,
        queue: QueueId,
        group: LocalQueueGroup,
        usage: LocalQueueUsage,
    ) {
        if self.cache.queues[queue.index()].pending.set_usage(group, usage) {
            self.trees.request_round(&self.cache, queue);
        }
    }

    /// Adds a namespace limit, which allows nothing until it is set.
    pub fn add_limit(&mut self) -> LimitId {
        self.cache.capacity.limits.add()
    }

    pub fn set_limit(&mut self, id: LimitId, new: NamespaceLimit) {
        let old = self.cache.capacity.limits.spec(id);
        if new.limit < old.limit || new.foreign > old.foreign {
            self.recheck_starts(|_, room| room.charges.iter().any(|it| it.0 == id));
        }
        if self.cache.capacity.limits.set(id, new) {
            self.trees.retry_limit_users(&self.cache, id);
        }
    }

    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let host = self.node(name).and_then(|it| it.node.labels.get(HOSTNAME)).cloned();
        self.recheck_starts_on(name);
        let Cache { capacity, timelines, .. } = &mut self.cache;
        let generation = capacity.inventory.generation;
        let touched = capacity.inventory.set_node(name, node);
        // A reserved start may have chosen the node for labels or taints that it no longer has.
        if capacity.inventory.generation != generation
            && let Some(host) = host
        {
            timelines.outdate_starts_on(&host);
        }
        self.trees.retry_flavor_users(&self.cache, touched);
    }

    /// Adds pods that no placement accounts for, or with a negative count takes them away.
    pub fn charge_node(&mut self, name: &str, accounting: PodAccounting, size: &Size, pods: i64) {
        let seen_by = self.cache.capacity.inventory.charge_node(name, accounting, size, pods);
        match accounting {
            PodAccounting::Foreign if pods < 0 => {
                self.trees.retry_flavor_users(&self.cache, seen_by);
            }
            PodAccounting::Foreign => self.recheck_starts_on(name),
            _ => {}
        }
    }
}

/// Workloads.
impl Engine {
    pub fn add(&mut self, workload: Workload) -> WorkloadId {
        let root = self.root_for(&workload);
        self.trees.end_episode(&self.cache, root);
        let id = self.cache.insert(workload, self.trees.is_retry_due(root));
        self.note_if_pending(id, true);
        self.note_on_timeline(id);
        id
    }

    /// Replaces a workload. A victim gives its quota back by being updated to `Pending`.
    pub fn update(&mut self, id: WorkloadId, new: Workload) {
        let Some(old) = self.cache.workloads.get(id).filter(|old| **old != new) else { return };
        let edit = Edit::between(old, &new);
        let (old_root, new_root) = (self.root_for(old), self.root_for(&new));
        // A victim is expected if the last round counted on it to stop and queue again.
        let mut is_expected = false;
        if let Some(root) = old_root {
            let tree = &mut self.trees[root];
            // A victim that queues elsewhere in its tree must not take its room back from there.
            if edit.changes_queue && !(edit.was_evicted && old_root == new_root) {
                tree.history.forget(id);
            }
            if edit.is_promoted {
                tree.history.end_bans_of(id);
            }
            is_expected = edit.comes_straight_back && tree.deferred.note_return(id);
        }
        if edit.arrives {
            self.trees.end_episode(&self.cache, new_root);
        }
        let inadmissible = is_expected || (edit.arrives && self.trees.is_retry_due(new_root));
        let old = self.cache.replace(id, new, inadmissible);
        self.note_if_pending(id, edit.arrives || edit.is_promoted);
        if !is_expected {
            self.note_on_timeline(id);
        }

        let Self { cache, trees, .. } = self;
        if edit.frees_room
            && let Some(reserved) = old.quota_reservation()
        {
            let Admission { placements, charges, .. } = &reserved.admission;
            match old_root {
                // The round that evicted it has offered its room to everyone in its own tree.
                Some(root) if is_expected => {
                    trees.retry_other_trees(cache, root, placements, charges);
                }
                _ => trees.retry_sharers(cache, placements, charges),
            }
        }
        if let Some(root) = old_root {
            if (edit.frees_room && !is_expected) || edit.needs_new_try {
                trees.request_retry(cache, root);
            } else {
                trees.request_round(cache, root);
            }
        }
    }

    pub fn remove(&mut self, id: WorkloadId) {
        let Some(workload) = self.cache.workloads.get(id) else { return };
        let root = self.root_for(workload);
        self.trees.end_episode(&self.cache, root);
        self.set_former_domains(id, None);
        if let Some(reserved) = self.cache.remove(id).quota_reservation() {
            let Admission { placements, charges, .. } = &reserved.admission;
            self.trees.retry_sharers(&mut self.cache, placements, charges);
        }
        if let Some(root) = root {
            self.trees[root].history.forget(id);
            self.trees.request_retry(&self.cache, root);
        }
    }

    /// Keeps a holder's lost domains charged while its move to other nodes could still fail.
    pub fn set_former_domains(&mut self, id: WorkloadId, domains: Option<&Arc<[Placement]>>) {
        let lifetime = Lifetime::UntilReleased;
        let new = domains.map(|it| Reservation {
            owner: id,
            lifetime,
            contents: ReservationContents::Nodes(it.clone()),
        });
        if self.cache.capacity.reservation(id, lifetime) == new.as_ref() {
            return;
        }
        if let Some(old) = self.cache.capacity.release(id, lifetime) {
            self.trees.retry_sharers(&mut self.cache, old.placements(), &[]);
        }
        if let Some(new) = new {
            self.cache.capacity.reserve(new);
        }
    }

    /// Restores, after a restart, that `preemptor` had evicted `victim` and is to get its room.
    pub fn restore_preemption(&mut self, preemptor: Option<WorkloadId>, victim: WorkloadId) {
        self.trees.restore_preemption(&self.cache, preemptor, victim);
    }

    /// Restores, after a restart, the ban of a workload that would repeat a loop of evictions.
    pub fn restore_preemption_ban(&mut self, id: WorkloadId) {
        if let Some(root) = self.cache.root_of(id) {
            self.trees[root].history.restore_ban(id, self.cache.holders_under(root));
        }
    }

    /// Forgets the evictions that these workloads were party to, so that one which was taken back can be made again.
    pub fn forget_evictions_of(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        for id in ids {
            if let Some(root) = self.cache.root_of(id) {
                self.trees[root].history.forget(id);
                self.trees.request_retry(&self.cache, root);
            }
        }
    }

    fn root_for(&self, workload: &Workload) -> Option<QuotaNodeId> {
        self.cache.capacity.ledger.root(workload.queue()?)
    }

    /// Asks for a round if a workload is pending. A newcomer may come before deferred starts.
    fn note_if_pending(&mut self, id: WorkloadId, is_newcomer: bool) {
        let State::Pending { queue, .. } = self.cache.workloads[id].state else { return };
        self.trees.note_pending(&mut self.cache, queue);
        if is_newcomer && let Some(root) = self.cache.capacity.ledger.root(queue) {
            self.trees[root].deferred.note_newcomer();
        }
    }
}

/// Time and decisions.
impl Engine {
    /// The time at which to call [`Self::advance`], if time alone can make a round due.
    pub fn wake_at(&self) -> Option<Second> {
        self.timers.next_timeout()
    }

    /// Tells the engine the time, and fires the timers that have expired.
    pub fn advance(&mut self, now: Second) {
        self.cache.now = now;
        while let Some(timer) = self.timers.pop_expired(now) {
            match timer {
                Timer::Recheck(root) => {
                    self.trees[root].rechecks.make_due();
                    self.trees.request_round(&self.cache, root);
                }
                Timer::Timeline(root) => self.trees.request_round(&self.cache, root),
            }
        }
    }

    /// Whether another round could decide anything.
    pub fn decision_due(&self) -> bool {
        !self.is_blocked && !self.trees.due().is_empty()
    }

    /// The first workloads of the classes that were skipped as sure to fail, in the queues that have skipped any since
    /// the last call. They get no [`Decision::Tried`], although the figures of why they wait may have changed.
    pub fn take_skipped(&mut self, most_of_each_queue: usize) -> Vec<WorkloadId> {
        let mut all = Vec::new();
        for id in self.cache.skipping_queues.drain(..) {
            let queue = &mut self.cache.queues[id.index()];
            queue.has_skipped_classes = false;
            all.extend(
                queue.pending.skipped().take(most_of_each_queue).map(|(it, _)| it.first().0.id),
            );
        }
        all
    }

    /// Blocks or unblocks admission. Nothing is decided in any tree while it is blocked.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        self.is_blocked = is_blocked;
    }

    /// Runs a round in each tree that needs one. Time must not run backwards.
    pub fn decide(&mut self, now: Second, decisions: &mut Vec<Decision>) {
        self.decide_while(now, decisions, &|| true);
    }

    /// Runs rounds for a caller that has other work. A round that outlasts `has_time` is concluded
    /// as it stands, and the next goes on from there.
    pub fn decide_while(
        &mut self,
        now: Second,
        decisions: &mut Vec<Decision>,
        has_time: &dyn Fn() -> bool,
    ) {
        let Self { cache, trees, timers, is_blocked, .. } = self;
        cache.now = now;
        cache.build_timelines();
        let first = decisions.len();
        for index in 0..trees.due().len() {
            if *is_blocked {
                break;
            }
            let root = trees.due()[index];
            let reserved = cache.capacity.release_all(Lifetime::UntilNextRound(root));

            let round = Round::new(root, cache, &mut trees[root], timers);
            let outcome = schedule::run(round, decisions, has_time);
            trees.reserve_deferred(cache, root, reserved);
            trees.end_round(root, outcome.is_due);
            *is_blocked = outcome.blocks_admission;
        }
        trees.tidy_due();
        for decision in &decisions[first..] {
            if let Decision::Reserved(id) = decision {
                self.recheck_starts_beside(*id);
            }
        }
    }
}
