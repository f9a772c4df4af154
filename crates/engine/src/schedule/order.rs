//! The order in which the heads of one cycle are committed.
//!
//! A head that has just evicted always goes first: otherwise its victim could win the room back.

use smallvec::SmallVec;

use super::nominate::Head;
use crate::{Engine, QuotaNodeId};

/// A head, and the path from the root down to its queue.
type Entrant = (SmallVec<[QuotaNodeId; 4]>, usize);

impl Engine {
    /// Sorts in reverse, since heads are taken from the end.
    pub(super) fn sort_heads(&self, heads: &mut [Head]) {
        let key = |head: &Head| (!head.turn.goes_first, head.assignment.level, head.place);
        heads.sort_unstable_by_key(|head| std::cmp::Reverse(key(head)));
    }

    pub(super) fn next_head(&mut self, heads: &mut Vec<Head>) -> Option<Head> {
        // The order matters only while one head can get in the way of another.
        if !self.policy.is_fair()
            || heads.len() < 2
            || !heads.iter().any(|it| it.verdict.can_start())
        {
            return heads.pop();
        }
        let preemptors_first = heads.iter().any(|head| head.turn.goes_first);
        let mut entrants: Vec<Entrant> = (heads.iter().enumerate())
            .filter(|(_, head)| head.turn.goes_first == preemptors_first)
            .map(|(index, head)| {
                let queue = head.assignment.admission.queue;
                let mut path: SmallVec<_> = self.room.ledger.path(queue).collect();
                path.reverse();
                (path, index)
            })
            .collect();
        entrants.sort_unstable();
        let winner = self.knockout(&entrants, 1, heads)?;
        Some(heads.remove(winner))
    }

    /// Each cohort promotes one of the heads that its children promote. A head is judged by the
    /// child that it comes through, as if it were running.
    fn knockout(&mut self, entrants: &[Entrant], depth: usize, heads: &[Head]) -> Option<usize> {
        if let [(_, only)] = entrants {
            return Some(*only);
        }
        let promoted = entrants.chunk_by(|a, b| a.0[depth] == b.0[depth]).filter_map(|branch| {
            let (child, index) = (branch[0].0[depth], self.knockout(branch, depth + 1, heads)?);
            let Head { assignment, place, .. } = &heads[index];
            let standing = self.room.with(&assignment.admission, |room| {
                let mut wanted =
                    assignment.admission.grants.iter().filter(|it| it.amount.is_positive());
                (
                    wanted.any(|it| room.ledger.borrows(child, it.flavor_resource)),
                    room.ledger.share(child),
                )
            });
            Some((standing, *place, index))
        });
        promoted.min().map(|(.., index)| index)
    }
}
