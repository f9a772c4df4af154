//! When a step of the machine's clock, or of the API server's, is followed.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

/// The largest error that is left alone, since the API server tells the time in whole seconds.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);
const CONFIRMATION: Duration = Duration::from_secs(60);
/// The longest pause between readings that counts as continuous. Every watch is renewed sooner, so after a longer one
/// nobody knows what the clocks said meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_secs(45);

/// What the machine's clock and the API server's said when an answer came.
pub struct Reading {
    pub at: Instant,
    pub machine: Timestamp,
    /// The server's time at some moment of the round trip, rounded down to a second.
    pub date: Timestamp,
    pub round_trip: Duration,
}

/// An error that both other clocks have shown at every reading since some time.
struct Suspicion {
    error: SignedDuration,
    since: Instant,
}

pub struct SteadyClock {
    origin: (Instant, Timestamp),
    last_reading: Option<Instant>,
    suspicion: Option<Suspicion>,
}

impl SteadyClock {
    pub fn new(at: Instant, time: Timestamp) -> Self {
        Self { origin: (at, time), last_reading: None, suspicion: None }
    }

    pub fn time_at(&self, at: Instant) -> Timestamp {
        let (start, time) = self.origin;
        time.saturating_add(at.saturating_duration_since(start)).unwrap_or(time)
    }

    /// Compares the clock with a reading, and returns the step if it makes one.
    pub fn compare(&mut self, reading: Reading) -> Option<SignedDuration> {
        let Reading { at, machine, date, round_trip } = reading;
        let own = self.time_at(at);
        let latest = date.saturating_add(round_trip + Duration::from_secs(1)).ok()?;
        let by_server = own.duration_until(own.clamp(date, latest));
        let Some(last_reading) = self.last_reading.replace(at) else {
            return self.step(by_server);
        };
        // The middle one of three clocks is right as long as any two are.
        let mut errors = [SignedDuration::ZERO, by_server, own.duration_until(machine)];
        errors.sort_unstable();
        let error = errors[1];
        let is_same = |it: &Suspicion| {
            (it.error - error).abs() <= TOLERANCE.max(error.abs() / 10)
                && at.saturating_duration_since(last_reading) <= LONGEST_PAUSE
        };
        match self.suspicion.take().filter(is_same) {
            _ if error.abs() <= TOLERANCE => {}
            Some(it) if at.saturating_duration_since(it.since) >= CONFIRMATION => {
                return self.step(error);
            }
            earlier => self.suspicion = earlier.or(Some(Suspicion { error, since: at })),
        }
        None
    }

    fn step(&mut self, error: SignedDuration) -> Option<SignedDuration> {
        if error.abs() <= TOLERANCE {
            return None;
        }
        self.origin.1 = self.origin.1.checked_add(error).ok()?;
        Some(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;
    const WEEK: i64 = 7 * 24 * 3600;

    /// Plays phases of so many seconds, in which the machine's clock and the server's are off by so
    /// many. Returns how far the steady clock is off at the end of each, to the nearest ten seconds.
    fn errors(phases: &[(i64, i64, i64)]) -> Vec<i64> {
        let time = |second| Timestamp::from_second(START + second).unwrap();
        let start = Instant::now();
        let instant = |second| start + Duration::from_secs(second as u64);
        let (mut clock, mut second) = (SteadyClock::new(start, time(phases[0].1)), 0);
        let play = |&(length, machine, server): &(i64, i64, i64)| {
            for _ in 0..length / 2 {
                second += 2;
                let (machine, date) = (time(second + machine), time(second + server));
                let round_trip = Duration::from_millis(20);
                clock.compare(Reading { at: instant(second), machine, date, round_trip });
            }
            let error = time(second).duration_until(clock.time_at(instant(second)));
            (error.as_secs_f64() / 10.0).round() as i64 * 10
        };
        phases.iter().map(play).collect()
    }

    #[test]
    fn one_wrong_clock_is_never_followed() {
        let phases = [(10, 0, 0), (600, WEEK, 0), (600, -3600, 0), (600, 0, WEEK), (600, 60, -60)];
        assert_eq!(errors(&phases), [0; 5]);
    }

    #[test]
    fn a_short_step_of_both_clocks_is_not_followed_however_often_it_comes() {
        let (ahead, right) = ((50, WEEK, WEEK), (2, 0, 0));
        assert_eq!(errors(&[right, ahead, right, ahead, (50, -3600, -3600)]), [0; 5]);
    }

    #[test]
    fn a_machine_that_starts_with_the_wrong_time_is_overruled() {
        assert_eq!(errors(&[(2, WEEK, 0), (600, WEEK, 0), (600, 0, 0)]), [0; 3]);
    }

    #[test]
    fn a_cluster_that_starts_with_the_wrong_time_is_followed_when_it_is_corrected() {
        assert_eq!(errors(&[(10, WEEK, WEEK), (50, 0, 0), (20, 0, 0)]), [WEEK, WEEK, 0]);
    }

    /// The monotonic clock stands still while a machine sleeps, so both others seem to step.
    #[test]
    fn the_time_that_a_machine_slept_is_made_up() {
        assert_eq!(errors(&[(10, 0, 0), (70, 3600, 3600)]), [0, 3600]);
    }

    #[test]
    fn an_answer_that_waited_for_a_frozen_process_is_no_evidence() {
        let (start, time) = (Instant::now(), Timestamp::from_second(START).unwrap());
        let (mut clock, hour) = (SteadyClock::new(start, time), Duration::from_secs(3600));
        let late = Reading { at: start + hour, machine: time + hour, date: time, round_trip: hour };
        assert_eq!(clock.compare(late), None);
    }
}
