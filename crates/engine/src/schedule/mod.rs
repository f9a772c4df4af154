//! One scheduling cycle: take a head from each queue, nominate each against the same state, order
//! them, and commit them one at a time.

mod attempt;
mod commit;
mod need;
mod nominate;
mod order;
mod second_look;

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::{AccountId, Engine, Ground, QueueId, Second, WorkloadId};
use commit::Commit;
pub(crate) use nominate::{Applicant, Verdict};
pub(crate) use second_look::SecondLooks;

/// Ends the cycling of heads that keep changing flavor and never repeat a state.
const MAX_IDLE_CYCLES: usize = 1024;

/// The engine has already acted on each of these. The caller makes it so in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It now holds quota.
    Reserved(WorkloadId),
    /// It must stop. Its quota stays charged until the caller updates it.
    Evicted { victim: WorkloadId, preemptor: WorkloadId, ground: Ground },
    /// It was tried and has to wait. [`Engine::why_waiting`] says why.
    Tried(WorkloadId),
}

impl Engine {
    /// Whether another cycle could decide anything.
    pub fn cycle_due(&self) -> bool {
        self.due.iter().any(|root| !self.is_paused(*root))
    }

    /// No cycle runs in the trees of these queues, until others are named.
    pub fn pause(&mut self, queues: impl IntoIterator<Item = QueueId>) {
        self.paused = queues.into_iter().collect();
    }

    /// No cycle runs anywhere while this is set.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        self.is_blocked = is_blocked;
    }

    fn is_paused(&self, root: AccountId) -> bool {
        self.is_blocked
            || self.paused.iter().any(|queue| self.room.ledger.root(*queue) == Some(root))
    }

    /// Runs one cycle in each tree that needs one. Time must not run backwards.
    pub fn cycle(&mut self, now: Second, decisions: &mut Vec<Decision>) {
        for index in 0..self.due.len() {
            let root = self.due[index];
            if !self.is_paused(root) {
                self.trees[root.index()].cycle_due = self.cycle_tree(root, now, decisions);
            }
        }
        self.due.retain(|root| self.trees[root.index()].cycle_due);
    }

    /// Returns whether the tree needs another cycle.
    fn cycle_tree(&mut self, root: AccountId, now: Second, decisions: &mut Vec<Decision>) -> bool {
        let claimed_nodes = self.release_claimed_nodes(root);
        let tree = &mut self.trees[root.index()];
        let wake = std::mem::take(&mut tree.wake_due);
        let mut backlog = std::mem::take(&mut tree.backlog);

        let mut heads: Vec<_> = backlog.iter().filter_map(|it| self.nominate(root, *it)).collect();
        let mut commit = Commit::new(root, now, decisions);
        self.sort_heads(&mut heads);
        while let Some(head) = self.next_head(&mut heads) {
            commit.head(self, head, heads.iter().any(|it| it.verdict.can_start()));
        }
        let mut progress = commit.finish(self);

        // The parked are woken a cycle late, which gives preemptors, their victims and strict
        // heads the first try at freed room. Kueue does the same by waiting a second.
        let (mut any_ready, mut any_turn) = (false, false);
        backlog.retain(|id| {
            let queue = &mut self.queues[id.index()];
            progress |= wake && queue.line.wake();
            any_ready |= queue.spec.active && queue.line.has_ready();
            any_turn |= queue.turn.is_some();
            queue.listed = queue.line.len() > 0;
            queue.listed
        });
        let tree = &mut self.trees[root.index()];
        tree.backlog = backlog;
        if wake {
            tree.second_looks = SecondLooks::default();
        }
        if progress {
            tree.idle_states.clear();
        }
        let go_on = any_ready && (progress || (any_turn && self.is_new_state(root)));
        if !go_on && any_turn {
            self.come_to_rest(root);
        }
        let is_due = go_on || self.take_second_looks(root);
        self.hold_claimed_nodes(root, &claimed_nodes);
        is_due
    }

    /// With nothing reserved or evicted, only what the heads carry can make a cycle differ.
    fn is_new_state(&mut self, root: AccountId) -> bool {
        let tree = &mut self.trees[root.index()];
        let turns = tree.backlog.iter().filter_map(|id| self.queues[id.index()].turn.as_ref());
        let state = turns.fold(0, |state, turn| {
            let carried = (&turn.bookmarks, turn.claim.is_some(), turn.outrun, turn.failures);
            FixedState::default().hash_one((state, turn.workload, carried))
        });
        let is_new = !tree.idle_states.contains(&state);
        tree.idle_states.push(state);
        is_new && tree.idle_states.len() < MAX_IDLE_CYCLES
    }

    /// Only claims outlast a rest, so that the next decision depends on nothing a restart loses.
    fn come_to_rest(&mut self, root: AccountId) {
        for id in &self.trees[root.index()].backlog {
            self.queues[id.index()].turn.take_if(|turn| turn.claim.is_none());
        }
    }
}
