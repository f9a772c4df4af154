//! Preemption by priority, and by reclaiming what other queues have borrowed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Candidate, Candidates, Goal, PreemptionReason, Search, Victim};
use crate::capacity::Capacity;
use crate::{Amount, PreemptionPolicy, QueueId, QuotaNodeId};

/// How a queue relates to the preemptor, in the order in which queues give up their holders.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// The preemptor's side of the tree is within its own quota, and this queue's is not.
    Borrower,
    /// Both sides of the tree would be borrowing.
    BothBorrowing,
    Own,
}

#[derive(Clone, Copy)]
struct Source {
    queue: QueueId,
    relation: Relation,
    /// The lowest cohort above both the queue and the preemptor.
    common: QuotaNodeId,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    WithinNominal,
    Borrowing,
}

impl<'a> Search<'a> {
    pub(super) fn classical(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let has_own = self.candidates(self.queue, goal).next().is_some();
        let may_borrow = self.spec().preemption.while_borrowing.is_some();
        let covered_at = self.covered_at(goal);
        // This is the usual case in a busy cohort, and needs no look at other queues.
        if !has_own && !may_borrow && covered_at.is_none() {
            return None;
        }

        let mut sources = self.other_queues(goal, covered_at);
        let is_full = |flavor_resource| {
            !self.capacity.ledger.within_nominal(self.queue, flavor_resource, Amount::new(1))
        };
        let passes: &[Pass] =
            if sources.is_empty() || (!may_borrow && goal.contested.iter().copied().any(is_full)) {
                &[Pass::Borrowing]
            } else if !may_borrow && sources.iter().all(|it| it.relation != Relation::Borrower) {
                &[Pass::WithinNominal, Pass::Borrowing]
            } else {
                &[Pass::Borrowing, Pass::WithinNominal]
            };
        sources.push(Source {
            queue: self.queue,
            relation: Relation::Own,
            common: self.queue.into(),
        });
        passes.iter().find_map(|pass| self.pass(goal, &sources, *pass))
    }

    /// How many steps up from the queue, short of the root, is the first subtree whose own quota covers the whole
    /// request.
    fn covered_at(&self, goal: Goal) -> Option<usize> {
        let ledger = &self.capacity.ledger;
        let covers = |step: &usize| {
            (goal.wanted.totals()).all(|(flavor_resource, amount)| {
                ledger.coverage(self.queue, flavor_resource, amount).nth(*step) == Some(true)
            })
        };
        (0..ledger.path(self.queue).count() - 1).find(covers)
    }

    fn borrows(&self, quota_node: QuotaNodeId, goal: Goal) -> bool {
        goal.contested
            .iter()
            .any(|flavor_resource| self.capacity.ledger.borrows(quota_node, *flavor_resource))
    }

    /// The other queues that have a candidate and that borrow, as does every cohort up to the one they share with the
    /// preemptor.
    fn other_queues(&self, goal: Goal, covered_at: Option<usize>) -> Vec<Source> {
        let mut sources = Vec::new();
        if self.spec().preemption.within_cohort == PreemptionPolicy::Nobody {
            return sources;
        }
        let ledger = &self.capacity.ledger;
        let path = ledger.path(self.queue);
        for (step, (ours, common)) in path.clone().zip(path.skip(1)).enumerate() {
            let can_reclaim = covered_at.is_some_and(|covered| covered <= step);
            let relation = if can_reclaim { Relation::Borrower } else { Relation::BothBorrowing };
            let mut pending: Vec<_> = ledger.children(common).filter(|it| *it != ours).collect();
            while let Some(quota_node) = pending.pop() {
                if self.borrows(quota_node, goal) {
                    pending.extend(ledger.children(quota_node));
                    if let Some(queue) = ledger.as_queue(quota_node)
                        && self.candidates(queue, goal).next().is_some()
                    {
                        sources.push(Source { queue, relation, common });
                    }
                }
            }
        }
        sources
    }

    /// The highest priority that a workload which will borrow may evict from another borrower.
    fn max_priority_while_borrowing(&self) -> i64 {
        let below_ours = i64::from(self.key.priority.0) - 1;
        let policy = self.spec().preemption.while_borrowing;
        policy.map_or(i64::MIN, |policy| below_ours.min(policy.max_priority.into()))
    }

    fn pass(&mut self, goal: Goal, sources: &[Source], kind: Pass) -> Option<Vec<Victim<'a>>> {
        let is_enough = |capacity: &mut Capacity| {
            (kind == Pass::Borrowing || capacity.within_nominal(goal.wanted))
                && capacity.fits(goal.wanted, goal.request)
        };
        let max_while_borrowing = self.max_priority_while_borrowing();
        let mut merged = Merged::default();
        for source in sources {
            let mut candidates = self.candidates(source.queue, goal);
            if kind == Pass::Borrowing && source.relation == Relation::BothBorrowing {
                candidates.max_priority = candidates.max_priority.min(max_while_borrowing);
            }
            merged.add(*source, candidates);
        }

        let mut taken = Vec::new();
        while let Some((index, source, candidate)) = merged.pop() {
            let mut below_common =
                self.capacity.ledger.path(source.queue).take_while(|it| *it != source.common);
            if !below_common.all(|quota_node| self.borrows(quota_node, goal)) {
                continue;
            }
            drop(below_common);
            merged.advance(index);
            self.capacity.vacate(candidate.admission);
            taken.push(candidate.into_victim(match source.relation {
                Relation::Own => PreemptionReason::Priority,
                Relation::BothBorrowing
                    if i64::from(candidate.order.priority) <= max_while_borrowing =>
                {
                    PreemptionReason::ReclamationWhileBorrowing
                }
                _ => PreemptionReason::Reclamation,
            }));
            if is_enough(self.capacity) {
                break;
            }
        }
        self.minimize(taken, is_enough)
    }
}

/// The candidates of several queues as one sequence, read only as far as it is needed.
#[derive(Default)]
struct Merged<'a, 'g> {
    streams: Vec<(Source, Candidates<'a, 'g>, Option<Candidate<'a>>)>,
    order: BinaryHeap<Reverse<(bool, Relation, crate::cache::VictimOrder, usize)>>,
}

impl<'a, 'g> Merged<'a, 'g> {
    fn add(&mut self, source: Source, candidates: Candidates<'a, 'g>) {
        self.streams.push((source, candidates, None));
        self.advance(self.streams.len() - 1);
    }

    /// Takes the next candidate. Its stream gives no more unless it is advanced.
    fn pop(&mut self) -> Option<(usize, Source, Candidate<'a>)> {
        let Reverse((.., index)) = self.order.pop()?;
        let (source, _, next) = &mut self.streams[index];
        Some((index, *source, next.take()?))
    }

    fn advance(&mut self, index: usize) {
        let (source, candidates, next) = &mut self.streams[index];
        *next = candidates.next();
        if let Some(Candidate { order, .. }) = next {
            self.order.push(Reverse((order.staying, source.relation, *order, index)));
        }
    }
}
