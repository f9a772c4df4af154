//! Judges who waits and who is evicted, once the faults are over.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use quotum_api::{Kind, Object};
use serde_json::{Value, json};

use super::audit::*;
use super::budget_audit::{BudgetAuditor, Yielding};
use super::grant_audit::{Moves, is_change_ahead};
use super::kubernetes::is_released;
use super::pod_audit::{holds_gpus, is_tied};
use super::policy_audit::{is_evictable, priority, reserved_starts, spared_until, time_limit};
use super::server::{Server, is_deleting, is_live, name, text, uid};
use super::trees::tree_of;
use super::users::{Features, TFLOPS_PER_GPU};
use crate::cluster::condition;
use crate::racks::HOST;

pub fn is_waiting(workload: &Value) -> bool {
    !holds_quota(workload)
        && !is(workload, "Finished")
        && workload["spec"]["active"] != false
        && condition(workload, "QuotaReserved")["reason"] != "OnHold"
}

/// Whether a Workload says that a budget keeps it out of its queue.
pub fn is_held(workload: &Value) -> bool {
    condition(workload, "QuotaReserved")["reason"] == "OverBudget"
}

pub fn queue_of<'a>(workload: &Value, server: &'a Server) -> Option<&'a Value> {
    let local =
        server.all(Kind::LocalQueue).find(|it| name(it) == workload["spec"]["queueName"])?;
    queues(server).find(|it| name(it) == local["spec"]["clusterQueue"])
}

fn is_strict(queue: &Value) -> bool {
    queue["spec"]["queueingStrategy"] == "StrictFIFO"
}

/// Checks that no Workload waits in its queue that fits, that fits its queue's own quota and may reclaim that, or that
/// fits in place of those that yield.
pub fn check_nobody_is_forgotten(
    server: &Server,
    features: &Features,
    yielding: &Yielding,
) -> Result<()> {
    let (limits, mut usage) = (limits(server), usage(server, features));
    // An admitted job is charged for the pods that it has yet to get.
    let reserved = TFLOPS_PER_GPU * usage.get(COHORT).copied().unwrap_or(0);
    let shares = server.all(Kind::Pod).filter(|it| gpus_of(it) == 0);
    let shared: i64 = shares.clone().filter(|it| is_released(it)).map(tflops_of).sum();
    // The gate goes by a pod's annotation alone, so it counts any other pod beside the reservation.
    let untied = server
        .all(Kind::Pod)
        .filter(|it| gpus_of(it) > 0 && holds_gpus(it, server) && !is_tied(it));
    usage.insert(NAMESPACE.into(), reserved + shared + untied.map(tflops_of).sum::<i64>());
    let used = |name: &str| usage.get(name).copied().unwrap_or(0);
    let free = |name: &str| limits.get(name).map_or(i64::MAX, |it| it - used(name));
    for pod in shares.filter(|it| is_live(it) && !is_released(it)) {
        ensure!(tflops_of(pod) > free(NAMESPACE), "{} fits, and is gated", name(pod));
    }

    let waiting = server.all(Kind::Workload).filter(|it| is_waiting(it) && !is_held(it));
    let waiting: Vec<_> = waiting.filter_map(|it| Some((it, queue_of(it, server)?))).collect();
    let is_room_held = waiting.iter().any(|(_, queue)| is_strict(queue));
    let (moves, starts) = (Moves::usable(server), reserved_starts(server));
    let mut holders = server.all(Kind::Workload).filter(|it| holds_quota(it));
    let is_any_spared = holders.any(|it| spared_until(it, server) > Some(server.now));
    for (workload, queue) in &waiting {
        let pinned = workload["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"].get(HOST);
        let is_rival = |(other, its): &(&Value, &Value)| {
            its == queue
                && other != workload
                && priority(other, queue, server) >= priority(workload, queue, server)
        };
        let may_be_behind = is_strict(queue) && waiting.iter().any(is_rival);
        let (pods, each) = size(workload);
        let places: i64 = server.all(Kind::Node).map(|it| free(name(it)).max(0) / each).sum();
        if pinned.is_some()
            || may_be_behind
            || queue["spec"]["stopPolicy"] == "Hold"
            || pods * each * TFLOPS_PER_GPU > free(NAMESPACE)
            || (features.topology && pods > places)
        {
            continue;
        }
        let is_limited = !is_evictable(workload);
        if is_limited && is_change_ahead(server, time_limit(workload)) {
            continue;
        }
        let declared = limits[&nominal_of(name(queue))];
        let gain = moves.gain(name(queue));
        let tree = tree_of(name(queue), server);
        let fits_beside = |used: &dyn Fn(&str) -> i64| {
            let in_cohort = moves.free_in_tree(&tree, Some(name(queue)), &limits, used);
            pods * each <= (free(name(queue)) + gain).min(in_cohort)
        };
        let (fits, may_yield) = (fits_beside(&used), yielding.possibly.contains(name(queue)));
        let is_owner = !may_yield && pods * each <= declared + gain - used(name(queue));
        // An owner passes what is kept for the workloads of other queues.
        let others =
            waiting.iter().filter(|(other, its)| other != workload && (its == queue || !is_owner));
        let mut keepers =
            others.filter(|(other, _)| is_any_spared || starts.contains_key(name(other)));
        let is_kept = keepers.clone().next().is_some();
        // An evictable workload passes those that could evict it.
        let may_pass = !is_limited
            && !is_owner
            && keepers.all(|(other, its)| {
                uid(other) < uid(workload)
                    && priority(other, its, server) >= priority(workload, queue, server)
            });
        ensure!(
            !fits || is_room_held || (is_kept && !may_pass),
            "{} fits, and waits",
            name(workload)
        );
        let may_reclaim = queue["spec"]["preemption"]["reclaimWithinCohort"] == "Any";
        ensure!(
            !(is_owner && may_reclaim) || is_kept || is_any_spared,
            "{} may reclaim, and waits",
            name(workload)
        );
        let unyielded = |it: &str| if yielding.surely.contains(it) { 0 } else { used(it) };
        ensure!(
            may_yield || !fits_beside(&unyielded) || is_room_held || is_kept || is_any_spared,
            "{} fits in place of those that yield, and waits",
            name(workload)
        );
    }
    Ok(())
}

/// What each Workload held before one more job arrived.
pub struct Baseline {
    admissions: BTreeMap<String, Value>,
    position: usize,
    at: Timestamp,
    /// When the first of their minimum run times ends.
    spared_until: Option<Timestamp>,
}

impl Baseline {
    pub fn of(server: &Server) -> Self {
        let holders = server.all(Kind::Workload).filter(|it| holds_quota(it));
        let ends = holders.clone().filter_map(|it| spared_until(it, server));
        let spared_until = ends.filter(|it| *it > server.now).min();
        let admissions = holders.map(|it| (uid(it).into(), it["status"]["admission"].clone()));
        Self {
            admissions: admissions.collect(),
            position: server.log.len(),
            at: server.now,
            spared_until,
        }
    }

    /// Checks that no victim since the baseline had only just started, or is back where it was. Returns how many
    /// victims there were. It stops at the next departure, failed check, end of a minimum run time or spent budget, which
    /// may rightly undo an eviction.
    pub fn check_no_eviction_is_undone(
        &self,
        server: &Server,
        budgets: Option<&BudgetAuditor>,
    ) -> Result<usize> {
        let (mut victims, mut until) = (Vec::new(), self.spared_until);
        for event in server.log[self.position..].iter().filter(|it| it.key.kind == Kind::Workload) {
            let Some(Object::Workload(workload)) = event.object.as_deref() else { break };
            let (id, workload) = (workload.metadata.uid.as_deref(), json!(workload));
            let evicted =
                is(&workload, "Evicted").then(|| text(&condition(&workload, "Evicted")["reason"]));
            let (held, name) = (id.and_then(|it| self.admissions.get(it)), name(&workload));
            until = until
                .into_iter()
                .chain(spared_until(&workload, server).filter(|_| held.is_none()))
                .min();
            match evicted {
                _ if until.is_some_and(|it| it <= event.at) => break,
                _ if budgets.is_some_and(|it| it.may_run_out(self.at, event.at)) => break,
                _ if is(&workload, "Finished") || is_deleting(&workload) => break,
                _ if !holds_quota(&workload) => {}
                Some("Preempted") => {
                    ensure!(held.is_some(), "{name} is started only to be evicted");
                    victims.extend((!victims.contains(&id)).then_some(id));
                }
                Some(_) => break,
                None => ensure!(
                    !victims.contains(&id) || held != Some(&workload["status"]["admission"]),
                    "{name} is evicted only to start again"
                ),
            }
        }
        Ok(victims.len())
    }
}
