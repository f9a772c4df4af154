//! One of the controller's loops, with watches that lag and writes that go astray.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::annotations::PREEMPTION;
use quotum_api::config::Configuration;
use quotum_api::jobs::Registration;
use quotum_control::Control;
use quotum_reconcile::{Change, Driver, Key, Name, Outcome, Ticket, Write};

use super::server::{Server, StoredChange};
use super::wait_audit::is_held;

/// How long the controller gives a write, which it also tells the server.
const LONGEST_WRITE: SignedDuration = SignedDuration::from_secs(30);
/// How far a watch may be behind. One that is further behind has been given up for a list.
pub const LONGEST_LAG: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Admission,
    Fleet,
    Gate,
    Rightsizing,
    Bootstrap,
    Ledger,
}

enum Loop {
    Admission(Box<Control>),
    Other(Box<Driver>),
}

enum WatchEvent {
    Changed(StoredChange),
    Listing,
    Listed(BTreeSet<Name>),
}

#[derive(Default)]
struct Watch {
    unread: VecDeque<WatchEvent>,
    last: Option<StoredChange>,
    has_synced: bool,
}

struct Flight {
    write: Write,
    sent: Timestamp,
    /// The replica has been told `Unknown`, and the write may still take effect.
    is_abandoned: bool,
}

pub struct Replica {
    pub role: Role,
    main_loop: Loop,
    watches: BTreeMap<Kind, Watch>,
    /// How much of the server's log has been shared out among the watches.
    position: usize,
    flights: Vec<Flight>,
    answers: Vec<(Key, Ticket, Outcome)>,
    pub writes: usize,
    /// The replica took over a settled cluster.
    pub is_successor: bool,
    samples_usage: bool,
    /// A lasting failure: every update of an object of this kind, whose name contains this text, has this outcome and
    /// no effect.
    pub failing: Option<(Kind, &'static str, Outcome)>,
    /// Every edit of a Workload's annotations is refused, as when they are at their size limit.
    pub refuses_annotations: bool,
}

impl Replica {
    pub fn new(role: Role, configuration: &Configuration, server: &Server) -> Self {
        let now = server.now;
        let main_loop = match role {
            Role::Admission => {
                let mut control = Control::new(configuration.clone(), now);
                let kinds = configuration.job_kinds();
                control.set_registration(Some(&Registration { revision: "1".into(), kinds }));
                Loop::Admission(Box::new(control))
            }
            Role::Fleet => Loop::Other(quotum_fleet::FleetReconciler::driver(false, now)),
            Role::Gate => {
                Loop::Other(quotum_gpu_quota::GpuQuotaReconciler::driver(configuration, true, now))
            }
            Role::Bootstrap => {
                Loop::Other(quotum_bootstrap::BootstrapReconciler::driver(configuration, now))
            }
            Role::Ledger => {
                Loop::Other(quotum_ledger::LedgerReconciler::driver(configuration, true, now))
            }
            Role::Rightsizing => {
                Loop::Other(quotum_usage::RightsizingReconciler::driver(configuration, now))
            }
        };
        let (watches, flights, answers, writes) = Default::default();
        Self {
            role,
            main_loop,
            watches,
            position: server.log.len(),
            flights,
            answers,
            writes,
            is_successor: false,
            failing: None,
            refuses_annotations: false,
            samples_usage: configuration.admission_fair_sharing.is_some(),
        }
    }

    fn driver(&mut self) -> &mut Driver {
        match &mut self.main_loop {
            Loop::Admission(it) => &mut ***it,
            Loop::Other(it) => &mut **it,
        }
    }

    /// Admission, once it can answer the webhooks.
    pub fn control(&mut self) -> Option<&mut Control> {
        match &mut self.main_loop {
            Loop::Admission(it) if it.is_leading() => Some(it),
            _ => None,
        }
    }

    /// Whether it leads admission, and its watch of this kind is up to date.
    pub fn has_heard_all(&self, kind: Kind, server: &Server) -> bool {
        matches!(&self.main_loop, Loop::Admission(it) if it.is_leading())
            && self.watches.get(&kind).is_some_and(|it| it.unread.is_empty())
            && server.log[self.position..].iter().all(|it| it.key.kind != kind)
    }

    pub fn is_writing(&self, key: &Key) -> bool {
        self.flights.iter().any(|it| it.write.target == *key)
    }

    pub fn wake_at(&mut self) -> Option<Timestamp> {
        self.driver().wake_at()
    }

    /// Passes the server's changes to the watches, and returns whether every kind that the replica needs has been
    /// listed.
    fn follow(&mut self, server: &Server) -> bool {
        for event in &server.log[std::mem::replace(&mut self.position, server.log.len())..] {
            if let Some(watch) = self.watches.get_mut(&event.key.kind) {
                watch.unread.push_back(WatchEvent::Changed(event.clone()));
            }
        }
        self.driver().advance(server.now);
        let declared = self.driver().reconciler().watches();
        let (mut has_synced, mut may_start) = (true, true);
        for watch in declared.iter().filter(|it| it.is_needed) {
            // Admission gets all its kinds at once, since it must take them in any order.
            if !watch.is_listed_with_previous && self.role != Role::Admission {
                may_start = has_synced;
            }
            if may_start {
                let start = || Watch { unread: list(watch.kind, server), ..Watch::default() };
                has_synced &= self.watches.entry(watch.kind).or_insert_with(start).has_synced;
            }
        }
        has_synced
    }

    fn hear(&mut self, kind: Kind, heard: WatchEvent) {
        match &heard {
            WatchEvent::Changed(StoredChange { object: Some(object), .. }) => {
                self.driver().observe(object, None);
            }
            WatchEvent::Changed(event) => self.driver().forget(&event.key),
            WatchEvent::Listing => self.driver().begin_list(kind),
            WatchEvent::Listed(names) => {
                self.driver().forget_all_but(kind, |it| names.contains(it));
                if self.role == Role::Ledger {
                    self.driver().regain_watch(kind);
                }
            }
        }
        let watch = self.watches.entry(kind).or_default();
        match heard {
            WatchEvent::Changed(event) => watch.last = Some(event),
            WatchEvent::Listing => {}
            WatchEvent::Listed(_) => (watch.has_synced, watch.last) = (true, None),
        }
    }

    /// Takes in, from each watch, as many events as `count` says. Returns whether there was any.
    pub fn read(&mut self, server: &Server, mut count: impl FnMut(Kind) -> usize) -> bool {
        self.follow(server);
        let unread = self.watches.iter_mut().filter(|(_, it)| !it.unread.is_empty());
        let taken = unread.flat_map(|(kind, watch)| {
            let is_overdue =
                |it: &WatchEvent| matches!(it, WatchEvent::Changed(it) if it.at + LONGEST_LAG < server.now);
            let count = if watch.unread.iter().any(is_overdue) { usize::MAX } else { count(*kind) };
            watch.unread.drain(..count.min(watch.unread.len())).map(|it| (*kind, it))
        });
        let taken: Vec<_> = taken.collect();
        let has_read = !taken.is_empty();
        taken.into_iter().for_each(|(kind, heard)| self.hear(kind, heard));
        has_read
    }

    pub fn replay(&mut self, rng: &mut Rng) {
        let last = self.watches.values().filter_map(|it| it.last.clone());
        if let Some(event) = rng.choice(last.collect::<Vec<_>>()) {
            self.hear(event.key.kind, WatchEvent::Changed(event));
        }
    }

    /// Lists a random kind again. What its watch had yet to report is never seen.
    pub fn relist(&mut self, server: &Server, rng: &mut Rng) {
        self.follow(server);
        let Some((&kind, watch)) = rng.choice(&mut self.watches) else { return };
        let missed = std::mem::replace(&mut watch.unread, list(kind, server));
        // A controller lists again only after it has lost a watch.
        if self.role == Role::Ledger {
            let first =
                if let Some(WatchEvent::Changed(it)) = missed.front() { it.at } else { server.now };
            self.driver().lose_watch(kind, first);
        }
    }

    /// Decides, and sends up to `room` writes. Returns whether there is any under way.
    pub fn act(&mut self, server: &Server, room: usize, ripe: Timestamp) -> bool {
        if !self.follow(server) {
            return true;
        }
        self.driver().lead();
        for _ in 0..room {
            if self.driver().decision_due() {
                self.driver().decide(&|| true);
            }
        }
        for _ in 0..room {
            let writer = self.driver();
            let Some(write) = writer.next_write().or_else(|| writer.next_report(ripe)) else {
                break;
            };
            let (kind, verb) = (write.target.kind, write.change.verb());
            let declared = writer.reconciler().watches();
            assert!(
                declared.iter().any(|it| it.kind == kind && it.verbs.contains(&verb)),
                "{:?} does not declare {verb:?} on {kind}, so its role may not allow it",
                self.role
            );
            // A new leader tries other waiting Workloads first, and says so on them. It tries none that is held.
            let is_message = match &write.change {
                Change::ApplyStatus(status) => status.admission.is_none(),
                // An eviction would be a further write, and count.
                Change::Patch(patch) => patch["metadata"]["annotations"][PREEMPTION].is_string(),
                _ => false,
            };
            let is_message = is_message && !server.get(&write.target).is_some_and(is_held);
            let is_sample = self.role == Role::Ledger
                || (write.target.kind == Kind::LocalQueue && self.samples_usage);
            self.writes += usize::from(!(is_sample || (is_message && self.is_successor)));
            self.flights.push(Flight { write, sent: server.now, is_abandoned: false });
        }
        while self.driver().next_warning().is_some() {}
        !self.flights.is_empty() || self.driver().decision_due()
    }

    /// Ends one write that is under way, with a fault at this probability. Returns whether there was a write.
    pub fn fly(&mut self, server: &mut Server, rng: &mut Rng, faults: f32) -> bool {
        let Some(at) = rng.choice(0..self.flights.len()) else { return false };
        let fault = (rng.f32() < faults).then(|| rng.u8(..5));
        let Flight { write, sent, is_abandoned } = self.flights.swap_remove(at);
        let (target, ticket) = (write.target.clone(), write.ticket);
        let land = |write: Write, server: &mut Server| {
            let changes = server.log.len();
            let outcome = server.write(&write.target, Some(&write.resource_version), write.change);
            if server.log.len() > changes {
                server.events.extend(write.events.into_iter().map(|it| (server.now, it)));
            }
            outcome
        };
        let failing = self.failing.clone().filter(|(kind, name, _)| {
            target.kind == *kind && target.name.name.contains(name) && server.get(&target).is_some()
        });
        let is_annotation = target.kind == Kind::Workload
            && matches!(&write.change, Change::Patch(it) if it["metadata"]["annotations"].is_object());
        let outcome = match fault {
            None if is_annotation && self.refuses_annotations => Outcome::Refused,
            None => failing.map_or_else(|| land(write, server), |(.., outcome)| outcome),
            Some(0) => Outcome::Unknown,
            Some(1) => Outcome::Deferred,
            Some(2) => Outcome::Refused,
            Some(3) => {
                land(write, server);
                Outcome::Unknown
            }
            Some(_) => {
                self.flights.push(Flight { write, sent, is_abandoned: true });
                Outcome::Unknown
            }
        };
        self.answers.extend((!is_abandoned).then_some((target, ticket, outcome)));
        true
    }

    pub fn has_write_that_expires_by(&self, time: Timestamp) -> bool {
        self.flights.iter().any(|it| it.sent + LONGEST_WRITE < time)
    }

    pub fn take_answers(&mut self) {
        for (target, ticket, outcome) in std::mem::take(&mut self.answers) {
            self.driver().settle(&target, ticket, &outcome);
        }
    }
}

fn list(kind: Kind, server: &Server) -> VecDeque<WatchEvent> {
    let names = server.list(kind).map(|it| it.key.name).collect();
    let events = server.list(kind).map(WatchEvent::Changed);
    [WatchEvent::Listing].into_iter().chain(events).chain([WatchEvent::Listed(names)]).collect()
}
