//! How many writes of one sort are under way, and which must wait for their namespace.
//!
//! A write gives up its place once it is slow, so a namespace whose webhook hangs cannot take them
//! all. While a namespace has many slow writes, or has been told to pause, its next ones are held.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

const SLOW: Duration = Duration::from_secs(1);
/// A write that has been held this long may no longer be wanted, and is handed back.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// Slow writes included, so many times a lane's places may be under way.
const OVERBOOKING: usize = 8;
/// When so many namespaces have been told to pause, it is the server that is busy.
const PAUSES_OF_A_BUSY_SERVER: usize = 3;

/// Stands for a write that is under way.
pub struct Place(u64);

struct UnderWay {
    namespace: Arc<str>,
    slow_at: Instant,
}

pub enum Released<T> {
    Send(T, Place),
    Expired(T),
}

pub struct Lane<T> {
    places: usize,
    under_way: HashMap<u64, UnderWay>,
    sent: u64,
    /// Oldest first, each with the time at which it expires. No queue is empty.
    held: BTreeMap<Arc<str>, VecDeque<(Instant, T)>>,
    pauses: HashMap<Arc<str>, Instant>,
}

impl<T> Lane<T> {
    pub fn new(places: usize) -> Self {
        let (under_way, held, pauses) = Default::default();
        Self { places, under_way, sent: 0, held, pauses }
    }

    pub fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    /// How many writes are under way that are not slow.
    pub fn places_taken(&self, now: Instant) -> usize {
        self.under_way.values().filter(|it| it.slow_at > now).count()
    }

    pub fn has_place(&self, now: Instant) -> bool {
        self.is_open(now) && self.places_taken(now) < self.places
    }

    /// Returns the write if it may go now, and holds it otherwise. There must be a place.
    pub fn enter(&mut self, namespace: &Arc<str>, write: T, now: Instant) -> Option<(T, Place)> {
        if self.held.contains_key(namespace) || self.must_wait(namespace, now) {
            self.held.entry(namespace.clone()).or_default().push_back((now + LONGEST_HOLD, write));
            return None;
        }
        Some((write, self.begin(namespace.clone(), now + SLOW)))
    }

    /// The next held write that can go, or that has expired.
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

    /// The write has been answered, perhaps with a request to send no more until some time.
    pub fn leave(&mut self, place: Place, pause_until: Option<Instant>, now: Instant) {
        self.pauses.retain(|_, until| *until > now);
        if let (Some(write), Some(until)) = (self.under_way.remove(&place.0), pause_until) {
            self.pauses.insert(write.namespace, until);
        }
    }

    /// When more may go, if no answer comes before.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let is_full = self.places_taken(now) >= self.places;
        let places = self.under_way.values().filter(|_| is_full).map(|it| it.slow_at);
        let pauses = self.pauses.values().copied();
        let expiries = self.held.values().filter_map(|writes| Some(writes.front()?.0));
        places.chain(pauses).filter(|at| *at > now).chain(expiries).min()
    }

    fn is_open(&self, now: Instant) -> bool {
        self.under_way.len() < self.places * OVERBOOKING
            && self.pauses.values().filter(|until| **until > now).count() < PAUSES_OF_A_BUSY_SERVER
    }

    fn must_wait(&self, namespace: &str, now: Instant) -> bool {
        let is_slow = |it: &&UnderWay| it.slow_at <= now && *it.namespace == *namespace;
        self.pauses.get(namespace).is_some_and(|until| *until > now)
            || self.under_way.values().filter(is_slow).count() >= self.places
    }

    fn begin(&mut self, namespace: Arc<str>, slow_at: Instant) -> Place {
        self.sent += 1;
        self.under_way.insert(self.sent, UnderWay { namespace, slow_at });
        Place(self.sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(lane: &mut Lane<u8>, namespace: &str, write: u8, now: Instant) -> Option<Place> {
        assert!(lane.has_place(now));
        lane.enter(&namespace.into(), write, now).map(|(_, place)| place)
    }

    #[test]
    fn a_slow_namespace_waits_for_itself_alone() {
        let (mut lane, start) = (Lane::new(1), Instant::now());
        let first = send(&mut lane, "slow", 1, start).unwrap();
        assert!(!lane.has_place(start));
        let now = lane.wake_at(start).unwrap();
        assert!([2, 3].iter().all(|write| send(&mut lane, "slow", *write, now).is_none()));
        assert!(lane.release(now).is_none());

        lane.leave(first, None, now);
        assert!(matches!(lane.release(now), Some(Released::Send(2, _))));
        assert!(lane.release(now).is_none());
        assert!(send(&mut lane, "other", 4, now).is_some());
        assert!(matches!(lane.release(now + LONGEST_HOLD), Some(Released::Expired(3))));
    }

    #[test]
    fn a_pause_is_for_one_namespace_until_several_are_asked_for() {
        let (mut lane, now) = (Lane::new(4), Instant::now());
        let until = now + Duration::from_secs(5);
        for namespace in ["a", "b", "c"] {
            let place = send(&mut lane, namespace, 1, now).unwrap();
            lane.leave(place, Some(until), now);
            assert!(lane.enter(&namespace.into(), 2, now).is_none());
        }
        assert!(!lane.has_place(now));
        assert_eq!(lane.wake_at(now), Some(until));
        assert!(matches!(lane.release(until), Some(Released::Send(2, _))));
    }

    #[test]
    fn a_server_that_answers_nothing_gets_a_bounded_number_of_writes() {
        let (mut lane, mut now) = (Lane::new(1), Instant::now());
        for namespace in 0..OVERBOOKING {
            assert!(send(&mut lane, &namespace.to_string(), 1, now).is_some());
            now += SLOW;
        }
        assert!(!lane.has_place(now));
    }
}
