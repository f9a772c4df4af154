//! Following every object of the kinds that control needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashSet;
use http::StatusCode;
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quotum_api::{Kind, Object};
use quotum_control::Name;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::api_server::{ApiServer, Call, Failure, collection, selector};

/// These are listed first, so that each Job and Workload is worked out once.
const SETTINGS: [Kind; 13] = [
    Kind::Namespace,
    Kind::LimitRange,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::WorkloadPriorityClass,
    Kind::Topology,
    Kind::ResourceFlavor,
    Kind::AdmissionCheck,
    Kind::Cohort,
    Kind::ClusterQueue,
    Kind::LocalQueue,
];
/// There are many of these, so they are followed only once something needs them.
const MACHINES: [Kind; 2] = [Kind::Node, Kind::Pod];
/// Without one of these, every managed Job would be stopped for good.
const ESSENTIAL: [Kind; 4] =
    [Kind::ResourceFlavor, Kind::ClusterQueue, Kind::LocalQueue, Kind::Workload];

const PAGE_SIZE: usize = 500;
const PAGE_PATIENCE: Duration = Duration::from_secs(90);
/// The server ends a watch after this long. One that goes on much longer is a dead connection.
const WATCH_SECONDS: u64 = 300;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(3);
const UNREAD_LIMIT: usize = 256;

pub enum News {
    Changed(Object, Option<String>),
    Deleted(Kind, Name),
    /// A list is complete, and these are all the objects of the kind.
    Listed(Kind, HashSet<Name>),
    NotInstalled(Kind),
    Forbidden(Failure),
}

/// Dropping this ends the watches.
pub struct Watches {
    api: ApiServer,
    sender: mpsc::Sender<News>,
    news: mpsc::Receiver<News>,
    tasks: JoinSet<()>,
    job_kinds: Vec<Kind>,
    /// Field selectors, encoded.
    selectors: BTreeMap<Kind, String>,
    followed: BTreeSet<Kind>,
    awaited: BTreeSet<Kind>,
    not_installed: BTreeSet<Kind>,
    lacked_essentials: bool,
    /// They are a part's, which most clusters do without.
    are_optional: bool,
    /// quotum's own, which is the only one where ConfigMaps are followed, unless by name.
    home: String,
}

impl Watches {
    /// Those of admission.
    pub fn start(api: ApiServer, job_kinds: &[Kind]) -> Self {
        let mut watches =
            Self { job_kinds: job_kinds.to_vec(), are_optional: false, ..Self::optional(api) };
        watches.follow(&SETTINGS);
        watches
    }

    /// Follows nothing until it is told to, and makes no fuss about a missing CRD.
    pub fn optional(api: ApiServer) -> Self {
        let (sender, news) = mpsc::channel(UNREAD_LIMIT);
        let (job_kinds, followed, awaited, not_installed, lacked_essentials) = Default::default();
        let (tasks, are_optional) = (JoinSet::new(), true);
        Self {
            api,
            sender,
            news,
            tasks,
            job_kinds,
            selectors: BTreeMap::new(),
            followed,
            awaited,
            not_installed,
            lacked_essentials,
            are_optional,
            home: String::new(),
        }
    }

    pub fn at_home_in(self, namespace: &str) -> Self {
        Self { home: namespace.into(), ..self }
    }

    /// Once the kind is followed, only the object of this name will be.
    pub fn narrow(&mut self, kind: Kind, name: &str) {
        let selector = format!("metadata.name={name}");
        self.selectors.insert(kind, utf8_percent_encode(&selector, NON_ALPHANUMERIC).to_string());
    }

    /// Starts on each kind once those before it are listed, and returns whether all are. So a
    /// list is never older than the objects of earlier kinds that refer to it.
    pub fn follow_in_turn(&mut self, kinds: &[Kind]) -> bool {
        kinds.iter().all(|kind| {
            self.follow(&[*kind]);
            let is_missed = self.not_installed.contains(kind) && kind.group() == kinds[0].group();
            !self.awaited.contains(kind) && !is_missed
        })
    }

    fn follow(&mut self, kinds: &[Kind]) {
        for &kind in kinds.iter().filter(|kind| self.followed.insert(**kind)) {
            let (api, news) = (self.api.clone(), self.sender.clone());
            let namespace = if kind == Kind::ConfigMap { &self.home } else { "" };
            let path = match self.selectors.get(&kind) {
                Some(fields) => format!("{}?fieldSelector={fields}", collection(kind, "")),
                None => format!("{}?fieldSelector={}", collection(kind, namespace), selector(kind)),
            };
            let follower = Follower { api, kind, path, news, version: None, pause: FIRST_RETRY };
            self.tasks.spawn(follower.run());
            self.awaited.insert(kind);
        }
    }

    pub fn follow_machines(&mut self) {
        self.follow(&MACHINES);
    }

    /// Everything that existed when each watch started has been handed out.
    pub fn have_synced(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn have_essentials(&self) -> bool {
        ESSENTIAL.iter().all(|kind| !self.not_installed.contains(kind))
    }

    pub fn have_gained_essentials(&self) -> bool {
        self.lacked_essentials && self.have_essentials()
    }

    pub async fn next(&mut self) -> Option<News> {
        let news = self.news.recv().await?;
        Some(self.note(news))
    }

    pub fn next_unread(&mut self) -> Option<News> {
        let news = self.news.try_recv().ok()?;
        Some(self.note(news))
    }

    fn note(&mut self, news: News) -> News {
        let (News::Listed(kind, _) | News::NotInstalled(kind)) = news else { return news };
        if matches!(news, News::Listed(..)) {
            if self.not_installed.remove(&kind) {
                info!(%kind, "the CRD has been installed");
            }
        } else if self.not_installed.insert(kind) && !self.are_optional {
            let version = kind.api_version();
            if kind.is_job() || kind == Kind::GpuResourceQuota {
                info!(%kind, "no CRD serves this kind at {version} yet");
            } else {
                warn!(%kind, "no CRD serves this kind at {version}; `quotum manifests --crds` prints it");
            }
        }
        self.lacked_essentials |= !self.have_essentials();
        if self.awaited.remove(&kind) && self.awaited.is_empty() && !self.are_optional {
            self.follow(&[&self.job_kinds[..], &[Kind::Workload]].concat());
        }
        news
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    namespace: String,
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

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

struct Follower {
    api: ApiServer,
    kind: Kind,
    /// With the start of a query.
    path: String,
    news: mpsc::Sender<News>,
    /// Where a watch can resume. Without it, the kind has to be listed.
    version: Option<String>,
    pause: Duration,
}

impl Follower {
    async fn run(mut self) {
        let mut complaint = String::new();
        loop {
            let result = match self.version.clone() {
                None => self.list().await,
                Some(version) => {
                    let patience = Duration::from_secs(WATCH_SECONDS + 30);
                    timeout(patience, self.watch(&version)).await.unwrap_or(Ok(()))
                }
            };
            let Err(failure) = result else { continue };
            let pause = failure.retry_after().unwrap_or_default().max(self.pause);
            self.pause = LAST_RETRY.min(self.pause * 2);
            match failure.status() {
                Some(StatusCode::GONE) => {
                    debug!(kind = %self.kind, "the watch has expired");
                    self.version = None;
                }
                Some(StatusCode::NOT_FOUND) => {
                    self.version = None;
                    self.tell(News::NotInstalled(self.kind)).await;
                }
                Some(StatusCode::TOO_MANY_REQUESTS) => {}
                // The store has been restored to a time before the version that we know.
                Some(StatusCode::GATEWAY_TIMEOUT) if self.version.take().is_some() => {}
                _ if failure.to_string() == complaint && pause == LAST_RETRY => {}
                _ => {
                    complaint = failure.to_string();
                    warn!(kind = %self.kind, "cannot watch: {complaint}");
                    if failure.is_forbidden() {
                        self.tell(News::Forbidden(failure)).await;
                    }
                }
            }
            sleep(pause).await;
        }
    }

    /// The list is a consistent one: a cached one could miss an admission.
    async fn list(&mut self) -> Result<(), Failure> {
        let (mut names, mut token) = (HashSet::default(), String::new());
        loop {
            let path = format!("{}&limit={PAGE_SIZE}&continue={token}", self.path);
            let body = self.api.bytes(Call::get(path), PAGE_PATIENCE).await?;
            let page: Page = self.parse(body.as_ref())?;
            for item in page.items.unwrap_or_default() {
                let (object, flaw) = self.decode(item)?;
                names.insert(Name::of(object.metadata()));
                self.tell(News::Changed(object, flaw)).await;
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                self.version = Some(page.metadata.resource_version);
                self.tell(News::Listed(self.kind, names)).await;
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: &str) -> Result<(), Failure> {
        let path = format!(
            "{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}",
            self.path
        );
        let mut body = self.api.open(Call::get(path)).await?;
        let mut unread = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| self.api.unanswered(error))?;
            let Some(data) = frame.data_ref() else { continue };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                unread.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.take_event(&unread).await?;
                    unread.clear();
                }
            }
        }
        // A server that ends every watch at once must not be asked in a tight loop.
        sleep(FIRST_RETRY).await;
        Ok(())
    }

    async fn take_event(&mut self, line: &[u8]) -> Result<(), Failure> {
        // Whatever goes wrong with an event, only a list can make up for it.
        self.version = None;
        let Event { r#type, object } = self.parse(line)?;
        let version = if matches!(r#type, "ADDED" | "MODIFIED") {
            let (object, flaw) = self.decode(object)?;
            let version = object.metadata().resource_version.clone();
            self.tell(News::Changed(object, flaw)).await;
            version
        } else {
            let Stub { metadata, code, message } = self.parse(object.get().as_bytes())?;
            if r#type == "ERROR" {
                let status = StatusCode::from_u16(code).unwrap_or(StatusCode::GONE);
                return Err(Failure::Refused { status, message, retry_after: None });
            }
            if r#type == "DELETED" {
                let name = Name::new(&metadata.namespace, &metadata.name);
                self.tell(News::Deleted(self.kind, name)).await;
            }
            Some(metadata.resource_version)
        };
        (self.version, self.pause) = (version, FIRST_RETRY);
        Ok(())
    }

    fn decode(&self, json: &RawValue) -> Result<(Object, Option<String>), Failure> {
        let (object, flaw) = match Object::from_json(self.kind, json.get()) {
            Ok(object) => (object, None),
            Err(error) => {
                Object::salvage(self.kind, json.get()).ok_or_else(|| self.api.unanswered(error))?
            }
        };
        if let Some(flaw) = &flaw {
            warn!(kind = %self.kind, name = %Name::of(object.metadata()), "cannot decode {flaw}");
        }
        Ok((object, flaw))
    }

    fn parse<'a, T: Deserialize<'a>>(&self, json: &'a [u8]) -> Result<T, Failure> {
        serde_json::from_slice(json).map_err(|error| self.api.unanswered(error))
    }

    async fn tell(&self, news: News) {
        _ = self.news.send(news).await;
    }
}
