//! What a reconciler has to say for a [`crate::Driver`] to run it.

use std::any::Any;

use jiff::Timestamp;
use quotum_api::{Kind, Object, Problem};

use crate::driver::CloneDriver;
use crate::{Context, Key, Outcome, Step, Watch};

/// Keeps digests of objects, and says which write each needs next.
///
/// It can be cloned and sent to another thread, so that a simulated cluster can be too.
pub trait Reconciler: Any + CloneDriver + Send {
    /// All the kinds that the reconciler may ever watch, in the order of listing. A watch that is needed stays needed.
    fn watches(&self) -> Vec<Watch>;

    /// Takes in a new version of an object. `problem` is what kept some of it from being decoded.
    ///
    /// Returns whether it keeps a digest. Only such an object can be changed, or will be forgotten.
    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<&Problem>,
        context: &mut Context,
    ) -> bool;

    /// Drops the digest of an object that is gone.
    fn forget(&mut self, key: &Key, context: &mut Context);

    /// Drops the digest of an object that is not in a fresh list, though its deletion was not seen.
    fn forget_unlisted(&mut self, key: &Key, context: &mut Context) {
        self.forget(key, context);
    }

    /// Called when a list of the kind begins. Until it ends, there may be digests both of objects that have gone and of
    /// their replacements.
    fn begin_list(&mut self, _: Kind) {}

    /// Called when a list of the kind has ended, and whatever was not in it has been forgotten.
    fn end_list(&mut self, _: Kind, _: &mut Context) {}

    /// Called when the watch of the kind is down, so its digests may have been out of date since `last_heard`.
    fn lose_watch(&mut self, _: Kind, _last_heard: Timestamp, _: &mut Context) {}

    /// Called when the watch of the kind works again, and all that it missed has been observed.
    fn regain_watch(&mut self, _: Kind, _: &mut Context) {}

    /// Called when everything has been observed, and nobody else writes. It sets `context.leading_since`.
    fn lead(&mut self, context: &mut Context) {
        context.leading_since = Some(context.now);
    }

    /// Whether it leaves its work to another controller for now, and so writes nothing.
    fn stands_aside(&self) -> bool {
        false
    }

    /// Called before time jumps from `context.now` to well past an alarm, with nothing observed in between.
    fn skip_time(&mut self, _: &mut Context) {}

    /// Called when an alarm of the object has rung.
    fn wake(&mut self, key: Key, context: &mut Context) {
        context.work_queue.mark_for_report(key.clone(), context.now);
        context.work_queue.mark(key);
    }

    /// Called when time has moved to `context.now`. This is for timers that belong to no object.
    fn advance(&mut self, _: &mut Context) {}

    /// When the next timer is due that belongs to no object.
    fn wake_at(&self) -> Option<Timestamp> {
        None
    }

    /// Whether it sets alarms for ever, even when nothing happens.
    fn never_rests(&self) -> bool {
        false
    }

    /// Whether [`decide`](Self::decide) has anything to do.
    fn decision_due(&self) -> bool {
        false
    }

    /// Does work that concerns many objects and can take long. It stops early once `has_time` returns false.
    fn decide(&mut self, _has_time: &dyn Fn() -> bool, _: &mut Context) {}

    /// Works out what follows from all that was observed, before any step is asked for.
    fn catch_up(&mut self, _: &mut Context) {}

    /// The next write that an object needs. It was marked, or its alarm has rung.
    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step>;

    /// The next write that only informs, for an object that was marked for a report.
    fn report(&mut self, _: &Key, _: &mut Context) -> Option<Step> {
        None
    }

    /// Called when a write to the object is about to be sent.
    fn begin_write(&mut self, _target: &Key) {}

    /// Called when the latest write to the object has ended. No other is sent before `retry_at`, unless a new version
    /// is observed.
    fn end_write(&mut self, _target: &Key, _: &Outcome, _retry_at: Timestamp, _: &mut Context) {}

    /// Whether a write is over and done with, so that neither a new version nor a retry is awaited.
    fn is_final(&mut self, _target: &Key, _: &Outcome, _now: Timestamp) -> bool {
        false
    }

    /// Brings up to date the figures that are otherwise only written from time to time.
    fn refresh(&mut self, _: &mut Context) {}

    fn gauges(&self) -> Vec<Gauge> {
        Vec::new()
    }
}

/// One series of a metric.
pub struct Gauge {
    pub name: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub value: f64,
}
