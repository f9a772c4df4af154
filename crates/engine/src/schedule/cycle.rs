//! One scheduling cycle: take a head from each queue, nominate each against the same state, order
//! them, and commit them one at a time.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::commit::{Commit, Committed};
use super::skip::NextHeads;
use super::{Round, until};

/// The most cycles in a row that may achieve nothing. Heads can keep changing flavor and never
/// repeat a state.
const MAX_IDLE_CYCLES: usize = 1024;

/// The cycles of one round, with what they have done so far.
#[derive(Default)]
pub(super) struct Cycles {
    /// Under fair sharing, someone has started on borrowed quota.
    has_new_shares: bool,
    has_retried: bool,
    has_progressed: bool,
    /// The cycles have come to rest once, and achieved nothing since.
    has_rested: bool,
    /// The cache's generation in which the heads of strict queues were last tried from their first flavors, and failed.
    strict_heads_failed_in: Option<u64>,
}

impl Cycles {
    pub fn has_progressed(&self) -> bool {
        self.has_progressed
    }

    /// Runs one cycle, and returns whether the tree needs another.
    pub fn run_one(&mut self, round: &mut Round) -> bool {
        let retry = round.tree.take_retry();

        if retry {
            round.tree.overrides.clear();
            self.has_retried = true;
        }
        let generation = Some(round.cache.generation);
        let next = NextHeads::look_at(round, retry, self.strict_heads_failed_in == generation);
        let (heads, has_skipped) =
            if next.skip_cycles(round, retry) { (Vec::new(), true) } else { next.nominate(round) };
        if !heads.is_empty() {
            let have_failed = heads.iter().all(|head| {
                let is_strict = round.cache.spec(head.queue()).strict_fifo;
                !head.verdict.can_start() && (!is_strict || head.head_state.last_tried.is_empty())
            });
            self.strict_heads_failed_in = generation.filter(|_| have_failed);
        }
        let Committed { victims, mut progress, has_new_shares } = Commit::new(round).all(heads);
        progress |= has_skipped;
        self.has_new_shares |= has_new_shares;

        // Inadmissible workloads are retried a cycle late, which gives preemptors, their victims
        // and strict heads the first try at freed room. Kueue does the same by waiting a second.
        if retry {
            progress |= round.tree.retry(&mut round.cache.queues);
        }
        round.tree.prune(&mut round.cache.queues);
        let mut ready = round.tree.ready().iter().map(|id| &round.cache.queues[id.index()]);
        let any_ready = ready.clone().any(|it| it.spec.active && it.pending.has_ready());
        let any_head_state = ready.any(|it| it.head_state.is_some());
        if progress {
            round.idle_states.clear();
            (self.has_progressed, self.has_rested) = (true, false);
        }
        if !victims.is_empty() {
            for victim in victims {
                round.release(victim, false);
            }
            round.request_retry();
            return true;
        }
        let go_on = any_ready && (progress || (any_head_state && is_new_state(round)));
        if !go_on && any_head_state {
            come_to_rest(round);
            // Heads now begin at their first flavors, as they would in the next round.
            if !std::mem::replace(&mut self.has_rested, true) {
                round.idle_states.clear();
                return true;
            }
        }
        go_on || until::recheck(round)
    }

    /// Requests a retry if shares have changed: a queue that has just borrowed more may have to
    /// give to one that failed against it before. Like Kueue, a round does not retry twice for
    /// that.
    pub fn retry_if_shares_changed(&self, round: &mut Round) -> bool {
        let is_due = self.has_new_shares && !self.has_retried;
        if is_due {
            round.request_retry();
        }
        is_due
    }
}

/// Whether the heads are in a state that they have not been in since the last progress. With
/// nothing started or evicted, only what they carry can make a cycle differ.
fn is_new_state(round: &mut Round) -> bool {
    let queues = round.tree.ready().iter().map(|id| &round.cache.queues[id.index()]);
    let state = queues.filter_map(|it| it.head_state.as_ref()).fold(0, |state, head_state| {
        let carried = (&head_state.last_tried, head_state.goes_first, head_state.failures);
        FixedState::default().hash_one((state, head_state.workload, carried))
    });
    let is_new = !round.idle_states.contains(&state);
    round.idle_states.push(state);
    is_new && round.idle_states.len() < MAX_IDLE_CYCLES
}

/// Clears the heads' state, so that the next decision depends on nothing that a restart loses.
fn come_to_rest(round: &mut Round) {
    for id in round.tree.ready() {
        round.cache.queues[id.index()].head_state = None;
    }
}
