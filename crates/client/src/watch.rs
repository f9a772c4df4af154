//! Following every object of the kinds that control needs.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::Name;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{debug, info, warn};

use crate::api_server::{ApiServer, Failure, collection, selector};
use crate::watcher::follow;

/// These are listed first, so that each Job and Workload is worked out once.
const SETTINGS: [Kind; 14] = [
    Kind::Namespace,
    Kind::LimitRange,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::WorkloadProfile,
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
/// Without one of these, every managed Job would be stopped for good.
const ESSENTIAL: [Kind; 4] =
    [Kind::ResourceFlavor, Kind::ClusterQueue, Kind::LocalQueue, Kind::Workload];

const UNREAD_LIMIT: usize = 64;

pub enum WatchEvent {
    Changed(Object, Option<Problem>),
    Deleted(Kind, Name),
    /// A list begins. Until it is complete, objects that have gone stand beside their replacements.
    Listing(Kind),
    /// A list is complete, and these are all the objects of the kind.
    Listed(Kind, HashSet<Name>),
    /// No CRD serves the kind, and discovery on a ready API server agrees.
    NotInstalled(Kind),
    Forbidden(Failure),
    /// The watch of a kind that was listed has stopped working. It last worked at this time.
    Lost(Kind, Timestamp),
    /// Every try has failed for a while, the last one with this cause.
    Unreadable(Kind, String),
    /// The watch works, for the first time or again, and all that it missed has been handed out.
    Current(Kind),
}

/// Dropping this ends the watches.
pub struct Watches {
    api: ApiServer,
    sender: mpsc::Sender<WatchEvent>,
    events: mpsc::Receiver<WatchEvent>,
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
        let job_kinds = job_kinds.iter().copied().filter(|it| *it != Kind::Pod).collect();
        let mut watches = Self { job_kinds, are_optional: false, ..Self::optional(api) };
        watches.follow(&SETTINGS);
        watches
    }

    /// Follows nothing until it is told to, and makes no fuss about a missing CRD.
    pub fn optional(api: ApiServer) -> Self {
        let (sender, events) = mpsc::channel(UNREAD_LIMIT);
        let (job_kinds, followed, awaited, not_installed, lacked_essentials) = Default::default();
        let (tasks, are_optional) = (JoinSet::new(), true);
        Self {
            api,
            sender,
            events,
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
            // Profiles come with TensorFusion, and its quota works without that.
            let is_needed = kind.group() == kinds[0].group() && *kind != Kind::WorkloadProfile;
            let is_missed = is_needed && self.not_installed.contains(kind);
            !self.awaited.contains(kind) && !is_missed
        })
    }

    fn follow(&mut self, kinds: &[Kind]) {
        for &kind in kinds.iter().filter(|kind| self.followed.insert(**kind)) {
            let (api, events) = (self.api.clone(), self.sender.clone());
            let namespace = if kind == Kind::ConfigMap { &self.home } else { "" };
            let path = match self.selectors.get(&kind) {
                Some(fields) => format!("{}?fieldSelector={fields}", collection(kind, "")),
                None => format!("{}?fieldSelector={}", collection(kind, namespace), selector(kind)),
            };
            self.tasks.spawn(follow(api, kind, path, events));
            self.awaited.insert(kind);
        }
    }

    pub fn follows(&self, kind: Kind) -> bool {
        self.followed.contains(&kind)
    }

    /// There are many Nodes, so they are followed only once something needs them.
    pub fn follow_nodes(&mut self) {
        self.follow(&[Kind::Node]);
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

    pub async fn next(&mut self) -> Option<WatchEvent> {
        let events = self.events.recv().await?;
        Some(self.note(events))
    }

    pub fn next_unread(&mut self) -> Option<WatchEvent> {
        let events = self.events.try_recv().ok()?;
        Some(self.note(events))
    }

    fn note(&mut self, events: WatchEvent) -> WatchEvent {
        let (WatchEvent::Listed(kind, _) | WatchEvent::NotInstalled(kind)) = events else {
            return events;
        };
        if matches!(events, WatchEvent::Listed(..)) {
            if self.not_installed.remove(&kind) {
                info!(%kind, "the CRD has been installed");
            }
        } else if self.not_installed.insert(kind) && !self.are_optional {
            let version = kind.api_version();
            if kind.is_job() || matches!(kind, Kind::GpuResourceQuota | Kind::WorkloadProfile) {
                debug!(%kind, "no CRD serves this kind at {version} yet");
            } else {
                warn!(%kind, "no CRD serves this kind at {version}; `quotum manifests --crds` prints it");
            }
        }
        self.lacked_essentials |= !self.have_essentials();
        if self.awaited.remove(&kind) && self.awaited.is_empty() && !self.are_optional {
            self.follow(&[&self.job_kinds[..], &[Kind::Workload]].concat());
            // Pods come last, so that none is kept whole for a Workload that exists already.
            if self.awaited.is_empty() {
                self.follow(&[Kind::Pod]);
            }
        }
        events
    }
}
