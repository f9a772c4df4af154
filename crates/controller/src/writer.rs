//! Sending control's writes, a bounded number at a time and the most pressing first.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_control::{Change, Key, Notice, Outcome, Ticket, Write, Writes};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use crate::api_server::{ApiServer, Call, Failure};
use crate::delivery::{PATIENCE, deliver, deliver_to, outcome, request};
use crate::events::Outbox;
use crate::lease::Tenure;

/// A status waits this long, so that one write covers many changes.
const STATUS_DELAY: Duration = Duration::from_secs(1);
/// A slow server is spared more of them: a status waits ten round trips longer, up to this in all.
const LONGEST_STATUS_DELAY: Duration = Duration::from_millis(1800);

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
            let result = match &errand {
                Errand::Write { target, .. } => deliver_to(target, &api, call, tenure).await,
                Errand::Event(_) => deliver(&api, call, tenure).await,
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
