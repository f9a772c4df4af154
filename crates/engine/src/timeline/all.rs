//! The timelines of all trees, kept true to the workloads.

use super::{QuotaChange, ReservedStart, Timeline};
use crate::cache::{Queue, VictimOrder, Workloads};
use crate::ledger::Ledger;
use crate::{
    Admission, Placement, QueueId, QueuePolicies, QuotaNodeId, RunTime, Second, Shape, State,
    Workload, WorkloadId,
};

#[derive(Clone, Default)]
pub(crate) struct Timelines {
    /// The timelines, indexed by root. There are none while they have to be built again.
    by_root: Vec<Option<Box<Timeline>>>,
    /// The roots that have a timeline.
    roots: Vec<QuotaNodeId>,
    /// The reserved starts that the next timelines begin with.
    carried_over: Vec<ReservedStart>,
    quota_changes: Vec<QuotaChange>,
    /// Some queue has had a policy that needs a timeline, or some quota was to change.
    is_in_use: bool,
    is_built: bool,
}

/// Access.
impl Timelines {
    #[inline]
    pub fn get(&self, root: QuotaNodeId) -> Option<&Timeline> {
        self.by_root.get(root.index())?.as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, root: QuotaNodeId) -> Option<&mut Timeline> {
        self.by_root.get_mut(root.index())?.as_deref_mut()
    }

    /// Takes a timeline out for a question that changes the capacity as it goes. No workload may change until it is put back.
    #[inline]
    pub fn take(&mut self, root: QuotaNodeId) -> Option<Box<Timeline>> {
        self.by_root.get_mut(root.index())?.take()
    }

    pub fn put_back(&mut self, root: QuotaNodeId, timeline: Box<Timeline>) {
        self.by_root[root.index()] = Some(timeline);
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    pub fn quota_changes(&self) -> &[QuotaChange] {
        &self.quota_changes
    }

    pub fn starts(&self) -> impl Iterator<Item = &ReservedStart> {
        self.by_root.iter().flatten().flat_map(|it| it.starts.iter()).chain(&self.carried_over)
    }
}

/// Changes of quotas and flavors. They can move any workload to another tree, so the timelines are built again.
impl Timelines {
    pub fn note_policies(&mut self, policies: &QueuePolicies) {
        self.is_in_use |= policies.needs_timeline() || policies.prefers_least_loss;
    }

    pub fn set_quota_changes(&mut self, changes: Vec<QuotaChange>) {
        (self.quota_changes, self.is_in_use) = (changes, true);
    }

    /// Drops the timelines. The reserved starts that are `outdated` keep their places, and are worked out again.
    pub fn reset(&mut self, is_outdated: impl Fn(QueueId) -> bool) {
        for mut timeline in self.by_root.drain(..).flatten() {
            self.carried_over.append(&mut timeline.starts);
        }
        for start in &mut self.carried_over {
            start.planned_for.take_if(|_| is_outdated(start.admission.queue));
        }
        self.roots.clear();
        self.is_built = false;
    }

    /// Has the starts worked out again that are placed on a host.
    pub fn outdate_starts_on(&mut self, host: &str) {
        let built = self.by_root.iter_mut().flatten().flat_map(|it| it.starts.iter_mut());
        for start in built.chain(&mut self.carried_over) {
            let mut hosts = start.admission.placements.iter().flat_map(Placement::hosts);
            start.planned_for.take_if(|_| hosts.any(|it| **it == *host));
        }
    }

    /// Has the starts checked whose room may have been taken from outside their trees. Returns the roots of those trees.
    pub fn recheck_starts(
        &mut self,
        is_taken: impl Fn(QuotaNodeId, &Admission) -> bool,
    ) -> Vec<QuotaNodeId> {
        let mut roots = Vec::new();
        for &root in &self.roots {
            let Some(timeline) = &mut self.by_root[root.index()] else { continue };
            if timeline.starts.iter().any(|it| it.is_waiting && is_taken(root, &it.admission)) {
                (timeline.needs_check, timeline.has_lost_room) = (true, true);
                roots.push(root);
            }
        }
        roots
    }

    /// Adds a start from before a restart.
    pub fn restore(&mut self, start: ReservedStart) {
        self.reset(|_| false);
        self.carried_over.retain(|it| it.workload != start.workload);
        self.carried_over.push(ReservedStart { is_announced: true, ..start });
    }

    pub fn build(&mut self, ledger: &Ledger, queues: &[Queue], workloads: &Workloads, now: Second) {
        if !self.is_in_use || std::mem::replace(&mut self.is_built, true) {
            return;
        }
        self.by_root.resize(queues.len(), None);
        let all = || (0..).map(QueueId).zip(queues);
        let new = || {
            Box::new(Timeline {
                has_freed: true,
                needs_check: true,
                has_lost_room: true,
                ..Timeline::default()
            })
        };
        let with_policy = all().filter(|(_, it)| it.spec.policies.needs_timeline());
        for root in with_policy.filter_map(|(id, _)| ledger.root(id)) {
            self.by_root[root.index()].get_or_insert_with(new);
        }
        for change in &self.quota_changes {
            let mut roots: Vec<_> =
                change.quotas.iter().filter_map(|it| ledger.root(it.0)).collect();
            roots.sort_unstable();
            roots.dedup();
            for root in roots {
                let mut own = change.clone();
                own.quotas.retain(|it| ledger.root(it.0) == Some(root));
                self.by_root[root.index()].get_or_insert_with(new).quota_changes.push(own);
            }
        }
        self.roots = (0..)
            .map(QuotaNodeId)
            .zip(&self.by_root)
            .filter_map(|(root, it)| it.as_ref().map(|_| root))
            .collect();
        for start in std::mem::take(&mut self.carried_over) {
            let queue = workloads.get(start.workload).and_then(Workload::queue);
            if let Some(timeline) = queue.and_then(|it| self.get_mut(ledger.root(it)?)) {
                timeline.starts.push(ReservedStart { is_waiting: false, ..start });
            }
        }
        for (_, Queue { holders, pending, .. }) in all() {
            for id in holders.iter().map(VictimOrder::id).chain(pending.in_order()) {
                self.follow(id, &workloads[id], true, ledger, queues, now);
            }
        }
    }
}

/// Changes of workloads.
impl Timelines {
    /// Puts a workload on its tree's timeline if it `enters` its state, and otherwise takes it off.
    pub fn follow(
        &mut self,
        id: WorkloadId,
        workload: &Workload,
        enters: bool,
        ledger: &Ledger,
        queues: &[Queue],
        now: Second,
    ) {
        let Some(timeline) = workload.queue().and_then(|it| self.get_mut(ledger.root(it)?)) else {
            return;
        };
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(held) if enters => timeline.add_holder(id, workload, held),
            State::Reserved(held) => timeline.remove_holder(id, workload, held),
            State::Pending { queue, shape } => {
                let class = (*queue, shape.fingerprint(), workload.priority);
                timeline.backfill_order.set(id, workload, class, enters);
                match queues[queue.index()].spec.policies.overdue_at(workload) {
                    Some(at) if enters => timeline.overdue.insert(*queue, (at, id)),
                    Some(at) => timeline.overdue.remove(*queue, (at, id)),
                    None => {}
                }
                let Some(index) = timeline.starts.position_of(id) else { return };
                let start = &mut timeline.starts[index];
                start.is_waiting = enters;
                start.needs.take();
                let is_edited = |(planned, run_time): &mut (Shape, RunTime)| {
                    (planned.pod_sets(), run_time.limit, start.admission.queue)
                        != (shape.pod_sets(), workload.run_time().limit, *queue)
                };
                start.planned_for.take_if(is_edited);
                timeline.needs_check |= enters;
                timeline.has_freed |= !enters && !start.is_due(now);
            }
        }
    }
}
