//! Which objects need looking at, and which must first wait for a write.
//!
//! An object has at most one write under way. It is looked at again only when a newer version has
//! been observed, so control never acts on a state that it knows to be stale.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use crate::{Key, Outcome, Ticket};

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(100);
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(60);
/// A relist can swallow the version that was waited for.
const WATCH_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// First in, first out, and each key once.
#[derive(Default)]
struct Lane {
    order: VecDeque<(Timestamp, Key)>,
    members: HashSet<Key>,
}

impl Lane {
    fn push(&mut self, key: Key, now: Timestamp) {
        if self.members.insert(key.clone()) {
            self.order.push_back((now, key));
        }
    }

    fn pop(&mut self, marked_by: Timestamp) -> Option<Key> {
        let (_, key) = self.order.pop_front_if(|(marked, _)| *marked <= marked_by)?;
        self.members.remove(&key);
        Some(key)
    }
}

/// The writes sent on an object's current version.
struct Attempt {
    ticket: Ticket,
    /// Whose step it was.
    origin: Key,
    /// No further write before this. Absent while one is in flight.
    retry_at: Option<Timestamp>,
    failures: u32,
    /// One of them may have taken effect, or may yet.
    may_land: bool,
}

#[derive(Default)]
pub(crate) struct Agenda {
    urgent: Lane,
    reports: Lane,
    alarms: BTreeSet<(Timestamp, Key)>,
    attempts: HashMap<Key, Attempt>,
    tickets: u64,
}

impl Agenda {
    pub fn mark(&mut self, key: Key) {
        self.urgent.push(key, Timestamp::MIN);
    }

    pub fn mark_for_report(&mut self, key: Key, now: Timestamp) {
        self.reports.push(key, now);
    }

    pub fn set_alarm(&mut self, key: Key, at: Timestamp) {
        self.alarms.insert((at, key));
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub fn oldest_report(&self) -> Option<Timestamp> {
        self.reports.order.front().map(|(marked, _)| *marked)
    }

    pub fn pop_alarm(&mut self, now: Timestamp) -> Option<Key> {
        self.next_alarm().filter(|at| *at <= now)?;
        self.alarms.pop_first().map(|(_, key)| key)
    }

    pub fn pop_urgent(&mut self) -> Option<Key> {
        self.urgent.pop(Timestamp::MAX)
    }

    pub fn pop_report(&mut self, marked_by: Timestamp) -> Option<Key> {
        self.reports.pop(marked_by)
    }

    pub fn is_blocked(&self, key: &Key, now: Timestamp) -> bool {
        self.attempts.get(key).is_some_and(|it| it.retry_at.is_none_or(|at| at > now))
    }

    /// Whether the object may already differ from its last observed version.
    pub fn is_in_doubt(&self, key: &Key) -> bool {
        self.attempts.get(key).is_some_and(|it| it.may_land || it.retry_at.is_none())
    }

    pub fn begin(&mut self, target: &Key, origin: Key) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let (failures, may_land) =
            self.end(target).map_or((0, false), |it| (it.failures, it.may_land));
        let attempt = Attempt { ticket, origin, retry_at: None, failures, may_land };
        self.attempts.insert(target.clone(), attempt);
        ticket
    }

    /// Returns when the object may be written again, unless the write was already superseded.
    pub fn settle(
        &mut self,
        target: &Key,
        ticket: Ticket,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let attempt = self.attempts.get_mut(target).filter(|it| it.ticket == ticket)?;
        attempt.may_land |= matches!(outcome, Outcome::Superseded | Outcome::Unknown);
        let delay = if *outcome == Outcome::Superseded {
            WATCH_PATIENCE
        } else {
            attempt.failures += 1;
            LAST_RETRY.min(FIRST_RETRY * (1 << (attempt.failures - 1).min(16)))
        };
        let at = now.saturating_add(delay).unwrap_or(now);
        attempt.retry_at = Some(at);
        self.alarms.insert((at, attempt.origin.clone()));
        Some(at)
    }

    /// A new version was observed, so no earlier write can land any more.
    pub fn supersede(&mut self, target: &Key) {
        if let Some(attempt) = self.end(target) {
            self.mark(attempt.origin);
        }
    }

    fn end(&mut self, target: &Key) -> Option<Attempt> {
        let attempt = self.attempts.remove(target)?;
        if let Some(at) = attempt.retry_at {
            self.alarms.remove(&(at, attempt.origin.clone()));
        }
        Some(attempt)
    }
}
