//! Budgets under faults: what administrators do with them, and the schedule in which a day turns.
//!
//! A budget is either spent within minutes or outlasts the schedule. One in between would run out in a cluster that is
//! judged as calm.

use anyhow::{Context, Result};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::annotations::{GPU_HOUR_WEIGHTS, GPU_HOURS, OVER_BUDGET};
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use super::audit::{holds_quota, is, queues};
use super::budget_audit::{BudgetAuditor, Tally};
use super::replica::{Replica, Role};
use super::server::{Server, key_of};
use super::spending::DELAY;
use super::{CALM, Storm};
use crate::seeds::seeds;

const HOURS: [&str; 8] = ["0", "0.01", "0.02", "0.05", "0.1", "0.2", "5000", "5000"];
const MIDNIGHT: Timestamp = Timestamp::constant(1_800_057_600, 0);

pub struct BudgetUsers {
    rng: Rng,
    /// How many of six budgets that do more than warn say `yield`. A hold leaves few jobs to yield.
    yielding: u8,
}

fn owners(server: &Server) -> Vec<Key> {
    queues(server).chain(server.all(Kind::Cohort)).map(key_of).collect()
}

fn annotate(server: &mut Server, owner: &Key, annotations: Value) {
    server.change(owner, Change::Patch(json!({"metadata": {"annotations": annotations}})));
}

/// Lets each queue fill its tree, since nobody has to yield while GPUs are idle.
fn widen_borrowing(server: &mut Server) {
    for mut queue in queues(server).cloned().collect::<Vec<_>>() {
        // An edit would raise the generation, by which the audit tells that a quota may have been lowered.
        server.change(&key_of(&queue), Change::Delete);
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] =
            "9".into();
        server.create(queue);
    }
}

impl BudgetUsers {
    fn install(seed: u64, server: &mut Server) -> Self {
        let mut rng = Rng::with_seed(seed.rotate_left(16) ^ 0xb0d6e7);
        let mut users = Self { yielding: 3 * rng.u8(..3), rng };
        if users.yielding > 0 {
            widen_borrowing(server);
        }
        for owner in owners(server) {
            // A queue yields only to one that is within its budgets.
            let has_budget = &*owner.name.name == "a" || users.rng.u8(..4) == 0;
            let (budget, over_budget) = (has_budget.then(|| users.budget()), users.over_budget());
            annotate(server, &owner, json!({GPU_HOURS: budget, OVER_BUDGET: over_budget}));
        }
        users
    }

    /// Sets, raises, lowers or removes a budget, or changes its terms, in one call of four.
    pub fn act(&mut self, server: &mut Server) {
        let annotations = match self.rng.u8(..28) {
            0..3 => json!({GPU_HOURS: self.budget()}),
            3 => json!({GPU_HOURS: null}),
            4..6 => json!({OVER_BUDGET: self.over_budget()}),
            6 => {
                json!({GPU_HOUR_WEIGHTS: self.rng.choice([None, Some("h100=2"), Some("h100=0.5")])})
            }
            _ => return,
        };
        let owners = owners(server);
        annotate(server, &owners[self.rng.usize(..owners.len())], annotations);
    }

    fn budget(&mut self) -> String {
        let period = if self.rng.u8(..4) == 0 { "month" } else { "day" };
        format!("{}/{period}", HOURS[self.rng.usize(..HOURS.len())])
    }

    fn over_budget(&mut self) -> Option<&'static str> {
        match self.rng.u8(..8) {
            6 => None,
            7 => Some("warn"),
            drawn => Some(if drawn < self.yielding { "yield" } else { "hold" }),
        }
    }
}

impl Storm {
    /// A cluster with policies, budgets and a ledger. Its day turns under the faults, or for an odd seed after them.
    fn with_budgets(seed: u64, is_verbose: bool) -> Self {
        let mut storm = Self::with_policies(seed / 2, is_verbose);
        let lead = if seed.is_multiple_of(2) { 30 + seed as i64 * 37 % 500 } else { 3600 };
        storm.set_time(MIDNIGHT - SignedDuration::from_secs(lead));
        storm.server.describes_pods = true;
        storm.budgets = Some(BudgetUsers::install(seed, &mut storm.server));
        storm.auditor.budgets = Some(BudgetAuditor::default());
        storm.replicas.push(Replica::new(Role::Ledger, &storm.users.configuration, &storm.server));
        storm
    }

    fn play_with_budgets(&mut self) -> Result<()> {
        self.fill_queues()?;
        for _ in 0..2 {
            let start = self.server.now.as_millisecond();
            self.rage()?;
            self.restart(0, 0.3)?;
            let end = self.server.now.as_millisecond();
            self.auditor.budgets.iter_mut().for_each(|it| it.spending.faults.push(start..=end));
            self.settle_until(self.server.now + SignedDuration::from_millis(DELAY + 1))?;
        }
        self.rest().context("after the faults")?;
        if self.server.now < MIDNIGHT {
            self.settle_until(MIDNIGHT)?;
            self.check_at_once().context("when the day turns")?;
            self.rest().context("on the next day")?;
        }
        let owners = owners(&self.server);
        // Only the first two get jobs.
        let among = if self.rng.bool() { 2 } else { owners.len() };
        let owner = &owners[self.rng.usize(..among)];
        for budget in [Some("0/day"), self.rng.bool().then_some("5000/day")] {
            let over_budget = self.rng.choice(["yield", "hold"]);
            annotate(&mut self.server, owner, json!({GPU_HOURS: budget, OVER_BUDGET: over_budget}));
            self.check_at_once().with_context(|| format!("when {owner} gets {budget:?}"))?;
            self.rest().with_context(|| format!("after {owner} gets {budget:?}"))?;
        }
        self.calm().context("afterwards")
    }

    /// Checks that jobs are released, and start unless they have victims, before any time has passed.
    fn check_at_once(&mut self) -> Result<()> {
        self.settle()?;
        let is_stopping = |it: &Value| holds_quota(it) && is(it, "Evicted");
        let has_victims = self.server.all(Kind::Workload).any(is_stopping);
        if has_victims { self.check_budgets().map(drop) } else { self.check_waits() }
    }

    fn rest(&mut self) -> Result<()> {
        self.settle_for(CALM)?;
        self.delete_misnamed_pods()?;
        self.check_waits()
    }
}

#[test]
fn budgets_hold_and_evict_only_with_cause_under_faults_and_restarts_change_nothing() {
    let (seeds, mut sum) = (seeds("STORM_SEEDS", 0..40), Tally::default());
    let failures = seeds.iter().filter_map(|&seed| {
        let mut storm = Storm::with_budgets(seed, seeds.len() == 1);
        let failure = storm.play_with_budgets().err();
        let tally = storm.auditor.budgets?.tally;
        sum.starts_under_hold += tally.starts_under_hold;
        sum.held_at_rest += tally.held_at_rest;
        sum.victims += tally.victims;
        sum.events += tally.events;
        Some(format!("{seed}: {:#}; {:?}", failure?, storm.users.features))
    });
    let failures: Vec<_> = failures.take(30).collect();
    println!("{sum:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let Tally { starts_under_hold, held_at_rest, victims, events } = sum;
    assert!(starts_under_hold.min(held_at_rest).min(events) >= seeds.len() / 2, "{sum:?}");
    assert!(victims >= seeds.len() / 12, "{sum:?}");
}
