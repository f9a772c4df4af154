//! Following one kind: listing it, watching it, and saying when neither works.

mod absence;
mod decoding;
mod list;
mod page;
mod stream;

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use quotum_api::Kind;
use quotum_reconcile::Watch;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use crate::api_server::{ApiServer, Failure, PAGE_SIZE};
use crate::watch::WatchEvent;
use list::Progress;

/// How long something must go on failing to count as a fault. A change of leader takes about as long.
pub const FAULT_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(3);
/// How long a kind that had been listed must be absent before its objects count as gone. Requests
/// may reach several API servers, of which one is still starting.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);

/// Lists and watches a kind until the future is dropped. `path` ends with a query to which parameters are added.
pub async fn follow(api: ApiServer, watch: Watch, path: String, events: mpsc::Sender<WatchEvent>) {
    let watcher = Watcher {
        api,
        kind: watch.kind,
        unread_list: watch.unread_list,
        path,
        events,
        position: Position::default(),
        page_size: PAGE_SIZE,
        state: State::Starting,
        last_heard: quotum_clock::now(),
        failing_since: None,
        absent_since: None,
        pause: FIRST_RETRY,
        logged_failure: String::new(),
    };
    watcher.run().await;
}

/// Where the next request continues: in a list, or in a watch from a version.
enum Position {
    List(Progress),
    Watch { version: String },
}

impl Default for Position {
    fn default() -> Self {
        Self::List(Progress::default())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    NotInstalled,
    /// A list is complete, and no watch has yet run to its end.
    Listed,
    Current,
    /// Changes may have happened since `last_heard` that have not been delivered.
    Lost,
}

struct Watcher {
    api: ApiServer,
    kind: Kind,
    unread_list: Option<&'static str>,
    path: String,
    events: mpsc::Sender<WatchEvent>,
    position: Position,
    page_size: usize,
    state: State,
    /// When the delivered events were last known to be up to date.
    last_heard: Timestamp,
    /// The time since which no request has made progress.
    failing_since: Option<Instant>,
    absent_since: Option<Instant>,
    pause: Duration,
    /// The failure that was last logged, so that it is logged once.
    logged_failure: String,
}

impl Watcher {
    async fn run(mut self) {
        loop {
            let result = match &self.position {
                Position::List(_) => self.list().await,
                Position::Watch { version } => self.watch(version.clone()).await,
            };
            let Err(failure) = result else { continue };
            let mut pause = failure.retry_after().unwrap_or_default().max(self.pause);
            self.pause = LAST_RETRY.min(self.pause * 2);
            self.take_failure(failure).await;
            // Most clusters lack most kinds of job for good.
            if self.state == State::NotInstalled && self.kind.is_job() && pause == LAST_RETRY {
                pause *= 3;
            }
            sleep(pause).await;
        }
    }

    async fn take_failure(&mut self, mut failure: Failure) {
        if matches!(self.state, State::Listed | State::Current) {
            self.state = State::Lost;
            self.send(WatchEvent::Lost(self.kind, self.last_heard)).await;
        }
        let absent_since = self.absent_since.take();
        match failure.status() {
            Some(StatusCode::GONE) => {
                debug!(kind = %self.kind, "the watch has expired");
                self.position = Position::default();
            }
            Some(StatusCode::NOT_FOUND) => {
                self.position = Position::default();
                match self.take_not_found(absent_since).await {
                    Ok(()) => return,
                    Err(doubt) => failure = doubt,
                }
                self.log_once(&failure);
            }
            Some(StatusCode::TOO_MANY_REQUESTS) => {}
            // The store has been restored to a time before the version that we know.
            Some(StatusCode::GATEWAY_TIMEOUT)
                if matches!(self.position, Position::Watch { .. }) =>
            {
                self.position = Position::default();
            }
            _ => self.log_once(&failure),
        }
        let cause = failure.to_string();
        if failure.is_forbidden() {
            self.send(WatchEvent::Forbidden(failure)).await;
        }
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= FAULT_TIMEOUT {
            self.send(WatchEvent::Unreadable(self.kind, cause)).await;
        }
    }

    /// Handles a 404, and fails if the kind's objects may exist in spite of it.
    async fn take_not_found(&mut self, absent_since: Option<Instant>) -> Result<(), Failure> {
        if self.state != State::NotInstalled {
            absence::confirm(&self.api, self.kind).await?;
        }
        let since = *self.absent_since.insert(absent_since.unwrap_or_else(Instant::now));
        let has_failed = self.failing_since.take().is_some();
        let has_changed = match self.state {
            State::NotInstalled => has_failed,
            State::Lost => since.elapsed() >= REMOVAL_TIMEOUT,
            _ => true,
        };
        if has_changed {
            self.state = State::NotInstalled;
            self.send(WatchEvent::NotInstalled(self.kind)).await;
        }
        Ok(())
    }

    fn log_once(&mut self, failure: &Failure) {
        let text = failure.to_string();
        if text != self.logged_failure {
            warn!(kind = %self.kind, "cannot watch: {text}");
            self.logged_failure = text;
        }
    }

    fn note_progress(&mut self) {
        (self.failing_since, self.absent_since) = (None, None);
    }

    async fn send(&self, event: WatchEvent) {
        _ = self.events.send(event).await;
    }
}
