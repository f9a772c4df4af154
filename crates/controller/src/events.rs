//! Events that are waiting to be written.
//!
//! A routine Event repeats a condition and costs the server as much as an admission, so it goes
//! only when nothing else is being written, and is dropped if that takes too long. The other Events
//! always go.

use std::collections::VecDeque;
use std::time::Duration;

use http::{Method, StatusCode};
use quotum_client::{Call, Failure};
use quotum_reconcile::Event;
use serde_json::json;
use tokio::time::Instant;
use tracing::debug;

/// How long the Events of a namespace wait after one of them has failed.
pub const RETRY: Duration = Duration::from_secs(1);
const MAX_MESSAGE_BYTES: usize = 1024;
/// The longest prefix of an Event's name, which leaves room for a dot and sixteen digits.
const MAX_PREFIX_BYTES: usize = 236;
const MAX_ROUTINE: usize = 1024;
const ROUTINE_SHELF_LIFE: Duration = Duration::from_secs(30);
/// How many important Events are kept, so that memory stays bounded through an outage.
const MAX_IMPORTANT: usize = 65_536;

#[derive(Default)]
pub struct Outbox {
    important: VecDeque<Event>,
    routine: VecDeque<(Instant, Event)>,
    pub dropped: u64,
}

impl Outbox {
    pub fn post(&mut self, event: Event) {
        let displaced = if event.importance.is_routine() {
            self.routine.push_back((Instant::now(), event));
            self.routine.len() > MAX_ROUTINE && self.routine.pop_front().is_some()
        } else {
            self.important.push_back(event);
            self.important.len() > MAX_IMPORTANT && self.important.pop_front().is_some()
        };
        self.dropped += u64::from(displaced);
    }

    pub fn next(&mut self, server_is_idle: bool) -> Option<(Event, Call)> {
        let now = Instant::now();
        while self.routine.pop_front_if(|(posted, _)| *posted + ROUTINE_SHELF_LIFE < now).is_some()
        {
            self.dropped += 1;
        }
        let routine = || Some(self.routine.pop_front_if(|_| server_is_idle)?.1);
        let event = self.important.pop_front().or_else(routine)?;
        let call = request(&event);
        Some((event, call))
    }

    /// Takes an Event's outcome, and returns whether the next should wait for a failure to pass.
    pub fn settle(&mut self, event: Event, failure: Option<Failure>) -> bool {
        let Some(failure) = failure else { return false };
        debug!(object = %event.about, reason = event.reason, "cannot write an Event: {failure}");
        let is_final = |it: StatusCode| it.is_client_error() && it != StatusCode::TOO_MANY_REQUESTS;
        if failure.status().is_some_and(is_final) {
            self.dropped += 1;
            return false;
        }
        self.put_back(event);
        true
    }

    /// Takes back an Event that was not written. A routine one gets no second try.
    pub fn put_back(&mut self, event: Event) {
        if event.importance.is_routine() {
            self.dropped += 1;
        } else {
            self.post(event);
        }
    }
}

fn request(event: &Event) -> Call {
    let (kind, name) = (event.about.kind, &event.about.name);
    let namespace = if name.namespace.is_empty() { "default" } else { &name.namespace };
    let prefix =
        name.name[..name.name.floor_char_boundary(MAX_PREFIX_BYTES)].trim_end_matches(['.', '-']);
    let now = quotum_clock::now();
    let time = format!("{now:.0}");
    let event = json!({
        "metadata": {"name": format!("{prefix}.{:x}", now.as_nanosecond())},
        "involvedObject": {
            "apiVersion": kind.api_version(), "kind": kind.name(),
            "namespace": name.namespace, "name": name.name, "uid": event.uid,
        },
        "type": if event.importance.is_warning() { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message[..event.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
        "source": {"component": "quotum"},
        "reportingComponent": "quotum",
        "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    });
    Call::with_body(Method::POST, format!("/api/v1/namespaces/{namespace}/events?"), &event)
}
