//! Judges QuotaGrants, and works out what they do to quotas.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use serde_json::Value;

use super::audit::{Amounts, COHORT, booked, is, limits, nominal_of, number, queues};
use super::server::{Server, is_deleting, items, name, text, time, uid};
use super::trees::tree_of;
use crate::cluster::condition;

/// How long a watch may lag, and a write that was decided on what it showed may then take.
const STALE: SignedDuration = SignedDuration::from_secs(90);

fn quantity(grant: &Value) -> i64 {
    number(&grant["spec"]["resources"][0]["quantity"])
}

fn covers(grant: &Value, at: Timestamp) -> bool {
    (time(&grant["spec"]["start"])..time(&grant["spec"]["end"])).contains(&Some(at))
}

fn is_accepted(grant: &Value) -> bool {
    is(grant, "Accepted")
        && condition(grant, "Accepted")["observedGeneration"] == grant["metadata"]["generation"]
}

fn accepted(server: &Server) -> impl Iterator<Item = &Value> + Clone {
    server.all(Kind::QuotaGrant).filter(|it| is_accepted(it))
}

/// Whether an accepted grant starts or ends while a job with this limit could run. One without a limit is held back only by a start.
pub fn is_change_ahead(server: &Server, limit: Option<i64>) -> bool {
    let is_within = |at: &Value| {
        let ahead = time(at).map_or(0, |it| it.as_second() - server.now.as_second());
        (1..=limit.unwrap_or(i64::MAX)).contains(&ahead)
    };
    accepted(server).any(|it| {
        is_within(&it["spec"]["start"]) || (limit.is_some() && is_within(&it["spec"]["end"]))
    })
}

/// What the accepted grants move at one time.
#[derive(Default)]
pub struct Moves {
    received: Amounts,
    /// What each ClusterQueue and Cohort gives.
    given: Amounts,
}

/// Who gives how much to a grant.
fn givers(grant: &Value) -> Vec<(&str, i64)> {
    let from = &grant["spec"]["from"];
    match text(&from["kind"]) {
        "" => Vec::new(),
        "Cohort" => {
            let shares = items(&grant["status"]["shares"]).iter();
            shares
                .map(|it| (text(&it["from"]["name"]), number(&it["resource"]["quantity"])))
                .collect()
        }
        _ => vec![(text(&from["name"]), quantity(grant))],
    }
}

impl Moves {
    pub fn at(server: &Server, at: Timestamp) -> Self {
        let mut moves = Self::default();
        for grant in accepted(server).filter(|it| covers(it, at)) {
            let to = text(&grant["spec"]["clusterQueue"]);
            *moves.received.entry(to.into()).or_default() += quantity(grant);
            for (from, amount) in givers(grant) {
                *moves.given.entry(from.into()).or_default() += amount;
            }
        }
        moves
    }

    /// What they move at present, less what is withheld.
    pub fn usable(server: &Server) -> Self {
        let mut moves = Self::at(server, server.now);
        for transfer in pending_transfers(server) {
            let to = text(&transfer["to"]["name"]);
            *moves.given.entry(to.into()).or_default() += number(&transfer["resource"]["quantity"]);
        }
        moves
    }

    /// By how much a queue's nominal quota is above the one in its spec.
    pub fn gain(&self, queue: &str) -> i64 {
        self.received.get(queue).unwrap_or(&0) - self.given.get(queue).unwrap_or(&0)
    }

    /// The room that a tree has for a queue, or for any that has no grant. A queue with a grant lends nothing.
    pub fn free_in_tree(
        &self,
        tree: &[&str],
        queue: Option<&str>,
        limits: &Amounts,
        used: impl Fn(&str) -> i64,
    ) -> i64 {
        let free = tree.iter().map(|it| {
            let free = limits[&nominal_of(it)] + self.gain(it) - used(it);
            if self.received.contains_key(*it) && Some(*it) != queue { free.min(0) } else { free }
        });
        free.sum()
    }
}

fn pending_transfers(server: &Server) -> impl Iterator<Item = &Value> {
    server.all(Kind::QuotaGrant).flat_map(|it| items(&it["status"]["pendingTransfers"]))
}

/// Checks what must hold of the grants at every moment.
#[derive(Default)]
pub struct GrantAuditor {
    /// Each spec that a grant has had, by its UID and generation, and when the server was first seen without it.
    specs: BTreeMap<(String, i64), (Value, Option<Timestamp>)>,
    accepted: BTreeSet<(String, i64)>,
    highest: Amounts,
    /// The UIDs of the grants that have shown a pending transfer.
    withholding: BTreeSet<String>,
}

fn version(grant: &Value) -> (String, i64) {
    (uid(grant).into(), number(&grant["metadata"]["generation"]))
}

/// Whether any queue's spec has been edited. A lower quota evicts nobody, and may reject a grant.
fn is_any_queue_edited(server: &Server) -> bool {
    queues(server).any(|it| it["metadata"]["generation"] != 1)
}

impl GrantAuditor {
    /// The most that grants can have added to the limit of a queue or of the cohort.
    pub fn most_added(&self, name: &str) -> i64 {
        self.highest.get(name).copied().unwrap_or(0)
    }

    pub fn accepted(&self) -> usize {
        self.accepted.len()
    }

    pub fn withholding(&self) -> usize {
        self.withholding.len()
    }

    pub fn check(&mut self, server: &Server) -> Result<()> {
        let pending =
            server.all(Kind::QuotaGrant).filter(|it| it["status"]["pendingTransfers"].is_array());
        self.withholding.extend(pending.map(|it| uid(it).into()));
        self.raise_limits(server);
        self.accepted.extend(accepted(server).map(version));
        if is_any_queue_edited(server) {
            return Ok(());
        }
        for grant in server.all(Kind::QuotaGrant) {
            let is_lost = !is_accepted(grant) && self.accepted.contains(&version(grant));
            ensure!(!is_lost, "{} was accepted, and is rejected", name(grant));
        }
        check_nothing_is_promised_twice(server)
    }

    /// Counts every grant that a leader may take to be active, since its status is written later.
    fn raise_limits(&mut self, server: &Server) {
        let present: BTreeMap<_, _> =
            server.all(Kind::QuotaGrant).map(|it| (version(it), it)).collect();
        for (version, grant) in &present {
            self.specs.entry(version.clone()).or_insert_with(|| ((*grant).clone(), None));
        }
        let mut added = Amounts::new();
        for (version, (grant, gone)) in &mut self.specs {
            *gone = gone.or((!present.contains_key(version)).then_some(server.now));
            let spec = &grant["spec"];
            let end = time(&spec["end"]).into_iter().chain(*gone).min().map(|it| it + STALE);
            if (time(&spec["start"])..end).contains(&Some(server.now)) {
                let cohort = spec["from"].is_null().then_some(COHORT);
                for name in cohort.into_iter().chain([text(&spec["clusterQueue"])]) {
                    *added.entry(name.into()).or_default() += quantity(grant);
                }
            }
        }
        for (name, amount) in added {
            let highest = self.highest.entry(name).or_default();
            *highest = amount.max(*highest);
        }
    }

    /// Checks what must hold once the faults are over.
    pub fn check_calm(&self, server: &Server) -> Result<()> {
        for grant in server.all(Kind::QuotaGrant) {
            let due = match () {
                () if condition(grant, "Accepted")["reason"] == "Deleted" => "Ended",
                () if !is_accepted(grant) => "Rejected",
                () if covers(grant, server.now) => "Active",
                () if Some(server.now) < time(&grant["spec"]["start"]) => "Scheduled",
                () => "Ended",
            };
            let phase = &grant["status"]["phase"];
            ensure!(phase == due, "{} is {phase}, and not {due}", name(grant));
            let is_pending = grant["status"]["pendingTransfers"].is_array();
            ensure!(!is_deleting(grant) || is_pending, "{} is never let go", name(grant));
        }
        check_nothing_is_promised_twice(server)?;
        check_only_victims_are_waited_for(server)?;
        if is_any_queue_edited(server) {
            return Ok(());
        }
        check_moved_quota_is_vacated(server)
    }
}

fn check_nothing_is_promised_twice(server: &Server) -> Result<()> {
    let limits = limits(server);
    for grant in accepted(server).filter(|it| time(&it["spec"]["end"]) > Some(server.now)) {
        let given: i64 = givers(grant).iter().map(|(_, amount)| amount).sum();
        let is_covered = grant["spec"]["from"].is_null() || given == quantity(grant);
        ensure!(is_covered, "{} is given {given} of {}", name(grant), quantity(grant));
        let at = time(&grant["spec"]["start"]).map_or(server.now, |it| it.max(server.now));
        for (giver, given) in Moves::at(server, at).given {
            let has = limits.get(&nominal_of(&giver)).copied().unwrap_or(0);
            ensure!(given <= has, "{given} of {has} are promised from {giver} at {at}");
        }
    }
    Ok(())
}

/// Checks that no transfer is pending for more than evicted Workloads hold. One transfer may wait for another, so the
/// victims may be in either tree.
fn check_only_victims_are_waited_for(server: &Server) -> Result<()> {
    let held: i64 = server.all(Kind::Workload).filter(|it| is(it, "Evicted")).map(booked).sum();
    for transfer in pending_transfers(server) {
        let amount = number(&transfer["resource"]["quantity"]);
        ensure!(amount <= held, "{transfer} is pending, and victims hold {held}");
    }
    Ok(())
}

fn check_moved_quota_is_vacated(server: &Server) -> Result<()> {
    let (moves, limits) = (Moves::at(server, server.now), limits(server));
    let used = |name: &str| -> i64 {
        let staying = server.all(Kind::Workload).filter(|it| !is(it, "Evicted"));
        staying.filter(|it| it["status"]["admission"]["clusterQueue"] == name).map(booked).sum()
    };
    for queue in queues(server).map(name) {
        let (kept, limit) = (used(queue), limits[queue] + moves.gain(queue));
        ensure!(kept <= limit, "{queue} keeps {kept} of {limit}");
        let free = moves.free_in_tree(&tree_of(queue, server), None, &limits, used);
        ensure!(free >= 0, "the tree of {queue} keeps {} more than it has", -free);
    }
    Ok(())
}
