//! Preemption by priority, and by reclaiming what other queues have borrowed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Candidate, Candidates, Goal, PreemptionReason, Search, Victim};
use crate::room::Room;
use crate::{Amount, PreemptionPolicy, QueueId, QuotaNodeId};

/// The order in which queues give up their holders.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// The preemptor's side of the tree is within its own quota, and this queue's is not.
    Debtor,
    /// Both sides would be borrowing.
    Rival,
    Own,
}

#[derive(Clone, Copy)]
struct Source {
    queue: QueueId,
    relation: Relation,
    /// The lowest cohort above both it and the preemptor.
    common: QuotaNodeId,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    WithinNominal,
    Borrowing,
}

impl<'a> Search<'a> {
    pub(super) fn classical(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let has_own = self.candidates(self.queue, goal).next().is_some();
        let may_borrow = self.spec().preemption.while_borrowing.is_some();
        let covered_at = self.covered_at(goal);
        // The usual case in a busy cohort, answered without looking at other queues.
        if !has_own && !may_borrow && covered_at.is_none() {
            return None;
        }

        let mut sources = self.other_queues(goal, covered_at);
        let is_full = |pair| !self.room.ledger.within_nominal(self.queue, pair, Amount::new(1));
        let attempts: &[Attempt] =
            if sources.is_empty() || (!may_borrow && goal.contested.iter().copied().any(is_full)) {
                &[Attempt::Borrowing]
            } else if !may_borrow && sources.iter().all(|it| it.relation != Relation::Debtor) {
                &[Attempt::WithinNominal, Attempt::Borrowing]
            } else {
                &[Attempt::Borrowing, Attempt::WithinNominal]
            };
        sources.push(Source {
            queue: self.queue,
            relation: Relation::Own,
            common: self.queue.into(),
        });
        attempts.iter().find_map(|attempt| self.attempt(goal, &sources, *attempt))
    }

    /// How many steps up, short of the root, a subtree's own quota covers the whole request.
    fn covered_at(&self, goal: Goal) -> Option<usize> {
        let ledger = &self.room.ledger;
        let covers = |step: &usize| {
            (goal.wanted.totals()).all(|(pair, amount)| {
                ledger.coverage(self.queue, pair, amount).nth(*step) == Some(true)
            })
        };
        (0..ledger.path(self.queue).count() - 1).find(covers)
    }

    fn borrows(&self, account: QuotaNodeId, goal: Goal) -> bool {
        goal.contested.iter().any(|pair| self.room.ledger.borrows(account, *pair))
    }

    /// Queues with a candidate that borrow, as does every cohort up to the one they share with us.
    fn other_queues(&self, goal: Goal, covered_at: Option<usize>) -> Vec<Source> {
        let mut sources = Vec::new();
        if self.spec().preemption.within_cohort == PreemptionPolicy::Nobody {
            return sources;
        }
        let ledger = &self.room.ledger;
        let path = ledger.path(self.queue);
        for (step, (ours, common)) in path.clone().zip(path.skip(1)).enumerate() {
            let is_owed = covered_at.is_some_and(|covered| covered <= step);
            let relation = if is_owed { Relation::Debtor } else { Relation::Rival };
            let mut pending: Vec<_> = ledger.children(common).filter(|it| *it != ours).collect();
            while let Some(account) = pending.pop() {
                if self.borrows(account, goal) {
                    pending.extend(ledger.children(account));
                    if let Some(queue) = ledger.as_queue(account)
                        && self.candidates(queue, goal).next().is_some()
                    {
                        sources.push(Source { queue, relation, common });
                    }
                }
            }
        }
        sources
    }

    /// The highest priority that a workload which will borrow may evict from a rival.
    fn max_rival_priority(&self) -> i64 {
        let below_ours = i64::from(self.place.priority.0) - 1;
        let policy = self.spec().preemption.while_borrowing;
        policy.map_or(i64::MIN, |policy| below_ours.min(policy.max_priority.into()))
    }

    fn attempt(
        &mut self,
        goal: Goal,
        sources: &[Source],
        kind: Attempt,
    ) -> Option<Vec<Victim<'a>>> {
        let is_enough = |room: &mut Room| {
            (kind == Attempt::Borrowing || room.within_nominal(goal.wanted))
                && room.fits(goal.wanted, goal.gang)
        };
        let max_rival = self.max_rival_priority();
        let mut merged = Merged::default();
        for source in sources {
            let mut candidates = self.candidates(source.queue, goal);
            if kind == Attempt::Borrowing && source.relation == Relation::Rival {
                candidates.max_priority = candidates.max_priority.min(max_rival);
            }
            merged.add(*source, candidates);
        }

        let mut taken = Vec::new();
        while let Some((index, source, candidate)) = merged.pop() {
            let mut below_common =
                self.room.ledger.path(source.queue).take_while(|it| *it != source.common);
            if !below_common.all(|account| self.borrows(account, goal)) {
                continue;
            }
            drop(below_common);
            merged.advance(index);
            self.room.vacate(candidate.admission);
            taken.push(candidate.on(match source.relation {
                Relation::Own => PreemptionReason::Priority,
                Relation::Rival if i64::from(candidate.exposure.priority) <= max_rival => {
                    PreemptionReason::ReclamationWhileBorrowing
                }
                _ => PreemptionReason::Reclamation,
            }));
            if is_enough(self.room) {
                break;
            }
        }
        self.conclude(taken, is_enough)
    }
}

/// The candidates of several queues as one sequence, read only as far as it is needed.
#[derive(Default)]
struct Merged<'a, 'g> {
    streams: Vec<(Source, Candidates<'a, 'g>, Option<Candidate<'a>>)>,
    order: BinaryHeap<Reverse<(bool, Relation, crate::queue::Exposure, usize)>>,
}

impl<'a, 'g> Merged<'a, 'g> {
    fn add(&mut self, source: Source, candidates: Candidates<'a, 'g>) {
        self.streams.push((source, candidates, None));
        self.advance(self.streams.len() - 1);
    }

    /// The stream that this comes from gives no more unless it is advanced.
    fn pop(&mut self) -> Option<(usize, Source, Candidate<'a>)> {
        let Reverse((.., index)) = self.order.pop()?;
        let (source, _, next) = &mut self.streams[index];
        Some((index, *source, next.take()?))
    }

    fn advance(&mut self, index: usize) {
        let (source, candidates, next) = &mut self.streams[index];
        *next = candidates.next();
        if let Some(Candidate { exposure, .. }) = next {
            self.order.push(Reverse((exposure.staying, source.relation, *exposure, index)));
        }
    }
}
