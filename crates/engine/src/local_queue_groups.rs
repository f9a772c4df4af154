//! A queue's pending workloads, by LocalQueue group. The group that has used least goes first.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::class_list::Class;
use crate::least_needs::LeastNeeds;
use crate::needs::Needs;
use crate::pending_queue::{PendingQueue, QueueKey};
use crate::{QuotaReservation, ResourceId, Shape, WorkloadId};

/// The workloads of a queue that share one record of usage, such as those of a LocalQueue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalQueueGroup(pub u32);

impl LocalQueueGroup {
    /// The group of workloads that are not ordered by usage.
    pub const NONE: Self = Self(0);
}

/// What a LocalQueue group has used, in any unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalQueueUsage {
    pub total: f64,
    /// What a start adds for each unit of a resource.
    pub entry_costs: Vec<(ResourceId, f64)>,
}

#[derive(Clone, Default)]
struct GroupQueue {
    id: LocalQueueGroup,
    used: LocalQueueUsage,
    /// The entry costs of this round's starts, which the caller has yet to count.
    entries: f64,
    pending: PendingQueue,
}

impl GroupQueue {
    fn usage(&self) -> f64 {
        self.used.total + self.entries
    }
}

/// A queue's groups, sorted by id. Most queues have one.
#[derive(Clone, Default)]
pub(crate) struct LocalQueueGroups(SmallVec<[GroupQueue; 1]>);

fn order(a: &(f64, QueueKey), b: &(f64, QueueKey)) -> Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

impl LocalQueueGroups {
    /// Sets a group's usage, and returns whether its total changed.
    pub fn set_usage(&mut self, group: LocalQueueGroup, usage: LocalQueueUsage) -> bool {
        let total = usage.total;
        std::mem::replace(&mut self.group(group).used, usage).total != total
    }

    pub fn is_ranked(&self) -> bool {
        self.0.last().is_some_and(|it| it.id != LocalQueueGroup::NONE)
    }

    pub fn usage(&self, group: LocalQueueGroup) -> f64 {
        let index = self.0.binary_search_by_key(&group, |it| it.id);
        index.map_or(0.0, |it| self.0[it].usage())
    }

    pub fn charge_entry(&mut self, reserved: &QuotaReservation, sign: f64) {
        let group = self.group(reserved.local_queue_group);
        for (resource, cost) in &group.used.entry_costs {
            let grants = reserved
                .admission
                .grants
                .iter()
                .filter(|it| it.flavor_resource.resource == *resource);
            group.entries += sign * cost * grants.map(|it| it.amount.to_f64()).sum::<f64>();
        }
    }

    pub fn forget_entries(&mut self, group: LocalQueueGroup) {
        self.group(group).entries = 0.0;
    }

    /// The first member of each equivalence class that is ready.
    pub fn ready(&self) -> impl Iterator<Item = (QueueKey, &Shape)> {
        self.0.iter().flat_map(|group| group.pending.classes.ready()).map(Class::first)
    }

    /// Shows the ready classes to `visit` in the order of service, until it returns false.
    pub fn visit_ready(&self, mut visit: impl FnMut(&Class) -> bool) {
        match &self.0[..] {
            [only] => only.pending.classes.ready().all(visit),
            _ => self.ready_in_order().into_iter().all(|(.., class)| visit(class)),
        };
    }

    /// The least needs of the classes, if those are served in the order of their keys.
    pub fn least_needs(&self) -> Option<&LeastNeeds> {
        let [only] = &self.0[..] else { return None };
        Some(only.pending.classes.least_needs())
    }

    /// Makes the first `count` ready classes inadmissible.
    pub fn skip(&mut self, count: usize) {
        if let [only] = &mut self.0[..] {
            return only.pending.classes.skip(count);
        }
        if count >= self.ready_count() {
            return self.0.iter_mut().for_each(|it| it.pending.classes.skip(count));
        }
        let groups: Vec<_> = self.ready_in_order().iter().take(count).map(|it| it.1).collect();
        for index in groups {
            self.0[index].pending.classes.skip(1);
        }
    }

    /// The ready classes, each with its rank and the position of its group.
    fn ready_in_order(&self) -> Vec<((f64, QueueKey), usize, &Class)> {
        let groups =
            self.0.iter().enumerate().filter(|(_, it)| it.pending.classes.ready_count() > 0);
        let mut groups: Vec<_> = groups.map(|(index, it)| (it.usage(), index)).collect();
        // This leaves the second sort only the classes of groups that have used the same.
        groups.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let classes = groups.into_iter().flat_map(|(usage, index)| {
            let ready = self.0[index].pending.classes.ready();
            ready.map(move |class| ((usage, class.first().0), index, class))
        });
        let mut classes: Vec<_> = classes.collect();
        classes.sort_by(|a, b| order(&a.0, &b.0));
        classes
    }

    /// See [`crate::class_list::ClassList::skipped`].
    pub fn skipped(&self) -> impl Iterator<Item = (&Class, Option<&Needs>)> {
        self.0.iter().flat_map(|group| group.pending.classes.skipped())
    }

    pub fn has_sticky_head(&self) -> bool {
        self.0.iter().any(|group| group.pending.sticky_head().is_some())
    }

    pub fn head(&self) -> Option<(QueueKey, &Shape)> {
        let heads = self.0.iter().filter_map(|group| {
            group.pending.head().map(|(key, shape)| ((group.usage(), key), shape))
        });
        heads.min_by(|a, b| order(&a.0, &b.0)).map(|((_, key), shape)| (key, shape))
    }

    /// All workloads, inadmissible or not, in the order of service.
    pub fn in_order(&self) -> Vec<WorkloadId> {
        let mut all: Vec<_> =
            self.0.iter().flat_map(|it| it.pending.keys().map(|key| (it.usage(), key))).collect();
        let is_sticky = |key: &QueueKey| self.0.iter().any(|it| it.pending.is_sticky(*key));
        all.sort_by(|a, b| {
            a.0.total_cmp(&b.0).then(is_sticky(&b.1).cmp(&is_sticky(&a.1))).then(order(a, b))
        });
        all.into_iter().map(|(_, key)| key.id).collect()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|group| group.pending.len()).sum()
    }

    pub fn ready_count(&self) -> usize {
        self.0.iter().map(|group| group.pending.classes.ready_count()).sum()
    }

    pub fn has_ready(&self) -> bool {
        self.0.iter().any(|group| group.pending.classes.ready_count() > 0)
    }

    pub fn is_inadmissible(&self, key: QueueKey, shape: &Shape) -> bool {
        self.0
            .iter()
            .find(|it| it.id == shape.local_queue_group())
            .is_none_or(|it| it.pending.is_inadmissible(key, shape))
    }

    /// Whether a preemption ban kept the workload waiting when it was last tried.
    pub fn is_banned(&self, key: QueueKey) -> bool {
        self.0.iter().any(|group| group.pending.is_inadmissible_alone(key))
    }

    /// Makes every workload ready, and returns whether any was not.
    pub fn retry(&mut self) -> bool {
        self.0.iter_mut().fold(false, |any, group| group.pending.retry() | any)
    }

    pub fn make_sticky(&mut self, key: QueueKey, shape: &Shape) {
        self.clear_sticky();
        self.of(shape).make_sticky(key, shape);
    }

    pub fn clear_sticky(&mut self) {
        for group in &mut self.0 {
            group.pending.clear_sticky();
        }
    }

    pub fn forget_needs(&mut self) {
        for group in &mut self.0 {
            group.pending.classes.forget_needs();
        }
    }

    pub fn of(&mut self, shape: &Shape) -> &mut PendingQueue {
        &mut self.group(shape.local_queue_group()).pending
    }

    fn group(&mut self, id: LocalQueueGroup) -> &mut GroupQueue {
        let index = self.0.binary_search_by_key(&id, |group| group.id).unwrap_or_else(|at| {
            self.0.insert(at, GroupQueue { id, ..GroupQueue::default() });
            at
        });
        &mut self.0[index]
    }
}
