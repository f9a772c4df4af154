//! Small handles for named things, so that decisions never compare strings.

use std::num::NonZeroU64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(pub(crate) u32);

impl ResourceId {
    /// The resource that is requested once for each pod, in queues that cover it.
    pub const PODS: Self = Self(0);

    /// A dense index, so that callers can keep their own data in a `Vec`.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorId(pub(crate) u32);

impl FlavorId {
    /// A dense index, so that callers can keep their own data in a `Vec`.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node of the quota tree: a queue or a cohort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaNodeId(pub(crate) u32);

impl QuotaNodeId {
    /// A dense index, so that callers can keep their own data in a `Vec`.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A leaf of the quota tree, in which workloads wait and hold quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(crate) u32);

impl QueueId {
    /// The index of its [`QuotaNodeId`]: queues and cohorts are numbered together.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl From<QueueId> for QuotaNodeId {
    #[inline]
    fn from(id: QueueId) -> Self {
        Self(id.0)
    }
}

/// A node of the quota tree whose children share quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CohortId(pub(crate) u32);

impl CohortId {
    /// The index of its [`QuotaNodeId`]: queues and cohorts are numbered together.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl From<CohortId> for QuotaNodeId {
    #[inline]
    fn from(id: CohortId) -> Self {
        Self(id.0)
    }
}

/// One resource in one flavor: the thing that a quota limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorResource {
    pub resource: ResourceId,
    pub flavor: FlavorId,
}

impl FlavorResource {
    /// A number that sorts as the pair does, and compares in one instruction.
    #[inline]
    pub(crate) fn packed(self) -> u64 {
        u64::from(self.resource.0) << 32 | u64::from(self.flavor.0)
    }
}

/// A workload's id. Ids are never reused, and are ordered by arrival, which settles every tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    /// It is never 0, which keeps an optional id small.
    pub(crate) arrival: NonZeroU64,
    pub(crate) slot: usize,
}

impl WorkloadId {
    /// The place of the workload in the order of arrival, which no other workload ever has.
    pub fn arrival(self) -> u64 {
        self.arrival.get()
    }

    /// A dense index, which is given to another workload once this one is removed.
    #[inline]
    pub fn index(self) -> usize {
        self.slot
    }
}
