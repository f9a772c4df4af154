//! One watch request, from its opening to its end.
//!
//! A quiet watch looks like a dead one, so the server is asked to end each watch soon. One that
//! does not end on time is dead.

use std::time::Duration;

use http::StatusCode;
use quotum_reconcile::Name;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use super::decoding::Metadata;
use super::{FIRST_RETRY, Position, State, Watcher};
use crate::api_server::{Call, Failure};
use crate::watch::WatchEvent;

const LENGTH: Duration = Duration::from_secs(crate::typed::WATCH_SECONDS as u64);
/// The length of the first watch after a list or a failure. The server does not say when a watch has caught up, but one
/// that has run to its end has done so.
const TRIAL_LENGTH: Duration = Duration::from_secs(2);
const OVERDUE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// All that is read of a deleted object, a bookmark or an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stub {
    metadata: Metadata,
    code: u16,
    message: String,
}

impl Watcher {
    pub(super) async fn watch(&mut self, version: String) -> Result<(), Failure> {
        let length = if self.state == State::Current { LENGTH } else { TRIAL_LENGTH };
        let path = format!(
            "{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={version}",
            self.path,
            length.as_secs()
        );
        let mut body = self.api.open(Call::get(path)).await?;
        let opened = Instant::now();
        // The reader may be what is behind, so every piece gets some time of its own.
        let deadline = || Instant::now().max(opened + length) + OVERDUE;
        let mut unread = Vec::new();
        while let Some(piece) = self.api.read(&mut body, deadline()).await? {
            for piece in piece.as_ref().split_inclusive(|byte| *byte == b'\n') {
                unread.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.take_event(&unread).await?;
                    unread.clear();
                }
            }
        }
        self.note_progress();
        (self.last_heard, self.pause) = (quotum_clock::now(), FIRST_RETRY);
        if std::mem::replace(&mut self.state, State::Current) != State::Current {
            self.logged_failure.clear();
            self.send(WatchEvent::Current(self.kind)).await;
        }
        // A server that ends every watch at once must not be asked in a tight loop.
        sleep_until(opened + FIRST_RETRY).await;
        Ok(())
    }

    async fn take_event(&mut self, line: &[u8]) -> Result<(), Failure> {
        // Whatever goes wrong with an event, only a list can make up for it.
        self.position = Position::default();
        let json = self.text(line)?;
        let Event { r#type, object } = self.parse(&json)?;
        let version = if matches!(r#type, "ADDED" | "MODIFIED") {
            self.send_object(object.get()).await?.1
        } else {
            let Stub { metadata, code, message } = self.parse(object.get())?;
            if r#type == "ERROR" {
                let status = StatusCode::from_u16(code).unwrap_or(StatusCode::GONE);
                return Err(Failure::Refused { status, message, retry_after: None });
            }
            if r#type == "DELETED" {
                let name = Name::new(&metadata.namespace, &metadata.name);
                self.send(WatchEvent::Deleted(self.kind, name)).await;
            }
            Some(metadata.resource_version)
        };
        if let Some(version) = version {
            self.position = Position::Watch { version };
        }
        self.note_progress();
        (self.last_heard, self.pause) = (quotum_clock::now(), FIRST_RETRY);
        Ok(())
    }
}
