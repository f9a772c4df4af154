//! What an administrator configures.

use crate::pending_queue::QueueKey;
use crate::{
    Amount, CohortId, FlavorId, FlavorResource, Quota, QuotaNodeId, ResourceId, Second, Workload,
};

/// Settings that hold for every queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The fair-sharing strategies. With one or two, fair sharing replaces the classical order and
    /// preemption.
    pub fair_strategies: Vec<FairStrategy>,
    /// Requests that a queue does not cover are left out, instead of keeping the workload waiting.
    pub ignore_uncovered: bool,
    /// Each start blocks the next, until the caller lifts the block.
    pub one_at_a_time: bool,
    /// The heads of different queues go by age, whatever their priorities.
    pub orders_heads_by_age: bool,
    /// Under fair sharing, a head that need not borrow has no precedence.
    pub orders_heads_by_share_only: bool,
    /// Under fair sharing, a preemptor within its own quota has to win on shares like any other.
    pub preempts_by_share_only: bool,
    /// Pods that may go anywhere take as few nodes as they can, instead of filling the smallest gaps.
    pub packs_unconstrained_tightly: bool,
    /// No equivalence class is skipped. That gives the same decisions far more slowly, and is what tests compare with.
    pub tries_every_class: bool,
}

impl Policy {
    pub fn is_fair(&self) -> bool {
        !self.fair_strategies.is_empty()
    }
}

/// How the preemptor's share must compare with the victim's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairStrategy {
    AtMostFinalShare,
    BelowInitialShare,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CohortSpec {
    pub parent: Option<CohortId>,
    /// The cohort's own quotas, on top of what its children bring.
    pub quotas: Vec<(FlavorResource, Quota)>,
    pub weight: f64,
}

impl Default for CohortSpec {
    fn default() -> Self {
        Self { parent: None, quotas: Vec::new(), weight: 1.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    pub cohort: Option<CohortId>,
    pub quotas: Vec<(FlavorResource, Quota)>,
    pub weight: f64,
    pub groups: Vec<ResourceGroup>,
    /// An inactive queue admits nothing, but still lends its quota and gives back what it borrowed.
    pub active: bool,
    /// A head that cannot start blocks those behind it.
    pub strict_fifo: bool,
    pub preemption: Preemption,
    pub fungibility: Fungibility,
    pub policies: QueuePolicies,
    /// The part of its nominal quotas that others have granted it.
    pub granted: Vec<GrantedQuota>,
    /// The resources that it has only while no other queue of its tree wants them. See [`Self::yielding`].
    pub yielded: Vec<ResourceId>,
}

/// Nominal quota that one queue has from another queue or a cohort, for the time being.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GrantedQuota {
    pub from: QuotaNodeId,
    pub flavor_resource: FlavorResource,
    pub amount: Amount,
    pub until: Second,
}

/// What a queue does that Kueue does not. The default changes no decision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueuePolicies {
    /// How long a workload waits before a start is reserved for it.
    pub reserve_after_seconds: Option<u32>,
    /// How long a holder runs before it can be preempted.
    pub min_run_seconds: u32,
    /// Among holders of one priority, the one that loses least is evicted first.
    pub prefers_least_loss: bool,
}

impl QueuePolicies {
    pub(crate) fn needs_timeline(&self) -> bool {
        self.reserve_after_seconds.is_some() || self.min_run_seconds > 0
    }

    /// When a workload is due a reserved start.
    pub fn overdue_at(&self, workload: &Workload) -> Option<Second> {
        Some(workload.queued_at.after(self.reserve_after_seconds?))
    }
}

/// The default is a queue that does not exist.
impl Default for QueueSpec {
    fn default() -> Self {
        Self {
            cohort: None,
            quotas: Vec::new(),
            weight: 1.0,
            groups: Vec::new(),
            active: false,
            strict_fifo: false,
            preemption: Preemption::default(),
            fungibility: Fungibility::default(),
            policies: QueuePolicies::default(),
            granted: Vec::new(),
            yielded: Vec::new(),
        }
    }
}

impl QueueSpec {
    /// The same queue, whose holders of these resources any queue may evict that does not yield too. It evicts nobody
    /// itself, and no room is kept for it.
    #[must_use]
    pub fn yielding(mut self, resources: Vec<ResourceId>) -> Self {
        if !resources.is_empty() {
            (self.preemption, self.granted) = Default::default();
            (self.policies.reserve_after_seconds, self.yielded) = (None, resources);
        }
        self
    }

    pub fn yields(&self) -> bool {
        !self.yielded.is_empty()
    }

    pub fn covers(&self, resource: ResourceId) -> bool {
        self.group_of(resource).is_some()
    }

    pub(crate) fn lists(&self, it: FlavorResource) -> bool {
        self.group_of(it.resource).is_some_and(|group| group.flavors.contains(&it.flavor))
    }

    pub(crate) fn group_of(&self, resource: ResourceId) -> Option<&ResourceGroup> {
        self.groups.iter().find(|group| group.resources.contains(&resource))
    }
}

/// Resources that a pod set must take from one flavor, and the flavors to try, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceGroup {
    pub resources: Vec<ResourceId>,
    pub flavors: Vec<FlavorId>,
}

/// Whom a queue's workloads may evict.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Preemption {
    pub within_queue: PreemptionPolicy,
    pub within_cohort: PreemptionPolicy,
    pub while_borrowing: Option<BorrowerPreemption>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PreemptionPolicy {
    #[default]
    Nobody,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Anybody,
}

impl Preemption {
    pub(crate) fn evicts(self) -> bool {
        [self.within_queue, self.within_cohort] != [PreemptionPolicy::Nobody; 2]
    }

    /// The highest priority that a workload which will borrow may evict from another borrower.
    pub(crate) fn max_priority_while_borrowing(self, preemptor: QueueKey) -> i64 {
        let below_ours = i64::from(preemptor.priority.0) - 1;
        self.while_borrowing.map_or(i64::MIN, |policy| below_ours.min(policy.max_priority.into()))
    }
}

impl PreemptionPolicy {
    /// The highest priority that a victim can have. Absent if there can be no victim.
    pub(crate) fn max_priority(self, preemptor: QueueKey) -> Option<i64> {
        let priority = i64::from(preemptor.priority.0);
        match self {
            Self::Nobody => None,
            Self::LowerPriority => Some(priority - 1),
            Self::LowerOrNewerEqualPriority => Some(priority),
            Self::Anybody => Some(i64::MAX),
        }
    }

    pub(crate) fn allows(self, preemptor: QueueKey, victim: &Workload) -> bool {
        let (ours, theirs) = (preemptor.priority.0, victim.priority);
        match self {
            Self::Nobody => false,
            Self::LowerPriority => theirs < ours,
            Self::LowerOrNewerEqualPriority => {
                theirs < ours || (theirs == ours && victim.queued_at > preemptor.queued_at)
            }
            Self::Anybody => true,
        }
    }
}

/// The policy that lets a workload which will itself borrow evict lower priorities from other
/// queues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BorrowerPreemption {
    pub max_priority: i32,
}

/// When the scan of a group's flavors may stop, and how flavors rank if it does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fungibility {
    pub stop_at_borrowing: bool,
    pub stop_at_preemption: bool,
    pub prefer_preemption: bool,
}

impl Default for Fungibility {
    fn default() -> Self {
        Self { stop_at_borrowing: true, stop_at_preemption: false, prefer_preemption: false }
    }
}
