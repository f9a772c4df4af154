//! The engine's time. It is told the time, and says when it wants to be told next.

use std::collections::BTreeSet;

use crate::{QuotaNodeId, Second};

/// Something that the engine does when a time has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// The tree with this root rechecks its inadmissible workloads, one of which waits for a time.
    Recheck(QuotaNodeId),
    /// The tree with this root has a round, since something on its timeline is due.
    Timeline(QuotaNodeId),
}

/// The timers that are set, earliest first. A timer may be set for several times. One that has
/// outlived its reason must do no harm when it fires.
#[derive(Clone, Default)]
pub(crate) struct TimerTable(BTreeSet<(Second, Timer)>);

impl TimerTable {
    pub fn set(&mut self, timer: Timer, at: Second) {
        self.0.insert((at, timer));
    }

    /// Moves a timer from the time for which it was `set`, if any, to another or to none.
    pub fn replace(&mut self, timer: Timer, set: Option<Second>, at: Option<Second>) {
        if set != at {
            set.into_iter().for_each(|it| _ = self.0.remove(&(it, timer)));
            self.0.extend(at.map(|it| (it, timer)));
        }
    }

    pub fn next_timeout(&self) -> Option<Second> {
        self.0.first().map(|(at, _)| *at)
    }

    pub fn pop_expired(&mut self, now: Second) -> Option<Timer> {
        if self.next_timeout()? > now {
            return None;
        }
        self.0.pop_first().map(|(_, timer)| timer)
    }
}
