//! The parts of quotum that run beside admission, under quotum's own Lease.
//!
//! A [`Part`] says what each object needs next. Its [`Driver`] does the rest: versions, one write
//! at a time for each object, retries and alarms. A shell drives it as it does [`Control`].

use std::collections::VecDeque;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};

use crate::agenda::Agenda;
use crate::write::Step;
use crate::{Control, Key, Name, Notice, Outcome, Ticket, Write};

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
    fn next_warning(&mut self) -> Option<Notice>;
    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome);
    fn wake_at(&self) -> Option<Timestamp>;
}

pub(crate) trait Part {
    /// What it has to see as things stand. The list only grows. The part does not run while a
    /// kind of the first one's API group has no CRD.
    fn kinds(&self) -> &'static [Kind];
    /// Returns whether it keeps a digest. Only such an object can be changed, or will be forgotten.
    fn observe(&mut self, key: &Key, object: &Object, flaw: Option<&str>, desk: &mut Desk) -> bool;
    fn forget(&mut self, key: &Key, desk: &mut Desk);
    /// The object is not in a fresh list, though its deletion was not seen.
    fn forget_unlisted(&mut self, key: &Key, desk: &mut Desk) {
        self.forget(key, desk);
    }
    /// Time is about to move from `desk.now` to well past an alarm, with nothing seen in between.
    fn skip_time(&mut self, _: &mut Desk) {}
    /// What it knows of this kind may have been out of date since `last_heard`.
    fn lose_watch(&mut self, _: Kind, _last_heard: Timestamp, _: &mut Desk) {}
    /// What it knows of this kind is up to date again.
    fn regain_watch(&mut self, _: Kind, _: &mut Desk) {}
    /// Works out what follows from all that was observed, before any step is asked for.
    fn catch_up(&mut self, _: &mut Desk) {}
    /// For an object that was marked, or whose alarm has rung.
    fn step(&mut self, key: &Key, desk: &mut Desk) -> Option<Step>;
    /// For an object that was marked for a report.
    fn report(&mut self, _: &Key, _: &mut Desk) -> Option<Step> {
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
pub(crate) struct Desk {
    pub agenda: Agenda,
    /// Those that go with no write.
    pub warnings: VecDeque<Notice>,
    pub now: Timestamp,
}

impl Desk {
    pub fn mark(&mut self, kind: Kind, name: &Name) {
        self.agenda.mark(name.key(kind));
    }

    pub fn mark_for_report(&mut self, kind: Kind, name: &Name) {
        self.agenda.mark_for_report(name.key(kind), self.now);
    }
}

struct Instance {
    uid: Box<str>,
    version: Box<str>,
}

/// Ask it for writes only when every one of its [`kinds`](Self::kinds) has been listed.
pub struct Driver {
    part: Box<dyn Part>,
    desk: Desk,
    known: HashMap<Key, Instance>,
}

impl Driver {
    pub(crate) fn new(part: impl Part + 'static, now: Timestamp) -> Self {
        let desk = Desk { agenda: Agenda::default(), warnings: VecDeque::new(), now };
        Self { part: Box::new(part), desk, known: HashMap::default() }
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
        let next_alarm = self.desk.agenda.next_alarm().map(|at| at.max(self.desk.now));
        if next_alarm.is_some_and(|at| at.duration_until(now) > LATE) {
            self.part.skip_time(&mut self.desk);
        }
        self.desk.now = self.desk.now.max(now);
        while let Some(key) = self.desk.agenda.pop_alarm(self.desk.now) {
            self.desk.agenda.mark_for_report(key.clone(), self.desk.now);
            self.desk.agenda.mark(key);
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
            _ => self.desk.agenda.supersede(&key),
        }
        if self.part.observe(&key, object, flaw, &mut self.desk) {
            self.known.insert(key, Instance { uid: uid.into(), version: version.into() });
        } else {
            self.forget(&key);
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.desk.agenda.supersede(key);
        if self.known.remove(key).is_some() {
            self.part.forget(key, &mut self.desk);
        }
    }

    /// After a fresh list of a kind: whatever was not in it is gone.
    pub fn forget_all_but(&mut self, kind: Kind, is_listed: impl Fn(&Name) -> bool) {
        let gone = self.known.keys().filter(|key| key.kind == kind && !is_listed(&key.name));
        let mut gone: Vec<_> = gone.cloned().collect();
        gone.sort_unstable();
        for key in &gone {
            self.desk.agenda.supersede(key);
            self.known.remove(key);
            self.part.forget_unlisted(key, &mut self.desk);
        }
    }

    /// The kind's watch is down, and was last known to work at `last_heard`.
    pub fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp) {
        self.part.lose_watch(kind, last_heard, &mut self.desk);
    }

    /// The kind's watch works again, and all that it missed has been observed.
    pub fn regain_watch(&mut self, kind: Kind) {
        self.part.regain_watch(kind, &mut self.desk);
    }

    /// A blocked object is marked again when its write is superseded or its retry is due.
    fn next(
        &mut self,
        pop: impl Fn(&mut Agenda) -> Option<Key>,
        step: impl Fn(&mut dyn Part, &Key, &mut Desk) -> Option<Step>,
    ) -> Option<Write> {
        loop {
            self.part.catch_up(&mut self.desk);
            let (key, now) = (pop(&mut self.desk.agenda)?, self.desk.now);
            if self.desk.agenda.is_blocked(&key, now) {
                continue;
            }
            let Some(Step { change, creates, notices }) =
                step(&mut *self.part, &key, &mut self.desk)
            else {
                continue;
            };
            let target = creates.unwrap_or_else(|| key.clone());
            if !self.desk.agenda.must_wait_for(&target, &key, now) {
                let resource_version = self.known.get(&target).map_or("", |it| &it.version).into();
                let ticket = self.desk.agenda.begin(&target, key);
                return Some(Write { ticket, target, resource_version, change, notices });
            }
        }
    }
}

impl Writes for Driver {
    fn next_write(&mut self) -> Option<Write> {
        self.next(Agenda::pop_urgent, |part, key, desk| part.step(key, desk))
    }

    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        self.next(|agenda| agenda.pop_report(marked_by), |part, key, desk| part.report(key, desk))
    }

    fn oldest_report(&self) -> Option<Timestamp> {
        self.desk.agenda.oldest_report()
    }

    fn next_warning(&mut self) -> Option<Notice> {
        self.desk.warnings.pop_front()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        let is_latest = self.desk.agenda.settle(target, ticket, outcome, self.desk.now).is_some();
        if is_latest && self.part.is_final(target, outcome, self.desk.now) {
            self.desk.agenda.supersede(target);
        }
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.desk.agenda.next_alarm()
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

    fn next_warning(&mut self) -> Option<Notice> {
        self.next_warning()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        self.settle(target, ticket, outcome);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at()
    }
}
