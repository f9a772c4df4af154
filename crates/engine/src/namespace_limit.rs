//! Limits that cut across queues, such as those of a namespace.
//!
//! A namespace limit is never itself a reason to evict. Victims that a queue's quota calls for are
//! credited to it, and nobody is evicted unless the preemptor then fits under it too.

use crate::{Amount, QueueId, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LimitId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NamespaceLimit {
    pub limit: Amount,
    /// The amount taken by pods that belong to no workload.
    pub foreign: Amount,
    /// A pod that belongs to no workload would take freed room first.
    pub is_contended: bool,
}

/// What a workload takes under one namespace limit.
pub type Charge = (LimitId, Amount);

#[derive(Clone, Default)]
struct LimitState {
    spec: NamespaceLimit,
    charged: Amount,
    /// The queues in which a workload that is charged to this limit has waited.
    queues: Vec<QueueId>,
}

#[derive(Clone, Default)]
pub(crate) struct NamespaceLimits(Vec<LimitState>);

/// A namespace limit that has no room for a charge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitExceeded {
    pub id: LimitId,
    pub request: Amount,
    pub used: Amount,
    pub limit: Amount,
    pub(crate) credits_victims: bool,
}

impl NamespaceLimits {
    pub fn add(&mut self) -> LimitId {
        self.0.push(LimitState::default());
        LimitId(self.0.len() as u32 - 1)
    }

    /// Sets a limit, and returns whether that changed it.
    pub fn set(&mut self, id: LimitId, new: NamespaceLimit) -> bool {
        std::mem::replace(&mut self.0[id.0 as usize].spec, new) != new
    }

    pub fn spec(&self, id: LimitId) -> NamespaceLimit {
        self.0[id.0 as usize].spec
    }

    pub fn charged(&self, id: LimitId) -> Amount {
        self.0[id.0 as usize].charged
    }

    pub fn exceeded(&self, charges: &[Charge]) -> impl Iterator<Item = LimitExceeded> {
        charges.iter().filter_map(|&(id, request)| {
            let LimitState {
                spec: NamespaceLimit { limit, foreign, is_contended }, charged, ..
            } = self.0[id.0 as usize];
            let (used, credits_victims) =
                (foreign + charged, !is_contended && foreign + request <= limit);
            (used + request > limit).then_some(LimitExceeded {
                id,
                request,
                used,
                limit,
                credits_victims,
            })
        })
    }

    pub fn charge(&mut self, charges: &[Charge], sign: i64) {
        for (id, amount) in charges {
            self.0[id.0 as usize].charged += *amount * sign;
        }
    }

    /// The queues in which a workload that is charged to this limit has waited.
    pub fn users(&self, id: LimitId) -> &[QueueId] {
        &self.0[id.0 as usize].queues
    }

    pub fn note_waiter(&mut self, queue: QueueId, shape: &Shape) {
        for (id, _) in shape.all_charges() {
            let queues = &mut self.0[id.0 as usize].queues;
            if let Err(at) = queues.binary_search(&queue) {
                queues.insert(at, queue);
            }
        }
    }
}
