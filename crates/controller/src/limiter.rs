//! How many writes of one sort are under way, and which must wait for their namespace.
//!
//! A write gives up its permit once it is slow, so a namespace whose webhook hangs cannot take them
//! all. While a namespace has many slow writes, or has been told to pause, its next ones are held.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

const SLOW: Duration = Duration::from_secs(1);
/// How long a write is held before it is returned unsent, since it may no longer be wanted.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// How many writes may be under way for each permit, slow ones included.
const OVERBOOKING: usize = 8;
/// How many namespaces must have been told to pause for the server itself to count as busy.
const PAUSES_OF_A_BUSY_SERVER: usize = 3;

/// The permit of a write that is under way.
pub struct Permit(u64);

struct UnderWay {
    namespace: Arc<str>,
    slow_at: Instant,
}

pub enum Released<T> {
    Send(T, Permit),
    Expired(T),
}

pub struct Limiter<T> {
    permits: usize,
    under_way: HashMap<u64, UnderWay>,
    sent: u64,
    /// Each namespace's held writes, oldest first, with their times of expiry. No list is empty.
    held: BTreeMap<Arc<str>, VecDeque<(Instant, T)>>,
    pauses: HashMap<Arc<str>, Instant>,
}

impl<T> Limiter<T> {
    pub fn new(permits: usize) -> Self {
        let (under_way, held, pauses) = Default::default();
        Self { permits, under_way, sent: 0, held, pauses }
    }

    pub fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    /// How many writes are under way that are not slow.
    pub fn permits_taken(&self, now: Instant) -> usize {
        self.under_way.values().filter(|it| it.slow_at > now).count()
    }

    pub fn has_permit(&self, now: Instant) -> bool {
        self.is_open(now) && self.permits_taken(now) < self.permits
    }

    /// Returns the write with its permit if it may be sent now, and holds it otherwise. A permit must be free.
    pub fn enter(&mut self, namespace: &Arc<str>, write: T, now: Instant) -> Option<(T, Permit)> {
        if self.held.contains_key(namespace) || self.must_wait(namespace, now) {
            self.held.entry(namespace.clone()).or_default().push_back((now + LONGEST_HOLD, write));
            return None;
        }
        Some((write, self.begin(namespace.clone(), now + SLOW)))
    }

    /// The next held write that can be sent, or that has expired.
    pub fn release(&mut self, now: Instant) -> Option<Released<T>> {
        let (namespace, has_expired) = self.held.iter().find_map(|(namespace, writes)| {
            let has_expired = writes.front()?.0 <= now;
            let is_due = has_expired || (self.is_open(now) && !self.must_wait(namespace, now));
            is_due.then(|| (namespace.clone(), has_expired))
        })?;
        let writes = self.held.get_mut(&namespace)?;
        let (_, write) = writes.pop_front()?;
        if writes.is_empty() {
            self.held.remove(&namespace);
        }
        if has_expired {
            return Some(Released::Expired(write));
        }
        // It counts as slow from the start, so it takes no place from another namespace.
        Some(Released::Send(write, self.begin(namespace, now)))
    }

    /// Ends a write, whose answer may have asked for a pause until some time.
    pub fn leave(&mut self, permit: Permit, pause_until: Option<Instant>, now: Instant) {
        self.pauses.retain(|_, until| *until > now);
        if let (Some(write), Some(until)) = (self.under_way.remove(&permit.0), pause_until) {
            self.pauses.insert(write.namespace, until);
        }
    }

    /// When more writes may be sent, if no answer comes before.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let is_full = self.permits_taken(now) >= self.permits;
        let slow_at = self.under_way.values().map(|it| it.slow_at).filter(|at| *at > now);
        let permit_at = if is_full { slow_at.min() } else { None };
        let pauses = self.pauses.values().copied();
        let expiries = self.held.values().filter_map(|writes| Some(writes.front()?.0));
        pauses.filter(|at| *at > now).chain(permit_at).chain(expiries).min()
    }

    fn is_open(&self, now: Instant) -> bool {
        self.under_way.len() < self.permits * OVERBOOKING
            && self.pauses.values().filter(|until| **until > now).count() < PAUSES_OF_A_BUSY_SERVER
    }

    fn must_wait(&self, namespace: &str, now: Instant) -> bool {
        let is_slow = |it: &&UnderWay| it.slow_at <= now && *it.namespace == *namespace;
        self.pauses.get(namespace).is_some_and(|until| *until > now)
            || self.under_way.values().filter(is_slow).count() >= self.permits
    }

    fn begin(&mut self, namespace: Arc<str>, slow_at: Instant) -> Permit {
        self.sent += 1;
        self.under_way.insert(self.sent, UnderWay { namespace, slow_at });
        Permit(self.sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(limiter: &mut Limiter<u8>, namespace: &str, write: u8, now: Instant) -> Option<Permit> {
        assert!(limiter.has_permit(now));
        limiter.enter(&namespace.into(), write, now).map(|(_, permit)| permit)
    }

    #[test]
    fn a_slow_namespace_waits_for_itself_alone() {
        let (mut limiter, start) = (Limiter::new(1), Instant::now());
        let first = send(&mut limiter, "slow", 1, start).unwrap();
        assert!(!limiter.has_permit(start));
        let now = limiter.wake_at(start).unwrap();
        assert!([2, 3].iter().all(|write| send(&mut limiter, "slow", *write, now).is_none()));
        assert!(limiter.release(now).is_none());

        limiter.leave(first, None, now);
        assert!(matches!(limiter.release(now), Some(Released::Send(2, _))));
        assert!(limiter.release(now).is_none());
        assert!(send(&mut limiter, "other", 4, now).is_some());
        assert!(matches!(limiter.release(now + LONGEST_HOLD), Some(Released::Expired(3))));
    }

    #[test]
    fn a_pause_is_for_one_namespace_until_several_are_asked_for() {
        let (mut limiter, now) = (Limiter::new(4), Instant::now());
        let until = now + Duration::from_secs(5);
        for namespace in ["a", "b", "c"] {
            let permit = send(&mut limiter, namespace, 1, now).unwrap();
            limiter.leave(permit, Some(until), now);
            assert!(limiter.enter(&namespace.into(), 2, now).is_none());
        }
        assert!(!limiter.has_permit(now));
        assert_eq!(limiter.wake_at(now), Some(until));
        assert!(matches!(limiter.release(until), Some(Released::Send(2, _))));
    }

    #[test]
    fn a_server_that_answers_nothing_gets_a_bounded_number_of_writes() {
        let (mut limiter, mut now) = (Limiter::new(1), Instant::now());
        for namespace in 0..OVERBOOKING {
            assert!(send(&mut limiter, &namespace.to_string(), 1, now).is_some());
            now += SLOW;
        }
        assert!(!limiter.has_permit(now));
    }
}
