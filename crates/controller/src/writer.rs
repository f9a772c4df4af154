//! Sending control's writes, a bounded number at a time and the most pressing first.

use std::time::Duration;

use foldhash::HashMap;
use quotum_client::{ApiServer, Call, Failure};
use quotum_reconcile::{Change, Driver, Event, Importance, Key, Outcome, Ticket, Write};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use crate::delivery::{TIMEOUT, deliver, deliver_to, outcome, request};
use crate::events::{self, Outbox};
use crate::lane::{Lane, Place, Released};
use crate::lease::LeaseTerm;
use crate::write_check::WriteCheck;

/// A status waits this long, so that one write covers many changes.
const STATUS_DELAY: Duration = Duration::from_secs(1);
/// A slow server is spared more of them: a status waits ten round trips longer, up to this in all.
const LONGEST_STATUS_DELAY: Duration = Duration::from_millis(1800);

/// Each has a lane of its own, so a rush of one slows the others and never starves them.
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
    place: Place,
    request: Request,
    /// The object's version afterwards, or why there is none.
    result: Result<String, Failure>,
    round_trip: Duration,
}

pub struct Writer {
    api: ApiServer,
    under_way: JoinSet<Answer>,
    /// By class.
    lanes: [Lane<(Request, Call)>; 3],
    /// When the lanes were last filled. They are judged as of then, so that a place that has come
    /// free since is a reason to wake.
    looked_at: Instant,
    /// Of the last write that succeeded.
    round_trip: Duration,
    /// No write that went unanswered can land after this.
    in_doubt_until: Instant,
    /// What was last said about an object whose writes fail, so that it is said once.
    complaints: HashMap<Key, String>,
    pub events: Outbox,
}

impl Writer {
    pub fn new(api: ApiServer) -> Self {
        Self {
            api,
            under_way: JoinSet::new(),
            lanes: [16, 4, 2].map(Lane::new),
            looked_at: Instant::now(),
            round_trip: Duration::ZERO,
            in_doubt_until: Instant::now(),
            complaints: HashMap::default(),
            events: Outbox::default(),
        }
    }

    /// Fills every free place.
    pub fn send(&mut self, driver: &mut Driver, tenure: LeaseTerm) {
        self.looked_at = Instant::now();
        for class in [Class::Decisions, Class::Statuses, Class::Events] {
            self.send_held(class, driver, tenure);
        }
        let ripe = quotum_clock::now() - self.status_delay();
        while self.has_place(Class::Decisions)
            && let Some(write) = driver.next_write()
        {
            self.send_write(Class::Decisions, write, tenure);
        }
        while self.has_place(Class::Statuses)
            && let Some(write) = driver.next_report(ripe)
        {
            self.send_write(Class::Statuses, write, tenure);
        }
        while let Some(warning) = driver.next_warning() {
            self.events.post(warning);
        }
        self.send_events(tenure);
    }

    pub fn send_events(&mut self, tenure: LeaseTerm) {
        while self.has_place(Class::Events)
            && let Some((event, call)) = self.events.next(self.is_idle())
        {
            self.enter(Class::Events, Request::Event(event), call, tenure);
        }
    }

    /// When there may be more to send, if nothing happens before.
    pub fn wake_at(&self, driver: &Driver) -> Option<Instant> {
        let (time, now) = (quotum_clock::now(), Instant::now());
        let status = driver.oldest_report().filter(|_| self.has_place(Class::Statuses));
        let due =
            status.map(|since| since + self.status_delay()).into_iter().chain(driver.wake_at());
        let wait = due.min().map(|at| time.duration_until(at).try_into().unwrap_or_default());
        let lanes = self.lanes.iter().filter_map(|lane| lane.wake_at(self.looked_at));
        wait.map(|it: Duration| now + it).into_iter().chain(lanes).min()
    }

    /// How long an answer should take. Zero if none is awaited soon.
    pub fn expected_wait(&self) -> Duration {
        if self.is_idle() { Duration::ZERO } else { self.round_trip }
    }

    fn status_delay(&self) -> Duration {
        LONGEST_STATUS_DELAY.min(STATUS_DELAY + 10 * self.round_trip)
    }

    /// Whether nothing that was sent can still take effect.
    pub fn is_settled(&self) -> bool {
        self.lanes[Class::Decisions as usize].is_empty() && self.in_doubt_until <= Instant::now()
    }

    /// Whether no write is under way but slow ones.
    fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.places_taken(self.looked_at) == 0)
    }

    fn has_place(&self, class: Class) -> bool {
        self.lanes[class as usize].has_place(self.looked_at)
    }

    fn send_held(&mut self, class: Class, driver: &mut Driver, tenure: LeaseTerm) {
        while let Some(released) = self.lanes[class as usize].release(self.looked_at) {
            match released {
                Released::Send((request, call), place) => {
                    self.spawn(class, place, request, call, tenure);
                }
                Released::Expired((Request::Write(write), _)) => {
                    driver.settle(&write.target, write.ticket, &Outcome::Deferred);
                }
                Released::Expired((Request::Event(event), _)) => self.events.put_back(event),
            }
        }
    }

    fn send_write(&mut self, class: Class, write: Write, tenure: LeaseTerm) {
        let Write { ticket, target, resource_version: version, change, events } = write;
        debug!(object = %target, ?change, "writing");
        let creates = matches!(change, Change::Create(_));
        let is_status = matches!(
            change,
            Change::PatchStatus(_) | Change::StatusOperations(_) | Change::ApplyStatus(_)
        );
        let call = request(&target, &version, change);
        let write = ObjectWrite { target, ticket, version, events, creates, is_status };
        self.enter(class, Request::Write(write), call, tenure);
    }

    fn enter(&mut self, class: Class, request: Request, call: Call, tenure: LeaseTerm) {
        let namespace = match &request {
            Request::Write(write) => write.target.name.namespace.clone(),
            Request::Event(event) => event.about.name.namespace.clone(),
        };
        let entered = self.lanes[class as usize].enter(&namespace, (request, call), self.looked_at);
        if let Some(((request, call), place)) = entered {
            self.spawn(class, place, request, call, tenure);
        }
    }

    fn spawn(
        &mut self,
        class: Class,
        place: Place,
        request: Request,
        call: Call,
        tenure: LeaseTerm,
    ) {
        let (api, sent) = (self.api.clone(), Instant::now());
        self.under_way.spawn(async move {
            let result = match &request {
                Request::Write(write) => deliver_to(&write.target, &api, call, tenure).await,
                Request::Event(_) => deliver(&api, call, tenure).await,
            };
            Answer { class, place, request, result, round_trip: sent.elapsed() }
        });
    }

    /// Absent at once if nothing is under way.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        let answer = self.under_way.join_next().await?;
        Some(answer.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    pub fn settle(&mut self, answer: Answer, driver: &mut Driver, check: &mut WriteCheck) {
        let Answer { class, place, request, result, round_trip } = answer;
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
        self.lanes[class as usize].leave(place, pause.map(|it| now + it.min(TIMEOUT)), now);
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
            self.complaints.remove(&target);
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
        if self.complaints.insert(target, message.clone()).as_ref() != Some(&message) {
            warn!("{message}");
            if let Some(event) = events.into_iter().next().filter(|_| outcome == Outcome::Refused) {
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

    pub fn forget(&mut self, key: &Key) {
        self.complaints.remove(key);
    }
}
