//! Limits that cut across queues, such as those of a namespace.
//!
//! A ceiling is never itself a ground for eviction. Victims that a queue's quota calls for are
//! credited to it, and nobody is evicted unless the preemptor then fits under it too.

use crate::{Amount, Engine, QueueId, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LimitId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NamespaceLimit {
    pub limit: Amount,
    /// Taken by what is no workload.
    pub foreign: Amount,
    /// Something that is no workload would take freed room first.
    pub is_contended: bool,
}

/// What a workload takes under one ceiling.
pub type Charge = (LimitId, Amount);

#[derive(Clone, Default)]
struct Account {
    ceiling: NamespaceLimit,
    held: Amount,
    /// Those in which a workload has waited that draws on it.
    queues: Vec<QueueId>,
}

#[derive(Clone, Default)]
pub(crate) struct Ceilings(Vec<Account>);

/// A ceiling that has no room for a draw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitExceeded {
    pub id: LimitId,
    pub request: Amount,
    pub used: Amount,
    pub limit: Amount,
    pub(crate) credits_victims: bool,
}

impl Ceilings {
    pub fn overdraws(&self, charges: &[Charge]) -> impl Iterator<Item = LimitExceeded> {
        charges.iter().filter_map(|&(id, request)| {
            let Account { ceiling: NamespaceLimit { limit, foreign, is_contended }, held, .. } =
                self.0[id.0 as usize];
            let (used, credits_victims) =
                (foreign + held, !is_contended && foreign + request <= limit);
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
        charges.iter().for_each(|(id, amount)| self.0[id.0 as usize].held += *amount * sign);
    }

    pub fn note_waiter(&mut self, queue: QueueId, shape: &Shape) {
        for (id, _) in shape.all_draws() {
            let queues = &mut self.0[id.0 as usize].queues;
            if let Err(at) = queues.binary_search(&queue) {
                queues.insert(at, queue);
            }
        }
    }
}

impl Engine {
    /// It allows nothing until it is set.
    pub fn add_limit(&mut self) -> LimitId {
        self.room.ceilings.0.push(Account::default());
        LimitId(self.room.ceilings.0.len() as u32 - 1)
    }

    pub fn limit(&self, id: LimitId) -> NamespaceLimit {
        self.room.ceilings.0[id.0 as usize].ceiling
    }

    pub fn set_limit(&mut self, id: LimitId, new: NamespaceLimit) {
        if std::mem::replace(&mut self.room.ceilings.0[id.0 as usize].ceiling, new) != new {
            self.wake_under(&[(id, Amount::ZERO)]);
        }
    }

    /// A ceiling may be shared by several trees.
    pub(crate) fn wake_under(&mut self, freed: &[Charge]) {
        for (id, _) in freed {
            for index in 0..self.room.ceilings.0[id.0 as usize].queues.len() {
                self.stir(self.room.ceilings.0[id.0 as usize].queues[index], true);
            }
        }
    }
}
