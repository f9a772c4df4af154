//! Judges who waits and who is evicted, once the faults are over.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use quotum_api::{Kind, Object};
use serde_json::{Value, json};

use super::audit::*;
use super::kubernetes::is_released;
use super::pod_audit::{holds_gpus, is_tied};
use super::server::{Server, is_deleting, is_live, name, text, uid};
use super::users::{Features, TFLOPS_PER_GPU};
use crate::cluster::condition;
use crate::racks::HOST;

fn is_waiting(workload: &Value) -> bool {
    !holds_quota(workload)
        && !is(workload, "Finished")
        && workload["spec"]["active"] != false
        && condition(workload, "QuotaReserved")["reason"] != "OnHold"
}

fn queue_of<'a>(workload: &Value, server: &'a Server) -> Option<&'a Value> {
    let local =
        server.all(Kind::LocalQueue).find(|it| name(it) == workload["spec"]["queueName"])?;
    queues(server).find(|it| name(it) == local["spec"]["clusterQueue"])
}

fn is_strict(queue: &Value) -> bool {
    queue["spec"]["queueingStrategy"] == "StrictFIFO"
}

/// Checks that no Workload waits that fits, or that fits its queue's own quota and may reclaim that.
pub fn check_nobody_is_forgotten(server: &Server, features: &Features) -> Result<()> {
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

    let waiting = server.all(Kind::Workload).filter(|it| is_waiting(it));
    let waiting: Vec<_> = waiting.filter_map(|it| Some((it, queue_of(it, server)?))).collect();
    let is_room_held = waiting.iter().any(|(_, queue)| is_strict(queue));
    for (workload, queue) in &waiting {
        let pinned = workload["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"].get(HOST);
        let is_rival = |(other, its): &(&Value, &Value)| {
            its == queue
                && other != workload
                && other["spec"]["priority"].as_i64() >= workload["spec"]["priority"].as_i64()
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
        let fits = pods * each <= free(name(queue)).min(free(COHORT));
        ensure!(!fits || is_room_held, "{} fits, and waits", name(workload));
        let is_owner = pods * each <= limits[&nominal_of(name(queue))] - used(name(queue));
        let may_reclaim = queue["spec"]["preemption"]["reclaimWithinCohort"] == "Any";
        ensure!(!(is_owner && may_reclaim), "{} may reclaim, and waits", name(workload));
    }
    Ok(())
}

/// What each Workload held before one more job arrived.
pub struct Baseline {
    admissions: BTreeMap<String, Value>,
    position: usize,
}

impl Baseline {
    pub fn of(server: &Server) -> Self {
        let holders = server.all(Kind::Workload).filter(|it| holds_quota(it));
        let admissions = holders.map(|it| (uid(it).into(), it["status"]["admission"].clone()));
        Self { admissions: admissions.collect(), position: server.log.len() }
    }

    /// Checks that no victim since the baseline had only just started, or is back where it was. Returns how many
    /// victims there were. It stops at the next departure or failed check, which may rightly undo an eviction.
    pub fn check_no_eviction_is_undone(&self, server: &Server) -> Result<usize> {
        let mut victims = Vec::new();
        for event in server.log[self.position..].iter().filter(|it| it.key.kind == Kind::Workload) {
            let Some(Object::Workload(workload)) = event.object.as_deref() else { break };
            let (id, workload) = (workload.metadata.uid.as_deref(), json!(workload));
            let evicted =
                is(&workload, "Evicted").then(|| text(&condition(&workload, "Evicted")["reason"]));
            let (held, name) = (id.and_then(|it| self.admissions.get(it)), name(&workload));
            match evicted {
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
