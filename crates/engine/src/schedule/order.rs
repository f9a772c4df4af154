//! The order in which the heads of one cycle are committed.
//!
//! A head that has just evicted always goes first: otherwise its victim could win the room back. A head of a queue that
//! yields goes last.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::nominate::Head;
use crate::cache::Cache;
use crate::pending_queue::QueueKey;
use crate::{Policy, QueueId, QuotaNodeId, Share};

/// The heads that have yet to be committed, by their positions among all.
pub(super) struct CommitOrder {
    /// The heads that are in no tournament, sorted in reverse, since they are taken from the end.
    waiting: SmallVec<[usize; 8]>,
    /// Absent where shares do not decide.
    tournament: Option<Tournament>,
}

impl CommitOrder {
    pub fn new(heads: &[Head], cache: &Cache) -> Self {
        let policy = &cache.policy;
        let mut waiting: SmallVec<_> = (0..heads.len()).collect();
        waiting.sort_unstable_by_key(|index: &usize| {
            let head @ Head { assignment, key, .. } = &heads[*index];
            Reverse((
                precedence(head, cache),
                assignment.borrow_level,
                rank_among_queues(*key, policy),
            ))
        });
        // The order matters only if one head can get in the way of another.
        let is_by_share =
            policy.is_fair() && heads.len() > 1 && heads.iter().any(|it| it.verdict.can_start());
        Self { waiting, tournament: is_by_share.then(Tournament::default) }
    }

    /// Takes the next head to commit. Under fair sharing, that depends on the earlier ones.
    pub fn next(&mut self, heads: &[Head], cache: &Cache) -> Option<usize> {
        let Some(tournament) = &mut self.tournament else { return self.waiting.pop() };
        if let Some(winner) = tournament.pop(heads, cache) {
            return Some(winner);
        }
        let kind_of = |index: usize| precedence(&heads[index], cache);
        let kind = kind_of(*self.waiting.last()?);
        let from = self.waiting.partition_point(|it| kind_of(*it) != kind);
        *tournament = Tournament::new(self.waiting.drain(from..), heads, cache);
        tournament.pop(heads, cache)
    }
}

/// What ranks a head before anything else does. The least goes first.
#[inline]
fn precedence(head: &Head, cache: &Cache) -> (bool, bool) {
    (!head.head_state.goes_first, cache.spec(head.queue()).yields())
}

/// Run times order a queue, and not the heads of queues, of which only some may have that order.
fn rank_among_queues(key: QueueKey, policy: &Policy) -> QueueKey {
    let key = QueueKey { gpu_time: 0, ..key };
    if policy.orders_heads_by_age { QueueKey { priority: Reverse(0), ..key } } else { key }
}

/// Whether a head would borrow, the share that it would lead to, its rank, and its position.
type Entry = Reverse<(bool, Share, QueueKey, usize)>;

/// Each cohort promotes one of the heads that its children promote. A head is judged by the child that it comes through,
/// as if it were running. A commit changes usage only above its own queue, so only that path is played again.
#[derive(Default)]
struct Tournament {
    root: Option<QuotaNodeId>,
    entries: HashMap<QuotaNodeId, BinaryHeap<Entry>>,
    /// The queue of the last winner.
    last: Option<QueueId>,
}

impl Tournament {
    fn new(entrants: impl Iterator<Item = usize>, heads: &[Head], cache: &Cache) -> Self {
        let (ledger, mut new, mut cohorts) = (&cache.capacity.ledger, Self::default(), Vec::new());
        for index in entrants {
            let queue = heads[index].queue();
            new.root = ledger.root(queue);
            new.enter(queue.into(), index, heads, cache);
            let above = ledger.path(queue).skip(1);
            cohorts
                .extend(above.clone().zip((0..above.count()).rev()).map(|(it, depth)| (depth, it)));
        }
        cohorts.sort_unstable();
        cohorts.dedup();
        for (_, cohort) in cohorts.into_iter().rev() {
            new.promote(cohort, heads, cache);
        }
        new
    }

    fn pop(&mut self, heads: &[Head], cache: &Cache) -> Option<usize> {
        let above = |queue| cache.capacity.ledger.path(queue).skip(1);
        for cohort in self.last.take().into_iter().flat_map(above) {
            self.promote(cohort, heads, cache);
        }
        let winner = self.winner_of(self.root?)?;
        self.last = Some(heads[winner].queue());
        for cohort in above(heads[winner].queue()) {
            self.entries.get_mut(&cohort).and_then(BinaryHeap::pop);
        }
        Some(winner)
    }

    fn winner_of(&self, cohort: QuotaNodeId) -> Option<usize> {
        self.entries.get(&cohort)?.peek().map(|Reverse((.., index))| *index)
    }

    fn promote(&mut self, cohort: QuotaNodeId, heads: &[Head], cache: &Cache) {
        if let Some(winner) = self.winner_of(cohort) {
            self.enter(cohort, winner, heads, cache);
        }
    }

    /// Enters a head in the cohort above `child`.
    fn enter(&mut self, child: QuotaNodeId, index: usize, heads: &[Head], cache: &Cache) {
        let (ledger, Head { assignment, key, .. }) = (&cache.capacity.ledger, &heads[index]);
        let Some(cohort) = ledger.parent(child) else { return };
        let (borrows, share) = ledger.share_with(child, &assignment.admission);
        let borrows = borrows && !cache.policy.orders_heads_by_share_only;
        let entry = (borrows, share, rank_among_queues(*key, &cache.policy), index);
        self.entries.entry(cohort).or_default().push(Reverse(entry));
    }
}
