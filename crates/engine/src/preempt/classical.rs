//! Preemption by priority, and by reclaiming what other queues have borrowed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::borrowers::InOrder;
use super::{Candidate, Candidates, Goal, PreemptionReason, Search, Victim};
use crate::cache::VictimOrder;
use crate::capacity::Capacity;
use crate::placement::PlacementRequest;
use crate::{Amount, QueueId, QuotaNodeId};

/// How a queue relates to the preemptor, in the order in which queues give up their holders.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// The preemptor's side of the tree is within its own quota, and this queue's is not.
    Borrower,
    /// Both sides of the tree would be borrowing.
    BothBorrowing,
    Own,
}

/// The queues whose paths part from the preemptor's at one cohort, or else its own queue.
#[derive(Clone, Copy)]
struct Source {
    relation: Relation,
    /// The lowest cohort above both these queues and the preemptor.
    common: QuotaNodeId,
    /// The child of `common` that the preemptor is under.
    ours: QuotaNodeId,
    max_priority: i64,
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
        let covered_at = self.capacity.ledger.covered_at(goal.wanted);
        // This is the usual case in a busy cohort, and needs no look at other queues.
        if !has_own && !may_borrow && covered_at.is_none() {
            return None;
        }

        let is_full = |flavor_resource| {
            !self.capacity.ledger.within_nominal(self.queue, flavor_resource, Amount::new(1))
        };
        let has_candidate = |relation| {
            let mut sources = self.other_sources(covered_at).filter(|it| it.relation == relation);
            sources.any(|it| self.has_candidate(it, goal))
        };
        let passes: &[Pass] = if !may_borrow && goal.contested.iter().copied().any(is_full) {
            &[Pass::Borrowing]
        } else if has_candidate(Relation::Borrower) {
            &[Pass::Borrowing, Pass::WithinNominal]
        } else if !has_candidate(Relation::BothBorrowing) {
            &[Pass::Borrowing]
        } else if may_borrow {
            &[Pass::Borrowing, Pass::WithinNominal]
        } else {
            &[Pass::WithinNominal, Pass::Borrowing]
        };
        passes.iter().find_map(|pass| match pass {
            Pass::WithinNominal => self.within_nominal(goal, covered_at),
            Pass::Borrowing => self.pass(goal, covered_at, *pass, true),
        })
    }

    /// One source for each cohort above the preemptor, if it may reclaim at all.
    fn other_sources(&self, covered_at: Option<usize>) -> impl Iterator<Item = Source> {
        let max_priority = self.spec().preemption.within_cohort.max_priority(self.key);
        self.capacity.ledger.edges(self.queue).enumerate().map_while(move |(step, edge)| {
            let can_reclaim = covered_at.is_some_and(|covered| covered <= step);
            let relation = if can_reclaim { Relation::Borrower } else { Relation::BothBorrowing };
            Some(Source { relation, ours: edge.0, common: edge.1, max_priority: max_priority? })
        })
    }

    /// Whether a queue of the source has a candidate and borrows, as does every cohort up to the common one.
    fn has_candidate(&self, source: Source, goal: Goal) -> bool {
        let ledger = &self.capacity.ledger;
        let gives = |node| {
            self.borrows(node, goal)
                && ledger.as_queue(node).is_none_or(|it| self.candidates(it, goal).next().is_some())
        };
        let edge = (source.ours, source.common);
        self.borrowers.first(edge, source.max_priority, ledger, &gives).is_some()
    }

    /// The pass that leaves the queue within its nominal quota.
    ///
    /// Only the queue's own victims can bring that about, and they come last. So the pass would take every candidate of
    /// the cohort, only to spare most of them again. Finding the queue's own first gives the same victims, provided that
    /// a further victim never does harm.
    fn within_nominal(&mut self, goal: Goal, covered_at: Option<usize>) -> Option<Vec<Victim<'a>>> {
        let is_within = |capacity: &mut Capacity| capacity.within_nominal(goal.wanted);
        let mut candidates = self.candidates(self.queue, goal).peekable();
        if !is_within(self.capacity)
            && candidates.peek().is_none_or(|it| it.order.staying)
            && goal.request.is_none_or(PlacementRequest::is_simple)
        {
            let mut own = Vec::new();
            while !is_within(self.capacity)
                && let Some(candidate) = candidates.next()
            {
                self.capacity.vacate(candidate.admission);
                own.push(candidate.into_victim(PreemptionReason::Priority));
            }
            let own = self.minimize(own, is_within)?;
            own.iter().for_each(|it| self.capacity.vacate(it.admission));
            let others = match self.capacity.fits(goal.wanted, goal.request) {
                true => Some(Vec::new()),
                false => self.pass(goal, covered_at, Pass::WithinNominal, false),
            };
            own.iter().for_each(|it| self.capacity.occupy(it.admission));
            if let Some(others) = others {
                return Some([others, own].concat());
            }
        }
        self.pass(goal, covered_at, Pass::WithinNominal, true)
    }

    fn pass(
        &mut self,
        goal: Goal,
        covered_at: Option<usize>,
        kind: Pass,
        takes_own: bool,
    ) -> Option<Vec<Victim<'a>>> {
        let is_enough = |capacity: &mut Capacity| {
            (kind == Pass::Borrowing || capacity.within_nominal(goal.wanted))
                && capacity.fits(goal.wanted, goal.request)
        };
        let max_while_borrowing = self.spec().preemption.max_priority_while_borrowing(self.key);
        let (mut merged, own) = (Merged::default(), self.queue.into());
        let source =
            Source { relation: Relation::Own, common: own, ours: own, max_priority: i64::MAX };
        if takes_own {
            merged.add_queue(source, self.queue, self, goal);
        }
        for mut source in self.other_sources(covered_at) {
            if kind == Pass::Borrowing && source.relation == Relation::BothBorrowing {
                source.max_priority = source.max_priority.min(max_while_borrowing);
            }
            merged.add_cohort(source, source.common, self, goal);
        }

        let mut taken = Vec::new();
        while let Some((index, source, candidate)) = merged.pop(self, goal) {
            let path = self.capacity.ledger.path(candidate.admission.queue);
            if !path.take_while(|it| *it != source.common).all(|it| self.borrows(it, goal)) {
                continue;
            }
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

/// Something that gives candidates in victim order, with the next that it gives.
enum Stream<'a, 'g> {
    Holders(Candidates<'a, 'g>, Option<Candidate<'a>>),
    /// The queues of one cohort whose holders have not been looked at yet.
    Queues(InOrder<'a>, Option<QueueId>),
}

/// The candidates of several queues as one sequence, read only as far as it is needed.
#[derive(Default)]
struct Merged<'a, 'g> {
    streams: Vec<(Source, Stream<'a, 'g>)>,
    order: BinaryHeap<Reverse<(bool, Relation, VictimOrder, usize)>>,
}

impl<'a, 'g> Merged<'a, 'g> {
    fn add_queue(&mut self, source: Source, queue: QueueId, search: &Search<'a>, goal: Goal<'g>) {
        let mut candidates = search.candidates(queue, goal);
        candidates.max_priority = candidates.max_priority.min(source.max_priority);
        self.streams.push((source, Stream::Holders(candidates, None)));
        self.advance(self.streams.len() - 1);
    }

    fn add_cohort(&mut self, source: Source, id: QuotaNodeId, search: &Search<'a>, goal: Goal<'g>) {
        for &(_, child) in search.borrowers.of(id).take_while(|it| it.0.first_holder.is_none()) {
            if child != source.ours && search.borrows(child, goal) {
                self.add_cohort(source, child, search, goal);
            }
        }
        self.streams.push((source, Stream::Queues(search.borrowers.of(id), None)));
        self.advance(self.streams.len() - 1);
    }

    /// Takes the next candidate. Its stream gives no more unless it is advanced.
    fn pop(
        &mut self,
        search: &Search<'a>,
        goal: Goal<'g>,
    ) -> Option<(usize, Source, Candidate<'a>)> {
        loop {
            let Reverse((.., index)) = self.order.pop()?;
            match self.streams[index] {
                (source, Stream::Holders(_, next)) => return Some((index, source, next?)),
                (source, Stream::Queues(_, next)) => {
                    if let Some(queue) = next.filter(|it| search.borrows((*it).into(), goal)) {
                        self.add_queue(source, queue, search, goal);
                    }
                    self.advance(index);
                }
            }
        }
    }

    fn advance(&mut self, index: usize) {
        let (source, stream) = &mut self.streams[index];
        let order = match stream {
            Stream::Holders(candidates, next) => {
                *next = candidates.next();
                next.map(|it| it.order)
            }
            Stream::Queues(borrowers, next) => {
                let mut borrowers = borrowers.take_while(|it| it.0.may_have(source.max_priority));
                borrowers.find_map(|&(rank, node)| {
                    *next = Some(QueueId(node.0));
                    rank.first_holder.filter(|_| node != source.ours)
                })
            }
        };
        self.order.extend(order.map(|it| Reverse((it.staying, source.relation, it, index))));
    }
}
