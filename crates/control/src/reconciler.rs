//! The parts of quotum that run beside admission, under quotum's own Lease.
//!
//! A [`Reconciler`] says what each object needs next. Its [`Driver`] does the rest: versions, one write
//! at a time for each object, retries and alarms. A shell drives it as it does [`Control`].

use std::collections::VecDeque;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};

use crate::work_queue::WorkQueue;
use crate::write::Step;
use crate::{Control, Event, Key, Name, Outcome, Ticket, Write};

/// An alarm that rings later than this shows that the clock jumped, or that the process stood still.
const LATE: SignedDuration = SignedDuration::from_secs(5);

/// Where a writer gets its work.
pub trait Writes {
    /// The next write that changes something.
    fn next_write(&mut self) -> Option<Write>;
    /// The next write that only informs, among those wanted since `marked_by` or earlier.
    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write>;
    /// Since when the oldest report has been wanted.
    fn oldest_report(&self) -> Option<Timestamp>;
    /// A warning that goes with no write.
    fn next_warning(&mut self) -> Option<Event>;
    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome);
    fn wake_at(&self) -> Option<Timestamp>;
}

pub(crate) trait Reconciler {
    /// What it has to see as things stand. The list only grows. The part does not run while a
    /// kind of the first one's API group has no CRD.
    fn kinds(&self) -> &'static [Kind];
    /// Returns whether it keeps a digest. Only such an object can be changed, or will be forgotten.
    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        flaw: Option<&str>,
        context: &mut Context,
    ) -> bool;
    fn forget(&mut self, key: &Key, context: &mut Context);
    /// The object is not in a fresh list, though its deletion was not seen.
    fn forget_unlisted(&mut self, key: &Key, context: &mut Context) {
        self.forget(key, context);
    }
    /// Time is about to move from `context.now` to well past an alarm, with nothing seen in between.
    fn skip_time(&mut self, _: &mut Context) {}
    /// What it knows of this kind may have been out of date since `last_heard`.
    fn lose_watch(&mut self, _: Kind, _last_heard: Timestamp, _: &mut Context) {}
    /// What it knows of this kind is up to date again.
    fn regain_watch(&mut self, _: Kind, _: &mut Context) {}
    /// Works out what follows from all that was observed, before any step is asked for.
    fn catch_up(&mut self, _: &mut Context) {}
    /// For an object that was marked, or whose alarm has rung.
    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step>;
    /// For an object that was marked for a report.
    fn report(&mut self, _: &Key, _: &mut Context) -> Option<Step> {
        None
    }
    /// Whether a write is over and done with, so that neither a new version nor a retry is awaited.
    fn is_final(&mut self, _: &Key, _: &Outcome, _now: Timestamp) -> bool {
        false
    }
    /// Whether it sets alarms for ever, even when nothing happens.
    fn never_rests(&self) -> bool {
        false
    }
    /// Asks for figures that are brought up to date from time to time to be so now.
    fn refresh(&mut self) {}
    fn gauges(&self) -> Vec<Gauge> {
        Vec::new()
    }
}

pub struct Gauge {
    pub name: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub value: f64,
}

/// What a part plans its work with.
pub(crate) struct Context {
    pub work_queue: WorkQueue,
    /// Those that go with no write.
    pub warnings: VecDeque<Event>,
    pub now: Timestamp,
}

impl Context {
    pub fn mark(&mut self, kind: Kind, name: &Name) {
        self.work_queue.mark(name.key(kind));
    }

    pub fn mark_for_report(&mut self, kind: Kind, name: &Name) {
        self.work_queue.mark_for_report(name.key(kind), self.now);
    }
}

struct Instance {
    uid: Box<str>,
    version: Box<str>,
}

/// Ask it for writes only when every one of its [`kinds`](Self::kinds) has been listed.
pub struct Driver {
    part: Box<dyn Reconciler>,
    context: Context,
    known: HashMap<Key, Instance>,
}

impl Driver {
    pub(crate) fn new(part: impl Reconciler + 'static, now: Timestamp) -> Self {
        let context = Context { work_queue: WorkQueue::default(), warnings: VecDeque::new(), now };
        Self { part: Box::new(part), context, known: HashMap::default() }
    }

    /// What it has to see as things stand. Without a CRD for the first, it has nothing to do.
    pub fn kinds(&self) -> &'static [Kind] {
        self.part.kinds()
    }

    /// Whether it sets alarms for ever, even when nothing happens.
    pub fn never_rests(&self) -> bool {
        self.part.never_rests()
    }

    /// Asks for figures that are brought up to date from time to time to be so now.
    pub fn refresh(&mut self) {
        self.part.refresh();
    }

    pub fn gauges(&self) -> Vec<Gauge> {
        self.part.gauges()
    }

    /// Moves time on. It never runs backwards.
    pub fn advance(&mut self, now: Timestamp) {
        let next_alarm = self.context.work_queue.next_alarm().map(|at| at.max(self.context.now));
        if next_alarm.is_some_and(|at| at.duration_until(now) > LATE) {
            self.part.skip_time(&mut self.context);
        }
        self.context.now = self.context.now.max(now);
        while let Some(key) = self.context.work_queue.pop_alarm(self.context.now) {
            self.context.work_queue.mark_for_report(key.clone(), self.context.now);
            self.context.work_queue.mark(key);
        }
    }

    /// `flaw` is what kept some of it from being decoded.
    pub fn observe(&mut self, object: &Object, flaw: Option<&str>) {
        let meta = object.metadata();
        let key = Name::of(meta).key(object.kind());
        let [uid, version] =
            [&meta.uid, &meta.resource_version].map(|it| it.as_deref().unwrap_or(""));
        match self.known.get(&key) {
            Some(old) if *old.uid != *uid => self.forget(&key),
            Some(old) if *old.version == *version => return,
            _ => self.context.work_queue.supersede(&key),
        }
        if self.part.observe(&key, object, flaw, &mut self.context) {
            self.known.insert(key, Instance { uid: uid.into(), version: version.into() });
        } else {
            self.forget(&key);
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.context.work_queue.supersede(key);
        if self.known.remove(key).is_some() {
            self.part.forget(key, &mut self.context);
        }
    }

    /// After a fresh list of a kind: whatever was not in it is gone.
    pub fn forget_all_but(&mut self, kind: Kind, is_listed: impl Fn(&Name) -> bool) {
        let gone = self.known.keys().filter(|key| key.kind == kind && !is_listed(&key.name));
        let mut gone: Vec<_> = gone.cloned().collect();
        gone.sort_unstable();
        for key in &gone {
            self.context.work_queue.supersede(key);
            self.known.remove(key);
            self.part.forget_unlisted(key, &mut self.context);
        }
    }

    /// The kind's watch is down, and was last known to work at `last_heard`.
    pub fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp) {
        self.part.lose_watch(kind, last_heard, &mut self.context);
    }

    /// The kind's watch works again, and all that it missed has been observed.
    pub fn regain_watch(&mut self, kind: Kind) {
        self.part.regain_watch(kind, &mut self.context);
    }

    /// A blocked object is marked again when its write is superseded or its retry is due.
    fn next(
        &mut self,
        pop: impl Fn(&mut WorkQueue) -> Option<Key>,
        step: impl Fn(&mut dyn Reconciler, &Key, &mut Context) -> Option<Step>,
    ) -> Option<Write> {
        loop {
            self.part.catch_up(&mut self.context);
            let (key, now) = (pop(&mut self.context.work_queue)?, self.context.now);
            if self.context.work_queue.is_blocked(&key, now) {
                continue;
            }
            let Some(Step { change, creates, events }) =
                step(&mut *self.part, &key, &mut self.context)
            else {
                continue;
            };
            let target = creates.unwrap_or_else(|| key.clone());
            if !self.context.work_queue.must_wait_for(&target, &key, now) {
                let resource_version = self.known.get(&target).map_or("", |it| &it.version).into();
                let ticket = self.context.work_queue.begin(&target, key);
                return Some(Write { ticket, target, resource_version, change, events });
            }
        }
    }
}

impl Writes for Driver {
    fn next_write(&mut self) -> Option<Write> {
        self.next(WorkQueue::pop_urgent, |part, key, context| part.step(key, context))
    }

    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        self.next(
            |work_queue| work_queue.pop_report(marked_by),
            |part, key, context| part.report(key, context),
        )
    }

    fn oldest_report(&self) -> Option<Timestamp> {
        self.context.work_queue.oldest_report()
    }

    fn next_warning(&mut self) -> Option<Event> {
        self.context.warnings.pop_front()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        let is_latest =
            self.context.work_queue.settle(target, ticket, outcome, self.context.now).is_some();
        if is_latest && self.part.is_final(target, outcome, self.context.now) {
            self.context.work_queue.supersede(target);
        }
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.context.work_queue.next_alarm()
    }
}

impl Writes for Control {
    fn next_write(&mut self) -> Option<Write> {
        self.next_write()
    }

    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        self.next_report(marked_by)
    }

    fn oldest_report(&self) -> Option<Timestamp> {
        self.oldest_report()
    }

    fn next_warning(&mut self) -> Option<Event> {
        self.next_warning()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        self.settle(target, ticket, outcome);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at()
    }
}
