//! The order in which the heads of one cycle are committed.
//!
//! A head that has just evicted always goes first: otherwise its victim could win the room back.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::nominate::Head;
use crate::cache::Cache;
use crate::capacity::Capacity;
use crate::pending_queue::QueueKey;
use crate::{Policy, QuotaNodeId};

/// A head, and the path from the root down to its queue.
type HeadPath = (SmallVec<[QuotaNodeId; 4]>, usize);

/// Sorts heads in reverse, since they are taken from the end.
pub(super) fn sort_heads(heads: &mut [Head], policy: &Policy) {
    let key = |head: &Head| {
        (
            !head.head_state.goes_first,
            head.assignment.borrow_level,
            rank_among_queues(head.key, policy),
        )
    };
    heads.sort_unstable_by_key(|head| Reverse(key(head)));
}

fn rank_among_queues(key: QueueKey, policy: &Policy) -> QueueKey {
    if policy.orders_heads_by_age { QueueKey { priority: Reverse(0), ..key } } else { key }
}

/// Takes the next head to commit. Under fair sharing, that depends on the earlier ones.
pub(super) fn next_head(heads: &mut Vec<Head>, cache: &mut Cache) -> Option<Head> {
    let Cache { policy, capacity, .. } = cache;
    // The order matters only while one head can get in the way of another.
    if !policy.is_fair() || heads.len() < 2 || !heads.iter().any(|it| it.verdict.can_start()) {
        return heads.pop();
    }
    let preemptors_first = heads.iter().any(|head| head.head_state.goes_first);
    let mut paths: Vec<HeadPath> = (heads.iter().enumerate())
        .filter(|(_, head)| head.head_state.goes_first == preemptors_first)
        .map(|(index, head)| {
            let queue = head.assignment.admission.queue;
            let mut path: SmallVec<_> = capacity.ledger.path(queue).collect();
            path.reverse();
            (path, index)
        })
        .collect();
    paths.sort_unstable();
    let winner = tournament(capacity, policy, &paths, 1, heads)?;
    Some(heads.remove(winner))
}

/// The head that wins: each cohort promotes one of the heads that its children promote. A head is
/// judged by the child that it comes through, as if it were running.
fn tournament(
    capacity: &mut Capacity,
    policy: &Policy,
    paths: &[HeadPath],
    depth: usize,
    heads: &[Head],
) -> Option<usize> {
    if let [(_, only)] = paths {
        return Some(*only);
    }
    let promoted = paths.chunk_by(|a, b| a.0[depth] == b.0[depth]).filter_map(|branch| {
        let (child, index) =
            (branch[0].0[depth], tournament(capacity, policy, branch, depth + 1, heads)?);
        let Head { assignment, key, .. } = &heads[index];
        let rank = capacity.with(&assignment.admission, |capacity| {
            let mut wanted =
                assignment.admission.grants.iter().filter(|it| it.amount.is_positive());
            (
                !policy.orders_heads_by_share_only
                    && wanted.any(|it| capacity.ledger.borrows(child, it.flavor_resource)),
                capacity.ledger.share(child),
            )
        });
        Some((rank, rank_among_queues(*key, policy), index))
    });
    promoted.min().map(|(.., index)| index)
}
