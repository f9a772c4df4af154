//! One scheduling cycle: take a head from each queue, nominate each against the same state, order
//! them, and commit them one at a time.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::commit::Commit;
use super::{Round, SecondLooks};
use crate::{Engine, QuotaNodeId};

/// Ends the cycling of heads that keep changing flavor and never repeat a state.
const MAX_IDLE_CYCLES: usize = 1024;

impl Engine {
    /// Returns whether the tree needs another cycle.
    pub(super) fn cycle(&mut self, round: &mut Round) -> bool {
        let root = round.root;
        let tree = &mut self.trees[root.index()];
        let wake = std::mem::take(&mut tree.wake_due);
        if wake {
            tree.owners.clear();
            round.cycles.has_woken = true;
        }
        let mut backlog = std::mem::take(&mut tree.backlog);

        let mut heads: Vec<_> = backlog.iter().filter_map(|it| self.nominate(root, *it)).collect();
        let mut commit = Commit::new(round);
        self.sort_heads(&mut heads);
        while let Some(head) = self.next_head(&mut heads) {
            commit.head(self, head, heads.iter().any(|it| it.verdict.can_start()));
        }
        let (mut progress, victims) = commit.finish(self);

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
            (round.cycles.has_progressed, round.cycles.has_rested) = (true, false);
        }
        if !victims.is_empty() {
            victims.into_iter().for_each(|victim| round.release(self, victim, false));
            self.stir(root, true);
            return true;
        }
        let go_on = any_ready && (progress || (any_turn && self.is_new_state(root)));
        if !go_on && any_turn {
            self.come_to_rest(root);
            // Heads now begin at their first flavors, as they would in the next round.
            if !std::mem::replace(&mut round.cycles.has_rested, true) {
                self.trees[root.index()].idle_states.clear();
                return true;
            }
        }
        go_on || self.take_second_looks(root)
    }

    /// With nothing reserved or evicted, only what the heads carry can make a cycle differ.
    fn is_new_state(&mut self, root: QuotaNodeId) -> bool {
        let tree = &mut self.trees[root.index()];
        let turns = tree.backlog.iter().filter_map(|id| self.queues[id.index()].turn.as_ref());
        let state = turns.fold(0, |state, turn| {
            let carried = (&turn.bookmarks, turn.goes_first, turn.failures);
            FixedState::default().hash_one((state, turn.workload, carried))
        });
        let is_new = !tree.idle_states.contains(&state);
        tree.idle_states.push(state);
        is_new && tree.idle_states.len() < MAX_IDLE_CYCLES
    }

    /// No turn outlasts a rest, so that the next decision depends on nothing a restart loses.
    fn come_to_rest(&mut self, root: QuotaNodeId) {
        for id in &self.trees[root.index()].backlog {
            self.queues[id.index()].turn = None;
        }
    }
}
