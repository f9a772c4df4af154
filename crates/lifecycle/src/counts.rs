//! Running totals of workloads by queue, so that no status needs a scan.

use quotum_engine::{Admission, Amount, FlavorResource, QueueId};

use crate::LocalQueueId;

/// The queues that count one workload, and the column in which they count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counted {
    pub local_queue: Option<LocalQueueId>,
    pub queue: Option<QueueId>,
    pub(crate) column: Column,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Column {
    Queued,
    NotQueued,
    Reserved,
    Admitted,
}

impl Counted {
    pub(crate) fn holds_quota(self) -> bool {
        matches!(self.column, Column::Reserved | Column::Admitted)
    }
}

/// A number of workloads, and the quota that they hold.
#[derive(Clone, Default)]
pub struct Holdings {
    pub count: i64,
    /// The quota that is held. It is a sorted list, since a queue has few flavors and resources.
    amounts: Vec<(FlavorResource, Amount)>,
}

impl Holdings {
    pub fn amount(&self, of: FlavorResource) -> Amount {
        self.amounts().find(|(it, _)| *it == of).map_or(Amount::ZERO, |(_, amount)| amount)
    }

    pub(crate) fn amounts(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.amounts.iter().copied()
    }

    fn add(&mut self, admission: Option<&Admission>, sign: i64) {
        debug_assert!(admission.is_some(), "a workload is counted as a holder, and holds nothing");
        self.count += sign;
        for grant in admission.iter().flat_map(|it| &it.grants) {
            let amount = if sign < 0 { -grant.amount } else { grant.amount };
            match self.amounts.binary_search_by_key(&grant.flavor_resource, |(it, _)| *it) {
                Ok(at) => self.amounts[at].1 += amount,
                Err(at) => self.amounts.insert(at, (grant.flavor_resource, amount)),
            }
        }
        debug_assert!(self.count > 0 || self.amounts().all(|(_, it)| it == Amount::ZERO));
    }
}

/// The counts of the workloads of one ClusterQueue or LocalQueue.
#[derive(Clone, Default)]
pub struct Count {
    pub queued: i64,
    /// Workloads that a status counts as pending, though they are kept out of the queue.
    pub not_queued: i64,
    /// Workloads that hold quota and are not admitted yet.
    pub reserved: Holdings,
    pub admitted: Holdings,
    /// The queue is in its table's list of changed queues.
    has_changed: bool,
}

static EMPTY: Count = Count {
    queued: 0,
    not_queued: 0,
    reserved: Holdings { count: 0, amounts: Vec::new() },
    admitted: Holdings { count: 0, amounts: Vec::new() },
    has_changed: false,
};

impl Count {
    pub fn pending(&self) -> i64 {
        self.queued + self.not_queued
    }

    /// The number of workloads that hold quota, admitted or not.
    pub fn holders(&self) -> i64 {
        self.reserved.count + self.admitted.count
    }

    /// The quota that the queue's workloads hold, admitted or not.
    pub fn held(&self, of: FlavorResource) -> Amount {
        self.reserved.amount(of) + self.admitted.amount(of)
    }

    fn add(&mut self, column: Column, admission: Option<&Admission>, sign: i64) {
        match column {
            Column::Queued => self.queued += sign,
            Column::NotQueued => self.not_queued += sign,
            Column::Reserved => self.reserved.add(admission, sign),
            Column::Admitted => self.admitted.add(admission, sign),
        }
        debug_assert!(self.queued.min(self.not_queued) >= 0, "a workload was taken off twice");
    }
}

/// The counts of one kind of queue, each at the index of its id.
#[derive(Clone)]
pub(crate) struct Table<Id> {
    counts: Vec<Count>,
    changed: Vec<(Id, usize)>,
}

impl<Id> Default for Table<Id> {
    fn default() -> Self {
        Self { counts: Vec::new(), changed: Vec::new() }
    }
}

impl<Id> Table<Id> {
    pub fn get(&self, index: usize) -> &Count {
        self.counts.get(index).unwrap_or(&EMPTY)
    }

    pub fn edit(&mut self, id: Id, index: usize) -> &mut Count {
        if self.counts.len() <= index {
            self.counts.resize_with(index + 1, Count::default);
        }
        if !std::mem::replace(&mut self.counts[index].has_changed, true) {
            self.changed.push((id, index));
        }
        &mut self.counts[index]
    }

    /// The queues that have been edited since the last call.
    pub fn take_changed(&mut self) -> Vec<Id> {
        let changed = self.changed.drain(..).map(|(id, index)| {
            self.counts[index].has_changed = false;
            id
        });
        changed.collect()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub cluster: Table<QueueId>,
    pub local: Table<LocalQueueId>,
}

impl Counts {
    /// Counts a workload with `sign` 1, and takes that back with -1.
    pub fn add(&mut self, counted: Counted, admission: Option<&Admission>, sign: i64) {
        if let Some(id) = counted.local_queue {
            self.local.edit(id, id.index()).add(counted.column, admission, sign);
        }
        if let Some(id) = counted.queue {
            self.cluster.edit(id, id.index()).add(counted.column, admission, sign);
        }
    }
}
