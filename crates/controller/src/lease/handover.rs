//! When a replica's faults make it give up a Lease, or keep it from taking one.
//!
//! A replica that can do only some of the work still beats none. It takes a Lease that nobody else
//! wants, and offers it again from time to time.

use std::time::Duration;

use tokio::time::Instant;

use crate::faults::Ability;

/// How long a partly faulty holder waits before it first offers the Lease to others. Each offer pauses the reconcilers
/// that do work, so later offers become rare.
const FIRST_OFFER: Duration = Duration::from_secs(2 * 60);
const LAST_OFFER: Duration = Duration::from_secs(60 * 60);
/// How many of its retry periods a healthy standby is given to take a free Lease.
const HEAD_START: u32 = 3;

pub struct Handover {
    retry_period: Duration,
    /// When to offer the Lease next, while it is held only because no replica is healthy.
    next_offer: Option<Instant>,
    between_offers: Duration,
}

impl Handover {
    pub fn new(retry_period: Duration) -> Self {
        Self { retry_period, next_offer: None, between_offers: FIRST_OFFER }
    }

    pub fn may_take(&self, ability: Ability, has_been_free_for: Duration) -> bool {
        match ability {
            Ability::All => true,
            Ability::Partial => has_been_free_for >= self.retry_period * HEAD_START,
            Ability::None => false,
        }
    }

    pub fn note_taken(&mut self, ability: Ability, now: Instant) {
        if ability == Ability::Partial {
            self.next_offer = Some(now + self.between_offers);
            self.between_offers = LAST_OFFER.min(self.between_offers * 2);
        }
    }

    /// Whether the holder has to give the Lease up.
    pub fn is_due(&mut self, ability: Ability, now: Instant) -> bool {
        match ability {
            Ability::All => {
                *self = Self::new(self.retry_period);
                false
            }
            Ability::Partial => self.next_offer.is_none_or(|at| at <= now),
            Ability::None => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_that_nobody_healthy_wants_is_taken_back_and_offered_ever_more_rarely() {
        let (mut handover, mut now) = (Handover::new(Duration::from_secs(2)), Instant::now());
        assert!(handover.is_due(Ability::Partial, now));
        assert!(!handover.may_take(Ability::Partial, Duration::from_secs(4)));
        assert!(handover.may_take(Ability::Partial, Duration::from_secs(6)));
        assert!(!handover.may_take(Ability::None, Duration::MAX));
        for minutes in [2, 4, 8, 16, 32, 60, 60] {
            handover.note_taken(Ability::Partial, now);
            now += Duration::from_secs(minutes * 60);
            assert!(!handover.is_due(Ability::Partial, now - Duration::from_secs(1)));
            assert!(handover.is_due(Ability::Partial, now));
        }
        handover.note_taken(Ability::Partial, now);
        assert!(!handover.is_due(Ability::All, now));
        assert!(handover.is_due(Ability::Partial, now), "a new fault is offered at once");
    }
}
