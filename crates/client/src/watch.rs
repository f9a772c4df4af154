//! Starting the watches that a reconciler declares, in their order, and merging their events.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use jiff::Timestamp;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{Crd, Name, Objects, Watch};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{debug, info, warn};

use crate::api_server::{ApiServer, Failure, list_path};
use crate::watcher::follow;

const UNREAD_LIMIT: usize = 64;

pub enum WatchEvent {
    Changed(Object, Option<Problem>),
    Deleted(Kind, Name),
    /// A list begins. Until it is complete, the receiver may hold both objects that have gone and their replacements.
    Listing(Kind),
    /// A list is complete, and these are all the objects of the kind.
    Listed(Kind, HashSet<Name>),
    /// No CRD serves the kind, and discovery on a ready API server agrees.
    NotInstalled(Kind),
    Forbidden(Failure),
    /// The watch of a kind that was listed has stopped working. It last worked at this time.
    Lost(Kind, Timestamp),
    /// Every attempt to read the kind has failed for a while, the last one with this cause.
    Unreadable(Kind, String),
    /// The watch works, for the first time or again, and all the events that it missed have been delivered.
    Current(Kind),
}

/// A set of running watches. Dropping it ends them.
pub struct Watches {
    api: ApiServer,
    own_namespace: String,
    sender: mpsc::Sender<WatchEvent>,
    events: mpsc::Receiver<WatchEvent>,
    tasks: JoinSet<()>,
    /// The kinds that are watched, with what a missing CRD means for each.
    started: BTreeMap<Kind, Crd>,
    /// The kinds whose first list has yet to be delivered.
    awaited: BTreeSet<Kind>,
    not_installed: BTreeSet<Kind>,
    /// Whether the last call of `follow` left no watch waiting for an earlier list to finish.
    has_started_all: bool,
    has_lacked_essentials: bool,
}

impl Watches {
    /// Makes an empty set. `own_namespace` is quotum's, for the watches that are limited to it.
    pub fn new(api: ApiServer, own_namespace: &str) -> Self {
        let (sender, events) = mpsc::channel(UNREAD_LIMIT);
        Self {
            api,
            own_namespace: own_namespace.into(),
            sender,
            events,
            tasks: JoinSet::new(),
            started: BTreeMap::new(),
            awaited: BTreeSet::new(),
            not_installed: BTreeSet::new(),
            has_started_all: false,
            has_lacked_essentials: false,
        }
    }

    /// Starts each needed watch whose turn has come. Call it again after taking events.
    pub fn follow(&mut self, watches: &[Watch]) {
        let (mut is_listing, mut lacks_prerequisite) = (false, false);
        for watch in watches.iter().filter(|it| it.is_needed) {
            if !watch.is_listed_with_previous && (is_listing || lacks_prerequisite) {
                self.has_started_all = !is_listing;
                return;
            }
            self.start(watch);
            is_listing |= self.awaited.contains(&watch.kind);
            lacks_prerequisite |=
                watch.crd == Crd::Prerequisite && self.not_installed.contains(&watch.kind);
        }
        self.has_started_all = true;
    }

    fn start(&mut self, watch: &Watch) {
        if self.started.insert(watch.kind, watch.crd).is_none() {
            let is_limited = matches!(watch.objects, Objects::InOwnNamespace { .. });
            let path = list_path(watch, if is_limited { &self.own_namespace } else { "" });
            self.tasks.spawn(follow(self.api.clone(), watch.clone(), path, self.sender.clone()));
            self.awaited.insert(watch.kind);
        }
    }

    /// What a missing CRD means for a kind, if the kind is watched.
    pub fn crd_of(&self, kind: Kind) -> Option<Crd> {
        self.started.get(&kind).copied()
    }

    /// Whether everything that can be listed has been delivered.
    pub fn have_synced(&self) -> bool {
        self.has_started_all && self.awaited.is_empty()
    }

    /// Whether the watches have synced, and no CRD is missing that writes depend on.
    pub fn are_complete(&self) -> bool {
        self.have_synced() && !self.lack(Crd::Essential) && !self.lack(Crd::Prerequisite)
    }

    /// Whether an essential CRD was missing, and none is now.
    pub fn have_gained_essentials(&self) -> bool {
        self.has_lacked_essentials && !self.lack(Crd::Essential)
    }

    fn lack(&self, crd: Crd) -> bool {
        self.not_installed.iter().any(|kind| self.crd_of(*kind) == Some(crd))
    }

    pub async fn next(&mut self) -> Option<WatchEvent> {
        let event = self.events.recv().await?;
        self.note(&event);
        Some(event)
    }

    /// The next event, if one has arrived already.
    pub fn next_unread(&mut self) -> Option<WatchEvent> {
        let event = self.events.try_recv().ok()?;
        self.note(&event);
        Some(event)
    }

    fn note(&mut self, event: &WatchEvent) {
        match *event {
            WatchEvent::Listed(kind, _) => {
                self.awaited.remove(&kind);
                if self.not_installed.remove(&kind) {
                    info!(%kind, "the CRD has been installed");
                }
            }
            WatchEvent::NotInstalled(kind) => {
                self.awaited.remove(&kind);
                if !self.not_installed.insert(kind) {
                    return;
                }
                self.has_lacked_essentials |= self.lack(Crd::Essential);
                let version = kind.api_version();
                if matches!(self.crd_of(kind), Some(Crd::Essential | Crd::Expected)) {
                    warn!(%kind, "no CRD serves this kind at {version}; `quotum manifests --crds` prints it");
                } else {
                    debug!(%kind, "no CRD serves this kind at {version} yet");
                }
            }
            _ => {}
        }
    }
}
