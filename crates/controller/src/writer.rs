//! Sending a reconciler's writes, a bounded number at a time and the most pressing first.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use http::Method;
use quotum_api::Object;
use quotum_client::{ApiServer, Call, Failure, managed_fields};
use quotum_reconcile::{
    Change, Driver, Event, Importance, Key, Name, Outcome, Ticket, Verb, Write,
};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use crate::delivery::{TIMEOUT, deliver, outcome, request};
use crate::events::{self, Outbox};
use crate::field_repair;
use crate::lease::LeaseTerm;
use crate::limiter::{Limiter, Permit, Released};
use crate::write_check::WriteCheck;

/// How long a status waits, so that one write covers many changes.
const STATUS_DELAY: Duration = Duration::from_secs(1);
/// The longest that a status write waits. To spare a slow server, it waits fifty round trips longer than `STATUS_DELAY`,
/// up to this limit.
const LONGEST_STATUS_DELAY: Duration = Duration::from_secs(5);

/// A class of write. Each has its own limit, so that a burst of one never starves the others.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Decisions,
    Statuses,
    Events,
}

struct ObjectWrite {
    target: Key,
    ticket: Ticket,
    version: String,
    events: Vec<Event>,
    creates: bool,
    is_status: bool,
}

enum Request {
    Write(ObjectWrite),
    Event(Event),
}

pub struct Answer {
    class: Class,
    permit: Permit,
    request: Request,
    /// The object's version afterwards, or why there is none.
    result: Result<String, Failure>,
    round_trip: Duration,
}

pub struct Writer {
    api: ApiServer,
    under_way: JoinSet<Answer>,
    /// The limiter of each class.
    limiters: [Limiter<(Request, Call)>; 3],
    /// When writes were last sent. Limiters are judged as of that time, so that a permit that has come free since is a
    /// reason to wake.
    looked_at: Instant,
    /// The round trip of the last write that succeeded.
    round_trip: Duration,
    /// The last moment at which an unanswered write can take effect.
    in_doubt_until: Instant,
    /// The error that was last logged for each object whose writes fail, so that it is logged once.
    logged_errors: HashMap<Key, String>,
    /// The Workloads whose managed fields may need [repair](field_repair) before a patch.
    with_old_fields: HashSet<Key>,
    pub events: Outbox,
}

impl Writer {
    pub fn new(api: ApiServer) -> Self {
        Self {
            api,
            under_way: JoinSet::new(),
            limiters: [16, 4, 2].map(Limiter::new),
            looked_at: Instant::now(),
            round_trip: Duration::ZERO,
            in_doubt_until: Instant::now(),
            logged_errors: HashMap::default(),
            with_old_fields: HashSet::default(),
            events: Outbox::default(),
        }
    }

    /// Sends as many writes as there are permits for.
    pub fn send(&mut self, driver: &mut Driver, lease_term: LeaseTerm) {
        self.looked_at = Instant::now();
        for class in [Class::Decisions, Class::Statuses, Class::Events] {
            self.send_held(class, driver, lease_term);
        }
        let ripe = quotum_clock::now() - self.status_delay();
        while self.has_permit(Class::Decisions)
            && let Some(write) = driver.next_write()
        {
            self.send_write(Class::Decisions, write, lease_term);
        }
        while self.has_permit(Class::Statuses)
            && let Some(write) = driver.next_report(ripe)
        {
            self.send_write(Class::Statuses, write, lease_term);
        }
        while let Some(warning) = driver.next_warning() {
            self.events.post(warning);
        }
        self.send_events(lease_term);
    }

    pub fn send_events(&mut self, lease_term: LeaseTerm) {
        while self.has_permit(Class::Events)
            && let Some((event, call)) = self.events.next(self.is_idle())
        {
            self.enter(Class::Events, Request::Event(event), call, lease_term);
        }
    }

    /// When there may be more to send, if nothing happens before.
    pub fn wake_at(&self, driver: &Driver) -> Option<Instant> {
        let (time, now) = (quotum_clock::now(), Instant::now());
        let status = if self.has_permit(Class::Statuses) { driver.oldest_report() } else { None };
        let due =
            status.map(|since| since + self.status_delay()).into_iter().chain(driver.wake_at());
        let wait = due.min().map(|at| time.duration_until(at).try_into().unwrap_or_default());
        let limiters = self.limiters.iter().filter_map(|limiter| limiter.wake_at(self.looked_at));
        wait.map(|it: Duration| now + it).into_iter().chain(limiters).min()
    }

    /// How long an answer should take. Zero if none is awaited soon.
    pub fn expected_wait(&self) -> Duration {
        if self.is_idle() { Duration::ZERO } else { self.round_trip }
    }

    fn status_delay(&self) -> Duration {
        LONGEST_STATUS_DELAY.min(STATUS_DELAY + 50 * self.round_trip)
    }

    /// Whether nothing that was sent can still take effect.
    pub fn is_settled(&self) -> bool {
        self.limiters[Class::Decisions as usize].is_empty() && self.in_doubt_until <= Instant::now()
    }

    /// Whether no write is under way but slow ones.
    fn is_idle(&self) -> bool {
        self.limiters.iter().all(|limiter| limiter.permits_taken(self.looked_at) == 0)
    }

    fn has_permit(&self, class: Class) -> bool {
        self.limiters[class as usize].has_permit(self.looked_at)
    }

    fn send_held(&mut self, class: Class, driver: &mut Driver, lease_term: LeaseTerm) {
        while let Some(released) = self.limiters[class as usize].release(self.looked_at) {
            match released {
                Released::Send((request, call), permit) => {
                    self.spawn(class, permit, request, call, lease_term);
                }
                Released::Expired((Request::Write(write), _)) => {
                    driver.settle(&write.target, write.ticket, &Outcome::Deferred);
                }
                Released::Expired((Request::Event(event), _)) => self.events.put_back(event),
            }
        }
    }

    fn send_write(&mut self, class: Class, write: Write, lease_term: LeaseTerm) {
        let Write { ticket, target, resource_version: version, change, events } = write;
        debug!(object = %target, ?change, "writing");
        let creates = matches!(change, Change::Create(_));
        let is_status = change.verb() == Verb::PatchStatus;
        let call = request(&target, &version, change);
        let write = ObjectWrite { target, ticket, version, events, creates, is_status };
        self.enter(class, Request::Write(write), call, lease_term);
    }

    fn enter(&mut self, class: Class, request: Request, call: Call, lease_term: LeaseTerm) {
        let namespace = match &request {
            Request::Write(write) => write.target.name.namespace.clone(),
            Request::Event(event) => event.about.name.namespace.clone(),
        };
        let entered =
            self.limiters[class as usize].enter(&namespace, (request, call), self.looked_at);
        if let Some(((request, call), permit)) = entered {
            self.spawn(class, permit, request, call, lease_term);
        }
    }

    fn spawn(
        &mut self,
        class: Class,
        permit: Permit,
        request: Request,
        call: Call,
        lease_term: LeaseTerm,
    ) {
        let (api, sent) = (self.api.clone(), Instant::now());
        let to_prepare = match &request {
            Request::Write(ObjectWrite { target, .. })
                if call.method == Method::PATCH && self.with_old_fields.contains(target) =>
            {
                Some(target.name.clone())
            }
            _ => None,
        };
        self.under_way.spawn(async move {
            let send = async {
                if let Some(name) = &to_prepare {
                    field_repair::prepare(&api, name, lease_term).await?;
                }
                deliver(&api, call, lease_term).await
            };
            let result = send.await;
            Answer { class, permit, request, result, round_trip: sent.elapsed() }
        });
    }

    /// The next answer, or `None` at once if nothing is under way.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        let answer = self.under_way.join_next().await?;
        Some(answer.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    pub fn settle(&mut self, answer: Answer, driver: &mut Driver, check: &mut WriteCheck) {
        let Answer { class, permit, request, result, round_trip } = answer;
        if result.is_ok() {
            self.round_trip = round_trip;
        }
        let mut pause = result.as_ref().err().and_then(Failure::retry_after);
        match request {
            Request::Write(write) => self.settle_write(class, write, result, driver, check),
            Request::Event(event) => {
                if self.events.settle(event, result.err()) {
                    pause = pause.max(Some(events::RETRY));
                }
            }
        }
        let now = Instant::now();
        self.limiters[class as usize].leave(permit, pause.map(|it| now + it.min(TIMEOUT)), now);
    }

    fn settle_write(
        &mut self,
        class: Class,
        write: ObjectWrite,
        result: Result<String, Failure>,
        driver: &mut Driver,
        check: &mut WriteCheck,
    ) {
        let ObjectWrite { target, ticket, version, events, creates, is_status } = write;
        let outcome = outcome(&result, &version, creates);
        driver.settle(&target, ticket, &outcome);
        let Err(failure) = result else {
            check.note_success(target.kind, is_status);
            self.logged_errors.remove(&target);
            for event in events {
                info!(object = %event.about, reason = event.reason, "{}", event.message);
                self.events.post(event);
            }
            return;
        };
        if outcome == Outcome::Unknown && class == Class::Decisions {
            self.in_doubt_until = Instant::now() + TIMEOUT;
        }
        let message = format!("cannot write {target}: {failure}");
        if outcome == Outcome::Superseded {
            return debug!("{message}");
        }
        check.note_failure(&target, is_status);
        if self.logged_errors.insert(target, message.clone()).as_ref() != Some(&message) {
            warn!("{message}");
            if outcome == Outcome::Refused
                && let Some(event) = events.into_iter().next()
            {
                let reason = "WriteRefused".into();
                self.events.post(Event {
                    reason,
                    message,
                    importance: Importance::Warning,
                    ..event
                });
            }
        }
    }

    pub fn observe(&mut self, object: &Object) {
        let key = || Name::of(object.metadata()).key(object.kind());
        if managed_fields::name_old_version(object) {
            self.with_old_fields.insert(key());
        } else if !self.with_old_fields.is_empty() {
            self.with_old_fields.remove(&key());
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.with_old_fields.remove(key);
        self.logged_errors.remove(key);
    }
}
