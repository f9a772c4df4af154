//! One scheduling cycle: take a head from each queue, nominate each against the same state, order
//! them, and commit them one at a time.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::commit::Commit;
use super::order::{next_head, sort_heads};
use super::{Rechecks, Round};
use crate::Engine;
use crate::queue::{CohortTree, Queue};

/// The most cycles in a row that may achieve nothing. Heads can keep changing flavor and never
/// repeat a state.
const MAX_IDLE_CYCLES: usize = 1024;

impl Engine {
    /// Runs one cycle, and returns whether the tree needs another.
    pub(super) fn cycle(&mut self, round: &mut Round) -> bool {
        let root = round.root;
        let tree = &mut self.trees[root.index()];
        let retry = std::mem::take(&mut tree.retry_due);
        if retry {
            tree.overrides.clear();
            round.cycles.has_retried = true;
        }
        let mut backlog = std::mem::take(&mut tree.backlog);

        let mut heads: Vec<_> = backlog.iter().filter_map(|it| self.nominate(root, *it)).collect();
        let mut commit = Commit::new(round);
        sort_heads(&mut heads);
        while let Some(head) = next_head(&mut heads, &self.policy, &mut self.capacity) {
            commit.head(self, head, heads.iter().any(|it| it.verdict.can_start()));
        }
        let (mut progress, victims) = commit.finish(self);

        // Inadmissible workloads are retried a cycle late, which gives preemptors, their victims
        // and strict heads the first try at freed room. Kueue does the same by waiting a second.
        let (mut any_ready, mut any_head_state) = (false, false);
        backlog.retain(|id| {
            let queue = &mut self.queues[id.index()];
            progress |= retry && queue.pending.retry();
            any_ready |= queue.spec.active && queue.pending.has_ready();
            any_head_state |= queue.head_state.is_some();
            queue.listed = queue.pending.len() > 0;
            queue.listed
        });
        let tree = &mut self.trees[root.index()];
        tree.backlog = backlog;
        if retry {
            tree.rechecks = Rechecks::default();
        }
        if progress {
            tree.idle_states.clear();
            (round.cycles.has_progressed, round.cycles.has_rested) = (true, false);
        }
        if !victims.is_empty() {
            for victim in victims {
                round.release(self, victim, false);
            }
            self.request_retry(root);
            return true;
        }
        let go_on = any_ready && (progress || (any_head_state && tree.is_new_state(&self.queues)));
        if !go_on && any_head_state {
            tree.come_to_rest(&mut self.queues);
            // Heads now begin at their first flavors, as they would in the next round.
            if !std::mem::replace(&mut round.cycles.has_rested, true) {
                tree.idle_states.clear();
                return true;
            }
        }
        go_on || self.recheck(root)
    }
}

impl CohortTree {
    /// Whether the heads are in a state that they have not been in since the last progress. With
    /// nothing started or evicted, only what they carry can make a cycle differ.
    fn is_new_state(&mut self, queues: &[Queue]) -> bool {
        let head_states =
            self.backlog.iter().filter_map(|id| queues[id.index()].head_state.as_ref());
        let state = head_states.fold(0, |state, head_state| {
            let carried = (&head_state.last_tried, head_state.goes_first, head_state.failures);
            FixedState::default().hash_one((state, head_state.workload, carried))
        });
        let is_new = !self.idle_states.contains(&state);
        self.idle_states.push(state);
        is_new && self.idle_states.len() < MAX_IDLE_CYCLES
    }

    /// Clears the heads' state, so that the next decision depends on nothing that a restart loses.
    fn come_to_rest(&self, queues: &mut [Queue]) {
        for id in &self.backlog {
            queues[id.index()].head_state = None;
        }
    }
}
