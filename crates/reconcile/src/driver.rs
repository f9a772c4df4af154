//! Running a reconciler: versions, one write at a time for each object, retries and alarms.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object, Problem};

use crate::{Context, Event, Key, Name, Outcome, Reconciler, Step, Ticket, Write};

/// How late an alarm may ring. A later one shows that the clock jumped, or that the process was paused.
const LATE: SignedDuration = SignedDuration::from_secs(5);

/// The version of an object that the reconciler has a digest of.
#[derive(Clone)]
struct Observed {
    /// A hash of the UID, which is only ever compared with that of the next version.
    uid: u64,
    version: Box<str>,
}

/// A reconciler with its work queue. A `Box<Driver<R>>` coerces to a `Box<Driver>`.
#[derive(Clone)]
pub struct Driver<R: ?Sized = dyn Reconciler> {
    context: Context,
    observed: HashMap<Key, Observed>,
    /// The namespace of the last object. Lists are sorted by namespace, so their keys share its text.
    last_namespace: Arc<str>,
    reconciler: R,
}

impl<R: Reconciler> Driver<R> {
    pub fn new(reconciler: R, now: Timestamp) -> Self {
        let (observed, last_namespace) = Default::default();
        Self { context: Context::new(now), observed, last_namespace, reconciler }
    }
}

/// Clones a driver whose type of reconciler is not known. Every reconciler that is `Clone` implements it.
pub trait CloneDriver {
    /// Clones `driver`, whose reconciler is `self`.
    fn clone_driver(&self, driver: &Driver) -> Box<Driver>;
}

impl<R: Reconciler + Clone> CloneDriver for R {
    fn clone_driver(&self, Driver { context, observed, .. }: &Driver) -> Box<Driver> {
        Box::new(Driver {
            context: context.clone(),
            observed: observed.clone(),
            last_namespace: Arc::default(),
            reconciler: self.clone(),
        })
    }
}

impl Clone for Box<Driver> {
    fn clone(&self) -> Self {
        self.reconciler.clone_driver(self)
    }
}

impl Driver {
    pub fn downcast<R: Reconciler>(&mut self) -> Option<(&mut R, &mut Context)> {
        let reconciler: &mut dyn Any = &mut self.reconciler;
        Some((reconciler.downcast_mut()?, &mut self.context))
    }
}

/// Inputs.
impl<R: Reconciler + ?Sized> Driver<R> {
    /// Moves time on. It never runs backwards.
    pub fn advance(&mut self, now: Timestamp) {
        let Self { context, reconciler, .. } = self;
        let next_alarm = context.work_queue.next_alarm().map(|at| at.max(context.now));
        if next_alarm.is_some_and(|at| at.duration_until(now) > LATE) {
            reconciler.skip_time(context);
        }
        context.now = context.now.max(now);
        reconciler.advance(context);
        while let Some(key) = context.work_queue.pop_alarm(context.now) {
            reconciler.wake(key, context);
        }
    }

    /// Takes in a new version of an object. An object's versions must arrive in order. Kinds may arrive in any.
    /// `problem` is what kept some of the object from being decoded.
    pub fn observe(&mut self, object: &Object, problem: Option<&Problem>) {
        let meta = object.metadata();
        let namespace = meta.namespace.as_deref().unwrap_or("");
        if *self.last_namespace != *namespace {
            self.last_namespace = namespace.into();
        }
        let (namespace, name) =
            (self.last_namespace.clone(), meta.name.as_deref().unwrap_or("").into());
        let key = Key { kind: object.kind(), name: Name { namespace, name } };
        let uid = FixedState::default().hash_one(meta.uid.as_deref().unwrap_or(""));
        let version = meta.resource_version.as_deref().unwrap_or("");
        match self.observed.get(&key) {
            Some(old) if old.uid != uid => self.forget(&key),
            Some(old) if *old.version == *version => return,
            _ => self.context.work_queue.supersede(&key),
        }
        if self.reconciler.observe(&key, object, problem, &mut self.context) {
            self.observed.insert(key, Observed { uid, version: version.into() });
        } else {
            self.forget(&key);
        }
    }

    /// Notes a new version of an object whose change the caller tells the reconciler itself. Returns whether it is new.
    pub fn note_version(&mut self, key: &Key, version: String) -> bool {
        let Some(old) = self.observed.get_mut(key).filter(|it| *it.version != *version) else {
            return false;
        };
        old.version = version.into();
        self.context.work_queue.supersede(key);
        true
    }

    /// Forgets an object that is gone.
    pub fn forget(&mut self, key: &Key) {
        self.context.work_queue.supersede(key);
        if self.observed.remove(key).is_some() {
            self.reconciler.forget(key, &mut self.context);
        }
    }

    /// Notes that a list of the kind begins. [`forget_all_but`](Self::forget_all_but) ends it.
    pub fn begin_list(&mut self, kind: Kind) {
        self.reconciler.begin_list(kind);
    }

    /// Ends a fresh list of a kind, and forgets the objects that were not in it.
    pub fn forget_all_but(&mut self, kind: Kind, is_listed: impl Fn(&Name) -> bool) {
        let gone = self.observed.keys().filter(|key| key.kind == kind && !is_listed(&key.name));
        let mut gone: Vec<_> = gone.cloned().collect();
        gone.sort_unstable();
        for key in &gone {
            self.context.work_queue.supersede(key);
            self.observed.remove(key);
            self.reconciler.forget_unlisted(key, &mut self.context);
        }
        self.reconciler.end_list(kind, &mut self.context);
    }

    /// Notes that the kind's watch is down, and was last known to work at `last_heard`.
    pub fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp) {
        self.reconciler.lose_watch(kind, last_heard, &mut self.context);
    }

    /// Notes that the kind's watch works again, and that all that it missed has been observed.
    pub fn regain_watch(&mut self, kind: Kind) {
        self.reconciler.regain_watch(kind, &mut self.context);
    }

    /// Lets the reconciler decide and write, from the first call on. Every kind must have been listed, since a
    /// half-loaded cluster would look like free quota or like objects that are missing.
    pub fn lead(&mut self) {
        if !self.is_leading() {
            self.reconciler.lead(&mut self.context);
            debug_assert!(self.is_leading());
        }
    }

    /// Brings up to date the figures that are otherwise only written from time to time.
    pub fn refresh(&mut self) {
        self.reconciler.refresh(&mut self.context);
    }

    /// Records how a write has ended.
    pub fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        let Self { context, reconciler, .. } = self;
        let Some(retry_at) = context.work_queue.settle(target, ticket, outcome, context.now) else {
            return;
        };
        reconciler.end_write(target, outcome, retry_at, context);
        if reconciler.is_final(target, outcome, context.now) {
            context.work_queue.supersede(target);
        }
    }
}

/// Outputs.
impl<R: Reconciler + ?Sized> Driver<R> {
    pub fn reconciler(&self) -> &R {
        &self.reconciler
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The reconciler and its context, for the inputs and questions that only it has.
    pub fn split(&mut self) -> (&mut R, &mut Context) {
        (&mut self.reconciler, &mut self.context)
    }

    pub fn is_leading(&self) -> bool {
        self.context.is_leading()
    }

    fn may_write(&self) -> bool {
        self.is_leading() && !self.reconciler.stands_aside()
    }

    pub fn decision_due(&self) -> bool {
        self.may_write() && self.reconciler.decision_due()
    }

    /// See [`Reconciler::decide`].
    pub fn decide(&mut self, has_time: &dyn Fn() -> bool) {
        if self.may_write() {
            self.reconciler.decide(has_time, &mut self.context);
        }
    }

    /// The next step, which is a write that changes what happens.
    pub fn next_write(&mut self) -> Option<Write> {
        while self.may_write() {
            self.reconciler.catch_up(&mut self.context);
            let key = self.context.work_queue.pop_urgent()?;
            if let Some(write) = self.write(key, R::step) {
                return Some(write);
            }
        }
        None
    }

    /// The next report, which is a write that only informs, among those marked at `marked_by` or earlier. Delaying them
    /// a moment lets one write cover many changes, or makes it needless.
    pub fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        while self.may_write() {
            self.reconciler.catch_up(&mut self.context);
            let key = self.context.work_queue.pop_report(marked_by)?;
            if let Some(write) = self.write(key, R::report) {
                return Some(write);
            }
        }
        None
    }

    /// When the oldest waiting report was marked.
    pub fn oldest_report(&self) -> Option<Timestamp> {
        if self.may_write() { self.context.work_queue.oldest_report() } else { None }
    }

    /// The next warning that goes with no write.
    pub fn next_warning(&mut self) -> Option<Event> {
        self.context.warnings.pop_front()
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.context.work_queue.next_alarm().into_iter().chain(self.reconciler.wake_at()).min()
    }

    /// The write that `step` gives for an object, unless the object is blocked. A blocked object is marked again when
    /// its write is superseded or its retry is due.
    fn write(
        &mut self,
        key: Key,
        step: fn(&mut R, &Key, &mut Context) -> Option<Step>,
    ) -> Option<Write> {
        let Self { context, observed, reconciler, .. } = self;
        if context.work_queue.is_blocked(&key, context.now) {
            return None;
        }
        let Step { change, creates, events } = step(reconciler, &key, context)?;
        let target = creates.unwrap_or_else(|| key.clone());
        if context.work_queue.must_wait_for(&target, &key, context.now) {
            return None;
        }
        reconciler.begin_write(&target);
        let resource_version = observed.get(&target).map_or("", |it| &it.version).into();
        let ticket = context.work_queue.begin(&target, key);
        Some(Write { ticket, target, resource_version, change, events })
    }
}
