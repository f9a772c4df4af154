//! Judges whom budgets hold and evict, and their Events.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use quotum_api::annotations::{GPU_HOURS, LAST_BUDGET_EVENT};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Event, Key};
use serde_json::{Value, json};

use super::audit::{booked, holds_quota, is, queues, size};
use super::policy_audit::time_limit;
use super::server::{Server, name, text, time, uid};
use super::spending::{DAY, Millis, Spending, Terms};
use super::wait_audit::{is_held, is_waiting, queue_of};
use crate::cluster::condition;

/// The longest that a budget lasts with one GPU, unless it outlasts the schedule.
const LONGEST_BUDGET: Millis = 1_500_000;

/// The queues that yield. What is spent is known only within bounds, so some are in doubt.
#[derive(Default)]
pub struct Yielding {
    pub surely: BTreeSet<String>,
    pub possibly: BTreeSet<String>,
}

/// How often each thing that is judged has happened.
#[derive(Debug, Default)]
pub struct Tally {
    pub starts_under_hold: usize,
    pub held_at_rest: usize,
    pub victims: usize,
    pub events: usize,
}

#[derive(Default)]
pub struct BudgetAuditor {
    pub spending: Spending,
    pub tally: Tally,
    /// How much of the server's log has been taken in.
    position: usize,
    /// The last version of each Workload.
    workloads: BTreeMap<Key, Value>,
    /// The changes of Workloads that are yet to be judged, each with the old version and the new. They wait for the
    /// cluster to settle, since the ledger declares a gap only afterwards.
    unjudged: Vec<(Millis, Value, Value)>,
}

fn queue_held_by(workload: &Value) -> &str {
    text(&workload["status"]["admission"]["clusterQueue"])
}

/// The most GPU time that a Workload can use from `start` until the end of a period.
fn cost(workload: &Value, start: Millis, end: Millis) -> i64 {
    let (pods, each) = size(workload);
    pods * each * (time_limit(workload).unwrap_or(0) * 1000).min(end - start).max(0)
}

/// Checks that none of the Events since a restart at rest is about a budget or a hold.
pub fn check_nothing_is_said(events: &[(Timestamp, Event)]) -> Result<()> {
    let event = events.iter().find(|(_, it)| it.reason.contains("Budget"));
    ensure!(event.is_none(), "a restart leads to {event:?}");
    Ok(())
}

impl BudgetAuditor {
    pub fn follow(&mut self, server: &Server) {
        self.spending.read(server);
        for change in &server.log[std::mem::replace(&mut self.position, server.log.len())..] {
            let (at, key) = (change.at.as_millisecond(), &change.key);
            let object = match change.object.as_deref() {
                Some(Object::ClusterQueue(it)) => json!(it),
                Some(Object::Cohort(it)) => json!(it),
                Some(Object::Workload(it)) => json!(it),
                Some(Object::Pod(it)) => json!(it),
                _ => Value::Null,
            };
            match key.kind {
                Kind::ClusterQueue | Kind::Cohort => self.spending.note_annotations(at, &object),
                Kind::Pod => self.spending.note_pod(at, key, object),
                Kind::Workload => {
                    self.spending.note_workload(at, key, &object);
                    let old = self.workloads.insert(key.clone(), object.clone());
                    self.unjudged.push((at, old.unwrap_or_default(), object));
                }
                _ => {}
            }
        }
    }

    /// Each budget with its terms, in a cluster that has had no fault for a while.
    fn budgets(&self, now: Millis) -> impl Iterator<Item = (&str, Terms)> {
        let all = self.spending.owners();
        all.filter_map(move |it| Some((it, self.spending.terms(it, now + 1).pop()??)))
    }

    pub fn yielding(&self, server: &Server) -> Yielding {
        let now = server.now.as_millisecond() + 1;
        let those = |test: fn(&Spending, &str, &str, Millis) -> bool| {
            let names = queues(server).map(name);
            names.filter(|it| test(&self.spending, it, "yield", now)).map(Into::into).collect()
        };
        Yielding {
            surely: those(Spending::is_surely_spent),
            possibly: those(Spending::may_be_spent),
        }
    }

    /// When the last of the budgets that are running out is surely spent.
    pub fn last_spent_at(&self, now: Timestamp) -> Option<Timestamp> {
        let now = now.as_millisecond();
        let times = self.budgets(now).filter_map(|(owner, terms)| {
            let left = terms.size - self.spending.least(owner, &terms, now);
            let time = left.checked_div(self.spending.rate(owner))?;
            (1..=LONGEST_BUDGET).contains(&left).then_some(now + time)
        });
        Timestamp::from_millisecond(times.max()?).ok()
    }

    /// Whether some budget can have come to be spent between two times.
    pub fn may_run_out(&self, from: Timestamp, to: Timestamp) -> bool {
        let (from, to) = (from.as_millisecond(), to.as_millisecond());
        self.budgets(from).any(|(owner, it)| {
            it.over_budget != "warn"
                && self.spending.least(owner, &it, from) < it.size
                && self.spending.most(owner, &it, to) >= it.size
        })
    }

    /// Checks all that has happened since the last call, and what must hold in a settled cluster.
    pub fn check_calm(&mut self, server: &Server) -> Result<()> {
        for (at, old, new) in std::mem::take(&mut self.unjudged) {
            if !holds_quota(&old) && holds_quota(&new) {
                self.check_start(at, &new)?;
            }
            if holds_quota(&old) && uid(&old) == uid(&new) {
                self.check_stop(at, &old, &new, server)?;
            }
        }
        let waiting = server.all(Kind::Workload).filter(|it| is_waiting(it));
        for workload in waiting.filter(|it| is_held(it)) {
            ensure!(self.has_cause(workload, server), "{} is held for nothing", name(workload));
            self.tally.held_at_rest += 1;
        }
        self.check_events(server)
    }

    fn check_start(&mut self, at: Millis, workload: &Value) -> Result<()> {
        let (spending, queue) = (&self.spending, queue_held_by(workload));
        for owner in spending.path(queue) {
            let all: Option<Vec<_>> = spending.terms(owner, at).into_iter().collect();
            let Some(all) = all.filter(|all| all.iter().all(|it| it.over_budget == "hold")) else {
                continue;
            };
            let is_within = |terms: &Terms| {
                // Under faults, the time limit may have been raised since the decision.
                let is_exact = spending.known_until(at) == at;
                let cost = if is_exact { cost(workload, at, terms.period(at).end) } else { 0 };
                spending.least(owner, terms, at) + cost.max(1) <= terms.size
            };
            ensure!(
                booked(workload) == 0 || all.iter().any(is_within),
                "{} starts at {at} beyond the budget of {owner}",
                name(workload)
            );
            self.tally.starts_under_hold += 1;
        }
        Ok(())
    }

    fn check_stop(&mut self, at: Millis, old: &Value, new: &Value, server: &Server) -> Result<()> {
        let name = name(new);
        ensure!(!is_held(new) || is(old, "Evicted"), "{name} loses its quota to a hold");
        if is(old, "Evicted") || !is(new, "Evicted") {
            return Ok(());
        }
        let evicted = condition(new, "Evicted");
        let message = text(&evicted["message"]);
        if evicted["reason"] != "Preempted" {
            ensure!(!message.contains("budget"), "{name} is stopped: {message}");
            return Ok(());
        }
        if condition(new, "Preempted")["reason"] == "OverBudget" {
            let yields = self.spending.may_be_spent(queue_held_by(old), "yield", at);
            ensure!(yields, "{name} is preempted at {at} for a budget that is not spent");
            self.tally.victims += 1;
        }
        let named = |it: &&Value| message.contains(&format!("(UID: {}", uid(it)));
        let preemptor = server.all(Kind::Workload).find(named);
        let queue = preemptor.and_then(|it| queue_of(it, server)).map(super::server::name);
        ensure!(
            queue.is_none_or(|it| !self.spending.is_surely_spent(it, "yield", at)),
            "{name} is preempted at {at} for a queue that yields"
        );
        Ok(())
    }

    /// Whether some budget that holds may be spent, or too small for a Workload's time limit beside those of others.
    fn has_cause(&self, workload: &Value, server: &Server) -> bool {
        let now = server.now.as_millisecond();
        let queue = queue_of(workload, server).map_or("", name);
        let mut over = self.budgets(now).filter(|(it, _)| self.spending.is_under(queue, it));
        over.any(|(owner, terms)| {
            let others = server.all(Kind::Workload).filter(|it| holds_quota(it));
            let others = others.filter(|it| self.spending.is_under(queue_held_by(it), owner));
            let own = cost(workload, 0, Millis::MAX);
            let promised: i64 = others.filter(|_| own > 0).map(|it| cost(it, 0, Millis::MAX)).sum();
            terms.over_budget == "hold"
                && self.spending.most(owner, &terms, now) + promised + own.max(1) > terms.size
        })
    }

    /// Checks that each budget that is spent has been announced, and none twice.
    fn check_events(&mut self, server: &Server) -> Result<()> {
        let now = server.now.as_millisecond();
        for (owner, terms) in self.budgets(now) {
            let note = self.spending.values(owner, LAST_BUDGET_EVENT, &(now + 1..=now + 1))[0];
            let note: Value = serde_json::from_str(note.unwrap_or("null"))?;
            let since = time(&note["since"]).map_or(0, |it| it.as_millisecond());
            ensure!(
                self.spending.least(owner, &terms, now) < terms.size
                    || (note["percent"] == 100 && since >= terms.period(now).start),
                "the budget of {owner} is spent, and its last Event is {note}"
            );
        }
        let mut last = BTreeMap::new();
        self.tally.events = 0;
        for (at, event) in server.events.iter().filter(|it| it.1.reason.starts_with("Budget")) {
            let (at, owner) = (at.as_millisecond(), &*event.about.name.name);
            let before = last.insert((owner, &event.reason), at);
            let is_repeated =
                before.map(|it| self.spending.known_until(it)).is_some_and(|before| {
                    self.spending.values(owner, GPU_HOURS, &(before..=at)).len() == 1
                        && before / DAY == at / DAY
                });
            ensure!(!is_repeated, "{owner} gets {} again at {at}", event.reason);
            self.tally.events += 1;
        }
        Ok(())
    }
}
