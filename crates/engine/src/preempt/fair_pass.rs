//! One pass of fair preemption. It descends from the root again and again, at each cohort to the child with the highest
//! share, and takes a victim from the queue that it comes to.
//!
//! No strategy takes from a share below the preemptor's. So children are looked at in the order of their shares, and
//! those below it not at all.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::borrowers::{InOrder, Rank};
use super::{Candidate, Candidates, Goal, PreemptionReason, Search, Victim};
use crate::cache::VictimOrder;
use crate::work::count_steps;
use crate::{FairStrategy, FlavorResource, PreemptionPolicy, QueueId, QuotaNodeId, Share};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PassKind {
    First,
    /// Each queue offers only the first candidate that it has left.
    OneTryEach,
    /// Each queue offers all that it has left, in victim order even if it ranks LocalQueues.
    Repeat,
}

pub(super) struct FairPass<'p, 'a, 'g> {
    pub search: &'p mut Search<'a>,
    pub goal: Goal<'g>,
    pub ours: &'p [QuotaNodeId],
    pub covered_at: usize,
    pub kind: PassKind,
    pub strategy: FairStrategy,
    pub taken: &'p mut Vec<Victim<'a>>,
    /// How many of `taken` are from earlier passes.
    pub earlier: usize,
}

/// Where a quota node is, as seen from the preemptor's path.
#[derive(Clone, Copy)]
enum Side {
    /// On the path, at this depth.
    Ours(usize),
    /// At or under `top`, which is a sibling of the path's node at this depth.
    Theirs { depth: usize, top: QuotaNodeId },
}

/// A queue or a cohort that may have victims left.
struct Target<'a, 'g> {
    node: QuotaNodeId,
    side: Side,
    contents: Contents<'a, 'g>,
}

enum Contents<'a, 'g> {
    Queue { next: Candidate<'a>, rest: Candidates<'a, 'g> },
    Cohort(Children<'a, 'g>),
}

struct Children<'a, 'g> {
    /// The targets, sorted in reverse. A cohort's rank has no tie-break.
    opened: SmallVec<[(TargetRank, Box<Target<'a, 'g>>); 2]>,
    /// The other borrowers, as they ranked before the search. They can only have fallen since.
    unopened: InOrder<'a>,
    first_unopened: Option<&'a (Rank, QuotaNodeId)>,
}

/// A candidate's rank among those of queues with equal shares. The preemptor's own come last.
type TieBreak = (bool, bool, VictimOrder);

/// The highest share gives first, then a cohort before a queue, and then the one with the first candidate.
type TargetRank = (Reverse<Share>, Option<TieBreak>);

impl<'a, 'g> FairPass<'_, 'a, 'g> {
    /// Returns whether the victims are enough.
    pub fn run(mut self) -> bool {
        let (wanted, request) = (self.goal.wanted, self.goal.request);
        let Some(mut root) = self.open(self.ours[0], Side::Ours(0)) else { return false };
        loop {
            let (before, has_more) = (self.taken.len(), self.visit(&mut root, false));
            if self.taken.len() > before
                && self.search.capacity.without([wanted], |it| it.fits(wanted, request))
            {
                return true;
            }
            if !has_more {
                return false;
            }
        }
    }

    /// Takes at most one victim from under a target. Returns whether it may have more. `is_tied` says that a cohort on the way
    /// here has won a tie-break.
    fn visit(&mut self, target: &mut Target<'a, 'g>, is_tied: bool) -> bool {
        count_steps(1);
        let has_more = match &mut target.contents {
            Contents::Queue { next, rest } => self.take_from(target.side, next, rest),
            Contents::Cohort(children) => {
                let Some(from) = self.open_highest(children, target.side) else { return false };
                let (count, tied) = (children.opened.len(), &children.opened[from..]);
                // Refusing them one by one changes nothing but a tie-break above, and gives no victim.
                if !is_tied && tied.iter().all(|(_, it)| self.is_out_of_reach(it.side)) {
                    children.opened.truncate(from);
                    return true;
                }
                // Only cohorts can tie. One with no candidate at all comes first, and is dropped when it is visited.
                let ranks = tied.iter().map(|(_, it)| self.first_candidate(it, None)).zip(from..);
                let index =
                    if from + 1 == count { from } else { ranks.min().map_or(from, |it| it.1) };
                let mut child = children.opened.remove(index).1;
                if self.visit(&mut child, is_tied || from + 1 < count) {
                    self.add(children, child);
                }
                true
            }
        };
        let ledger = &self.search.capacity.ledger;
        has_more && (matches!(target.side, Side::Ours(_)) || ledger.borrows_anything(target.node))
    }

    /// Takes a queue's first candidate that the strategy allows, and returns whether it has others after that. Shares are
    /// compared just below the cohort where the two paths part.
    fn take_from(
        &mut self,
        side: Side,
        next: &mut Candidate<'a>,
        rest: &mut Candidates<'a, 'g>,
    ) -> bool {
        let reason = match side {
            Side::Ours(_) => PreemptionReason::Priority,
            Side::Theirs { depth, .. } if depth <= self.covered_at => PreemptionReason::Reclamation,
            Side::Theirs { depth, top } => {
                let ledger = &self.search.capacity.ledger;
                let mine = ledger.share(self.ours[depth]);
                match self.strategy {
                    FairStrategy::BelowInitialShare if mine < ledger.share(top) => {}
                    FairStrategy::BelowInitialShare => return false,
                    FairStrategy::AtMostFinalShare => {
                        while mine > ledger.share_without(top, next.admission) {
                            if !self.advance(next, rest) {
                                return false;
                            }
                        }
                    }
                }
                PreemptionReason::FairSharing
            }
        };
        self.search.capacity.vacate(next.admission);
        self.taken.push(next.into_victim(reason));
        self.advance(next, rest)
    }

    /// Moves on to a queue's next candidate, and returns whether there is one.
    fn advance(&self, next: &mut Candidate<'a>, rest: &mut Candidates<'a, 'g>) -> bool {
        self.kind != PassKind::OneTryEach && self.first_left(rest).map(|it| *next = it).is_some()
    }

    fn first_left(&self, candidates: &mut Candidates<'a, 'g>) -> Option<Candidate<'a>> {
        let taken = &self.taken[..self.earlier];
        candidates.find(|candidate| taken.iter().all(|it| it.id != candidate.order.id()))
    }

    /// Opens children until those with the best rank are known, and returns where they begin in the list.
    fn open_highest(&self, children: &mut Children<'a, 'g>, side: Side) -> Option<usize> {
        let least = match side {
            Side::Ours(depth) if depth >= self.covered_at => {
                Some(self.search.capacity.ledger.share(self.ours[depth + 1]))
            }
            _ => None,
        };
        let has_ours = children.opened.iter().any(|(_, it)| matches!(it.side, Side::Ours(_)));
        let may_give = |share: Share| match least {
            // Many queues can have the preemptor's share. It can still fall only if its own side has victims.
            Some(least) if share == least => has_ours || self.may_take_from_equal(),
            _ => Some(share) > least,
        };
        while let Some((Rank { share: Some(share), first_holder }, _)) = children.first_unopened
            && may_give(share.0)
            && children.opened.last().is_none_or(|(best, _)| {
                (*share, first_holder.map(|it| (it.staying, false, it))) <= *best
            })
        {
            self.open_next(children, side);
        }
        let best = children.opened.last().map(|it| it.0).filter(|(it, _)| may_give(it.0))?;
        Some(children.opened.partition_point(|(rank, _)| *rank > best))
    }

    fn may_take_from_equal(&self) -> bool {
        self.strategy == FairStrategy::AtMostFinalShare
            && !self
                .search
                .borrowers
                .does_every_victim_lower_shares(self.ours[0], &self.search.capacity.ledger)
    }

    /// The first of the candidates under a target, or `first` if that comes before them.
    fn first_candidate(
        &self,
        target: &Target<'a, 'g>,
        mut first: Option<TieBreak>,
    ) -> Option<TieBreak> {
        count_steps(1);
        let Contents::Cohort(children) = &target.contents else {
            return earlier(first, target.tie_break());
        };
        for (_, child) in &children.opened {
            first = self.first_candidate(child, first);
        }
        let unopened = children.first_unopened.into_iter().chain(children.unopened.clone());
        unopened
            .fold(first, |first, child| self.first_unopened_candidate(child, target.side, first))
    }

    /// The same for a borrower that has not been opened. It stays so, since a tie-break concerns many that give nothing.
    fn first_unopened_candidate(
        &self,
        (rank, node): &(Rank, QuotaNodeId),
        parent: Side,
        first: Option<TieBreak>,
    ) -> Option<TieBreak> {
        count_steps(1);
        if rank.first_holder.zip(first).is_some_and(|(it, first)| (it.staying, false, it) >= first)
        {
            return first;
        }
        let Some(side) = self.side_if_owing(*node, parent) else { return first };
        let Some(queue) = self.search.capacity.ledger.as_queue(*node) else {
            return self
                .search
                .borrowers
                .of(*node)
                .fold(first, |first, child| self.first_unopened_candidate(child, side, first));
        };
        let own = self.candidates(queue, side).as_mut().and_then(|it| self.first_left(it));
        earlier(first, own.map(|it| (it.order.staying, false, it.order)))
    }

    fn add(&self, children: &mut Children<'a, 'g>, child: Box<Target<'a, 'g>>) {
        let rank = (Reverse(self.search.capacity.ledger.share(child.node)), child.tie_break());
        let at = children.opened.partition_point(|(other, _)| *other > rank);
        children.opened.insert(at, (rank, child));
    }

    fn open_next(&self, children: &mut Children<'a, 'g>, side: Side) {
        let first = std::mem::replace(&mut children.first_unopened, children.unopened.next());
        if let Some((_, node)) = first
            && let Some(side) = self.side_if_owing(*node, side)
            && let Some(child) = self.open(*node, side)
        {
            self.add(children, child);
        }
    }

    /// Where a borrower is, unless it is on the preemptor's path or owes nothing.
    fn side_if_owing(&self, node: QuotaNodeId, parent: Side) -> Option<Side> {
        let ledger = &self.search.capacity.ledger;
        let side = match parent {
            Side::Ours(depth) if node == self.ours[depth + 1] => return None,
            Side::Ours(depth) => Side::Theirs { depth: depth + 1, top: node },
            theirs => theirs,
        };
        // A cohort within its own quota of what is contested owes nothing, whatever its share. That is judged as it was
        // before the search.
        let has_given = |it: &Victim| ledger.path(it.admission.queue).any(|it| it == node);
        let owes = self.search.borrows(node, self.goal)
            || (ledger.borrows_anything(node) && self.taken[..self.earlier].iter().any(has_given));
        owes.then_some(side)
    }

    /// Whether the strategy is sure to refuse every candidate of a target, as shares stand.
    fn is_out_of_reach(&self, side: Side) -> bool {
        let Side::Theirs { depth, top } = side else { return false };
        let ledger = &self.search.capacity.ledger;
        let mine = || ledger.share(self.ours[depth]);
        let falls_below = |it: &FlavorResource| {
            let least = self.search.borrowers.least_grant(*it);
            least.is_none_or(|least| ledger.most_share_without(top, *it, least) < mine())
        };
        depth > self.covered_at
            && match self.strategy {
                FairStrategy::BelowInitialShare => mine() >= ledger.share(top),
                FairStrategy::AtMostFinalShare => self.goal.contested.iter().all(falls_below),
            }
    }

    fn open(&self, node: QuotaNodeId, side: Side) -> Option<Box<Target<'a, 'g>>> {
        let ledger = &self.search.capacity.ledger;
        let contents = match ledger.as_queue(node) {
            Some(queue) => {
                let mut rest = self.candidates(queue, side)?;
                Contents::Queue { next: self.first_left(&mut rest)?, rest }
            }
            None => {
                let mut unopened = match self.search.spec().preemption.within_cohort {
                    PreemptionPolicy::Nobody => InOrder::default(),
                    _ => self.search.borrowers.of(node),
                };
                let mut children =
                    Children { opened: SmallVec::new(), first_unopened: unopened.next(), unopened };
                if let Side::Ours(depth) = side
                    && let Some(ours) = self.open(self.ours[depth + 1], Side::Ours(depth + 1))
                {
                    self.add(&mut children, ours);
                }
                Contents::Cohort(children)
            }
        };
        Some(Box::new(Target { node, side, contents }))
    }

    fn candidates(&self, queue: QueueId, side: Side) -> Option<Candidates<'a, 'g>> {
        let is_judged = matches!(side, Side::Theirs { depth, .. } if depth > self.covered_at);
        match self.kind {
            // The first pass has taken all that needs no strategy.
            PassKind::OneTryEach | PassKind::Repeat if !is_judged => None,
            PassKind::Repeat => Some(self.search.in_victim_order(queue, self.goal)),
            _ => Some(self.search.candidates(queue, self.goal)),
        }
    }
}

impl Target<'_, '_> {
    fn tie_break(&self) -> Option<TieBreak> {
        let Contents::Queue { next, .. } = &self.contents else { return None };
        Some((next.order.staying, matches!(self.side, Side::Ours(_)), next.order))
    }
}

fn earlier(a: Option<TieBreak>, b: Option<TieBreak>) -> Option<TieBreak> {
    b.filter(|b| a.is_none_or(|a| *b < a)).or(a)
}
