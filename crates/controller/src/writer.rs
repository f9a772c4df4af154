//! Sending control's writes, a bounded number at a time and the most pressing first.

use std::time::Duration;

use foldhash::HashMap;
use http::{Method, StatusCode};
use jiff::Timestamp;
use quotum_control::{Change, Key, Notice, Outcome, Ticket, Write, Writes};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use crate::api_server::{ApiServer, Call, Failure, collection};
use crate::events::Outbox;
use crate::lease::Tenure;
use crate::managed_fields;

/// A status waits this long, so that one write covers many changes.
const STATUS_DELAY: Duration = Duration::from_secs(1);
/// A slow server is spared more of them: a status waits ten round trips longer, up to this in all.
const LONGEST_STATUS_DELAY: Duration = Duration::from_millis(1800);
/// Kueue clears an admission by leaving it out of an apply, which works only on its own fields.
const STATUS_OWNER: &str = "kueue-admission";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const PATIENCE: Duration = Duration::from_secs(30);

/// Each has places of its own, so a rush in one lane slows the others and never starves them.
#[derive(Clone, Copy)]
enum Lane {
    Decisions,
    Statuses,
    Events,
}

impl Lane {
    fn places(self) -> usize {
        match self {
            Self::Decisions => 16,
            Self::Statuses => 4,
            Self::Events => 2,
        }
    }
}

enum Errand {
    Write { target: Key, ticket: Ticket, version: String, notices: Vec<Notice>, creates: bool },
    Event(Notice),
}

pub struct Answer {
    lane: Lane,
    errand: Errand,
    /// The object's version afterwards, or why there is none.
    result: Result<String, Failure>,
    round_trip: Duration,
}

pub struct Writer {
    api: ApiServer,
    under_way: JoinSet<Answer>,
    taken: [usize; 3],
    /// Of the last write that succeeded.
    round_trip: Duration,
    /// The server asked for a pause.
    paused_until: Option<Instant>,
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
            taken: [0; 3],
            round_trip: Duration::ZERO,
            paused_until: None,
            in_doubt_until: Instant::now(),
            complaints: HashMap::default(),
            events: Outbox::default(),
        }
    }

    /// Fills every free place.
    pub fn send(&mut self, control: &mut dyn Writes, tenure: Tenure) {
        let ripe = Timestamp::now() - self.status_delay();
        self.paused_until.take_if(|until| *until <= Instant::now());
        while self.has_place(Lane::Decisions)
            && let Some(write) = control.next_write()
        {
            self.send_write(Lane::Decisions, write, tenure);
        }
        while self.has_place(Lane::Statuses)
            && let Some(write) = control.next_report(ripe)
        {
            self.send_write(Lane::Statuses, write, tenure);
        }
        while let Some(warning) = control.next_warning() {
            self.events.post(warning);
        }
        self.send_events(tenure);
    }

    pub fn send_events(&mut self, tenure: Tenure) {
        while self.has_place(Lane::Events)
            && let Some((notice, call)) = self.events.next(self.under_way.is_empty())
        {
            self.spawn(Lane::Events, Errand::Event(notice), call, tenure);
        }
    }

    /// When there may be more to send, if nothing happens before.
    pub fn wake_at(&self, control: &dyn Writes) -> Option<Instant> {
        let status = control.oldest_report().filter(|_| self.has_place(Lane::Statuses));
        let due =
            status.map(|since| since + self.status_delay()).into_iter().chain(control.wake_at());
        let wait =
            due.min().map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default());
        let resumes_at =
            self.paused_until.or(self.events.resume_at).filter(|at| *at > Instant::now());
        wait.map(|it: Duration| Instant::now() + it).into_iter().chain(resumes_at).min()
    }

    /// How long an answer should take. Zero if none is awaited.
    pub fn expected_wait(&self) -> Duration {
        if self.under_way.is_empty() { Duration::ZERO } else { self.round_trip }
    }

    fn status_delay(&self) -> Duration {
        LONGEST_STATUS_DELAY.min(STATUS_DELAY + 10 * self.round_trip)
    }

    /// Whether nothing that was sent can still take effect.
    pub fn is_settled(&self) -> bool {
        self.taken[Lane::Decisions as usize] == 0 && self.in_doubt_until <= Instant::now()
    }

    fn has_place(&self, lane: Lane) -> bool {
        self.paused_until.is_none() && self.taken[lane as usize] < lane.places()
    }

    fn send_write(&mut self, lane: Lane, write: Write, tenure: Tenure) {
        let Write { ticket, target, resource_version: version, change, notices } = write;
        debug!(object = %target, ?change, "writing");
        let creates = matches!(change, Change::Create(_));
        let call = request(&target, &version, change);
        self.spawn(lane, Errand::Write { target, ticket, version, notices, creates }, call, tenure);
    }

    fn spawn(&mut self, lane: Lane, errand: Errand, call: Call, tenure: Tenure) {
        self.taken[lane as usize] += 1;
        let (api, sent) = (self.api.clone(), Instant::now());
        self.under_way.spawn(async move {
            let result = match (deliver(&api, call, tenure).await, &errand) {
                (Err(failure), Errand::Write { target, .. })
                    if managed_fields::name_a_lost_version(&failure) =>
                {
                    Err(repair(&api, target, tenure).await.unwrap_or(failure))
                }
                (result, _) => result,
            };
            Answer { lane, errand, result, round_trip: sent.elapsed() }
        });
    }

    /// Absent at once if nothing is under way.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        let answer = self.under_way.join_next().await?;
        Some(answer.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    pub fn settle(&mut self, answer: Answer, control: &mut dyn Writes) {
        let Answer { lane, errand, result, round_trip } = answer;
        self.taken[lane as usize] -= 1;
        if result.is_ok() {
            self.round_trip = round_trip;
        }
        if let Some(pause) = result.as_ref().err().and_then(Failure::retry_after) {
            self.paused_until = Some(Instant::now() + pause.min(PATIENCE));
        }
        let (target, ticket, version, notices, creates) = match errand {
            Errand::Write { target, ticket, version, notices, creates } => {
                (target, ticket, version, notices, creates)
            }
            Errand::Event(notice) => return self.events.settle(notice, result.err()),
        };
        let outcome = outcome(&result, &version, creates);
        control.settle(&target, ticket, &outcome);
        let Err(failure) = result else {
            self.complaints.remove(&target);
            for notice in notices {
                info!(object = %notice.about, reason = notice.reason, "{}", notice.message);
                self.events.post(notice);
            }
            return;
        };
        if outcome == Outcome::Unknown && matches!(lane, Lane::Decisions) {
            self.in_doubt_until = Instant::now() + PATIENCE;
        }
        let message = format!("cannot write {target}: {failure}");
        if outcome == Outcome::Superseded {
            debug!("{message}");
        } else if self.complaints.insert(target, message.clone()).as_ref() != Some(&message) {
            warn!("{message}");
            if let Some(notice) = notices.into_iter().next().filter(|_| outcome == Outcome::Refused)
            {
                let reason = "WriteRefused".into();
                self.events.post(Notice { reason, message, is_warning: true, ..notice });
            }
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.complaints.remove(key);
    }
}

fn request(Key { kind, name }: &Key, version: &str, change: Change) -> Call {
    let objects = collection(*kind, &name.namespace);
    let path = |rest: &str| format!("{objects}/{}{rest}", name.name);
    let patch = |rest, content_type, mut body: Value| {
        body["metadata"]["resourceVersion"] = version.into();
        Call { content_type, ..Call::with_body(Method::PATCH, path(rest), &body) }
    };
    let operate = |rest, mut operations: Vec<Value>| {
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        Call {
            content_type: "application/json-patch+json",
            ..Call::with_body(Method::PATCH, path(rest), &operations)
        }
    };
    match change {
        Change::Create(object) => Call::with_body(Method::POST, format!("{objects}?"), &object),
        Change::Patch(body) => patch("?fieldManager=quotum&", MERGE_PATCH, body),
        Change::PatchStatus(status) => patch("/status?", MERGE_PATCH, json!({"status": status})),
        Change::Operations(operations) => operate("?", operations),
        Change::StatusOperations(operations) => operate("/status?", operations),
        Change::ApplyStatus(mut status) => {
            // Kueue keeps these under other owners. Leaving them out leaves them as they are.
            status.reclaimable_pods.clear();
            status
                .conditions
                .retain(|it| !matches!(&*it.type_, "PodsReady" | "WaitingForReplacementPods"));
            let metadata = json!({"name": name.name, "namespace": name.namespace});
            let object = json!({
                "apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "status": status,
            });
            let rest = format!("/status?fieldManager={STATUS_OWNER}&force=true&");
            patch(&rest, "application/apply-patch+yaml", object)
        }
        Change::Delete => {
            let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
            Call::with_body(Method::DELETE, path("?"), &options)
        }
        Change::DeleteAtOnce => {
            let options =
                json!({"preconditions": {"resourceVersion": version}, "gracePeriodSeconds": 0});
            Call::with_body(Method::DELETE, path("?"), &options)
        }
        Change::Overwrite(object) => {
            let call =
                Call::with_body(Method::PATCH, path("?fieldManager=quotum&force=true&"), &object);
            Call { content_type: "application/apply-patch+yaml", ..call }
        }
    }
}

/// The Lease is checked at the last moment, and the server is told to give up before it expires.
async fn deliver(api: &ApiServer, mut call: Call, tenure: Tenure) -> Result<String, Failure> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Versioned {
        metadata: Option<Box<Versioned>>,
        resource_version: String,
    }
    if !tenure.is_running() {
        return Err(api.unanswered(anyhow::anyhow!("the Lease ran out before the write was sent")));
    }
    let patience = PATIENCE.min(tenure.expires - Instant::now());
    // Looking for unknown fields makes the server parse an apply twice, for warnings that nobody reads.
    call.path += &format!("fieldValidation=Ignore&timeout={}ms", patience.as_millis().max(1));
    let object: Versioned = api.call(Call { accept: METADATA_ONLY, ..call }, patience).await?;
    Ok(object.metadata.unwrap_or_default().resource_version)
}

/// If it works, the write that failed has met a conflict, and is decided again on the new version.
async fn repair(api: &ApiServer, Key { kind, name }: &Key, tenure: Tenure) -> Option<Failure> {
    let (objects, name) = (collection(*kind, &name.namespace), &name.name);
    // The shipped role may list, and not get.
    let list = Call::get(format!("{objects}?fieldSelector=metadata.name%3D{name}"));
    let mut list: Value = api.call(list, PATIENCE).await.ok()?;
    let patch = managed_fields::relabel(list.pointer_mut("/items/0")?, kind.api_version())?;
    let path = format!("{objects}/{name}?");
    let write = Call { content_type: MERGE_PATCH, ..Call::with_body(Method::PATCH, path, &patch) };
    deliver(api, write, tenure).await.ok()?;
    let message = "its managed fields had to be brought up to date".into();
    Some(Failure::Refused { status: StatusCode::CONFLICT, message, retry_after: None })
}

fn outcome(result: &Result<String, Failure>, decided_on: &str, creates: bool) -> Outcome {
    match result.as_ref().map_err(Failure::status) {
        Ok(version) if version == decided_on => Outcome::Unchanged,
        Ok(_) | Err(Some(StatusCode::CONFLICT)) => Outcome::Superseded,
        Err(Some(StatusCode::NOT_FOUND)) if !creates => Outcome::Superseded,
        // These say nothing against the object, so it keeps its reservation and tries again.
        Err(Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAUTHORIZED)) => Outcome::Deferred,
        // A webhook that cannot be reached is the server's error, but comes before anything is stored.
        Err(_)
            if result
                .as_ref()
                .is_err_and(|it| it.to_string().contains("failed calling webhook")) =>
        {
            Outcome::Refused
        }
        Err(Some(status)) if status.is_client_error() => Outcome::Refused,
        Err(_) => Outcome::Unknown,
    }
}
