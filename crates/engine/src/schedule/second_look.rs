//! Waking those whose reason to wait has lapsed although no room was freed.
//!
//! Kueue leaves them until something finishes. They are looked at last, when their tree is at
//! rest, and woken only if they can start, which changes none of its other decisions.

use std::collections::{BTreeMap, BTreeSet};

use super::nominate::{Applicant, Verdict};
use crate::line::Place;
use crate::{Engine, QueueId, QuotaNodeId, Second, Shape};

/// How long nodes stay empty for a stuck head. Kueue leaves them until something finishes.
const NODE_HOLD_SECONDS: i64 = 60;

/// Why a workload may have been parked too soon.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    /// Its last attempt began after a flavor that it had lost, and that may have room now.
    SkippedFlavors,
    /// It may not evict those in its way. That can change when they borrow or use up its quota,
    /// and when a ban ends.
    NoGround,
    /// The nodes that it chose were held for a head that could not start.
    HeldNodes,
}

/// When each tree's held nodes are offered again.
#[derive(Clone, Default)]
pub(crate) struct NodeHolds(BTreeSet<(Second, QuotaNodeId)>);

impl NodeHolds {
    pub fn begin(&mut self, root: QuotaNodeId, now: Second) {
        self.0.insert((Second(now.0.saturating_add(NODE_HOLD_SECONDS)), root));
    }
}

/// Each speaks for its look-alikes, so it is kept even if that workload is edited.
#[derive(Clone, Default)]
pub(crate) struct SecondLooks {
    parked: BTreeMap<Place, (QueueId, Shape, Doubt)>,
    is_due: bool,
}

impl SecondLooks {
    /// Returns whether it is the first mark. Only that asks for a look, or a head that is always
    /// outrun would never rest.
    pub fn mark(&mut self, place: Place, queue: QueueId, shape: &Shape, doubt: Doubt) -> bool {
        let is_new = self.parked.insert(place, (queue, shape.clone(), doubt)).is_none();
        self.is_due |= is_new && doubt == Doubt::SkippedFlavors;
        is_new
    }

    pub fn note_start(&mut self, place: Place) {
        self.parked.remove(&place);
        self.is_due = true;
    }

    pub fn note_end_of_bans(&mut self) {
        self.is_due = true;
    }
}

impl Engine {
    /// When time alone makes a round due.
    pub fn wake_at(&self) -> Option<Second> {
        self.node_holds.0.first().map(|(at, _)| *at)
    }

    pub fn advance(&mut self, now: Second) {
        while self.wake_at().is_some_and(|at| at <= now)
            && let Some((_, root)) = self.node_holds.0.pop_first()
        {
            self.trees[root.index()].second_looks.is_due = true;
            self.stir(root, false);
        }
    }

    /// Returns whether any was woken.
    pub(super) fn take_second_looks(&mut self, root: QuotaNodeId) -> bool {
        let looks = &mut self.trees[root.index()].second_looks;
        if !std::mem::take(&mut looks.is_due) {
            return false;
        }
        let parked = std::mem::take(&mut looks.parked);
        let mut any = false;
        for (&place, &(queue, ref shape, doubt)) in &parked {
            let (assignment, verdict) =
                self.plan(Applicant { root, queue, place, shape, bookmarks: &[] });
            // One that merely lost a race does not evict in order to borrow.
            let may_evict =
                doubt == Doubt::NoGround || self.room.within_nominal(&assignment.admission);
            if verdict == Verdict::Fits || (verdict.can_start() && may_evict) {
                self.queues[queue.index()].line.of(shape).wake_with_look_alikes(place, shape);
                any = true;
            }
        }
        self.trees[root.index()].second_looks.parked = parked;
        any
    }
}
