//! Listing a kind page by page, and going on at the page that failed.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use quotum_reconcile::Name;
use serde::Deserialize;
use tokio::time::Instant;

use super::decoding::Metadata;
use super::page::PageReader;
use super::{Position, State, Watcher};
use crate::api_server::{Call, Failure, PAGE_SIZE};
use crate::watch::WatchEvent;

/// How long to wait for a page before its connection is taken to be dead.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout of a second try, which is longer than the server's in case the page is only slow.
const LONG_TIMEOUT: Duration = Duration::from_secs(90);

/// How long a failed page must have taken for the next try to ask for a smaller one. The server ends a request after a
/// minute, so a page that is too large would never arrive.
const SLOW_PAGE: Duration = Duration::from_secs(20);
const SHRINKING: usize = 4;

/// How far a list has come.
#[derive(Default)]
pub struct Progress {
    names: HashSet<Name>,
    /// The server's token for the next page. It is empty for the first.
    token: String,
    /// When the list began, which is the moment that it shows.
    started: Timestamp,
}

#[derive(Deserialize)]
struct Envelope {
    metadata: Metadata,
}

impl Watcher {
    /// Reads the next page. The list is a consistent one: a cached one could miss an admission.
    pub(super) async fn list(&mut self) -> Result<(), Failure> {
        let Position::List(progress) = &mut self.position else { return Ok(()) };
        let token = progress.token.clone();
        if token.is_empty() {
            progress.started = quotum_clock::now();
            self.send(WatchEvent::Listing(self.kind)).await;
        }
        let asked = Instant::now();
        let page = self.read_page(&token).await;
        self.page_size = match (&page, asked.elapsed()) {
            (Err(_), time) if time >= SLOW_PAGE => self.page_size.div_ceil(SHRINKING),
            (Ok(_), time) if time < SLOW_PAGE / 4 => PAGE_SIZE.min(self.page_size * 2),
            _ => self.page_size,
        };
        let (names, metadata) = page?;
        self.note_progress();
        let Position::List(mut progress) = std::mem::take(&mut self.position) else {
            return Ok(());
        };
        progress.names.extend(names);
        if !metadata.r#continue.is_empty() {
            self.position = Position::List(Progress { token: metadata.r#continue, ..progress });
            return Ok(());
        }
        self.position = Position::Watch { version: metadata.resource_version };
        if self.state != State::Lost {
            (self.state, self.last_heard) = (State::Listed, progress.started);
        }
        self.send(WatchEvent::Listed(self.kind, progress.names)).await;
        Ok(())
    }

    async fn read_page(&self, token: &str) -> Result<(Vec<Name>, Metadata), Failure> {
        let timeout = if self.failing_since.is_some() { LONG_TIMEOUT } else { TIMEOUT };
        let call = Call::get(format!("{}&limit={}&continue={token}", self.path, self.page_size));
        let opened = tokio::time::timeout(timeout, self.api.open(call)).await;
        let mut body = opened.map_err(|error| self.api.unanswered(error))??;
        let (mut page, mut names) = (PageReader::default(), Vec::<Name>::new());
        while let Some(piece) = self.api.read(&mut body, Instant::now() + timeout).await? {
            let mut unread = piece.as_ref();
            while let Some(object) = page.next_object(&mut unread) {
                let (mut name, _) = self.send_object(&self.text(&object)?).await?;
                // A list is sorted by namespace, so its names can share that text.
                if let Some(last) = names.last().filter(|it| it.namespace == name.namespace) {
                    name.namespace = last.namespace.clone();
                }
                names.push(name);
            }
        }
        let Envelope { metadata } = self.parse(&self.text(page.envelope())?)?;
        Ok((names, metadata))
    }
}
