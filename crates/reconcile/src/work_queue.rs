//! Which objects need looking at, and which must first wait for a write.
//!
//! An object has at most one write under way. It is looked at again only when a newer version has
//! been observed, so a reconciler never acts on a state that it knows to be stale.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use crate::{Key, Outcome, Ticket};

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(100);
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(60);
/// How long to wait for the watch to show the version that a write has made, since a relist can skip that version.
const WATCH_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

/// How long a write of unknown outcome may yet turn out to have taken effect. It is longer than a
/// write can be under way and its outcome take to be seen.
const IN_DOUBT_FOR: SignedDuration = SignedDuration::from_secs(120);

/// Keys in the order in which they were marked, each once.
#[derive(Clone, Default)]
struct KeyQueue {
    /// The keys are shared, since both lists have every object after a start.
    order: VecDeque<(Timestamp, Arc<Key>)>,
    members: HashSet<Arc<Key>>,
}

impl KeyQueue {
    fn push(&mut self, key: Key, now: Timestamp) {
        if !self.members.contains(&key) {
            let key = Arc::new(key);
            self.members.insert(key.clone());
            self.order.push_back((now, key));
        }
    }

    fn pop(&mut self, marked_by: Timestamp) -> Option<Key> {
        let (_, key) = self.order.pop_front_if(|(marked, _)| *marked <= marked_by)?;
        self.members.remove(&key);
        Some(Arc::unwrap_or_clone(key))
    }
}

/// The writes sent on an object's current version.
#[derive(Clone)]
struct Attempt {
    ticket: Ticket,
    /// The object whose step made the write.
    origin: Key,
    /// The earliest time for a further write. Absent while one is in flight.
    retry_at: Option<Timestamp>,
    failures: u32,
    /// Until this time, one of the writes may turn out to have taken effect.
    in_doubt_until: Timestamp,
}

#[derive(Clone, Default)]
pub struct WorkQueue {
    urgent: KeyQueue,
    reports: KeyQueue,
    alarms: BTreeSet<(Timestamp, Key)>,
    /// The alarms that are moved when their time changes, so that they do not ring for nothing.
    deadlines: HashMap<Key, Timestamp>,
    attempts: HashMap<Key, Attempt>,
    tickets: u64,
}

impl WorkQueue {
    pub fn mark(&mut self, key: Key) {
        self.urgent.push(key, Timestamp::MIN);
    }

    pub fn mark_for_report(&mut self, key: Key, now: Timestamp) {
        self.reports.push(key, now);
    }

    /// Restarts the wait of every report, as if it had been marked now.
    pub fn postpone_reports(&mut self, now: Timestamp) {
        self.reports.order.iter_mut().for_each(|(marked, _)| *marked = now);
    }

    pub fn set_alarm(&mut self, key: Key, at: Timestamp) {
        self.alarms.insert((at, key));
    }

    pub fn set_deadline(&mut self, key: &Key, at: Option<Timestamp>) {
        if let Some(old) = self.deadlines.remove(key) {
            self.alarms.remove(&(old, key.clone()));
        }
        if let Some(at) = at {
            self.deadlines.insert(key.clone(), at);
            self.set_alarm(key.clone(), at);
        }
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub fn oldest_report(&self) -> Option<Timestamp> {
        self.reports.order.front().map(|(marked, _)| *marked)
    }

    pub fn pop_alarm(&mut self, now: Timestamp) -> Option<Key> {
        self.next_alarm().filter(|at| *at <= now)?;
        let (_, key) = self.alarms.pop_first()?;
        // A write that is no longer wanted is not tried again, so only time can end the doubt.
        match self.attempts.get_mut(&key) {
            Some(it) if it.in_doubt_until <= now => it.in_doubt_until = Timestamp::MIN,
            Some(it) => _ = self.alarms.insert((it.in_doubt_until, key.clone())),
            None => {}
        }
        Some(key)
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

    /// Like [`WorkQueue::is_blocked`] for `target`, and also sets an alarm so that `origin` is tried again. The write
    /// under way may have another origin, or have shared its alarm with a write that has since ended.
    pub fn must_wait_for(&mut self, target: &Key, origin: &Key, now: Timestamp) -> bool {
        if !self.is_blocked(target, now) {
            return false;
        }
        let attempt = &self.attempts[target];
        let retry_at = match attempt.retry_at {
            None if attempt.origin != *origin => now.checked_add(WATCH_TIMEOUT).ok(),
            known => known,
        };
        self.alarms.extend(retry_at.map(|at| (at, origin.clone())));
        true
    }

    /// Whether the object may already differ from its last observed version.
    pub fn is_in_doubt(&self, key: &Key) -> bool {
        self.attempts.get(key).is_some_and(|it| it.retry_at.is_none_or(|at| at < it.in_doubt_until))
    }

    pub fn begin(&mut self, target: &Key, origin: Key) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let (failures, in_doubt_until) =
            self.end(target).map_or((0, Timestamp::MIN), |it| (it.failures, it.in_doubt_until));
        let attempt = Attempt { ticket, origin, retry_at: None, failures, in_doubt_until };
        self.attempts.insert(target.clone(), attempt);
        ticket
    }

    /// Records how a write has ended. Returns when the object may be written again, unless the write was already
    /// superseded.
    pub fn settle(
        &mut self,
        target: &Key,
        ticket: Ticket,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let attempt = self.attempts.get_mut(target).filter(|it| it.ticket == ticket)?;
        if matches!(outcome, Outcome::Superseded | Outcome::Unknown) {
            attempt.in_doubt_until = now.saturating_add(IN_DOUBT_FOR).unwrap_or(Timestamp::MAX);
        }
        let delay = if *outcome == Outcome::Superseded {
            WATCH_TIMEOUT
        } else {
            attempt.failures += 1;
            LAST_RETRY.min(FIRST_RETRY * (1 << (attempt.failures - 1).min(16)))
        };
        let at = now.saturating_add(delay).unwrap_or(now);
        attempt.retry_at = Some(at);
        self.alarms.insert((at, attempt.origin.clone()));
        Some(at)
    }

    /// Ends the writes to an object of which a new version was observed, since none of them can take effect any more.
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
