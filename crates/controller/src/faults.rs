//! What keeps this replica from doing the work of a Lease. The probe and the election both ask.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{error, info};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How many missed heartbeats show that a thread is stuck. They are counted and not timed, since a whole process can be
/// frozen.
const MISSED_BEATS_WHEN_STUCK: u32 = 30;
const MISSED_BEATS_WHEN_DEAD: u32 = 150;

/// How much of a Lease's work a replica can do, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ability {
    All,
    /// One of several reconcilers cannot work, and the others can.
    Partial,
    None,
}

struct Fault {
    cause: String,
    leaves: Ability,
}

/// The faults that affect the work under one Lease.
#[derive(Clone, Default)]
pub struct Faults {
    /// The faults, by what fails.
    all: watch::Sender<BTreeMap<String, Fault>>,
    /// The time until which another replica is known to hold the Lease.
    other_leader: watch::Sender<Option<Instant>>,
}

impl Faults {
    /// Makes a reporter. `subject` begins the description of each fault that it reports.
    pub fn reporter(&self, subject: &str, leaves: Ability) -> Reporter {
        Reporter { faults: self.clone(), subject: subject.into(), leaves }
    }

    pub fn ability(&self) -> Ability {
        self.all.borrow().values().map(|it| it.leaves).max().unwrap_or(Ability::All)
    }

    pub fn note_other_leader(&self, until: Option<Instant>) {
        self.other_leader.send_replace(until);
    }

    /// Whether another replica does the work that this one cannot.
    pub fn are_covered(&self) -> bool {
        self.ability() == Ability::None
            && self.other_leader.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub fn descriptions(&self) -> Vec<String> {
        self.all.borrow().iter().map(|(what, fault)| format!("{what}: {}", fault.cause)).collect()
    }
}

#[derive(Clone)]
pub struct Reporter {
    faults: Faults,
    subject: Arc<str>,
    leaves: Ability,
}

impl Reporter {
    /// Reports a fault. `action` is what the subject cannot do, such as "read pods".
    pub fn raise(&self, action: &str, cause: &str) {
        let what = format!("{} cannot {action}", self.subject);
        let fault = Fault { cause: cause.into(), leaves: self.leaves };
        self.faults.all.send_modify(|faults| {
            if faults.insert(what.clone(), fault).is_none() {
                error!("{what}: {cause}");
            }
        });
    }

    pub fn clear(&self, action: &str) {
        let what = format!("{} cannot {action}", self.subject);
        if self.faults.all.send_if_modified(|faults| faults.remove(&what).is_some()) {
            info!("{} can {action} again", self.subject);
        }
    }
}

/// Shows that a thread's runtime still gives each of its tasks a turn.
#[derive(Clone, Default)]
pub struct Heartbeat {
    missed: Arc<AtomicU32>,
}

impl Heartbeat {
    /// Beats on the monitored thread until the future is dropped.
    pub async fn beat(self) {
        loop {
            self.missed.store(0, Relaxed);
            sleep(HEARTBEAT).await;
        }
    }

    /// Checks the beats from another thread until the future is dropped.
    pub async fn monitor(self, reporter: Reporter) {
        loop {
            sleep(HEARTBEAT).await;
            self.check(&reporter);
        }
    }

    /// Whether the thread has been stuck for so long that only a restart will help.
    pub fn has_stopped(&self) -> bool {
        self.missed.load(Relaxed) >= MISSED_BEATS_WHEN_DEAD
    }

    fn check(&self, reporter: &Reporter) {
        if self.missed.fetch_add(1, Relaxed) >= MISSED_BEATS_WHEN_STUCK {
            reporter.raise("make progress", "its thread has been busy or blocked for a minute");
        } else {
            reporter.clear("make progress");
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_thread_is_stuck_from_a_minute_without_a_beat_until_its_next() {
        let (faults, heartbeat) = (Faults::default(), Heartbeat::default());
        let reporter = faults.reporter("admission", Ability::None);
        (0..MISSED_BEATS_WHEN_STUCK).for_each(|_| heartbeat.check(&reporter));
        assert_eq!(faults.ability(), Ability::All);
        heartbeat.check(&reporter);
        assert_eq!(faults.ability(), Ability::None);
        assert!(faults.descriptions()[0].starts_with("admission cannot make progress: "));
        assert!(!heartbeat.has_stopped());
        (0..MISSED_BEATS_WHEN_DEAD).for_each(|_| heartbeat.check(&reporter));
        assert!(heartbeat.has_stopped());
        heartbeat.clone().beat().now_or_never();
        heartbeat.check(&reporter);
        assert_eq!(faults.ability(), Ability::All);
    }
}
